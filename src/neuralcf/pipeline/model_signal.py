"""The adapter that makes a signal of any model, a registered one included."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neuralcf.data.entries import places_in
from neuralcf.data.query import Query
from neuralcf.pipeline.constants import BEST_COUNT, DEFAULT_MODEL_WEIGHT, MODEL_SPREAD, MODEL_VOTES
from neuralcf.pipeline.signal import NO_CREDIT, Block, Credit, Signal, best_of, picked
from neuralcf.ranking.index import is_large
from neuralcf.ranking.protocols import Attributable, FoldIn, InnerProduct
from neuralcf.ranking.scan import largest_products
from neuralcf.ranking.scorer import Scorer, encode
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows
from neuralcf.ranking.search import nearest_counts
from neuralcf.ranking.top_k import Cells, top_k

_SAMPLED_USERS = 64


class _Encoded(NamedTuple):
    """A model's encoding of those rows of a query that it can score."""

    rows: np.ndarray
    all_rows: int
    value: Any

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Return a row for each of the query's: these values for the encoded rows, and 0 for the others."""
        if len(self.rows) == self.all_rows:
            return values
        spread = np.zeros((self.all_rows, values.shape[1]), np.float32)
        spread[self.rows] = values
        return spread


@dataclass(eq=False)
class ModelSignal(Signal):
    """A model's score, times a scale. It is 0 for a request that the model cannot answer."""

    name: str
    scorer: Scorer[Any]
    scale: float = 1.0

    topic = "model"
    votes = MODEL_VOTES

    def __post_init__(self) -> None:
        self.features = (f"model {self.name}",)
        self.fixed = () if self.scorer.blend_weight is None else self.features

    @classmethod
    def scaled_like_a_network(cls, name: str, scorer: Scorer[Any]) -> "ModelSignal":
        """Return the signal whose best scores stand out as a network's logits do, whatever their unit."""
        if scorer.blend_weight is not None:
            return cls(name, scorer)
        users = np.flatnonzero(scorer.data.activity)
        scores = np.sort(cls(name, scorer).scores(Query(users[:: len(users) // _SAMPLED_USERS + 1]), None))
        spread = scores[:, -BEST_COUNT:].mean(dtype=float) - scores[:, scores.shape[1] // 2].mean(dtype=float)
        return cls(name, scorer, float(np.float32(MODEL_SPREAD / spread)) if spread > 1e-20 else 1.0)

    def default_weights(self, table: Mapping[str, float]) -> list[float]:
        fixed = self.scorer.blend_weight
        return [table.get(self.features[0], DEFAULT_MODEL_WEIGHT) if fixed is None else fixed]

    @cached_property
    def shortlist(self) -> int:
        """How many items the model scores exactly for a list, or 0 if it scores all."""
        score = self.scorer.for_lists()
        return score.shortlist if isinstance(score, Reranked) else 0

    def scores(self, query: Query, items: np.ndarray | None, approximate: bool = False) -> np.ndarray:
        """Return its one feature, as a `ScoreFunction` does. `approximate` uses the model's quick scores."""
        score: ScoreFunction = self.scorer
        if approximate and isinstance(stages := self.scorer.for_lists(), Reranked):
            score = stages.approximate
        rows = np.flatnonzero(self._answers(query))
        if len(rows) == len(query):
            scores = score(query, items)
        else:
            width = len(self.scorer.data.items) if items is None else items.shape[-1]
            scores = np.zeros((len(query), width), np.float32)
            if len(rows):
                scores[rows] = score(query[rows], item_rows(items, rows))
        if self.scale != 1:
            scores *= np.float32(self.scale)
        return scores

    def _answers(self, query: Query) -> np.ndarray:
        """Return a mask of the rows that the model can score."""
        data = self.scorer.data
        if not self.scorer.personalised:
            return np.ones(len(query), bool)
        is_known = (query.users >= 0) & (data.activity[query.users] > 0)
        if query.new_events is None or not isinstance(self.scorer, FoldIn):
            return is_known
        return is_known | (query.whole_history(data).likes.lengths > 0)

    def scores_for_lists(self, query: Query) -> np.ndarray:
        """Return the scores of all items.

        Beyond the model's shortlist, if it has one, they are quick ones.
        """
        scores = self.scores(query, None, approximate=True)
        if count := self.shortlist:
            best = top_k(scores, count)
            np.put_along_axis(scores, best, self.scores(query, best), axis=1)
        return scores

    def all_scores(self, block: Block) -> np.ndarray:
        """Return `scores_for_lists`, and keep them with the block."""
        return block.once(self, lambda: self.scores_for_lists(block.query))

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        if (scores := block.known(self)) is not None:
            return picked(scores[:, None], items)
        if items is not None and (encoded := block.known((self, "encoded"))) is not None:
            return self.scores_at(encoded, items)[:, None]
        return self.scores(block.query, items)[:, None]

    def add_scores(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray, scores: np.ndarray
    ) -> None:
        scores += weights * self.values(block, None)[:, 0]

    @cached_property
    def scores_every_item(self) -> bool:
        return not is_large(len(self.scorer.data.items)) or self.item_vectors() is None

    def nearest(self, encoded: _Encoded, count: int) -> np.ndarray:
        """Return the items [B, count] with the largest inner products, by a scan. Other rows get item 0."""
        items, found = self.item_vectors(), np.zeros((encoded.all_rows, count), np.int32)
        assert items is not None
        if len(encoded.rows):
            found[encoded.rows, : len(items)] = largest_products(
                self.vectors_of(encoded)[encoded.rows], items, count
            )
        return found[:, : len(items)]

    def _best_of_nearest(
        self, block: Block, count: int, excluded: Cells, may_list: np.ndarray | None = None
    ) -> np.ndarray:
        """Do as `retrieve` does, scoring only the nearest items. `may_list` is a mask of the catalogue."""
        encoded, size = self.encoded(block), block.histories.catalog_size
        ruled_out = np.bincount(excluded[0], minlength=len(block))
        items = self.nearest(encoded, nearest_counts(count, ruled_out, self.shortlist).max())
        cells = items + size * np.arange(len(block))[:, None]
        is_allowed = np.zeros(items.shape, bool)
        is_allowed[encoded.rows] = True if may_list is None else may_list[items[encoded.rows]]
        is_allowed &= places_in(np.sort(excluded[0] * size + excluded[1]), cells) < 0
        best = top_k(
            np.where(is_allowed, ModelSignal.scores_at(self, encoded, items), np.float32("-inf")), count
        )
        return np.where(best < 0, -1, np.take_along_axis(items, best, axis=1))[:, None]

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        if not self.scores_every_item:
            return self._best_of_nearest(block, count, excluded)
        lists = best_of(self.all_scores(block)[:, None].copy(), count, excluded)
        lists[~self._answers(block.query)] = -1
        return lists

    def item_vectors(self) -> np.ndarray | None:
        return self.scorer.item_vectors() if isinstance(self.scorer, InnerProduct) else None

    def query_vectors(self, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: weights * self.vectors_of(self.encoded(block))}

    def encoded(self, block: Block) -> Any:
        """Return `encode` of a block's query, and keep it with the block."""
        return block.once((self, "encoded"), lambda: self.encode(block.query))

    def encode(self, query: Query) -> Any:
        """Encode the rows that the model can score. If there are none, a known user stands in for them."""
        rows = np.flatnonzero(self._answers(query))
        own = query if len(rows) == len(query) else query[rows] if len(rows) else Query(np.zeros(1, np.int32))
        return _Encoded(rows, len(query), encode(self.scorer, own))

    def vectors_of(self, encoded: _Encoded) -> np.ndarray:
        """Return the vectors whose inner products with `item_vectors` are about its scores."""
        scorer: Any = self.scorer
        return encoded.spread(scorer.query_vectors(encoded.value) * np.float32(self.scale))

    def scores_at(self, encoded: Any, items: np.ndarray) -> np.ndarray:
        """Return its one feature for each request's items [B, K]."""
        if not len(encoded.rows):
            return np.zeros(items.shape, np.float32)
        return encoded.spread(self.scorer.score(encoded.value, items[encoded.rows]) * np.float32(self.scale))

    def credit(self, block: Block, item: int, weights: np.ndarray, terms: np.ndarray) -> Credit:
        if not isinstance(self.scorer, Attributable) or not self._answers(block.query)[0]:
            return NO_CREDIT
        found, factor = self.scorer.attribute(block.query.on(self.scorer.data), item), weights[0] * self.scale
        inputs = {name: float(factor * amount) for name, amount in found.inputs.items()}
        return Credit(found.items, factor * found.lifts, inputs)
