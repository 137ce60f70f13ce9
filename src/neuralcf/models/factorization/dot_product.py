"""Scoring by the dot product of a user's and an item's embedding, with NumPy alone."""

from typing import Protocol, runtime_checkable

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, matrix, require
from neuralcf.ranking.formula import Formula, user_row
from neuralcf.ranking.protocols import ExportedTables, Side
from neuralcf.ranking.scorer import S, Scorer
from neuralcf.ranking.validation import Validation


class DotProductScorer(Scorer[S]):
    """s = p_u . q_i. By itself it learns nothing: it serves embeddings that were loaded from a file."""

    factors: tuple[np.ndarray, np.ndarray]
    """The users' embeddings and the items'."""

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        raise NotImplementedError("Only a subclass can learn the embeddings.")

    def encode_query(self, query: Query) -> np.ndarray:
        return self.factors[0][query.users]

    def score(self, encoded: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        item_factors = self.factors[1] if items is None else self.factors[1][items]
        if item_factors.ndim == 2:
            return encoded @ item_factors.T
        return (item_factors @ encoded[..., None])[..., 0]

    def embeddings(self, side: Side) -> np.ndarray:
        return self.factors[side == "item"]

    def exported_tables(self) -> ExportedTables:
        return ExportedTables(*self.factors)

    def formula(self) -> Formula:
        return user_row(self.factors[0]) @ self.factors[1].T

    def state(self) -> Tensors:
        return {"users": self.factors[0], "items": self.factors[1]}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require("users" in state and state["users"].ndim == 2, "users")
        width = state["users"].shape[1]
        self.data = data
        self.factors = (
            matrix(state, "users", len(data.users), width),
            matrix(state, "items", len(data.items), width),
        )
        self.clear_caches()


@runtime_checkable
class StoredFactors(Protocol):
    def stored_factors(self) -> tuple[str, str] | None:
        """Return the names of the two tensors of its state whose dot product is a known user's score.

        With those, a list for a known user can be made from the file without loading PyTorch.
        """
