"""Find how a delimited file separates and quotes its cells, and have DuckDB read it that way."""

import re
from collections import Counter
from itertools import islice, product
from pathlib import Path

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.io.tables.engine import duckdb_error, file_literal, literal
from neuralcf.io.tables.header import HEAD_ROWS, HeaderHints
from neuralcf.io.tables.table import MAX_COLUMNS
from neuralcf.io.tables.text import MAX_LINE, TextFile

_UNIT_SEPARATOR = "\x1f"
_ESCAPES = {"double": '"', "backslash": "\\", "none": ""}
_SNIFFED_LENGTH = 2_000
_COMMON_SEPARATORS = ("\t", ";", ",", "|", "::")
_ANY_GAP, _WIDE_GAP = r"[ \t]+", r"[ \t]{2,}|\t"
_FIXED = f"comment='', hive_partitioning=false, compression='none', max_line_size={4 * MAX_LINE}"


class Dialect:
    """A file's separator and its way of quoting. Each is found from the file if it is not given."""

    def __init__(self, text: TextFile, sep: str | None, quotes: str | None, expected: HeaderHints) -> None:
        self.file = text.file
        lines = list(islice((line for _, line in text.lines() if line.strip()), HEAD_ROWS))
        self.sep = sep = sep or self._separator(lines, expected)
        if re.search('["\r\n\0]', sep):
            raise NeuralCFError(f"Bad {option('sep')} {sep!r}: it cannot hold a quote or a line end.")
        self.quotes = quotes or ("none" if sep == "::" else "double")
        self.gap = _gap(lines) if set(sep) == {" "} else None
        self.delimiter = _UNIT_SEPARATOR if self.gap or len(sep.encode()) > 4 else sep
        """The separator that DuckDB is given, which cannot be a run of spaces or longer than four bytes."""

    def rewritten(self, block: str) -> str:
        """Return a block of text with each separator outside quotes as `delimiter`."""
        if self.sep == self.delimiter:
            return block
        if self.gap:
            block = "\n".join(line.strip(" \t") for line in block.split("\n"))
        gap = self.gap or re.escape(self.sep)
        if self.quotes == "none" or '"' not in block:
            return re.sub(gap, _UNIT_SEPARATOR, block)
        return re.sub(f'("[^"\n]*")|{gap}', lambda match: match[1] or _UNIT_SEPARATOR, block)

    def read_csv(self, path: Path, width: int, options: str) -> str:
        """Return the SQL that reads a file as the columns c0, c1 and so on. Only a missing cell is NULL."""
        columns = ", ".join(f"c{number}: 'VARCHAR'" for number in range(width))
        return f"""read_csv({file_literal(path)}, auto_detect=false, header=false, columns={{{columns}}},
            delim={literal(self.delimiter)}, quote={literal('"' * (self.quotes != "none"))},
            escape={literal(_ESCAPES[self.quotes])}, nullstr='\n', allow_quoted_nulls=false,
            null_padding=true, buffer_size={8 * MAX_LINE}, {_FIXED}, {options})"""

    def sniff_quotes(self, path: Path) -> None:
        """Take the quoting that DuckDB finds in a whole file. Only cells between tabs may have none."""
        options = f"delim={literal(self.delimiter)}, sample_size=-1, null_padding=true"
        _, quote, escape = self._sniff(path, options)
        if quote == '"' and escape == "\\":
            self.quotes = "backslash"
        elif quote != '"' and self.sep == "\t":
            self.quotes = "none"

    def _sniff(self, path: Path, options: str) -> tuple[str, ...]:
        """Return DuckDB's guess at the separator, the quote and the escape, or else those of plain CSV."""
        source = f"sniff_csv({file_literal(path)}, all_varchar=true, {_FIXED}, {options})"
        try:
            return self.file.connection.sql(f"SELECT Delimiter, Quote, Escape FROM {source}").fetchall()[0]
        except duckdb_error():
            return ",", '"', '"'

    def _separator(self, lines: list[str], expected: HeaderHints) -> str:
        """Return DuckDB's guess at the separator, or one that fits better: it tries no `::` and no spaces."""
        below_any_title = "".join(f"{line[:_SNIFFED_LENGTH]}\n" for line in lines[len(lines) // 2 :])
        self.file.scratch.write_bytes(below_any_title.encode())
        sniffed = self._sniff(self.file.scratch, """quote='"', escape='"', ignore_errors=true""")[0]
        candidates = (sniffed, *_COMMON_SEPARATORS, expected.likely_sep or " ", " ")
        lines_with = {sep: sum(sep in line for line in lines) for sep in candidates}
        ranked = sorted((sep for sep in lines_with if sep != " "), key=lambda sep: -lines_with[sep])
        for fits, sep in product((expected.is_header, expected.is_data), ranked):
            if any(fits(line.split(sep, MAX_COLUMNS)) for line in lines if sep in line):
                return sep
        return " " if 2 * lines_with[ranked[0]] < len(lines) <= 2 * lines_with[" "] else ranked[0]


def _gap(lines: list[str]) -> str:
    """Return the wide-gap separator if only it gives rows of equal width, so that cells may hold spaces."""

    def rows_of_one_width(gap: str) -> int:
        widths = Counter(len(re.findall(gap, line.strip())) for line in lines)
        return max((count for width, count in widths.items() if width), default=0)

    has_clocks = all(re.search(r"[^\W\d] \d\d?:\d\d", line) for line in lines)  # as in `Sat 20:00`
    return max((_WIDE_GAP, _ANY_GAP) if has_clocks else (_ANY_GAP, _WIDE_GAP), key=rows_of_one_width)
