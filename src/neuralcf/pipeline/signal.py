"""`Signal`: one source of evidence about which items suit a request, as named features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from neuralcf.data.entries import places_in
from neuralcf.data.query import Query
from neuralcf.pipeline.weighted_histories import Sums, WeightedHistories
from neuralcf.ranking.protocols import Topic
from neuralcf.ranking.top_k import Cells, top_k

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Some requests that are scored together, with the results that their signals share."""

    query: Query
    histories: WeightedHistories
    _results: dict[Any, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.query)

    def once(self, key: Any, compute: Callable[[], T]) -> T:
        """Return a result about these requests, computing it only the first time."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def known(self, key: Any) -> Any:
        """Return the result that `once` has under a key, or None."""
        return self._results.get(key)

    def is_seen(self, items: np.ndarray) -> np.ndarray:
        """Return a mask of those of each request's items [B, K] that are in its history."""
        histories, size = self.histories, self.histories.catalog_size
        cells = items + size * np.arange(len(self))[:, None]
        return places_in(histories.seen_rows * size + histories.seen_items, cells) >= 0


class Credit(NamedTuple):
    """A signal's part of one item's score, shared among the history's items and other inputs."""

    items: np.ndarray
    """Items of the history. One may come several times."""
    amounts: np.ndarray
    inputs: Mapping[str, float] = {}
    """The amounts of other inputs, such as the weekday."""


NO_CREDIT = Credit(np.empty(0, int), np.empty(0))


class Signal(ABC):
    """Gives named features for requests and items. It never changes, so many threads may ask it at once.

    A subclass defines `values`. The other methods follow from that, and are overridden for speed.
    """

    name: str
    """What the setting `members` and an explanation call it."""
    features: tuple[str, ...]
    """The names under which the ranker holds its weights. No other signal has any of them."""
    fixed: tuple[str, ...] = ()
    """The features that keep their default weights when the others are fitted."""
    topic: ClassVar[Topic] = "history"
    """What its features are evidence of."""
    votes: ClassVar[float] = 1.0
    """How much each of its lists counts when those of all signals are fused into candidates."""

    def default_weights(self, table: Mapping[str, float]) -> list[float]:
        """Return the weight of each feature before any is fitted, given a table of them by name."""
        return [table.get(name, 0.0) for name in self.features]

    @abstractmethod
    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        """Return the float32 features [B, F, K] of each request's items [B, K], or of all items for None."""

    def add_scores(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray, scores: np.ndarray
    ) -> None:
        """Add the weighted sum of the features of all items to `scores` [B, I].

        `weights` [B, F] are each request's own. The items of its history also get `seen_weights` [F].
        """
        values, rows, items = self.values(block, None), block.histories.seen_rows, block.histories.seen_items
        scores += (weights[:, None] @ values)[:, 0]
        scores[rows, items] += values[rows, :, items] @ seen_weights

    def sparse_scores(self, block: Block, weights: np.ndarray, seen_weights: np.ndarray) -> list[Sums] | None:
        """Return what `add_scores` adds, as sparse matrices. None says that most items have a score."""
        return None

    def item_vectors(self) -> np.ndarray | None:
        """Return its columns [I, D] in a vector index, or None if no search can find its best items.

        A signal with `sparse_scores` needs no columns, as its items are candidates anyway.
        """
        return None

    def query_vectors(self, block: Block, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return each request's weights [B, D] on its columns in the index, under the signal's name."""
        return {}

    @property
    def scores_every_item(self) -> bool:
        """Whether `retrieve` and `values` hold a score for each request and each item of the catalogue."""
        return False

    @abstractmethod
    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        """Return lists [B, L, count] of each request's best items by each of L measures, padded with -1.

        `excluded` has pairs of a request and an item that no list may hold, sorted by request.
        """

    def topics(self, item: int) -> list[Topic]:
        """Return the topic under which the explanation of an item counts each feature."""
        return [self.topic] * len(self.features)

    def credit(self, block: Block, item: int, weights: np.ndarray, terms: np.ndarray) -> Credit:
        """Share out its part of an item's score for one request. `terms` are its features times `weights`."""
        return NO_CREDIT


def best_of(values: np.ndarray, count: int, excluded: Cells) -> np.ndarray:
    """Return the lists of `retrieve` from measures [B, L, I] of all items, which it overwrites."""
    values[excluded[0], :, excluded[1]] = -np.inf
    return top_k(values.reshape(-1, values.shape[2]), count).reshape(*values.shape[:2], count)


def picked(values: np.ndarray, items: np.ndarray | None) -> np.ndarray:
    """Return the features [B, F, K] of each request's items, given those of all items."""
    return values if items is None else np.take_along_axis(values, items[:, None], axis=2)
