"""Time-decayed popularity: how many users had taken each item recently, as of a given time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import sort_order

DAY = 86_400e6
"""The microseconds in a day."""
MARKS = 128
"""The most times at which counts are stored."""
_MAX_TABLE_SIZE = 2**24


def span_days(data: Interactions) -> float:
    """Return the days from the log's first event to its last, which is never quite zero."""
    assert data.time is not None
    return max(float(data.time.max()) - float(data.time.min()), 1.0) / DAY


class Trend:
    """Each item's number of users, where a user counts 0.5 ** (days since they last took it / half-life).

    Counts are stored at up to MARKS times, the marks, which cut the log's events into equal shares. The last
    mark is just after the log's end. A time gets the counts of the latest mark that is not after it, and
    those come from strictly earlier events.
    """

    def __init__(self, data: Interactions, half_lives: Sequence[float]) -> None:
        """Count the log's positive events once for each of `half_lives`, which are in days."""
        assert data.time is not None
        self._data, self._half_lives, self._time = data, half_lives, data.time[data.liked]
        self._marked = self._time if len(self._time) else data.time  # a log's only likes may all be held out
        self.end = int(self._marked.max()) + 1
        """The last mark."""

    @cached_property
    def marks(self) -> np.ndarray:
        quantiles = np.quantile(self._marked, np.arange(MARKS - 1) / (MARKS - 1), method="lower")
        return np.unique(np.append(quantiles, self.end))

    @cached_property
    def latest(self) -> np.ndarray:
        """The counts [1, items, half-lives] at the last mark, which most requests ask for."""
        items, times = self._data.last_likes
        days, size = (self.end - times) / DAY, len(self._data.items)
        counts = [np.bincount(items, np.exp2(days / -half_life), size) for half_life in self._half_lives]
        return np.stack(counts, axis=-1, dtype=np.float32)[None]

    @cached_property
    def _factors(self) -> list[tuple[sparse.csr_array, np.ndarray]]:
        """For each half-life, two matrices whose product is the counts, items x marks.

        The first has what each interval adds at its closing mark, and the second decays that to later marks.
        """
        data = self._data
        user, item, time = data.user[data.liked], data.item[data.liked], self._time
        order = np.argsort(time, kind="stable")  # most logs are in this order already
        order = order[sort_order((item.astype(np.int64) * len(data.users) + user)[order])]
        user, item, time = user[order], item[order], time[order]
        is_repeat = (np.diff(user, prepend=-1) == 0) & (np.diff(item, prepend=-1) == 0)
        days_since_previous = np.where(is_repeat, np.diff(time, prepend=time[:1]), np.inf) / DAY
        mark = np.searchsorted(self.marks, time, side="right")
        days_to_mark = (self.marks[mark] - time) / DAY
        days_between_marks = np.abs(self.marks - self.marks[:, None]) / DAY
        factors = []
        for half_life in self._half_lives:  # a repeat tops its pair's decayed weight up to 1 again
            gains = (1 - np.exp2(days_since_previous / -half_life)) * np.exp2(days_to_mark / -half_life)
            by_mark = sparse.csr_array((gains, (item, mark)), (len(data.items), len(self.marks)))
            factors.append((by_mark, np.triu(np.exp2(days_between_marks / -half_life))))
        return factors

    def is_at_end(self, time: np.ndarray | None) -> bool:
        """Return whether all of some times get the last mark, as an unknown time does."""
        return time is None or bool(((time >= self.end) | (time == NO_TIME)).all())

    def marks_at(self, time: np.ndarray | None, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct marks that these times get, and each time's index among them.

        An unknown time gets the last mark. `time` is None if all `rows` times are unknown.
        """
        if time is None:
            return np.array([len(self.marks) - 1]), np.zeros(rows, np.int64)
        marks = np.maximum(np.searchsorted(self.marks, time, side="right") - 1, 0)
        return np.unique(np.where(time == NO_TIME, len(self.marks) - 1, marks), return_inverse=True)

    def counts(self, marks: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """Return float32 counts of shape [marks, items, half-lives]. `items` is None for all items."""
        if len(marks) and marks[0] == len(self.marks) - 1:
            return self.latest if items is None else self.latest[:, items]
        if self._table is None:
            return self._compute_counts(marks, items)
        return self._table[marks] if items is None else self._table[marks[:, None], items]

    def of_pairs(self, time: np.ndarray | None, items: np.ndarray) -> np.ndarray:
        """Return float32 counts of shape [rows, K, half-lives], given a time and K items for each row."""
        marks, rows = self.marks_at(time, len(items))
        if len(marks) and marks[0] < len(self.marks) - 1 and self._table is not None:
            return self._table[marks[rows, None], items]
        distinct, columns = np.unique(items, return_inverse=True)
        return self.counts(marks, distinct)[rows[:, None], columns.reshape(items.shape)]

    @cached_property
    def _table(self) -> np.ndarray | None:
        """The counts at every mark, or None if the catalogue is too large to hold them all."""
        fits = len(self.marks) * len(self._half_lives) * len(self._data.items) <= _MAX_TABLE_SIZE
        return self._compute_counts(np.arange(len(self.marks)), None) if fits else None

    def _compute_counts(self, marks: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        counts = [
            ((gains if items is None else gains[items]) @ decays[:, marks]).T
            for gains, decays in self._factors
        ]
        return np.stack(counts, axis=-1, dtype=np.float32)
