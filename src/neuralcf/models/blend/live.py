"""A blend that follows recorded events, and can list items that came after it was trained."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.query import Query
from neuralcf.models.blend.baskets import basket_pipeline
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.models.blend.signals.recent_links import RecentLinks, Unlearned
from neuralcf.models.blend.signals.text import Text
from neuralcf.pipeline.constants import (
    BEST_COUNT,
    FRESH_EVENTS,
    FRESH_ITEMS,
    LIVE_WEIGHTS,
    SIMILARITY_SHARES,
    STRANGER_WEIGHTS,
    UNLEARNED_SHORTFALL,
)
from neuralcf.pipeline.model_signal import ModelSignal
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.ranker import Ranker
from neuralcf.pipeline.signal import NO_CREDIT, Block, Credit, best_of
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.protocols import Attribution, Side, Similarity, Topic
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.scores import Scale, ScoreFunction, Search
from neuralcf.ranking.search import nearest_counts
from neuralcf.ranking.top_k import Cells, mean_of_largest


@dataclass(eq=False, kw_only=True)
class _ModelOfFewerItems(ModelSignal):
    """A model in a larger catalogue. An item that it has not learned scores a fixed amount below its best."""

    is_learned: np.ndarray
    index: VectorIndex | None = None
    """The blend's index, by which the model's best items are then found."""
    earlier: tuple[ModelSignal, ...] = ()
    """The models whose columns in the index come before its own."""

    @cached_property
    def shortlist(self) -> int:
        return 0 if self.index is None else self._own.shortlist

    @cached_property
    def _own(self) -> ModelSignal:
        return ModelSignal(self.name, self.scorer, self.scale)

    @cached_property
    def _unlearned(self) -> np.ndarray:
        return np.flatnonzero(~self.is_learned)

    @cached_property
    def _first_column(self) -> int:
        return sum(one.vectors_of(one.encode(Query(np.full(1, -1)))).shape[1] for one in self.earlier)

    def encode(self, query: Query) -> Any:
        return super().encode(query.of_items(self.is_learned))

    def scores(self, query: Query, items: np.ndarray | None, approximate: bool = False) -> np.ndarray:
        if self.index is not None and items is not None and not approximate:
            return self.scores_at(self.encode(query), np.broadcast_to(items, (len(query), items.shape[-1])))
        own = self._own.scores_for_lists(query.of_items(self.is_learned))
        scores = np.empty((len(query), len(self.is_learned)), np.float32)
        scores[:, : own.shape[1]] = own
        if len(self._unlearned) and self.index is not None:
            scores[:, self._unlearned] = self._unlearned_scores(self.encode(query))
        elif len(self._unlearned):
            scores[:, self._unlearned] = -np.inf
            scores[:, self._unlearned] = self._below_best(scores, own)
        if items is None:
            return scores
        return scores[:, items] if items.ndim == 1 else np.take_along_axis(scores, items, axis=1)

    def scores_at(self, encoded: Any, items: np.ndarray) -> np.ndarray:
        is_learned = self.is_learned[items]
        scores = super().scores_at(encoded, items * is_learned)
        return scores if is_learned.all() else np.where(is_learned, scores, self._unlearned_scores(encoded))

    def _unlearned_scores(self, encoded: Any) -> np.ndarray:
        """Return each request's score [B, 1] for an unlearned item, from the best that a search finds."""
        own = self.vectors_of(encoded)
        counts = nearest_counts(BEST_COUNT, np.zeros(len(own), int))
        if self.index is None:
            items = self.nearest(encoded, counts[0])
        else:
            vectors = np.zeros((len(own), len(self.index.projection)), np.float32)
            vectors[:, self._first_column : self._first_column + own.shape[1]] = own
            items = self.index.search(vectors, counts)
        scores = super().scores_at(encoded, np.maximum(items, 0))
        is_real = (items >= 0) & self.is_learned[items]
        return self._below_best(np.where(is_real, scores, scores.min(axis=1, keepdims=True)), own)

    def _below_best(self, scores: np.ndarray, own: np.ndarray) -> np.ndarray:
        best = mean_of_largest(scores, min(BEST_COUNT, len(self.is_learned) - len(self._unlearned)))
        return np.where(own.any(axis=1), best - UNLEARNED_SHORTFALL, np.float32(0))[:, None]

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        if not self.scores_every_item:
            return self._best_of_nearest(block, count, excluded, self.is_learned)
        scores = self.all_scores(block)
        lists = best_of(np.where(self.is_learned, scores, np.float32("-inf"))[:, None], count, excluded)
        lists[~scores.any(axis=1)] = -1
        return lists

    def topics(self, item: int) -> list[Topic]:
        return [self.topic if self.is_learned[item] else "age"]

    def credit(self, block: Block, item: int, weights: np.ndarray, terms: np.ndarray) -> Credit:
        if not self.is_learned[item]:
            return NO_CREDIT
        return self._own.credit(
            replace(block, query=block.query.of_items(self.is_learned)), item, weights, terms
        )


def _fresh_items(log: BlendLog, trained_items: int) -> np.ndarray:
    """Return the items of the latest events, and the latest that have joined the catalogue."""
    state, size = log.live, len(log.data.items)
    assert state is not None

    def find() -> np.ndarray:
        taken = state.recorded["item"][-FRESH_EVENTS:]
        return np.union1d(taken[taken < size], np.arange(max(trained_items, size - FRESH_ITEMS), size))

    return state.cached(("fresh items", size), find)


class LiveBlendScorer(Scorer[Any]):
    """A fitted blend whose signals read a live state.

    Args:
        frozen: The blend as it was trained.
        frozen_pipeline: Its pipeline for users.
        signals: Its members that are not models.
        log: Its log, with the live state and the live catalogue.
        ranker: The weights that a replay has fitted, if one has.
        basket_ranker: The blend's weights for baskets, if it has any.
        index: The blend's vector index, if it has one.
    """

    name = "blend"
    uses_time = uses_context = uses_content = True
    score_scale = Scale.LOGITS

    def __init__(
        self,
        frozen: Scorer[Any],
        frozen_pipeline: Pipeline,
        signals: dict[str, LogSignal],
        log: BlendLog,
        ranker: Ranker | None,
        basket_ranker: Ranker | None,
        index: VectorIndex | None,
    ) -> None:
        super().__init__(frozen.settings)
        self.frozen, self.log, self.data, self._basket_ranker = frozen, log, log.data, basket_ranker
        self.signals = {name: signal.following(log) for name, signal in signals.items()}
        is_described = log.data.catalog.has_features | log.data.catalog.has_content
        was_in_file = np.arange(len(log.data.items)) < len(frozen.data.items)
        is_learned = (log.data.popularity > 0) | (is_described & was_in_file)
        trained = tuple(frozen_pipeline.models.values())
        models = (
            _ModelOfFewerItems(
                one.name, one.scorer, one.scale, is_learned=is_learned, index=index, earlier=trained[:number]
            )
            for number, one in enumerate(trained)
        )
        counted = (signal for signal in self.signals.values() if not signal.is_for_baskets_alone)
        pipeline = Pipeline.with_defaults(
            log.weigher, (*models, *counted, RecentLinks(log), Unlearned(log)), {}
        )
        usual = pipeline.with_ranker(frozen_pipeline.ranker).ranker
        usual = usual.plus("every request", LIVE_WEIGHTS).plus("no history", STRANGER_WEIGHTS)
        if ranker is not None:
            usual = replace(usual.with_weights_of(ranker), seen_weights=usual.seen_weights)
        self.pipeline = replace(
            pipeline.with_ranker(usual), fresh_items=partial(_fresh_items, log, len(frozen.data.items))
        )

    def fit(self, data: object, run: Run, validation: object) -> None:
        """Do nothing, as the blend has been fitted."""

    def fold_in(self, query: Query) -> Query:
        return query

    def score(self, encoded: Query, items: np.ndarray | None) -> np.ndarray:
        return self.pipeline(encoded, items)

    def search(self, query: Query, index: VectorIndex) -> Search:
        return self.pipeline.search(query, index)

    def for_baskets(self) -> Pipeline | None:
        return self._basket_pipeline

    @cached_property
    def _basket_pipeline(self) -> Pipeline | None:
        if self._basket_ranker is None:
            return None
        return basket_pipeline(self.pipeline, self.signals).with_ranker(self._basket_ranker)

    @property
    def query_fields(self) -> set[str]:
        return self.frozen.query_fields

    def attribute(self, query: Query, item: int) -> Attribution:
        return self.pipeline.attribute(query, item)

    def similarity(self, side: Side) -> ScoreFunction:
        """Return the trained similarity, mixed for items with the recorded links and new items' text."""
        assert isinstance(self.frozen, Similarity) and self.log.live is not None
        trained, state, known = self._trained_similarity(side), self.log.live, len(self.frozen.data.items)
        if side == "user":
            return trained
        text = self.signals.get(Text.name)
        texts = text.tables if isinstance(text, Text) else {}

        def score(query: Query, others: np.ndarray | None) -> np.ndarray:
            scores, is_known = np.zeros((len(query), state.size), np.float32), query.users < known
            scores[is_known, :known] = trained(query[is_known], None)
            for table in texts.values():
                cosines = table[query.users].toarray() / len(texts)
                cosines[is_known, :known] = 0
                cosines[is_known] *= SIMILARITY_SHARES["words"]
                scores += cosines
            firsts, stops, columns, values = state.recorded.tables(query.users)[0]
            logged, users = self.data.popularity[query.users], state.popularity[query.users]
            shares = np.where(scores.any(axis=1), (users - logged) / (users + 1), 1)
            for row, item in enumerate(query.users):
                if stops[item] > firsts[item]:
                    own = slice(firsts[item], stops[item])
                    scores[row] *= 1 - shares[row]
                    scores[row, columns[own]] += shares[row] * values[own] / values[own].max()
            return scores if others is None else scores[:, others]

        return score

    def _trained_similarity(self, side: Side) -> ScoreFunction:
        assert isinstance(self.frozen, Similarity)
        cache = vars(self).setdefault("_similarities", {})
        return cache.get(side) or cache.setdefault(side, self.frozen.similarity(side))
