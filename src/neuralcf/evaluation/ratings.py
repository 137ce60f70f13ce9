"""Predicted ratings, and their errors on held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.sampled import PAIR_COST
from neuralcf.evaluation.targets import query_of
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.lists import in_blocks
from neuralcf.ranking.scores import ScoreFunction, not_finite


def check_ratings(data: Interactions) -> None:
    """Refuse a log that has no ratings to learn or to score, and warn of the rows that lack one."""
    if data.rating is None or np.isnan(data.rating).all():
        raise NeuralCFError(
            f"Predicting ratings needs ratings, and this log has none. Give {option('rating_col')}."
        )
    if data.schema.min_rating is not None:
        raise NeuralCFError(
            f"{option('min_rating')} would have no effect where ratings are predicted. Leave it out."
        )
    if unrated := int(np.isnan(data.rating).sum()):
        warn(f"{counted(unrated, 'row')} with no rating will count as seen, and nothing more.")


def pair_scores(score: ScoreFunction, query: Query, items: np.ndarray, threads: int | None) -> np.ndarray:
    """Return each row's score for its own item."""
    if not len(items):
        return np.empty(0, np.float32)
    blocks = in_blocks(
        lambda block: score(query[block], items[block, None]), len(items), 8 * PAIR_COST, threads
    )
    return np.concatenate(blocks)[:, 0]


def predicted_ratings(
    score: ScoreFunction, biases: BiasScorer, query: Query, items: np.ndarray, threads: int | None
) -> np.ndarray:
    """Return each row's rating of its own item, within the scale. An unknown item gets the user's mean."""
    ratings, known = biases(query, items[:, None])[:, 0], np.flatnonzero(items >= 0)
    ratings[known] = pair_scores(score, query[known], items[known], threads)
    if np.isnan(ratings).any():
        raise not_finite()
    return biases.clip(ratings)


@dataclass(frozen=True)
class HeldOutRatings:
    """Ratings to predict, in a model's indices, each with its own time and context."""

    query: Query
    items: np.ndarray
    ratings: np.ndarray

    @classmethod
    def of(cls, train: Interactions, test: Interactions) -> Self:
        """Return the rated rows of `test`, for a model that learned from `train`."""
        assert test.rating is not None
        rows = np.flatnonzero(~np.isnan(test.rating))
        items = train.items.indices(test.items.ids)[test.item[rows]]
        return cls(query_of(test, rows, train), items, test.rating[rows])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.query[rows], self.items[rows], self.ratings[rows])

    def errors(self, score: ScoreFunction, biases: BiasScorer, threads: int | None) -> np.ndarray:
        """Return each predicted rating less the true one."""
        return predicted_ratings(score, biases, self.query, self.items, threads) - self.ratings.astype(float)


def error_metrics(errors: np.ndarray) -> dict[str, float]:
    """Return the RMSE and the MAE."""
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.mean(np.abs(errors)))}
