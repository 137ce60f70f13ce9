"""The recorded events: in memory, by visitor and by item, and in order of time however they arrived."""

from collections.abc import Mapping

import numpy as np

from neuralcf import kernels
from neuralcf.data.new_events import MISSING, NewEvents

HISTORY_DEPTH = 2000
"""How many of a visitor's latest recorded events are read."""

_VISITORS, _WINDOW, _NEIGHBOURS = 100, 20, 50
_DECAY, _SHRINK = 0.7, 3.0
_COLUMNS = {
    "owner": np.int32(0),
    "item": np.int32(0),
    "is_counted": np.False_,
    "is_latest": np.False_,
} | MISSING

Table = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""An item-to-item table: where each row starts and stops, and the entries' columns and values."""


def grown(array: np.ndarray, size: int, fill: object) -> np.ndarray:
    """Return an array that is at least `size` long in its last axis.

    It doubles, so that growth costs little.
    """
    if array.shape[-1] >= size:
        return array
    larger = np.full((*array.shape[:-1], max(size, 2 * array.shape[-1])), fill, array.dtype)
    larger[..., : array.shape[-1]] = array
    return larger


class RecordedEvents:
    """Events of numbered owners, who are users or guests' sessions.

    What it shows depends on the set of events.

    An event is counted if it shows interest. For an item's counts and links, each owner counts once, by their
    latest such event, so that one visitor cannot take them over.
    """

    def __init__(self, half_life: float) -> None:
        """`half_life` is how quickly, in microseconds, an item's links fade as it gets later visitors."""
        self.size = 0
        self._columns = {name: np.full(0, value) for name, value in _COLUMNS.items()}
        self._details = {"time"}
        self._links = np.empty((4, 0), np.int32)
        self._last_of_owner, self._last_of_item = np.empty(0, np.int32), np.empty(0, np.int32)
        self._latest: dict[int, int] = {}
        self._recipe = _VISITORS, _WINDOW, float(half_life), _DECAY, _SHRINK, _NEIGHBOURS
        self._is_stale, self._firsts, self._stops = (
            np.empty(0, bool),
            np.empty(0, np.int64),
            np.empty((2, 0), np.int64),
        )
        self._neighbours, self._strengths = np.empty((2, 0), np.int32), np.empty((2, 0), np.float32)
        self._rows_used = 0

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a column: `owner`, `item`, `is_counted`, `is_latest`, or a detail of `NewEvents`."""
        return self._columns[name][: self.size]

    def grow(self, items: int) -> None:
        """Make room for a catalogue of this size."""
        self._last_of_item, self._is_stale = (
            grown(self._last_of_item, items, -1),
            grown(self._is_stale, items, False),
        )
        self._firsts, self._stops = grown(self._firsts, items, 0), grown(self._stops, items, 0)

    def add(
        self, owners: np.ndarray, items: np.ndarray, is_counted: np.ndarray, details: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add events, which must have times, and should come in their order.

        Return the positions of those that became their owner's latest about an item, and for each the
        position of the event that was so before, or -1.
        """
        first, self.size = self.size, self.size + len(items)
        self._details |= set(details)
        given = {"owner": owners, "item": items, "is_counted": is_counted, **details}
        for name, missing in _COLUMNS.items():
            self._columns[name] = grown(self._columns[name], self.size, missing)
            if name in given:
                self._columns[name][first : self.size] = given[name]
        self._links = grown(self._links, self.size, -1)
        self._last_of_owner = grown(self._last_of_owner, int(owners.max(initial=0)) + 1, -1)
        self._give_rows(items[is_counted])

        events, replaced = np.arange(first, self.size), self._replaced(first)
        kernels.recorded.link(*self._lists, first, replaced, HISTORY_DEPTH, _WINDOW, self._is_stale)
        events, replaced = events[replaced != events], replaced[replaced != events]
        self["is_latest"][events] = True
        self["is_latest"][replaced[replaced >= 0]] = False
        return events, replaced

    def _replaced(self, first: int) -> np.ndarray:
        """Return the argument `replaced` of the kernel `link`, for the events from `first` on."""
        replaced, latest, time = np.arange(first, self.size), self._latest, self["time"]
        counted = first + np.flatnonzero(self["is_counted"][first:])
        pairs = (self["owner"][counted].astype(np.int64) << 32) + self["item"][counted]
        for event, pair in zip(counted.tolist(), pairs.tolist(), strict=True):
            before = latest.get(pair, -1)
            if before < 0 or time[before] < time[event]:
                latest[pair], replaced[event - first] = event, before
        return replaced

    def _give_rows(self, items: np.ndarray) -> None:
        """Give each of some items a row in the tables, if it has none.

        Row 0 stays empty, for all other items.
        """
        if len(new := np.unique(items[self._firsts[items] == 0])):
            self._firsts[new] = self._stops[:, new] = _NEIGHBOURS * (
                self._rows_used + 1 + np.arange(len(new))
            )
            self._rows_used += len(new)
            size = _NEIGHBOURS * (self._rows_used + 1)
            self._neighbours, self._strengths = (
                grown(self._neighbours, size, 0),
                grown(self._strengths, size, 0),
            )

    @property
    def _lists(self) -> tuple[tuple[np.ndarray, ...], ...]:
        events = tuple(self._columns[name] for name in ("owner", "item", "time", "is_counted"))
        return events, (self._last_of_owner, *self._links[:2]), (self._last_of_item, *self._links[2:])

    def of_owners(self, owners: np.ndarray) -> NewEvents:
        """Return a row of latest events for each owner. An owner with none, or of -1, gets an empty row."""
        owners = np.where(owners < len(self._last_of_owner), owners, -1).astype(np.int64)
        events, starts = kernels.recorded.latest_events(self._lists[1], owners, HISTORY_DEPTH)
        return NewEvents(starts, self["item"][events], self.details(events))

    def details(self, events: np.ndarray) -> dict[str, np.ndarray]:
        """Return the details of the events at some positions."""
        return {name: self._columns[name][events] for name in self._details}

    def tables(self, items: np.ndarray) -> tuple[Table, Table]:
        """Return the tables of what was taken near each item, and after it.

        Only these items' rows are up to date.
        """
        together, following = (
            (self._firsts, self._stops[n], self._neighbours[n], self._strengths[n]) for n in range(2)
        )
        if len(stale := items[self._is_stale[items]].astype(np.int32)):
            kernels.recorded.refresh(*self._lists, stale, self._is_stale, self._recipe, together, following)
        return together, following
