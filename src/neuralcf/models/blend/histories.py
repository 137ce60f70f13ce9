"""Each row of a query as weights on the items of its history, and as statistics of its repeats."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.blend.typed_events import TypedEvents

HALF_LIVES = {"all": np.inf, "recent": 6.0, "last": 0.7}
"""The ways in which a timed history is weighted, each with its half-life in instants."""
REPEAT_FEATURES = (
    "seen",
    "count",
    "share",
    "recent count",
    "last count",
    "slow count",
    "instants ago",
    "time ago",
)
_SLOW_HALF_LIFE = 24.0
_MOST_EVENTS = 2000
_MOST_ITEMS = 200
_NEGLIGIBLE = 0.02


class WeightedHistories(NamedTuple):
    """What a query's rows have taken before their times."""

    weights: sparse.csr_array
    """[rows x ways of weighting, items], with a row's ways next to each other."""
    lengths: np.ndarray
    """Each row's number of distinct items."""
    idle: np.ndarray
    """The log of the time since each row's last event, over the log's usual gap. 0 if that is unknown."""
    seen_rows: np.ndarray
    seen_items: np.ndarray
    repeats: np.ndarray
    """For each of those cells, REPEAT_FEATURES, and then the log of its count of each type of event."""


class BasketReader:
    """Reads a query's baskets, which are sets."""

    ways = ("all",)
    repeat_features = len(REPEAT_FEATURES)

    def __init__(self, catalog_size: int) -> None:
        self.catalog_size = catalog_size

    def __call__(self, query: Query) -> WeightedHistories:
        assert query.basket is not None
        return _of_sets(query.basket.matrix(self.catalog_size))


def _of_sets(matrix: sparse.csr_array) -> WeightedHistories:
    lengths = np.diff(matrix.indptr)
    rows, repeats = np.repeat(np.arange(len(lengths)), lengths), np.zeros((matrix.nnz, len(REPEAT_FEATURES)))
    return WeightedHistories(matrix, lengths, np.zeros(len(lengths)), rows, matrix.indices, repeats)


class HistoryReader:
    """Reads histories from one log. In a log with no times, a history is a set."""

    def __init__(self, data: Interactions, grades: tuple[str, ...] = ()) -> None:
        self.data, self.grades = data, grades
        self._typed = TypedEvents(data, grades)
        self.ways = (*(("all",) if data.time is None else HALF_LIVES), *self._typed.ways)
        self.repeat_features = len(REPEAT_FEATURES) + len(self._typed.ways)

    def __call__(self, query: Query) -> WeightedHistories:
        counts = self._typed.counts(query)
        query = query.on(self.data)
        histories = (
            _of_sets(query.interactions(self.data.matrix))
            if self.data.time is None
            else self._as_sequences(query)
        )
        return _with_types(histories, counts) if counts else histories

    def _as_sequences(self, query: Query) -> WeightedHistories:
        rows, items, instants_ago, waited, idle = self._events(query)
        # The events of one (row, item) come together, the latest first.
        order = np.lexsort((instants_ago, rows * len(self.data.items) + items))
        rows, items, instants_ago, waited = rows[order], items[order], instants_ago[order], waited[order]
        latest = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(items, prepend=-1) != 0))
        decayed = np.exp2(-instants_ago / np.array(list(HALF_LIVES.values()))[:, None])
        counts = np.add.reduceat(decayed, latest, axis=1) if len(latest) else decayed
        slow = np.exp2(-instants_ago / _SLOW_HALF_LIFE)
        slow_counts = np.add.reduceat(slow, latest) if len(latest) else slow
        instants = np.ones(len(query))
        np.maximum.at(instants, rows, instants_ago + 1)
        rows, items, instants_ago = rows[latest], items[latest], instants_ago[latest]

        repeats = np.column_stack(
            [
                np.ones(len(rows)),
                np.log(counts[0]),
                np.log(counts[0] / (instants[rows] + 1)),
                *np.log(counts[1:] + 0.1),
                np.log(slow_counts + 0.1),
                np.log1p(instants_ago),
                np.log1p(waited[latest]),
            ]
        )
        lengths = np.bincount(rows, minlength=len(query))
        weights = self._weight_matrix(rows, items, instants_ago, decayed[:, latest], lengths)
        return WeightedHistories(weights, lengths, idle, rows, items, repeats)

    def _events(self, query: Query) -> tuple[np.ndarray, ...]:
        """Return each event's row, item, instants ago and usual gaps ago, and each row's `idle`."""
        likes = query.history(self.data).likes
        events, (rows, positions) = likes.events, likes.latest(_MOST_EVENTS)
        instants_ago = events.instant[likes.stop[rows] - 1] - events.instant[positions]
        waited, idle = np.zeros(len(positions)), np.zeros(len(query))
        if self.data.has_dates:
            gap = self.data.likes_by_user.usual_gap
            waited, idle = (likes.now[rows].astype(float) - events.time[positions]) / gap, likes.idle / gap
            if events.has_time is not None:
                waited, idle = (
                    waited * events.has_time[positions],
                    idle * likes.of_last(events.has_time, True),
                )
        return rows, events.item[positions], instants_ago, waited, np.log1p(idle)

    def _weight_matrix(
        self,
        rows: np.ndarray,
        items: np.ndarray,
        instants_ago: np.ndarray,
        decayed: np.ndarray,
        lengths: np.ndarray,
    ) -> sparse.csr_array:
        """Return the weights of each row's latest items, without those too small to matter."""
        used = decayed >= _NEGLIGIBLE
        if lengths.max(initial=0) > _MOST_ITEMS:
            by_recency = np.lexsort((instants_ago, rows))
            ranks = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows[by_recency]]
            used[:, by_recency[ranks >= _MOST_ITEMS]] = False
        ways, cells = np.nonzero(used)
        matrix_rows = rows[cells] * len(decayed) + ways
        order = np.argsort(matrix_rows, kind="stable")
        starts = np.searchsorted(matrix_rows[order], np.arange(len(lengths) * len(decayed) + 1))
        entries = decayed[ways, cells][order].astype(np.float32), items[cells[order]], starts.astype(np.int32)
        return sparse.csr_array(entries, (len(starts) - 1, len(self.data.items)))


def _with_types(histories: WeightedHistories, counts: list[sparse.csr_array]) -> WeightedHistories:
    """Add a way of weighting, and a statistic of repeats, for each type of event."""
    requests, seen = len(histories.lengths), (histories.seen_rows, histories.seen_items)
    stacked = sparse.vstack([histories.weights, *(one.sign() for one in counts)], "csr")
    plain, typed = np.split(np.arange(stacked.shape[0]), [histories.weights.shape[0]])
    order = np.hstack([plain.reshape(requests, -1), typed.reshape(-1, requests).T])
    statistics = [np.log1p(one[seen]) if len(seen[0]) else np.zeros(0) for one in counts]
    return histories._replace(
        weights=stacked[order.ravel()], repeats=np.column_stack([histories.repeats, *statistics])
    )
