"""Scoring by the dot product of a user's and an item's embedding, with NumPy alone."""

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, matrix, require
from neuralcf.ranking.formula import Formula, user_row
from neuralcf.ranking.protocols import ExportedTables, Side
from neuralcf.ranking.scorer import S, Scorer


class DotProductScorer(Scorer[S]):
    """s = p_u . q_i. A subclass learns the embeddings."""

    factors: tuple[np.ndarray, np.ndarray]
    """The users' embeddings and the items'."""

    def encode_query(self, query: Query) -> np.ndarray:
        return self.factors[0][query.users]

    def score(self, encoded: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        item_factors = self.factors[1] if items is None else self.factors[1][items]
        if item_factors.ndim == 2:
            return encoded @ item_factors.T
        return (item_factors @ encoded[..., None])[..., 0]

    def item_vectors(self) -> np.ndarray:
        return self.factors[1]

    def query_vectors(self, encoded: np.ndarray) -> np.ndarray:
        return encoded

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
