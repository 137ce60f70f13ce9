"""Parse numbers as people write them, with one decimal mark for a whole column.

The mark is a point or a comma, and digits may be grouped. `1,200` is an error if nothing else in the column
shows which is meant, and so is `1.200` among whole numbers. Among numbers and times, `NA`, `n/a`, `NaN`,
`null` and `-` are empty cells.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.io.tables.cells import TEXT, present
from neuralcf.io.tables.table import Column

_THOUSANDS_SEPARATORS = " '\u2019\u00a0\u202f"


def parse_numbers(column: Column, remedy: str = "") -> pa.ChunkedArray:
    """Return the cells as int64 if all are written as whole numbers, or else as floats.

    A missing value is null or NaN. `remedy` is added to the advice of an error.
    """
    cells = column.cells
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_decimal(cells.type) or cells.type == pa.bool_():
        return cells.cast(pa.float64())
    if cells.type != TEXT:
        raise column.type_error("numbers", remedy)
    for arrow_type in (pa.int64(), pa.float64()):
        try:
            cells.slice(0, 100).cast(arrow_type)  # a cast that fails is slow
            numbers = cells.cast(arrow_type)
        except pa.ArrowInvalid:
            continue
        if arrow_type == pa.float64():
            _refuse_ambiguous_points(column, cells)
        return numbers
    return _parse_formatted(column, remedy)


def _parse_formatted(column: Column, remedy: str) -> pa.ChunkedArray:
    """Parse text that a cast cannot: with missing values, thousands separators or a decimal comma."""
    text = present(column.cells)
    distinct = pc.unique(text).drop_null()
    codes = pc.index_in(text, distinct)
    distinct = pc.replace_substring(pc.replace_substring_regex(distinct, r"^\+", ""), "\u2212", "-")
    if pc.all(pc.match_substring_regex(distinct, r"^-?(\d{1,18}|[1-8]\d{18})$")).as_py():
        return distinct.cast(pa.int64()).take(codes)
    as_point = _parse_with_decimal_mark(distinct, ".", ",")
    as_comma = _parse_with_decimal_mark(distinct, ",", ".")

    def error(wrong: np.ndarray, complaint: str) -> Exception:
        return column.error(pc.index(codes, int(wrong.argmax())).as_py(), complaint)

    neither = np.isnan(as_point) & np.isnan(as_comma)
    if neither.any():
        raise error(neither, f"is not a number. Correct it{remedy}.")
    fitting = [values for values in (as_point, as_comma) if not np.isnan(values).any()]
    if not fitting:
        later = max(np.isnan(as_point), np.isnan(as_comma), key=lambda wrong: int(wrong.argmax()))
        raise error(
            later,
            "has a different decimal mark from the rows above it. Use the same mark in the whole column.",
        )
    differ = fitting[0] != fitting[-1]
    if differ.any():
        if pc.any(pc.match_substring(distinct, ",")).as_py():
            raise error(
                differ, "may have a decimal comma or a thousands separator. Save numbers with neither."
            )
        _refuse_ambiguous_points(column, text)
    return pa.array(fitting[0]).take(codes)


def _refuse_ambiguous_points(column: Column, text: pa.ChunkedArray) -> None:
    """Refuse `1.200` among whole numbers, unless another cell shows that the point is a decimal one."""
    for cells in (text.slice(0, 100), text):
        dotted = cells.filter(pc.match_substring(cells, "."))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9]\d{0,2}\.\d{3}$")).as_py() is False:
            return
    if 0 < len(dotted) < len(text) - text.null_count:
        raise column.error(
            pc.index(text, dotted[0]).as_py(),
            "may have a decimal point or a thousands separator. "
            "Save the numbers with no separator, or all with their decimals.",
        )


def _parse_with_decimal_mark(text: pa.Array, mark: str, other: str) -> np.ndarray:
    """Return each text as a number whose decimal mark is `mark`, or NaN. `other` may group thousands."""
    group = f"[{other}{_THOUSANDS_SEPARATORS}]"
    number = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?|[{mark}]\d+"
    fits = pc.match_substring_regex(text, rf"(?i)^-?(({number})(e[-+]?\d+)?|inf|infinity)$")
    bare = pc.replace_substring(pc.replace_substring_regex(text, group, ""), mark, ".")
    return pc.if_else(fits, bare, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_array(cells: pa.ChunkedArray, dtype: type) -> np.ndarray:
    """Return numbers as one NumPy array, with no second copy on the way. A null becomes NaN."""
    values: np.ndarray = np.empty(len(cells), dtype=dtype)
    start = 0
    with np.errstate(over="ignore"):
        for chunk in cells.chunks:
            values[start : start + len(chunk)] = chunk.to_numpy(zero_copy_only=False)
            start += len(chunk)
    return values
