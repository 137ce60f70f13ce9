"""`Pipeline`: signals and a ranker, which together score any item for any request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from neuralcf import kernels
from neuralcf.data.entries import in_rows
from neuralcf.data.features.trend import DAY
from neuralcf.data.query import Query
from neuralcf.pipeline.attribution import attribute
from neuralcf.pipeline.constants import FRESH_DAYS, RANK_OFFSET
from neuralcf.pipeline.model_signal import ModelSignal
from neuralcf.pipeline.ranker import Ranker, set_shares
from neuralcf.pipeline.search import BlockSearch
from neuralcf.pipeline.signal import Block, Signal
from neuralcf.pipeline.weighted_histories import Weigher
from neuralcf.ranking.index import VectorIndex, is_large
from neuralcf.ranking.protocols import Attribution
from neuralcf.ranking.scores import Reranked, ScoreFunction, Search, item_rows
from neuralcf.ranking.top_k import Cells

_BLOCK_SCORES, _MOST_BLOCK_ROWS = 2**20, 256
_SCANNED_ROWS, _DENSE_ROWS, _MOST_DENSE_SCORES = 128, 48, 2**23
_GATHER_COST = 16  # scoring one given item takes as long as this many of a whole catalogue
_USUAL_LINKS = 2**13


class Candidates(NamedTuple):
    """The items that the signals retrieve for a block of requests."""

    items: np.ndarray
    """[B, count]: the best by reciprocal rank fusion of all the lists, padded with -1."""
    lists: dict[Signal, np.ndarray]
    """Each signal's own lists [B, L, count]."""

    @property
    def listed(self) -> np.ndarray:
        """All of each request's lists, end to end."""
        return np.concatenate(list(self.lists.values()), axis=1).reshape(len(self.items), -1)


@dataclass(frozen=True)
class Pipeline:
    """A score function that sums every signal's features, each times the request's weight for it."""

    weigher: Weigher
    signals: tuple[Signal, ...]
    ranker: Ranker
    log_end: int | None = None
    """The time of the log's last event, if the ranker has weights for fresh counts."""
    fresh_items: Callable[[], np.ndarray] | None = None
    """Returns the items whose counts have changed most since the index was built, if the pipeline is live."""

    @classmethod
    def with_defaults(
        cls, weigher: Weigher, signals: tuple[Signal, ...], defaults: Mapping[str, float]
    ) -> Self:
        """Return the pipeline of some signals under their default weights."""
        features = [name for signal in signals for name in signal.features]
        weights = [weight for signal in signals for weight in signal.default_weights(defaults)]
        return cls(weigher, signals, Ranker.of(features, weights))

    def with_ranker(self, ranker: Ranker) -> Self:
        """Return this pipeline with another ranker's weights for the features that it has."""
        return replace(self, ranker=self.ranker.with_weights_of(ranker))

    def without(self, name: str) -> Self:
        """Return this pipeline without one signal."""
        signals = tuple(signal for signal in self.signals if signal.name != name)
        features = [feature for signal in signals for feature in signal.features]
        return replace(self, signals=signals, ranker=self.ranker.for_features(features))

    @cached_property
    def columns(self) -> dict[Signal, slice]:
        """Each signal's range among the ranker's features."""
        ends = accumulate((len(signal.features) for signal in self.signals), initial=0)
        return {signal: slice(*span) for signal, span in zip(self.signals, pairwise(ends), strict=True)}

    @cached_property
    def models(self) -> dict[str, ModelSignal]:
        """The signals that are whole models."""
        return {signal.name: signal for signal in self.signals if isinstance(signal, ModelSignal)}

    @property
    def block_rows(self) -> int:
        """How many requests are scored together."""
        return min(max(_BLOCK_SCORES // len(self.weigher.data.items), 4), _MOST_BLOCK_ROWS)

    def block(self, query: Query) -> Block:
        """Return a query's rows as the signals read them."""
        return Block(query, self.weigher(query))

    def set_shares(self, block: Block) -> np.ndarray:
        """Return each request's share of each of the ranker's weight sets."""
        users, time, freshness = block.query.users, block.query.time, np.zeros(len(block))
        if time is not None and self.log_end is not None:
            freshness = np.interp((time.astype(float) - self.log_end) / DAY, FRESH_DAYS, (1, 0), left=1)
            freshness *= time > self.log_end
        return set_shares(block.histories, (users < 0) | (self.weigher.data.activity[users] == 0), freshness)

    # Scoring

    def __call__(self, query: Query, items: np.ndarray | None, approximate: bool = False) -> np.ndarray:
        """Score items, as a `ScoreFunction` does. No item's score depends on which others are asked about.

        A model scores only the items that are asked about. The other signals are cheap, and score all,
        unless a few items of a large catalogue are asked about.
        """
        size = len(self.weigher.data.items)
        scores = np.empty((len(query), size if items is None else items.shape[-1]), np.float32)
        weights = np.empty((len(query), len(self.ranker.features)), np.float32)
        distinct, copies = _distinct_rows(query) if items is not None and items.ndim == 2 else (query, None)
        are_few = items is not None and is_large(size) and items.shape[-1] * _GATHER_COST < size
        step = (
            max(_BLOCK_SCORES // max(scores.shape[1] * _GATHER_COST, _USUAL_LINKS), 1)
            if are_few
            else self.block_rows
        )
        for start in range(0, len(distinct), step):
            part = slice(start, start + step)
            block = self.block(distinct[part])
            own_weights = self.set_shares(block) @ self.ranker.weights
            if copies is None:
                weights[part], scores[part] = own_weights, self._sum_at(block, own_weights, items, are_few)
            else:
                rows = np.flatnonzero((copies >= part.start) & (copies < part.stop))
                owners, wanted = copies[rows] - start, item_rows(items, rows)
                assert wanted is not None
                weights[rows], scores[rows] = (
                    own_weights[owners],
                    self._pair_sums(block, own_weights, owners, wanted, are_few),
                )
        for model in self.models.values() if len(query) else ():
            own = model.scores(query, items, approximate)
            own *= weights[:, self.columns[model]]
            scores += own
        return scores

    def _sum_at(
        self, block: Block, weights: np.ndarray, items: np.ndarray | None, are_few: bool
    ) -> np.ndarray:
        """Return the sums of all signals but the models, for all items or for shared items [K]."""
        if items is not None and are_few:
            return self._search(block, weights).scores_without_models(np.tile(items, (len(block), 1)))
        sums = self._sum(block, weights, with_models=False)
        return sums if items is None else sums[:, items]

    def _pair_sums(
        self, block: Block, weights: np.ndarray, owners: np.ndarray, items: np.ndarray, are_few: bool
    ) -> np.ndarray:
        """Return the same sums for rows of items [N, K], given each row's request in the block."""
        if not are_few:
            return self._sum(block, weights, with_models=False)[owners[:, None], items]
        order = np.argsort(owners, kind="stable")
        wanted = in_rows(owners[order].repeat(items.shape[1]), items[order].ravel(), len(block))
        sums = np.empty(items.shape, np.float32)
        found = self._search(block, weights).scores_without_models(np.maximum(wanted, 0))
        sums[order] = found[wanted >= 0].reshape(items.shape)
        return sums

    def block_scores(self, block: Block) -> np.ndarray:
        """Return a block's scores for all items."""
        return self._sum(block, self.set_shares(block) @ self.ranker.weights, with_models=True)

    def _sum(self, block: Block, weights: np.ndarray, with_models: bool) -> np.ndarray:
        sums = np.zeros((len(block), len(self.weigher.data.items)), np.float32)
        for signal, columns in self.columns.items():
            if with_models or not isinstance(signal, ModelSignal):
                signal.add_scores(block, weights[:, columns], self.ranker.seen_weights[columns], sums)
        return sums

    def for_lists(self) -> ScoreFunction:
        """Return the function that lists are made from. It has a shortlist if one of its models has."""
        shortlist = max((model.shortlist for model in self.models.values()), default=0)
        return Reranked(self, partial(self, approximate=True), shortlist) if shortlist else self

    # Searching a large catalogue

    def item_vectors(self) -> np.ndarray | None:
        """Return the items' vectors for an index, or None if a signal must score the whole catalogue."""
        parts = [part for signal in self.signals if (part := signal.item_vectors()) is not None]
        return np.hstack(parts, dtype=np.float32) if len(parts) == len(self.signals) else None

    def block_search(self, query: Query) -> BlockSearch:
        """Return the object that finds and scores the candidates of a query's rows."""
        block = self.block(query)
        return self._search(block, self.set_shares(block) @ self.ranker.weights)

    def scores_at(self, block: Block, items: np.ndarray) -> np.ndarray:
        """Return a block's scores for each request's items [B, K]."""
        return self._search(block, self.set_shares(block) @ self.ranker.weights).scores(items)

    def _search(self, block: Block, weights: np.ndarray) -> BlockSearch:
        return BlockSearch(block, self.columns, weights, self.ranker.seen_weights)

    def search(self, query: Query, index: VectorIndex) -> Search:
        """Return the two stages of ranking a query's rows, given the index of `item_vectors`."""
        search = self.block_search(query)
        return Search(partial(search.candidates, index, self.fresh_items), search.scores)

    # Candidates and their features

    @property
    def scores_every_item(self) -> bool:
        """Whether finding candidates takes a score for each request and each item of the catalogue."""
        return any(signal.scores_every_item for signal in self.signals)

    @property
    def candidate_rows(self) -> int:
        """How many requests get their candidates together. A matrix product is slow for only a few."""
        if not self.scores_every_item:
            return _SCANNED_ROWS
        return max(self.block_rows, min(_MOST_DENSE_SCORES // len(self.weigher.data.items), _DENSE_ROWS))

    def candidates(self, block: Block, count: int, excluded: Cells) -> Candidates:
        """Retrieve each request's best items by every signal, less the `excluded`, and fuse the lists."""
        order = np.argsort(excluded[0], kind="stable")
        excluded = excluded[0][order], excluded[1][order]
        lists = {signal: signal.retrieve(block, count, excluded) for signal in self.signals}
        return Candidates(self.fused(lists), lists)

    def fused(self, lists: Mapping[Signal, np.ndarray]) -> np.ndarray:
        """Return the best items [B, count] by reciprocal rank fusion of signals' lists [B, L, count]."""
        votes = np.array([one.votes for one, own in lists.items() for _ in range(own.shape[1])], np.float32)
        all_lists = np.concatenate(list(lists.values()), axis=1, dtype=np.int32)
        return kernels.affinities.fuse_lists(all_lists, votes, RANK_OFFSET, len(self.weigher.data.items))

    def features(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        """Return the features [B, K, F] of each request's items [B, K], or of all items."""
        items = None if items is None else np.maximum(items, 0)
        values = np.concatenate([signal.values(block, items) for signal in self.signals], axis=1)
        return np.ascontiguousarray(values.transpose(0, 2, 1))

    def attribute(self, query: Query, item: int) -> Attribution:
        """Attribute an item's score for a query of one row."""
        block = self.block(query)
        weights = (self.set_shares(block) @ self.ranker.weights)[0]
        return attribute(block, item, self.columns, weights, self.ranker.seen_weights)


def _distinct_rows(query: Query) -> tuple[Query, np.ndarray]:
    """Return a query with each user and time once, as pairs repeat them, and each row's position in it."""
    if any(part is not None for part in (query.new_events, query.target, query.basket)):
        return query, np.arange(len(query))
    keys = np.column_stack([query.users] if query.time is None else [query.users, query.time])
    _, firsts, copies = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return query[firsts], copies.ravel()
