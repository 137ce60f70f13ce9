"""A column's values as people read them: in full on the page, and as suggestions for a filter."""

from collections import Counter
from datetime import datetime, timedelta
from difflib import get_close_matches
from itertools import islice

import numpy as np

from neuralcf.core.errors import some
from neuralcf.data.attributes import LIST_SEPARATOR, Attribute
from neuralcf.recommender.conditions import JOINER, SIGN

_MOST_COMPARED = 5000
"""A misspelt value is compared with this many of the commonest values, as each comparison is slow."""
_LEAST_LIKENESS = 0.75


def cell_text(column: Attribute, row: int, is_date: bool = False) -> str:
    """Return a known cell as its table had it: a number with all its digits, a date, or some labels."""
    if column.kind != "number":
        label = column.labels.ids[column.values[row]]
        return ", ".join(map(column.spelt, label.split(LIST_SEPARATOR) if column.kind == "list" else [label]))
    if column.exact is None:  # a file of release 1 or 2 has float32 numbers, and dates as fractional years
        value = column.values[row]
        return f"about {int(value)}" if is_date else np.format_float_positional(value, trim="-")
    if not is_date:
        return np.format_float_positional(column.exact[row], 15, fractional=False, trim="-")
    moment = datetime(1970, 1, 1) + timedelta(microseconds=column.exact[row])
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def label_counts(column: Attribute) -> dict[str, int]:
    """Return each category, or each member of a list, with its number of rows. The commonest is first."""
    rows = np.bincount(column.values[column.known], minlength=len(column.labels))
    counts = Counter[str]()
    for label, count in zip(column.labels.ids[rows > 0], rows[rows > 0].tolist(), strict=True):
        for member in label.split(LIST_SEPARATOR) if column.kind == "list" else [label]:
            counts[member] += count
    return dict(counts.most_common())


def range_hint(name: str, column: Attribute, is_date: bool) -> str:
    """Return a sentence that gives the lowest and the highest value of a column of numbers."""
    numbers = column.values if column.exact is None else column.exact
    lowest, highest = (cell_text(column, int(end(numbers)), is_date) for end in (np.nanargmin, np.nanargmax))
    return f"The values of {name!r} run from {lowest} to {highest}."


def suggestion(value: str, column: Attribute, counts: dict[str, int]) -> str | None:
    """Return a sentence that says what was probably meant by a label that no row has, or else None."""
    pieces = [piece.strip() for piece in JOINER.split(value)]
    if len(pieces) > 1 and all(piece in counts for piece in pieces):
        return f"For any of those values, write {LIST_SEPARATOR.join(map(column.spelt, pieces))}."
    if value.isdigit():  # one code is no misspelling of another
        return None
    near = get_close_matches(value[:100], [*islice(counts, _MOST_COMPARED)], 1, _LEAST_LIKENESS)
    if near or (len(value) > 2 and (near := [*islice((label for label in counts if value in label), 1)])):
        return f"Did you mean {column.spelt(near[0])[:100]!r}?"
    return "Join several comparisons with 'and'." if SIGN.search(value) else None


def commonest_hint(column: Attribute, counts: dict[str, int]) -> str:
    """Return a sentence that names the commonest labels of a column."""
    return f"Its commonest values are {some([column.spelt(label)[:60] for label in islice(counts, 5)], 5)}."
