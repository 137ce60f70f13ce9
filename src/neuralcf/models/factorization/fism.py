"""FISM (Kabbur et al., KDD 2013): a user is the sum of their items, less the one that is being scored."""

from typing import Literal

import numpy as np

from neuralcf.models.factorization.item_sums import ItemSumModel, ItemSumNetwork, ItemSumSettings
from neuralcf.models.scoring import Asked
from neuralcf.ranking.entries import contains
from neuralcf.training.settings import ranking_only


class FISMSettings(ItemSumSettings):
    task: Literal["ranking"] = ranking_only()


class FISM(ItemSumModel[FISMSettings]):
    """Item-to-item weights as a product of two narrow tables. It learns nothing for each user."""

    name = "fism"
    Settings = FISMSettings
    refines = False

    def _build(self, users: int, items: int) -> ItemSumNetwork:
        return ItemSumNetwork(None, items, self.settings.factors, self.settings.history_power)

    def _score(self, state: Asked, items: np.ndarray | None) -> np.ndarray:
        """The sums hold all of a user's items, so the scores of those items are corrected."""
        scores, query = super()._score(state, items), state.query
        if query.history is None and query.target is None and items is not None and items.ndim == 2:
            rows, users = self._data.matrix, query.users  # many pairs of one user need no copies of their row
        else:
            rows, users = self._rows(query), np.arange(len(query))
        if items is not None and items.ndim == 2:
            row, column = np.nonzero(contains(rows, users[:, None], items))
            own = items[row, column]
        else:
            row, column = np.array((rows if items is None else rows[:, items]).nonzero(), np.int64)
            own = column if items is None else items[column]
        q, y = (table.detach()[own].cpu().numpy() for table in (self._network.items, self._network.taken))
        counts, power, bias = np.diff(rows.indptr)[users[row]], self.settings.history_power, q[:, -1]
        others = (scores[row, column] - bias) * counts**power - np.einsum("ij,ij->i", q[:, :-1], y)
        scores[row, column] = bias + (counts > 1) * others / np.maximum(counts - 1, 1) ** power
        return scores
