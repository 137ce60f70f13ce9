"""Losses and their derivatives on rows of scores, for the fused step. nn/losses.py defines them."""

import math
from typing import NamedTuple

import numpy as np
from numba import float32

from neuralcf.kernels.compiler import kernel

NAMES = ("log", "probit", "squared", "bpr", "softmax")
LOG, PROBIT, SQUARED, BPR, SOFTMAX = range(len(NAMES))

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Loss(NamedTuple):
    """A loss and its settings, in a form that Numba can take. `kind` is an index into `NAMES`."""

    kind: int
    sigmoid: bool
    """Whether the squared loss is taken after a sigmoid."""
    negative_weight: float
    temperature: float


@kernel()
def _softplus(x: float) -> tuple[float, float]:
    """Return ln(1 + e^x) and its derivative, the sigmoid."""
    exponential = np.exp(-abs(float32(x)))
    return max(x, 0) + np.log(float32(1) + exponential), (float32(1) if x > 0 else exponential) / (
        float32(1) + exponential
    )


@kernel()
def _probit(x: float) -> tuple[float, float]:
    """Return -ln Phi(-x) and its derivative. Where Phi underflows, its asymptotic series is used."""
    log_density = -0.5 * x * x - _LOG_ROOT_TWO_PI
    if x < 30:
        log_tail = math.log(0.5 * math.erfc(x / math.sqrt(2)))
    else:
        log_tail = log_density - math.log(x) + math.log1p(3 / x**4 - 1 / x**2)
    return -log_tail, math.exp(log_density - log_tail)


@kernel()
def differentiate(loss: Loss, scores: np.ndarray, weights: np.ndarray, scale: float) -> float:
    """Return `scale` times the summed loss of the rows, and replace each score by its derivative.

    Each row of `scores` holds a positive's score and then its negatives'. `weights` has one for each row.
    """
    rows, width = scores.shape
    total = 0.0
    for row in range(rows):
        weight = scale * weights[row]
        if loss.kind == BPR:
            negatives_gradient = 0.0
            for column in range(1, width):
                value, derivative = _softplus(scores[row, column] - scores[row, 0])
                total += weight * value / (width - 1)
                scores[row, column] = weight * derivative / (width - 1)
                negatives_gradient += scores[row, column]
            scores[row, 0] = -negatives_gradient
        elif loss.kind == SOFTMAX:
            max_score, normalizer = scores[row, 0], 0.0
            for column in range(width):
                max_score = max(max_score, scores[row, column])
            total += weight * (max_score - scores[row, 0]) / loss.temperature
            for column in range(width):
                scores[row, column] = np.exp(float32((scores[row, column] - max_score) / loss.temperature))
                normalizer += scores[row, column]
            total += weight * math.log(normalizer)
            for column in range(width):
                scores[row, column] = (
                    weight / loss.temperature * (scores[row, column] / normalizer - (column == 0))
                )
        else:
            for column in range(width):
                score, sign = scores[row, column], -1.0 if column == 0 else 1.0
                if loss.kind == SQUARED:
                    output = _softplus(score)[1] if loss.sigmoid else score
                    error = output - (column == 0)
                    value, derivative = (
                        error * error,
                        2 * error * (output * (1 - output) if loss.sigmoid else 1),
                    )
                else:
                    value, derivative = _softplus(sign * score) if loss.kind == LOG else _probit(sign * score)
                    derivative *= sign
                pair_weight = (weight if column == 0 else scale * loss.negative_weight) / width
                total += pair_weight * value
                scores[row, column] = pair_weight * derivative
    return total
