"""Read Parquet, JSON Lines, xlsx and adjacency lists."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, file_error, log, missing_extra
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import Connection, duckdb_error, file_literal, json_member, literal, stream
from neuralcf.io.tables.header import HEAD_ROWS, HeaderHints, filled_width, find_header
from neuralcf.io.tables.table import SAMPLE_ROWS, Part, check_width, distinct_names, in_batches
from neuralcf.io.tables.text import TextFile


def _sql_part(name: str, columns: list[str], source: str, connection: Connection) -> Part:
    """Return a part whose rows DuckDB reads from the SQL table expression `source`."""

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        cells = ", ".join(f"#{position + 1}" for position in positions)
        return (batch.columns for batch in stream(connection, f"SELECT {cells} FROM {source}"))

    def head() -> Sequence[pa.Array]:
        batch = next(stream(connection, f"FROM {source} LIMIT {SAMPLE_ROWS}"), None)
        return [pa.array([], TEXT)] * len(columns) if batch is None else batch.columns

    return Part(name, distinct_names(columns), scan, head=head)


def parquet_part(name: str, path: Path, connection: Connection) -> Part:
    """Open a Parquet file."""
    source = f"read_parquet({file_literal(path)}, hive_partitioning=false)"
    try:
        return _sql_part(name, connection.sql(f"FROM {source}").columns, source, connection)
    except duckdb_error():
        raise NeuralCFError(f"{name} is not a whole Parquet file. Write or copy it again.") from None


def json_part(text: TextFile, connection: Connection, scratch: Path) -> Part:
    """Open a file of JSON Lines, or one that holds a JSON array of objects or a single object.

    Every value is read as text, so that no id is taken for a number and no time loses its offset.
    """
    name, start = text.name, next(text.blocks(), "").lstrip()
    is_one_object = re.match(r'\{\s*(\n|"[^"]*"\s*:\s*\[\s*\n)', start)  # written over several lines
    layout = "array" if start.startswith("[") else "unstructured" if is_one_object else "newline_delimited"
    copy = text.copy(scratch)
    largest = max(2**24, copy.stat().st_size if is_one_object else len(start.encode()))
    file = f"{file_literal(copy)}, format='{layout}', hive_partitioning=false"
    file += f", maximum_object_size={min(largest, 2**31)}"
    try:
        found = connection.sql(
            f"""SELECT key FROM (
                SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS position, row
                FROM (SELECT json_keys(json) AS keys, row_number() OVER () AS row
                      FROM read_json_objects({file}))
            ) GROUP BY key ORDER BY min((row, position))"""
        ).fetchall()
    except duckdb_error() as error:
        line = re.search(r"in line (\d+)", str(error))
        place = f" near line {line[1]}" if line else ""
        raise NeuralCFError(f"{name} is not valid JSON Lines{place}. Give one whole object a line.") from None
    keys = [key for (key,) in found if key]
    if not keys:
        raise NeuralCFError(f"{name} has no rows. JSON Lines has one object a line.")
    check_width(name, len(keys))
    if len({key.lower() for key in keys}) < len(keys):  # DuckDB's own names of columns have no letter case
        cells = ", ".join(json_member("json", key) for key in keys)
        return _sql_part(name, keys, f"(SELECT {cells} FROM read_json_objects({file}))", connection)
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys)
    return _sql_part(name, keys, f"read_json({file}, records=true, columns={{{columns}}})", connection)


def adjacency_part(text: TextFile) -> Part:
    """Open a file of lines `user item item ...`. A user with no items gives a row with an empty item."""

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        for block in text.blocks():
            lines = pa.array([words for line in block.split("\n") if (words := line.strip())], TEXT)
            words = pc.utf8_split_whitespace(pc.replace_substring_regex(lines, r"^\S+$", r"\0 "))
            items = pc.list_slice(words, 1)
            users = pc.list_element(words, 0).take(pc.list_parent_indices(items))
            yield [(users, items.flatten())[position] for position in positions]

    def place(row: int) -> str:
        lines = (line.split() for block in text.blocks() for line in block[:-1].split("\n"))
        ends = np.cumsum([max(len(words) - 1, 1) if words else 0 for words in lines])
        return f"line {np.searchsorted(ends, row, side='right') + 1}"

    return Part(text.name, ["user", "item"], scan, place=place)


def xlsx_part(name: str, path: Path, expected: HeaderHints) -> Part:
    """Open the first sheet that has the expected header, or else the first that is not empty."""
    numbered = sheet_rows(name, path, expected)
    header = find_header(name, [cells for _, cells in numbered[:HEAD_ROWS]], expected)
    rows = numbered[header.start :]

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        return in_batches([pa.array([row[at] for _, row in rows], TEXT) for at in positions])

    return Part(name, header.columns, scan, header.headed, lambda row: f"row {rows[row][0]}")


def sheet_rows(name: str, path: Path, expected: HeaderHints) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each row of the chosen sheet that is not empty."""
    try:
        import openpyxl
    except ImportError:
        raise missing_extra("excel", "Reading xlsx") from None

    def filled_rows(sheet: "openpyxl.worksheet.worksheet.Worksheet") -> Iterator[tuple[int, list[str]]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_cell_text(cell) for cell in row]
            if width := filled_width(cells):
                check_width(name, width)
                yield number, cells[:width]

    def preference(sheet: object) -> tuple[bool, bool]:
        head = [cells for _, cells in islice(filled_rows(sheet), HEAD_ROWS)]
        return any(map(expected.is_header, head)), bool(head)

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                chosen = max(book.worksheets, key=preference)
                if len(book.worksheets) > 1:
                    log.info(f"Reading only the sheet {chosen.title!r} of {name}.")
                found = list(filled_rows(chosen))
    except NeuralCFError:
        raise
    except PermissionError as error:
        raise file_error("read", name, error) from None
    except Exception:  # a damaged workbook fails in the zip, XML or cell code, with errors of any kind
        raise NeuralCFError(f"{name} is not a readable xlsx workbook. Save it again.") from None
    width = max((len(cells) for _, cells in found), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in found]


def _cell_text(cell: object) -> str:
    """Return a cell as text. A whole number has no `.0`, and has the leading zeros that its format shows."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and set(style) == {"0"}:
        return str(value).zfill(len(style))
    return "" if value is None else str(value)
