"""The fallback for a cold user whose context is known: the items that are popular in that context.

For each column of the context, an item's popularity is multiplied by (its users with that value + 2) / (the
users expected from its overall share + 2). So a value with few rows changes little. Numbers are cut into 8
bins.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.attributes import Attribute
from neuralcf.data.features.trend import DAY
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.ranking.scores import Scale, ScoreFunction

_BINS = 8
_PRIOR_USERS = 2.0
_SLOWER = 8.0  # an item's lift in a context changes more slowly than its trend, and has fewer rows to go by


class _Lifts(NamedTuple):
    """How many users took each item under each value of one context column."""

    column: Attribute
    edges: np.ndarray
    """For a column of numbers, the quantiles that cut it into bins."""
    counts: sparse.csr_array
    """Values x items."""

    def values_of(self, other: Attribute) -> np.ndarray:
        """Return the row of `counts` for each cell of a column, or UNKNOWN."""
        if self.column.kind == "number":
            return np.where(other.known, np.searchsorted(self.edges, other.values), UNKNOWN)
        return np.append(self.column.labels.indices(other.labels.ids), UNKNOWN)[other.values]


class InContext:
    """Multiplies a non-personalised score by each item's lift in each column of the context.

    A lift is (the item's users in that context + 2) / (those expected from its overall share + 2), so a
    context with few rows changes little. Columns count as independent, as in naive Bayes.
    """

    score_scale = Scale.COUNTS

    def __init__(self, overall: ScoreFunction, data: Interactions, half_life: float | None) -> None:
        self.overall, self._data, self._half_life = overall, data, half_life

    def around(self, overall: ScoreFunction, size: int) -> "InContext":
        """Apply the same lifts to another score function. Items beyond this catalogue get a lift of 1."""
        other = InContext(overall, self._data, self._half_life)
        vars(other)["_lifts"] = widened = {}
        for name, lifts in self._lifts.items():
            counts = lifts.counts
            entries = counts.data, counts.indices, counts.indptr
            widened[name] = lifts._replace(counts=sparse.csr_array(entries, (counts.shape[0], size)))
        return other

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        scores = self.overall(query, items)
        for name, column in () if query.context is None else query.context.columns.items():
            lifts = self._lifts[name]
            values, totals = lifts.values_of(column), lifts.counts.sum(axis=0)
            for value in np.unique(values[values != UNKNOWN]):
                rows, counts = values == value, lifts.counts[[value]].toarray()[0]
                expected = totals * counts.sum() / max(totals.sum(), 1e-12)
                lift = (counts + _PRIOR_USERS) / (expected + _PRIOR_USERS)
                scores[rows] *= lift if items is None else lift[items if items.ndim == 1 else items[rows]]
        return scores

    @cached_property
    def _lifts(self) -> dict[str, _Lifts]:
        assert self._data.context is not None
        return {name: self._count(column) for name, column in self._data.context.columns.items()}

    def _count(self, column: Attribute) -> _Lifts:
        data, edges = self._data, np.empty(0)
        if column.kind == "number" and column.known.any():
            edges = np.unique(np.nanquantile(column.values, np.arange(1, _BINS) / _BINS))
        lifts = _Lifts(column, edges, sparse.csr_array((1, 1)))
        values = lifts.values_of(column)
        rows = np.arange(len(data))[data.liked]
        rows = rows[values[rows] != UNKNOWN]
        weights = np.ones(len(data))
        if data.time is not None and self._half_life is not None:
            weights = 0.5 ** ((data.time.max() - data.time) / DAY / (_SLOWER * self._half_life))
        # A user counts once for an item in a context, by their latest event.
        rows = rows[np.lexsort((-weights[rows], data.user[rows], data.item[rows], values[rows]))]
        rows = rows[
            np.any([np.diff(key[rows], prepend=-1) != 0 for key in (data.user, data.item, values)], axis=0)
        ]
        shape = max(len(column.labels), len(edges) + 1), len(data.items)
        weights = weights[rows] / max(weights[rows].mean() if len(rows) else 1, 1e-12)
        return lifts._replace(counts=sparse.csr_array((weights, (values[rows], data.item[rows])), shape))
