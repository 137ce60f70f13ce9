"""Find the files behind a glob, a folder, an archive, a compressed file or standard input.

An archive or a compressed file is refused if it is cut short, or holds one name twice. A source may unpack to
100 times its size, or to 100 MB if that is more, and may be packed three layers deep. That limit also covers
xlsx and Parquet. To read a larger source that you trust, unpack it yourself.

Standard input, unpacked files, JSON, and text that is not a plain UTF-8 table are copied to the temporary
folder while they are read.
"""

import bz2
import glob
import gzip
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.io.tables.engine import Connection

STANDARD_INPUT = "-"
MAX_UNPACKED_RATIO, FREELY_UNPACKED = 100, 100_000_000
"""A source may unpack to this many times its size, or to this many bytes if that is more."""
_MAX_DEPTH = 4
_Members = list[tuple[str, int, Any]]
"""The name, the size and the entry of each member of an archive."""
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY|\x17rE)", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
    "Zstandard": (
        rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18",
        lambda path: pa.CompressedInputStream(str(path), "zstd"),
    ),
}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_NO_TABLE = re.compile(
    r"/$|(^|/)(\.[^/.]|\.\.[^/]|__MACOSX/|_temporary/|_spark_metadata/|_[^/.]*$|(readme|license)(\.\w+)?$)"
    r"|(^|/)(~\$|thumbs\.db$|desktop\.ini$)|\.(md|crc|html|pdf|png|jpg|ya?ml|py)$",
    re.IGNORECASE,
)
"""The paths of folders, of hidden and system files, of markers such as `_SUCCESS`, and of documentation."""
_VERSIONED = {"_delta_log/*.json": "a Delta", ".hoodie/*": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


class SourceFile(NamedTuple):
    """One file that holds rows."""

    name: str
    """The file's name in messages. For a file in an archive, it starts with the archive's path."""
    path: Path
    """The path of its unpacked bytes, which may be a working copy."""
    scratch: Path
    """The path at which a reader may write a working copy."""
    connection: Connection
    is_finished: bool
    """Whether a `_SUCCESS` marker is beside it, so that it is whole even if it is empty."""


def source_files(name: str, folder: Path, connection: Connection) -> list[SourceFile]:
    """Return the files that a path stands for, in order of name. Working copies go in `folder`."""
    copies = (folder / str(number) for number in count())
    try:
        if name == STANDARD_INPUT:
            paths = {"standard input": next(copies)}
            with paths["standard input"].open("wb") as copy:
                copy.writelines(_chunks(sys.stdin.buffer))
        else:
            paths = {str(path): path for path in _matches(name)}
        unpacker = _Unpacker(sum(path.stat().st_size for path in paths.values()), copies)
        files = (
            SourceFile(one, path, next(copies), connection, path.with_name("_SUCCESS").exists())
            for one, path in paths.items()
        )
        return [table for file in files for table in unpacker.files_in(file)]
    except OSError as error:
        raise file_error("read", error.filename or name, error) from None


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    """Refuse a source of `packed` bytes if it unpacks to more than the limit."""
    if unpacked > (limit := max(MAX_UNPACKED_RATIO * packed, FREELY_UNPACKED)):
        raise NeuralCFError(
            f"{name} unpacks to more than {limit / 1e6:,.0f} MB. The limit is {MAX_UNPACKED_RATIO} times "
            f"the packed size, or {FREELY_UNPACKED / 1e6:.0f} MB if that is more. "
            "If you trust the file, unpack it yourself or save it as CSV."
        )


def _matches(name: str) -> list[Path]:
    if "://" in name:
        raise NeuralCFError(
            f"Cannot read {name}: only local files and databases are read. Download it first."
        )
    path = Path(os.path.expanduser(name))  # noqa: PTH111, which leaves `~nobody` as it is
    if path.is_file():
        return [path]
    if is_folder := bool(name) and path.is_dir():
        walk = os.walk(path, onerror=_raise, followlinks=True)
        found = [Path(folder, file) for folder, _, files in walk for file in files]
        matches = [one for one in found if not _NO_TABLE.search(one.relative_to(path).as_posix())]
    elif name and path.exists():
        raise NeuralCFError(
            f"{name} is not a regular file. Save its content to one, or pipe it in and give -."
        )
    else:
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    matches = sorted(one for one in matches if one.is_file() or not one.exists())  # a broken link is an error
    if not matches:
        raise NeuralCFError(
            f"The folder {name} holds no table."
            if is_folder
            else f"No file matches {name!r}. Check the path."
        )
    folders = {folder for one in {one.parent for one in matches} for folder in (one, *one.absolute().parents)}
    _refuse_versioned(name, lambda marker: any(any(folder.glob(marker)) for folder in folders))
    return matches


def _raise(error: OSError) -> None:
    raise error


def _refuse_versioned(name: str, holds: Callable[[str], bool]) -> None:
    for marker, kind in _VERSIONED.items():
        if holds(marker):
            raise NeuralCFError(
                f"{name} holds {kind} table, whose files include rows that it has removed. "
                "Export the table's current rows to Parquet or CSV."
            )


def _chunks(content: IO[bytes]) -> Iterator[bytes]:
    """Yield a stream's bytes, a megabyte at a time."""
    return iter(lambda: content.read(2**20), b"")


class _Unpacker:
    """Unpacks the files of one source, within one limit for them all."""

    def __init__(self, packed: int, copies: Iterator[Path]) -> None:
        self.packed, self.copies = packed, copies
        self.unpacked = [0] * _MAX_DEPTH
        """The bytes at each depth of packing, so that a compressed tar's do not count twice."""

    def files_in(self, file: SourceFile, depth: int = 0) -> list[SourceFile]:
        """Return the file itself, or unpacked copies of the tables in it."""
        if depth == _MAX_DEPTH:
            raise NeuralCFError(f"{file.name} is packed {depth} times over. Unpack it first.")
        with file.path.open("rb") as content:
            start = content.read(512)
        kind = next((kind for kind, (magic, _) in _COMPRESSIONS.items() if re.match(magic, start)), None)
        members: _Members
        try:
            if kind:
                inner = [file._replace(path=self._copy(file.name, _COMPRESSIONS[kind][1](file.path), depth))]
            elif start[257:262] == b"ustar":
                kind = "tar"
                with file.path.open("rb") as content, tarfile.open(fileobj=content) as tar:
                    members = [(one.name, one.size, one) for one in tar if one.isfile()]
                    content.seek(tar.offset)
                    if content.read(512) != bytes(512) or any(one.strip(b"\0") for one in _chunks(content)):
                        raise EOFError("it does not end where its last member does")
                    inner = self._members(file, members, tar.extractfile, depth)
            elif start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(file.path):
                kind = "zip"
                with zipfile.ZipFile(file.path) as zipped:
                    members = [(one.filename, one.file_size, one) for one in zipped.infolist()]
                    if min((one.header_offset for _, _, one in members), default=0):
                        raise EOFError("it does not list the files at its start")
                    if "[Content_Types].xml" in zipped.namelist():  # a workbook, which is unpacked in memory
                        self._count(file.name, sum(size for _, size, _ in members), depth)
                        return [file]
                    inner = self._members(file, members, zipped.open, depth)
            else:
                return [file]
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno:
                raise file_error(f"unpack {file.name} in (TMPDIR)", file.scratch.parent, error) from None
            raise NeuralCFError(
                f"{file.name} is a damaged or incomplete {kind} file: {error}. Copy it again."
            ) from None
        return [table for one in inner for table in self.files_in(one, depth + 1)]

    def _members(self, file: SourceFile, members: _Members, opened: Any, depth: int) -> list[SourceFile]:
        """Copy the tables among an archive's members, whose entries `opened` turns into streams."""
        paths = Counter(PurePath(name) for name, _, _ in members)
        _refuse_versioned(file.name, lambda marker: any(path.match(marker) for path in paths))
        tables = {PurePath(one[0]): one[1:] for one in members if not _NO_TABLE.search(one[0])}
        if not tables:
            raise NeuralCFError(f"The archive {file.name} holds no table.")
        if path := next((path for path in tables if paths[path] > 1), None):
            raise NeuralCFError(
                f"{file.name} holds {paths[path]} files named {path}, which may be parts of the log or "
                "versions of it. Pack each file that is wanted under a name of its own."
            )
        check_unpacked_size(file.name, self.packed, sum(size for size, _ in tables.values()))
        return [
            file._replace(
                name=f"{file.name}/{path}",
                path=self._copy(file.name, opened(tables[path][1]), depth),
                scratch=next(self.copies),
                is_finished=path.with_name("_SUCCESS") in paths,
            )
            for path in sorted(tables)
        ]

    def _copy(self, name: str, content: IO[bytes], depth: int) -> Path:
        """Copy a stream to a generated name, so that a path inside an archive cannot escape the folder."""
        with content, (target := next(self.copies)).open("wb") as copy:
            for chunk in _chunks(content):
                self._count(name, len(chunk), depth)
                copy.write(chunk)
        return target

    def _count(self, name: str, size: int, depth: int) -> None:
        self.unpacked[depth] += size
        check_unpacked_size(name, self.packed, self.unpacked[depth])
