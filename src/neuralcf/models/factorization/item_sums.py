"""FISM and SVD++: s = b_i + q_i.(p_u + n^-a (the sum of y_j over the user's n items)). FISM has no p_u."""

from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.settings import Ranges, one_of, setting
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import EncodedQuery, FittedNetwork, checked
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.ranking.formula import user_row
from neuralcf.ranking.protocols import Blended, ExportedTables, Side
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.training.defaults import epochs_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings, ranking_only

_BLOCK_PAIRS = 2**16


class FittedItemSums(FittedNetwork):
    """A trained `ItemSumNetwork`. A user's embedding ends in a 1, which meets the item's bias."""

    def __init__(self, tensors: Tensors, power: float, data: Interactions) -> None:
        self.tensors, self.items, self._power = tensors, tensors["items"], power
        self.users = self.embed_histories(Query(np.arange(len(data.users))), data.matrix)
        self.users[:, :-1] += tensors.get("users", 0)

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        counts = np.diff(histories.indptr)
        weights = np.repeat(np.maximum(counts, 1) ** -self._power, counts).astype(np.float32)
        sums = sparse.csr_array((weights, histories.indices, histories.indptr), histories.shape)
        return np.pad(sums @ self.tensors["taken"], [(0, 0), (0, 1)], constant_values=1)


class ItemSumSettings(GradientSettings):
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    history_power: float = setting(
        0.5,
        "The exponent a in n^-a, the factor that scales the sum of the embeddings of a user's n items.",
        ge=0,
        le=1,
        search=one_of(0.25, 0.5, 0.75),
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "softmax"}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}
    fixed_vectors = False

    def unused(self) -> dict[str, str]:
        return super().unused() | {"layer_learning_rate": "this model has only embeddings"}


H = TypeVar("H", bound=ItemSumSettings)


class ItemSumScorer(NetworkScorer[H]):
    """A scorer whose user embedding holds a sum over the user's items, which a cold user has too."""

    scores_per_sample = 20
    learner_path = "factorization.item_sums_learner.ItemSumLearner"
    learns_users: ClassVar[bool] = True
    """Whether each user has an embedding of their own, too."""

    @classmethod
    def resolve_settings(cls, settings: H, data: Interactions) -> H:
        settings = settings.filled(epochs=epochs_for(data, 6e6), optimizer="adam")
        settings = with_negatives(settings, data, per_row=4, temperature=1.0)
        return with_step_sizes(
            settings, data, rate=0.08, decay=5.0, layer_rate=0.001, steps=32, most_rows=np.inf
        )

    def read_network(self, state: Tensors, data: Interactions) -> FittedItemSums:
        (users, items), factors = data.shape, self.settings.factors
        shapes = {"items": (items, factors + 1), "taken": (items, factors)}
        shapes |= {"users": (users, factors)} if self.learns_users else {}
        return FittedItemSums(checked(state, shapes), self.settings.history_power, data)

    def embeddings(self, side: Side) -> np.ndarray:
        return super().embeddings(side)[:, : self.settings.factors]  # without the column of biases

    def exported_tables(self) -> ExportedTables:
        return ExportedTables(self.network.users, self.network.items)


class SVDPPScorer(ItemSumScorer[ItemSumSettings]):
    """Factorisation that adds the embeddings of a user's items to the user's own.

    When predicting ratings, the rated item stays in the sum. When learning to rank, it is left out, since it
    is the item being predicted.

    Koren, "Factorization Meets the Neighborhood: a Multifaceted Collaborative Filtering Model", KDD 2008.

    The score is `b + q.(p + n^-a sum of y)`, over the user's n items. For ratings, the mean and the biases
    are fitted first, and the model learns what they leave.
    """

    name = "svdpp"
    Settings = ItemSumSettings


class FISMSettings(ItemSumSettings):
    task: Literal["ranking"] = ranking_only()


class FISMScorer(ItemSumScorer[FISMSettings]):
    """Factorisation that represents a user by the sum of their items' embeddings.

    The item-to-item weights are a product of two narrow tables, and nothing is learned for each user.

    Kabbur et al., "FISM: Factored Item Similarity Models for Top-N Recommender Systems", KDD 2013.

    The score is `b + q.(n^-a sum of y)`, over the user's n items other than the one that is scored. Unlike
    the paper's, the default loss is a softmax, and there is no user bias, which would change no order.
    """

    name = "fism"
    Settings = FISMSettings
    learns_users = False

    def score(self, encoded: EncodedQuery, items: np.ndarray | None) -> np.ndarray:
        """Score by the sum over all the user's items, and then remove each item's own term from its score."""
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
        q, y = self.network.items[items], self.network.tensors["taken"][items]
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
