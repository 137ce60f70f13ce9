"""Read Parquet, JSON Lines, xlsx and adjacency lists."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import dropwhile, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, log, missing_extra, some
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.containers import SourceFile, check_unpacked_size
from neuralcf.io.tables.engine import (
    BATCH_ROWS,
    duckdb_error,
    file_literal,
    json_member,
    literal,
    stream,
)
from neuralcf.io.tables.header import HEAD_ROWS, HeaderHints, filled_width, find_header, is_like_a_row
from neuralcf.io.tables.table import SAMPLE_ROWS, Part, check_width, distinct_names, in_batches, text_columns
from neuralcf.io.tables.text import TextFile

_MAX_JSON_LINE = 2**30
_MAX_SHEET_ROWS = 2**20


def _sql_part(file: SourceFile, columns: list[str], source: str) -> Part:
    """Return a part whose rows DuckDB reads from the SQL table expression `source`."""

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        cells = ", ".join(f"#{position + 1}" for position in positions)
        return (batch.columns for batch in stream(file.connection, f"SELECT {cells} FROM {source}"))

    def head() -> Sequence[pa.Array]:
        batch = next(stream(file.connection, f"FROM {source} LIMIT {SAMPLE_ROWS}"), None)
        return [pa.array([], TEXT)] * len(columns) if batch is None else batch.columns

    return Part(file.name, distinct_names(columns), scan, head=head)


def parquet_part(file: SourceFile) -> Part:
    """Open a Parquet file. INT96 times, which Spark and Hive write, are instants and not wall-clock times.

    Arrow reads it, since planning a query in DuckDB takes longer than reading a small file.
    """
    from pyarrow.parquet import ParquetFile, read_metadata

    try:
        metadata = read_metadata(file.path)
        columns = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError):
        raise NeuralCFError(f"{file.name} is not a whole Parquet file. Write or copy it again.") from None
    size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    check_unpacked_size(file.name, file.path.stat().st_size, size + 8 * metadata.num_rows)
    types = {one.path: pa.timestamp("us", "UTC") for one in metadata.schema if one.physical_type == "INT96"}
    types |= {one.path: pa.uuid() for one in metadata.schema if one.logical_type.type == "UUID"}

    def scan(positions: Sequence[int], rows: int = BATCH_ROWS) -> Iterator[Sequence[pa.Array]]:
        names = [columns[position] for position in positions]
        wanted = names if len(set(columns)) == len(columns) else None
        with ParquetFile(file.path, metadata=metadata, coerce_int96_timestamp_unit="us") as parquet:
            for batch in parquet.iter_batches(rows, columns=wanted, use_threads=False):
                batch.validate(full=True)
                found = zip(names, batch.select(wanted or positions).columns, strict=True)
                yield [one.cast(types[name]) if name in types else one for name, one in found]

    def head() -> Sequence[pa.Array]:
        return next(scan(range(len(columns)), SAMPLE_ROWS), [pa.array([], TEXT)] * len(columns))

    return Part(file.name, distinct_names(columns), scan, head=head)


def json_part(file: SourceFile, encoding: str | None) -> Part:
    """Open a file of JSON Lines, or one that holds a JSON array of objects or a single object.

    Every value is read as text, so that no id is taken for a number and no time loses its offset.
    """
    text = TextFile(file, encoding, _MAX_JSON_LINE)
    name, start = file.name, next(text.blocks(), "").lstrip()
    is_one_object = re.match(r'\{\s*(\n|"[^"]*"\s*:\s*\[\s*\n)', start)  # written over several lines
    layout = "array" if start.startswith("[") else "unstructured" if is_one_object else "newline_delimited"
    copy = text.copy()
    largest = min(max(2**24, copy.stat().st_size if is_one_object else len(start.encode())), 2**31)
    source = (
        f"{file_literal(copy)}, format='{layout}', hive_partitioning=false, maximum_object_size={largest}"
    )
    try:
        found = file.connection.sql(
            f"""SELECT keys FROM (SELECT json_keys(json) AS keys, row_number() OVER () AS row
                FROM read_json_objects({source})) GROUP BY keys ORDER BY min(row)"""
        ).fetchall()
    except duckdb_error() as error:
        line = re.search(r"in line (\d+)", str(error))
        place = f" near line {line[1]}" if line else ""
        raise NeuralCFError(f"{name} is not valid JSON Lines{place}. Give one whole object a line.") from None
    if not (keys := list(dict.fromkeys(key for (some_keys,) in found for key in some_keys or () if key))):
        raise NeuralCFError(f"{name} has no rows. JSON Lines has one object a line.")
    check_width(name, len(keys))
    if len({key.lower() for key in keys}) < len(keys):  # DuckDB's own names of columns have no letter case
        cells = ", ".join(json_member("json", key) for key in keys)
        return _sql_part(file, keys, f"(SELECT {cells} FROM read_json_objects({source}))")
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys)
    return _sql_part(file, keys, f"read_json({source}, records=true, columns={{{columns}}})")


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
        numbers = (number for number, line in text.lines() for _ in line.split()[1:] or line.split())
        return f"line {next(islice(numbers, row, None))}"

    return Part(text.name, ["user", "item"], scan, place=place)


def xlsx_part(name: str, places: list[str], rows: list[list[str]], expected: HeaderHints) -> Part:
    """Return the table in the rows of a workbook."""
    header = find_header(name, rows[:HEAD_ROWS], expected)

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        return in_batches(text_columns(rows[header.start :], positions))

    return Part(name, header.columns, scan, header.headed, lambda row: places[header.start + row])


def sheet_rows(file: SourceFile, expected: HeaderHints) -> tuple[list[str], list[list[str]]]:
    """Return the places and the cells of the filled rows of a workbook's table.

    The table is the first sheet with the expected header, or else the first that is not empty. Other sheets
    with the same header continue it, unless they mostly repeat its rows.
    """
    try:
        import openpyxl
    except ImportError:
        raise missing_extra("excel", "Reading xlsx") from None

    def filled_rows(sheet: Any) -> Iterator[tuple[str, list[str]]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        title = f"sheet {sheet.title!r}, " * (len(book.worksheets) > 1)
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_SHEET_ROWS:
                raise NeuralCFError(f"{file.name} has more rows than the {_MAX_SHEET_ROWS:,} of a sheet.")
            cells = [_cell_text(cell) for cell in row]
            if width := filled_width(cells):
                check_width(file.name, width)
                yield f"{title}row {number}", cells[:width]

    def header(sheet: Any) -> list[str]:
        return next((row for _, row in islice(filled_rows(sheet), HEAD_ROWS) if expected.is_header(row)), [])

    def continuation(sheet: Any, names: list[str], earlier: list[list[str]]) -> list[tuple[str, list[str]]]:
        """Return the rows that a sheet adds to the table, with their cells in the order of `names`."""
        own = header(sheet)
        wanted, given = ([name.lower() for name in distinct_names(one)] for one in (names, own))
        if not names or set(wanted) != set(given):
            start = [row for _, row in islice(filled_rows(sheet), HEAD_ROWS)]
            full = (row for row in start if len(row) >= len(names))
            if names and 2 * sum(is_like_a_row(row, earlier[-20:]) for row in full) > len(start):
                raise NeuralCFError(
                    f"The sheet {sheet.title!r} of {file.name} has rows like those of the table, but not its "
                    f"header ({some(names)}). Give it the same header, or remove it."
                )
            return []
        order, known = [given.index(name) for name in wanted], set(map(tuple, earlier))
        below = islice(dropwhile(lambda row: row[1] != own, filled_rows(sheet)), 1, None)
        rows = [(place, [row[at] if at < len(row) else "" for at in order]) for place, row in below]
        repeats = sum(tuple(row[: filled_width(row)]) in known for _, row in rows)
        return rows if 2 * repeats <= len(rows) else []

    try:
        with file.path.open("rb") as content, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like
            with closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book:
                first = max(book.worksheets, key=lambda one: (bool(header(one)), any(filled_rows(one))))
                found, names, titles = list(filled_rows(first)), header(first), [first.title]
                for sheet in (one for one in book.worksheets if one is not first):
                    if rows := continuation(sheet, names, [row[: filled_width(row)] for _, row in found]):
                        found += rows
                        titles.append(sheet.title)
                if len(book.worksheets) > 1:
                    log.info(f"Reading {counted(len(titles), 'sheet')} of {file.name}: {some(titles)}.")
    except NeuralCFError:
        raise
    except Exception:  # a damaged workbook fails in the zip, XML or cell code, with errors of any kind
        raise NeuralCFError(
            f"{file.name} is not a readable xlsx or zip file. Copy or save it again."
        ) from None
    width = max((len(row) for _, row in found), default=0)
    return [place for place, _ in found], [row + [""] * (width - len(row)) for _, row in found]


def _cell_text(cell: object) -> str:
    """Return a cell as text. A whole number has no `.0`, and has the leading zeros that its format shows."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and set(style) == {"0"}:
        return str(value).zfill(len(style))
    return "" if value is None else str(value)
