"""Read a sheet with a row for each user and a column for each item.

An empty cell, 0, `no`, `n` or `false` is no event. `yes`, `y`, `x`, `true` or 1 is a like. Other numbers are
ratings, and any other word is an error.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, counted, log, some
from neuralcf.io.tables.cells import TEXT, present
from neuralcf.io.tables.header import HEAD_ROWS, filled_width
from neuralcf.io.tables.table import Part, Table, in_batches

_ZERO = re.compile(r"0+([.,]0*)?|false|no?|non|nein|não|いいえ|否|아니오", re.IGNORECASE)
_MARK = re.compile(r"1|true|y(es)?|x|ja|oui|s[ií]m?|はい|是|예|[✓✔]", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


def rows_of(table: Table) -> Iterable[Sequence[str]]:
    """Yield a table's header and then its rows, as text."""
    yield table.columns
    for batch in table.whole().to_batches(HEAD_ROWS):
        yield from zip(*(present(column).fill_null("").to_pylist() for column in batch.columns), strict=True)


def matrix_part(name: str, rows: Iterable[Sequence[str]]) -> Part:
    """Return a row for each cell that is not empty, 0 or `no`. Cells that are all numbers are ratings."""
    rows = (row for row in rows if filled_width(row) > 0)
    header = next((row for row in islice(rows, HEAD_ROWS) if filled_width(row) > 1), None)
    if header is None:
        raise NeuralCFError(
            f"{name} has no header of items. A matrix has a user's id and then a cell for each item."
        )
    users, items, values, zeros = [], [], [], 0
    for row in rows:
        if filled_width(row) > filled_width(header):
            raise NeuralCFError(f"The row of {row[0]!r} in {name} has more cells than the header has items.")
        for item, cell in zip(header[1:], map(str.strip, row[1:]), strict=False):
            if _ZERO.fullmatch(cell):
                zeros += 1
            elif cell:
                users.append(row[0])
                items.append(item)
                values.append(cell)
    if zeros:
        log.info(
            f"Skipped {counted(zeros, 'cell')} of 0 or 'no' in {name}, since such a cell is not an event."
        )
    table = pa.table(
        {
            "user": pa.array(users, TEXT),
            "item": pa.array(items, TEXT),
            "rating": present(pa.array(values, TEXT)),
        }
    )
    table = table.filter(table["rating"].is_valid())
    distinct = table["rating"].unique().to_pylist()
    if words := [value for value in distinct if not _NUMBER.fullmatch(value)]:
        if all(map(_MARK.fullmatch, distinct)):
            table = table.drop_columns("rating")
        else:
            shown = some(list(dict.fromkeys(words[:1] + distinct)))
            raise NeuralCFError(
                f"{name} has cells such as {shown}. Make them all numbers, or all yes and no."
            )
    return Part(name, table.column_names, lambda positions: in_batches([table[one] for one in positions]))


def looks_like_matrix(sample: dict[str, list[str]]) -> bool:
    """Return whether a table has an id of its own in each row, and then three or more columns of numbers."""
    first, *others = sample.values()
    cells = [cell for column in others for cell in column if cell]
    return len(others) > 2 and len(set(first)) == len(first) > 2 and all(map(_NUMBER.fullmatch, cells))
