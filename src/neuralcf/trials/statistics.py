"""Intervals that stay valid however often they are looked at. The functions take numbers or arrays.

All rest on the beta-binomial mixture (Robbins, 1970). After s successes and f failures, the evidence against
a probability p is M(p) = B(a + s, b + f) / (B(a, b) p^s (1 - p)^f). At the true p this is a martingale that
starts at 1, so by Ville's inequality it ever reaches 1 / alpha with a probability of at most alpha. The
interval is every p whose evidence is below that. The same holds for the mean of M over several priors (a, b),
which keeps the interval narrow for small differences and for large ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, log_expit

ALPHA = 0.05
SIZES_ALPHA = 0.001
"""How often a sound trial is ever said to have arms of the wrong sizes."""
_PRIOR_PRECISIONS = 16.0, 1.0
"""Half of the mixture expects log odds about 0.25 from no difference, and half about 1."""
_PSEUDO_MISSES = 4.0
_FARTHEST_LOG_ODDS, _HALVINGS = 40.0, 45
MOST_GROWTH = 1000
"""No forecast is made beyond this multiple of the visitors so far."""


class Interval(NamedTuple):
    """An estimate of a ratio, with its bounds. The ratio is 1 if the arms are equally good."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Contest(NamedTuple):
    """Counts for and against the model, and the odds between them that equal arms would give."""

    wins: np.ndarray
    losses: np.ndarray
    even_odds: np.ndarray

    def log_evidence(self, log_ratio: ArrayLike = 0.0) -> np.ndarray:
        """Return ln M at the odds that a ratio between the arms would give. By default they are equal."""
        priors = [(one * (1 + self.even_odds), one * (1 + 1 / self.even_odds)) for one in _PRIOR_PRECISIONS]
        mixtures = (betaln(a + self.wins, b + self.losses) - betaln(a, b) for a, b in priors)
        log_odds = np.log(self.even_odds) + log_ratio
        likelihood = self.wins * log_expit(log_odds) + self.losses * log_expit(-log_odds)
        return np.logaddexp(*mixtures) - np.log(2) - likelihood

    def winner(self, alpha: float = ALPHA) -> np.ndarray:
        """Return 1 where the model is ahead, -1 where it is behind, and 0 where the interval holds 1."""
        return np.sign(self.wins - self.even_odds * self.losses) * (self.log_evidence() >= -np.log(alpha))

    def interval(self) -> Interval:
        """Return the ratio of the odds to the even odds. With no counts, its estimate is NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate = self.wins / self.losses / self.even_odds
            centre = np.nan_to_num(np.log(estimate)).clip(-_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS)
        low, high = (
            np.exp(_boundary(lambda ratio: self.log_evidence(ratio) >= -np.log(ALPHA), centre, end))
            for end in (-_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS)
        )
        return Interval(estimate, np.where(self.wins > 0, low, 0), np.where(self.losses > 0, high, np.inf))

    def growth_needed(self) -> np.ndarray:
        """Return the multiple of the visitors that gives a winner if the rates hold, or inf if it is huge."""

        def decides(log_growth: ArrayLike) -> np.ndarray:
            growth = np.exp(log_growth)
            return Contest(self.wins * growth, self.losses * growth, self.even_odds).winner() != 0

        most = np.log(MOST_GROWTH)
        return np.where(decides(most), np.exp(_boundary(decides, np.zeros_like(self.wins), most)), np.inf)


def preference(for_model: ArrayLike, for_against: ArrayLike) -> Contest:
    """Return the contest of an interleaving, given how many visitors clicked each arm's picks more."""
    return Contest(np.asarray(for_model, float), np.asarray(for_against, float), np.ones(()))


def split(clickers: tuple[ArrayLike, ArrayLike], visitors: tuple[ArrayLike, ArrayLike]) -> Contest:
    """Return the contest of a split, given the model's counts and then its opponent's.

    Its ratio is that of the shares of visitors who click. Where few click, the odds that a clicker is in the
    model's arm are that ratio times the ratio of the arms' sizes. Where a share p clicks, the count varies
    less, by a factor of 1 - p, so each arm's counts are divided by that. This step is an approximation.
    """
    counts, sizes = np.asarray(clickers, float), np.maximum(np.asarray(visitors, float), 1)
    weights = (sizes + _PSEUDO_MISSES) / (sizes - counts + _PSEUDO_MISSES)
    counts, sizes = counts * weights, sizes * weights
    return Contest(counts[0], counts[1], sizes[0] / sizes[1])


def sizes_fit(visitors: tuple[ArrayLike, ArrayLike], share: float) -> np.ndarray:
    """Return whether chance explains the sizes of the arms, given the share that the opponent should have."""
    sizes = np.asarray(visitors, float)
    return Contest(sizes[0], sizes[1], np.asarray((1 - share) / share)).winner(SIZES_ALPHA) == 0


def _boundary(is_beyond: Callable[[np.ndarray], np.ndarray], inside: np.ndarray, end: float) -> np.ndarray:
    """Find by bisection where a condition starts to hold, between a point at which it fails and an end."""
    outside = np.full_like(inside, end)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        beyond = is_beyond(middle)
        inside, outside = np.where(beyond, inside, middle), np.where(beyond, middle, outside)
    return outside
