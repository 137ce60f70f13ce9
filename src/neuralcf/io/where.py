"""Which rows meet a SQL condition. It runs on columns in memory, in a DuckDB that can reach no file."""

import re
from datetime import datetime
from itertools import islice, product

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.io.parse.numbers import parse_numbers
from neuralcf.io.parse.times import looks_like_date, parse_times
from neuralcf.io.tables.cells import TEXT, present, trimmed
from neuralcf.io.tables.engine import connect, identifier, literal, reason, stream
from neuralcf.io.tables.table import Column, Table

_ROW = "the row's number"
_MOST_TYPINGS = 64


def meeting(table: Table, where: str, time_format: str | None, timezone: str, threads: int) -> np.ndarray:
    """A mask of the rows for which `where` is true.

    A text column counts as numbers or times if all its cells are, unless the condition needs it as text.
    """
    query = f"SELECT {identifier(_ROW)} FROM rows WHERE ({where}\n)"
    with connect(threads, files=False) as connection:
        connection.execute(f"SET TimeZone = {literal(timezone)}; SET lock_configuration = true")
        _check(connection, where, query)
        named = [
            name
            for name in table.columns
            if re.search(rf"(?i)(?<!\w){re.escape(identifier(name)[1:-1])}(?!\w)", where)
        ]
        loaded, _ = table.load(named or table.columns[:1])
        columns = [Column(name, cells, table.place) for name, cells in loaded.items()]
        hints: list[str] = []
        typings = [_typings(column, time_format, timezone, hints) for column in columns]
        mask, failures = np.zeros(len(columns[0].cells), dtype=bool), []
        for cells in islice(product(*typings), _MOST_TYPINGS):
            connection.register("rows", pa.table([*cells, np.arange(len(mask))], names=[*loaded, _ROW]))
            try:
                for batch in stream(connection, query) if len(mask) else ():
                    mask[batch[0].to_numpy()] = True
                return mask
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                mask[:] = False
                failures.append(reason(error))
    if unknown := re.match(r'Referenced column "?(.*?)"? (was )?not found', failures[0]):
        raise NeuralCFError(
            f"Bad --where: {table.name} has no column {unknown[1]!r}; it has {table.listed}.\n"
            "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
        )
    hint = f"\n{hints[0]}" if hints and re.search("VARCHAR|convert string", failures[0]) else ""
    raise NeuralCFError(f"Bad --where {where!r}: {failures[0]}.{hint}")


def _check(connection: duckdb.DuckDBPyConnection, where: str, query: str) -> None:
    try:
        duckdb.SQLExpression(where)  # parsed alone, it cannot close the query's bracket
        single = len(connection.extract_statements(query)) == 1
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    except (duckdb.Error, UnicodeError, TypeError) as error:
        cause = reason(error)
    else:
        if single and '"class":"SUBQUERY"' not in tree:
            return
        cause = "it holds a query"
    raise NeuralCFError(f'Bad --where {where!r}: {cause}. Give one SQL condition, such as "Quantity > 0".')


def _typings(
    column: Column, time_format: str | None, timezone: str, hints: list[str]
) -> list[pa.ChunkedArray]:
    """The column in each type that it may be meant as, the likeliest first."""
    if pa.types.is_floating(column.cells.type):
        return [pc.if_else(pc.is_nan(column.cells), None, column.cells)]
    if column.cells.type != TEXT:
        return [column.cells]
    text, values = trimmed(column.cells), present(column.cells)
    text = pc.if_else(pc.equal(text, ""), None, text)
    if not len(filled := values.drop_null()):
        return [values.cast(pa.float64()), text]
    if looks_like_date(first := filled[0].as_py()) or _fits(first, time_format):
        rows, times = np.flatnonzero(values.is_valid()), np.zeros(len(text), dtype=np.int64)
        dated = Column(column.name, filled, lambda row: column.place(rows[row]))
        try:
            times[rows] = parse_times(dated, None, timezone, time_format)[0]
            return [pa.array(times, pa.timestamp("us", "UTC"), mask=values.is_null().to_numpy()), text]
        except NeuralCFError as error:
            warn(f"--where compares {column.name!r} as text, not as times. {error}")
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


def _fits(text: str, time_format: str | None) -> bool:
    try:
        return bool(time_format and datetime.strptime(text, time_format))
    except (ValueError, re.error):
        return False
