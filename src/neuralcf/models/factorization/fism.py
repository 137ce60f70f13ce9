"""FISM: a user is the sum of their items' embeddings, less that of the item being scored."""

from typing import Literal

import numpy as np
from scipy import sparse

from neuralcf.data.entries import contains
from neuralcf.data.query import Query
from neuralcf.models.factorization.item_sums import ItemSumNetwork, ItemSumScorer, ItemSumSettings
from neuralcf.models.network.scorer import EncodedQuery
from neuralcf.ranking.formula import user_row
from neuralcf.ranking.protocols import Blended, ExportedTables
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.training.settings import ranking_only

_BLOCK_PAIRS = 2**16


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
        scores[rows, columns] = self._without_own_item(scores[rows, columns], own_items, counts)
        return scores

    def for_lists(self) -> ScoreFunction:
        return self  # that correction is made on the CPU

    def exported_tables(self) -> ExportedTables:
        """Return the tables, with the correction that is added to the score of each item that a user has."""
        tables, taken = super().exported_tables(), self.data.matrix
        counts = np.diff(taken.indptr)
        users, corrections = np.repeat(np.arange(len(counts)), counts), np.empty(taken.nnz, np.float32)
        for start in range(0, taken.nnz, _BLOCK_PAIRS):
            block = slice(start, start + _BLOCK_PAIRS)
            rows, items = users[block], taken.indices[block]
            scores = np.einsum("ij,ij->i", tables.users[rows], tables.items[items])
            corrections[block] = self._without_own_item(scores, items, counts[rows]) - scores
        rest = user_row(sparse.csr_array((corrections, taken.indices, taken.indptr), taken.shape))
        return tables._replace(blended=Blended(np.ones(len(counts), np.float32), rest))

    def _without_own_item(self, scores: np.ndarray, items: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return these scores with each item taken out of the sum over its user's `counts` items."""
        q, y = (table.detach()[items].cpu().numpy() for table in (self.network.items, self.network.taken))
        power, bias = self.settings.history_power, q[:, -1]
        others = (scores - bias) * counts**power - np.einsum("ij,ij->i", q[:, :-1], y)
        return bias + (counts > 1) * others / np.maximum(counts - 1, 1) ** power

    def _own_cells(self, query: Query, items: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Return the score cells whose item the user has: rows, columns, items and history lengths."""
        per_row = items is not None and items.ndim == 2
        if per_row and query.new_events is None and query.target is None:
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
