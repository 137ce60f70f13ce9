"""Each request's history as weights on items, over which an item-to-item table is summed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.feedback import Kind, grade_kinds, grade_names
from neuralcf.data.histories import Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.kernels.histories import MOST_EVENTS, by_grade, by_recency
from neuralcf.kernels.plain import quickest
from neuralcf.pipeline.constants import HISTORY_HALF_LIVES, SLOW_HALF_LIFE

_MOST_GRADES = 6
_DECAYS = np.exp2(-np.arange(MOST_EVENTS) / np.array([*HISTORY_HALF_LIVES.values(), SLOW_HALF_LIFE])[:, None])
_ALL_TIMED = np.zeros(0, bool)

Sums = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sparse matrix with a row for each request: the rows' starts, the items and the values."""


@dataclass(frozen=True)
class WeightedHistories:
    """The items of B requests' histories under W weightings, such as all alike or the latest most."""

    catalog_size: int
    seen_starts: np.ndarray
    seen_items: np.ndarray
    """Each request's distinct liked items, in order of index."""
    arrays: Sums
    """The weights, which are never negative. Row w * B + b is weighting w of request b."""
    idle: np.ndarray
    """ln(1 + the time since each request's last like, in usual gaps). It is 0 if that is unknown."""
    repeats: np.ndarray | None = None
    """If the log has times, STATISTICS of each seen item, and then its log count with each weighed grade."""

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each request's number of distinct liked items."""
        return self.seen_starts[1:] - self.seen_starts[:-1]

    @cached_property
    def seen_rows(self) -> np.ndarray:
        """The request of each of `seen_items`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def part(self, rows: slice) -> "WeightedHistories":
        """Return the histories of some consecutive requests."""
        (starts, items, weights), count = self.arrays, len(self.idle)
        own = (np.arange(0, len(starts) - 1, count)[:, None] + np.arange(rows.start, rows.stop)).ravel()
        lengths, seen_starts = starts[own + 1] - starts[own], self.seen_starts[rows.start : rows.stop + 1]
        entries, seen = concatenated_ranges(starts[own], lengths), slice(seen_starts[0], seen_starts[-1])
        return WeightedHistories(
            self.catalog_size,
            seen_starts - seen.start,
            self.seen_items[seen],
            (np.append(0, np.cumsum(lengths)), items[entries], weights[entries]),
            self.idle[rows],
            None if self.repeats is None else self.repeats[:, seen],
        )

    @property
    def matrix(self) -> sparse.csr_array:
        """`arrays` as a SciPy matrix."""
        starts, items, weights = self.arrays
        return sparse.csr_array(
            (weights, items, starts.astype(np.int32)), (len(starts) - 1, self.catalog_size)
        )


def weighed_grades(data: Interactions) -> tuple[str, ...]:
    """Return the grades that get a weighting: of many, the likes and the dislikes, and then the commonest."""
    names, kinds = grade_names(data.schema), grade_kinds(data.schema)
    present = np.flatnonzero(np.bincount(data.feedback.grade + 1, minlength=len(names) + 1)[1:])
    by_priority = sorted(present, key=lambda grade: kinds[grade] == Kind.NEUTRAL)
    return tuple(names[grade] for grade in by_priority[:_MOST_GRADES]) if len(present) > 1 else ()


class HistoryWeigher:
    """Weighs the histories of one log's queries: by recency if it has times, and by each grade of event."""

    def __init__(self, data: Interactions, grades: tuple[str, ...] = ()) -> None:
        self.data, self.grades = data, grades
        self._grade_numbers = np.array([grade_names(data.schema).index(name) for name in grades], np.int64)
        of_recency = ("all",) if data.time is None else tuple(HISTORY_HALF_LIVES)
        roles = {Kind.POSITIVE: "likes", Kind.NEGATIVE: "dislikes"}
        of_grades = (roles.get(kind, "others") for kind in grade_kinds(data.schema)[self._grade_numbers])
        self.names = (*of_recency, *grades)
        """The name of each weighting."""
        self.roles = (*of_recency, *of_grades)
        """The name under which each weighting's default weights are found."""

    def __call__(self, query: Query) -> WeightedHistories:
        if self.data.time is None:
            found = of_sets(query.on(self.data).interactions(self.data.matrix))
        else:
            found = self._by_recency(query.history(self.data).likes)
        return self._with_grades(found, query.history(self.data)) if self.grades else found

    def _by_recency(self, likes: Histories) -> WeightedHistories:
        events, ways = likes.events, len(HISTORY_HALF_LIVES)
        gap = float(self.data.likes_by_user.usual_gap) if self.data.has_dates else np.inf
        arrays = (
            events.item,
            events.instant,
            events.time,
            _ALL_TIMED if events.has_time is None else events.has_time,
        )
        loop = quickest(by_recency, int(np.minimum(likes.lengths, MOST_EVENTS).sum()))
        starts, items, weights, statistics, idle = loop(
            likes.first, likes.stop, likes.now, arrays, gap, _DECAYS, ways
        )
        all_starts = np.concatenate([starts[:1], *(starts[1:] + way * len(items) for way in range(ways))])
        weighted = all_starts, np.concatenate([items] * ways), weights.ravel()
        return WeightedHistories(len(self.data.items), starts, items, weighted, idle, statistics)

    def _with_grades(self, found: WeightedHistories, history: Histories) -> WeightedHistories:
        events, (starts, items, weights) = history.events, found.arrays
        loop = quickest(by_grade, int(history.lengths.sum()))
        own_starts, own_items, log_counts = loop(
            *(history.first, history.stop, (events.item, events.instant, events.grade)),
            *(self._grade_numbers, (found.seen_starts, found.seen_items)),
        )
        arrays = (
            np.concatenate([starts, own_starts[1:] + len(items)]),
            np.concatenate([items, own_items]),
            np.concatenate([weights, np.ones(len(own_items), np.float32)]),
        )
        repeats = None if found.repeats is None else np.concatenate([found.repeats, log_counts])
        return replace(found, arrays=arrays, repeats=repeats)


class BasketWeigher:
    """Weighs the items of a query's baskets, all alike, in place of its histories."""

    names = roles = ("all",)

    def __init__(self, data: Interactions) -> None:
        self.data = data

    def __call__(self, query: Query) -> WeightedHistories:
        assert query.basket is not None
        return of_sets(query.basket.matrix(len(self.data.items)))


Weigher = HistoryWeigher | BasketWeigher


def of_sets(matrix: sparse.csr_array) -> WeightedHistories:
    """Return the histories whose one weighting is a requests x items matrix."""
    starts, items = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    arrays = starts, items, matrix.data.astype(np.float32)
    return WeightedHistories(matrix.shape[1], starts, items, arrays, np.zeros(matrix.shape[0]))
