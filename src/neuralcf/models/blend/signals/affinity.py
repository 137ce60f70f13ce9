"""Affinities: how well each item goes with a request's history, by an item-to-item table or a linear model.

An affinity x gives two features. One is x over the mean of its ten best values among the request's unseen
items. The other is ln(1 + max(x, 0) / AFFINITY_FLOOR), which is 0 where there is no affinity.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.run import Run
from neuralcf.data.entries import concatenated_ranges, padded
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, pack_square, require, unpack_square
from neuralcf.live.recorded import Table
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.models.registry import resolved_scorer
from neuralcf.pipeline.constants import AFFINITY_FLOOR, BEST_COUNT, NEW_ITEM_TEXT_WEIGHT
from neuralcf.pipeline.signal import NO_CREDIT, Block, Credit, best_of, picked
from neuralcf.pipeline.weighted_histories import BasketWeigher, Sums, Weigher, WeightedHistories
from neuralcf.ranking.protocols import Attributable
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.top_k import Cells, avoids_numba, mean_of_largest

Tables = dict[str, sparse.csr_array]

_NO_AFFINITY = 1e-9
_NO_ITEMS = np.zeros(0, bool)


class SummedTables(LogSignal):
    """Sums each of some item-to-item tables over a request's history, once under each weighting."""

    favours_new_items: ClassVar[bool] = False
    """Whether an item with no events gets the scaled affinities once more, as it has no other signal."""

    def __init__(self, log: BlendLog, names: Sequence[str]) -> None:
        super().__init__(log)
        self._names = tuple(names)
        self._set_weigher(log.weigher)

    def _set_weigher(self, weigher: Weigher) -> None:
        self._weigher, self.features = weigher, self._feature_names(weigher.names)
        self.fixed = tuple(name for name in self.features if name.startswith("new item "))

    def _feature_names(self, weightings: Sequence[str]) -> tuple[str, ...]:
        names: list[str] = []
        for table in self._names:
            names += [f"{form}{table} {weighting}" for form in ("", "log ") for weighting in weightings]
            names += [f"new item {table}"] * self.favours_new_items
        return tuple(names)

    @abstractmethod
    def rows_for(self, block: Block) -> list[Table]:
        """Return the tables, in which at least the rows of the block's histories are up to date."""

    def over_baskets(self) -> Self:
        """Return the signal that sums the same tables over a request's basket."""
        other = copy(self)
        other._set_weigher(BasketWeigher(self.log.data))  # noqa: SLF001
        return other

    def default_weights(self, table: Mapping[str, float]) -> list[float]:
        defaults = dict.fromkeys(self.fixed, NEW_ITEM_TEXT_WEIGHT / max(len(self._names), 1)) | dict(table)
        return [defaults.get(name, 0.0) for name in self._feature_names(self._weigher.roles)]

    @cached_property
    def _favoured(self) -> np.ndarray:
        """A mask of the new items, or an empty array if none is favoured."""
        return self.log.is_new if self.favours_new_items and self.log.is_new.any() else _NO_ITEMS

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        histories, size = block.histories, block.histories.catalog_size
        parts = [np.empty((len(block), 0, size if items is None else items.shape[1]), np.float32)]
        for table in self.rows_for(block):
            if items is None:
                sums = _all_sums(table, histories).reshape(-1, len(block), size).transpose(1, 0, 2)
                scales = affinity_scales(sums, block)
            else:
                seen, items = (histories.seen_starts, histories.seen_items), items.astype(np.int32)
                sums, scales = kernels.affinities.sums_at(
                    table, histories.arrays, seen, items, size, min(BEST_COUNT, size), AFFINITY_FLOOR
                )
            parts += [scaled := sums * scales[..., None], log_affinities(sums)]
            if self.favours_new_items:
                is_new = self.log.is_new if items is None else self.log.is_new[items][:, None]
                parts.append(scaled.mean(axis=1, keepdims=True) * is_new)
        return np.concatenate(parts, axis=1)

    def add_scores(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray, scores: np.ndarray
    ) -> None:
        if avoids_numba(scores.size * len(self.features)):
            super().add_scores(block, weights, seen_weights, scores)
            return
        for arguments in self._kernel_arguments(block, weights, seen_weights):
            kernels.affinities.add_scores(*arguments, scores)

    def sparse_scores(self, block: Block, weights: np.ndarray, seen_weights: np.ndarray) -> list[Sums]:
        arguments = self._kernel_arguments(block, weights, seen_weights)
        return [kernels.sparse_scores.table_scores(*own) for own in arguments]

    def item_vectors(self) -> np.ndarray:
        return np.empty((len(self.log.data.items), 0))

    def _kernel_arguments(
        self, block: Block, weights: np.ndarray, seen_weights: np.ndarray
    ) -> Iterator[tuple]:
        """Yield, for each table, the arguments of the kernels that weigh its features."""
        histories, width = block.histories, len(self.features) // max(len(self._names), 1)
        seen, best_count = (
            (histories.seen_starts, histories.seen_items),
            min(BEST_COUNT, histories.catalog_size),
        )
        for number, table in enumerate(self.rows_for(block)):
            own = slice(number * width, (number + 1) * width)
            own_weights = weights[:, own].copy(), seen_weights[own], self._favoured
            yield table, histories.arrays, seen, *own_weights, best_count, AFFINITY_FLOOR

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        cells = np.searchsorted(excluded[0], np.arange(len(block) + 1)), excluded[1].astype(np.int32)
        best_items, histories = kernels.affinities.best_items, block.histories.arrays
        lists = [
            best_items(table, histories, cells, count, block.histories.catalog_size)
            for table in self.rows_for(block)
        ]
        return np.concatenate([np.empty((len(block), 0, count), np.int32), *lists], axis=1)

    def credit(self, block: Block, item: int, weights: np.ndarray, terms: np.ndarray) -> Credit:
        """Share each affinity's terms among the history's items, by what each adds to that affinity."""
        starts, items, history_weights = block.histories.arrays
        count, amounts = len(starts) - 1, np.zeros(len(items))
        weighting = np.repeat(np.arange(count), np.diff(starts))
        for table, own in zip(self.rows_for(block), np.split(terms, max(len(self._names), 1)), strict=False):
            totals = own[:count] + own[count : 2 * count] + own[2 * count :].sum() / count
            entries, columns, values = _links(table, items)
            parts = history_weights * np.bincount(entries, values * (columns == item), len(items))
            amounts += (
                parts * (totals / np.maximum(np.bincount(weighting, parts, count), _NO_AFFINITY))[weighting]
            )
        return Credit(items, amounts)


def _links(table: Table, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the links in some items' rows of a table: each one's position in `items`, column and value."""
    firsts, stops, columns, values = table
    counts = stops[items] - firsts[items]
    links = concatenated_ranges(firsts[items], counts)
    return np.repeat(np.arange(len(items)), counts), columns[links], values[links]


def _all_sums(table: Table, histories: WeightedHistories) -> np.ndarray:
    """Return a table's sums for every item, flat, with a row for each row of `histories.arrays`."""
    (starts, items, weights), size = histories.arrays, histories.catalog_size
    entries, columns, values = _links(table, items)
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[entries]
    return np.bincount(rows * size + columns, weights[entries] * values, (len(starts) - 1) * size).astype(
        np.float32
    )


class TableSignal(SummedTables):
    """Item-to-item tables that are counted from the log, and stored in the model's file."""

    table_names: ClassVar[tuple[str, ...]]

    def __init__(self, log: BlendLog, tables: Tables) -> None:
        super().__init__(log, list(tables))
        self.tables = tables

    @classmethod
    @abstractmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        """Return the tables of a log, by name."""

    @classmethod
    def fit(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> LogSignal:
        return cls(log, cls.count(log, run, earlier))

    @classmethod
    def load(cls, log: BlendLog, state: Tensors, scorers: dict[str, Scorer[Any]]) -> LogSignal:
        names = [name for name in cls.table_names if f"{name}.values" in state]
        tables = {name: unpack_square(name, state, len(log.data.items)) for name in names}
        require(all(table.data.min(initial=0) >= 0 for table in tables.values()), cls.name)
        return cls(log, tables)

    def state(self) -> Tensors:
        return {
            key: array
            for name, table in self.tables.items()
            for key, array in pack_square(name, table).items()
        }

    def following(self, log: BlendLog) -> Self:
        other, size = super().following(log), len(log.data.items)
        other.tables = {name: padded(table, (size, size)) for name, table in self.tables.items()}
        return other

    def rows_for(self, block: Block) -> list[Table]:
        return self._arrays

    @cached_property
    def _arrays(self) -> list[Table]:
        return [as_table(table) for table in self.tables.values()]


def as_table(matrix: sparse.csr_array) -> Table:
    """Return a sparse matrix as the kernels read a table."""
    bounds = matrix.indptr.astype(np.int64, copy=False)
    return (
        bounds[:-1],
        bounds[1:],
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


class ModelAffinity(LogSignal):
    """The score of a model that is solved in closed form, as one affinity."""

    def __init__(self, log: BlendLog, scorer: Scorer[Any]) -> None:
        super().__init__(log)
        self.scorer, self.features = scorer, (f"{self.name} all", f"log {self.name} all")

    @classmethod
    def fit(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> LogSignal:
        scorer = resolved_scorer(cls.name, {}, log.data)
        scorer.fit(log.data, run, None)
        return cls(log, scorer)

    @classmethod
    def load(cls, log: BlendLog, state: Tensors, scorers: dict[str, Scorer[Any]]) -> LogSignal:
        require(cls.name in scorers, cls.name)
        return cls(log, scorers[cls.name])

    def scorers(self) -> dict[str, Scorer[Any]]:
        return {self.name: self.scorer}

    def _known_part(self, query: Query) -> Query:
        """Return a query without the items that came after the model was solved."""
        return query.of_items(np.broadcast_to(True, len(self.scorer.data.items)))

    def _sums(self, block: Block) -> np.ndarray:
        def compute() -> np.ndarray:
            sums = np.zeros((len(block), 1, block.histories.catalog_size), np.float32)
            if len(rows := np.flatnonzero(block.histories.lengths)):
                query = self._known_part(block.query if len(rows) == len(block) else block.query[rows])
                sums[rows, 0, : len(self.scorer.data.items)] = self.scorer(query)
            return sums

        return block.once(self, compute)

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        scales, sums = affinity_scales(self._sums(block), block), picked(self._sums(block), items)
        return np.concatenate([sums * scales[..., None], log_affinities(sums)], axis=1)

    @property
    def scores_every_item(self) -> bool:
        return True

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        sums = self._sums(block)
        return best_of(np.where(sums > 0, sums, np.float32("-inf")), count, excluded)

    def credit(self, block: Block, item: int, weights: np.ndarray, terms: np.ndarray) -> Credit:
        assert isinstance(self.scorer, Attributable)
        if not terms.any():
            return NO_CREDIT
        found = self.scorer.attribute(self._known_part(block.query).on(self.scorer.data), item)
        total = found.lifts.sum()
        return Credit(found.items, found.lifts * (terms.sum() / total if abs(total) > _NO_AFFINITY else 0))


def affinity_scales(sums: np.ndarray, block: Block) -> np.ndarray:
    """Return [B, W]: 1 over the mean of the best of some affinities [B, W, I], among the unseen items."""
    unseen, size = np.array(sums, order="C"), sums.shape[2]
    unseen[block.histories.seen_rows, :, block.histories.seen_items] = 0
    best = mean_of_largest(unseen.reshape(-1, size), min(BEST_COUNT, size))
    return 1 / np.maximum(best, np.float32(AFFINITY_FLOOR)).reshape(sums.shape[:2])


def log_affinities(sums: np.ndarray) -> np.ndarray:
    """Return ln(1 + max(x, 0) / AFFINITY_FLOOR) for each affinity x."""
    values = np.maximum(sums, 0)
    values *= 1 / AFFINITY_FLOOR
    values += 1
    return np.log(values, out=values)
