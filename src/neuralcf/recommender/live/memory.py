"""All that a live model knows beyond its file: the recorded events, their owners and the catalogue."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.live.state import MOST_EVENTS, LiveState
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.live.events import EventBatch
from neuralcf.recommender.live.items import with_cells, with_filter_cells
from neuralcf.recommender.live.model import LiveModel, LiveResolver, ReadShown
from neuralcf.recommender.live.visitors import Visitors

MOST_NEW_ITEMS = 200_000


class LiveMemory:
    """Takes events and items in the caller's ids, and gives the executor that answers with them.

    Only one thread may use it, or an executor from it, at a time.
    """

    def __init__(self, model: FittedModel, asks_now: bool = False) -> None:
        """With `asks_now`, a request with no time asks about the present, not about the last event."""
        self.model, self.state = model, LiveState(model.learned)
        schema = model.data.schema
        self.visitors = Visitors(schema.sessions_are_users)
        self.formats = schema.item_features | schema.item_table
        """The format of each column of the item table."""
        self._catalog, self._asks_now = model.data.catalog, asks_now
        self.offered = len(self._catalog)
        """How many items the latest executor could list."""
        self._put = Catalog(Vocabulary([]))
        self._only: list[str] | None = None
        self._exclude: list[str] | None = None
        self._table: Interactions | None = None
        self._new_items: dict[str, int] = {}
        self._removed: set[str] = set()
        self._current: LiveResolver | None = None
        self.read_shown: ReadShown | None = None

    def record(self, events: EventBatch) -> None:
        """Add checked events. If they would bring too many new items, none is added."""
        if not events.items:
            return
        items, had_events = self._numbered(events.items), self.state.recorded.size
        self.state.record(self.visitors.numbered(events.users, events.sessions), items, events.details)
        if not had_events:
            self._current = None
        if len(self.visitors) > 3 * MOST_EVENTS:
            self.visitors.keep(np.unique(self.state.recorded["owner"]))

    @property
    def room(self) -> int:
        """How many more items that the model lacks can be taken."""
        return MOST_NEW_ITEMS - len(self._new_items)

    def unknown(self, items: Iterable[str]) -> list[str]:
        """Return those of some items that neither the model nor this memory has."""
        known, new = self.model.data.items, self._new_items
        return [item for item in items if item not in known and item not in new]

    def check_room(self, items: Iterable[str]) -> None:
        """Refuse items that would take the new ones past the limit."""
        if len(set(self.unknown(items))) > self.room:
            raise NeuralCFError(
                f"A live model takes {MOST_NEW_ITEMS:,} items that it has not learned, and these would pass "
                "that limit. Check the item ids, or update the model."
            )

    def _numbered(self, ids: list[str]) -> np.ndarray:
        """Return each item's index. One that is new gets the next."""
        items, new = self.model.data.items.indices(ids), self._new_items
        if len(unknown := np.flatnonzero(items == UNKNOWN).tolist()):
            self.check_room(ids[place] for place in unknown)
            known = len(self.model.data.items)
            items[unknown] = [new.setdefault(ids[place], known + len(new)) for place in unknown]
            if known + len(new) > self.state.size:
                self.state.grow(known + len(new))
                self._current = None
        return items

    def put_items(self, table: Catalog, formats: dict[str, Any], times: np.ndarray | None = None) -> None:
        """Add some items or change their values, given the format of each column.

        An empty cell erases nothing. `times` says when each item was first put, if that was not now.
        """
        ids = table.ids.ids.tolist()
        items = self._numbered(ids)
        # An update may have added an item that was put, and which still has no events.
        self.state.publish(items[items >= len(self.model.data.items)] if times is None else items, times)
        self._catalog = self._whole_catalog().extended(table)
        self._put = with_cells(self._put, table)
        self.formats, self._current = formats | self.formats, None
        self._removed -= set(ids)

    def use_files(
        self, only: list[str] | None, exclude: list[str] | None, table: Interactions | None
    ) -> None:
        """Set a server's stock lists, and the item table that filters read in place of the model's.

        They hold for items that come later too. The values that were put override the table's.
        """
        self._only, self._exclude, self._table, self._current = only, exclude, table, None
        if table is not None:
            self.formats = self.formats | table.schema.item_features

    def remove_items(self, ids: Iterable[str]) -> None:
        """Keep some items out of every list, until they are put again."""
        self._removed.update(ids)
        self._current = None

    def forget_users(self, users: Iterable[str]) -> None:
        """Take some users' recorded events out, and stop reading their events in the model's log."""
        self.state.forget(np.concatenate([np.empty(0, np.int32), *map(self.visitors.forget, users)]))

    def _whole_catalog(self) -> Catalog:
        """Return the catalogue, with the items that are known only from events."""
        if len(self._catalog) < self.state.size:
            missing = list(self._new_items)[len(self._catalog) - self.state.size :]
            self._catalog = self._catalog.extended(Catalog(Vocabulary(missing)))
        return self._catalog

    def executor(self, threads: int | None = None) -> Executor:
        """Return the executor for the present state. With no events or new items, it is the model's own."""
        if self._current is None:
            self._current = self._build()
        executor = Executor(self._current.model, threads, item_table=self._current.item_table)
        executor.resolver = self._current
        return executor

    def _build(self) -> LiveResolver:
        model, catalog = self.model, self._whole_catalog()
        if self._asks_now or self.state.recorded.size or catalog is not model.data.catalog:
            model = LiveModel.of(model, self.state, catalog)
        catalog = model.data.catalog
        if self._table is not None:
            catalog = catalog.with_latest_table(self._table.catalog)
        if self._put.features is not None:
            catalog = with_filter_cells(catalog, self._put)
        listed = self._listed(catalog.ids)
        self.offered = len(catalog if listed is None else listed)
        return LiveResolver(
            model,
            ItemTable(catalog, self.formats),
            listed,
            state=self.state,
            visitors=self.visitors,
            asks_now=self._asks_now,
            read_shown=self.read_shown,
        )

    def _listed(self, items: Vocabulary) -> np.ndarray | None:
        """Return the sorted indices of the items that are in stock and not removed, or None for all."""
        is_listed = np.full(len(items) + 1, self._only is None)  # the last entry takes the unknown ids
        is_listed[items.indices(self._only or [])] = True
        is_listed[items.indices([*self._removed, *(self._exclude or ())])] = False
        return None if is_listed[:-1].all() else np.flatnonzero(is_listed[:-1])
