"""Find the files behind a glob, a folder, an archive, a compressed file or standard input."""

import bz2
import glob
import lzma
import shutil
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.io.tables.text import open_bytes

STANDARD_INPUT = "-"
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.CompressedInputStream(str(path), "zstd"),
}
_NOT_TABLES = (".md", ".crc", ".html", ".pdf", ".png", ".jpg", ".yaml", ".yml", ".py")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class SourceFile(NamedTuple):
    """One file that holds rows."""

    name: str
    """What messages call it."""
    path: Path
    """Where its bytes are, which may be a working copy. It is plain or gzip."""
    partitions: dict[str, str]
    """The values of the folders above it that are named `key=value`, as Hive and Spark write them."""


def source_files(name: str, scratch: Path) -> list[SourceFile]:
    """Return the files that a path stands for, in order of name. Working copies go in `scratch`."""
    copies = (scratch / f"unpacked-{number}" for number in count())
    if name == STANDARD_INPUT:
        files = [SourceFile("standard input", _copied(sys.stdin.buffer, next(copies)), {})]
    else:
        files = _matching_files(name)
    return [inner for file in files for inner in _unpacked(file, copies)]


def _matching_files(name: str) -> list[SourceFile]:
    if "://" in name:
        raise NeuralCFError(
            f"Cannot read {name}: only local files and databases are read. Download it first."
        )
    try:
        path = Path(name).expanduser()
        if path.is_file():
            return [SourceFile(str(path), path, {})]
        if name and path.is_dir():
            matches = [one for one in sorted(path.rglob("*")) if _may_be_table(one.relative_to(path))]
        elif name and path.exists():
            raise NeuralCFError(
                f"{name} is not a regular file. Save its content to one, or pipe it in and give -."
            )
        else:
            matches = list(map(Path, sorted(glob.glob(str(path), recursive=True))))  # noqa: PTH207
        if files := [SourceFile(str(one), one, _partitions(one)) for one in matches if one.is_file()]:
            return files
    except OSError as error:
        raise file_error("read", name, error) from None
    except RuntimeError:  # `~someone` is no user
        path = Path(name)
    raise NeuralCFError(
        f"The folder {name} holds no table."
        if name and path.is_dir()
        else f"No file matches {name!r}. Check the path."
    )


def _may_be_table(path: PurePath) -> bool:
    """Pass over hidden files, markers such as `_SUCCESS`, and documentation."""
    is_hidden = any(part.startswith((".", "_")) for part in path.parts)
    return not (is_hidden or path.suffix.lower() in _NOT_TABLES or path.stem.lower() in ("readme", "license"))


def _partitions(path: PurePath) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.parent.parts)
    return {
        unquote(key): unquote(value).replace(_NO_PARTITION, "")
        for key, equals, value in pairs
        if key and equals
    }


def _unpacked(file: SourceFile, copies: Iterator[Path]) -> list[SourceFile]:
    """Return the file itself, or its decompressed copy, or copies of the tables in it if it is an archive."""
    try:
        with open_bytes(file.path) as content:
            start = content.read(512)
        for magic, decompress in _DECOMPRESSORS.items():
            if start.startswith(magic):
                with decompress(file.path) as content:
                    file = file._replace(path=_copied(content, next(copies)))
                with file.path.open("rb") as content:
                    start = content.read(512)
        if start[257:262] == b"ustar":
            with tarfile.open(file.path) as tar:
                members = {one.name: one for one in tar if one.isfile()}
                return _members(file, members, tar.extractfile, copies)
        if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                entries = {one.filename: one for one in archive.infolist() if not one.is_dir()}
                if "[Content_Types].xml" not in entries:  # which a workbook has
                    return _members(file, entries, archive.open, copies)
    except _DAMAGE as error:
        raise NeuralCFError(
            f"Cannot unpack {file.name}: {error}. Copy it again, or unpack it first."
        ) from None
    return [file]


def _members(
    archive: SourceFile, members: dict[str, Any], open_member: Callable[[Any], Any], copies: Iterator[Path]
) -> list[SourceFile]:
    """Copy an archive's tables under names of our own, so that no path in it can lead anywhere else."""
    files = []
    for name in sorted(members):
        if _may_be_table(PurePath(name)):
            with open_member(members[name]) as content:
                copy = _copied(content, next(copies))
            files.append(
                SourceFile(f"{archive.name}/{name}", copy, archive.partitions | _partitions(PurePath(name)))
            )
    if not files:
        raise NeuralCFError(f"The archive {archive.name} holds no table.")
    return files


def _copied(content: IO[bytes], target: Path) -> Path:
    with target.open("wb") as copy:
        shutil.copyfileobj(content, copy)
    return target
