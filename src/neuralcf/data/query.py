"""A scorer's input: a batch of users, each with an optional time, context, new events and basket."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from neuralcf.data.attributes import Attributes
from neuralcf.data.histories import NO_TIME, Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents, histories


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
    new_events: NewEvents | None = None
    """Events that the model has not learned. A scorer reads them through `history` or `interactions`."""
    basket: NewEvents | None = None
    """The items that the list should go with now."""
    log: Interactions | None = field(default=None, compare=False, repr=False)
    """The log with which `interactions` merges the new events. See `on`."""
    _histories: dict[Interactions, Histories] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        parts = {name: getattr(self, name) for name in _PER_ROW}
        return type(self)(
            **{name: part[rows] for name, part in parts.items() if part is not None}, log=self.log
        )

    def repeated(self, count: int) -> Self:
        """Return `count` copies of this query's first row."""
        return self[np.zeros(count, int)]

    def with_users(self, users: np.ndarray) -> Self:
        """Return the same rows with other user indices."""
        return replace(self, users=users)

    def without_history(self) -> Self:
        """Return the same rows with no new events, no basket and no target."""
        if self.target is None and self.new_events is None and self.basket is None:
            return self
        return replace(self, target=None, new_events=None, basket=None)

    def with_basket_as_history(self) -> Self:
        """Return rows in which any basket is all that is known, for a scorer that reads no baskets."""
        return self if self.basket is None else replace(self.as_cold_users(), new_events=self.basket)

    def as_cold_users(self) -> Self:
        """Return rows with the same times and contexts, about users of whom nothing is known."""
        return self.without_history().with_users(np.full(len(self), -1))

    def of_items(self, is_known: np.ndarray) -> Self:
        """Return the same rows with only some items in their new events and baskets.

        Any beyond the mask go.
        """
        changes: dict[str, Any] = {}
        for name, events in (("new_events", self.new_events), ("basket", self.basket)):
            if events is not None:
                is_kept = is_known.take(events.items, mode="clip") & (events.items < len(is_known))
                changes |= {} if is_kept.all() else {name: events.where(is_kept)}
        return replace(self, **changes) if changes else self

    def on(self, log: Interactions) -> Self:
        """Return this query as it is handed to a scorer of that log."""
        if self.new_events is None or self.log is log:
            return self
        query = replace(self, log=log)
        vars(query)["_histories"] = self._histories
        return query

    def history(self, data: Interactions) -> Histories:
        """Return each row's events before its time, logged and new alike, less those about its target."""
        if data not in self._histories:
            found = histories(data, self.users, self.time, self.new_events)
            self._histories[data] = found if self.target is None else found.without(self.target)
        return self._histories[data]

    def whole_history(self, data: Interactions) -> Histories:
        """Return `history` with the user's logged events from the row's time on, too."""
        if self.time is None or ((self.time == NO_TIME) | (self.time >= data.by_user.end)).all():
            return self.history(data)
        new = None if self.new_events is None else self.new_events.before(self.time)
        return replace(self, time=None, new_events=new).history(data)

    def interactions(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return each row's likes: its user's row of `matrix` and its new events, less its target."""
        if self.new_events is not None:
            assert self.log is not None
            return self.whole_history(self.log).likes.matrix()
        if self.target is None and (self.users >= 0).all():
            return matrix[self.users]
        rows = matrix[np.maximum(self.users, 0)]
        rows.data *= np.repeat(self.users >= 0, np.diff(rows.indptr))
        if self.target is not None:
            rows.data *= rows.indices != np.repeat(self.target, np.diff(rows.indptr))
        rows.eliminate_zeros()
        return rows


_PER_ROW = tuple(one.name for one in fields(Query) if one.compare)
