"""What answers requests at one moment. A swap makes a new one, so a request never sees half of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuralcf.recommender.recommender import Recommender

_LARGE_CATALOGUE = 100_000


@dataclass(frozen=True)
class Served:
    model: Recommender[Any]
    shows_people: bool
    """Whether an answer may hold the id of a user whom the request did not name."""
    most_threads: int = 1
    stock: np.ndarray | None = None
    """The sorted numbers of the items that the stock lists allow; None for all."""

    @property
    def threads(self) -> int:
        """On a small catalogue, waking a second thread costs more than it saves."""
        return self.most_threads if len(self.model.data.items) >= _LARGE_CATALOGUE else 1

    def in_stock(self, candidates: np.ndarray | None) -> np.ndarray | None:
        if self.stock is None or candidates is None:
            return self.stock if candidates is None else candidates
        return candidates[np.isin(candidates, self.stock, kind="table")]

    def listed(self, items: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
        """One row of `Lists`, as an answer shows it."""
        data, items = self.model.data, items[items >= 0]
        titles = [None] * len(items) if data.titles is None else data.titles[items].tolist()
        rows = zip(data.items.ids[items].tolist(), scores.tolist(), titles, strict=False)
        return [
            {"item": item, "rank": rank, "score": score, "title": title}
            for rank, (item, score, title) in enumerate(rows, 1)
        ]
