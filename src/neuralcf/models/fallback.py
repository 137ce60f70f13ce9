"""Route each row of a query to a model, or to a fallback where the model knows nothing of the user."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.in_context import InContext
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.protocols import Attributable, Attribution
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import OnDevice, Reranked, Scale, ScoreFunction, Search, TwoStage, item_rows
from neuralcf.ranking.search import index_search


class Source(IntEnum):
    """The origin of a row's scores. The `source` column of a list shows these names in lower case."""

    POPULAR = 0
    """The fallback, for a user with no positive and no history."""
    MODEL = 1
    HISTORY = 2
    """The model, by fold-in of a fresh history or a basket."""


@dataclass(frozen=True)
class WithFallback:
    """A score function that can answer any row of a query."""

    scorer: Scorer[Any]
    fallback: ScoreFunction
    data: Interactions
    is_personal: bool = True
    """Whether the log lets the scorer tell users apart. If it does not, the fallback answers every row."""
    index: VectorIndex | None = None
    """The index of the scorer's item vectors, if lists are to be made through one."""

    def sources(self, query: Query) -> np.ndarray:
        """Return the `Source` of each row. A model knows the users who have a positive in its log."""
        if not self.is_personal:
            return np.zeros(len(query), int)
        known = (query.users >= 0) & (self.data.activity[query.users] > 0)
        if not hasattr(self.scorer, "fold_in"):  # checking the protocol `FoldIn` is slow
            return known.astype(int)
        if query.basket is not None:
            return np.where(query.basket.lengths > 0, Source.HISTORY, known)
        if query.new_events is None:
            return known.astype(int)
        history = query.whole_history(self.data)
        return np.where(history.has_new_events & (history.likes.lengths > 0), Source.HISTORY, known)

    def knows(self, query: Query) -> np.ndarray:
        """Return a mask of the rows that the model itself answers."""
        return self.sources(query) != Source.POPULAR

    def scales(self, query: Query) -> np.ndarray:
        """Return the `Scale` of each row's scores."""
        of_fallback = getattr(self.fallback, "score_scale", Scale.OTHER)
        return np.where(self.knows(query), self.scorer.score_scale, of_fallback)

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self._route(self.scorer, query, items)

    def for_lists(self) -> ScoreFunction:
        """Return the scorer's own way of making lists, with the fallback added to each part of it."""
        score = self.scorer.for_lists()
        if isinstance(score, OnDevice):
            return OnDevice(self, partial(self._route_on_device, score))
        whole = (
            score.wrapped(lambda stage: partial(self._route, stage)) if isinstance(score, Reranked) else self
        )
        return whole if self.index is None else TwoStage(whole, self._searches)

    def _searches(self, query: Query) -> Iterator[tuple[np.ndarray, Search]]:
        """Yield a search for the rows of each source. An index has only the trends of the log's end."""
        assert self.index is not None
        sources = self.sources(query)
        if query.time is not None and self.data.has_dates and "time" in self.scorer.query_fields:
            sources[(query.time != NO_TIME) & (query.time < self.data.by_user.end)] = -1
        for source in set(sources.tolist()) - {-1}:
            rows = np.flatnonzero(sources == source)
            score, own = self._answerer(
                self.scorer, query if len(rows) == len(query) else query[rows], source
            )
            if isinstance(score, InContext) and own.context is None:
                score = score.overall
            if hasattr(score, "search"):  # checking the protocol `Searches` is slow
                yield rows, score.search(own, self.index)
            elif score is self.scorer:
                yield rows, index_search(score, own, self.index)

    def _answerer(self, score: ScoreFunction, query: Query, source: int) -> tuple[Any, Query]:
        """Return the function that scores rows of one source, and the query as it should get it."""
        if source == Source.POPULAR:
            return self.fallback, query
        if source == Source.MODEL:
            return score, query.without_history()
        if query.basket is not None and (for_baskets := self.scorer.for_baskets()) is not None:
            return for_baskets, query
        return score, query.with_basket_as_history()

    def _route(self, score: ScoreFunction, query: Query, items: np.ndarray | None) -> np.ndarray:
        sources = self.sources(query)
        present = sorted(set(sources.tolist()))
        if len(present) > 1:
            masks = [sources == source for source in present]
            parts = [self._route(score, query[rows], item_rows(items, rows)) for rows in masks]
            return np.concatenate(parts)[np.argsort(np.argsort(sources, kind="stable"))]
        answerer, own = self._answerer(score, query, max(present, default=Source.POPULAR))
        return answerer(own, items)

    def attribute(self, query: Query, item: int) -> Attribution:
        """Attribute an item's score for a query of one row, which the model itself answers."""
        explainer: object = None if query.basket is None else self.scorer.for_baskets()
        if explainer is None:
            explainer, query = self.scorer, query.with_basket_as_history()
        assert isinstance(explainer, Attributable)
        return explainer.attribute(query.on(self.scorer.data), item)

    def _route_on_device(self, score: OnDevice, query: Query, items: np.ndarray | None) -> Any:
        """Score known users on the device, and upload the scores of the other rows."""
        known = self.sources(query) == Source.MODEL
        of_known = score.as_tensor(query[known].without_history(), items)
        if known.all():
            return of_known
        scores = of_known.new_empty(len(query), of_known.shape[1])
        scores[np.flatnonzero(known)] = of_known
        scores[np.flatnonzero(~known)] = scores.new_tensor(self(query[~known], items))
        return scores
