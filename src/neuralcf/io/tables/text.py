"""Read a file as text: decode it, and check for what DuckDB would skip or cannot read."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.spelling import option
from neuralcf.io.tables.containers import SourceFile

MAX_LINE = 1_000_000
"""The most characters in a line."""
_BLOCK_SIZE = 2**18


class TextFile:
    """A text file in a given encoding (by default UTF-8)."""

    def __init__(self, file: SourceFile, encoding: str | None, max_line: int = MAX_LINE) -> None:
        self.file, self.path, self.name, self.max_line = file, file.path, file.name, max_line
        try:
            "".encode(encoding or "utf-8")
            self.encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        except (LookupError, ValueError):
            raise NeuralCFError(f"Unknown encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
        self.readable_by_duckdb = False
        """After a full pass: whether it is UTF-8 with one kind of line end, as DuckDB needs."""
        self.ends_in_line_end = True
        """After a full pass: whether its last line is ended."""

    def blocks(self, skip: int = 0) -> Iterator[str]:
        """Yield the text after `skip` lines, in blocks of whole lines that end in a line feed."""
        next_line = 1
        with self.path.open(encoding=self.encoding) as file:
            try:
                while block := file.read(_BLOCK_SIZE):
                    block += file.readline(self.max_line + 1)
                    self.ends_in_line_end = block.endswith("\n")
                    block = (block.lstrip("\ufeff") if next_line == 1 else block).removesuffix("\n")
                    if "\0" in block:
                        raise self._encoding_error()
                    skipped = max(skip + 1 - next_line, 0)
                    next_line += block.count("\n") + 1
                    if len(block) - block.rfind("\n") - 1 > self.max_line:
                        raise NeuralCFError(
                            f"{self.name}, line {next_line - 1} is longer than the limit of "
                            f"{self.max_line:,} characters. Give one row per line."
                        )
                    if skip < next_line - 1:
                        yield block.split("\n", skipped)[-1] + "\n"
            except UnicodeError:
                raise self._encoding_error() from None
            self.readable_by_duckdb = self.encoding == "utf-8" and file.newlines in (None, "\n", "\r\n")

    def lines(self, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line that is not empty, after `skip` lines."""
        lines = (line for block in self.blocks(skip) for line in block[:-1].split("\n"))
        return ((number, line) for number, line in enumerate(lines, skip + 1) if line)

    def copy(self, transform: Callable[[str], str] = str, skip: int = 0) -> Path:
        """Return a working copy of the text after `skip` lines, as plain UTF-8 and transformed by blocks."""
        try:
            with self.file.scratch.open("w", encoding="utf-8", newline="\n") as copy:
                copy.writelines(map(transform, self.blocks(skip)))
        except OSError as error:
            raise file_error("write a working copy in (TMPDIR)", self.file.scratch.parent, error) from None
        return self.file.scratch

    def _encoding_error(self) -> NeuralCFError:
        """Return the error for a file that cannot be decoded. For UTF-8 it names the first bad line."""
        likely, place = "cp1252", ""
        with self.path.open(encoding="utf-8", errors="surrogateescape") as file:
            lines = iter(lambda: file.readline(self.max_line), "") if self.encoding == "utf-8" else ()
            for number, line in enumerate(lines, 1):
                if bad := re.search("[\0\udc80-\udcff]", line):
                    if number == 1 and re.match("\udcff\udcfe|\udcfe\udcff|.?\0", line):
                        likely = "utf-16"
                    elif bad[0] == "\0":
                        return NeuralCFError(
                            f"{self.name}, line {number} holds a NUL byte. Remove it, or give a text file."
                        )
                    place = f" (line {number})"
                    break
        return NeuralCFError(
            f"{self.name} is not {self.encoding.upper()} text{place}. "
            f"Name its encoding, as in {option('encoding', likely)}, or save it as UTF-8."
        )
