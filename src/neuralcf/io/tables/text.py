"""Read a file as text: unzip it, decode it, and check for what DuckDB would skip or cannot read."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.spelling import option

MAX_LINE = 1_000_000
"""The most characters in a line."""
_BLOCK_SIZE = 2**18


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file to read its bytes, unzipping them if it is gzip."""
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise NeuralCFError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None
    except OSError as error:
        raise file_error("read", path, error) from None


@dataclass(frozen=True)
class LineStats:
    """What a pass over a file's lines found."""

    lines: int
    """The number of lines that are not empty."""
    quotes: bool
    """Whether any line holds a double quote."""
    odd_quotes: bool = False
    """Whether one follows a backslash, or is not closed where a cell between tabs ends."""


def _has_open_tab_cell(block: str) -> bool:
    return pc.match_substring_regex(block, r'(^|[\t\n])"([^"\n]|"")*("[^"\t\n]|\n)').as_py()


class TextFile:
    """A text file, possibly gzipped, in a given encoding (by default UTF-8)."""

    def __init__(
        self, path: Path, encoding: str | None, name: str | None = None, max_line: int = MAX_LINE
    ) -> None:
        """`name` is what messages call the file, if `path` is a working copy."""
        self.path, self.name, self.max_line = path, name or str(path), max_line
        try:
            "".encode(encoding or "utf-8")
            self.encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        except (LookupError, ValueError):
            raise NeuralCFError(f"Unknown encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
        self.readable_by_duckdb = False
        """After a full pass: whether it is UTF-8 with one kind of line end, as DuckDB needs."""

    def blocks(self, skip: int = 0) -> Iterator[str]:
        """Yield the text after `skip` lines, in blocks of whole lines that end in a line feed."""
        next_line = 1
        with open_bytes(self.path) as raw, io.TextIOWrapper(raw, self.encoding) as file:
            try:
                while block := file.read(_BLOCK_SIZE):
                    block += file.readline(self.max_line + 1)
                    block = (block.lstrip("\ufeff") if next_line == 1 else block).removesuffix("\n")
                    if "\0" in block:
                        raise self._encoding_error()
                    skipped = max(skip + 1 - next_line, 0)
                    next_line += block.count("\n") + 1
                    if len(block) - block.rfind("\n") - 1 > self.max_line:
                        raise NeuralCFError(
                            f"{self.name}, line {next_line - 1} is longer than the limit of "
                            f"{self.max_line:,} "
                            "characters. Give one row per line."
                        )
                    if skip < next_line - 1:
                        yield block.split("\n", skipped)[-1] + "\n"
            except UnicodeError:
                raise self._encoding_error() from None
            self.readable_by_duckdb = self.encoding == "utf-8" and file.newlines in (None, "\n", "\r\n")

    def line_stats(self, skip: int = 0) -> LineStats:
        """Count the lines after the first `skip`, and look for quotes in them."""
        lines, quotes, odd_quotes = 0, False, False
        for block in self.blocks(skip):
            empty = len(re.findall("\n(?=\n)", block)) if "\n\n" in block else 0
            lines += block.count("\n") - empty - block.startswith("\n")
            if '"' in block:
                quotes = True
                odd_quotes = odd_quotes or '\\"' in block or ("\t" in block and _has_open_tab_cell(block))
        return LineStats(lines, quotes, odd_quotes)

    def copy(self, target: Path, skip: int = 0, transform: Callable[[str], str] = str) -> Path:
        """Write the text after `skip` lines to `target` as plain UTF-8, transforming each block."""
        try:
            with target.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(map(transform, self.blocks(skip)))
        except OSError as error:
            raise file_error("write a working copy in (TMPDIR)", target.parent, error) from None
        return target

    def _encoding_error(self) -> NeuralCFError:
        """Return the error for a file that cannot be decoded. For UTF-8 it names the first bad line."""
        name = self.encoding.upper()
        likely = "cp1252"
        place = ""
        with open_bytes(self.path) as raw:
            line_number = 1
            blocks = (
                iter(lambda: raw.read(_BLOCK_SIZE) + raw.readline(MAX_LINE), b"") if name == "UTF-8" else ()
            )
            for block in blocks:
                if line_number == 1 and (block[:2] in (b"\xff\xfe", b"\xfe\xff") or 0 in block[:2]):
                    likely, place = "utf-16", " (line 1)"
                    break
                text = block.decode(errors="surrogateescape")
                good, *bad = re.split("([\0\udc80-\udcff])", text, maxsplit=1)
                line_number += good.count("\n")
                if bad and bad[0] == "\0":
                    return NeuralCFError(
                        f"{self.name}, line {line_number} holds a NUL byte. Remove it, or give a text file."
                    )
                if bad:
                    place = f" (line {line_number})"
                    break
        return NeuralCFError(
            f"{self.name} is not {name} text{place}. "
            f"Name its encoding, as in {option('encoding', likely)}, or save it as UTF-8."
        )
