"""Score functions: the form in which a scorer is handed to whatever ranks or evaluates it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.query import Query

ScoreFunction = Callable[[Query, np.ndarray | None], np.ndarray]
"""Returns a fresh float32 matrix with a row for each row of the query.

Its second argument says which items to score: None for the whole catalogue, [K] indices that all rows share,
or [B, K] indices with a row for each row of the query.
"""
_BLOCK_VECTORS = 2**14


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


class Search(NamedTuple):
    """The two stages of ranking some rows of a query, which have been encoded once for both."""

    candidates: Callable[[int, np.ndarray], np.ndarray]
    """Given a depth, returns items [B, K] that should include each row's best, that many deep.

    Its second argument is how many items each row rules out, which may be among its best. The result may have
    repeats, and is padded with -1.
    """
    scores: Callable[[np.ndarray], np.ndarray]
    """Returns the exact scores of each row's items [B, K]."""


class Boost(Protocol):
    def applied(self, query: Query, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the scores of some items with their boosts."""

    def highest(self, query: Query, scores: np.ndarray) -> np.ndarray:
        """Return the most that a boost can make of each row's one score."""


@dataclass(frozen=True)
class TwoStage:
    """A score function for a large catalogue. For a list, it retrieves candidates and scores those alone."""

    whole: ScoreFunction
    """Makes a list from all the allowed items, where they are few or a search cannot be trusted."""
    searches: Callable[[Query], Iterable[tuple[np.ndarray, Search]]]
    """Returns groups of a query's rows, each with its search. A row that is in none is ranked by `whole`."""
    boost: Boost | None = None
    """It is part of `whole` already, and of no search."""

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.whole(query, items)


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


class CentredCosines:
    """A score function: the cosine of two embeddings about their mean, which says nothing of similarity."""

    def __init__(self, embeddings: np.ndarray, is_known: np.ndarray | bool = True) -> None:
        """Any embedding that the mask `is_known` leaves out has a cosine of 0 with all others."""
        self._embeddings, self._mean = embeddings, embeddings.mean(axis=0, dtype=float).astype(np.float32)
        blocks = np.array_split(embeddings, len(embeddings) // _BLOCK_VECTORS + 1)
        lengths = np.concatenate([np.linalg.norm(block - self._mean, axis=1) for block in blocks])
        self._factors = np.divide(1, lengths, out=np.zeros_like(lengths), where=(lengths > 1e-20) & is_known)

    def units(self, indices: np.ndarray | slice) -> np.ndarray:
        """Return some embeddings less their mean, scaled to length 1."""
        return (self._embeddings[indices] - self._mean) * self._factors[indices][..., None]

    def linked(self, query: Query) -> np.ndarray:
        """Return the neighbours [B, K] that the cosine alone would miss, which here are none."""
        return np.empty((len(query), 0), np.int32)

    def __call__(self, query: Query, others: np.ndarray | None) -> np.ndarray:
        own = self.units(query.users)
        if others is None:
            return (own @ self._embeddings.T - (own @ self._mean)[:, None]) * self._factors
        return (
            own @ self.units(others).T if others.ndim == 1 else (self.units(others) @ own[..., None])[..., 0]
        )


def item_rows(items: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    """Return the `items` argument of a score function for some rows of its query."""
    return items[rows] if items is not None and items.ndim == 2 else items


def not_finite() -> NeuralCFError:
    """Return the error for a score that is NaN."""
    return NeuralCFError("The model gave a score that is not a number. Train it with a lower learning_rate.")
