"""The scorer of a model whose `network` is a PyTorch module of the user's own.

All that is assumed of the module is that it scores pairs of indices. So a history that it has not learned is
scored as the weighted mean of the scores of the trained users whose items are most like it.

The mean is over the 20 nearest users, weighted by cosine. These are the other rules for such a module:

- Its constructor gets the numbers of users and of items. By keyword, it also gets the model's settings for
  the arguments of the `neuralcf.nn` module that it names, or that its base class names if it takes
  `**options`.
- `forward` gets two index tensors `[B]`, and returns `[B]` or `[B, 1]`.
- A parameter with a row for each user or each item is an embedding table, and gets `learning_rate`,
  `weight_decay` and `l2`. The other parameters get `layer_learning_rate`.
- Every sampler works except `mixgcf`, `dens` and `shared_negatives`, which need a dot product.
- For `tune`, give the class in `settings`, and delete the `study` file when the code changes.
- `workers`, a blend, ONNX export, `pretrain`, and a `checkpoint` without `resume=True` are refused.
"""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.own_code import require_code
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import FittedNetwork
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.ranking.protocols import REMOVAL, Attribution, ExportedTables, Side
from neuralcf.ranking.scores import ScoreFunction

T = TypeVar("T", bound=NetworkScorer[Any])
_NEIGHBOURS = 20
_MOST_REMOVALS = 200
_BLOCK_SCORES = 2**22


class Mixtures(NamedTuple):
    """An encoded query: each row's score is a weighted sum of trained users' scores."""

    weights: sparse.csr_array
    """[rows, users]."""


class CustomScorer(NetworkScorer[Any]):
    """Comes before a model's own scorer in a subclass of it, and answers from the user's module."""

    learner_path = "network.custom_learner.CustomLearner"

    def read_network(self, state: Tensors, data: Interactions) -> FittedNetwork:
        require_code(self.settings, f"This {self.name} model", ("network",))
        return self.learner(f"Answering with {self.name}").read_with_torch(state, data)

    def encode_query(self, query: Query) -> Any:
        rows = np.flatnonzero(query.users >= 0)
        ones, shape = np.ones(len(rows), np.float32), (len(query), len(self.data.users))
        return Mixtures(sparse.csr_array((ones, (rows, query.users[rows])), shape))

    def fold_in(self, query: Query) -> Any:
        """Mix each row's neighbours. A known user's own score moves as far as their mixture does."""
        is_known = (query.users >= 0) & (self.data.activity[query.users] > 0)
        logged = query.without_history()
        own = self.encode_query(logged).weights - self._neighbours(logged)
        weights = self._neighbours(query) + sparse.diags_array(is_known.astype(np.float32)) @ own
        return Mixtures(sparse.csr_array(weights))

    def _neighbours(self, query: Query) -> sparse.csr_array:
        """Return weights [rows, users] that add up to 1 over the users nearest to each history, by cosine."""
        similarities = sparse.csr_array(query.interactions(self.data.matrix).sign() @ self._unit_users)
        similarities.sort_indices()
        for values in np.split(similarities.data, similarities.indptr[1:-1]):
            values[np.argsort(-values, kind="stable")[_NEIGHBOURS:]] = 0
            values /= values.sum() or 1
        similarities.eliminate_zeros()
        return similarities

    @cached_property
    def _unit_users(self) -> sparse.csr_array:
        """[items, users], where each user's column has length 1."""
        lengths = np.sqrt(np.maximum(self.data.activity, 1), dtype=np.float32)
        return sparse.csr_array(self.data.matrix.sign().T @ sparse.diags_array(1 / lengths))

    def score(self, encoded: Any, items: np.ndarray | None) -> np.ndarray:
        network: Any = self.network
        weights = encoded.weights.tocoo()
        width = len(self.data.items) if items is None else items.shape[-1]
        scores, step = np.zeros((weights.shape[0], width), np.float32), _BLOCK_SCORES // max(width, 1) + 1
        for start in range(0, weights.nnz, step):
            rows, users, shares = (part[start : start + step] for part in (*weights.coords, weights.data))
            of_users = network.score_users(users, items if items is None or items.ndim == 1 else items[rows])
            distinct, slots = np.unique(rows, return_inverse=True)
            scores[distinct] += sparse.csr_array((shares, (slots, np.arange(len(rows))))) @ of_users
        return scores

    def attribute(self, query: Query, item: int) -> Attribution:
        """Leave each item out of the history in turn: of a very long history, the rarest items."""
        history, wanted = query.interactions(self.data.matrix).indices, np.array([item])
        tried = np.sort(history[np.argsort(self.data.popularity[history], kind="stable")[:_MOST_REMOVALS]])
        without = self._neighbours(replace(query.repeated(len(tried)), target=tried))
        whole, less = (self.score(Mixtures(w), wanted)[:, 0] for w in (self._neighbours(query), without))
        return Attribution(tried, whole - less, REMOVAL)

    def embeddings(self, side: Side) -> np.ndarray:
        return self.network.items if side == "item" else self.network.users

    def for_lists(self) -> ScoreFunction:
        return self

    def item_vectors(self) -> None:
        return None

    def on_device(self, device: str, rows: int) -> Self:
        return self

    def exported_tables(self) -> ExportedTables:
        raise NeuralCFError(
            "A model with a network of your own cannot be exported. Give to_module() to torch.onnx.export."
        )


def scorer_for(kind: type[T], settings: Any) -> type[T]:
    """Return a model's scorer as it is, or its subclass that runs the settings' own `network`."""
    is_custom = getattr(settings, "network", None) is not None
    return _custom_subclass(kind) if is_custom and not issubclass(kind, CustomScorer) else kind


@cache
def _custom_subclass(kind: Any) -> Any:
    return type(f"Custom{kind.__name__}", (CustomScorer, kind), {"__module__": __name__})
