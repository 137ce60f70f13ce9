"""What each user had done strictly before a given time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.kernels import repeats

_EVER = -(2**62)


class Spans(NamedTuple):
    """For each request, the stretch of `History`'s events that are its user's and came before its time."""

    first: np.ndarray
    stop: np.ndarray
    time: np.ndarray


def _latest(stop: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The positions of so many events before each stop, in a row."""
    return np.arange(counts.sum()) + np.repeat(stop - np.cumsum(counts), counts)


class History:
    """The liked events in order of user, time and item. The order of the log's rows leaves no trace."""

    def __init__(self, data: Interactions, values: np.ndarray | None = None) -> None:
        """Copies of an event count once. `values`, one for each event of the log, are averaged over them."""
        assert data.time is not None
        values = np.zeros(len(data), np.float32) if values is None else values
        liked = data.liked
        self._index(data.user[liked], data.item[liked], data.time[liked], values[liked], data.shape)

    def _index(
        self, user: np.ndarray, item: np.ndarray, time: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> None:
        # One event of nobody's comes last, so that an empty span still points at something.
        user, item, values = (
            np.append(user, shape[0]),
            np.append(item, np.int32(0)),
            np.append(values, np.float32(0)),
        )
        time = np.append(time, time[:1] if len(time) else 0)
        self.instants, rank = np.unique(time, return_inverse=True)
        keys = user.astype(np.int64) * (len(self.instants) + 1) + rank
        order = np.lexsort((item, keys))
        keys, item = keys[order], item[order].astype(np.int32)
        firsts = np.flatnonzero((np.diff(keys, prepend=-1) != 0) | (np.diff(item, prepend=-1) != 0))
        self.keys, self.item, self.time = keys[firsts], item[firsts], time[order[firsts]]
        self.values = np.add.reduceat(values[order], firsts) / np.diff(firsts, append=len(order))
        self.instant_first = np.searchsorted(self.keys, self.keys)
        self.instant_stop = np.searchsorted(self.keys, self.keys, side="right")
        self.starts = np.searchsorted(self.keys, np.arange(shape[0]) * (len(self.instants) + 1))
        self.catalogue = shape[1]

    def before(self, users: np.ndarray, time: np.ndarray) -> Spans:
        own = users.astype(np.int64) * (len(self.instants) + 1) + np.searchsorted(self.instants, time)
        return Spans(np.where(users < 0, 0, self.starts[users]), np.searchsorted(self.keys, own), time)

    @cached_property
    def usual_gap(self) -> int:
        """The median time between two of a user's instants."""
        gaps = np.diff(self.time)[np.diff(self.keys // (len(self.instants) + 1)) == 0]
        return int(np.median(gaps[gaps > 0])) if gaps.any() else 1

    def changed(
        self, spans: Spans, fresh: sparse.csr_array | None, without: np.ndarray | None
    ) -> tuple["History", Spans]:
        """A history with one user for each span, who lacks an item or has taken more.

        Fresh events have an order but no times. They are put one after another, a usual gap before the
        span's time, or straight after the user's last event if that is later.
        """
        counts = np.minimum(spans.stop - spans.first, repeats.MOST_EVENTS)
        owner, events = np.repeat(np.arange(len(counts)), counts), _latest(spans.stop, counts)
        item, time, values, now = self.item[events], self.time[events], self.values[events], spans.time
        if fresh is not None and fresh.nnz:
            since = np.maximum(now - self.usual_gap, np.where(counts > 0, self.time[spans.stop - 1], _EVER))
            rows = np.repeat(np.arange(len(counts)), np.diff(fresh.indptr))
            owner, item = np.append(owner, rows), np.append(item, fresh.indices)
            time, values = np.append(time, since[rows] + fresh.data), np.append(values, np.zeros(fresh.nnz))
            now = np.maximum(now, since + fresh.data.max() + 1)
        kept = slice(None) if without is None else item != without[owner]
        other = object.__new__(History)
        other._index(owner[kept], item[kept], time[kept], values[kept], (len(counts), self.catalogue))
        return other, other.before(np.arange(len(counts)), now)

    def recent(self, spans: Spans, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Up to `length` latest events of each span: how many, which, and how many events ago each was.

        The events of one instant are equally long ago. An instant is taken whole or not at all, unless the
        latest alone has more than `length` events.
        """
        oldest = np.maximum(spans.first, spans.stop - length)
        is_cut = (
            (oldest < spans.stop)
            & (self.instant_first[oldest] < oldest)
            & (self.instant_stop[oldest] < spans.stop)
        )
        counts = spans.stop - np.where(is_cut, self.instant_stop[oldest], oldest)
        events = _latest(spans.stop, counts)
        middles = (self.instant_first[events] + self.instant_stop[events] + 1) / 2
        return counts, events, np.minimum(np.repeat(spans.stop, counts) - middles, length).astype(np.float32)

    def seconds_idle(self, spans: Spans) -> np.ndarray:
        """How long before its time each span's last event was; 0 for an empty span."""
        return np.where(spans.stop > spans.first, spans.time / 1e6 - self.time[spans.stop - 1] / 1e6, 0)

    def repeats(self, spans: Spans, items: np.ndarray) -> np.ndarray:
        """For each span and item, a code of how often and how lately: see `kernels.repeats`.

        `items` has one row for all spans, or a row for each.
        """
        codes = np.zeros((len(spans.stop), items.shape[1]), np.int32)
        repeats.encode(
            *spans, self.item, self.time, np.ascontiguousarray(items, np.int64), self.catalogue, codes
        )
        return codes
