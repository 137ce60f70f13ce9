"""Replay: feed later rows to a live state in order of time, and ask before each instant what comes next.

Each instant of a user is one request. Its targets are the likes of that instant that are new to the user. It
sees only earlier instants, and an item cannot be listed before its first event.

Newcomers and guests are asked too. Every row is recorded, but past 20,000 requests only a seeded sample of
that many is asked, one at a time on one thread. The figures are means over requests. Standard errors and
tests treat the user as the unit, since one user's requests are alike.

The baselines are live too: `popular`, `newest` (by an item's first event) and `trending`. The half-life of
`trending` is chosen on a replay of the last tenth of the training rows, from 15 minutes up in steps of four
times.

A replay is refused for a log with no dates, for a model of ratings, with `sampled` or `ask`, and if test rows
come before the end of the training rows. A session may span that end: its earlier rows are recorded and not
asked about.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.catalog import Catalog
from neuralcf.data.entries import contains
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import NEVER, NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.sorting import sort_order
from neuralcf.evaluation.targets import Targets, query_of
from neuralcf.live.state import LiveState

_DAY = 86_400_000_000


class Moment(NamedTuple):
    """Some requests of a replay, while the live state stands just before them."""

    number: int
    """The position of the first among the requests that are asked."""
    query: Query
    is_listed: np.ndarray
    """A mask of the items that have had an event."""


@dataclass(frozen=True)
class Replay:
    """The rows that came after a model's log, as requests."""

    log: Interactions
    later: Interactions

    def __post_init__(self) -> None:
        if not (self.log.has_dates and self.later.has_dates):
            raise NeuralCFError(
                f"A replay needs dates and times in both logs. Name their column with {option('time_col')}."
            )

    @cached_property
    def start(self) -> int:
        """The time of the log's last event. Rows up to then are recorded, and are nobody's targets."""
        assert self.log.time is not None
        return int(self.log.time.max())

    @cached_property
    def data(self) -> Interactions:
        """The log, with the later rows' items added to its catalogue by their ids alone."""
        if self.later.items is self.log.items:
            return self.log
        firsts = np.sort(np.unique(self.later.item[self._order], return_index=True)[1])
        by_arrival = self.later.catalog.take(self.later.item[self._order[firsts]])
        return self.log.with_catalog(self.log.catalog.extended(Catalog(by_arrival.ids)))

    @cached_property
    def _order(self) -> np.ndarray:
        """The later rows by time and user."""
        assert self.later.time is not None
        return sort_order(np.unique(self.later.time, return_inverse=True)[1], self.later.user)

    @cached_property
    def _events(self) -> NewEvents:
        return NewEvents.of_log(self.later, self._order, np.array([0, len(self._order)]), self.data)

    @cached_property
    def _request(self) -> np.ndarray:
        """The request of each of `_events`."""
        time, user = self._events.details["time"], self.later.user[self._order]
        return np.cumsum((np.diff(time, prepend=time[:1]) != 0) | (np.diff(user, prepend=user[:1]) != 0))

    def targets(self, least_liked: Kind = Kind.POSITIVE, seen: str = "exclude") -> Targets:
        """Return a row for each instant of a user, in order of time. Some have no targets.

        `seen` is the rule for the likes that are not new to their user.
        """
        later, order, request, items = self.later, self._order, self._request, self._events.items
        firsts = np.flatnonzero(np.diff(request, prepend=-1))
        query, kind, size = (
            query_of(later, order[firsts], self.data),
            later.feedback.kind[order],
            len(self.data.items),
        )
        pairs = later.user[order].astype(np.int64) * size + items
        had = np.flatnonzero(later.feedback.is_seen[order] | (kind >= least_liked))
        _, first_had, copies = np.unique(pairs[had], return_index=True, return_inverse=True)
        rows = had[(request[had] == request[had[first_had]][copies]) & (kind[had] >= least_liked)]
        logged = self.data.seen if least_liked == Kind.POSITIVE else self.data.with_neutral.seen
        rows = rows[~contains(logged, query.users[request[rows]], items[rows])]
        if seen != "exclude":
            rows = np.setdiff1d(np.flatnonzero(kind >= least_liked), rows if seen == "only" else [])
        rows = rows[self._events.details["time"][rows] > self.start]
        matrix = sparse.csr_array(
            (np.ones(len(rows), bool), (request[rows], items[rows])), (len(firsts), size)
        )
        return Targets(query, later.users.ids[later.user[order[firsts]]], matrix, np.diff(matrix.indptr))

    def moments(self, state: LiveState, targets: Targets, asked: np.ndarray) -> Iterator[Moment]:
        """Record the later rows in a live state, and stop before each of some sorted rows of `targets`."""
        queries, done = targets.query[asked], NO_TIME
        assert queries.time is not None
        for number, (owner, time) in enumerate(zip(self._owners(asked), queries.time.tolist(), strict=True)):
            done = self.record(state, done, time)
            query = state.present(queries[number : number + 1], state.recorded.of_owners(owner[None]))
            yield Moment(number, query, self.is_listed(state))

    def queries(self, targets: Targets, asked: np.ndarray, step: int) -> Iterator[tuple[slice, Query]]:
        """Yield the queries that `moments` does, `step` at a time, with their positions among `asked`."""
        queries, owners, state, done = targets.query[asked], self._owners(asked), self.new_state(), NO_TIME
        assert queries.time is not None
        for start in range(0, len(asked), step):
            rows = slice(start, min(start + step, len(asked)))
            done = self.record(state, done, int(queries.time[rows.stop - 1]))
            query = state.present(queries[rows], state.recorded.of_owners(owners[rows]))
            if query.new_events is not None and query.time is not None:
                query = replace(query, new_events=query.new_events.before(query.time))
            yield rows, query

    def new_state(self) -> LiveState:
        """Return a live state of the log, in which no later row has been recorded yet."""
        state = LiveState(self.log.with_neutral)
        state.grow(len(self.data.items))
        return state

    def day_starts(self, times: np.ndarray) -> np.ndarray:
        """Return the time at which the day of each of some times began, counting from the log's end."""
        return times - (times - self.start) % _DAY

    def is_listed(self, state: LiveState, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return whether each of some items, or of all, has had an event."""
        return self._is_logged[items] | (state.first_times[items] != NEVER)

    def _owners(self, requests: np.ndarray) -> np.ndarray:
        return self.later.user[self._order[np.searchsorted(self._request, requests)]]

    def record(self, state: LiveState, start: int, stop: int) -> int:
        """Record the rows from one time up to just before another, and return that."""
        events = self._events
        part = slice(*np.searchsorted(events.details["time"], [start, stop]))
        if part.stop > part.start:
            details = {name: values[part] for name, values in events.details.items()}
            state.record(self.later.user[self._order[part]], events.items[part], details)
        return stop

    @cached_property
    def _is_logged(self) -> np.ndarray:
        return np.bincount(self.log.item, minlength=len(self.data.items)) > 0


def asked_rows(targets: Targets, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows that have targets, in order: a sample of them, if there are more than `most`."""
    return np.sort(rng.permutation(np.flatnonzero(targets.counts))[:most])


def by_request(targets: Targets) -> Targets:
    """Return the same rows, each of which counts by itself in a mean."""
    return replace(targets, ids=np.arange(len(targets)))
