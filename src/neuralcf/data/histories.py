"""`Histories`: a range of `Events` for each row of a query. Every model reads its users' events as one.

An instant is one user's distinct timestamp. Several events can share one, as the items of a basket do.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.feedback import Kind
from neuralcf.data.sorting import BLOCK_ROWS, sort_order

NO_TIME = np.iinfo(np.int64).min
"""Stands for an unknown time."""
NEVER = np.iinfo(np.int64).max
"""The time of something that has not happened."""
NOT_LOGGED = -1
"""The `log_row` of an event that the model has not learned."""

_PER_EVENT = ("item", "time", "kind", "grade", "is_seen", "log_row", "has_time", "rating", "weight")


@dataclass(frozen=True, eq=False)
class Events:
    """Judged events, sorted by owner, time and item. An owner is a user of a log, or a row of a query."""

    starts: np.ndarray
    """The events of owner n are those from `starts[n]` up to `starts[n + 1]`."""
    catalog_size: int
    item: np.ndarray
    time: np.ndarray
    """Microseconds since 1970, or positions in a sequence. In a log with no times, all are 0."""
    kind: np.ndarray
    grade: np.ndarray
    is_seen: np.ndarray
    log_row: np.ndarray
    has_time: np.ndarray | None = None
    """False for an event that came with no time, so that `time` is an estimate. None in a log."""
    rating: np.ndarray | None = None
    weight: np.ndarray | None = None
    _likes: dict[Kind, tuple["Events", np.ndarray | None]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __len__(self) -> int:
        return len(self.item)

    def take(self, positions: np.ndarray, starts: np.ndarray) -> Self:
        """Return the events at some positions or in a mask, which `starts` shares out among owners."""
        arrays: dict[str, Any] = {name: getattr(self, name) for name in _PER_EVENT}
        taken = {name: array[positions] for name, array in arrays.items() if array is not None}
        return replace(self, starts=starts, **taken)

    def resized(self, catalog_size: int) -> Self:
        """Return the same events in a larger catalogue. All that has been derived from them is kept."""
        other = copy(self)
        likes = {
            kind: (other if events is self else events.resized(catalog_size), positions)
            for kind, (events, positions) in self._likes.items()
        }
        vars(other).update(catalog_size=catalog_size, _likes=likes)
        return other

    def likes(self, least_liked: Kind) -> tuple["Events", np.ndarray | None]:
        """Return the events of this kind or a more positive one. Copies within an instant count once.

        The second result maps a position among these events to one among the likes. If all stay, it is None.
        """
        if least_liked not in self._likes:
            self._likes[least_liked] = self._distinct(self.kind >= least_liked)
        return self._likes[least_liked]

    def _distinct(self, chosen: np.ndarray) -> tuple["Events", np.ndarray | None]:
        """Keep the last of each event's copies in a mask, with their mean rating and their summed weight."""
        instant, item = self.instant[chosen], self.item[chosen]
        is_last = np.ones(len(item), bool)
        is_last[:-1] = (instant[1:] != instant[:-1]) | (item[1:] != item[:-1])
        del instant, item
        if (count := np.count_nonzero(is_last)) == len(self):
            return self, None
        is_kept = chosen.copy()
        is_kept[chosen] = is_last
        positions = np.zeros(len(self) + 1, self.log_row.dtype)
        np.cumsum(is_kept, out=positions[1:])
        events, copies = self.take(is_kept, positions[self.starts].astype(np.int64)), positions[:-1][chosen]
        if self.rating is not None:
            sums = np.bincount(copies, np.nan_to_num(self.rating[chosen]), count)
            events = replace(events, rating=(sums / np.bincount(copies, None, count)).astype(np.float32))
        if self.weight is not None:
            events = replace(events, weight=np.bincount(copies, self.weight[chosen], count))
        return events, positions

    @cached_property
    def _starts_instant(self) -> np.ndarray:
        """A mask of the first event of each instant, with one more entry, which is true, at the end."""
        mask = np.ones(len(self) + 1, bool)
        np.not_equal(self.time[1:], self.time[:-1], out=mask[1:-1])
        mask[self.starts] = True
        return mask

    @cached_property
    def instant(self) -> np.ndarray:
        """Each event's instant. They are numbered from 0, through all owners."""
        return np.cumsum(self._starts_instant[:-1], dtype=self.log_row.dtype) - 1

    @cached_property
    def instant_starts(self) -> np.ndarray:
        """The position of each instant's first event, and last the number of events."""
        return np.flatnonzero(self._starts_instant).astype(self.log_row.dtype)

    def instant_bounds(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `instant_first` and `instant_stop` of some events, without building them for all."""
        instants = self.instant[positions]
        return self.instant_starts[instants], self.instant_starts[instants + 1]

    @cached_property
    def instant_first(self) -> np.ndarray:
        """For each event, the position of the first event of its instant."""
        return self.instant_starts[self.instant]

    @cached_property
    def instant_stop(self) -> np.ndarray:
        """For each event, the position just after the last event of its instant."""
        return self.instant_starts[self.instant + 1]

    @property
    def owner(self) -> np.ndarray:
        """Each event's owner."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def previous(self) -> np.ndarray:
        """For each event, the position of its owner's previous event about the same item, or -1."""
        previous = np.full(len(self), -1, self.log_row.dtype)
        cuts = np.searchsorted(self.starts, [*range(0, len(self), BLOCK_ROWS), len(self)])
        for first, stop in pairwise(np.unique(cuts)):  # whole owners, a block at a time
            starts = self.starts[first : stop + 1]
            owners, items = (
                np.repeat(np.arange(stop - first), np.diff(starts)),
                self.item[starts[0] : starts[-1]],
            )
            order = sort_order(owners, items)
            repeats = np.flatnonzero((np.diff(owners) == 0) & (np.diff(items[order]) == 0))
            previous[starts[0] + order[repeats + 1]] = starts[0] + order[repeats]
        return previous

    @cached_property
    def end(self) -> int:
        """The time just after the last event."""
        return int(self.time.max()) + 1 if len(self) else 1

    @cached_property
    def usual_gap(self) -> int:
        """The median time between two consecutive instants of one owner."""
        follows = self._starts_instant.copy()
        follows[self.starts] = False
        gaps = np.diff(self.time)[follows[1:-1]]
        return int(np.median(gaps, overwrite_input=True)) if len(gaps) else 1


@dataclass(frozen=True, eq=False)
class Histories:
    """For each row of a query, its events before the time at which it asks. Get one from `Query.history`.

    The rows are ranges of shared `events`, so the histories of a log's own users copy nothing.
    """

    events: Events
    first: np.ndarray
    """The position of each row's first event."""
    stop: np.ndarray
    """The position just after each row's last event."""
    now: np.ndarray
    """The time at which each row asks."""
    least_liked: Kind = Kind.POSITIVE

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each row's number of events."""
        return self.stop - self.first

    @cached_property
    def likes(self) -> "Histories":
        """The same rows with only the events that a model learns from, and each of those once."""
        events, positions = self.events.likes(self.least_liked)
        if positions is None:
            return self
        first, stop = positions[self.first].astype(np.int64), positions[self.stop].astype(np.int64)
        return replace(self, events=events, first=first, stop=stop)

    def latest(self, most: int | np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the position of each row's latest events, oldest first. By default, of all."""
        counts = self.lengths if most is None else np.minimum(self.lengths, most)
        return np.repeat(np.arange(len(self)), counts), concatenated_ranges(self.stop - counts, counts)

    def of_last(self, values: np.ndarray, default: Any) -> np.ndarray:
        """Return each row's last entry of an array over `events`, or `default` for a row with no events."""
        return np.where(self.lengths > 0, values[self.stop - 1] if len(values) else default, default)

    @property
    def idle(self) -> np.ndarray:
        """The time from each row's last event to `now`, as floats. It is 0 for a row with no events."""
        return self.now.astype(float) - self.of_last(self.events.time, self.now)

    def before(self, time: np.ndarray) -> "Histories":
        """Return the same rows asked at other times, each with its events strictly before that time."""
        low, high, times = self.first.copy(), self.stop.copy(), self.events.time
        rows = np.flatnonzero(self.of_last(times, NO_TIME) >= time)
        while len(rows):  # a binary search in every row at once
            middle = (low[rows] + high[rows]) // 2
            is_earlier = times[middle] < time[rows]
            low[rows[is_earlier]], high[rows[~is_earlier]] = middle[is_earlier] + 1, middle[~is_earlier]
            rows = rows[low[rows] < high[rows]]
        return replace(self, stop=high, now=time)

    def without(self, items: np.ndarray) -> "Histories":
        """Return the same rows, each without its events about one item."""
        rows, positions = self.latest()
        is_kept = self.events.item[positions] != items[rows]
        starts = np.searchsorted(rows[is_kept], np.arange(len(self) + 1))
        events = self.events.take(positions[is_kept], starts)
        return replace(self, events=events, first=starts[:-1], stop=starts[1:])

    def matrix(self, mask: np.ndarray | None = None) -> sparse.csr_array:
        """Return the rows x items matrix of the events in a mask over `events`, or by default of all.

        An entry is 1. With no mask, and events that have weights, it is log2(1 + the pair's summed weight).
        """
        events, (rows, positions) = self.events, self.latest()
        if mask is not None:
            rows, positions = rows[mask[positions]], positions[mask[positions]]
        cells, copies = np.unique(rows * events.catalog_size + events.item[positions], return_inverse=True)
        values = np.ones(len(cells), np.float32)
        if events.weight is not None and mask is None:
            values[:] = np.log2(1 + np.bincount(copies, events.weight[positions], len(cells)))
        starts = np.searchsorted(cells, np.arange(len(self) + 1) * events.catalog_size).astype(np.int32)
        columns = (cells % events.catalog_size).astype(np.int32)
        return sparse.csr_array((values, columns, starts), (len(self), events.catalog_size))

    @property
    def has_new_events(self) -> np.ndarray:
        """A mask of the rows with an event that the model has not learned."""
        counts = np.append(0, np.cumsum(self.events.log_row == NOT_LOGGED))
        return counts[self.stop] > counts[self.first]
