"""List rules that depend on what a list already holds: caps on a column's values, and diversity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.entries import entries
from neuralcf.data.query import Query
from neuralcf.ranking.lists import ItemFilter, Lists, best_items, in_blocks
from neuralcf.ranking.scores import ScoreFunction

_POOL_PER_PLACE, _LEAST_POOL = 5, 50
_DEEPER = 8


class Cap(NamedTuple):
    """A limit on how many items of a list may share a value."""

    values: sparse.csr_array
    """Items x values. An item has none if its cell is empty, and several if that holds a list."""
    most: int


@dataclass(frozen=True)
class ListRules:
    """Chooses a list greedily from the best items, by maximal marginal relevance under some caps."""

    caps: tuple[Cap, ...] = ()
    diversity: float = 0.0
    """Merit is (1 - this) x relevance, less this x half the item's summed squared cosines with the list."""
    profiles: np.ndarray | None = None
    """A unit vector for each item, for those cosines."""

    def lists(
        self, score: ScoreFunction, query: Query, k: int, allowed: ItemFilter, threads: int | None = None
    ) -> Lists:
        """Return each row's best items under the rules. A list that the caps leave short is refilled."""
        k = min(k, allowed.width)
        if not (k and len(query) and (self.caps or self.diversity)):
            return best_items(score, query, k, allowed, threads=threads)
        lists = Lists(np.empty((len(query), k), np.int32), np.empty((len(query), k), np.float32))
        pool = max(_POOL_PER_PLACE * k, _LEAST_POOL)
        rows, depth = np.arange(len(query)), pool

        def choose(block: slice) -> np.ndarray:
            """Fill some rows' lists, and return those rows that may have more to choose from."""
            own = rows[block]
            best = best_items(score, query[own], depth, allowed.for_rows(own), threads=1)
            lists.items[own], lists.scores[own] = self._choose(best, k, pool)
            return own[(lists.items[own, -1] < 0) & (best.items[:, -1] >= 0) & (depth < allowed.width)]

        while len(rows):
            width = min(depth, allowed.width) * (1 if self.profiles is None else self.profiles.shape[1])
            rows = np.concatenate(in_blocks(choose, len(rows), max(width, allowed.width), threads))
            depth *= _DEEPER
        return lists

    def _choose(self, best: Lists, k: int, pool: int) -> Lists:
        """Pick k of each row's best items in turn."""
        rows = np.arange(len(best.items))
        relevance = (1 - self.diversity) * _relevance(best, pool)
        relevance[best.items < 0] = -np.inf
        counters = [_CapCounter(cap, best.items) for cap in self.caps]
        profiles = None if self.profiles is None else self.profiles[best.items]
        redundancy, columns = np.zeros_like(relevance), np.empty((len(rows), k), np.int64)
        for place in range(k):
            merit = relevance - self.diversity * redundancy
            chosen = merit.argmax(axis=1)
            columns[:, place] = np.where(merit[rows, chosen] == -np.inf, -1, chosen)
            relevance[rows, chosen] = -np.inf
            for counter in counters:
                relevance.flat[counter.add(chosen)] = -np.inf
            if profiles is not None:
                redundancy += np.maximum(profiles @ profiles[rows, chosen, :, None], 0)[..., 0] ** 2 / 2
        items = np.where(columns < 0, -1, np.take_along_axis(best.items, columns, axis=1))
        return Lists(items, np.take_along_axis(best.scores, columns, axis=1))


NO_RULES = ListRules()


def _relevance(best: Lists, pool: int) -> np.ndarray:
    """Scale each row's scores so that its first is 1, and the last of its first `pool` is 0."""
    scores = np.where(best.items < 0, 0, best.scores).astype(float)
    last = np.maximum((best.items[:, :pool] >= 0).sum(axis=1, keepdims=True) - 1, 0)
    low = np.take_along_axis(scores, last, axis=1)
    return (scores - low) / np.maximum(scores[:, :1] - low, 1e-12)


class _CapCounter:
    """Counts, for each row of a block, the chosen items that have each value of one cap."""

    def __init__(self, cap: Cap, items: np.ndarray) -> None:
        self._most, self._width = cap.most, items.shape[1]
        self._cells, values = entries(cap.values, items.ravel())
        self._rows = self._cells // self._width
        groups, self._groups = np.unique(self._rows * cap.values.shape[1] + values, return_inverse=True)
        self._counts = np.zeros(len(groups), np.int64)

    def add(self, chosen: np.ndarray) -> np.ndarray:
        """Count the column that each row has chosen, and return the flat cells that are now ruled out."""
        self._counts[self._groups[self._cells == self._rows * self._width + chosen[self._rows]]] += 1
        return self._cells[self._counts[self._groups] >= self._most]
