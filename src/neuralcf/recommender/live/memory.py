"""All that a live model knows beyond its file: the recorded events, their owners and the catalogue."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.live.state import MOST_EVENTS, LiveState
from neuralcf.recommender.executor import Executor
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.live.events import EventBatch
from neuralcf.recommender.live.model import LiveModel, LiveResolver
from neuralcf.recommender.live.visitors import Visitors

MOST_NEW_ITEMS = 200_000


class LiveMemory:
    """Takes events and items in the caller's ids, and gives the executor that answers with them.

    Only one thread may use it, or an executor from it, at a time.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model, self.state = model, LiveState(model.learned)
        schema = model.data.schema
        self.visitors = Visitors(schema.sessions_are_users)
        self._catalog, self._formats = model.data.catalog, schema.item_features | schema.item_table
        self._new_items: dict[str, int] = {}
        self._removed: set[str] = set()
        self._current: tuple[FittedModel, ItemTable, np.ndarray | None] | None = None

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

    def check_room(self, items: Iterable[str]) -> None:
        """Refuse items that would take the new ones past the limit."""
        known, new = self.model.data.items, self._new_items
        if len(new) + len({item for item in items if item not in known and item not in new}) > MOST_NEW_ITEMS:
            raise NeuralCFError(
                f"A live model takes {MOST_NEW_ITEMS:,} items that it has not learned, and these are more. "
                "Check the item ids, or update the model."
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

    def put_items(self, table: Catalog, formats: dict[str, Any]) -> None:
        """Add some items or change their values, given the format of each column.

        An empty cell erases nothing.
        """
        ids = table.ids.ids.tolist()
        items = self._numbered(ids)
        self.state.publish(items[items >= len(self.model.data.items)])
        before = self._whole_catalog()
        catalog = before.extended(table)
        if table.features is not None:  # filters also read the columns that the model lacks
            old = before.features if before.latest_table is None else before.latest_table
            kept = {} if old is None else old.overlaid(table.features, items, len(catalog)).columns
            names, added = (
                {name.lower() for name in kept},
                table.features.reindexed(table.ids, catalog.ids).columns,
            )
            columns = kept | {name: column for name, column in added.items() if name.lower() not in names}
            catalog = replace(catalog, latest_table=Attributes(columns, len(catalog)))
        self._catalog, self._formats, self._current = catalog, formats | self._formats, None
        self._removed -= set(ids)

    def remove_items(self, ids: Iterable[str]) -> None:
        """Keep some items out of every list, until they are put again."""
        self._removed.update(ids)
        self._current = None

    def forget_user(self, user: str) -> None:
        """Take a user's recorded events out, and stop reading their events in the model's log."""
        self.state.forget(self.visitors.forget(user))

    def _whole_catalog(self) -> Catalog:
        """Return the catalogue, with the items that are known only from events."""
        if len(self._catalog) < self.state.size:
            missing = list(self._new_items)[len(self._catalog) - self.state.size :]
            self._catalog = self._catalog.extended(Catalog(Vocabulary(missing)))
        return self._catalog

    def executor(self, threads: int | None = None, stock: np.ndarray | None = None) -> Executor:
        """Return the executor for the present state. With no events and no new items, it is the model's own.

        `stock` has the sorted indices, in that executor's catalogue, of the only items that may be listed.
        """
        if self._current is None:
            self._current = self._build()
        model, item_table, listed = self._current
        if stock is not None:
            listed = stock if listed is None else np.intersect1d(stock, listed, assume_unique=True)
        executor = Executor(model, threads)
        executor.resolver = LiveResolver(model, item_table, listed, state=self.state, visitors=self.visitors)
        return executor

    def _build(self) -> tuple[FittedModel, ItemTable, np.ndarray | None]:
        model, catalog = self.model, self._whole_catalog()
        if self.state.recorded.size or catalog is not model.data.catalog:
            model = LiveModel.of(model, self.state, catalog)
        removed = model.data.items.indices(list(self._removed))
        listed = np.setdiff1d(np.arange(len(model.data.items)), removed) if (removed >= 0).any() else None
        return model, ItemTable(model.data.catalog, self._formats), listed
