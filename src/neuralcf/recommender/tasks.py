"""The two tasks of a model: ranking one user's items, and predicting ratings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neuralcf.core.errors import counted, warn
from neuralcf.data.query import Query
from neuralcf.evaluation.ratings import pair_scores, predicted_ratings
from neuralcf.models.fallback import WithFallback
from neuralcf.ranking.biases import BiasScorer


class Ranking:
    """The scores only order one user's items."""

    score_name: ClassVar[str] = "score"

    def shown(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores as a user sees them."""
        return scores

    def predict(
        self, score: WithFallback, query: Query, items: np.ndarray, threads: int | None
    ) -> np.ndarray:
        """Return each row's score of its item, which is NaN for an unknown user or item."""
        known = _known_rows(score, query, items, "No score for")
        scores = np.full(len(items), np.nan, dtype=np.float32)
        scores[known] = pair_scores(score, query[known], items[known], threads)
        return scores


@dataclass(frozen=True)
class RatingPrediction:
    """The scores are ratings, which can be compared between users."""

    score_name: ClassVar[str] = "predicted_rating"
    biases: BiasScorer

    def shown(self, scores: np.ndarray) -> np.ndarray:
        """Return the ratings clipped to their scale. Items are ranked before that, so that few tie."""
        return self.biases.clip(scores)

    def predict(
        self, score: WithFallback, query: Query, items: np.ndarray, threads: int | None
    ) -> np.ndarray:
        """Return each row's predicted rating of its item, which is a mean for an unknown user or item."""
        _known_rows(score, query, items, "Predicted a mean rating for")
        return predicted_ratings(score, self.biases, query, items, threads)


def _known_rows(score: WithFallback, query: Query, items: np.ndarray, notice: str) -> np.ndarray:
    """Return the rows whose user and item the model has learned, and warn of the others."""
    known = np.flatnonzero(score.knows(query) & (items >= 0))
    if unknown := len(items) - len(known):
        warn(f"{notice} {counted(unknown, 'row')} whose user or item the model has not learned.")
    return known
