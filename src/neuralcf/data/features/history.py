"""Each user's sequence of items, as it stood strictly before a given time."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import sort_order
from neuralcf.kernels import repeats

_DISTANT_PAST = -(2**62)


class Spans(NamedTuple):
    """For each request, the range of a `History`'s events that are its user's and precede its time."""

    first: np.ndarray
    """The position of the user's first event."""
    stop: np.ndarray
    """The position just after the user's last event before `time`."""
    time: np.ndarray
    """The time of the request, in microseconds since 1970 UTC."""


def _last_positions(stop: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the `counts[i]` positions before each `stop[i]`, concatenated."""
    return np.arange(counts.sum()) + np.repeat(stop - np.cumsum(counts), counts)


class History:
    """A log's positive events, sorted by user, time and item. The order of the log's rows leaves no trace.

    An instant is a distinct timestamp. Several events can share one, as the items of a basket do.
    """

    def __init__(self, data: Interactions, values: np.ndarray | None = None) -> None:
        """Index a log. Copies of an event count once, and `values` (one per event) is averaged over them."""
        assert data.time is not None
        values = np.zeros(len(data), np.float32) if values is None else values
        liked = data.liked
        self._build_index(data.user[liked], data.item[liked], data.time[liked], values[liked], data.shape)

    def _build_index(
        self, user: np.ndarray, item: np.ndarray, time: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> None:
        """Sort and deduplicate the events, and build the arrays that find a user's events by time."""
        # A sentinel event that belongs to no user comes last, so that an empty span still points at one.
        user = np.append(user, shape[0])
        item = np.append(item, np.int32(0))
        values = np.append(values, np.float32(0))
        time = np.append(time, time[:1] if len(time) else 0)
        self.instants, rank = np.unique(time, return_inverse=True)
        # One integer key orders the events by user and then by time, so one binary search finds both.
        keys = user.astype(np.int64) * (len(self.instants) + 1) + rank
        order = sort_order(keys, item)
        keys, item = keys[order], item[order].astype(np.int32)
        first_copies = np.flatnonzero((np.diff(keys, prepend=-1) != 0) | (np.diff(item, prepend=-1) != 0))
        self.keys = keys[first_copies]
        self.item = item[first_copies]
        self.time = time[order[first_copies]]
        self.values = np.add.reduceat(values[order], first_copies) / np.diff(first_copies, append=len(order))
        # For each event, the range of its user's events that share its timestamp.
        bounds = np.flatnonzero(np.diff(self.keys, prepend=-1, append=-1))
        self.instant_first = np.repeat(bounds[:-1], np.diff(bounds))
        self.instant_stop = np.repeat(bounds[1:], np.diff(bounds))
        self.starts = np.searchsorted(self.keys, np.arange(shape[0]) * (len(self.instants) + 1))
        self.catalogue = shape[1]

    def before(self, users: np.ndarray, time: np.ndarray) -> Spans:
        """Return the span of each user's events strictly before their time. A cold user's span is empty."""
        keys = users.astype(np.int64) * (len(self.instants) + 1) + np.searchsorted(self.instants, time)
        return Spans(np.where(users < 0, 0, self.starts[users]), np.searchsorted(self.keys, keys), time)

    @cached_property
    def median_gap(self) -> int:
        """The median number of microseconds between two consecutive instants of one user."""
        gaps = np.diff(self.time)[np.diff(self.keys // (len(self.instants) + 1)) == 0]
        return int(np.median(gaps[gaps > 0])) if gaps.any() else 1

    def edited(
        self, spans: Spans, fresh: sparse.csr_array | None, without: np.ndarray | None
    ) -> tuple["History", Spans]:
        """Return a history in which each span is a user of its own, with events added or an item removed.

        `fresh` has a row of items to add for each span, whose entries give their order from 1. They have no
        times, so they are put one after another, starting `median_gap` before the span's time, or straight
        after the user's last event if that is later. `without` has an item to remove for each span.

        The second result holds the requests' spans in the new history.
        """
        counts = np.minimum(spans.stop - spans.first, repeats.MAX_EVENTS)
        span_of_event = np.repeat(np.arange(len(counts)), counts)
        events = _last_positions(spans.stop, counts)
        item, time, values = self.item[events], self.time[events], self.values[events]
        now = spans.time
        if fresh is not None and fresh.nnz:
            last_time = np.where(counts > 0, self.time[spans.stop - 1], _DISTANT_PAST)
            start_time = np.maximum(now - self.median_gap, last_time)
            rows = np.repeat(np.arange(len(counts)), np.diff(fresh.indptr))
            span_of_event, item = np.append(span_of_event, rows), np.append(item, fresh.indices)
            time, values = (
                np.append(time, start_time[rows] + fresh.data),
                np.append(values, np.zeros(fresh.nnz)),
            )
            now = np.maximum(now, start_time + fresh.data.max() + 1)
        mask = slice(None) if without is None else item != without[span_of_event]
        other = object.__new__(History)
        other._build_index(
            span_of_event[mask], item[mask], time[mask], values[mask], (len(counts), self.catalogue)
        )
        return other, other.before(np.arange(len(counts)), now)

    def recent(self, spans: Spans, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Select up to `length` of the latest events of each span.

        Return the number selected for each span, their positions, and how many events ago each was. The
        events of one instant are equally long ago. An instant is taken whole or not at all, unless the latest
        alone has more than `length` events.
        """
        counts = self.recent_counts(spans, length)
        events = _last_positions(spans.stop, counts)
        middles = (self.instant_first[events] + self.instant_stop[events] + 1) / 2
        return counts, events, np.minimum(np.repeat(spans.stop, counts) - middles, length).astype(np.float32)

    def recent_counts(self, spans: Spans, length: int) -> np.ndarray:
        """Return the number of events that `recent` selects from each span."""
        oldest = np.maximum(spans.first, spans.stop - length)
        is_cut = (
            (oldest < spans.stop)
            & (self.instant_first[oldest] < oldest)
            & (self.instant_stop[oldest] < spans.stop)
        )
        return spans.stop - np.where(is_cut, self.instant_stop[oldest], oldest)

    def seconds_idle(self, spans: Spans) -> np.ndarray:
        """Return the seconds from each span's last event to its time, or 0 for an empty span."""
        return np.where(spans.stop > spans.first, spans.time / 1e6 - self.time[spans.stop - 1] / 1e6, 0)

    def repeats(self, spans: Spans, items: np.ndarray) -> np.ndarray:
        """Return a code for how often and how recently each item occurs in each span: see `kernels.repeats`.

        `items` has one row for all spans, or a row for each.
        """
        codes = np.zeros((len(spans.stop), items.shape[1]), np.int32)
        repeats.encode(
            *spans, self.item, self.time, np.ascontiguousarray(items, np.int64), self.catalogue, codes
        )
        return codes


_shared: WeakKeyDictionary[Interactions, History] = WeakKeyDictionary()


def shared_history(data: Interactions) -> History:
    """Return a log's history with no values. It is built once, and kept for as long as the log is."""
    if data not in _shared:
        _shared[data] = History(data)
    return _shared[data]
