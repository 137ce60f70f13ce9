"""`LiveState`: what has happened since a model was trained, as counts that every event changes at once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from neuralcf.data.features.trend import DAY, Trend, span_days
from neuralcf.data.histories import NEVER, NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents, kinds_alone
from neuralcf.data.query import Query
from neuralcf.live.clock import ActivityClock
from neuralcf.live.recorded import RecordedEvents, grown

T = TypeVar("T")

MOST_EVENTS = 1_000_000
"""How many of the latest events are always kept. The oldest go when there are a quarter more."""

_LINK_HALF_LIVES_IN_SPAN = 40
_MOST_DOUBLINGS = 500  # float64 holds 2^1023


class _DecayedCounts:
    """Each item's number of users at several half-lives.

    They are stored as of one time, so none is decayed.
    """

    def __init__(self, counts: np.ndarray, half_lives: Sequence[float], time: int) -> None:
        self._counts, self._time = counts.astype(float), time
        self._half_lives = DAY * np.array(half_lives)[:, None]

    def add(self, items: np.ndarray, times: np.ndarray, signs: np.ndarray | int, now: int, size: int) -> None:
        self._counts = grown(self._counts, size, 0)
        if (now - self._time) / self._half_lives.min() > _MOST_DOUBLINGS:
            self._counts *= np.exp2((self._time - now) / self._half_lives)
            self._time = now
        np.add.at(self._counts.T, items, (signs * np.exp2((times - self._time) / self._half_lives)).T)

    def at(self, now: int, size: int, items: np.ndarray | slice) -> np.ndarray:
        self._counts = grown(self._counts, size, 0)
        counts = self._counts[:, :size][:, items] * np.exp2((self._time - now) / self._half_lives)
        return counts.clip(1e-30).astype(np.float32)


class LiveState:
    """The events after a log, with every item's popularity, trend, age and links as of the latest of them.

    Training feeds a log's held-out rows through one of these, as a server does its clicks. It depends on
    which events it has, and not on when they arrived. Only one thread may use it at a time.

    Args:
        log: The log that a model has learned, as its scorer reads it.
    """

    def __init__(self, log: Interactions) -> None:
        self.log, self.clock, self.size = log, ActivityClock(log), len(log.items)
        self.span_days = span_days(log) if log.has_dates else np.inf
        self._first_times = np.full(self.size, NEVER)
        self._cache: dict[Hashable, Any] = {}
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.recorded = RecordedEvents(self.span_days * DAY / _LINK_HALF_LIVES_IN_SPAN)
        self._users = np.zeros(0, np.int64)
        self._trends: dict[tuple[float, ...], _DecayedCounts] = {}
        self.clock.reset()
        self.grow(self.size)

    def grow(self, size: int) -> None:
        """Extend the catalogue to this size. The new items have no events yet."""
        self.size, self._cache = size, {}
        self._users, self._first_times = grown(self._users, size, 0), grown(self._first_times, size, NEVER)
        self.recorded.grow(size)

    def publish(self, items: np.ndarray, times: np.ndarray | None = None) -> None:
        """Start the age of some items now, or at their earlier real times, unless they were seen before."""
        start = self.clock.latest if times is None else np.minimum(times, self.clock.latest)
        self._first_times[items], self._cache = np.minimum(self._first_times[items], start), {}

    def record(self, owners: np.ndarray, items: np.ndarray, details: Mapping[str, np.ndarray]) -> None:
        """Add events, given their owners, their items, and details as in `NewEvents` that include times."""
        if (np.diff(details["time"]) < 0).any():
            order = np.argsort(details["time"], kind="stable")
            owners, items, details = (
                owners[order],
                items[order],
                {name: one[order] for name, one in details.items()},
            )
        is_counted = kinds_alone(self.log, details) >= self.log.least_liked
        np.minimum.at(self._first_times, items, details["time"])
        self._add(owners, items, is_counted, details)
        if self.recorded.size > 1.25 * MOST_EVENTS:
            is_kept = np.zeros(self.recorded.size, bool)
            is_kept[np.argsort(self.recorded["time"], kind="stable")[-MOST_EVENTS:]] = True
            self._keep(is_kept)

    def _add(
        self, owners: np.ndarray, items: np.ndarray, is_counted: np.ndarray, details: Mapping[str, np.ndarray]
    ) -> None:
        recorded, self._cache = self.recorded, {}
        self._advance(details["time"])
        latest, replaced = recorded.add(owners, items, is_counted, details)
        np.add.at(self._users, recorded["item"][latest[replaced < 0]], 1)
        changed = np.append(latest, replaced[replaced >= 0])
        self._count(self._trends.values(), changed, np.where(np.arange(len(changed)) < len(latest), 1, -1))

    def _advance(self, times: np.ndarray) -> None:
        """Tell the clock of new events. One that breaks a silence moves the later events in the trends."""
        if (first := self.clock.first_moved_by(times)) is None:
            self.clock.advance(times)
            return
        moved = np.flatnonzero(self.recorded["time"] >= first)
        moved = moved[self.recorded["is_latest"][moved]]
        self._count(self._trends.values(), moved, -1)
        self.clock.advance(times)
        self._count(self._trends.values(), moved, 1)

    def _count(self, trends: Iterable[_DecayedCounts], events: np.ndarray, signs: np.ndarray | int) -> None:
        items, times = self.recorded["item"][events], self.clock.model_times(self.recorded["time"][events])
        for counts in trends:
            counts.add(items, times, signs, self.clock.now, self.size)

    def forget(self, owners: np.ndarray) -> None:
        """Take some owners' events out, as if they had never been recorded."""
        if (is_theirs := np.isin(self.recorded["owner"], owners)).any():
            self._keep(~is_theirs)

    def _keep(self, mask: np.ndarray) -> None:
        old, kept = self.recorded, np.flatnonzero(mask)
        kept = kept[np.argsort(old["time"][kept], kind="stable")]
        self._start_afresh()
        self._add(old["owner"][kept], old["item"][kept], old["is_counted"][kept], old.details(kept))

    # Reading

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return something that follows from this state, computing it once after each change."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @property
    def popularity(self) -> np.ndarray:
        """Each item's number of users in the log, plus its number among the recorded events."""
        return self.popularity_of(slice(None))

    def popularity_of(self, items: np.ndarray | slice) -> np.ndarray:
        """Return `popularity` for some items."""
        return self._users[: self.size][items] + self._logged(self.log.popularity, items, 0)

    def _logged(self, values: np.ndarray, items: np.ndarray | slice, missing: int) -> np.ndarray:
        """Return some items' entries in an array over the log's catalogue, and `missing` for later items."""
        if isinstance(items, slice):
            return np.append(values, np.full(self.size - len(values), missing, values.dtype))[items]
        return np.where(items < len(values), values.take(items, mode="clip"), missing)

    @property
    def first_times(self) -> np.ndarray:
        """The real time at which each item was first recorded or published, or NEVER."""
        return self._first_times[: self.size]

    @property
    def first_likes(self) -> np.ndarray:
        """The model's time of each item's first like in the log, or else of `first_times`, or NEVER."""
        return self.first_likes_of(slice(None))

    def first_likes_of(self, items: np.ndarray | slice) -> np.ndarray:
        """Return `first_likes` for some items."""
        logged, recorded = self._logged(self.log.first_likes, items, NEVER), self.first_times[items]
        return np.where((logged == NEVER) & (recorded != NEVER), self.clock.model_times(recorded), logged)

    def trend(self, half_lives: tuple[float, ...], items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the decayed counts [half-lives, items] as of the last event, as `Trend` defines them."""
        if half_lives not in self._trends:
            logged = Trend(self.log, half_lives)
            counts = self._trends[half_lives] = _DecayedCounts(logged.latest[0].T, half_lives, logged.end - 1)
            self._count([counts], np.flatnonzero(self.recorded["is_latest"]), 1)
        return self._trends[half_lives].at(self.clock.now, self.size, items)

    def present(self, query: Query, recorded: NewEvents) -> Query:
        """Return a query with each row's recorded events before its own new ones, and its times on the clock.

        A row with no time asks just after the last event.
        """
        events = recorded if query.new_events is None else recorded.followed_by(query.new_events)
        if not self.log.has_dates:
            return replace(query, new_events=events if len(events.items) else None)
        rows, times, count = events.rows, events.detail("time"), len(query)
        latest = np.full(count, self.clock.latest)
        np.maximum.at(latest, rows, times)
        asked = latest + 1 if query.time is None else np.where(query.time == NO_TIME, latest + 1, query.time)
        times = self.clock.request_times(np.append(asked, times), np.append(np.arange(count), rows), count)
        events = replace(events, details={**events.details, "time": times[count:]})
        return replace(query, time=times[:count], new_events=events if len(events.items) else None)
