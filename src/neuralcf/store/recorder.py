"""`Recorder`: hold served lists in memory, and write them to the store in batches."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from itertools import islice
from threading import Lock
from typing import Any

from neuralcf.store import credit
from neuralcf.store.rows import ServedList, new_list_id, storable
from neuralcf.store.served import DAY, ServedLists

MOST_WAITING_ITEMS = 2_000_000
"""While the store is down, no more lists are kept once those that wait hold this many items."""
MOST_PLACEMENTS, OTHER_PLACEMENT = 100, "(other)"
"""A process records this many placements in a day, and any further ones under one name."""
_LISTS_AT_ONCE = 2000
_SETTLING_SECONDS = 5
"""By this long after an event, every process has written the lists that came before it."""


class Recorder:
    """Records one process's lists. `add` never waits for the database, and many threads may call it."""

    def __init__(self, lists: ServedLists, get_position: Callable[[], int]) -> None:
        self._lists, self._get_position = lists, get_position
        self._waiting: deque[ServedList] = deque()
        self._waiting_items = 0
        self._adding, self._writing = Lock(), Lock()
        self._placements: tuple[int, set[str]] = 0, set()
        self._unwritten_trial: tuple[str, dict[str, Any], str, int] | None = None
        self._seen_position, self._seen_at, self._settled_position = 0, 0.0, 0
        self.offered = 0
        """The number of items that may be listed now."""
        self.dropped = 0
        """The number of lists for which there was no room."""

    def begin(self, schema: str, trial: str = "", design: Mapping[str, Any] | None = None) -> None:
        """Note that a model with this schema, as JSON, now serves in a trial or outside any."""
        self._unwritten_trial = trial, dict(design or {}), schema, time.time_ns() // 1000

    def add(self, user: str | None, session: str | None, placement: str | None, *rest: Any) -> str:
        """Queue a list, given the fields of a `ServedList` that follow its time. Return its id."""
        now = time.time_ns() // 1000
        with self._adding:
            name = self._placement(placement, now) if placement else ""
            one = ServedList(new_list_id(now), now, storable(user), storable(session), name, *rest)
            if self._waiting_items < MOST_WAITING_ITEMS:
                self._waiting.append(one)
                self._waiting_items += len(one.items) + 1
            else:
                self.dropped += 1
        return one.id

    def _placement(self, name: str, now: int) -> str:
        if self._placements[0] != (day := now // DAY):
            self._placements = day, set()
        if len(known := self._placements[1]) < MOST_PLACEMENTS:
            known.add(name)
        return name if name in known else OTHER_PLACEMENT

    @property
    def lag_seconds(self) -> float:
        """How long the oldest unwritten list has waited."""
        with self._adding:
            return max(time.time() - self._waiting[0].time / 1e6, 0) if self._waiting else 0

    def flush(self) -> None:
        """Write the lists that wait now. If the store fails, they go on waiting."""
        with self._writing:
            if (trial := self._unwritten_trial) is not None:
                self._lists.note_trial(*trial)
                if self._unwritten_trial is trial:
                    self._unwritten_trial = None
            for left in range(len(self._waiting), 0, -_LISTS_AT_ONCE):
                with self._adding:
                    batch = list(islice(self._waiting, min(left, _LISTS_AT_ONCE)))
                self._lists.add(batch, self.offered)
                with self._adding:
                    self._waiting_items -= sum(len(self._waiting.popleft().items) + 1 for _ in batch)

    def tidy(self) -> None:
        """Credit some of the events that have settled, and delete some of the lists that have expired."""
        with self._writing:
            if time.monotonic() - self._seen_at >= _SETTLING_SECONDS:
                self._settled_position, self._seen_position = self._seen_position, self._get_position()
                self._seen_at = time.monotonic()
                self._lists.expire(time.time_ns() // 1000)
            if self._settled_position and not credit.settle(self._lists, self._settled_position):
                self._settled_position = 0

    def times_shown(self, user: str | None, session: str | None) -> Counter[str]:
        """Count how often a visitor was lately shown each item that they did not take."""
        with self._adding:
            unwritten = list(self._waiting)
        now = time.time_ns() // 1000
        return credit.times_shown(self._lists, storable(user), storable(session), now, unwritten)
