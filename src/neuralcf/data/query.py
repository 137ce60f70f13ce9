"""What a scorer is asked: a batch of users, each with an optional time, context and fresh history."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from neuralcf.data.attributes import Attributes
from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.feedback import Feedback, Kind

NO_TIME = np.iinfo(np.int64).min
"""Stands for an unknown time."""


@dataclass(frozen=True, eq=False)
class Histories:
    """A sequence of item indices for each row of a query, oldest first and with repeats."""

    starts: np.ndarray
    """Row n's sequence is `items[starts[n] : starts[n + 1]]`."""
    items: np.ndarray
    catalog_size: int
    feedback: Feedback | None = None
    """Each event's kind and grade. None if all are plain likes."""
    times: np.ndarray | None = None
    """Each item's time, or NO_TIME. None if no item has one."""

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray], catalog_size: int) -> Self:
        """Return the histories that have these sequences as their rows."""
        starts = np.cumsum([0, *map(len, sequences)])
        return cls(starts, np.concatenate(sequences).astype(np.int32), catalog_size)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Join histories of one row each, which all have or all lack types, and likewise times."""
        details: dict[str, Any] = {}
        if parts[0].feedback is not None:
            fields = zip(*(part.feedback or () for part in parts), strict=True)
            details["feedback"] = Feedback(*map(np.concatenate, fields))
        if parts[0].times is not None:
            details["times"] = np.concatenate([getattr(part, "times") for part in parts])  # noqa: B009
        return replace(cls.of([part.items for part in parts], parts[0].catalog_size), **details)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        lengths = self.lengths[rows]
        return self._of_events(
            np.append(0, np.cumsum(lengths)), concatenated_ranges(self.starts[:-1][rows], lengths)
        )

    def where(self, mask: np.ndarray) -> Self:
        """Return the same rows with only the events that a mask over `items` selects."""
        return self._of_events(np.append(0, np.cumsum(mask))[self.starts], mask)

    def _of_events(self, starts: np.ndarray, chosen: np.ndarray) -> Self:
        feedback = self.feedback and Feedback(*(field[chosen] for field in self.feedback))
        times = None if self.times is None else self.times[chosen]
        return type(self)(starts, self.items[chosen], self.catalog_size, feedback, times)

    def at_least(self, kind: Kind) -> Self:
        """Return the same rows with only the events of this kind or a more positive one."""
        return self if self.feedback is None else self.where(self.feedback.kind >= kind)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def positions(self) -> sparse.csr_array:
        """A rows x items matrix of each distinct item's position, from 1. A repeated item has its last."""
        rows = np.repeat(np.arange(len(self)), self.lengths)
        keys = rows * self.catalog_size + self.items
        latest = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
        starts = np.searchsorted(rows[latest], np.arange(len(self) + 1))
        positions = np.searchsorted(np.sort(latest), latest) - starts[rows[latest]] + 1
        return sparse.csr_array((positions, self.items[latest], starts), (len(self), self.catalog_size))


@dataclass(frozen=True)
class Query:
    """A batch of requests for scores, in the model's indices. A field left out is unknown in every row."""

    users: np.ndarray
    """Each row's index in the model's user vocabulary, or -1 for a cold user."""
    time: np.ndarray | None = None
    """Microseconds since 1970 UTC. An unknown time, NO_TIME, means the end of the log."""
    week_hour: np.ndarray | None = None
    """Hours since Monday 00:00 in the model's time zone, another row of `clocks.WEEK_PARTS`, or -1."""
    context: Attributes | None = None
    target: np.ndarray | None = None
    """An item to leave out of each row's history: the positive in training, or one that is being ablated."""
    history: Histories | None = None
    """Events that the model has not learned. They follow the user's events in the log."""
    basket: Histories | None = None
    """The items that the list should go with now."""

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**{name: part[rows] for name, part in parts.items() if part is not None})

    def repeated(self, count: int) -> Self:
        """Return `count` copies of this query's first row."""
        return self[np.zeros(count, int)]

    def with_users(self, users: np.ndarray) -> Self:
        """Return the same rows with other user indices."""
        return replace(self, users=users)

    def without_history(self) -> Self:
        """Return the same rows with no fresh history, no basket and no target."""
        return replace(self, target=None, history=None, basket=None)

    def with_likes_alone(self, least_liked: Kind) -> Self:
        """Return the same rows with only those events of the history that a scorer counts as likes."""
        return self if self.history is None else replace(self, history=self.history.at_least(least_liked))

    def with_basket_as_history(self) -> Self:
        """Return rows in which any basket is all that is known, for a scorer that reads no baskets."""
        return self if self.basket is None else replace(self.as_cold_users(), history=self.basket)

    def as_cold_users(self) -> Self:
        """Return rows with the same times and contexts, about users of whom nothing is known."""
        return self.without_history().with_users(np.full(len(self), -1))

    def interactions(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return each row's items: its user's row of `matrix`, plus its fresh history, less its target."""
        if self.history is None and self.target is None and (self.users >= 0).all():
            return matrix[self.users]
        rows = matrix[np.maximum(self.users, 0)]
        rows.data *= np.repeat(self.users >= 0, np.diff(rows.indptr))
        if self.history is not None:
            rows = rows.maximum(self.history.positions.sign().astype(rows.dtype))
        if self.target is not None:
            rows.data *= rows.indices != np.repeat(self.target, np.diff(rows.indptr))
        rows.eliminate_zeros()
        return rows
