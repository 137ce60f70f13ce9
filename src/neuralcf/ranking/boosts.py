"""Boosts: factors on items' odds, applied to scores of any scale.

Logits gain the factor's logarithm, and counts are multiplied by it. Other scores have no odds of their own,
so each row is read as logits in a unit that is found from its spread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from neuralcf.data.entries import places_in
from neuralcf.data.query import Query
from neuralcf.ranking.scores import Reranked, Scale, ScoreFunction, TwoStage
from neuralcf.ranking.top_k import mean_of_largest

_BEST, _LOGITS_ABOVE_MEDIAN = 10, 4.0
"""Scores of no known scale are read as if a row's ten best lay four logits above its median."""


class LogFactors(NamedTuple):
    """The logarithm of the factor on each item's odds, as a part that requests share and a request's own."""

    shared: np.ndarray
    """One for each item."""
    highest: float
    """The largest of `shared`."""
    own_items: np.ndarray = np.empty(0, np.int32)
    """The sorted indices of some items."""
    own: np.ndarray = np.empty(0)
    """A further amount for each of those, which is never positive."""

    def of(self, items: np.ndarray | None) -> np.ndarray:
        """Return the logarithms for some items, or with None for all."""
        items = np.arange(len(self.shared)) if items is None else items
        return self.shared[items] + np.append(self.own, 0)[places_in(self.own_items, items)]


@dataclass(frozen=True)
class Boosted:
    """Multiplies each item's odds by a factor, in every row of a score function."""

    log_factors: LogFactors
    scales: Callable[[Query], np.ndarray]
    """Returns the `Scale` of each row's scores."""

    def __call__(self, score: ScoreFunction) -> ScoreFunction:
        """Return the score function with the boosts. They also decide what enters a shortlist."""
        if isinstance(score, TwoStage):
            return TwoStage(self(score.whole), score.searches, self)
        if isinstance(score, Reranked):
            return score.wrapped(lambda stage: partial(self._scores, stage))
        return partial(self._scores, score)

    def applied(self, query: Query, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return some items' logits or counts with their boosts."""
        return _boosted(scores, self.log_factors.of(items), self.scales(query))

    def highest(self, query: Query, scores: np.ndarray) -> np.ndarray:
        """Return the most that a boost can make of each row's one score: infinity, if it has no scale."""
        scales = self.scales(query)
        highest = _boosted(scores[:, None], np.array(self.log_factors.highest), scales)[:, 0]
        return np.where(scales == Scale.OTHER, np.inf, highest)

    def _scores(self, score: ScoreFunction, query: Query, items: np.ndarray | None) -> np.ndarray:
        scores, scales = score(query, items), self.scales(query)
        units = np.ones(len(query))
        if len(rows := np.flatnonzero(scales == Scale.OTHER)):
            units[rows] = _logit_units(scores[rows] if items is None else score(query[rows], None))
        return _boosted(scores, units[:, None] * self.log_factors.of(items), scales)


def _boosted(scores: np.ndarray, gains: np.ndarray, scales: np.ndarray) -> np.ndarray:
    is_count = (scales == Scale.COUNTS)[:, None]
    return np.where(is_count, scores * np.exp(gains * is_count), scores + gains).astype(np.float32)


def _logit_units(scores: np.ndarray) -> np.ndarray:
    """Return the difference of scores that stands for one logit, in each row of scores for all items."""
    best = min(_BEST, max(scores.shape[1] // 4, 1))
    spread = mean_of_largest(scores, best) - np.median(scores, axis=1)
    return np.where(spread > 0, spread / _LOGITS_ABOVE_MEDIAN, 1)
