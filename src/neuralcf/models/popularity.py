"""The non-personalised scorers, which are the fallback for unknown users and the baselines for a model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings, log_range, rounded, setting
from neuralcf.core.spelling import option
from neuralcf.data.features.trend import Trend, span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.evaluation.validation import hold_out
from neuralcf.live.state import LiveState
from neuralcf.models.live import LiveCounts, live_popular, live_trending
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.scorer import S, Scorer
from neuralcf.ranking.scores import Scale, Search, same_for_all
from neuralcf.ranking.search import ordered_search
from neuralcf.ranking.validation import Validation, whole_log

_TIE_BREAK = 1e-12
_HALF_LIFE_BUDGET = 1e7


class _SameForAll(Scorer[S]):
    """A scorer that ranks the items in one order for every request at the log's end."""

    personalised = False
    score_scale = Scale.COUNTS

    def search(self, query: Query, index: VectorIndex) -> Search:
        """Return the search that reads that order, and so has no use for the index of its model."""
        return ordered_search(self, query, self._order)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self(Query(np.full(1, -1)))[0], kind="stable").astype(np.int32)


class PopularScorer(_SameForAll[Settings]):
    """The items with the most users, which are the same for everyone.

    An item's score is its number of users: the ItemPop baseline of He et al., "Neural Collaborative
    Filtering", WWW 2017.
    """

    name = "popular"

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        self.data = data

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return same_for_all(self.data.popularity, encoded, items)

    def live(self, state: LiveState, data: Interactions, index: VectorIndex | None = None) -> LiveCounts:
        return live_popular(state, data)


class TrendingSettings(Settings):
    half_life: float | None = setting(
        None,
        "The number of days after which an event counts half as much. By default it is chosen on validation "
        "rows.",
        gt=0,
        search=log_range(0.1, 1000),
    )


class TrendingScorer(_SameForAll[TrendingSettings]):
    """The items that are popular now, which are the same for everyone.

    An item's score is its number of users, each decayed exponentially by the time since they last took it.
    Items with nothing recent are in order of popularity.
    """

    name = "trending"
    Settings = TrendingSettings
    uses_time = True

    @classmethod
    def resolve_settings(cls, settings: TrendingSettings, data: Interactions) -> TrendingSettings:
        if not data.has_dates:
            raise NeuralCFError(
                f"trending needs dates and times. Name their column with {option('time_col')}, "
                f"or use {option('model', 'popular')}."
            )
        return settings

    def fit(self, data: Interactions, run: Run, validation: Validation | None) -> None:
        if self.settings.half_life is None:
            half_life = best_half_life(whole_log(data, validation), run, validation)
            self.settings = self.settings.filled(half_life=half_life)
        self.data = data
        self.clear_caches()

    def live(self, state: LiveState, data: Interactions, index: VectorIndex | None = None) -> LiveCounts:
        assert self.settings.half_life is not None
        return live_trending(state, data, self.settings.half_life)

    def load_state(self, state: Tensors, data: Interactions) -> None:
        require(self.settings.half_life is not None and data.time is not None, "half_life")
        self.data = data

    @cached_property
    def trend(self) -> Trend:
        assert self.settings.half_life is not None
        return Trend(self.data, [self.settings.half_life])

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        tie_break = np.float32(_TIE_BREAK) * same_for_all(self.data.popularity, encoded, items)
        if self.trend.is_at_end(encoded.time):
            return same_for_all(self.trend.latest[0, :, 0], encoded, items) + tie_break
        if items is not None and items.ndim == 2:
            return self.trend.of_pairs(encoded.time, items)[..., 0] + tie_break
        marks, rows = self.trend.marks_at(encoded.time, len(encoded))
        return self.trend.counts(marks, items)[rows, :, 0] + tie_break


def half_life_choices(data: Interactions) -> list[float]:
    """Return the half-lives to choose among, in days: from twice the log's span down to 1/1024 of it."""
    span = span_days(data)
    return [rounded(span * 2.0**power) for power in range(1, -11, -1)]


def unvalidated_half_life(data: Interactions) -> float:
    """Return the half-life for a log too small to validate on: a quarter of its span, and at least a week."""
    return max(rounded(span_days(data) / 4), 7.0)


def best_half_life(data: Interactions, run: Run, validation: Validation | None) -> float:
    """Return the half-life, in days, with which `trending` has the best NDCG@10 on validation rows."""
    validation = validation or hold_out(data, "time", run, quiet=True)
    if validation is None:
        return unvalidated_half_life(data)
    sample = replace(validation, metric="ndcg@10").sampled(_HALF_LIFE_BUDGET)
    choices = half_life_choices(data)
    scores, trends = [], Trend(sample.train, choices)
    for number, half_life in enumerate(choices):
        scorer = TrendingScorer(TrendingSettings(half_life=half_life))
        scorer.fit(sample.train, run, None)
        scorer.trend = trends.only(number)
        scores.append(sample.score(scorer)[0])
    return choices[np.argmax(scores)]
