"""A softmax regression over each request's candidates, by which a ranker's weights are fitted.

The weights have a Gaussian prior, so they stay near its mean where the evidence is thin.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from neuralcf.pipeline.constants import PRIOR_STD, REPEAT_PRIOR_STD, SEEN_PRIOR_STD
from neuralcf.pipeline.ranker import WEIGHT_SETS, Ranker

_SET_STD = np.array([PRIOR_STD[name.rstrip(" 0123456789")] for name in WEIGHT_SETS])
_FIXED_STD = 1e-4
_SCALE_STD, _LEAST_SCALE = 1.0, 0.25
_SPREAD_REQUESTS, _HESSIAN_REQUESTS, _BLOCK_REQUESTS = 1000, 400, 16
_MOST_STEPS, _TOLERANCE = 60, 1e-6


class Examples(NamedTuple):
    """N requests with C candidates each, among which is at least one target."""

    features: np.ndarray
    """[N, C, F]"""
    offsets: np.ndarray
    """[N, C]: a fixed part of each logit, which is -inf for padding."""
    targets: np.ndarray
    """[N, C]: a row sums to the request's weight."""
    set_shares: np.ndarray
    """[N, weight sets]"""
    users: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        """Return several sets of examples as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, mask: np.ndarray | np.bool) -> "Examples":
        """Return the requests that a mask selects."""
        return Examples(*(part[mask] for part in self))


def fit_weights(
    examples: Examples,
    prior: Ranker,
    start: Ranker,
    fixed: Collection[str] = (),
    width: float | np.ndarray = 1.0,
) -> Ranker:
    """Return the most probable weights for unseen items.

    Args:
        examples: Choices among unseen items.
        prior: The mean of the prior.
        start: Where the search begins.
        fixed: The features that keep the prior's weights.
        width: A factor on the prior's standard deviations, or one for each weight set.
    """
    is_fixed = np.array([name in fixed for name in prior.features])
    std = np.where(is_fixed, _FIXED_STD, (width * _SET_STD)[:, None])
    weights = _fit(examples, prior.weights, start.weights, std)
    return replace(prior, weights=np.where(is_fixed, prior.weights, weights))


def rescaled(examples: Examples, ranker: Ranker, fixed: Collection[str] = ()) -> Ranker:
    """Return the ranker with its free weights times the one factor, at least _LEAST_SCALE, that fits best.

    How predictable users are varies far more between logs than which features matter. Without this step, a
    fit gets the right sharpness by moving weights that have nothing to do with it.
    """
    is_fixed = np.array([name in fixed for name in ranker.features])
    weights = examples.set_shares @ ranker.weights
    logits = examples.features @ np.stack([weights * ~is_fixed, weights * is_fixed], axis=2)
    of_scale = examples._replace(
        features=logits[..., :1],
        offsets=examples.offsets + logits[..., 1],
        set_shares=np.ones((len(logits), 1), np.float32),
    )
    one = np.ones((1, 1), np.float32)
    scale = _fit(of_scale, one, one, one * _SCALE_STD).clip(_LEAST_SCALE)
    return replace(ranker, weights=np.where(is_fixed, ranker.weights, scale * ranker.weights))


def fit_seen_weights(examples: Examples, prior: Ranker, of_repeats: Collection[str]) -> Ranker:
    """Return the most probable weights for seen items, from examples whose offsets hold the other scores."""
    std = np.array([[REPEAT_PRIOR_STD if name in of_repeats else SEEN_PRIOR_STD for name in prior.features]])
    mean = prior.seen_weights[None]
    return replace(prior, seen_weights=_fit(examples, mean, mean, std)[0])


def _fit(examples: Examples, mean: np.ndarray, start: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Return the MAP weights [weight sets, F] of a softmax over each request's candidates, by L-BFGS.

    The search runs in coordinates in which the Hessian at the start is the identity, so it takes few steps.
    """
    features, offsets, targets, shares, _ = examples
    if not len(features):
        return mean
    real, mass = np.isfinite(offsets), targets.sum(axis=1, keepdims=True)

    def probabilities(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = (features @ (shares @ weights.astype(np.float32))[..., None])[..., 0] + offsets
        logits -= logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits)
        sums = exponentials.sum(axis=1, keepdims=True)
        return exponentials / sums, np.where(real, logits - np.log(sums), 0)

    sample = slice(None, None, len(features) // _SPREAD_REQUESTS + 1)
    spreads = np.sqrt(
        np.diag(_covariance(features[sample], (real / real.sum(axis=1, keepdims=True))[sample]))
    )
    precision = (np.maximum(spreads, 0.1) / std) ** 2
    sample = slice(None, None, len(features) // _HESSIAN_REQUESTS + 1)
    covariance = _covariance(features[sample], probabilities(start)[0][sample])
    hessian = np.kron((shares * mass).T @ shares, covariance) + np.diag(precision.ravel())
    whitening = linalg.solve_triangular(linalg.cholesky(hessian), np.eye(len(hessian)))

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + (whitening @ step).reshape(start.shape)
        chances, log_chances = probabilities(weights)
        gradient = shares.T @ ((mass * chances - targets)[:, None] @ features)[:, 0]
        pull = precision * (weights - mean)
        value = (pull * (weights - mean)).sum() / 2 - (targets * log_chances).sum(dtype=float)
        return value, (gradient + pull).ravel() @ whitening

    options: Any = {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
    step = optimize.minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options).x
    return (start + (whitening @ step).reshape(start.shape)).astype(np.float32)


def _covariance(features: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Return the mean over requests of the features' covariance among a request's candidates."""
    total, width = np.zeros((features.shape[2],) * 2), features.shape[2]
    for start in range(0, len(features), _BLOCK_REQUESTS):
        own, weights = features[start : start + _BLOCK_REQUESTS], chances[start : start + _BLOCK_REQUESTS]
        centred = own - weights[:, None].astype(np.float32) @ own
        centred *= np.sqrt(weights, dtype=np.float32)[..., None]
        flat = centred.reshape(-1, width).astype(float)
        total += flat.T @ flat
    return total / len(features)
