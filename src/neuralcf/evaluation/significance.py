"""Confidence intervals and paired significance tests over users.

They account for which users happened to be tested, and not for the randomness of training.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from neuralcf.core.run import generator

SIGNIFICANCE_LEVEL = 0.05
_BOOTSTRAP_RESAMPLES = 2000
_BOOTSTRAP_BATCH_VALUES = 2**22  # how many resampled values are in memory at once
_MAX_SIGN_FLIP_USERS = 12  # so few values are far from normal, and all 2^12 flips of their signs can be tried
_STREAM = 105

Interval = tuple[float, float]


class PairedDifference(NamedTuple):
    """The difference between two models' scores on the same users."""

    mean: float
    interval: Interval | None
    """The mean's 95% bootstrap interval, or None for a single user."""
    p: float
    """The two-sided p-value."""
    test: str
    """Which test gave `p`: `identical`, `binomial`, `sign-flip` or `t`."""


def mean_interval(values: np.ndarray) -> Interval | None:
    """Return Student's 95% interval for the mean of a non-negative score, or None for a single value."""
    if len(values) < 2:
        return None
    margin = stats.t.ppf(1 - SIGNIFICANCE_LEVEL / 2, len(values) - 1) * stats.sem(values)
    return max(float(values.mean() - margin), 0.0), float(values.mean() + margin)


def paired_test(first: np.ndarray, second: np.ndarray, seed: int = 0) -> PairedDifference:
    """Test whether `first - second` has a mean of 0. Both hold a score for each of the same users.

    The test is exact where the t-test would be poor: for differences of one size, and where few users differ.
    """
    differences = first - second
    if not differences.any():
        return PairedDifference(0.0, (0.0, 0.0), 1.0, "identical")
    disagreements = differences[differences != 0]
    if len(np.unique(np.abs(disagreements))) == 1:  # as with hits: all that can matter is which model wins
        p, test = binomial_test(differences), "binomial"
    elif len(disagreements) <= _MAX_SIGN_FLIP_USERS:
        p, test = sign_flip_test(disagreements), "sign-flip"
    else:
        p, test = t_test(differences), "t"
    return PairedDifference(float(differences.mean()), _bootstrap_interval(differences, seed), p, test)


def t_test(differences: np.ndarray) -> float:
    """Return the p-value of the paired t-test."""
    return float(stats.ttest_1samp(differences, 0).pvalue)


def binomial_test(differences: np.ndarray) -> float:
    """Return the p-value of the exact sign test, over the users on whom the two models disagree."""
    wins = int((differences > 0).sum())
    disagreements = int((differences != 0).sum())
    return float(stats.binomtest(wins, disagreements).pvalue)


def sign_flip_test(differences: np.ndarray) -> float:
    """Return the p-value of the exact permutation test, over every way to flip the differences' signs."""
    result = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=2 ** len(differences)
    )
    return float(result.pvalue)


def _bootstrap_interval(differences: np.ndarray, seed: int) -> Interval | None:
    """Return the 95% percentile bootstrap interval of the mean, or None for a single value."""
    if len(differences) < 2:
        return None
    low, high = stats.bootstrap(
        (differences,),
        np.mean,
        n_resamples=_BOOTSTRAP_RESAMPLES,
        batch=max(_BOOTSTRAP_BATCH_VALUES // len(differences), 1),
        method="percentile",
        random_state=generator(seed, _STREAM),
    ).confidence_interval
    return float(low), float(high)


def holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return p-values corrected by Holm's method, which bounds the chance of any false finding among them."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(scaled)
    return np.minimum(corrected, 1).tolist()


def linearised_errors(metric: str, errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Turn each user's `rmse` or `mae` over `counts` ratings into a score that can be averaged and tested.

    This is the delta method. The scores' mean is the error over all ratings. Their standard error is that
    error's, when users are sampled each with all of their ratings.
    """
    power = 2 if metric == "rmse" else 1
    mean_loss = np.average(errors**power, weights=counts)
    overall_error = mean_loss ** (1 / power)
    slope = power * overall_error ** (power - 1) or 1  # of the mean loss against the error
    return overall_error + counts / counts.mean() * (errors**power - mean_loss) / slope
