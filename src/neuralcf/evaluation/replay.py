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
            done = self._record(state, done, time)
            query = state.present(queries[number : number + 1], state.recorded.of_owners(owner[None]))
            yield Moment(number, query, self._is_listed(state))

    def days(self, state: LiveState, targets: Targets, asked: np.ndarray) -> Iterator[Moment]:
        """Do as `moments` does, a day at a time, with the counts as they stood when each day began.

        That is what a model knows which is updated every night. Each user's own history is still complete.
        """
        queries, owners, own_events = targets.query[asked], self._owners(asked), LiveState(state.log)
        assert queries.time is not None
        own_events.grow(state.size)
        days, firsts = np.unique((queries.time - self.start) // _DAY, return_index=True)
        counted = known = NO_TIME
        for day, rows in zip(days.tolist(), map(slice, firsts, [*firsts[1:], len(asked)]), strict=True):
            counted = self._record(state, counted, self.start + day * _DAY)
            known = self._record(own_events, known, int(queries.time[rows].max()))
            query = own_events.present(queries[rows], own_events.recorded.of_owners(owners[rows]))
            yield Moment(rows.start, query, self._is_listed(state))

    def _owners(self, requests: np.ndarray) -> np.ndarray:
        return self.later.user[self._order[np.searchsorted(self._request, requests)]]

    def _record(self, state: LiveState, start: int, stop: int) -> int:
        """Record the rows from one time up to just before another, and return that."""
        events = self._events
        part = slice(*np.searchsorted(events.details["time"], [start, stop]))
        if part.stop > part.start:
            details = {name: values[part] for name, values in events.details.items()}
            state.record(self.later.user[self._order[part]], events.items[part], details)
        return stop

    def _is_listed(self, state: LiveState) -> np.ndarray:
        return self._is_logged | (state.first_times != NEVER)

    @cached_property
    def _is_logged(self) -> np.ndarray:
        return np.bincount(self.log.item, minlength=len(self.data.items)) > 0


def asked_rows(targets: Targets, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows that have targets, in order: a sample of them, if there are more than `most`."""
    return np.sort(rng.permutation(np.flatnonzero(targets.counts))[:most])


def by_request(targets: Targets) -> Targets:
    """Return the same rows, each of which counts by itself in a mean."""
    return replace(targets, ids=np.arange(len(targets)))
