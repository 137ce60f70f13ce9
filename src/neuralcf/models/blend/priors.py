"""The blend's priors: what is known of an item whoever asks, such as its popularity, trend and age."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuralcf.data.features.trend import DAY, Trend, span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import last_times

TREND_SPEEDS = (1000, 200, 40, 8)
"""The half-lives of trend are the log's span divided by these."""
_LATEST = (0.5, 3.0)
_TREND_FLOOR = 0.05
_AGE_UNITS = 1000


class Column(NamedTuple):
    """One number that the blend weighs."""

    member: str
    name: str


class Priors:
    """Computes the priors of one log, for those of `members` that are priors. It never changes."""

    def __init__(self, data: Interactions, members: tuple[str, ...], grades: tuple[str, ...] = ()) -> None:
        self.data, self._likes, self.members = data.with_neutral, data, members
        self._is_timed = "trend" in members or "age" in members
        self._counts_targets = bool(data.schema.targets if data.schema.all_likes else grades)
        self.columns: list[Column] = []
        if "popular" in members:
            names = ["popularity", "new item", *["target popularity"] * self._counts_targets]
            names += [f"latest popularity {half_life:g}" for half_life in _LATEST * data.schema.is_order]
            self.columns += [Column("popular", name) for name in names]
        if "trend" in members:
            self.columns += [Column("trend", f"trend 1/{speed}") for speed in TREND_SPEEDS]
        if "age" in members:
            self.columns.append(Column("age", "age"))

    def __call__(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Return the priors [distinct times, P, I], and each row's position on the first axis."""
        if query.time is None or not self._is_timed:
            return self._latest, np.zeros(len(query), int)
        marks, rows = self._trend.marks_at(query.time, len(query))
        return self._latest if marks[0] == len(self._trend.marks) - 1 else self._at(marks), rows

    @cached_property
    def is_new(self) -> np.ndarray:
        """A mask of the items that the item table describes and that nobody has liked yet.

        An item that only held-out rows have put in the catalogue is not one, or those rows would inform it.
        """
        catalog = self.data.catalog
        return (self.data.popularity == 0) & (catalog.has_features | catalog.has_content)

    @cached_property
    def _latest(self) -> np.ndarray:
        return self._at(np.array([len(self._trend.marks) - 1 if self._is_timed else 0]))

    def _at(self, marks: np.ndarray) -> np.ndarray:
        """Return the priors [marks, P, I] as they stood at some of the times at which trend is stored."""
        popularity = self.data.popularity
        columns: list[np.ndarray] = []
        if "popular" in self.members:
            columns += [np.log1p(popularity), self.is_new]
            if self._counts_targets:
                columns.append(np.log1p(self._likes.popularity))
            if self.data.schema.is_order:
                columns += self._latest_popularity()
        if "trend" in self.members:
            columns += list(np.log1p(self._trend.counts(marks, None) / _TREND_FLOOR).transpose(2, 0, 1))
        if "age" in self.members:
            ages = np.maximum(self._trend.marks[marks, None].astype(float) - self._first_times, 0)
            ages *= _AGE_UNITS / (span_days(self.data) * DAY)
            columns.append(np.log1p(_AGE_UNITS) - np.log1p(ages))  # like any signal, higher is better
        priors = np.empty((len(marks), len(columns), len(popularity)), np.float32)
        for position, column in enumerate(columns):
            priors[:, position] = column
        return priors

    def _latest_popularity(self) -> list[np.ndarray]:
        """Return logs of counts that decay by the instants that a user has had since, for want of dates."""
        likes = self.data.likes_by_user
        ago = last_times(likes.owner, likes.instant) - likes.instant
        counts = (np.bincount(likes.item, 0.5 ** (ago / one), len(self.data.items)) for one in _LATEST)
        return [np.log1p(one) for one in counts]

    @cached_property
    def _trend(self) -> Trend:
        return Trend(self.data, [span_days(self.data) / speed for speed in TREND_SPEEDS])

    @cached_property
    def _first_times(self) -> np.ndarray:
        """When each item was first liked. A new item starts at the log's end, and any other at its start."""
        assert self.data.time is not None
        first, liked = np.full(len(self.data.items), self.data.time.max()), self.data.liked
        np.minimum.at(first, self.data.item[liked], self.data.time[liked])
        first[(self.data.popularity == 0) & ~self.is_new] = self.data.time.min()
        return first
