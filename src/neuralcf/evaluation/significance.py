"""Whether a difference is more than the luck of which users were tested."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from neuralcf.core.run import generator

LEVEL = 0.05
_RESAMPLES = 2000
_RESAMPLED_AT_ONCE = 2**22
_MOST_FLIPPED = 12  # so few values are far from normal, and all 2^12 flips of their signs can be tried
_STREAM = 105

Interval = tuple[float, float]


class Difference(NamedTuple):
    mean: float
    interval: Interval | None
    p: float
    test: str


def mean_interval(values: np.ndarray) -> Interval | None:
    """Student's 95% interval for the mean of a figure that cannot be negative. One user gives none."""
    if len(values) < 2:
        return None
    reach = stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * stats.sem(values)
    return max(float(values.mean() - reach), 0.0), float(values.mean() + reach)


def paired(one: np.ndarray, other: np.ndarray, seed: int = 0) -> Difference:
    """`one` less `other`, which hold a value for each of the same users. The test is two-sided."""
    gaps = one - other
    if not gaps.any():
        return Difference(0.0, (0.0, 0.0), 1.0, "identical")
    if len(np.unique(np.abs(gaps[gaps != 0]))) == 1:  # as with hits: only who wins can matter
        p, test = binomial_test(gaps), "binomial"
    elif len(gaps) <= _MOST_FLIPPED:
        p, test = sign_flip_test(gaps), "sign-flip"
    else:
        p, test = t_test(gaps), "t"
    return Difference(float(gaps.mean()), _bootstrap(gaps, seed), p, test)


def t_test(gaps: np.ndarray) -> float:
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def binomial_test(gaps: np.ndarray) -> float:
    """Exact, on the users where the two models disagree."""
    return float(stats.binomtest(int((gaps > 0).sum()), int((gaps != 0).sum())).pvalue)


def sign_flip_test(gaps: np.ndarray) -> float:
    """Exact, over every way to flip the signs."""
    flips = stats.permutation_test((gaps,), np.mean, permutation_type="samples", n_resamples=2 ** len(gaps))
    return float(flips.pvalue)


def _bootstrap(gaps: np.ndarray, seed: int) -> Interval | None:
    if len(gaps) < 2:
        return None
    rng, batch = generator(seed, _STREAM), max(_RESAMPLED_AT_ONCE // len(gaps), 1)
    low, high = stats.bootstrap(
        (gaps,), np.mean, n_resamples=_RESAMPLES, batch=batch, method="percentile", random_state=rng
    ).confidence_interval
    return float(low), float(high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: with these, the chance of any false finding among them stays at the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()


def error_shares(metric: str, errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From each user's `rmse` or `mae` over `counts` ratings, values that can be treated like any others.

    Their mean is the error over all the ratings. Their spread gives its standard error when users are
    sampled, each with all of their ratings (the delta method).
    """
    power = 2 if metric == "rmse" else 1
    mean = np.average(errors**power, weights=counts)
    overall = mean ** (1 / power)
    return overall + counts / counts.mean() * (errors**power - mean) / (power * overall ** (power - 1) or 1)
