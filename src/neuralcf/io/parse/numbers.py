"""Numbers as people write them, with one decimal mark for a whole column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import warn
from neuralcf.io.tables.cells import TEXT, present
from neuralcf.io.tables.table import Column

_GROUPING = " '\u2019\u00a0\u202f"


def parse_numbers(column: Column, remedy: str = "") -> pa.ChunkedArray:
    """The cells as int64 if all are written as whole numbers, else as floats. A gap is null or NaN."""
    cells = column.cells
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_decimal(cells.type) or cells.type == pa.bool_():
        return cells.cast(pa.float64())
    if cells.type != TEXT:
        raise column.type_error("numbers", remedy)
    for kind in (pa.int64(), pa.float64()):
        try:
            cells.slice(0, 100).cast(kind)  # a cast that fails is slow
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == pa.float64():
            _note_grouping_points(column)
        return numbers
    text = present(cells)
    distinct = pc.unique(text).drop_null()
    codes = pc.index_in(text, distinct)
    distinct = pc.replace_substring(pc.replace_substring_regex(distinct, r"^\+", ""), "\u2212", "-")
    if pc.all(pc.match_substring_regex(distinct, r"^-?(\d{1,18}|[1-8]\d{18})$")).as_py():
        return distinct.cast(pa.int64()).take(codes)
    point, comma = _with_mark(distinct, ".", ","), _with_mark(distinct, ",", ".")

    def error(wrong: np.ndarray, complaint: str) -> Exception:
        return column.error(pc.index(codes, int(wrong.argmax())).as_py(), complaint)

    if (neither := np.isnan(point) & np.isnan(comma)).any():
        raise error(neither, f"is not a number. Correct it{remedy}.")
    fitting = [values for values in (point, comma) if not np.isnan(values).any()]
    if not fitting:
        later = max(np.isnan(point), np.isnan(comma), key=lambda wrong: int(wrong.argmax()))
        raise error(later, "has another decimal mark than the rows above it. Use one for the column.")
    if (differ := fitting[0] != fitting[-1]).any() and pc.any(pc.match_substring(distinct, ",")).as_py():
        raise error(differ, "may have a decimal comma or a thousands separator. Save numbers with neither.")
    return pa.array(fitting[0]).take(codes)


def _note_grouping_points(column: Column) -> None:
    """`1.200` among whole numbers is read as a fraction, but a spreadsheet may have meant 1200."""
    for cells in (column.cells.slice(0, 100), column.cells):
        dotted = cells.filter(pc.match_substring(cells, "."))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9]\d{0,2}\.\d{3}$")).as_py() is False:
            return
    if 0 < len(dotted) < len(cells) - cells.null_count:
        warn(
            f"In the column {column.name!r}, the point in {dotted[0].as_py()} is read as a decimal point. "
            "If it groups thousands, save the numbers without it."
        )


def _with_mark(text: pa.Array, mark: str, other: str) -> np.ndarray:
    """Each text as a number whose decimal mark is `mark`; NaN where it is not one."""
    group = f"[{other}{_GROUPING}]"
    number = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?|[{mark}]\d+"
    fits = pc.match_substring_regex(text, rf"(?i)^-?(({number})(e[-+]?\d+)?|inf|infinity)$")
    bare = pc.replace_substring(pc.replace_substring_regex(text, group, ""), mark, ".")
    return pc.if_else(fits, bare, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_array(cells: pa.ChunkedArray, dtype: type) -> np.ndarray:
    """Numbers as one NumPy array, with no second copy on the way. A gap becomes NaN."""
    values: np.ndarray = np.empty(len(cells), dtype=dtype)
    start = 0
    with np.errstate(over="ignore"):
        for chunk in cells.chunks:
            values[start : start + len(chunk)] = chunk.to_numpy(zero_copy_only=False)
            start += len(chunk)
    return values
