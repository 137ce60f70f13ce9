"""Predicted ratings: the plain model that all others build on, and their errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require, vector
from neuralcf.evaluation.sampled import PAIR_COST
from neuralcf.evaluation.targets import query_of
from neuralcf.ranking.lists import ScoreFunction, in_blocks, not_finite

_SWEEPS = 15
_USER_PRIOR, _ITEM_PRIOR = 5.0, 4.0  # a bias is shrunk as if by this many more ratings at the mean


def check_ratings(data: Interactions) -> None:
    """Refuse a log that has no ratings to learn or to score, and count the rows that lack one."""
    if data.rating is None or np.isnan(data.rating[data.liked]).all():
        raise NeuralCFError("Predicting ratings needs ratings, and this log has none. Give --rating-col.")
    if data.schema.min_rating is not None:
        raise NeuralCFError("--min-rating would have no effect where ratings are predicted. Leave it out.")
    if unrated := int(np.isnan(data.rating).sum()):
        warn(f"{counted(unrated, 'row')} with no rating will count as seen, and nothing more.")


@dataclass(frozen=True)
class Biases:
    """The mean rating, plus how far above it a user rates and an item is rated."""

    mean: float
    spread: float
    """The standard deviation of the ratings about this model."""
    low: float
    high: float
    users: np.ndarray
    items: np.ndarray
    """Both end in a 0, which an unknown id, -1, finds."""

    @classmethod
    def fit(cls, data: Interactions, scale_of: Interactions) -> Self:
        """The ends of the scale are the lowest and the highest rating in `scale_of`."""
        assert data.rating is not None and scale_of.rating is not None
        rated = ~np.isnan(data.rating)
        user, item, rest = data.user[rated], data.item[rated], data.rating[rated].astype(np.float64)
        rest -= (mean := rest.mean())
        per_user = np.bincount(user, minlength=len(data.users) + 1) + _USER_PRIOR
        per_item = np.bincount(item, minlength=len(data.items) + 1) + _ITEM_PRIOR
        users = np.zeros(len(per_user))
        for _ in range(_SWEEPS):
            items = np.bincount(item, rest - users[user], len(per_item)) / per_item
            users = np.bincount(user, rest - items[item], len(per_user)) / per_user
        spread = np.std(rest - users[user] - items[item])
        low, high = float(np.nanmin(scale_of.rating)), float(np.nanmax(scale_of.rating))
        return cls(float(mean), float(spread), low, high, users.astype(np.float32), items.astype(np.float32))

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.mean + self.users[query.users, None] + self.items[slice(-1) if items is None else items]

    def clip(self, ratings: np.ndarray) -> np.ndarray:
        return np.clip(ratings, self.low, self.high)

    def to_tensors(self) -> Tensors:
        scale = np.array([self.mean, self.spread, self.low, self.high])
        return {"ratings.scale": scale, "ratings.users": self.users, "ratings.items": self.items}

    @classmethod
    def from_tensors(cls, tensors: Tensors, shape: tuple[int, int]) -> Self:
        users, items = (vector(tensors, f"ratings.{name}", np.float32) for name in ("users", "items"))
        require((len(users) - 1, len(items) - 1) == shape, "ratings")
        mean, spread, low, high = vector(tensors, "ratings.scale", np.float64).tolist()
        require(low <= high and spread >= 0, "ratings.scale")
        return cls(mean, spread, low, high, users, items)


def pair_scores(score: ScoreFunction, query: Query, items: np.ndarray, threads: int | None) -> np.ndarray:
    """Each row's score for its one item."""
    if not len(items):
        return np.empty(0, np.float32)
    blocks = in_blocks(
        lambda block: score(query[block], items[block, None]), len(items), 8 * PAIR_COST, threads
    )
    return np.concatenate(blocks)[:, 0]


def predicted_ratings(
    score: ScoreFunction, biases: Biases, query: Query, items: np.ndarray, threads: int | None
) -> np.ndarray:
    """Each row's rating of its item, within the scale. An unknown item gets the user's mean."""
    ratings, known = biases(query, items[:, None])[:, 0], np.flatnonzero(items >= 0)
    ratings[known] = pair_scores(score, query[known], items[known], threads)
    if np.isnan(ratings).any():
        raise not_finite()
    return biases.clip(ratings)


@dataclass(frozen=True)
class Rated:
    """Held-out ratings, in a model's numbering, each with its own time and context."""

    query: Query
    items: np.ndarray
    ratings: np.ndarray

    @classmethod
    def of(cls, train: Interactions, test: Interactions) -> Self:
        assert test.rating is not None
        rows = np.flatnonzero(~np.isnan(test.rating))
        items = train.items.indices(test.items.ids)[test.item[rows]]
        return cls(query_of(test, rows, train), items, test.rating[rows])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.query[rows], self.items[rows], self.ratings[rows])

    def errors(self, score: ScoreFunction, biases: Biases, threads: int | None) -> np.ndarray:
        return predicted_ratings(score, biases, self.query, self.items, threads) - self.ratings.astype(float)


def error_metrics(errors: np.ndarray) -> dict[str, float]:
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.mean(np.abs(errors)))}
