"""Boosts: factors on items' odds, applied to scores of any scale.

Logits gain the factor's logarithm, and counts are multiplied by it. Other scores have no odds of their own,
so each row is read as logits in a unit that is found from its spread.

So a factor of 2 has these effects, and the scores that are shown include them:

- It adds ln 2 to a score of the blend, or of a network with the `log` or `bpr` loss.
- It doubles a score of `popular` or `trending`, and of the popular items that a stranger gets.
- For any other score, such as that of `ease` or a predicted rating, it adds ln 2 in a unit in which the
  user's ten best scores lie 4 above their median.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from neuralcf.data.query import Query
from neuralcf.ranking.scores import Reranked, Scale, ScoreFunction
from neuralcf.ranking.top_k import mean_of_largest

_BEST, _LOGITS_ABOVE_MEDIAN = 10, 4.0
"""Scores of no known scale are read as if a row's ten best lay four logits above its median."""


@dataclass(frozen=True)
class Boosted:
    """Multiplies each item's odds by a factor, in every row of a score function."""

    log_factors: np.ndarray
    scales: Callable[[Query], np.ndarray]
    """Returns the `Scale` of each row's scores."""

    def __call__(self, score: ScoreFunction) -> ScoreFunction:
        """Return the score function with the boosts. They also decide what enters a shortlist."""
        if isinstance(score, Reranked):
            return score.wrapped(lambda stage: partial(self._scores, stage))
        return partial(self._scores, score)

    def _scores(self, score: ScoreFunction, query: Query, items: np.ndarray | None) -> np.ndarray:
        scores, scales = score(query, items), self.scales(query)
        gains = self.log_factors if items is None else self.log_factors[items]
        units = np.ones(len(query))
        if len(rows := np.flatnonzero(scales == Scale.OTHER)):
            units[rows] = _logit_units(scores[rows] if items is None else score(query[rows], None))
        is_count = (scales == Scale.COUNTS)[:, None]
        return np.where(is_count, scores * np.exp(gains), scores + units[:, None] * gains).astype(np.float32)


def _logit_units(scores: np.ndarray) -> np.ndarray:
    """Return the difference of scores that stands for one logit, in each row of scores for all items."""
    best = min(_BEST, max(scores.shape[1] // 4, 1))
    spread = mean_of_largest(scores, best) - np.median(scores, axis=1)
    return np.where(spread > 0, spread / _LOGITS_ABOVE_MEDIAN, 1)
