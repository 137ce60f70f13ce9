"""Read text with one row a line: CSV, TSV, `::`, other separators, and columns lined up with spaces."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.core.spelling import option
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.engine import Connection, duckdb_error, file_literal, literal, read_errors, stream
from neuralcf.io.tables.header import HEAD_ROWS, HeaderHints, filled_width, find_header
from neuralcf.io.tables.table import MAX_COLUMNS, Part, check_width
from neuralcf.io.tables.text import MAX_LINE, TextFile

_UNIT_SEPARATOR = "\x1f"
"""Stands in for a separator of several characters."""
_ESCAPES = {"double": '"', "backslash": "\\", "none": ""}
_SNIFFED_LENGTH = 2_000
_COMMON_SEPARATORS = ("\t", ";", ",", "|", "::")
_GAPS = {" ": r"[ \t]+", "  ": r"[ \t]{2,}|\t"}
"""The patterns of white space between columns: any run of it, or only a wide one."""


def delimited_part(
    text: TextFile,
    sep: str | None,
    quotes: str | None,
    expected: HeaderHints,
    connection: Connection,
    scratch: Path,
) -> Part:
    """Open a delimited file. `sep` and `quotes` are found if None. `scratch` is for a working copy."""
    file = _DelimitedFile(text, sep, quotes, expected, connection, scratch)
    if quotes is None and file.line_stats.odd_quotes and not file.has_sound_quotes():
        for other in ("backslash", "none") if file.sep == "\t" else ("backslash",):
            if file.has_sound_quotes(other):
                file = _DelimitedFile(text, file.sep, other, expected, connection, scratch)
                break
    return Part(text.name, file.header.columns, file.scan, file.header.headed, file.place, head=file.head)


def delimited_rows(
    text: TextFile, sep: str | None, expected: HeaderHints, connection: Connection, scratch: Path
) -> Iterator[list[str]]:
    """Yield the cells of each line, however many they are."""
    lines = [line for line in next(text.blocks(), "").split("\n") if line.strip()][:HEAD_ROWS]
    sep = sep or _detect_separator(lines, expected, connection, scratch)
    lines_of_file = (
        line.replace(sep, _UNIT_SEPARATOR) if len(sep) > 1 else line
        for block in text.blocks()
        for line in block.splitlines(True)
    )
    try:
        yield from csv.reader(lines_of_file, delimiter=sep if len(sep) == 1 else _UNIT_SEPARATOR)
    except csv.Error as error:
        raise NeuralCFError(f"Cannot read {text.name}: {error}.") from None


def _detect_separator(lines: list[str], expected: HeaderHints, connection: Connection, scratch: Path) -> str:
    """Return DuckDB's guess at the separator, or one that fits the lines and the header better.

    DuckDB does not look for `::` or for spaces.
    """
    below_any_title = [line[:_SNIFFED_LENGTH] for line in lines[len(lines) // 2 :]]
    scratch.write_text("\n".join(below_any_title) + "\n", encoding="utf-8", newline="\n")
    options = """quote='"', escape='"', comment='', all_varchar=true, ignore_errors=true"""
    try:
        query = f"SELECT Delimiter FROM sniff_csv({file_literal(scratch)}, {options})"
        [(sniffed,)] = connection.sql(query).fetchall()
    except duckdb_error():
        sniffed = ","
    lines_with = {
        sep: sum(sep in line for line in lines)
        for sep in (sniffed, *_COMMON_SEPARATORS, expected.likely_sep or " ", " ")
    }
    ranked = sorted((sep for sep in lines_with if sep != " "), key=lambda sep: -lines_with[sep])
    for fits, sep in product((expected.is_header, expected.is_data), ranked):
        if any(fits(line.split(sep, MAX_COLUMNS)) for line in lines if sep in line):
            return sep
    return " " if 2 * lines_with[ranked[0]] < len(lines) <= 2 * lines_with[" "] else ranked[0]


def _detect_gap(lines: list[str]) -> str:
    """Return the key in `_GAPS` of the white space that separates the columns.

    It is the wide gap where only that gives rows of one width, so that a cell may hold a single space.
    """

    def rows_of_equal_width(gap: str) -> int:
        widths = Counter(len(re.split(_GAPS[gap], line.strip())) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    has_clocks = all(re.search(r"[^\W\d] \d\d?:\d\d", line) for line in lines)  # as in `Sat 20:00`
    return max(reversed(_GAPS) if has_clocks else _GAPS, key=rows_of_equal_width)


class _DelimitedFile:
    """A delimited file, whose rows DuckDB reads.

    Python's csv module reads the first few rows to find the header, and finds line numbers for messages.
    """

    def __init__(
        self,
        text: TextFile,
        sep: str | None,
        quotes: str | None,
        expected: HeaderHints,
        connection: Connection,
        scratch: Path,
    ) -> None:
        self.text = text
        self.connection = connection
        self.name = text.name
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        first_lines = [line for line in next(text.blocks(), "").split("\n") if line.strip()][:HEAD_ROWS]
        self.sep = sep or _detect_separator(first_lines, expected, connection, scratch)
        if re.search('["\r\n\0]', self.sep):
            raise NeuralCFError(
                f"Bad {option('sep')} {self.sep!r}: a separator cannot hold a quote or a line end."
            )
        self.gap = _GAPS[_detect_gap(first_lines)] if set(self.sep) == {" "} else None
        self.quotes = quotes or ("none" if self.sep == "::" else "double")
        self.quoted = self.quotes != "none"
        self.delimiter = self.sep if len(self.sep.encode()) == 1 and not self.gap else _UNIT_SEPARATOR

        head = list(islice(self._records(), HEAD_ROWS))
        rows = [cells for _, _, cells in head]
        widths = Counter(map(len, rows))
        ragged = len(widths) > 2 and 2 * max(widths.values()) < len(rows)
        if ragged and self.gap and not any(map(expected.is_header, rows)):
            raise NeuralCFError(
                f"The lines of {self.name} differ in their number of words. If they are "
                f"'user item item ...', give {option('format', 'adjacency')}; otherwise give {option('sep')}."
            )
        if (
            len(rows) > 1
            and len(rows[0]) == 1
            and re.fullmatch(r"\s*\d+:\s*", rows[0][0])
            and not any(map(expected.is_header, rows))
        ):
            raise NeuralCFError(
                f"{self.name} names an item on a line of its own, such as {rows[0][0]!r}, "
                "above that item's rows. "
                "Rewrite it with the item in every row."
            )
        self.header = find_header(self.name, rows, expected)
        self._first_rows = rows[self.header.start :]
        self.skip = head[self.header.start - 1][1] if self.header.start else 0
        self.line_stats = text.line_stats(self.skip)
        self.checked = False
        # Spare columns take the empty cells after trailing separators.
        self.width = min(max(widths), MAX_COLUMNS) + 1
        self.source = self._read_csv_sql(scratch)

    def _read_csv_sql(self, scratch: Path) -> str:
        """Return the SQL that reads the rows: from the file if DuckDB can, or else from a cleaned copy."""
        text = self.text
        direct = (
            text.readable_by_duckdb
            and self.skip == self.header.headed
            and not self.gap
            and len(self.sep.encode()) <= 4
        )
        path = text.path if direct else text.copy(scratch, self.skip, self._with_delimiter)
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        quote = literal('"' if self.quoted else "")
        columns = ", ".join(f"c{number}: 'VARCHAR'" for number in range(self.width))
        # No cell equals `nullstr`, so NULL means that a row ended early.
        return f"""read_csv(
            {file_literal(path)}, auto_detect=false, header=false, columns={{{columns}}},
            skip={self.skip if direct else 0}, delim={literal(self.sep if direct else self.delimiter)},
            quote={quote}, escape={literal(_ESCAPES[self.quotes])}, comment='', nullstr='\n',
            allow_quoted_nulls=false, null_padding=true, parallel={not self.line_stats.quotes},
            max_line_size={4 * MAX_LINE}, buffer_size={8 * MAX_LINE}, compression='{
            "gzip" if zipped else "none"
        }', hive_partitioning=false
        )"""

    def _with_delimiter(self, block: str) -> str:
        """Return a block of text with each separator outside quotes as the one-byte `delimiter`."""
        if self.gap is None:
            if self.sep == self.delimiter:
                return block
            if not self.quoted or '"' not in block:
                return block.replace(self.sep, _UNIT_SEPARATOR)
            gap = re.escape(self.sep)
        else:
            gap, block = self.gap, "\n".join(line.strip(" \t") for line in block.split("\n"))
        if '"' not in block:
            return re.sub(gap, _UNIT_SEPARATOR, block)
        return re.sub(f'("[^"\n]*")|{gap}', lambda match: match[1] or _UNIT_SEPARATOR, block)

    def head(self) -> list[pa.Array]:
        """Return the columns of the rows that were read to find the header."""
        columns = range(len(self.header.columns))
        return [
            pa.array([row[at] if at < len(row) else "" for row in self._first_rows], TEXT) for at in columns
        ]

    def has_sound_quotes(self, quotes: str | None = None) -> bool:
        """Return whether every quote closes where its cell ends, under a way of quoting."""
        try:
            deque(self._records(self.skip, True, quotes), maxlen=0)
        except NeuralCFError:
            return False
        return True

    def _records(
        self, skip: int = 0, strict: bool = False, quotes: str | None = None
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Yield the first line number, last line number and cells of each row. A blank line is not a row."""
        blocks, quotes = map(self._with_delimiter, self.text.blocks(skip)), quotes or self.quotes
        reader = csv.reader(
            (f"{line}\n" for block in blocks for line in block[:-1].split("\n")),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if quotes == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if quotes == "backslash" else None,
            skipinitialspace=True,
            strict=strict,
        )
        last = skip
        try:
            for cells in reader:
                first = last + 1
                last = skip + reader.line_num
                if len(cells) > 1 or "".join(cells).strip(" \t"):
                    yield first, last, cells
        except csv.Error:
            raise NeuralCFError(
                f"{self.name}, line {last + 1}: a quote is not closed where its cell ends. "
                'Put the whole cell in quotes, and write a quote inside it as "". '
                f"If quotes in this file are plain text, give {option('quotes', 'none')}."
            ) from None

    def place(self, row: int) -> str:
        """Return the line on which a row of data starts, for a message."""
        found = next(islice(self._records(self.skip), row, None), None)
        return f"line {found[0]}" if found else f"row {row + 1}"

    def scan(self, columns: list[int]) -> Iterator[Sequence[pa.Array]]:
        """Yield the columns at these positions in batches. The first full scan also checks the rows."""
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
            for batch in stream(self.connection, query) if self.line_stats.lines else ():
                lines += len(batch)
                if batch["blank"].true_count:
                    batch = batch.filter(pc.invert(batch["blank"]))
                if not short:
                    first_short = rows + pc.index(batch["short"], True).as_py()
                rows += len(batch)
                short += batch["short"].true_count
                yield batch.columns[:-2]
        except read_errors():
            self._raise_if_malformed()
            raise
        if not self.checked:
            self._check_row_counts(lines, short, first_short)
            self.checked = True

    def _raise_if_malformed(self) -> None:
        """Raise an error that names the first malformed row, if there is one."""
        width = len(self.header.columns)
        for line, _, cells in self._records(self.skip, strict=True):
            check_width(f"{self.name}, line {line}", len(cells))
            if filled_width(cells) > width or len(cells) > self.width:
                raise NeuralCFError(
                    f"{self.name}, line {line} has {len(cells)} cells, but the table has "
                    f"{counted(width, 'column')}. Quote the cells that hold {self.sep!r}, "
                    f"or give {option('sep')}."
                ) from None

    def _check_row_counts(self, lines: int, short: int, first_short: int) -> None:
        """Account for every line that DuckDB did not give as a whole row."""
        lost = self.line_stats.lines - lines
        if lost > 0 or (short and self.line_stats.quotes):
            self._raise_if_malformed()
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
                f"If these are rows, look for a stray quote on line {first}, "
                f"or give {option('quotes', 'none')}."
            )
