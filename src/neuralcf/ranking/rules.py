"""List rules that depend on what a list already holds: pins, caps on a column's values, and diversity.

A pin that is unknown, excluded, filtered out or already seen is skipped with a notice. Pins count towards a
cap, but a cap never removes one. An item whose cell holds a list counts towards the cap of each member, and
an item whose cell is empty is under no cap.

Diversity is maximal marginal relevance (MMR) over the best 5k items, and at least 50. Their scores are scaled
to run from 1 down to 0. With a diversity of X, each next item is the one with the highest

```text
(1 - X) * score - X / 2 * (the sum of its squared cosines with the items already chosen)
```
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.entries import entries, places_in
from neuralcf.data.query import Query
from neuralcf.ranking.index import LARGE_CATALOG
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import Lists, best_items, in_blocks
from neuralcf.ranking.scores import ScoreFunction, same_for_all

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
    pins: tuple[int, ...] = ()
    """The items that come first, wherever they are allowed. They count towards the caps."""
    offset: int = 0
    """How many places of the list to skip."""

    def lists(
        self, score: ScoreFunction, query: Query, k: int, allowed: ItemFilter, threads: int | None = None
    ) -> Lists:
        """Return each row's best items under the rules. A list that the caps leave short is refilled."""
        pool = max(_POOL_PER_PLACE * k, _LEAST_POOL)  # it ignores the offset, so that pages fit together
        k = min(k + self.offset, allowed.width)
        if not (k and len(query) and (self.caps or self.diversity)):
            lists = best_items(score, query, k, allowed, threads=threads)
            if self.pins:
                lists = _first(_behind(self._pinned(score, query, allowed, threads), lists), k)
        else:
            lists = self._chosen(score, query, k, pool, allowed, threads)
        return Lists(lists.items[:, self.offset :], lists.scores[:, self.offset :])

    def skipped_pins(self, query: Query, allowed: ItemFilter) -> list[int]:
        """Return the pins that some row may not list."""
        unscored = partial(same_for_all, np.broadcast_to(0.0, allowed.seen_items.shape[1]))
        listed = Counter(self._pinned(unscored, query, allowed, 1).items.ravel().tolist())
        return [pin for pin in self.pins if listed[pin] < len(query)]

    def _pinned(self, score: ScoreFunction, query: Query, allowed: ItemFilter, threads: int | None) -> Lists:
        """Return the pins that each row may list, in their order."""
        pins = np.array(self.pins, np.int32)
        pins = pins if allowed.candidates is None else pins[places_in(allowed.candidates, pins) >= 0]
        order = np.argsort(pins)
        found = best_items(score, query, len(pins), replace(allowed, candidates=pins[order]), threads=threads)
        places = np.where(found.items < 0, len(pins), order[np.searchsorted(pins[order], found.items)])
        return Lists(*(np.take_along_axis(part, places.argsort(axis=1), axis=1) for part in found))

    def _chosen(
        self, score: ScoreFunction, query: Query, k: int, pool: int, allowed: ItemFilter, threads: int | None
    ) -> Lists:
        lists = Lists(np.empty((len(query), k), np.int32), np.empty((len(query), k), np.float32))
        pinned = self._pinned(score, query, allowed, threads)
        rows, depth = np.arange(len(query)), pool

        def choose(block: slice) -> np.ndarray:
            """Fill some rows' lists, and return those rows that may have more to choose from."""
            own = rows[block]
            best = best_items(score, query[own], depth, allowed.for_rows(own), threads=1)
            lists.items[own], lists.scores[own] = self._choose(
                best, Lists(*(part[own] for part in pinned)), k, pool
            )
            return own[(lists.items[own, -1] < 0) & (best.items[:, -1] >= 0) & (depth < allowed.width)]

        while len(rows):
            width = min(depth, allowed.width) * (1 if self.profiles is None else self.profiles.shape[1])
            rows = np.concatenate(
                in_blocks(choose, len(rows), max(width, min(allowed.width, LARGE_CATALOG)), threads)
            )
            depth *= _DEEPER
        return lists

    def _choose(self, best: Lists, pinned: Lists, k: int, pool: int) -> Lists:
        """Pick each row's pins and then its best items in turn, k in all."""
        rows, pin_counts = np.arange(len(best.items)), (pinned.items >= 0).sum(axis=1)
        relevance = (1 - self.diversity) * _relevance(best, pool)
        depth = pool
        while depth < relevance.shape[1]:  # a deeper search only adds to the end of a list
            relevance[:, depth:] -= k
            depth *= _DEEPER
        best, relevance = _behind(pinned, best), np.hstack([np.zeros(pinned.items.shape), relevance])
        relevance[best.items < 0] = -np.inf
        counters = [_CapCounter(cap, best.items) for cap in self.caps]
        profiles = None if self.profiles is None else self.profiles[best.items]
        redundancy, columns = np.zeros_like(relevance), np.empty((len(rows), k), np.int64)
        for place in range(k):
            merit = relevance - self.diversity * redundancy
            is_pin = place < pin_counts
            chosen = np.where(is_pin, place, merit.argmax(axis=1))
            columns[:, place] = np.where(is_pin | (merit[rows, chosen] > -np.inf), chosen, -1)
            relevance[rows, chosen] = -np.inf
            for counter in counters:
                relevance.flat[counter.add(chosen)] = -np.inf
            if profiles is not None:
                redundancy += np.maximum(profiles @ profiles[rows, chosen, :, None], 0)[..., 0] ** 2 / 2
        items = np.where(columns < 0, -1, np.take_along_axis(best.items, columns, axis=1))
        return Lists(items, np.take_along_axis(best.scores, columns, axis=1))


NO_RULES = ListRules()


def _behind(pinned: Lists, lists: Lists) -> Lists:
    """Return each row's pins followed by its list, in which a pinned item is replaced by -1."""
    items = np.where(np.isin(lists.items, pinned.items), -1, lists.items)
    return Lists(np.hstack([pinned.items, items]), np.hstack([pinned.scores, lists.scores]))


def _first(lists: Lists, k: int) -> Lists:
    """Return the first k items of each row, passing over any -1."""
    columns = np.argsort(lists.items < 0, axis=1, kind="stable")[:, :k]
    return Lists(*(np.take_along_axis(part, columns, axis=1) for part in lists))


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
