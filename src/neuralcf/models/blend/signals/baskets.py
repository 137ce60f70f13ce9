"""The signals of past baskets: tables with each basket as a user, and the baskets most like a given one."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.settings import Settings
from neuralcf.core.spelling import option
from neuralcf.data.features.trend import DAY, span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers, baskets_as_users
from neuralcf.live.recorded import Table
from neuralcf.models.blend.signals.affinity import (
    ModelAffinity,
    Tables,
    TableSignal,
    as_table,
    log_affinities,
)
from neuralcf.models.blend.signals.base import BlendLog, LogSignal
from neuralcf.models.blend.signals.tables import at_most, cooccurrence, popularity_norms, pruned_ease
from neuralcf.pipeline.constants import AFFINITY_FLOOR, BEST_COUNT
from neuralcf.pipeline.signal import Block
from neuralcf.pipeline.weighted_histories import Sums
from neuralcf.ranking.products import dense_product
from neuralcf.ranking.protocols import SHARES, Attribution
from neuralcf.ranking.scorer import Scorer
from neuralcf.ranking.top_k import Cells

_LEAST_SHARE = 0.1
_LEAST_PAUSE = DAY / 24 / 12  # five minutes
_MOST_BASKETS, _MOST_ITEMS = 1000, 200
_OVERLAP_POWER = 3
_HALF_LIVES_IN_SPAN = 6


class BasketTables(TableSignal):
    """Co-occurrence, and EASE if that is a member too, with each basket as a user."""

    name = "baskets"
    table_names = ("basket cooccurrence", "basket ease")
    is_for_baskets_alone = True

    @classmethod
    def suits(cls, data: Interactions) -> bool:
        """Return whether a tenth of a log's events are in a basket with another."""
        baskets = basket_numbers(data)
        if baskets is None or (np.bincount(baskets)[baskets] > 1).mean() < _LEAST_SHARE:
            return False
        return data.session is not None or not data.has_dates or not _instants_are_pages(data)

    @classmethod
    def check(cls, data: Interactions) -> None:
        if data.time is None and data.session is None:
            raise NeuralCFError(f"The member baskets needs sessions or times. Give {option('session_col')}.")

    @classmethod
    def count(cls, log: BlendLog, run: Run, earlier: dict[str, LogSignal]) -> Tables:
        by_basket = _by_basket(log.data)
        found = {"basket cooccurrence": cooccurrence(by_basket, run.threads, run.group)}
        return found | ({"basket ease": pruned_ease(by_basket, run)} if "ease" in log.members else {})

    def __init__(self, log: BlendLog, tables: Tables) -> None:
        super().__init__(log, tables)
        self._neighbours = _BasketNeighbours(Settings())
        self._neighbours.fit(log.data, Run(), None)

    def nearest(self) -> "NearestBaskets":
        """Return the signal of the same baskets that is no table.

        Its index is built when it is first asked.
        """
        return NearestBaskets(self.log, self._neighbours)

    def for_baskets(self) -> Self:
        return self.over_baskets()


class NearestBaskets(ModelAffinity):
    """The items of the past baskets that are most like the given one.

    A table adds up what each given item says alone. This favours what was bought with several at once.
    """

    name = "baskets"
    scorer: "_BasketNeighbours"

    @property
    def scores_every_item(self) -> bool:
        return False

    def _as_table(self, block: Block) -> tuple[Table, Sums]:
        """Return the affinities as a table with a row for each request, and histories that each read one."""
        starts, items, sums = block.once(
            (self, "sparse"), lambda: self.scorer.sparse_scores(self._known_part(block.query))
        )
        rows = (
            np.arange(len(block) + 1),
            np.arange(len(block), dtype=np.int32),
            np.ones(len(block), np.float32),
        )
        return (starts[:-1], starts[1:], items, sums), rows

    def sparse_scores(self, block: Block, weights: np.ndarray, seen_weights: np.ndarray) -> list[Sums]:
        histories = block.histories
        return [
            kernels.sparse_scores.table_scores(
                *self._as_table(block),
                (histories.seen_starts, histories.seen_items),
                *(weights.copy(), seen_weights, np.zeros(0, bool)),
                *(min(BEST_COUNT, histories.catalog_size), AFFINITY_FLOOR),
            )
        ]

    def values(self, block: Block, items: np.ndarray | None) -> np.ndarray:
        if items is None:
            return super().values(block, items)
        seen, size = (block.histories.seen_starts, block.histories.seen_items), block.histories.catalog_size
        sums, scales = kernels.affinities.sums_at(
            *self._as_table(block), seen, items.astype(np.int32), size, min(BEST_COUNT, size), AFFINITY_FLOOR
        )
        return np.concatenate([sums * scales[..., None], log_affinities(sums)], axis=1)

    def retrieve(self, block: Block, count: int, excluded: Cells) -> np.ndarray:
        cells = np.searchsorted(excluded[0], np.arange(len(block) + 1)), excluded[1].astype(np.int32)
        return kernels.affinities.best_items(
            *self._as_table(block), cells, count, block.histories.catalog_size
        )


def _instants_are_pages(data: Interactions) -> bool:
    """Return whether users usually go on at once after an instant with several items.

    An order ends a visit. Ratings that share a second are a page of a form, and the site chose their items.
    """
    events = data.by_user
    starts, stops = events.instant_starts[:-2], events.instant_starts[1:-1]
    stops = stops[(stops - starts > 1) & ~np.isin(stops, events.starts)]
    pauses = events.time[stops] - events.time[stops - 1]
    return bool(len(pauses) and np.median(pauses) < _LEAST_PAUSE)


def _row_maxima(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each entry of a sparse matrix, the largest value in its row."""
    lengths = np.diff(starts)
    return np.maximum.reduceat(values, starts[:-1][lengths > 0]).repeat(lengths[lengths > 0])


def _by_basket(data: Interactions) -> Interactions:
    numbers = basket_numbers(data)
    return data if numbers is None else baskets_as_users(data, numbers)


class _BasketNeighbours(Scorer[Settings]):
    """Sums past baskets, each by the cube of its overlap, over its size, and decayed by its age.

    Jannach and Ludewig, "When Recurrent Neural Networks meet the Neighborhood for Session-Based
    Recommendation", RecSys 2017.
    """

    def fit(self, data: Interactions, run: Run, validation: object) -> None:
        self.data = data

    def score_all(self, encoded: Query) -> np.ndarray:
        scores = dense_product(self._neighbours(encoded), self._index[1])
        return scores / np.sqrt(scores.max(axis=1, keepdims=True).clip(1e-9))

    def sparse_scores(self, query: Query) -> Sums:
        """Return `score_all` as a sparse matrix, in time that follows the past baskets that are read."""
        assert query.basket is not None
        by_item, contents = self._tables
        given = query.basket.matrix(len(self.data.items))
        arrays = given.indptr.astype(np.int64), given.indices.astype(np.int32), given.data.astype(np.float32)
        starts, baskets, overlaps = kernels.sparse_scores.product(by_item, arrays)
        similarities = (overlaps / _row_maxima(starts, overlaps)) ** _OVERLAP_POWER
        starts, items, sums = kernels.sparse_scores.product(contents, (starts, baskets, similarities))
        return starts, items, sums / np.sqrt(_row_maxima(starts, sums).clip(1e-9))

    @cached_property
    def _tables(self) -> list[Table]:
        return [as_table(matrix) for matrix in self._index]

    def attribute(self, query: Query, item: int) -> Attribution:
        """Share each neighbour's part of the score among the given items that it holds."""
        assert query.basket is not None
        by_item, contents = self._index
        given = np.unique(query.basket.items)
        overlaps = by_item[given].sum(axis=0).clip(1e-20)
        parts = self._neighbours(query).toarray()[0] * contents[:, [item]].toarray()[:, 0] / overlaps
        lifts = by_item[given] @ parts
        return Attribution(given, lifts * self.score_all(query)[0, item] / (lifts.sum() or 1), SHARES)

    def _neighbours(self, query: Query) -> sparse.csr_array:
        """Return a rows x past baskets matrix of similarities, of which each row's highest is 1."""
        assert query.basket is not None
        overlaps = query.basket.matrix(len(self.data.items)) @ self._index[0]
        overlaps.data /= np.repeat(overlaps.max(axis=1).toarray().ravel(), np.diff(overlaps.indptr))
        overlaps.data **= _OVERLAP_POWER
        return overlaps

    @cached_property
    def _index(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Each item's baskets, and each basket's weighted items. A rare item counts for more in both."""
        data, baskets = self.data, _by_basket(self.data)
        weights = 1 / (baskets.activity + 1.0)
        if baskets.time is not None and data.has_dates:
            ages = np.zeros(len(baskets.users))
            ages[baskets.user] = (baskets.time.max() - baskets.time) / (span_days(data) * DAY)
            weights *= 0.5 ** (ages * _HALF_LIVES_IN_SPAN)
        contents = at_most(baskets.matrix, _MOST_ITEMS) @ sparse.diags_array(1 / popularity_norms(baskets))
        by_item = at_most(contents.T.tocsr(), _MOST_BASKETS)
        return by_item, (sparse.diags_array(weights.astype(np.float32)) @ contents).tocsr()
