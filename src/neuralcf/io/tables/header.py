"""Find which of a table's first rows is its header, if any is."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.io.tables.table import check_width, distinct_names

HEAD_ROWS = 200
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/+TZ-]*")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class HeaderHints:
    """The caller's knowledge of the table that it wants, which helps to find the header."""

    is_header: Callable[[Sequence[str]], bool]
    """Whether a row holds the names of the columns that are needed."""
    default_names: Callable[[Rows], list[str]]
    """Names for the leading columns of a table with no header, given its first rows."""
    headless: bool = False
    """Whether the user gives columns by number. The first row is then data unless it plainly stands out."""
    is_data: Callable[[Sequence[str]], bool] = lambda row: False
    """Whether a row is known not to be a header."""
    likely_sep: str | None = None
    """A separator to consider besides the usual ones."""
    has_item: Callable[[Sequence[str]], bool] | None = None
    """For a log, whether some names include that of its items. Nested values are opened to find one."""
    named: tuple[str, ...] = ()
    """The columns that the user or the model names, which may be nested ones such as `device.category`."""

    def names(self, rows: Rows, width: int) -> list[str]:
        """Return `width` column names for a table with no header, given its first rows."""
        return distinct_names([*self.default_names(rows), *[""] * width][:width])


@dataclass(frozen=True)
class Header:
    """A table's column names, whether a header gave them, and where its data starts."""

    columns: list[str]
    headed: bool
    start: int
    """The position of the first row of data."""


def filled_width(row: Sequence[str]) -> int:
    """Return the number of cells in a row, not counting empty ones at its end."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header(name: str, rows: Rows, expected: HeaderHints) -> Header:
    """Find the header among a table's first rows. Rows above the table are skipped, with a warning."""
    rows = [[cell.strip() for cell in row] for row in rows]
    widths = [filled_width(row) for row in rows]
    if not any(widths):
        raise NeuralCFError(f"{name} has no rows.")
    check_width(name, max(widths))
    widest_first = sorted(range(len(rows)), key=lambda index: -widths[index])
    named = next((index for index in widest_first if expected.is_header(rows[index])), None)
    if named is not None:
        first, headed = named, True
    else:
        first = _first_full_row(rows, widths)
        row, below = rows[first], rows[first + 1 :]
        headed = not (expected.is_data(row) or _looks_like_data(row, below))
        headed = headed and (not expected.headless or _stands_out(row, below))
    above = [" ".join(row).strip() for row in rows[:first] if any(row)]
    if lost := next((row for row in rows[:first] if is_like_a_row(row, rows[first + headed :])), None):
        raise NeuralCFError(
            f"{name} has rows, such as {' '.join(lost)[:40]!r}, above the start of its table. "
            "Give it one header, at the top, and the same columns in every row."
        )
    if above:
        warn(f"Skipped {counted(len(above), 'line')} above the table in {name}, from {above[0][:40]!r}.")
    width = min(len(rows[first]), max(widths[first:]))
    if named is None and _numbers_the_columns(rows[first][:width], rows[first + 1 :]):
        index = ["index"] * (not rows[first][0])
        names = expected.names([row[len(index) :] for row in rows[first + 1 :]], width - len(index))
        return Header([*index, *names], False, first + 1)
    columns = distinct_names(rows[first][:width]) if headed else expected.names(rows[first:], width)
    return Header(columns, headed, first + headed)


def _column(rows: Rows, position: int) -> list[str]:
    return [row[position] for row in rows if position < len(row) and row[position]]


def _stands_out(row: Sequence[str], below: Rows) -> bool:
    """Return whether a row has a word with no digit above a column whose every cell has one."""
    columns = ((cell, _column(below, position)) for position, cell in enumerate(row))
    return any(
        cell and not re.search(r"\d", cell) and len(cells) > 2 and all(re.search(r"\d", one) for one in cells)
        for cell, cells in columns
    )


def _numbers_the_columns(row: Sequence[str], below: Rows) -> bool:
    """Return whether a row is the header `0,1,2` that pandas writes. It must be unlike the rows below it."""
    start = int(not row[0])  # pandas' index has no name
    if len(row) - start < 2 or list(row[start:]) != [str(number) for number in range(len(row) - start)]:
        return False
    columns = (_column(below, position) for position in range(start, len(row)))
    return bool(below) and (
        start == 1
        or any(cells and not any(re.fullmatch(r"\d{1,4}", cell) for cell in cells) for cells in columns)
    )


def _first_full_row(rows: Rows, widths: list[int]) -> int:
    """Return the index of the first row that has the commonest width and is more than a one-cell title."""
    usual_width = Counter(width for width in reversed(widths) if width).most_common(1)[0][0]
    for index, row in enumerate(rows):
        if len(row) >= usual_width and sum(map(bool, row)) >= min(2, usual_width):
            return index
    return widths.index(usual_width)


def shapes(cells: Sequence[str]) -> tuple[str, ...]:
    """Return the cells with each run of digits as 0, so that `u1` and `u23` are alike."""
    return tuple(re.sub(r"\d+", "0", cell) for cell in cells)


def is_like_a_row(row: Sequence[str], others: Rows) -> bool:
    """Return whether a row has two cells or more, and differs from one of the others only in its digits."""
    own = shapes(row[: filled_width(row)])
    return sum(map(bool, own)) > 1 and any(own == shapes(one[: len(own)]) for one in others)


def _looks_like_data(row: Sequence[str], below: Rows) -> bool:
    """Return whether a row holds a number, a date, or a cell like one below it (`u1` above `u2`)."""
    return any(map(_NUMBER_OR_DATE.fullmatch, row)) or any(
        cell and cell == under
        for other in below
        for cell, under in zip(shapes(row), shapes(other), strict=False)
    )
