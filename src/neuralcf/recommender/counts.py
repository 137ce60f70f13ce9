"""Count the people behind a reason, from the events of the few items that the reason names."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse

from neuralcf.data.feedback import Kind
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.verbs import Verbs, verbs_of

_WINDOW_DAYS = np.array([2, 7, 30, 365])
_WINDOWS_IN_SPAN = 40
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class ItemEvents(NamedTuple):
    """All the events about one item."""

    person: np.ndarray
    """A number for each event's user or guest. A user of the model's log has their index there."""
    time: np.ndarray
    """Microseconds since 1970. They mean nothing in a log with no dates."""
    kind: np.ndarray
    rating: np.ndarray
    """NaN for an event with no rating."""

    def counted(self, likes_only: bool) -> np.ndarray:
        """Return a mask of the likes, or of all the events of those who have a rating or a valid event.

        So a view counts though a later return has overruled it, and an order that was cancelled does not.
        """
        if likes_only:
            return self.kind == Kind.POSITIVE
        return np.isin(self.person, self.person[(self.kind > Kind.VOID) | ~np.isnan(self.rating)])


class Window(NamedTuple):
    """The whole days, in the log's time zone, that count as recent."""

    days: int
    last_day: date
    start: int
    stop: int
    """The time just after the last event that counts."""


class Counts:
    """Counts the people who took an item in a model's log. Each counts once, however often they took it.

    The log is indexed by item once for each model. After that, a count reads only its own items' events.

    Args:
        model: The model as it was trained.
        at: The time that the request asks about, if it gives one.
        hidden_users: The indices of the users who have been deleted, and are not counted.
    """

    def __init__(self, model: FittedModel, at: int | None, hidden_users: np.ndarray) -> None:
        self.data, self._model, self._at, self._hidden_users = model.data, model, at, hidden_users
        self._events: dict[int, ItemEvents] = {}
        self._people_of: dict[tuple[int, bool], np.ndarray] = {}

    @property
    def verbs(self) -> Verbs:
        """The verbs of the events that are counted."""
        return self._model.cached("verbs", lambda: verbs_of(self.data))

    @property
    def has_guests(self) -> bool:
        """Whether some of those who are counted are sessions, and not known to be distinct people."""
        data = self.data
        return data.schema.sessions_are_users or self._model.cached(
            "guests", lambda: bool(data.is_guest.any())
        )

    @property
    def last_time(self) -> int:
        """The time at which recent events end: the request's, or that of the last event if it is earlier."""
        assert self.data.usual_span is not None
        last = self.data.usual_span[1]
        return last if self._at is None else min(self._at - 1, last)

    def people(self, item: int, likes_only: bool = True) -> np.ndarray:
        """Return the sorted numbers of the people who liked an item, or who have any event about it."""
        if (item, likes_only) not in self._people_of:
            events = self.events(item)
            self._people_of[item, likes_only] = _distinct(events.person[events.counted(likes_only)])
        return self._people_of[item, likes_only]

    def shared(self, item: int, other: int, likes_only: bool = True) -> int:
        """Return how many of the `people` of one item are also those of another."""
        return int(np.isin(self.people(item, likes_only), self.people(other, likes_only)).sum())

    def recent(self, item: int, likes_only: bool = True) -> int:
        """Return how many of the `people` of an item had such an event within the `window`."""
        assert self.window is not None
        events = self.events(item)
        is_recent = (events.time >= self.window.start) & (events.time < self.window.stop)
        return len(_distinct(events.person[is_recent & events.counted(likes_only)]))

    def first_day(self, item: int, likes_only: bool = True) -> date | None:
        """Return the day of an item's first like or event, or None if it has none or there are no dates."""
        events = self.events(item)
        times = events.time[events.counted(likes_only)]
        return self._day(times.min()) if len(times) and self.data.has_dates else None

    @cached_property
    def window(self) -> Window | None:
        """The last days, or None in a log with no dates. A longer log has a longer window."""
        if (span := self.data.usual_span) is None:
            return None
        ideal = max((span[1] - span[0]) * _MICROSECOND / timedelta(days=_WINDOWS_IN_SPAN), 1)
        days, last_day = (
            int(_WINDOW_DAYS[np.abs(np.log(_WINDOW_DAYS / ideal)).argmin()]),
            self._day(self.last_time),
        )
        start = datetime.combine(last_day - timedelta(days=days - 1), time(), self._zone)
        return Window(days, last_day, (start - _EPOCH) // _MICROSECOND, self.last_time + 1)

    def events(self, item: int) -> ItemEvents:
        """Return an item's events."""
        if item not in self._events:
            self._events[item] = self._read(item, self._log_rows(item))
        return self._events[item]

    def _read(self, item: int, rows: np.ndarray) -> ItemEvents:
        """Return an item's events, given its rows of the log."""
        data = self.data
        return ItemEvents(
            data.user[rows],
            np.zeros(len(rows), np.int64) if data.time is None else data.time[rows],
            data.feedback.kind[rows],
            np.full(len(rows), np.nan) if data.rating is None else data.rating[rows],
        )

    def _log_rows(self, item: int) -> np.ndarray:
        if item >= len(self.data.items):  # it came after the model was trained
            return np.empty(0, int)
        index = self._model.cached("rows by item", self._rows_by_item)
        rows = index.indices[index.indptr[item] : index.indptr[item + 1]]
        return rows[~np.isin(self.data.user[rows], self._hidden_users)]

    def _rows_by_item(self) -> sparse.csr_array:
        """Return the items x events matrix that marks each item's events. SciPy builds it with no sort."""
        data = self.data
        cells = data.item, np.arange(len(data), dtype=np.int32 if len(data) < 2**31 else np.int64)
        return sparse.csr_array((np.ones(len(data), bool), cells), (len(data.items), len(data)))

    @property
    def _zone(self) -> tzinfo:
        name = self.data.schema.timezone
        return UTC if name == "UTC" else ZoneInfo(name)

    def _day(self, microseconds: int) -> date:
        return (_EPOCH + int(microseconds) * _MICROSECOND).astimezone(self._zone).date()


def _distinct(numbers: np.ndarray) -> np.ndarray:
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) != 0]
