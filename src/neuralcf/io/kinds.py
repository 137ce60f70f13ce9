"""Infer whether a context or feature column holds categories, numbers, dates or lists, and parse it.

The kind follows from the column's name and cells. It is printed, and the model keeps it for later tables and
requests.

- A number, such as `12.5`, `12,5`, `$2.99` or `15%`, is interpolated between the two nearest of up to 8
  quantiles. A value beyond the training range counts as that range's end.
- A date in a feature table, such as `01-Jan-1995`, becomes a number of years. Filters compare the exact date.
- A list is written `Comedy|Drama` or `["Comedy", "Drama"]`, or is an Arrow or pandas list, or RecBole's
  `class:token_seq`. Commas or semicolons make a list if the column has fewer members than combinations of
  them, or if its members are short tags.
- Anything else is a category, in which letter case and surrounding spaces do not matter.

Numbers are taken for categories in these cases. To force that, end the column's name with `_id` or `_code`.

- The name ends in a word such as `id`, `code`, `zip`, `city`, `store` or `type`.
- A value has a leading zero, or is not a number.
- A context column has at most 24 distinct values, all of them whole.
- A feature has at most 24 distinct values that count up from 0 or 1, with ten rows or more for each on
  average.

These values count as unknown: an empty cell, `-`, `?`, `n/a`, `NaN`, `null`, `unknown`, a spreadsheet's error
such as `#DIV/0!`, and a category in fewer than two training rows, which covers free text and URLs. `NA` and
`none` are unknown among numbers, but are categories among text. In a later table or a request, a new category
is unknown, and text in a column of numbers is an error.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.data.attributes import LIST_SEPARATOR, Attribute
from neuralcf.data.schema import ColumnFormat
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.io.names import name_words
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.parse.times import looks_like_date, parse_times
from neuralcf.io.parse.vectors import holds_vectors
from neuralcf.io.tables.cells import TEXT, id_text, is_dated, is_list, is_numeric, present, trimmed
from neuralcf.io.tables.table import Column

_MAX_CODES = 24
"""Up to this many distinct whole numbers may be category codes, as the hours of a day are."""
_MISSING_LABELS = {
    "",
    "-",
    "?",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "\\n",
    "unknown",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
}
"""The labels that mean a missing value. `NA` and `none` are not among them: they may well be categories."""
_CODE_NAME = re.compile(
    r"(?!(num|number|n|no|count) )(.* )?"
    r"(id|uuid|(zip|post|postal|bar)?code|zip|no|nr|key|ref|sku|isbn|ean|upc|city|country|region|state|store"
    r"|shop|branch|category|genre|type|class|group|segment|brand|department|occupation|device|channel)"
)
_SEPARATORS: dict[ColumnFormat, str] = {"list": LIST_SEPARATOR, "semicolon list": ";", "comma list": ","}
_BRACKETED = re.compile(r"""(?s)\[.*\]|\(['"].*\)""")
_MEMBER = re.compile(r""""([^"]*)"|'([^']*)'|([^,\s][^,]*)""")
_UNIT = r"^[$€£¥₩₹][\s\x{a0}]*|[\s\x{a0}]*[$€£¥₩₹%]$"
_ACCOUNTANTS_MINUS = r"^\((.+)\)$|^(.+)-$"
_NUMERIC_TEXT = r"(?i)^\PL*(\d(e[-+]?\d+)?|inf)\PL*$"
_SEVERAL_NUMBERS = r"[|:/\[]|\d\s*-\s*\d"
_NO_SEPARATOR = re.compile(r"&#?\w+;|\d,\d{3}")
"""An HTML entity or a grouped number, whose semicolon or comma separates nothing."""
_MOST_TAG_WORDS = 4
_USUAL_SHARE = 0.05
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_YEAR = 365.2425 * 86_400e6


def read_attribute(
    column: Column,
    column_format: ColumnFormat | None,
    *,
    feature: bool = False,
    time_format: str | None = None,
) -> tuple[Attribute, ColumnFormat]:
    """Return a column's values and its format, which is inferred if `column_format` is None.

    `feature` is true for a column of an item or user table, where dates are recognised too, and numbers
    are also kept exactly.
    """
    if is_list(column.cells.type):
        if column_format is None and holds_vectors(column):
            raise column.type_error(
                "categories, numbers or lists of categories", " to one column for each value"
            )
        column_format = column_format or "list"
        column = replace(
            column, cells=_join_list_cells(column, _SEPARATORS.get(column_format, LIST_SEPARATOR))
        )
    if column_format is None and column.name.endswith(":token_seq"):  # RecBole's mark for a list
        column_format = "space list"
    distinct, codes = _as_parsable(column).distinct()
    if column_format is None:
        values, column_format = _infer_and_parse(distinct, len(codes), feature, time_format)
    else:
        values = _parse_as(distinct, column_format, time_format)
    if values.kind != "number":
        values = replace(values, spellings=_spellings(distinct, codes, column_format))
    return (values if feature else replace(values, exact=None)).take(codes), column_format


def parse_values(texts: list[str], column_format: ColumnFormat) -> Attribute:
    """Parse some texts as the cells of an item table's column of that format are parsed."""
    return read_attribute(Column("", pa.chunked_array([texts], TEXT), str), column_format, feature=True)[0]


def empty_attribute(column_format: ColumnFormat, rows: int) -> Attribute:
    """Return a column of `rows` missing values."""
    if column_format in ("number", "date"):
        return Attribute("number", np.full(rows, np.nan, dtype=np.float32))
    return Attribute(
        "category" if column_format == "category" else "list", np.full(rows, UNKNOWN, dtype=np.int32)
    )


def describe_formats(formats: Mapping[str, ColumnFormat]) -> str:
    """List columns by format for a message, as in `age, price (number); city (category)`."""
    groups = {kind: [name for name in formats if formats[name] == kind] for kind in formats.values()}
    return "; ".join(f"{', '.join(names)} ({kind})" for kind, names in groups.items())


def _join_list_cells(column: Column, separator: str) -> pa.ChunkedArray:
    """Return an Arrow column of lists as text, with `separator` between the members."""
    lists = column.cells.combine_chunks()
    if pa.types.is_nested(lists.type.value_type):
        raise column.type_error("categories, numbers or lists of categories", " to one column for each value")
    ends = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy()))
    members = pa.LargeListArray.from_arrays(ends, id_text(lists.flatten()))
    return pa.chunked_array([pc.binary_join(members, pa.scalar(separator, TEXT))])


def _as_parsable(column: Column) -> Column:
    """Return the column as numbers, times or text, which are the types that the parsers take."""
    kind = column.cells.type
    if kind == pa.float16():
        return replace(column, cells=column.cells.cast(pa.float32()))
    if kind == TEXT or is_numeric(kind) or is_dated(kind):
        return column
    try:
        return replace(column, cells=pa.chunked_array(map(id_text, column.cells.chunks), TEXT))
    except NeuralCFError:
        raise column.type_error("categories, numbers or lists", ", or leave it out") from None


def _parse_as(column: Column, column_format: ColumnFormat, time_format: str | None = None) -> Attribute:
    """Parse a column whose format is known."""
    if column_format == "number":
        return _number_attribute(column, _parse_amounts(column))
    if column_format == "date":
        return _parse_years(column, time_format)
    cells = column.cells.to_pylist()
    if column_format == "category":
        return Attribute.of_labels("category", [*map(normalize_label, cells)])
    return Attribute.of_labels(
        "list", [LIST_SEPARATOR.join(_list_members(cell, column_format)) for cell in cells]
    )


def normalize_label(cell: object) -> str:
    """Return one spelling for a category, whatever its letter case and type. A missing one is empty."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell).strip().casefold())
    whole = re.fullmatch(r"(-?\d+)\.0+", text)
    if whole:
        return whole[1]
    return "" if text in _MISSING_LABELS else text


def _list_members(cell: object, column_format: ColumnFormat) -> list[str]:
    """Return the sorted, distinct members of a cell that holds a list."""
    return sorted({*map(normalize_label, _split_list(normalize_label(cell), column_format))} - {""})


def _split_list(text: str, column_format: ColumnFormat) -> list[str]:
    """Return the members of a list as they are written."""
    if _BRACKETED.fullmatch(text):  # as JSON and Python write lists
        text = LIST_SEPARATOR.join(map("".join, _MEMBER.findall(text[1:-1])))
    else:
        text = text.replace(_SEPARATORS.get(column_format, " "), LIST_SEPARATOR)
    return text.split(LIST_SEPARATOR)


def _spellings(distinct: Column, codes: np.ndarray, column_format: ColumnFormat) -> dict[str, str]:
    """Return the commonest spelling of each label, where it is not the label itself."""
    if distinct.cells.type != TEXT:
        return {}
    counts = Counter[str]()
    for cell, rows in zip(distinct.cells.to_pylist(), np.bincount(codes).tolist(), strict=True):
        text = (cell or "").strip()
        for part in [text] if column_format == "category" else _split_list(text, column_format):
            counts[part.strip()] += rows
    # The commonest comes last, and so replaces the others.
    chosen = {normalize_label(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    return {label: text for label, text in chosen.items() if label and label != text}


def _with_nulls(column: Column) -> pa.ChunkedArray:
    """Return the cells, with every mark for a missing number or date made null."""
    if column.cells.type != TEXT:
        return column.cells
    text = present(pc.utf8_normalize(column.cells, "NFKC"))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_MISSING_LABELS, TEXT)), None, text)


def _parse_amounts(column: Column) -> np.ndarray:
    """Parse numbers that may have a currency or percent sign, or an accountant's minus such as `(5)`."""
    cells = _with_nulls(column)
    if cells.type == TEXT:
        cells = pc.replace_substring_regex(cells, _UNIT, "")
        cells = pc.replace_substring_regex(cells, _ACCOUNTANTS_MINUS, r"-\1\2")
    return as_array(parse_numbers(replace(column, cells=cells)), np.float64)


def _number_attribute(column: Column, values: np.ndarray) -> Attribute:
    """Return parsed numbers as a column, or raise an error at the first that does not fit."""
    if (wrong := np.abs(values) > _FLOAT32_MAX).any():
        raise column.error(int(wrong.argmax()), "is not finite, or is too large. Correct it, or empty it.")
    return Attribute("number", values.astype(np.float32), exact=values)


def _parse_years(column: Column, time_format: str | None) -> Attribute:
    """Parse dates as fractional years, such as 1984.5, and as exact microseconds."""
    cells = _with_nulls(column)
    rows = np.flatnonzero(cells.is_valid())
    times = np.full(len(cells), np.nan)
    if len(rows):
        dated = Column(column.name, cells.drop_null(), lambda row: column.place(rows[row]))
        times[rows] = parse_times(dated, likely=time_format)[0]
    return Attribute("number", (1970 + times / _YEAR).astype(np.float32), exact=times)


def _infer_and_parse(
    column: Column, rows: int, feature: bool, time_format: str | None
) -> tuple[Attribute, ColumnFormat]:
    """Infer a column's format and parse it. `column` holds the distinct cells of `rows` rows.

    Dates are tried first, and then numbers. Whatever is neither is a list or a category.
    """
    filled = trimmed(_with_nulls(column).drop_null())
    parse_failure = None

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(filled, pattern)).as_py() or 0.0

    # A whole number of 16 digits or more is an id, and a float would merge it with its neighbours.
    is_code = _CODE_NAME.fullmatch(name_words(column.name)) or share(r"^0\d+$") or share(r"^\d{16,}$") > 0.5
    looks_numeric = is_numeric(column.cells.type) or (
        share(_NUMERIC_TEXT) > 0.5 and not share(_SEVERAL_NUMBERS)
    )
    try:
        if feature and len(filled) and (is_dated(column.cells.type) or looks_like_date(filled[0].as_py())):
            return _parse_years(column, time_format), "date"
        if looks_numeric and not is_code:
            values = _parse_amounts(column)
            too_large = np.abs(values) > _FLOAT32_MAX
            if too_large.any():
                warn(
                    f"{column.error(int(too_large.argmax()), 'is too large. Such values count as unknown.')}"
                )
                values[too_large] = np.nan
            if not _are_codes(np.unique(values[~np.isnan(values)]), rows, feature):
                return _number_attribute(column, values), "number"
    except NeuralCFError as error:
        parse_failure = re.sub(r" (Correct it|Give time_format).*", "", str(error))
    column_format = _infer_list_format(filled.to_pylist()) if column.cells.type == TEXT else "category"
    if parse_failure and column_format == "category":
        report = log.info if share(r"\pL") else warn  # with letters in it, it was probably meant as text
        report(f"{parse_failure} The column is read as categories.")
    return _parse_as(column, column_format), column_format


def _are_codes(distinct: np.ndarray, rows: int, feature: bool) -> bool:
    """Return whether a column's distinct numbers are category codes, which are few and whole.

    In a feature table they must also count up from 0 or 1, with ten rows or more for each on average.
    """
    if not 0 < len(distinct) <= _MAX_CODES or (distinct != np.rint(distinct)).any():
        return False
    is_consecutive = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct)
    return not feature or (is_consecutive and rows >= 10 * len(distinct))


def _infer_list_format(texts: list[str]) -> ColumnFormat:
    """Return the kind of list that the texts are, or "category" if they are not lists.

    Prose, names and addresses have separators too. A list has fewer distinct members than combinations of
    them, or else its members are short tags.
    """
    if 20 * sum(LIST_SEPARATOR in text or bool(_BRACKETED.fullmatch(text)) for text in texts) > len(texts):
        return "list"
    for column_format, separator in _SEPARATORS.items():
        separated = [text for text in texts if separator in text and not _NO_SEPARATOR.search(text)]
        if not separated:
            continue
        lists = {tuple(_list_members(text, column_format)) for text in texts}
        counts = Counter(member for members in lists for member in members)
        share = len(separated) / len(texts)
        if share > _USUAL_SHARE and len(counts) < len(lists):
            return column_format
        if _are_tags([_list_members(text, column_format) for text in separated], counts, separator, share):
            return column_format
    return "category"


def _are_tags(lists: list[list[str]], counts: Counter[str], separator: str, share: float) -> bool:
    """Return whether the parts of some cells are tags. `counts` has each part's number of distinct cells.

    Tags are short. If the `share` of the cells that have the separator is small, most of those cells must
    have a part in common with another. Commas must be in most cells, and their number must vary, which it
    does not in `Smith, Jo` or `Leeds, UK`.
    """
    short = [members for members in lists if all(len(one.split()) <= _MOST_TAG_WORDS for one in members)]
    shared = [members for members in short if any(counts[one] > 1 for one in members)]
    if separator == ",":
        return share > 0.5 and 2 * len(shared) > len(lists) and len({*map(len, lists)}) > 1
    return 2 * len(short if share > _USUAL_SHARE else shared) > len(lists)
