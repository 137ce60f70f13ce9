"""Open a path, a glob or a frame as a Table."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.delimited import delimited_part
from neuralcf.io.tables.engine import connect
from neuralcf.io.tables.formats import adjacency_part, json_part, parquet_part, xlsx_part
from neuralcf.io.tables.frames import frame_part
from neuralcf.io.tables.header import Expected
from neuralcf.io.tables.table import Part, Table
from neuralcf.io.tables.text import TextFile, open_bytes

_BY_START = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b'{"': "jsonl", b"[{": "jsonl"}
_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
}


@contextmanager
def open_table(
    source: Any,
    options: ReadOptions,
    expected: Expected,
    threads: int,
    frame_name: str = "the table",
    *,
    shared_encoding: bool = False,
) -> Iterator[Table]:
    """Of the options, only `format`, `sep` and `encoding` matter. A shared encoding may be unused."""
    for_text = ("sep",) if shared_encoding else ("sep", "encoding")
    if not isinstance(source, str | os.PathLike):
        part = frame_part(source, expected, frame_name)
        _refuse_unused(options, part.name, "format", *for_text)
        yield Table(part.name, [part])
        return
    name = os.fspath(source)
    paths = _paths(name)
    with TemporaryDirectory(prefix="neuralcf-") as folder, connect(threads) as connection:
        parts = [
            _file_part(path, options, for_text, expected, connection, Path(folder) / str(number))
            for number, path in enumerate(paths)
        ]
        yield Table(name, parts)


def _paths(name: str) -> list[Path]:
    if "://" in name:
        raise NeuralCFError(f"Cannot read {name}: only local files are read. Download it first.")
    try:
        path = Path(name).expanduser()
        if path.is_file():
            return [path]
        if name and path.is_dir():
            raise NeuralCFError(f"{name} is a folder. Give a file, or a pattern such as '{path / '*.csv'}'.")
        if name and path.exists():
            raise NeuralCFError(f"{name} is not a regular file. Save its content to a file first.")
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if found := [match for match in matches if match.is_file()]:
            return found
    except OSError as error:
        raise file_error("read", name, error) from None
    except RuntimeError:  # `~someone` is no user
        pass
    raise NeuralCFError(f"No file matches {name!r}. Check the path.")


def _file_part(
    path: Path,
    options: ReadOptions,
    for_text: tuple[str, ...],
    expected: Expected,
    connection: duckdb.DuckDBPyConnection,
    scratch: Path,
) -> Part:
    name, kind = str(path), options.format or _format(path)
    if kind in ("parquet", "xlsx"):
        _refuse_unused(options, name, *for_text)
        path = _unzipped(path, scratch)
        return parquet_part(name, path, connection) if kind == "parquet" else xlsx_part(name, path, expected)
    text = TextFile(path, options.encoding)
    if kind == "csv":
        return delimited_part(text, options.sep, expected, connection, scratch)
    _refuse_unused(options, name, "sep")
    return adjacency_part(text) if kind == "adjacency" else json_part(text, connection, scratch)


def _format(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    for magic, what in _UNREADABLE.items():
        if start.startswith(magic):
            raise NeuralCFError(f"{path} is {what}.")
    by_suffix = _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, "csv")
    return next((kind for magic, kind in _BY_START.items() if start.startswith(magic)), by_suffix)


def _unzipped(path: Path, scratch: Path) -> Path:
    with open_bytes(path) as file:
        if not hasattr(file, "fileobj"):
            return path
        with scratch.open("wb") as copy:
            shutil.copyfileobj(file, copy)
    return scratch


def _refuse_unused(options: ReadOptions, name: str, *unused: str) -> None:
    for option in unused:
        if option in options.given:
            raise NeuralCFError(f"--{option} would have no effect on {name}. Leave it out.")
