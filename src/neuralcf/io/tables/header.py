"""Which of a sheet's first rows is its header, if any is."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.io.tables.table import check_width, distinct_names

HEAD_ROWS = 200
_VALUE = re.compile(r"[-+]?\d[\d\s.,:/+TZ-]*")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What the caller knows about the table it wants."""

    is_header: Callable[[Sequence[str]], bool]
    """Whether a row holds the names of the columns that are needed."""
    default_names: Callable[[Rows], list[str]]
    """Names for the leading columns of a table with no header, given its first rows."""
    headless: bool = False
    """The user has said that there is no header."""
    is_data: Callable[[Sequence[str]], bool] = lambda row: False
    """Whether a row is known to be no header."""
    likely_sep: str | None = None
    """A separator to consider besides the usual ones."""

    def names(self, rows: Rows, width: int) -> list[str]:
        return distinct_names([*self.default_names(rows), *[""] * width][:width])


@dataclass(frozen=True)
class Header:
    columns: list[str]
    headed: bool
    start: int
    """The position of the first row of data."""


def filled_width(row: Sequence[str]) -> int:
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header(name: str, rows: Rows, expected: Expected) -> Header:
    """`rows` are the first of the sheet. What stands above the table is skipped, with a warning."""
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = [filled_width(row) for row in rows]
    if not any(widths):
        raise NeuralCFError(f"{name} has no rows.")
    check_width(name, max(widths))
    if naming := [number for number, row in enumerate(rows) if expected.is_header(row)]:
        first, headed = max(naming, key=widths.__getitem__), True
    else:
        usual = Counter(width for width in reversed(widths) if width).most_common(1)[0][0]
        full = (n for n, row in enumerate(rows) if len(row) >= usual and sum(map(bool, row)) >= min(2, usual))
        first = next(full, widths.index(usual))
        headed = not (
            expected.headless or expected.is_data(rows[first]) or _is_data(rows[first], rows[first + 1 :])
        )
    if above := [" ".join(row).strip() for row in rows[:first] if any(row)]:
        warn(f"Skipped {counted(len(above), 'line')} above the table in {name}, from {above[0][:40]!r}.")
    width = min(len(rows[first]), max(widths[first:]))
    columns = distinct_names(rows[first][:width]) if headed else expected.names(rows[first:], width)
    return Header(columns, headed, first + headed)


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """A header holds no number or date, and nothing like the cells under it (`u1` over `u2`)."""

    def shape(cell: str) -> str:
        return re.sub(r"\d+", "0", cell)

    return any(
        _VALUE.fullmatch(cell) or any(shape(cell) == shape(other[n]) for other in below if n < len(other))
        for n, cell in enumerate(row)
        if cell
    )
