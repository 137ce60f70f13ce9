"""Open a path, a database or a frame as a Table.

- Parquet and JSON are recognised by their content or their extension. JSON may be JSON Lines, an array of
  objects, or one object. Parquet's INT96 times, which Spark and Hive write, are instants in UTC.
- A workbook needs the `excel` extra. The first sheet with a user and an item column is read, or else the
  first that is not empty. Other sheets with the same columns continue it, unless they mostly repeat its rows.
- The named levels of a pandas index count as columns.
- In a SciPy sparse matrix, rows are users and columns are items. Its entries are the column `value`, which
  `weight_col="value"` or `rating_col="value"` puts to use.
- If a file has the name of a named data set, the file is read.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.core.urls import is_database
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.containers import STANDARD_INPUT, SourceFile, source_files
from neuralcf.io.tables.databases import query_part
from neuralcf.io.tables.delimited import DelimitedFile
from neuralcf.io.tables.engine import connect
from neuralcf.io.tables.folders import table_parts
from neuralcf.io.tables.formats import adjacency_part, json_part, parquet_part, sheet_rows, xlsx_part
from neuralcf.io.tables.frames import frame_part
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.matrix import matrix_part, rows_of
from neuralcf.io.tables.nested import with_nested_columns
from neuralcf.io.tables.table import Part, Table
from neuralcf.io.tables.text import TextFile

_FORMAT_BY_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b'{"': "jsonl", b"[{": "jsonl"}
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_OLD_EXCEL, _SQLITE = b"\xd0\xcf\x11\xe0", b"SQLite format 3"


@contextmanager
def open_table(
    source: Any,
    options: ReadOptions,
    expected: HeaderHints,
    threads: int,
    frame_name: str = "the table",
    *,
    shared: bool = False,
) -> Iterator[Table]:
    """Yield the table at a path, in a database or in a data frame.

    Of the options, only `format`, `sep`, `quotes`, `encoding` and `query` are used, and one that would have
    no effect is an error. With `shared`, the last two may be meant for another table, so they may go unused
    here.
    """
    text_options = ("sep", "quotes") if shared else ("sep", "quotes", "encoding")
    if not is_database(source) and not shared:
        _refuse_unused(options, "anything but a database", "query")
    with TemporaryDirectory(prefix="neuralcf-") as folder, ExitStack() as stack:
        if isinstance(source, str | os.PathLike) and not is_database(source):
            name = os.fspath(source)
            files = source_files(name, Path(folder), stack.enter_context(connect(threads)))
            parts = table_parts(
                name, files, lambda one: _open(one, options, text_options, expected), expected
            )
            name = parts[0].name if name == STANDARD_INPUT else name
        else:
            is_url = is_database(source)
            part = (
                query_part(source, options.query, Path(folder))
                if is_url
                else frame_part(source, expected, frame_name)
            )
            name, is_matrix = part.name, options.format == "matrix"
            _refuse_unused(options, name, *["format"] * (not is_matrix), *text_options)
            parts = [matrix_part(name, rows_of(Table(name, [part]))) if is_matrix else part]
        yield Table(name, with_nested_columns(parts, expected))


def _open(
    file: SourceFile, options: ReadOptions, text_options: tuple[str, ...], expected: HeaderHints
) -> Part:
    """Open one file in its format."""
    name, is_matrix = file.name, options.format == "matrix"
    kind = _detect_format(file) if options.format in (None, "matrix") else options.format
    if kind == "csv":
        text = DelimitedFile(TextFile(file, options.encoding), options.sep, options.quotes, expected)
        return matrix_part(name, text.rows()) if is_matrix else text.part()
    _refuse_unused(options, name, *(text_options if kind in ("parquet", "xlsx") else ("sep", "quotes")))
    if kind == "xlsx":
        places, rows = sheet_rows(file, expected)
        return matrix_part(name, rows) if is_matrix else xlsx_part(name, places, rows, expected)
    if kind == "adjacency":
        return adjacency_part(TextFile(file, options.encoding))
    part = parquet_part(file) if kind == "parquet" else json_part(file, options.encoding)
    return matrix_part(name, rows_of(Table(name, [part]))) if is_matrix else part


def _detect_format(file: SourceFile) -> str:
    """Return a file's format, from its first bytes or else from its extension."""
    with file.path.open("rb") as content:
        start = content.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(_OLD_EXCEL):
        raise NeuralCFError(
            f"{file.name} is an old or password-protected Excel file. Save it as xlsx or CSV."
        )
    if start.startswith(_SQLITE):
        raise NeuralCFError(
            f"{file.name} is a SQLite database. Give sqlite:///{file.name} with a {option('query')}."
        )
    suffixes = Path(file.name.lower()).suffixes[-2:]
    by_suffix = next(
        (_FORMAT_BY_SUFFIX[one] for one in suffixes if one in _FORMAT_BY_SUFFIX and suffixes[-1] != ".csv"),
        "csv",
    )
    return next((kind for magic, kind in _FORMAT_BY_MAGIC.items() if start.startswith(magic)), by_suffix)


def _refuse_unused(options: ReadOptions, name: str, *unused: str) -> None:
    """Raise an error if the user gave any of these options, which do not apply to the table."""
    for option_name in unused:
        if option_name in options.given:
            raise NeuralCFError(f"{option(option_name)} would have no effect on {name}. Leave it out.")
