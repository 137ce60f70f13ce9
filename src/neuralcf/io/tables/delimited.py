"""Text with one row a line: CSV, TSV, `::`, other separators, and columns lined up with spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.io.tables.engine import FAILURES, file_literal, literal, stream
from neuralcf.io.tables.header import HEAD_ROWS, Expected, filled_width, find_header
from neuralcf.io.tables.table import MAX_COLUMNS, Part, check_width
from neuralcf.io.tables.text import MAX_LINE, TextFile

_UNIT = "\x1f"
"""Stands in for a separator of several characters."""
_SNIFFED_LENGTH = 2_000
_USUAL = ("\t", ";", ",", "|", "::")
_GAPS = {" ": r"[ \t]+", "  ": r"[ \t]{2,}|\t"}


def delimited_part(
    text: TextFile, sep: str | None, expected: Expected, connection: duckdb.DuckDBPyConnection, scratch: Path
) -> Part:
    file = _Delimited(text, sep, expected, connection, scratch)
    return Part(str(text.path), file.header.columns, file.scan, file.header.headed, file.place)


def _separator(
    lines: list[str], expected: Expected, connection: duckdb.DuckDBPyConnection, scratch: Path
) -> str:
    """DuckDB's choice, checked against the lines and the header. It does not look for `::` or spaces."""
    below_any_title = [line[:_SNIFFED_LENGTH] for line in lines[len(lines) // 2 :]]
    scratch.write_text("\n".join(below_any_title) + "\n", encoding="utf-8", newline="\n")
    options = """quote='"', escape='"', comment='', all_varchar=true, ignore_errors=true"""
    try:
        query = f"SELECT Delimiter FROM sniff_csv({file_literal(scratch)}, {options})"
        [(sniffed,)] = connection.sql(query).fetchall()
    except duckdb.Error:
        sniffed = ","
    having = {
        sep: sum(sep in line for line in lines) for sep in (sniffed, *_USUAL, expected.likely_sep or " ", " ")
    }
    ranked = sorted((sep for sep in having if sep != " "), key=lambda sep: -having[sep])
    for fits, sep in product((expected.is_header, expected.is_data), ranked):
        if any(fits(line.split(sep, MAX_COLUMNS)) for line in lines if sep in line):
            return sep
    return " " if 2 * having[ranked[0]] < len(lines) <= 2 * having[" "] else ranked[0]


def _gap(lines: list[str]) -> str:
    """Runs of spaces where they alone give rows of one width, so that a cell may hold a single space."""

    def agreeing(gap: str) -> int:
        widths = Counter(len(re.split(_GAPS[gap], line.strip())) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    has_clocks = all(re.search(r"[^\W\d] \d\d?:\d\d", line) for line in lines)  # as in `Sat 20:00`
    return max(reversed(_GAPS) if has_clocks else _GAPS, key=agreeing)


class _Delimited:
    """DuckDB reads the rows. Python's csv module reads the first few, and finds lines for messages."""

    def __init__(
        self,
        text: TextFile,
        sep: str | None,
        expected: Expected,
        connection: duckdb.DuckDBPyConnection,
        scratch: Path,
    ) -> None:
        self.text, self.connection, self.name = text, connection, str(text.path)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        first = [line for line in next(text.blocks(), "").split("\n") if line.strip()][:HEAD_ROWS]
        self.sep = sep or _separator(first, expected, connection, scratch)
        if re.search('["\r\n\0]', self.sep):
            raise NeuralCFError(f"Bad --sep {self.sep!r}: a separator cannot hold a quote or a line end.")
        self.gap = _GAPS[_gap(first)] if set(self.sep) == {" "} else None
        self.quoted = self.sep != "::"
        self.delimiter = self.sep if len(self.sep.encode()) == 1 and not self.gap else _UNIT

        head = list(islice(self._records(), HEAD_ROWS))
        rows = [cells for _, _, cells in head]
        widths = Counter(map(len, rows))
        ragged = len(widths) > 2 and 2 * max(widths.values()) < len(rows)
        if ragged and self.gap and not any(map(expected.is_header, rows)):
            raise NeuralCFError(
                f"The lines of {self.name} differ in their number of words. If they are "
                "'user item item ...', give --format adjacency; otherwise give --sep."
            )
        self.header = find_header(self.name, rows, expected)
        self.skip = head[self.header.start - 1][1] if self.header.start else 0
        self.survey = text.survey(self.skip)
        self.checked = False
        direct = (
            text.regular and self.skip == self.header.headed and not self.gap and len(self.sep.encode()) <= 4
        )
        path = text.path if direct else text.copy(scratch, self.skip, self._with_delimiter)
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        quote = literal('"' if self.quoted else "")
        # Spare columns take the empty cells after trailing separators.
        self.width = min(max(widths), MAX_COLUMNS) + 1
        columns = ", ".join(f"c{number}: 'VARCHAR'" for number in range(self.width))
        # No cell equals `nullstr`, so NULL means that a row ended early.
        self.source = f"""read_csv(
            {file_literal(path)}, auto_detect=false, header=false, columns={{{columns}}},
            skip={self.skip if direct else 0}, delim={literal(self.sep if direct else self.delimiter)},
            quote={quote}, escape={quote}, comment='', nullstr='\n', allow_quoted_nulls=false,
            null_padding=true, parallel={not self.survey.quotes}, max_line_size={4 * MAX_LINE},
            buffer_size={8 * MAX_LINE}, compression='{"gzip" if zipped else "none"}', hive_partitioning=false
        )"""

    def _with_delimiter(self, block: str) -> str:
        if self.gap is None:
            if self.sep == self.delimiter:
                return block
            if not self.quoted or '"' not in block:
                return block.replace(self.sep, _UNIT)
            gap = re.escape(self.sep)
        else:
            gap, block = self.gap, "\n".join(line.strip(" \t") for line in block.split("\n"))
        if '"' not in block:
            return re.sub(gap, _UNIT, block)
        return re.sub(f'("[^"\n]*")|{gap}', lambda match: match[1] or _UNIT, block)

    def _records(self, skip: int = 0, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each row. A blank line is not a row."""
        blocks = map(self._with_delimiter, self.text.blocks(skip))
        reader = csv.reader(
            (f"{line}\n" for block in blocks for line in block[:-1].split("\n")),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        last = skip
        try:
            for cells in reader:
                first, last = last + 1, skip + reader.line_num
                if len(cells) > 1 or "".join(cells).strip(" \t"):
                    yield first, last, cells
        except csv.Error:
            raise NeuralCFError(
                f"{self.name}, line {last + 1}: a quote is not closed where its cell ends. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None

    def place(self, row: int) -> str:
        found = next(islice(self._records(self.skip), row, None), None)
        return f"line {found[0]}" if found else f"row {row + 1}"

    def scan(self, columns: list[int]) -> Iterator[Sequence[pa.Array]]:
        width = len(self.header.columns)
        spare = ", ".join(f"c{number}" for number in range(width, self.width))
        query = f"""SELECT {", ".join(f"c{number}" for number in columns)},
            c{width - 1} IS NULL AS short,
            CASE WHEN c1 IS NULL THEN trim(coalesce(c0, ''), ' \t') = '' ELSE false END AS blank
            FROM {self.source}
            WHERE CASE WHEN c{width} IS NULL OR trim(concat({spare})) = '' THEN true
                       ELSE error('a row has too many cells') END"""
        lines = rows = short = first_short = 0
        try:
            for batch in stream(self.connection, query) if self.survey.lines else ():
                lines += len(batch)
                if batch["blank"].true_count:
                    batch = batch.filter(pc.invert(batch["blank"]))
                if not short:
                    first_short = rows + pc.index(batch["short"], True).as_py()
                rows, short = rows + len(batch), short + batch["short"].true_count
                yield batch.columns[:-2]
        except FAILURES:
            self._explain()
            raise
        if not self.checked:
            self._check(lines, short, first_short)
            self.checked = True

    def _explain(self) -> None:
        """Raise an error that names the first malformed row."""
        width = len(self.header.columns)
        for line, _, cells in self._records(self.skip, strict=True):
            check_width(f"{self.name}, line {line}", len(cells))
            if filled_width(cells) > width or len(cells) > self.width:
                raise NeuralCFError(
                    f"{self.name}, line {line} has {len(cells)} cells, but the table has "
                    f"{counted(width, 'column')}. Quote the cells that hold {self.sep!r}, or give --sep."
                ) from None

    def _check(self, lines: int, short: int, first_short: int) -> None:
        """Account for every line that DuckDB did not give as a whole row."""
        lost = self.survey.lines - lines
        if lost > 0 or (short and self.survey.quotes):
            self._explain()
        if short:
            warn(
                f"{self.name} has {counted(short, 'row')} with too few cells, the first on "
                f"{self.place(first_short)}. The missing cells are read as empty."
            )
        if lost > 0:
            first = next((first for first, last, _ in self._records(self.skip) if last > first), None)
            if first is None:
                raise NeuralCFError(
                    f"Cannot read {counted(lost, 'line')} of {self.name}. Save it again as CSV."
                )
            warn(
                f"{self.name} has {counted(lost, 'line')} read as part of a quoted cell on an earlier line. "
                f"If these are rows, look for a stray quote on line {first}."
            )
