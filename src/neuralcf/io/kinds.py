"""Whether a column of context or features holds categories, numbers, dates or lists, and its values."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.data.attributes import BETWEEN_MEMBERS, Attribute
from neuralcf.data.schema import Written
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.io.columns import words
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.parse.times import looks_like_date, parse_times
from neuralcf.io.tables.cells import TEXT, id_text, is_dated, is_numeric, present, trimmed
from neuralcf.io.tables.table import Column

_FEW = 24
"""So many whole numbers may be codes: the hours of a day are."""
_NO_LABEL = {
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
"""`NA` and `none` may well be categories."""
_CODE_NAME = re.compile(
    r"(?!(num|number|n|no|count) )(.* )?"
    r"(id|uuid|(zip|post|postal|bar)?code|zip|no|nr|key|ref|sku|isbn|ean|upc|city|country|region|state|store"
    r"|shop|branch|category|genre|type|class|group|segment|brand|department|occupation|device|channel)"
)
_SEPARATORS: dict[Written, str] = {"list": BETWEEN_MEMBERS, "semicolon list": ";", "comma list": ","}
_BRACKETED = re.compile(r"""(?s)\[.*\]|\(['"].*\)""")
_MEMBER = re.compile(r""""([^"]*)"|'([^']*)'|([^,\s][^,]*)""")
_UNIT = r"^[$€£¥₩₹][\s\x{a0}]*|[\s\x{a0}]*[$€£¥₩₹%]$"
_ACCOUNTANTS_MINUS = r"^\((.+)\)$|^(.+)-$"
_FIGURES = r"(?i)^\PL*(\d(e[-+]?\d+)?|inf)\PL*$"
_SEVERAL_FIGURES = r"[|:/\[]|\d\s*-\s*\d"
_LARGEST = float(np.finfo(np.float32).max)
_YEAR = 365.2425 * 86_400e6


def read_attribute(
    column: Column, written: Written | None, *, feature: bool = False, time_format: str | None = None
) -> tuple[Attribute, Written]:
    """The column's values and how they are written: as `written` says, or else as the cells suggest."""
    if _is_list(column.cells.type):
        written = written or "list"
        column = replace(column, cells=_joined(column, _SEPARATORS.get(written, BETWEEN_MEMBERS)))
    distinct, codes = _comparable(column).distinct()
    if written is None:
        values, written = _inferred(distinct, len(codes), feature, time_format)
    else:
        values = _parsed(distinct, written, time_format)
    return values.take(codes), written


def missing(written: Written, rows: int) -> Attribute:
    """A column with no values."""
    if written in ("number", "date"):
        return Attribute("number", np.full(rows, np.nan, dtype=np.float32))
    return Attribute("category" if written == "category" else "list", np.full(rows, UNKNOWN, dtype=np.int32))


def listed(kinds: Mapping[str, Written]) -> str:
    """`age, price (number); city (category)`."""
    groups = {kind: [name for name in kinds if kinds[name] == kind] for kind in kinds.values()}
    return "; ".join(f"{', '.join(names)} ({kind})" for kind, names in groups.items())


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _joined(column: Column, separator: str) -> pa.ChunkedArray:
    lists = column.cells.combine_chunks()
    if pa.types.is_floating(lists.type.value_type) or pa.types.is_nested(lists.type.value_type):
        raise column.type_error("categories, numbers or lists of categories", " to one column for each value")
    ends = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy()))
    members = pa.LargeListArray.from_arrays(ends, id_text(lists.flatten()))
    return pa.chunked_array([pc.binary_join(members, pa.scalar(separator, TEXT))])


def _comparable(column: Column) -> Column:
    """The column as numbers, times or text."""
    kind = column.cells.type
    if kind == pa.float16():
        return replace(column, cells=column.cells.cast(pa.float32()))
    if kind == TEXT or is_numeric(kind) or is_dated(kind):
        return column
    try:
        return replace(column, cells=pa.chunked_array(map(id_text, column.cells.chunks), TEXT))
    except NeuralCFError:
        raise column.type_error("categories, numbers or lists", ", or leave it out") from None


def _parsed(column: Column, written: Written, time_format: str | None = None) -> Attribute:
    if written == "number":
        return _as_numbers(column, _numbers(column))
    if written == "date":
        return _years(column, time_format)
    cells = column.cells.to_pylist()
    if written == "category":
        return Attribute.of_labels("category", [*map(_label, cells)])
    return Attribute.of_labels("list", [BETWEEN_MEMBERS.join(_members(cell, written)) for cell in cells])


def _label(cell: object) -> str:
    """One spelling for a category, whatever its letter case and its type. Empty for a missing one."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell).strip().casefold())
    whole = re.fullmatch(r"(-?\d+)\.0+", text)
    return whole[1] if whole else "" if text in _NO_LABEL else text


def _members(cell: object, written: Written) -> list[str]:
    text = _label(cell)
    if _BRACKETED.fullmatch(text):  # as JSON and Python write lists
        text = BETWEEN_MEMBERS.join(map("".join, _MEMBER.findall(text[1:-1])))
    else:
        text = text.replace(_SEPARATORS[written], BETWEEN_MEMBERS)
    return sorted({*map(_label, text.split(BETWEEN_MEMBERS))} - {""})


def _filled(column: Column) -> pa.ChunkedArray:
    """The cells, with all marks for a missing number or date made null."""
    if column.cells.type != TEXT:
        return column.cells
    text = present(pc.utf8_normalize(column.cells, "NFKC"))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_NO_LABEL, TEXT)), None, text)


def _numbers(column: Column) -> np.ndarray:
    cells = _filled(column)
    if cells.type == TEXT:
        cells = pc.replace_substring_regex(cells, _UNIT, "")
        cells = pc.replace_substring_regex(cells, _ACCOUNTANTS_MINUS, r"-\1\2")
    return as_array(parse_numbers(replace(column, cells=cells)), np.float64)


def _as_numbers(column: Column, values: np.ndarray) -> Attribute:
    if (wrong := np.abs(values) > _LARGEST).any():
        raise column.error(int(wrong.argmax()), "is not finite, or is too large. Correct it, or empty it.")
    return Attribute("number", values.astype(np.float32))


def _years(column: Column, time_format: str | None) -> Attribute:
    cells = _filled(column)
    rows, years = np.flatnonzero(cells.is_valid()), np.full(len(cells), np.nan, dtype=np.float32)
    if len(rows):
        dated = Column(column.name, cells.drop_null(), lambda row: column.place(rows[row]))
        years[rows] = 1970 + parse_times(dated, likely=time_format)[0] / _YEAR
    return Attribute("number", years)


def _inferred(column: Column, rows: int, feature: bool, time_format: str | None) -> tuple[Attribute, Written]:
    """`column` holds the distinct cells of `rows` rows."""
    filled, doubt = trimmed(_filled(column).drop_null()), None

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(filled, pattern)).as_py() or 0.0

    is_code = _CODE_NAME.fullmatch(words(column.name)) or share(r"^0\d+$")
    is_figures = is_numeric(column.cells.type) or (share(_FIGURES) > 0.5 and not share(_SEVERAL_FIGURES))
    try:
        if feature and len(filled) and (is_dated(column.cells.type) or looks_like_date(filled[0].as_py())):
            return _years(column, time_format), "date"
        if is_figures and not is_code:
            values = _numbers(column)
            if (endless := np.abs(values) > _LARGEST).any():
                warn(f"{column.error(int(endless.argmax()), 'is too large. Such values count as unknown.')}")
                values[endless] = np.nan
            if not _are_codes(np.unique(values[~np.isnan(values)]), rows, feature):
                return _as_numbers(column, values), "number"
    except NeuralCFError as error:
        doubt = re.sub(r" (Correct it|Give --time-format).*", "", str(error))
    written = _list_form(filled.to_pylist()) if column.cells.type == TEXT else "category"
    if doubt and written == "category":
        (log.info if share(r"\pL") else warn)(f"{doubt} The column is read as categories.")
    return _parsed(column, written), written


def _are_codes(distinct: np.ndarray, rows: int, feature: bool) -> bool:
    """A few whole numbers. As features they must also count up from 0 or 1, and be shared by many rows."""
    if not 0 < len(distinct) <= _FEW or (distinct != np.rint(distinct)).any():
        return False
    counting = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct)
    return not feature or (counting and rows >= 10 * len(distinct))


def _list_form(texts: list[str]) -> Written:
    """Prose has commas too, so they part a list only if the members are fewer than their combinations."""
    if 20 * sum(BETWEEN_MEMBERS in text or bool(_BRACKETED.fullmatch(text)) for text in texts) > len(texts):
        return "list"
    for written, separator in _SEPARATORS.items():
        parted = sum(separator in text and not re.search(r"\d,\d{3}", text) for text in texts)
        if 20 * parted > len(texts):
            lists = {tuple(_members(text, written)) for text in texts}
            if len({member for members in lists for member in members}) < len(lists):
                return written
    return "category"
