"""`Follower`: a model's live memory, kept in step with a store that others write to as well."""

from collections import Counter
from collections.abc import Iterable, Sequence
from threading import Lock, RLock
from typing import Any

import numpy as np

from neuralcf.core.errors import counted, warn
from neuralcf.core.report import Forgotten
from neuralcf.data.interactions import Interactions
from neuralcf.live.state import MOST_EVENTS
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.forgetting import forgotten_users
from neuralcf.recommender.live.events import BadEvent
from neuralcf.recommender.live.marks import attach, delete_user, deletions_learned
from neuralcf.recommender.live.memory import LiveMemory
from neuralcf.recommender.live.stored import (
    Cells,
    checked_id,
    item_tables,
    stored_batch,
    stored_events,
    stored_items,
)
from neuralcf.store.rows import EARLIEST, StoredEvent, StoredItem, digest
from neuralcf.store.store import Store

MOST_NEW_ITEMS_OF_VISITOR = 1000
"""How many unknown items one visitor's events may bring, so that nobody uses up the room for new items."""


class Follower:
    """Reads a store's changes into a live memory, from where the model stopped learning.

    Nothing enters the memory but through the store, so every process comes to the same state. Hold `lock`
    while using `memory` or an executor from it.
    """

    def __init__(self, model: FittedModel, store: Store) -> None:
        self.model, self.store, self.lock = model, store, RLock()
        self.mark = attach(model, store)
        self._held_until = EARLIEST if self.mark.time is None else self.mark.time
        self._reading = Lock()
        self.memory = LiveMemory(model, asks_now=True)
        self.memory.read_shown = store.recorder.times_shown
        self._new_items_of: Counter[str | None] = Counter()
        self.position = -1
        """The store's position up to which every change is in the memory."""
        # Each kind of change has its own position, so that a read which fails half-way repeats nothing.
        self._deletions_read = deletions_learned(model.data, self.mark)
        self._events_read = max(self.mark.position, store.position_before_latest(MOST_EVENTS))
        self.catch_up()

    def info(self) -> dict[str, Any]:
        """Return how far the model has learned the store, and what the memory holds beyond that."""
        state = self.memory.state
        return {
            "position": self.position,
            "learned_to": self.mark.position,
            "events": state.recorded.size,
            "new_items": state.size - len(self.model.data.items),
        }

    def knows(self, items: list[str]) -> np.ndarray:
        """Return a mask of the items that the model or the memory has."""
        unknown = set(self.memory.unknown(items))
        return np.array([item not in unknown for item in items], bool)

    # Reading

    def catch_up(self) -> None:
        """Read every change that was committed before this call."""
        position = self.position
        latest, edited = self.store.positions()
        if latest < position:  # it was restored from a backup
            self.store.skip_to(position)
        elif latest > position:
            with self._reading:
                if latest > self.position:
                    self._read(latest, has_edits=edited > self.position)

    def _read(self, latest: int, has_edits: bool) -> None:
        # A deleted user's earlier events have left the store, so any that are read below came afterwards.
        if has_edits and (deleted := self.store.deletions(self._deletions_read, latest)):
            self._forget(deleted)
        self._deletions_read = latest
        for events, position in self.store.events(self._events_read, latest, self._held_until):
            self._record(events)
            self._events_read = position
        self._events_read = latest
        if has_edits and (items := self.store.items(self.position)):
            self._change_items(items)
        self.position = latest

    def _forget(self, deleted: dict[str, int]) -> None:
        data, salt = self.model.data, self.store.salt
        logged = data.users.ids[forgotten_users(Forgotten(salt=salt, times=deleted), data)].tolist()
        with self.lock:
            visitors = self.memory.visitors.owners
        recorded = [owner for owner in visitors if digest(salt, owner) in deleted]
        with self.lock:
            self.memory.forget_users({*logged, *recorded})

    def _record(self, events: list[StoredEvent]) -> None:
        with self.lock:
            memory, new = self.memory, self._first_of_new_items(events)
            self._new_items_of.update(events[place].user or events[place].session for place in new.values())
            if len(new) > memory.room:  # servers that check at once may pass the limit between them
                left_out = set(list(new)[memory.room :])
                events = [event for event in events if event.item not in left_out]
            if events:
                memory.record(stored_batch(events, self.model.data.schema))

    def _first_of_new_items(self, events: Sequence[StoredEvent]) -> dict[str, int]:
        """Return the place of the first event of each item that the memory does not know."""
        new = set(self.memory.unknown({event.item for event in events}))
        firsts: dict[str, int] = {}
        for place, event in enumerate(events if new else ()):
            if event.item in new:
                firsts.setdefault(event.item, place)
        return firsts

    def _change_items(self, changed: list[StoredItem]) -> None:
        put = {item.item: item for item in changed if not item.is_removed}
        with self.lock:
            for item in self.memory.unknown(put)[self.memory.room :]:
                del put[item]
        tables = list(item_tables({item: row.cells for item, row in put.items()}, self._log_with_formats()))
        with self.lock:
            for table in tables:
                times = np.array([put[item].time for item in table.items.ids], np.int64)
                self.memory.put_items(table.catalog, table.schema.item_features, times)
            if removed := [item.item for item in changed if item.is_removed]:
                self.memory.remove_items(removed)

    def _log_with_formats(self) -> Interactions:
        """Return the model's log, with the formats of the item columns that have come since."""
        return self.model.data.with_schema(item_table=self.memory.formats)

    # Writing

    def checked_events(self, given: Any) -> list[StoredEvent]:
        """Return a caller's events for `Store.add_events`, unless one is bad or passes a limit."""
        events = stored_events(given, self.model.data)
        if self.memory.unknown({event.item for event in events}):
            with self.lock:
                self._check_new_items(events)
        if held := sum(event.time <= self._held_until for event in events):
            end = np.datetime64(self._held_until, "us").astype("datetime64[s]")
            warn(
                f"The model's log is taken to hold {counted(held, 'event')} already, as its export ends at "
                f"{end} UTC. An earlier event is stored, and changes no list."
            )
        return events

    def _check_new_items(self, events: list[StoredEvent]) -> None:
        new, brought = self._first_of_new_items(events), Counter[str | None]()
        self.memory.check_room(new)
        for place in new.values():
            brought[owner := events[place].user or events[place].session] += 1
            if brought[owner] + self._new_items_of[owner] > MOST_NEW_ITEMS_OF_VISITOR:
                raise BadEvent(
                    place,
                    "item",
                    f"one visitor may bring {MOST_NEW_ITEMS_OF_VISITOR:,} unknown items, and no more. "
                    "Check the item ids, or put the items first.",
                )

    def checked_items(self, given: Any) -> Cells:
        """Return a caller's items for `Store.put_items`, unless one is bad or they pass the limit."""
        items = stored_items(given, self._log_with_formats())
        with self.lock:
            self.memory.check_room(items)
        return items

    def remove_items(self, ids: Iterable[str]) -> int:
        """Remove some items in the store, and return the change's position."""
        return self.store.remove_items([checked_id(id_) for id_ in ids])

    def forget_user(self, user: str) -> tuple[int, int]:
        """Delete a user from the store. Return how many events went, and the change's position."""
        return delete_user(user, self.model.data, self.store)
