"""Score functions: the form in which a scorer is handed to whatever ranks or evaluates it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.query import Query

ScoreFunction = Callable[[Query, np.ndarray | None], np.ndarray]
"""Returns a fresh float32 matrix with a row for each row of the query.

Its second argument says which items to score: None for the whole catalogue, [K] indices that all rows share,
or [B, K] indices with a row for each row of the query.
"""


class Scale(IntEnum):
    """What a model's scores say of an item's odds, which a boost needs to know."""

    OTHER = 0
    LOGITS = 1
    COUNTS = 2


@dataclass(frozen=True)
class Reranked:
    """A score function too slow for a whole catalogue. For a list, it re-ranks a shortlist."""

    exact: ScoreFunction
    approximate: ScoreFunction
    """The quick scores by which the shortlist is retrieved."""
    shortlist: int

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.exact(query, items)

    def wrapped(self, wrap: Callable[[ScoreFunction], ScoreFunction]) -> "Reranked":
        """Return the same two stages, each passed through `wrap`."""
        return Reranked(wrap(self.exact), wrap(self.approximate), self.shortlist)


@dataclass(frozen=True)
class OnDevice:
    """A score function that can also leave its scores on a GPU, to be ranked there."""

    as_array: ScoreFunction
    as_tensor: Callable[[Query, np.ndarray | None], Any]

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.as_array(query, items)


def same_for_all(item_scores: np.ndarray, query: Query, items: np.ndarray | None) -> np.ndarray:
    """Return the result of a score function whose scores depend on the item alone."""
    chosen = item_scores if items is None else item_scores[items]
    return np.broadcast_to(chosen, (len(query), chosen.shape[-1])).astype(np.float32, order="C")


def centred_cosines(embeddings: np.ndarray) -> ScoreFunction:
    """Return the cosine of the centred embeddings, since their common mean says nothing of similarity."""
    units = embeddings - embeddings.mean(axis=0)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-20)
    return lambda query, others: units[query.users] @ (units if others is None else units[others]).T


def item_rows(items: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    """Return the `items` argument of a score function for some rows of its query."""
    return items[rows] if items is not None and items.ndim == 2 else items


def not_finite() -> NeuralCFError:
    """Return the error for a score that is NaN."""
    return NeuralCFError("The model gave a score that is not a number. Train it with a lower learning_rate.")
