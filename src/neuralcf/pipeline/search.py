"""A pipeline's work on a large catalogue: it finds each request's candidates, and scores those alone."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from neuralcf import kernels
from neuralcf.pipeline.constants import LINKED_PER_PLACE
from neuralcf.pipeline.model_signal import ModelSignal
from neuralcf.pipeline.signal import Block, Signal
from neuralcf.pipeline.weighted_histories import Sums
from neuralcf.ranking.index import VectorIndex
from neuralcf.ranking.search import nearest_counts


class BlockSearch:
    """Scores any given items for a block of requests, in time that does not grow with the catalogue.

    Args:
        block: The requests.
        columns: Each signal's range among the features.
        weights: Each request's weights [B, F].
        seen_weights: The weights [F] that only the items of a history get.
    """

    def __init__(
        self, block: Block, columns: Mapping[Signal, slice], weights: np.ndarray, seen_weights: np.ndarray
    ) -> None:
        self._block, self._columns, self._weights = block, columns, weights
        self._seen_weights = seen_weights
        self._models = [signal for signal in columns if isinstance(signal, ModelSignal)]

    @cached_property
    def _sparse(self) -> dict[Signal, list[Sums] | None]:
        """Each signal's sparse scores, or None if most items have one."""
        return {
            signal: signal.sparse_scores(self._block, self._weights[:, own], self._seen_weights[own])
            for signal, own in self._columns.items()
            if signal not in self._models
        }

    @property
    def _dense(self) -> list[Signal]:
        return [signal for signal, parts in self._sparse.items() if parts is None]

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The signals' sparse scores end to end, as the kernels take them."""
        parts = [part for own in self._sparse.values() for part in own or ()]
        starts, offset = np.empty((len(parts), len(self._block) + 1), np.int64), 0
        for number, (own, items, _) in enumerate(parts):
            starts[number], offset = own + offset, offset + len(items)
        items = np.concatenate([np.empty(0, np.int32), *(part[1] for part in parts)])
        return starts, items, np.concatenate([np.empty(0, np.float32), *(part[2] for part in parts)])

    def scores(self, items: np.ndarray) -> np.ndarray:
        """Return the scores of each request's items [B, K]."""
        scores = self.scores_without_models(items)
        for model in self._models:
            scores += self._weights[:, self._columns[model]] * model.scores_at(
                model.encoded(self._block), items
            )
        return scores

    def scores_without_models(self, items: np.ndarray) -> np.ndarray:
        """Return the part of those scores that is not from whole models."""
        scores = kernels.sparse_scores.sums_of(self._parts, np.ascontiguousarray(items, np.int32))
        is_seen = self._block.is_seen(items)
        has_seen = is_seen.any()
        for signal in self._dense:
            values, own = signal.values(self._block, items), self._columns[signal]
            scores += (self._weights[:, None, own] @ values)[:, 0]
            if has_seen:
                scores += is_seen * (self._seen_weights[own] @ values)
        return scores

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """Each request's weights on the columns of the index, by the signal that owns the columns."""
        found: dict[str, np.ndarray] = {}
        for signal, own in self._columns.items():
            for name, vectors in signal.query_vectors(self._block, self._weights[:, own]).items():
                found[name] = found[name] + vectors if name in found else vectors
        return found

    def candidates(
        self,
        index: VectorIndex,
        fresh_items: Callable[[], np.ndarray] | None,
        depth: int,
        ruled_out: np.ndarray,
    ) -> np.ndarray:
        """Return the items that the index finds, those with the strongest links, and the best fresh ones."""
        counts = nearest_counts(depth, ruled_out, max(one.shortlist for one in self._models))
        nearest = index.search(np.concatenate(list(self.vectors.values()), axis=1), counts)
        linked = np.full((len(self._block), LINKED_PER_PLACE * depth), -1, np.int32)
        seen = self._block.histories.seen_starts, self._block.histories.seen_items
        for row, own in enumerate(linked):
            _fill_with_best(own, *kernels.sparse_scores.unseen_sums(self._parts, seen, row))
        if fresh_items is None:
            return np.concatenate([nearest, linked], axis=1)
        items, fresh = fresh_items(), np.full((len(self._block), counts.max()), -1, np.int32)
        for own, count, scores in zip(fresh, counts, self._item_scores(items), strict=True):
            _fill_with_best(own[:count], items, scores)
        return np.concatenate([nearest, linked, fresh], axis=1)

    def _item_scores(self, items: np.ndarray) -> np.ndarray:
        """Return each request's scores for some shared items, by the items' own features alone."""
        scores = np.zeros((len(self._block), len(items)), np.float32)
        for signal in self._dense:
            scores += self._weights[:, self._columns[signal]] @ signal.values(self._block, items[None])[0]
        return scores


def _fill_with_best(best: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    """Write as many of the items with the highest scores as `best` has room for, in no order."""
    if len(items) > len(best):
        items = items[np.argpartition(scores, -len(best))[-len(best) :]]
    best[: len(items)] = items
