"""Read text with one row a line: CSV, TSV, `::`, other separators, and columns lined up with spaces.

Commas, semicolons, tabs, `|`, `::` and runs of spaces are recognised as separators, and `sep` names any
other. A quote inside a cell is doubled or follows a backslash, and between tabs it may be plain text. The
file shows which, or `quotes` decides.

Byte-order marks, line ends of any kind, blank lines and trailing separators change nothing. Lines of prose
above the header are skipped, and a row with too few cells is padded, each with a warning. A line that starts
with `#` is an ordinary row. A line may have 1,000,000 characters, and a table other than a matrix 1,000
columns.

A file is refused where rows could be lost or invented:

- A row has too many cells, or rows of data stand above the header.
- A quote is never closed, or makes one cell of several rows. `quotes="none"` reads quotes as plain text, and
  `quotes="double"` accepts the cell.
- The last row shows two of three signs that the file was cut short: it has no line end, it has too few cells,
  or its last cell looks like the beginning of those above it.
- A short row has a word where the other rows have ids with digits, as happens after a line break outside
  quotes.

A file that was cut exactly at the end of a row, or whose last cell is still a likely value, cannot be told
from a whole one.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.core.spelling import option
from neuralcf.io.tables.dialect import Dialect
from neuralcf.io.tables.engine import stream
from neuralcf.io.tables.header import HEAD_ROWS, HeaderHints, find_header, shapes
from neuralcf.io.tables.table import MAX_COLUMNS, Part, check_width, text_columns
from neuralcf.io.tables.text import TextFile

_ODD_QUOTE = r'\\"|(^|[\t\n])"([^"\n]|"")*("[^"\t\n]|\n)'
"""A quote after a backslash, or one that is not closed where a cell between tabs ends."""
_IS_BLANK = "CASE WHEN c1 IS NULL THEN trim(coalesce(c0, ''), ' \t') = '' ELSE false END"
_LEAST_ROWS_TO_JUDGE = 20
_FOOTER_ROWS = 3
_LEAST_TAKEN = 5
"""The number of lines, each with a whole row's separators, from which a cell counts as swallowed rows."""


class DelimitedFile:
    """A delimited file. DuckDB parses it, and a row must account for each line that is not empty."""

    def __init__(self, text: TextFile, sep: str | None, quotes: str | None, expected: HeaderHints) -> None:
        self.text, self.name, self.expected = text, text.file.name, expected
        self.dialect = dialect = Dialect(text, sep, quotes, expected)
        self.trusts_quotes, self.checked = quotes is not None, False
        self.lines, self.quoted, odd_quotes, self.last_line = 0, False, False, ""
        for block in text.blocks():
            empty = len(re.findall("\n(?=\n)", block)) if "\n\n" in block else 0
            self.lines += block.count("\n") - empty - block.startswith("\n")
            self.last_line = dialect.rewritten(block.rstrip("\n").rpartition("\n")[2])
            if '"' in block and dialect.quotes != "none":
                self.quoted = True
                if not odd_quotes and ('\\"' in block or dialect.sep == "\t"):
                    odd_quotes = pc.match_substring_regex(block, _ODD_QUOTE).as_py()
        self.skip, self.path = 0, text.file.path
        if not text.readable_by_duckdb or dialect.sep != dialect.delimiter:
            self.path = text.copy(dialect.rewritten)
        if odd_quotes and not self.trusts_quotes:
            dialect.sniff_quotes(self.path)
        self.head = [dialect.rewritten(line) for _, line in islice(text.lines(), HEAD_ROWS)]
        self.columns = 1 + max((line.count(dialect.delimiter) for line in self.head), default=0)
        self.width = self.columns + 1
        """How many cells are read of each row. Those after `columns` take trailing separators."""

    def rows(self) -> list[list[str]]:
        """Return the cells of every row, however many they are."""
        rows = [row.split("\0") for batch in self._select(self._cells()) for row in batch[0].to_pylist()]
        self._check_quotes(len(rows), ends_short=len(rows) > 1 and len(rows[-1]) < len(rows[-2]))
        return rows

    def part(self) -> Part:
        """Find the header, and return the table below it."""
        head = self.text.file.scratch.with_suffix(".head")
        head.write_bytes("".join(f"{line}\n" for line in self.head).encode())
        self.width += self.quoted * min(len(self.head), self.columns + 20)  # a row may span lines
        source = self.dialect.read_csv(head, self.width, "parallel=false, strict_mode=false")
        texts = self.text.file.connection.sql(f"SELECT {self._cells()} FROM {source}").fetchall()
        ends = accumulate(row.count("\n") + 1 for (row,) in texts)
        found = {end: row.split("\0") for end, (row,) in zip(ends, texts, strict=True) if row.strip(" \t")}
        rows = list(found.values())
        self._refuse_other_layouts(rows)
        header = find_header(self.name, rows, self.expected)
        if header.start:
            self.lines -= (above := list(found)[header.start - 1])
            self.skip = self._line_number(above - 1)
        if self.skip > 1:  # DuckDB would parse the lines that it skips, and a title may have any quotes
            self.path = self.text.copy(self.dialect.rewritten, self.skip)
        self.columns, self.width = len(header.columns), min(max(map(len, rows)), MAX_COLUMNS) + 1
        self.sample = sample = text_columns(rows[header.start :], range(self.columns))
        return Part(self.name, header.columns, self.scan, header.headed, self.place, head=lambda: sample)

    def _refuse_other_layouts(self, rows: list[list[str]]) -> None:
        if any(map(self.expected.is_header, rows)):
            return
        widths = Counter(map(len, rows))
        if self.dialect.gap and len(widths) > 2 and 2 * max(widths.values()) < len(rows):
            raise NeuralCFError(
                f"The lines of {self.name} differ in their number of words. If they are "
                f"'user item item ...', give {option('format', 'adjacency')}; otherwise give {option('sep')}."
            )
        if len(rows) > 1 and re.fullmatch(r"\s*\d+:\s*", ",".join(rows[0])):
            raise NeuralCFError(
                f"{self.name} names an item on a line of its own, such as {rows[0][0]!r}, "
                "above that item's rows. Rewrite it with the item in every row."
            )

    def _cells(self, first: int = 0, separator: str = "chr(0)") -> str:
        """Return the SQL for the cells of a row, from the `first` on, as one text."""
        return f"concat_ws({separator}, {', '.join(f'c{number}' for number in range(first, self.width))})"

    def _select(self, values: str) -> Iterator[pa.RecordBatch]:
        """Yield some SQL values for each row, and then refuse the first line that DuckDB rejected."""
        connection, skip = self.text.file.connection, int(self.skip == 1)
        options = f"skip={skip}, parallel={not self.quoted}, store_rejects=true, rejects_limit=1000"
        source = self.dialect.read_csv(self.path, self.width, options)
        connection.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        yield from stream(connection, f"SELECT {values} FROM {source}")
        rejects = "SELECT line_byte_position, error_type, csv_line FROM reject_errors ORDER BY 1 LIMIT 1"
        for position, kind, text in connection.sql(rejects).fetchall():
            with self.path.open("rb") as file:  # DuckDB's own line numbers count rows
                lines = enumerate(iter(file.readline, b""), self.skip - skip + 1)
                line = next(number for number, one in lines if file.tell() >= position and one.strip())
            if kind == "TOO MANY COLUMNS":
                raise self._too_many_cells(f"line {line}", text.count(self.dialect.delimiter) + 1)
            raise self._open_quote(line)

    def scan(self, columns: list[int]) -> Iterator[Sequence[pa.Array]]:
        """Yield the columns at these positions in batches. The first full scan also checks the rows."""
        spare = self._cells(self.columns, "''")
        values = f"""{", ".join(f"c{number}" for number in columns)},
            {_IS_BLANK} AS blank, c{self.columns - 1} IS NULL AS short, {self._is_fragment()} AS fragment,
            CASE WHEN c{self.columns} IS NULL THEN false ELSE trim({spare}) <> '' END AS long"""
        read = rows = 0
        flagged: dict[str, list[int]] = {"short": [], "fragment": [], "long": []}
        for batch in self._select(values):
            read += len(batch)
            if batch["blank"].true_count:
                batch = batch.filter(pc.invert(batch["blank"]))
            for flag, found in flagged.items():
                found += (rows + pc.indices_nonzero(batch[flag]).to_numpy()).tolist()
            rows += len(batch)
            yield batch.columns[:-4]
        if not self.checked:
            short, fragments, long = flagged.values()
            if long:
                raise self._too_many_cells(self.place(long[0]), self.width)
            self._check_quotes(read, ends_short=short[-1:] == [rows - 1] or read > rows)
            self._check_last_row(rows, is_short=short == [rows - 1])
            if fragments and fragments[0] < rows - _FOOTER_ROWS and 4 * len(fragments) >= len(short):
                raise NeuralCFError(
                    f"{self.name}, {self.place(fragments[0])} has too few cells and is unlike the rest. "
                    "Remove it, or if it continues a cell of the line above, put that cell in quotes."
                )
            if short:
                warn(
                    f"{self.name} has {counted(len(short), 'row')} with too few cells, the first on "
                    f"{self.place(short[0])}. The missing cells are read as empty."
                )
            self.checked = True

    def _is_fragment(self) -> str:
        """Return the SQL for whether a short row starts with a word where the other rows have digits."""
        tests = [
            f"NOT regexp_matches(c{at}, '[0-9]|^ *$')"
            for at, cells in enumerate(self.sample[:2])
            if pc.match_substring_regex(cells, "[0-9]").true_count
            > max(0.9 * len(cells), _LEAST_ROWS_TO_JUDGE)
        ]
        is_short = f"c{self.columns - 1} IS NULL AND c1 <> ''"
        return f"CASE WHEN {is_short} THEN {' OR '.join(tests) or 'false'} ELSE false END"

    def place(self, row: int) -> str:
        """Return the line on which a row of data starts, for a message."""
        starts, is_blank = self._starts()
        return f"line {self._line_number(starts[:-1][~is_blank][row])}"

    def _starts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how many filled lines come before each row and before the end, and which rows are blank."""
        span = rf"len(regexp_extract_all({self._cells()}, '[\r\n]+')) + 1"
        found = np.vstack([[0, 0], *map(np.column_stack, self._select(f"{span}, {_IS_BLANK}"))])
        return found[:, 0].cumsum(), found[1:, 1] > 0

    def _line_number(self, filled_before: int) -> int:
        return next(islice(self.text.lines(self.skip), int(filled_before), None))[0]

    def _check_quotes(self, rows: int, ends_short: bool) -> None:
        """Refuse a quote that runs to the end of the file, or that makes one cell of several rows."""
        if rows == self.lines:
            if ends_short and self.quoted and self.last_line.count('"') % 2:
                raise self._open_quote(self._line_number(rows - 1))
            return
        starts, _ = self._starts()
        if starts[-1] != self.lines:  # DuckDB pads a row whose quote is never closed, and does not reject it
            rest = islice(self.text.lines(self.skip), int(starts[max(len(starts) - 2, 0)]), None)
            raise self._open_quote(next((at for at, line in rest if line.count('"') % 2), self.skip + 1))
        if self.trusts_quotes:
            return
        row_of_line = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        is_inner = np.diff(row_of_line, prepend=-1) == 0
        sep = self.dialect.sep
        gap = re.compile(re.escape(sep) + "(?! )" * (f"{sep} " not in self.head[0]))  # prose has a space next
        outer = islice(compress(self.text.lines(self.skip), ~is_inner), HEAD_ROWS)
        known = {shapes(gap.split(line)[:2]) for _, line in outer}
        is_row, is_alike = np.zeros((2, is_inner.sum()), bool)
        for at, (_, line) in enumerate(compress(self.text.lines(self.skip), is_inner)):
            if len(cells := gap.split(line)) >= self.columns:
                is_row[at], is_alike[at] = True, shapes(cells[:2]) in known
        inner, taken, alike = (np.bincount(row_of_line[is_inner], one) for one in (None, is_row, is_alike))
        is_stray = (2 * taken > inner) & ((alike > 0) | (2 * taken.sum() > inner.sum()))
        is_stray |= (taken == inner) & (taken >= _LEAST_TAKEN)
        for row in np.flatnonzero(is_stray):
            raise NeuralCFError(
                f"{self.name}, line {self._line_number(starts[row])}: a stray quote merges "
                f"{counted(int(taken[row]), 'row')} into one cell. Remove it, or give "
                f"{option('quotes', 'none')} if quotes are plain text, or "
                f"{option('quotes', self.dialect.quotes)} if the cell is right."
            )

    def _check_last_row(self, rows: int, is_short: bool) -> None:
        """Refuse a last row with two signs of a cut: no line end, too few cells, or a stub of a last cell."""
        *before, cell = self.last_line.split(self.dialect.delimiter)
        signs, at = is_short + (not self.text.ends_in_line_end), len(before)
        if signs == 1 and rows > _LEAST_ROWS_TO_JUDGE and cell and at < self.columns:
            others = self.sample[at].to_pylist()[:-1]
            stub = re.escape(cell[0]) + re.sub(r"\d", r"\\d", re.escape(cell[1:]))
            signs += (  # it starts as another cell of its column does, and is shorter than them all
                any(re.match(stub, one) for one in others)
                and min(map(len, others)) > len(cell)
                and sum(batch[0].true_count for batch in self._select(f"length(c{at}) <= {len(cell)}")) == 1
            )
        if signs == 2 and before and all(before[:2]):
            raise NeuralCFError(
                f"{self.name} is cut off in its last row, on {self.place(rows - 1)}. Copy or export it "
                "again. If the row is whole, give it all its cells and a line end."
            )

    def _open_quote(self, line: int) -> NeuralCFError:
        return NeuralCFError(
            f"{self.name}, line {line}: a quote is not closed where its cell ends. "
            'Put the whole cell in quotes, and write a quote inside it as "". '
            f"If quotes in this file are plain text, give {option('quotes', 'none')}."
        )

    def _too_many_cells(self, place: str, cells: int) -> NeuralCFError:
        check_width(f"{self.name}, {place}", cells)
        return NeuralCFError(
            f"{self.name}, {place} has {cells} cells, but the table has {counted(self.columns, 'column')}. "
            f"Quote the cells that hold {self.dialect.sep!r}, or give {option('sep')}."
        )
