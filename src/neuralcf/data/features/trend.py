"""How much each item had been taken lately, as of a given time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME

DAY = 86_400e6
MARKS = 128
_TABLE_NUMBERS = 2**24


def span_days(data: Interactions) -> float:
    assert data.time is not None
    return max(float(data.time.max()) - float(data.time.min()), 1.0) / DAY


class Trend:
    """An item's number of users, each counting for less the longer ago they last took it.

    Counts are kept at up to MARKS times that cut the log into equal shares, the last just after its end. A
    time gets those of the latest mark not after it, which come from strictly earlier events.
    """

    def __init__(self, data: Interactions, half_lives: Sequence[float]) -> None:
        """`half_lives` are in days."""
        assert data.time is not None
        user, item, time = data.user[data.liked], data.item[data.liked], data.time[data.liked]
        inner = np.quantile(time, np.arange(MARKS - 1) / (MARKS - 1), method="lower")
        self.marks = np.unique(np.append(inner, time.max() + 1))
        order = np.lexsort((time, item.astype(np.int64) * len(data.users) + user))
        user, item, time = user[order], item[order], time[order]
        is_repeat = (np.diff(user, prepend=-1) == 0) & (np.diff(item, prepend=-1) == 0)
        since = np.where(is_repeat, np.diff(time, prepend=time[0]), np.inf) / DAY
        mark = np.searchsorted(self.marks, time, side="right")
        waits, between = (self.marks[mark] - time) / DAY, (self.marks - self.marks[:, None]) / DAY
        self._gains, self._decays = [], []
        for half_life in half_lives:  # a repeat tops its pair's share up to 1 again
            gains = (1 - 0.5 ** (since / half_life)) * 0.5 ** (waits / half_life)
            self._gains.append(sparse.csr_array((gains, (item, mark)), (len(data.items), len(self.marks))))
            self._decays.append(np.triu(0.5 ** (np.abs(between) / half_life)))

    def only(self, speed: int) -> Self:
        """The same for one of the half-lives alone."""
        if len(self._gains) == 1:
            return self
        one = object.__new__(type(self))
        one.marks, one._gains, one._decays = self.marks, [self._gains[speed]], [self._decays[speed]]
        return one

    def marks_at(self, time: np.ndarray | None, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct marks that these times get, and each one's place among them."""
        if time is None:
            return np.array([len(self.marks) - 1]), np.zeros(rows, np.int64)
        marks = np.maximum(np.searchsorted(self.marks, time, side="right") - 1, 0)
        return np.unique(np.where(time == NO_TIME, len(self.marks) - 1, marks), return_inverse=True)

    def counts(self, marks: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """float32 [marks, items, half-lives]"""
        if len(marks) and marks[0] == len(self.marks) - 1:
            return self._latest if items is None else self._latest[:, items]
        if self._table is None:
            return self._counts(marks, items)
        return self._table[marks] if items is None else self._table[marks[:, None], items]

    def of_pairs(self, time: np.ndarray | None, items: np.ndarray) -> np.ndarray:
        """float32 [rows, K, half-lives], for a row of items at each time."""
        marks, rows = self.marks_at(time, len(items))
        distinct, columns = np.unique(items, return_inverse=True)
        return self.counts(marks, distinct)[rows[:, None], columns.reshape(items.shape)]

    @cached_property
    def _latest(self) -> np.ndarray:
        return self._counts(np.array([len(self.marks) - 1]), None)

    @cached_property
    def _table(self) -> np.ndarray | None:
        """Every count at every mark, unless the catalogue is too large for that."""
        fits = len(self.marks) * len(self._gains) * self._gains[0].shape[0] <= _TABLE_NUMBERS
        return self._counts(np.arange(len(self.marks)), None) if fits else None

    def _counts(self, marks: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        parts = zip(self._gains, self._decays, strict=True)
        counts = [
            ((gains if items is None else gains[items]) @ decays[:, marks]).T for gains, decays in parts
        ]
        return np.stack(counts, axis=-1, dtype=np.float32)
