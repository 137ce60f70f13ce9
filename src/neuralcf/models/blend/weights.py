"""The blend's weights: how they depend on the request, their defaults, and how they are fitted.

A request's weights are a mixture of a few sets, by how long its history is and whether its user is cold. They
are fitted by a softmax over each request's candidates, under a Gaussian prior around the defaults, so that
they stay near those where the evidence is thin.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from neuralcf.data.tensors import Tensors, matrix
from neuralcf.models.blend.histories import REPEAT_FEATURES, WeightedHistories
from neuralcf.models.blend.priors import Column
from neuralcf.models.blend.signals import NEW_ITEM_TEXT

_LENGTH_KNOTS = np.log([1, 4, 16, 128])
GATES = 3 + 2 * len(_LENGTH_KNOTS)
_PRIOR_STD = np.array([0.45, 0.075, 0.45, *[0.15] * len(_LENGTH_KNOTS), *[0.3] * len(_LENGTH_KNOTS)])
"""For each gate, the prior's standard deviation of a weight, in logits for each of its column's own."""
_SEEN_PRIOR_STD, _REPEAT_PRIOR_STD, _FIXED_STD = 0.3, 1.0, 1e-4
_COUNT_WEIGHT = 1.0  # by default, an item that was taken twice as often is twice as likely again
_MOST_STEPS, _TOLERANCE = 60, 1e-6

DEFAULTS: dict[str, float] = {
    "context-ncf": 0.45,
    "neumf": 0.3,
    "sasrec": 0.45,
    "popularity": -0.15,
    "trend 1/1000": 0.1,
    "trend 1/200": 0.05,
    "trend 1/40": 0.1,
    "age": 0.3,
    "cooccurrence all": 0.3,
    "cooccurrence recent": 0.3,
    "cooccurrence target": 0.3,
    "cooccurrence dislike": -0.3,
    "after last": 0.5,
    "ease all": 0.6,
    "ease last": 0.15,
    "graph-filter all": 2.5,
    "ials all": 0.5,
    "ials all log": 1.0,
    "words all": 0.25,
    "words recent": 0.1,
    "vectors all": 0.25,
    "vectors recent": 0.1,
    NEW_ITEM_TEXT.name: 1.5,
}
"""The weights that a log with no validation rows gets. Any other column's is 0.

They are rounded from the weights that were fitted to the validation rows of seven public logs.
"""
BASKET_DEFAULTS: dict[str, float] = {
    "personal": 0.35,
    "trend 1/40": 0.3,
    "baskets all log": 0.5,
    "basket ease all": 0.25,
    "basket ease all log": 0.1,
    "cooccurrence all": 0.2,
    "cooccurrence all log": 0.15,
    "words all": 0.7,
    "vectors all": 0.7,
}
"""The same for completing a basket."""


def gates(histories: WeightedHistories, is_cold: np.ndarray) -> np.ndarray:
    """Return how much each set of weights counts for each request, [B, GATES].

    The sets are: one for all; one that grows with the time since the last event; one for cold users; and for
    known and for cold users, one for each knot of the history's length, between which they are interpolated.
    """
    position = np.interp(np.log(np.maximum(histories.lengths, 1)), _LENGTH_KNOTS, range(len(_LENGTH_KNOTS)))
    by_length = np.maximum(1 - np.abs(position[:, None] - np.arange(len(_LENGTH_KNOTS))), 0)
    cold = is_cold[:, None]
    idle = np.tanh(histories.idle[:, None] / 3) * 2 - 1
    return np.hstack([np.ones_like(idle), idle, cold, by_length * ~cold, by_length * cold], dtype=np.float32)


class Examples(NamedTuple):
    """N requests with C candidates each, among which is at least one target."""

    features: np.ndarray
    """[N, C, F]"""
    offsets: np.ndarray
    """[N, C]: a fixed part of each logit, which is -inf for padding."""
    targets: np.ndarray
    """[N, C]: a row sums to the request's weight."""
    gates: np.ndarray
    users: np.ndarray

    def of_users(self, mask: np.ndarray | np.bool) -> "Examples":
        return Examples(*(part[mask] for part in self))


@dataclass(frozen=True)
class BlendWeights:
    """The weights of F columns: the networks' logits, and then `Signals.columns`."""

    by_gate: np.ndarray
    """[GATES, F]"""
    for_seen: np.ndarray
    """[1, F + R]: what an item that the request has seen also gets, for its columns and its repeats."""

    def without(self, is_dropped: np.ndarray) -> Self:
        """Return these weights with 0 for a mask of the columns."""
        for_seen = self.for_seen.copy()
        for_seen[:, : len(is_dropped)] *= ~is_dropped
        return type(self)(self.by_gate * ~is_dropped, for_seen)

    @classmethod
    def defaults(cls, columns: list[Column], repeat_features: int = len(REPEAT_FEATURES)) -> Self:
        """Return the fixed weights: those for baskets, if the columns are for baskets."""
        values = BASKET_DEFAULTS if any(column.member == "baskets" for column in columns) else DEFAULTS
        by_gate = np.zeros((GATES, len(columns)), np.float32)
        by_gate[0] = [values.get(column.name, 0) for column in columns]
        for_seen = np.zeros((1, len(columns) + repeat_features), np.float32)
        for_seen[0, len(columns) + REPEAT_FEATURES.index("slow count")] = _COUNT_WEIGHT
        return cls(by_gate, for_seen)

    def fitted_to_unseen(
        self, examples: Examples, start: "BlendWeights", columns: list[Column], spread: float = 1.0
    ) -> Self:
        """Return the MAP `by_gate`, with these as the prior's mean, searching from `start`.

        `spread` scales the prior's standard deviations. The weight of a new item's text stays as it is. It
        orders the new items among themselves, which has to work even if none of them was a target.
        """
        is_free = np.array([column != NEW_ITEM_TEXT for column in columns])
        std = np.where(is_free, spread * _PRIOR_STD[:, None], _FIXED_STD)
        by_gate = _fit(examples, self.by_gate, start.by_gate, std)
        return type(self)(by_gate, self.for_seen)

    def fitted_to_repeats(self, examples: Examples) -> Self:
        """Return the MAP `for_seen`, from examples whose offsets hold the logits under `by_gate`."""
        std = np.full(self.for_seen.shape, _SEEN_PRIOR_STD)
        std[:, self.by_gate.shape[1] :] = _REPEAT_PRIOR_STD
        return type(self)(self.by_gate, _fit(examples, self.for_seen, self.for_seen, std))

    def to_tensors(self, prefix: str = "") -> Tensors:
        return {f"{prefix}weights": self.by_gate, f"{prefix}seen_weights": self.for_seen}

    def loaded_from(self, tensors: Tensors, prefix: str = "") -> Self:
        """Return the weights that a file holds, which must have the shapes of these."""
        by_gate = matrix(tensors, f"{prefix}weights", *self.by_gate.shape)
        return type(self)(by_gate, matrix(tensors, f"{prefix}seen_weights", *self.for_seen.shape))


def _fit(examples: Examples, mean: np.ndarray, start: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Return the MAP weights [gates, F] of a softmax over each request's candidates, by L-BFGS.

    The search runs in coordinates in which the Hessian at the start is the identity, so it takes few steps.
    """
    from scipy import linalg, optimize  # they are slow to import, and answering needs neither

    features, offsets, targets, gate_values, _ = examples
    if not len(features):
        return mean
    real, mass = np.isfinite(offsets), targets.sum(axis=1, keepdims=True)

    def probabilities(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = (features @ (gate_values @ weights.astype(np.float32))[..., None])[..., 0] + offsets
        logits -= logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits)
        sums = exponentials.sum(axis=1, keepdims=True)
        return exponentials / sums, np.where(real, logits - np.log(sums), 0)

    sample = slice(None, None, len(features) // 2000 + 1)
    spreads = np.sqrt(
        np.diag(_covariance(features[sample], (real / real.sum(axis=1, keepdims=True))[sample]))
    )
    precision = (np.maximum(spreads, 0.1) / std) ** 2
    covariance = _covariance(features[sample], probabilities(start)[0][sample])
    hessian = np.kron((gate_values * mass).T @ gate_values, covariance) + np.diag(precision.ravel())
    whitening = linalg.solve_triangular(linalg.cholesky(hessian), np.eye(len(hessian)))

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + (whitening @ step).reshape(start.shape)
        chances, log_chances = probabilities(weights)
        gradient = gate_values.T @ ((mass * chances - targets)[:, None] @ features)[:, 0]
        pull = precision * (weights - mean)
        value = (pull * (weights - mean)).sum() / 2 - (targets * log_chances).sum(dtype=float)
        return value, (gradient + pull).ravel() @ whitening

    options: Any = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
    step = optimize.minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options).x
    return (start + (whitening @ step).reshape(start.shape)).astype(np.float32)


def _covariance(features: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Return the mean over requests of the columns' covariance among a request's candidates."""
    centred = features - chances[:, None].astype(np.float32) @ features
    flat = (
        (centred * np.sqrt(chances, dtype=np.float32)[..., None]).reshape(-1, features.shape[2]).astype(float)
    )
    return flat.T @ flat / len(features)
