"""Evaluate a SQL condition on a table's rows. It runs in memory, in a DuckDB that can reach no file.

A text column compares as numbers or times if all its cells are such, and an empty cell is `NULL`. A column
with leading zeros compares as text, and long whole numbers compare exactly. Write a date with its year first.
A column whose days and months cannot be told apart is refused: parse it in the condition, as in
`try_strptime(day, '%d/%m/%Y')`. A condition cannot hold a subquery.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice, product
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import embedded, option
from neuralcf.io.parse.moments import has_offsets, zone_of
from neuralcf.io.parse.numbers import parse_numbers
from neuralcf.io.parse.times import looks_like_date, parse_times
from neuralcf.io.tables.cells import TEXT, is_dated, present, trimmed
from neuralcf.io.tables.engine import connect, identifier, literal, reason, stream
from neuralcf.io.tables.table import Column, Table

_ROW_NUMBER = "the row's number"
_MAX_TYPE_COMBINATIONS = 64
_YEAR_FIRST = r"\d{4}-\d\d?-\d"
_YEAR_LAST = r"\d\d?[/.-]\d\d?[/.-]\d+"
_LONG_WHOLE_NUMBER = r"^\s*-?\d{16,}(\.0*)?\s*$"


class _Comparison(NamedTuple):
    """A comparison in the condition that has a bare column on one side."""

    column: str
    """The column's name in lower case."""
    is_ordering: bool
    constants: str
    """The JSON of the constants that the column is compared with."""

    def has_constant(self, pattern: str) -> bool:
        """Return whether one of the constants starts with a pattern."""
        return bool(re.search(rf'"\s*{pattern}', self.constants))


def matching_rows(
    table: Table, where: str, time_format: str | None, timezone: str | None, threads: int
) -> np.ndarray:
    """Return a mask of the rows for which `where` is true.

    A text column counts as numbers or times if all its cells are such, unless the condition needs it as text.
    To find that out, the combinations of types are tried in turn until DuckDB accepts one. With no
    `timezone`, times are compared in the zone that the columns' offsets show, or else in UTC.
    """
    query = f"SELECT {identifier(_ROW_NUMBER)} FROM rows WHERE ({where}\n)"
    with connect(threads, files=False) as connection:
        comparisons = list(_comparisons(_parse_condition(connection, where, query)))
        named = [
            name
            for name in table.columns
            if re.search(rf"(?i)(?<!\w){re.escape(identifier(name)[1:-1])}(?!\w)", where)
        ]
        loaded, _ = table.load(named or table.columns[:1])
        columns = [Column(name, cells, table.place) for name, cells in loaded.items()]
        hints: list[str] = []
        timezone = timezone or _zone(columns, time_format)
        connection.execute(f"SET TimeZone = {literal(timezone)}; SET lock_configuration = true")
        typed_columns = [
            _possible_dates(column, comparisons, time_format, timezone, hints)
            or _possible_types(column, hints)
            for column in columns
        ]
        mask = np.zeros(len(columns[0].cells), dtype=bool)
        failures = []
        for cells in islice(product(*typed_columns), _MAX_TYPE_COMBINATIONS):
            connection.register(
                "rows", pa.table([*cells, np.arange(len(mask))], names=[*loaded, _ROW_NUMBER])
            )
            try:
                for batch in stream(connection, query) if len(mask) else ():
                    mask[batch[0].to_numpy()] = True
                return mask
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                mask[:] = False
                failures.append(reason(error))
    if unknown := re.match(r'Referenced column "?(.*?)"? (was )?not found', failures[0]):
        raise NeuralCFError(
            f"Bad {option('where')}: {table.name} has no column {unknown[1]!r}; it has {table.listed}.\n"
            "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
        )
    hint = f"\n{hints[0]}" if hints and re.search("VARCHAR|convert string", failures[0]) else ""
    raise NeuralCFError(f"Bad {option('where')} {where!r}: {failures[0]}.{hint}")


def positive_condition(column: str) -> str:
    """Return the `where` option that keeps a column's positive rows, spelt for a message."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", column)
    condition = f"{column if is_plain else identifier(column)} > 0"
    return option("where", condition, f'"{condition}"' if is_plain else f"'{condition}'")


def _parse_condition(connection: duckdb.DuckDBPyConnection, where: str, query: str) -> Any:
    """Return the query's syntax tree. Refuse anything but a single SQL expression with no subquery."""
    try:
        duckdb.SQLExpression(where)  # parsed alone, it cannot close the query's bracket
        is_one_statement = len(connection.extract_statements(query)) == 1
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    except (duckdb.Error, UnicodeError, TypeError) as error:
        cause = reason(error)
    else:
        if is_one_statement and '"class":"SUBQUERY"' not in tree:
            return json.loads(tree)
        cause = "it holds a query"
    raise NeuralCFError(
        f'Bad {option("where")} {where!r}: {cause}. Give one SQL condition, such as "Quantity > 0".'
    )


def _comparisons(tree: Any) -> Iterator[_Comparison]:
    """Yield the comparisons of bare columns in a syntax tree."""
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        if isinstance(node, dict) and str(node.get("type")).startswith("COMPARE_"):
            sides = [node[key] for key in ("left", "right", "input", "lower", "upper") if key in node]
            sides += node.get("children", [])
            constants = json.dumps([side for side in sides if side["class"] in ("CONSTANT", "CAST")])
            is_ordering = bool(re.search("LESS|GREATER|BETWEEN", node["type"]))
            for side in sides:
                if side["class"] == "COLUMN_REF":
                    yield _Comparison(side["column_names"][-1].lower(), is_ordering, constants)


def _filled(column: Column) -> tuple[Column, np.ndarray]:
    """Return the cells of a column that hold a value, and their rows."""
    values = present(column.cells) if column.cells.type == TEXT else column.cells
    rows = np.flatnonzero(values.is_valid())
    return Column(column.name, values.drop_null(), lambda row: column.place(rows[row])), rows


def _holds_dates(column: Column, time_format: str | None) -> bool:
    """Return whether a column has a type of dates, or is text whose first value is a date."""
    if column.cells.type != TEXT:
        return is_dated(column.cells.type)
    firsts = (cell.as_py() for chunk in column.cells.chunks for cell in present(chunk).drop_null()[:1])
    first = next(firsts, "")
    return bool(first) and (looks_like_date(first) or _matches_format(first, time_format))


def _zone(columns: list[Column], time_format: str | None) -> str:
    """Return the zone of the first column of times with offsets, or else UTC."""
    for column in columns:
        if _holds_dates(column, time_format) and has_offsets(column.cells):
            dated = _filled(column)[0]
            with suppress(NeuralCFError):  # `_possible_dates` reports it, if it matters
                return zone_of(dated.cells, parse_times(dated, likely=time_format)[0]) or "UTC"
    return "UTC"


def _possible_dates(
    column: Column, comparisons: list[_Comparison], time_format: str | None, timezone: str, hints: list[str]
) -> list[pa.ChunkedArray]:
    """Return a column of dates cast to each type that it could be, or no casts for any other column.

    Dates are never put in the order of their text, unless it starts with the year.
    """
    if not _holds_dates(column, time_format):
        return []
    own = [one for one in comparisons if one.column == column.name.lower()]
    is_ordered, is_text = any(one.is_ordering for one in own), column.cells.type == TEXT
    if any(one.has_constant(_YEAR_LAST) for one in own):
        if is_ordered or not is_text:
            raise NeuralCFError(
                f"Bad {option('where')}: write a date to compare with {column.name!r} with its year first, "
                "as in '2024-03-09'."
            )
        return [_as_text(column)]
    if not is_text:
        return [column.cells]
    dated, rows = _filled(column)
    times = np.full(len(column.cells), np.datetime64("NaT"), "M8[us]")
    try:
        times[rows] = parse_times(dated, None, timezone, time_format)[0].view("M8[us]")
    except NeuralCFError as error:
        if is_ordered or any(one.has_constant(_YEAR_FIRST) for one in own):
            raise NeuralCFError(
                f"{option('where')} cannot compare {column.name!r} as times. {embedded(error)}\n"
                "The condition can also "
                f"parse the column itself, as in try_strptime({identifier(column.name)}, '%d/%m/%Y')."
            ) from None
        hints.append(embedded(error))
        return [_as_text(column)]
    typed = pa.array(times, pa.timestamp("us", "UTC"), mask=np.isnat(times))
    sorts_rightly = re.match(_YEAR_FIRST, dated.cells[0].as_py())
    return [typed] if is_ordered and not sorts_rightly else [typed, _as_text(column)]


def _as_text(column: Column) -> pa.ChunkedArray:
    """Return the trimmed cells, with the empty ones made null."""
    text = trimmed(column.cells)
    return pc.if_else(pc.equal(text, ""), None, text)


def _possible_types(column: Column, hints: list[str]) -> list[pa.ChunkedArray]:
    """Return a column that holds no dates cast to each type that it could be, the likeliest first.

    If it cannot be read as numbers, the reason is appended to `hints`.
    """
    if pa.types.is_floating(column.cells.type):
        return [pc.if_else(pc.is_nan(column.cells), None, column.cells)]
    if column.cells.type != TEXT:
        return [column.cells]
    values, text = present(column.cells), _as_text(column)
    if values.null_count == len(values):
        return [values.cast(pa.float64()), text]
    try:
        numbers = parse_numbers(
            Column(column.name, values, column.place),
            f", or use TRY_CAST({identifier(column.name)} AS DOUBLE)",
        )
    except NeuralCFError as error:
        hints.append(embedded(error))
        return [text]
    if pa.types.is_floating(numbers.type) and _any_matches(values, _LONG_WHOLE_NUMBER):
        try:  # as floats, long ids would equal their neighbours
            numbers = values.cast(pa.decimal128(38, 0))
        except pa.ArrowInvalid:
            return [text]
    return [text, numbers] if _any_matches(values, r"^0\d") else [numbers, text]  # 007 is not 7


def _any_matches(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _matches_format(text: str, time_format: str | None) -> bool:
    try:
        return bool(time_format and datetime.strptime(text, time_format))
    except (ValueError, re.error):
        return False
