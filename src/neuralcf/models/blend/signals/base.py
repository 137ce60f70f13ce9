"""The base classes of the blend's own signals, which count the log and can be fitted and stored."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from neuralcf import kernels
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.data.histories import NEVER
from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import distinct
from neuralcf.data.tensors import Tensors
from neuralcf.live.state import LiveState
from neuralcf.pipeline.signal import Block, Signal
from neuralcf.pipeline.weighted_histories import HistoryWeigher
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.top_k import Cells

_LEAST_DEPTH, _FEW_ITEMS = 1024, 8192
_LIVE_COST = 4  # computing a given item's live features takes as long as this many of a whole catalogue's


@dataclass(frozen=True)
class BlendLog:
    """A log as the blend's signals read it."""

    likes: Interactions
    grades: tuple[str, ...]
    """The grades of event that have weights of their own."""
    members: tuple[str, ...] = ()
    live: LiveState | None = None
    """The events since, if the blend is live. The log's catalogue then has their items too."""

    @property
    def data(self) -> Interactions:
        """The log with its neutral events as likes too, since they also show which items go together."""
        return self.likes.with_neutral

    @cached_property
    def weigher(self) -> HistoryWeigher:
        return HistoryWeigher(self.data, self.grades)

    @cached_property
    def is_new(self) -> np.ndarray:
        """A mask of the items that the item table describes and that nobody has taken or disliked yet.

        An item that only held-out rows have put in the catalogue is not one, or those rows would inform it.
        """
        catalog, disliked = self.data.catalog, self.data.disliked
        is_new = (self.data.popularity == 0) & (catalog.has_features | catalog.has_content)
        if disliked is not None:
            is_new[disliked.indices] = False
        return is_new


class LogSignal(Signal):
    """A signal that is computed from the log alone, and afresh whenever the log changes."""

    needs: ClassVar[str] = ""
    """What a log must have: "times", which may be only an order, or "dates"."""
    is_for_baskets_alone: ClassVar[bool] = False

    def __init__(self, log: BlendLog) -> None:
        self.log = log

    @classmethod
    def is_possible(cls, data: Interactions) -> bool:
        """Return whether a log has what it needs."""
        return {"": True, "times": data.time is not None, "dates": data.has_dates}[cls.needs]

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        """Return whether it is a member by default for a log that has what it needs."""
        return True

    @classmethod
    def check(cls, data: Interactions) -> None:
        """Refuse a log that lacks what it needs."""
        if cls.needs and data.time is None:
            raise NeuralCFError(
                f"The member {cls.name} needs times or an order. Name their column with {option('time_col')}."
            )
        if cls.needs == "dates" and not data.has_dates:
            raise NeuralCFError(f"The member {cls.name} needs dates, and this log has only an order.")

    @classmethod
    def fit(cls, log: BlendLog, run: Run, earlier: "dict[str, LogSignal]") -> "LogSignal":
        """Return the signal of a log. `earlier` has the blend's signals from before the log changed."""
        return cls(log)

    @classmethod
    def load(cls, log: BlendLog, state: Tensors, scorers: dict[str, Scorer[Any]]) -> "LogSignal":
        """Return the signal that a file holds, given the blend's arrays and its stored scorers."""
        return cls(log)

    def following(self, log: BlendLog) -> Self:
        """Return the signal of a live blend, given its log.

        It has the same features, and shares its arrays.
        """
        other = copy(self)
        for name in list(vars(other)):
            if isinstance(getattr(type(other), name, None), cached_property):
                delattr(other, name)
        other.log = log
        return other

    def state(self) -> Tensors:
        """Return the arrays that `load` needs."""
        return {}

    def scorers(self) -> dict[str, Scorer[Any]]:
        """Return the scorers that `load` needs, by name."""
        return {}

    def for_baskets(self) -> Self | None:
        """Return the signal as the pipeline for baskets has it, or None if that has no use for it."""
        return None


class ItemSignal(LogSignal):
    """A signal whose features depend on the item and the time, and not on who asks."""

    unordered: ClassVar[tuple[str, ...]] = ()
    """The features that give no order to retrieve items by."""

    @abstractmethod
    def snapshots(self, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
        """Return all items' features [S, F, I] at some times, and each request's time among them.

        The second is None if there is one time for all.
        """

    @abstractmethod
    def live_values(self, live: LiveState, items: np.ndarray | slice) -> np.ndarray:
        """Return some items' features [F, K] as of the last recorded event."""

    @property
    @abstractmethod
    def latest(self) -> np.ndarray:
        """All items' features [1, F, I] at the log's end."""

    def item_vectors(self) -> np.ndarray:
        return self.latest[0].T

    def query_vectors(self, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: weights}

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        live = self.log.live
        if items is not None and live is not None and items.size * _LIVE_COST < live.size:
            return self.live_values(live, items.ravel()).reshape(-1, *items.shape).swapaxes(0, 1)
        snapshots, rows = self.snapshots(block)
        if items is not None and rows is None:
            return snapshots[0].take(items, axis=1).swapaxes(0, 1)
        rows = np.zeros(len(block), int) if rows is None else rows
        return snapshots[rows] if items is None else snapshots[rows[:, None], :, items].transpose(0, 2, 1)

    def add_scores(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray, scores: np.ndarray
    ) -> None:
        snapshots, rows = self.snapshots(block)
        if rows is not None:
            super().add_scores(block, weights, seen_weights, scores)
            return
        scores += np.dot(weights, snapshots[0])
        items = block.histories.seen_items
        scores[block.histories.seen_rows, items] += np.dot(seen_weights, snapshots[0].take(items, axis=1))

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        starts = np.searchsorted(excluded[0], np.arange(len(block) + 1))
        depth, (marks, rows) = count + int(np.diff(starts).max()), self.marks_of(block)
        if (live := self.log.live) is None:
            shared = np.stack([self._best_at(mark, depth) for mark in marks])
        elif live.size <= _FEW_ITEMS:
            shared = self._best(self.snapshots(block)[0][0], depth)[None]
        else:  # only an event or an item's arrival can bring it among the best
            changed = live.cached("changed items", lambda: np.flatnonzero(live.first_times != NEVER))
            items = distinct(np.append(self._best_at(None, depth), changed))
            items = items[items >= 0]
            shared = np.append(items, -1).astype(np.int32)[self._best(self.live_values(live, items), depth)][
                None
            ]
        cells = starts, excluded[1].astype(np.int32)
        return kernels.retrieval.first_allowed(shared, rows, cells, count, block.histories.catalog_size)

    def marks_of(self, block: Block) -> tuple[Sequence[int | None], np.ndarray]:
        """Return the marks of `Trend` at which it is read, and each request's. None is the log's end."""
        return [None], np.zeros(len(block), np.int64)

    def at(self, marks: np.ndarray | None) -> np.ndarray:
        """Return all items' features [marks, F, I] at some marks, or for None at the log's end."""
        return self.latest

    def _best_at(self, mark: int | None, depth: int) -> np.ndarray:
        """Return the best items [L, depth] at one mark. Deeper lists are kept for later blocks."""
        lists = self._best_by_mark.get(mark)
        if lists is None or lists.shape[1] < depth:
            features = self.latest if mark is None else self.at(np.array([mark]))
            lists = self._best_by_mark[mark] = self._best(features[0], max(2 * depth, _LEAST_DEPTH))
        return lists[:, :depth]

    @cached_property
    def _best_by_mark(self) -> dict[int | None, np.ndarray]:
        return {}

    def _best(self, features: np.ndarray, depth: int) -> np.ndarray:
        """Return the columns with the largest positive values of each feature [F, K] that gives an order."""
        measures = features[[name not in self.unordered for name in self.features]]
        return kernels.affinities.best_columns(np.ascontiguousarray(measures, np.float32), depth)

    def for_baskets(self) -> Self:
        return self
