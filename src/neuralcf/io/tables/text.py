"""A file's text: unzipped, decoded, and checked for what DuckDB would pass over or cannot read."""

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

from neuralcf.core.errors import NeuralCFError, file_error

MAX_LINE = 1_000_000
"""In characters."""
_BLOCK = 2**18


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's content, unzipped if it is gzip."""
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise NeuralCFError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None
    except OSError as error:
        raise file_error("read", path, error) from None


@dataclass(frozen=True)
class Survey:
    lines: int
    """Those that are not empty."""
    quotes: bool


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        try:
            "".encode(encoding or "utf-8")
            self.encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        except (LookupError, ValueError):
            raise NeuralCFError(f"Unknown encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
        self.regular = False
        """After a full pass: whether it is UTF-8 with one kind of line end, as DuckDB needs."""

    def blocks(self, skip: int = 0) -> Iterator[str]:
        """The text after `skip` lines, in blocks of whole lines that end in a line feed."""
        number = 1
        with open_bytes(self.path) as raw, io.TextIOWrapper(raw, self.encoding) as file:
            try:
                while block := file.read(_BLOCK):
                    block += file.readline(MAX_LINE + 1)
                    block = (block.lstrip("\ufeff") if number == 1 else block).removesuffix("\n")
                    if "\0" in block:
                        raise self._not_text()
                    skipped, number = max(skip + 1 - number, 0), number + block.count("\n") + 1
                    if len(block) - block.rfind("\n") - 1 > MAX_LINE:
                        raise NeuralCFError(
                            f"{self.path}, line {number - 1} is longer than the limit of {MAX_LINE:,} "
                            "characters. Give one row per line."
                        )
                    if skip < number - 1:
                        yield block.split("\n", skipped)[-1] + "\n"
            except UnicodeError:
                raise self._not_text() from None
            self.regular = self.encoding == "utf-8" and file.newlines in (None, "\n", "\r\n")

    def survey(self, skip: int = 0) -> Survey:
        lines, quotes = 0, False
        for block in self.blocks(skip):
            empty = len(re.findall("\n(?=\n)", block)) if "\n\n" in block else 0
            lines += block.count("\n") - empty - block.startswith("\n")
            quotes = quotes or '"' in block
        return Survey(lines, quotes)

    def copy(self, target: Path, skip: int = 0, change: Callable[[str], str] = str) -> Path:
        """Write the text again as plain UTF-8."""
        try:
            with target.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(map(change, self.blocks(skip)))
        except OSError as error:
            raise file_error("write a working copy in (TMPDIR)", target.parent, error) from None
        return target

    def _not_text(self) -> NeuralCFError:
        name, likely, place = self.encoding.upper(), "cp1252", ""
        with open_bytes(self.path) as raw:
            number = 1
            for block in (
                iter(lambda: raw.read(_BLOCK) + raw.readline(MAX_LINE), b"") if name == "UTF-8" else ()
            ):
                if number == 1 and (block[:2] in (b"\xff\xfe", b"\xfe\xff") or 0 in block[:2]):
                    likely, place = "utf-16", " (line 1)"
                    break
                text = block.decode(errors="surrogateescape")
                good, *bad = re.split("([\0\udc80-\udcff])", text, maxsplit=1)
                number += good.count("\n")
                if bad and bad[0] == "\0":
                    return NeuralCFError(
                        f"{self.path}, line {number} holds a NUL byte. Remove it, or give a text file."
                    )
                if bad:
                    place = f" (line {number})"
                    break
        return NeuralCFError(
            f"{self.path} is not {name} text{place}. "
            f"Name its encoding, as in --encoding {likely}, or save it as UTF-8."
        )
