"""FISM: a user is the sum of their items' embeddings, less that of the item being scored."""

from typing import Literal

import numpy as np

from neuralcf.data.entries import contains
from neuralcf.data.query import Query
from neuralcf.models.factorization.item_sums import ItemSumNetwork, ItemSumScorer, ItemSumSettings
from neuralcf.models.network.scorer import EncodedQuery
from neuralcf.ranking.protocols import ExportedTables
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.training.settings import ranking_only


class FISMSettings(ItemSumSettings):
    task: Literal["ranking"] = ranking_only()


class FISMScorer(ItemSumScorer[FISMSettings]):
    """A user as the sum of their items.

    The item-to-item weights are a product of two narrow tables, and nothing is learned for each user.

    Kabbur et al., "FISM: Factored Item Similarity Models for Top-N Recommender Systems", KDD 2013.
    """

    name = "fism"
    Settings = FISMSettings
    learns_users = False

    def build_network(self, users: int, items: int) -> ItemSumNetwork:
        return ItemSumNetwork(None, items, self.settings.factors, self.settings.history_power)

    def score(self, encoded: EncodedQuery, items: np.ndarray | None) -> np.ndarray:
        """Score by the sum over all the user's items, and then take each of those out of its own score."""
        scores = super().score(encoded, items)
        rows, columns, own_items, counts = self._own_cells(encoded.query, items)
        q, y = (table.detach()[own_items].cpu().numpy() for table in (self.network.items, self.network.taken))
        power, bias = self.settings.history_power, q[:, -1]
        others = (scores[rows, columns] - bias) * counts**power - np.einsum("ij,ij->i", q[:, :-1], y)
        scores[rows, columns] = bias + (counts > 1) * others / np.maximum(counts - 1, 1) ** power
        return scores

    def for_lists(self) -> ScoreFunction:
        return self  # that correction is made on the CPU

    def exported_tables(self) -> ExportedTables:
        note = "fism's exported scores hold only for the items that a user has not taken."
        return super().exported_tables()._replace(note=note)

    def _own_cells(self, query: Query, items: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Return the score cells whose item the user has: rows, columns, items and history lengths."""
        per_row = items is not None and items.ndim == 2
        if per_row and query.history is None and query.target is None:
            histories, owners = self.data.matrix, query.users  # many pairs of one user need no copies
        else:
            histories, owners = query.interactions(self.data.matrix), np.arange(len(query))
        if items is not None and per_row:
            rows, columns = np.nonzero(contains(histories, owners[:, None], items))
            own_items = items[rows, columns]
        else:
            rows, columns = np.array(
                (histories if items is None else histories[:, items]).nonzero(), np.int64
            )
            own_items = columns if items is None else items[columns]
        return rows, columns, own_items, np.diff(histories.indptr)[owners[rows]]
