"""Time-decayed popularity: how many users had taken each item recently, as of a given time."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import blocks, position_type, sort_order

DAY = 86_400e6
"""The microseconds in a day."""
MARKS = 128
"""The most times at which counts are stored."""


def span_days(data: Interactions) -> float:
    """Return the days from the log's first event to its last, which is never quite zero."""
    assert data.time is not None
    return max(float(data.time.max()) - float(data.time.min()), 1.0) / DAY


class Changes(NamedTuple):
    """Each item's counts at the marks just after its events. Until its next such mark, they only decay."""

    starts: np.ndarray
    """Item i's entries are those from `starts[i]` up to `starts[i + 1]`."""
    keys: np.ndarray
    """Each entry's item times the number of marks, plus its mark. They are in order."""
    counts: np.ndarray
    """[entries, half-lives]. One more row, of zeros, is for an item that has had no event yet."""
    decays: np.ndarray
    """[marks, marks, half-lives]: what is left at the first mark of a count at the second."""


class Trend:
    """Each item's number of users, where a user counts 0.5 ** (days since they last took it / half-life).

    Counts are stored at up to MARKS times, the marks, which cut the log's events into equal shares. The last
    mark is just after the log's end. A time gets the counts of the latest mark that is not after it, and
    those come from strictly earlier events.
    """

    def __init__(self, data: Interactions, half_lives: Sequence[float]) -> None:
        """Count the log's positive events once for each of `half_lives`, which are in days."""
        assert data.time is not None
        self._data, self._half_lives = data, DAY * np.array(half_lives, float)
        self.end = int(self._marked.max()) + 1
        """The last mark."""
        self._part_of: tuple[Trend, slice] | None = None

    @property
    def _marked(self) -> np.ndarray:
        """The times of the likes, or of all events if there is none: a log's only likes may be held out."""
        assert self._data.time is not None
        return liked if len(liked := self._data.time[self._data.liked]) else self._data.time

    def only(self, number: int) -> "Trend":
        """Return the trend at one of the half-lives. It shares the work of counting with this one."""
        other, own = Trend(self._data, [self._half_lives[number] / DAY]), slice(number, number + 1)
        vars(other).update(marks=self.marks, latest=self.latest[..., own], _part_of=(self, own))
        return other

    @cached_property
    def marks(self) -> np.ndarray:
        times = np.sort(self._marked)
        return np.unique(np.append(times[np.arange(MARKS - 1) * (len(times) - 1) // (MARKS - 1)], self.end))

    @cached_property
    def latest(self) -> np.ndarray:
        """The counts [1, items, half-lives] at the last mark, which most requests ask for."""
        likes = self._data.likes_by_user
        is_last = np.ones(len(likes) + 1, bool)
        is_last[likes.previous] = False
        counts = np.zeros((len(self._half_lives), len(self._data.items)))
        for block in blocks(len(likes)):
            items, ages = likes.item[block][is_last[block]], likes.time[block][is_last[block]] - self.end
            for own, half_life in zip(counts, self._half_lives, strict=True):
                np.add.at(own, items, np.exp2(ages / half_life))
        return np.ascontiguousarray(counts.T, np.float32)[None]

    @cached_property
    def changes(self) -> Changes:
        """The counts at every mark, in at most one entry for each like."""
        if self._part_of is not None:
            whole, own = self._part_of
            starts, keys, counts, decays = whole.changes
            return Changes(starts, keys, counts[:, own].copy(), decays[..., own].copy())
        keys, counts = self._gains()
        marks = len(self.marks)
        starts = np.searchsorted(keys, np.arange(len(self._data.items) + 1, dtype=keys.dtype) * marks)
        decays = np.exp2(-np.abs(self.marks - self.marks[:, None])[..., None] / self._half_lives)
        entries, stops = starts[:-1] + 1, starts[1:]
        while (has_more := entries < stops).any():  # carry each item's counts on to its next entry
            entries, stops = entries[has_more], stops[has_more]
            counts[entries] += counts[entries - 1] * decays[keys[entries] % marks, keys[entries - 1] % marks]
            entries += 1
        return Changes(starts, keys, counts, decays.astype(np.float32))

    def _gains(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys of `changes`, and what the likes since the mark before add to each entry."""
        likes, marks = self._data.likes_by_user, len(self.marks)
        keys = likes.item.astype(position_type((len(self._data.items) + 1) * marks)) * marks
        for block in blocks(len(likes)):
            keys[block] += np.searchsorted(self.marks, likes.time[block], side="right")
        order = sort_order(keys).astype(likes.log_row.dtype)
        keys.sort()
        is_first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        gains, entry = np.zeros((np.count_nonzero(is_first) + 1, len(self._half_lives)), np.float32), -1
        for block in blocks(len(likes)):
            times, previous = likes.time[order[block]], likes.previous[order[block]]
            weights = np.exp2((times - self.marks[keys[block] % marks]) / self._half_lives[:, None])
            repeats = np.flatnonzero(previous >= 0)  # a repeat tops its pair's decayed weight up to 1 again
            waits = times[repeats] - likes.time[previous[repeats]]
            weights[:, repeats] *= 1 - np.exp2(-waits / self._half_lives[:, None])
            firsts = np.append(0, 1 + np.flatnonzero(is_first[block][1:]))
            entry += int(is_first[block.start])
            gains[entry : entry + len(firsts)] += np.add.reduceat(weights, firsts, axis=1).T
            entry += len(firsts) - 1
        return keys[is_first], gains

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
        items = np.arange(len(self._data.items)) if items is None else items
        return self._looked_up(marks[:, None], items)

    def of_pairs(self, time: np.ndarray | None, items: np.ndarray) -> np.ndarray:
        """Return float32 counts of shape [rows, K, half-lives], given a time and K items for each row."""
        if self.is_at_end(time):
            return self.latest[0, items]
        marks, rows = self.marks_at(time, len(items))
        return self._looked_up(marks[rows, None], items)

    def _looked_up(self, marks: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the counts [..., half-lives] at some marks of some items, which are broadcast together."""
        (starts, keys, counts, decays), count = self.changes, len(self.marks)
        entries = (
            np.searchsorted(keys, (items * np.int64(count) + marks).astype(keys.dtype), side="right") - 1
        )
        found = counts.take(np.where(entries < starts[items], -1, entries), axis=0)
        if len(keys):
            found *= decays.reshape(count * count, -1).take(marks * count + keys[entries] % count, axis=0)
        return found
