"""ItemPop: an item's score is the number of users who have it."""

import numpy as np

from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import Validation
from neuralcf.ranking.lists import ScoreFunction
from neuralcf.recommender.recommender import Recommender, S


class SameForAll(Recommender[S]):
    """A baseline as a model: it has nothing to learn but the log's counts."""

    personalised = False

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        pass

    def _encode(self, query: Query) -> Query:
        return query

    def _score(self, state: Query, items: np.ndarray | None) -> np.ndarray:
        return self._fallback(state, items)

    @property
    def _fallback(self) -> ScoreFunction:
        return self._baselines[self.name]


class Popular(SameForAll[Settings]):
    """The items that most users have."""

    name = "popular"
