"""A fitted model that reads a live state, and the resolver that adds recorded events to a request."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from neuralcf.core.errors import NeuralCFError, StoreUnavailable, warn
from neuralcf.data.catalog import Catalog
from neuralcf.data.clocks import week_hours
from neuralcf.data.doubtful_ids import is_nobody
from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN, as_id
from neuralcf.io.parse.request_time import is_now
from neuralcf.live.state import LiveState
from neuralcf.models.fallback import WithFallback
from neuralcf.models.in_context import InContext
from neuralcf.models.live import live_popular, live_trending, newest_first
from neuralcf.ranking.protocols import FollowsEvents
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.counts import Counts
from neuralcf.recommender.fitted import LIST_INDEX, FittedModel
from neuralcf.recommender.live.counts import RecordedCounts
from neuralcf.recommender.live.visitors import Visitors
from neuralcf.recommender.request import Request
from neuralcf.recommender.resolve import Resolver

T = TypeVar("T")
ReadShown = Callable[[str | None, str | None], Mapping[str, int]]
"""Counts, for a user or a session or both, how often each item was lately shown and not taken."""
NOTHING_AVOIDED = "The store cannot be read just now, so items that were shown have not been moved down."


@dataclass(frozen=True, eq=False)
class LiveModel(FittedModel):
    """A model as it stands with a live state. It holds until the catalogue changes."""

    frozen: FittedModel = field(kw_only=True)
    state: LiveState = field(kw_only=True)

    @classmethod
    def of(cls, model: FittedModel, state: LiveState, catalog: Catalog) -> "LiveModel":
        """Return a model with the state's catalogue. One that cannot score new items keeps its own items."""
        data, scorer = model.data.with_usual_times, model.scorer
        if isinstance(scorer, FollowsEvents):
            data = data.with_catalog(catalog)
            scorer = scorer.live(state, data, model.index(LIST_INDEX))
        elif catalog is not data.catalog:
            data = data.with_catalog(catalog.take(np.arange(len(data.items))))
        return cls(model.name, data, scorer, model.report, indexes=model.indexes, frozen=model, state=state)

    @property
    def model_id(self) -> str:
        return self.frozen.model_id

    @property
    def popularity(self) -> np.ndarray:
        return self.state.popularity[: len(self.data.items)] if self._follows else super().popularity

    @property
    def trained_items(self) -> int:
        return self.frozen.trained_items

    @property
    def _follows(self) -> bool:
        return self.scorer is not self.frozen.scorer

    @cached_property
    def baselines(self) -> dict[str, Scorer[Any]]:
        """Live counts, of which the last answers strangers for a model that cannot."""
        if self.biases is not None:
            return self.frozen.baselines
        if self.report.half_life is None:
            return {"popular": live_popular(self.state, self.data)}
        return {
            "popular": live_popular(self.state, self.data),
            "newest": newest_first(self.state, self.data),
            "trending": live_trending(self.state, self.data, self.report.half_life),
        }

    @cached_property
    def scores(self) -> WithFallback:
        frozen = self.frozen.scores
        if isinstance(frozen.fallback, InContext):
            counts = list(self.baselines.values())[-1] if self.scorer.personalised else self.scorer
            fallback: Any = frozen.fallback.around(counts, len(self.data.items))
        else:
            fallback = self.scorer if self._follows else list(self.baselines.values())[-1]
        return WithFallback(
            self.scorer, fallback, self.learned, frozen.is_personal or self._follows, frozen.index
        )

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        """Keep what is derived from a model that follows events only until the next event."""
        return (
            self.state.cached((id(self), key), compute) if self._follows else self.frozen.cached(key, compute)
        )


@dataclass(frozen=True, kw_only=True)
class LiveResolver(Resolver):
    """Puts each visitor's recorded events into their row of a query."""

    state: LiveState
    visitors: Visitors
    asks_now: bool = False
    read_shown: ReadShown | None = None

    @property
    def hidden_users(self) -> np.ndarray:
        users = self.model.data.users.indices(list(self.visitors.forgotten))
        return users[users != UNKNOWN]

    def counts(self, query: Query) -> Counts:
        if not isinstance(self.model, LiveModel):
            return super().counts(query)
        return RecordedCounts(self.model.frozen, self.hidden_users, self.state, self.visitors)

    def times_shown(self, user: str | None, session: Any) -> Mapping[str, int]:
        if self.read_shown is None:
            return super().times_shown(user, session)
        try:
            return self.read_shown(user, None if session is None else as_id(session))
        except StoreUnavailable:
            warn(NOTHING_AVOIDED)
            return {}

    def situate(self, request: Request, users: np.ndarray) -> Query:
        query, data = super().situate(request, users), self.model.data
        if self.asks_now and data.has_dates and (request.at is None or is_now(request.at)):
            # A client's clock may be a little ahead, and its events must count all the same.
            now = np.array([max(time.time_ns() // 1000, self.state.clock.latest + 1)])
            hours = week_hours(now, data.schema.timezone)
            return replace(query, time=now.repeat(len(users)), week_hour=hours.astype(int).repeat(len(users)))
        return query

    def query_of_users(self, request: Request, users: list[str]) -> Query:
        return self._with_recorded(super().query_of_users(request, users), [*users], None)

    def query(self, request: Request) -> tuple[np.ndarray, Query]:
        session = None if request.session is None else as_id(request.session)
        if (
            session is not None
            and isinstance(request.user, str)
            and is_nobody(request.user, self.model.data.schema)
        ):
            request = replace(request, user=None)
        if session is not None and request.history is None:
            request = replace(request, history=())  # a session is one person's, and is not everyone
        elif request.user is None and request.history is None and request.basket is None:
            request = replace(request, user=self._everyone())
        ids, query = super().query(replace(request, session=None))
        if session is not None and len(ids) > 1:
            raise NeuralCFError("A session is one person's. Give it with one user, or with none.")
        owners = ids.tolist()
        if session is not None and owners[0] is None:
            owners = [self._owner_of(session)]
            query = query.with_users(self.model.data.users.indices(owners))
        return ids, self._with_recorded(query, owners, session)

    def _owner_of(self, session: str) -> str:
        """Return the user who has come with a session, in the log or since, or else the session's guest."""
        owner, data = self.visitors.user_of(session), self.model.data
        if owner != self.visitors.guest(session) or data.sessions is None or session not in data.sessions:
            return owner
        frozen = self.model.frozen if isinstance(self.model, LiveModel) else self.model
        users = frozen.cached("users of sessions", partial(_first_users, data))
        user = users[data.sessions.indices([session])[0]]
        return (
            owner
            if user == UNKNOWN or data.users.ids[user] in self.visitors.forgotten
            else data.users.ids[user]
        )

    def _everyone(self) -> list[str]:
        data, forgotten = self.model.data, self.visitors.forgotten
        logged = (user for user in data.users.ids[~data.is_guest].tolist() if user not in forgotten)
        return [*logged, *self.visitors.users]

    def _with_recorded(self, query: Query, owners: list[str | None], session: str | None) -> Query:
        if forgotten := self.visitors.forgotten:
            query = query.with_users(np.where([owner in forgotten for owner in owners], UNKNOWN, query.users))
        as_guests = self._logged_as_guests(owners, session)
        if not isinstance(self.model, LiveModel):
            if as_guests is not None and query.new_events is not None:
                as_guests = as_guests.followed_by(query.new_events)
            return query if as_guests is None else replace(query, new_events=as_guests)
        recorded = self.visitors.events_of(owners, session, self.state.recorded)
        if as_guests is not None:
            recorded = as_guests.followed_by(recorded)
        if len(self.catalog) < self.state.size:
            recorded = recorded.where(recorded.items < len(self.catalog))
        return self.state.present(query, recorded)

    def _logged_as_guests(self, owners: list[str | None], session: str | None) -> NewEvents | None:
        """Return each owner's events that the model has learned as a guest's, or None if there are none."""
        data, forgotten = self.model.data, self.visitors.forgotten
        guests = [
            [
                one
                for one in self.visitors.guests_of(owner, session)
                if one in data.users and one not in forgotten
            ]
            for owner in owners
        ]
        if not any(guests):
            return None
        events, users = data.by_user, data.users.indices([one for own in guests for one in own])
        lengths = events.starts[users + 1] - events.starts[users]
        rows = events.log_row[concatenated_ranges(events.starts[users], lengths)]
        starts = np.append(0, np.cumsum(lengths))[np.cumsum([0, *map(len, guests)])]
        return NewEvents.of_log(data, rows, starts, data)


def _first_users(data: Interactions) -> np.ndarray:
    """Return, for each session of a log, the first user who is not a guest in it, or UNKNOWN."""
    assert data.sessions is not None and data.session is not None
    rows = np.flatnonzero((data.session != UNKNOWN) & ~data.is_guest[data.user])
    sessions, firsts = np.unique(data.session[rows], return_index=True)
    users = np.full(len(data.sessions), UNKNOWN, np.int32)
    users[sessions] = data.user[rows[firsts]]
    return users
