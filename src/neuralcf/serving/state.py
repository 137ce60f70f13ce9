"""The model and stock lists from which requests are answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuralcf.recommender.item_table import ItemTable
from neuralcf.recommender.recommender import Recommender
from neuralcf.serving.search import SearchIndex

_LARGE_CATALOGUE = 100_000


@dataclass(frozen=True)
class ServerState:
    """An immutable snapshot. A reload replaces it whole, so a request never sees parts of two."""

    model: Recommender[Any]
    max_threads: int = 1
    stock: np.ndarray | None = None
    """The sorted indices of the items that the stock lists allow, or None for all items."""
    item_table: ItemTable | None = None
    """The table that is watched, or None for the model's own."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The address of each item's picture, by id, if the server was told to show pictures."""
    search_indexes: Mapping[str, SearchIndex] = field(default_factory=dict)
    """The page's indexes, under `user` and `item`. It is empty if the page is off."""

    @property
    def threads(self) -> int:
        """The number of threads to score with. On a small catalogue, a second costs more than it saves."""
        return self.max_threads if len(self.model.fitted.data.items) >= _LARGE_CATALOGUE else 1

    def in_stock(self, candidates: np.ndarray | None) -> np.ndarray | None:
        """Return the candidate items that are in stock. None stands for all items, given or returned."""
        if candidates is None:
            return self.stock
        if self.stock is None:
            return candidates
        return candidates[np.isin(candidates, self.stock, kind="table")]

    def format_items(self, items: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
        """Return one ranked list as the `items` of a response, without its padding of -1."""
        data = self.model.fitted.data
        items = items[items >= 0]
        titles = [None] * len(items) if data.titles is None else data.titles[items].tolist()
        rows = zip(data.items.ids[items].tolist(), scores.tolist(), titles, strict=False)
        return [
            {"item": item, "rank": rank, "score": score, "title": title}
            for rank, (item, score, title) in enumerate(rows, 1)
        ]
