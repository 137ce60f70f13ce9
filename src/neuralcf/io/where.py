"""Evaluate a SQL condition on a table's rows. It runs in memory, in a DuckDB that can reach no file."""

import re
from datetime import datetime
from itertools import islice, product

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.core.spelling import on_command_line, option
from neuralcf.io.parse.numbers import parse_numbers
from neuralcf.io.parse.times import looks_like_date, parse_times
from neuralcf.io.tables.cells import TEXT, present, trimmed
from neuralcf.io.tables.engine import connect, identifier, literal, reason, stream
from neuralcf.io.tables.table import Column, Table

_ROW_NUMBER = "the row's number"
_MAX_TYPE_COMBINATIONS = 64


def matching_rows(
    table: Table, where: str, time_format: str | None, timezone: str, threads: int
) -> np.ndarray:
    """Return a mask of the rows for which `where` is true.

    A text column counts as numbers or times if all its cells are such, unless the condition needs it as text.
    To find that out, the combinations of types are tried in turn until DuckDB accepts one.
    """
    query = f"SELECT {identifier(_ROW_NUMBER)} FROM rows WHERE ({where}\n)"
    with connect(threads, files=False) as connection:
        connection.execute(f"SET TimeZone = {literal(timezone)}; SET lock_configuration = true")
        _check_condition(connection, where, query)
        named = [
            name
            for name in table.columns
            if re.search(rf"(?i)(?<!\w){re.escape(identifier(name)[1:-1])}(?!\w)", where)
        ]
        loaded, _ = table.load(named or table.columns[:1])
        columns = [Column(name, cells, table.place) for name, cells in loaded.items()]
        hints: list[str] = []
        typed_columns = [_possible_types(column, time_format, timezone, hints) for column in columns]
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
    """Return the `where` option that keeps a column's positive rows, as a message's reader would type it."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", column)
    condition = f"{column if is_plain else identifier(column)} > 0"
    quoted = f'"{condition}"' if is_plain else f"'{condition}'"
    return option("where", quoted if on_command_line() else condition)


def _check_condition(connection: duckdb.DuckDBPyConnection, where: str, query: str) -> None:
    """Refuse anything but a single SQL expression with no subquery."""
    try:
        duckdb.SQLExpression(where)  # parsed alone, it cannot close the query's bracket
        is_one_statement = len(connection.extract_statements(query)) == 1
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    except (duckdb.Error, UnicodeError, TypeError) as error:
        cause = reason(error)
    else:
        if is_one_statement and '"class":"SUBQUERY"' not in tree:
            return
        cause = "it holds a query"
    raise NeuralCFError(
        f'Bad {option("where")} {where!r}: {cause}. Give one SQL condition, such as "Quantity > 0".'
    )


def _possible_types(
    column: Column, time_format: str | None, timezone: str, hints: list[str]
) -> list[pa.ChunkedArray]:
    """Return the column in each type that it may be meant as, the likeliest first.

    If it cannot be read as numbers, the reason is appended to `hints`.
    """
    if pa.types.is_floating(column.cells.type):
        return [pc.if_else(pc.is_nan(column.cells), None, column.cells)]
    if column.cells.type != TEXT:
        return [column.cells]
    values = present(column.cells)
    text = trimmed(column.cells)
    text = pc.if_else(pc.equal(text, ""), None, text)
    filled = values.drop_null()
    if not len(filled):
        return [values.cast(pa.float64()), text]
    first = filled[0].as_py()
    if looks_like_date(first) or _matches_format(first, time_format):
        rows = np.flatnonzero(values.is_valid())
        times = np.zeros(len(text), dtype=np.int64)
        dated = Column(column.name, filled, lambda row: column.place(rows[row]))
        try:
            times[rows] = parse_times(dated, None, timezone, time_format)[0]
            return [pa.array(times, pa.timestamp("us", "UTC"), mask=values.is_null().to_numpy()), text]
        except NeuralCFError as error:
            warn(f"{option('where')} compares {column.name!r} as text, not as times. {error}")
    try:
        numbers = parse_numbers(
            Column(column.name, values, column.place),
            f", or use TRY_CAST({identifier(column.name)} AS DOUBLE)",
        )
    except NeuralCFError as error:
        hints.append(str(error))
        return [text]
    is_code = pc.any(pc.match_substring_regex(filled, r"^0\d")).as_py()  # 007 is not 7
    return [text, numbers] if is_code else [numbers, text]


def _matches_format(text: str, time_format: str | None) -> bool:
    try:
        return bool(time_format and datetime.strptime(text, time_format))
    except (ValueError, re.error):
        return False
