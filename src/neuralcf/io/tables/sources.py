"""Open a path, a glob or a frame as a Table."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.spelling import option
from neuralcf.io.options import ReadOptions
from neuralcf.io.tables.delimited import delimited_part
from neuralcf.io.tables.engine import Connection, connect
from neuralcf.io.tables.formats import adjacency_part, json_part, parquet_part, xlsx_part
from neuralcf.io.tables.frames import frame_part
from neuralcf.io.tables.header import HeaderHints
from neuralcf.io.tables.table import Part, Table
from neuralcf.io.tables.text import TextFile, open_bytes

_FORMAT_BY_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b'{"': "jsonl", b"[{": "jsonl"}
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_UNSUPPORTED_BY_MAGIC = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
}


@contextmanager
def open_table(
    source: Any,
    options: ReadOptions,
    expected: HeaderHints,
    threads: int,
    frame_name: str = "the table",
    *,
    shared_encoding: bool = False,
) -> Iterator[Table]:
    """Yield the table at a path, at the files of a glob, or in a data frame.

    Of the options, only `format`, `sep` and `encoding` are used, and one that would have no effect is an
    error. With `shared_encoding`, `encoding` may be meant for another file, so it may go unused here.
    """
    text_options = ("sep",) if shared_encoding else ("sep", "encoding")
    if not isinstance(source, str | os.PathLike):
        part = frame_part(source, expected, frame_name)
        _refuse_unused(options, part.name, "format", *text_options)
        yield Table(part.name, [part])
        return
    name = os.fspath(source)
    paths = _matching_files(name)
    with TemporaryDirectory(prefix="neuralcf-") as folder, connect(threads) as connection:
        parts = [
            _file_part(path, options, text_options, expected, connection, Path(folder) / str(number))
            for number, path in enumerate(paths)
        ]
        yield Table(name, parts)


def _matching_files(name: str) -> list[Path]:
    """Return the file of this name, or else the files that it matches as a glob, in order of name."""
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
        files = [match for match in matches if match.is_file()]
        if files:
            return files
    except OSError as error:
        raise file_error("read", name, error) from None
    except RuntimeError:  # `~someone` is no user
        pass
    raise NeuralCFError(f"No file matches {name!r}. Check the path.")


def _file_part(
    path: Path,
    options: ReadOptions,
    text_options: tuple[str, ...],
    expected: HeaderHints,
    connection: Connection,
    scratch: Path,
) -> Part:
    """Open one file in its format. `scratch` is a path for a working copy."""
    name = str(path)
    kind = options.format or _detect_format(path)
    if kind in ("parquet", "xlsx"):
        _refuse_unused(options, name, *text_options)
        path = _unzipped(path, scratch)
        return parquet_part(name, path, connection) if kind == "parquet" else xlsx_part(name, path, expected)
    text = TextFile(path, options.encoding)
    if kind == "csv":
        return delimited_part(text, options.sep, expected, connection, scratch)
    _refuse_unused(options, name, "sep")
    return adjacency_part(text) if kind == "adjacency" else json_part(text, connection, scratch)


def _detect_format(path: Path) -> str:
    """Return a file's format, from its first bytes or else from its extension."""
    with open_bytes(path) as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    for magic, what in _UNSUPPORTED_BY_MAGIC.items():
        if start.startswith(magic):
            raise NeuralCFError(f"{path} is {what}.")
    by_suffix = _FORMAT_BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, "csv")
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
