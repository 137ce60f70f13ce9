"""Each request's history as weights on items, over which an item-to-item table is summed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from neuralcf.data.feedback import Kind, grade_kinds, grade_names
from neuralcf.data.histories import Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.pipeline.constants import HISTORY_HALF_LIVES

_MOST_EVENTS, _MOST_ITEMS, _MOST_GRADES = 2000, 200, 6
_NEGLIGIBLE = 0.02
_HALF_LIVES = np.array(list(HISTORY_HALF_LIVES.values()))[:, None]

Sums = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sparse matrix with a row for each request: the rows' starts, the items and the values."""


@dataclass(frozen=True)
class RecentLikes:
    """A block's latest likes, sorted by request and item, and then oldest first."""

    instants_ago: np.ndarray
    gaps_ago: np.ndarray
    """The time since each like, in units of the log's usual gap between two events. 0 if it is unknown."""
    last: np.ndarray
    """The position of the latest like of each distinct pair of a request and an item."""


@dataclass(frozen=True)
class WeightedHistories:
    """The items of B requests' histories under W weightings, such as all alike or the latest most."""

    catalog_size: int
    seen_starts: np.ndarray
    seen_items: np.ndarray
    """Each request's distinct liked items, in order of index."""
    weighted: list[Sums]
    """The weights of each weighting. They are never negative."""
    idle: np.ndarray
    """ln(1 + the time since each request's last like, in usual gaps). It is 0 if that is unknown."""
    recent: RecentLikes | None = None
    grade_counts: tuple[Sums, ...] = ()
    """For each grade that has a weighting, how often each request has each item with that grade."""

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each request's number of distinct liked items."""
        return self.seen_starts[1:] - self.seen_starts[:-1]

    @cached_property
    def seen_rows(self) -> np.ndarray:
        """The request of each of `seen_items`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def arrays(self) -> Sums:
        """All weightings as one sparse matrix, whose row w * B + b is weighting w of request b."""
        starts, offset = [np.zeros(1, np.int64)], 0
        for own, items, _ in self.weighted:
            starts.append(own[1:] + offset)
            offset += len(items)
        items = np.concatenate([part[1] for part in self.weighted], dtype=np.int32)
        return (
            np.concatenate(starts),
            items,
            np.concatenate([part[2] for part in self.weighted], dtype=np.float32),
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
        self._grade_numbers = [grade_names(data.schema).index(name) for name in grades]
        by_recency = ("all",) if data.time is None else tuple(HISTORY_HALF_LIVES)
        roles = {Kind.POSITIVE: "likes", Kind.NEGATIVE: "dislikes"}
        of_grades = (roles.get(kind, "others") for kind in grade_kinds(data.schema)[self._grade_numbers])
        self.names = (*by_recency, *grades)
        """The name of each weighting."""
        self.roles = (*by_recency, *of_grades)
        """The name under which each weighting's default weights are found."""

    def __call__(self, query: Query) -> WeightedHistories:
        counts = tuple(_grade_counts(query.history(self.data), grade) for grade in self._grade_numbers)
        by_grade = [(starts, items, np.ones(len(items))) for starts, items, _ in counts]
        if self.data.time is None:
            return of_sets(query.on(self.data).interactions(self.data.matrix), by_grade, counts)

        likes, size = query.history(self.data).likes, len(self.data.items)
        events, (rows, positions) = likes.events, likes.latest(_MOST_EVENTS)
        cells = rows * size + events.item[positions]
        order = cells.argsort(kind="stable")
        cells, positions = cells[order], positions[order]
        is_last = np.ones(len(cells), bool)
        is_last[:-1] = cells[1:] != cells[:-1]
        last = np.flatnonzero(is_last)
        instants_ago = events.instant[likes.stop[rows] - 1] - events.instant[positions]
        gaps_ago, idle = self._waits(likes, rows, positions)

        starts, items = np.searchsorted(rows[last], np.arange(len(query) + 1)), events.item[positions[last]]
        weights = _recency_weights(starts, instants_ago[last])
        weighted = [(starts, items, own) for own in weights] + by_grade
        return WeightedHistories(
            size, starts, items, weighted, np.log1p(idle), RecentLikes(instants_ago, gaps_ago, last), counts
        )

    def _waits(
        self, likes: Histories, rows: np.ndarray, positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the usual gaps since some likes, and since each row's last. One with no time is just now."""
        if not self.data.has_dates:
            return np.zeros(len(rows)), np.zeros(len(likes))
        events, gap = likes.events, self.data.likes_by_user.usual_gap
        since, idle = (likes.now[rows].astype(float) - events.time[positions]) / gap, likes.idle / gap
        if events.has_time is None:
            return since, idle
        return since * events.has_time[positions], idle * likes.of_last(events.has_time, True)


class BasketWeigher:
    """Weighs the items of a query's baskets, all alike, in place of its histories."""

    names = roles = ("all",)

    def __init__(self, data: Interactions) -> None:
        self.data = data

    def __call__(self, query: Query) -> WeightedHistories:
        assert query.basket is not None
        return of_sets(query.basket.matrix(len(self.data.items)), [], ())


Weigher = HistoryWeigher | BasketWeigher


def of_sets(matrix: sparse.csr_array, more: list[Sums], counts: tuple[Sums, ...]) -> WeightedHistories:
    """Return the histories whose first weighting is a requests x items matrix."""
    starts, (rows, size) = matrix.indptr.astype(np.int64), matrix.shape
    weighted = [(starts, matrix.indices, matrix.data), *more]
    return WeightedHistories(
        size, starts, matrix.indices.astype(np.int32), weighted, np.zeros(rows), None, counts
    )


def _recency_weights(starts: np.ndarray, instants_ago: np.ndarray) -> np.ndarray:
    """Return each item's weight for each half-life. It is 0 if negligible, or past the latest items."""
    weights = np.exp2(-instants_ago / _HALF_LIVES)
    weights[weights < _NEGLIGIBLE] = 0
    for row in np.flatnonzero(starts[1:] - starts[:-1] > _MOST_ITEMS):
        by_recency = instants_ago[starts[row] : starts[row + 1]].argsort(kind="stable")
        weights[:, starts[row] + by_recency[_MOST_ITEMS:]] = 0
    return weights


def _grade_counts(history: Histories, grade: int) -> Sums:
    """Count each item among each row's latest events of one grade. Copies within an instant count once."""
    events, (rows, positions) = history.events, history.latest()
    is_own = events.grade[positions] == grade
    rows, positions = rows[is_own], positions[is_own]
    cells, instants = rows * events.catalog_size + events.item[positions], events.instant[positions]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (cells[1:] != cells[:-1]) | (instants[1:] != instants[:-1])
    rows, cells = rows[is_first], cells[is_first]
    is_recent = np.searchsorted(rows, rows, "right") - np.arange(len(rows)) <= _MOST_ITEMS
    cells, counts = np.unique(cells[is_recent], return_counts=True)
    starts = np.searchsorted(cells, np.arange(len(history) + 1) * events.catalog_size)
    return starts, cells % events.catalog_size, counts
