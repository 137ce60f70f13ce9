"""The non-personalised scorers of a live state: the fallback for unknown users, and a replay's baselines."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.histories import NEVER
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.live.state import LiveState
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Scale, same_for_all

_TIE_BREAK = 1e-12


class LiveCounts(Scorer[Settings]):
    """Gives every request the same scores, which follow a live state."""

    personalised = False
    score_scale = Scale.COUNTS

    def __init__(self, state: LiveState, data: Interactions, count: Callable[[], np.ndarray]) -> None:
        super().__init__(Settings())
        self.data, self._state, self._count = data, state, count

    def fit(self, data: Interactions, run: Run, validation: Any) -> None:
        """Do nothing, as the state does the counting."""

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return same_for_all(self._state.cached(self, self._count)[: len(self.data.items)], encoded, items)


def live_popular(state: LiveState, data: Interactions) -> LiveCounts:
    """Return the scorer of each item's number of users."""
    return LiveCounts(state, data, lambda: state.popularity)


def live_trending(state: LiveState, data: Interactions, half_life: float) -> LiveCounts:
    """Return the scorer of each item's number of users, decayed at a half-life in days."""
    return LiveCounts(state, data, lambda: state.trend((half_life,))[0] + _TIE_BREAK * state.popularity)


def newest_first(state: LiveState, data: Interactions) -> LiveCounts:
    """Return the scorer that ranks items by their first event, the latest first."""

    def minus_age() -> np.ndarray:
        first = state.first_likes
        return np.where(first == NEVER, np.finfo(np.float32).min, first - float(state.clock.now))

    return LiveCounts(state, data, minus_age)
