"""The baselines for ratings: the mean, and the mean plus a bias for each user and each item."""

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require, vector
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import same_for_all
from neuralcf.ranking.validation import Validation, whole_log

_SWEEPS = 15
_USER_PRIOR, _ITEM_PRIOR = 5.0, 4.0  # a bias is shrunk as if by this many more ratings at the mean


class BiasScorer(Scorer[Settings]):
    """r = mean + b_u + b_i, fitted by alternating ridge regressions (Koren, KDD 2008)."""

    name = "biases"

    mean: float
    residual_std: float
    """The standard deviation of the ratings about this model."""
    low: float
    high: float
    """The ends of the rating scale."""
    user_biases: np.ndarray
    item_biases: np.ndarray
    """Both end in an extra 0, so that an unknown id, whose index is -1, has no bias."""

    def __init__(self) -> None:
        super().__init__(Settings())

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self.solve(data, whole_log(data, validation))

    def solve(self, data: Interactions, whole: Interactions) -> None:
        """Fit the biases to `data`, and take the ends of the scale from the ratings of `whole`."""
        assert data.rating is not None and whole.rating is not None
        rated = ~np.isnan(data.rating)
        user, item, ratings = data.user[rated], data.item[rated], data.rating[rated].astype(np.float64)
        self.data, self.mean = data, float(ratings.mean())
        centred = ratings - self.mean
        user_counts = np.bincount(user, minlength=len(data.users) + 1) + _USER_PRIOR
        item_counts = np.bincount(item, minlength=len(data.items) + 1) + _ITEM_PRIOR
        user_biases = np.zeros(len(user_counts))
        for _ in range(_SWEEPS):
            item_biases = np.bincount(item, centred - user_biases[user], len(item_counts)) / item_counts
            user_biases = np.bincount(user, centred - item_biases[item], len(user_counts)) / user_counts
        self.residual_std = float(np.std(centred - user_biases[user] - item_biases[item]))
        self.low, self.high = float(np.nanmin(whole.rating)), float(np.nanmax(whole.rating))
        self.user_biases, self.item_biases = user_biases.astype(np.float32), item_biases.astype(np.float32)

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        item_biases = self.item_biases[slice(-1) if items is None else items]
        return self.mean + self.user_biases[encoded.users, None] + item_biases

    def clip(self, ratings: np.ndarray) -> np.ndarray:
        """Return the ratings moved into the scale."""
        return np.clip(ratings, self.low, self.high)

    def state(self) -> Tensors:
        scale = np.array([self.mean, self.residual_std, self.low, self.high])
        return {"scale": scale, "users": self.user_biases, "items": self.item_biases}

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(data.rating is not None, "events.rating")
        self.data = data
        self.user_biases, self.item_biases = (vector(state, name, np.float32) for name in ("users", "items"))
        require((len(self.user_biases) - 1, len(self.item_biases) - 1) == data.shape, "biases")
        scale = vector(state, "scale", np.float64)
        require(len(scale) == 4, "scale")
        self.mean, self.residual_std, self.low, self.high = scale.tolist()
        require(self.low <= self.high and self.residual_std >= 0, "scale")


class MeanRatingScorer(Scorer[Settings]):
    """Predicts the mean of all ratings for every pair."""

    name = "mean"
    personalised = False

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        assert data.rating is not None
        self.data, self.mean = data, float(np.nanmean(data.rating, dtype=np.float64))

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return same_for_all(np.broadcast_to(self.mean, len(self.data.items)), encoded, items)
