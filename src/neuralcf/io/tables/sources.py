"""Open a path, a database or a frame as a Table."""

import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, some, warn
from neuralcf.core.spelling import option
from neuralcf.core.urls import is_database
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.containers import STANDARD_INPUT, SourceFile, source_files
from neuralcf.io.tables.databases import query_part
from neuralcf.io.tables.delimited import delimited_part, delimited_rows
from neuralcf.io.tables.engine import Connection, connect
from neuralcf.io.tables.formats import adjacency_part, json_part, parquet_part, sheet_rows, xlsx_part
from neuralcf.io.tables.frames import frame_part
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.matrix import matrix_part, rows_of
from neuralcf.io.tables.nested import with_nested_columns
from neuralcf.io.tables.table import Part, Table
from neuralcf.io.tables.text import TextFile, open_bytes

_FORMAT_BY_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b'{"': "jsonl", b"[{": "jsonl"}
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_OLD_EXCEL, _SQLITE = b"\xd0\xcf\x11\xe0", b"SQLite format 3"
_MAX_JSON_LINE = 2**30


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
    is_path = isinstance(source, str | os.PathLike) and not is_database(source)
    if not is_database(source) and not shared:
        _refuse_unused(options, "anything but a database", "query")
    with (
        TemporaryDirectory(prefix="neuralcf-") as folder,
        connect(threads) if is_path else nullcontext() as connection,
    ):
        if connection is not None:
            name, files = os.fspath(source), source_files(os.fspath(source), Path(folder))
            parts = [
                _with_partitions(
                    _file_part(file, options, text_options, expected, connection, Path(folder) / str(number)),
                    file,
                )
                for number, file in enumerate(files)
                if len(files) == 1 or file.path.stat().st_size
            ]
            if not parts:
                raise NeuralCFError(f"{name} has no rows.")
            name = files[0].name if name == STANDARD_INPUT else name
            parts = parts if glob.has_magic(name) else _those_wanted(name, parts, expected)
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


def _those_wanted(name: str, parts: list[Part], expected: HeaderHints) -> list[Part]:
    """Return the files of a folder or an archive that have the expected header, if only some do."""
    wanted = [part for part in parts if part.headed and expected.is_header(part.columns)]
    if not 0 < len(wanted) < len(parts):
        return parts
    others = [part.name for part in parts if not any(part is one for one in wanted)]
    warn(f"Passed over {some(others)} in {name}, for lack of the columns that are needed.")
    return wanted


def _file_part(
    file: SourceFile,
    options: ReadOptions,
    text_options: tuple[str, ...],
    expected: HeaderHints,
    connection: Connection,
    scratch: Path,
) -> Part:
    """Open one file in its format. `scratch` is a path for a working copy."""
    name, is_matrix = file.name, options.format == "matrix"
    kind = _detect_format(file) if options.format in (None, "matrix") else options.format
    if kind in ("parquet", "xlsx"):
        _refuse_unused(options, name, *text_options)
        path = _unzipped(file.path, scratch)
        if is_matrix and kind == "xlsx":
            return matrix_part(name, (cells for _, cells in sheet_rows(name, path, expected)))
        part = parquet_part(name, path, connection) if kind == "parquet" else xlsx_part(name, path, expected)
    elif kind == "csv":
        text = TextFile(file.path, options.encoding, name)
        if is_matrix:
            return matrix_part(name, delimited_rows(text, options.sep, expected, connection, scratch))
        part = delimited_part(text, options.sep, options.quotes, expected, connection, scratch)
    elif kind == "adjacency":
        _refuse_unused(options, name, "sep", "quotes")
        part = adjacency_part(TextFile(file.path, options.encoding, name))
    else:
        _refuse_unused(options, name, "sep", "quotes")
        part = json_part(TextFile(file.path, options.encoding, name, _MAX_JSON_LINE), connection, scratch)
    return matrix_part(name, rows_of(Table(name, [part]))) if is_matrix else part


def _with_partitions(part: Part, file: SourceFile) -> Part:
    """Add a column for each partition of the file that it does not hold itself."""
    own = {name.lower() for name in part.columns}
    values = {key: value for key, value in file.partitions.items() if key.lower() not in own}
    if not values:
        return part
    width, constants = len(part.columns), [pa.scalar(value, TEXT) for value in values.values()]

    def scan(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        stored = [position for position in positions if position < width] or [0]
        for batch in part.scan(stored):
            cells = dict(zip(stored, batch, strict=True))
            yield [
                cells[one] if one < width else pa.repeat(constants[one - width], len(batch[0]))
                for one in positions
            ]

    return replace(part, columns=[*part.columns, *values], scan=scan, head=None, partitions=tuple(values))


def _detect_format(file: SourceFile) -> str:
    """Return a file's format, from its first bytes or else from its extension."""
    with open_bytes(file.path) as content:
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


def _unzipped(path: Path, scratch: Path) -> Path:
    """Return the path itself, or for a gzip file an unzipped copy at `scratch`."""
    with open_bytes(path) as file:
        if not hasattr(file, "fileobj"):
            return path
        with scratch.open("wb") as copy:
            shutil.copyfileobj(file, copy)
    return scratch


def _refuse_unused(options: ReadOptions, name: str, *unused: str) -> None:
    """Raise an error if the user gave any of these options, which do not apply to the table."""
    for option_name in unused:
        if option_name in options.given:
            raise NeuralCFError(f"{option(option_name)} would have no effect on {name}. Leave it out.")
