"""The base of the item-based models, whose scores are a linear function of a user's row of the log."""

from abc import abstractmethod

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, pack_square, unpack_square
from neuralcf.models.closed_form import ClosedFormScorer
from neuralcf.ranking.products import dense_product
from neuralcf.ranking.protocols import SHARES, Attribution, Side
from neuralcf.ranking.scorer import S
from neuralcf.ranking.scores import ScoreFunction

_BLOCK_SCORES = 2**21


class LinearItemScorer(ClosedFormScorer[S]):
    """scores = x W, for a user's row x. Nothing is learned per user, so a cold user needs no fitting."""

    @abstractmethod
    def score_histories(self, histories: sparse.csr_array) -> np.ndarray:
        """Return x W for each row x of a rows x items matrix."""

    def score_all(self, encoded: Query) -> np.ndarray:
        return self.score_histories(encoded.interactions(self.data.matrix))

    def fold_in(self, query: Query) -> Query:
        return query

    def attribute(self, query: Query, item: int) -> Attribution:
        history = query.interactions(self.data.matrix)
        weights = self._weight_rows(Query(history.indices), np.array([item]))[:, 0]
        return Attribution(history.indices, history.data * weights, SHARES)

    def similarity(self, side: Side) -> ScoreFunction:
        """Compare items by their rows of W, and users by the cosine of their histories."""
        if side == "item":
            return self._weight_rows
        matrix = self.data.matrix
        norms = np.sqrt((matrix * matrix).sum(axis=1)).clip(1e-9)

        def cosines(query: Query, users: np.ndarray | None) -> np.ndarray:
            scores = dense_product(matrix[query.users], self.data.by_item) / norms / norms[query.users, None]
            return scores if users is None else scores[:, users]

        return cosines

    def _weight_rows(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        """Return the rows of W for the items in `query.users`, by scoring a history of each item alone."""
        count = len(query)
        entries = np.ones(count, np.float32), query.users, np.arange(count + 1, dtype=np.int32)
        alone = sparse.csr_array(entries, (count, len(self.data.items)))
        step = max(_BLOCK_SCORES // self.row_width, 32)
        blocks = (self.score_histories(alone[top : top + step]) for top in range(0, max(count, 1), step))
        return np.concatenate([block if items is None else block[:, items] for block in blocks])


class NeighbourhoodScorer(LinearItemScorer[S]):
    """A linear item model that learns only a sparse items x items matrix."""

    weights: sparse.csr_array

    def state(self) -> Tensors:
        return pack_square("weights", self.weights)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        self.data, self.weights = data, unpack_square("weights", state, len(data.items))

    @property
    def parameter_count(self) -> int:
        return self.weights.nnz
