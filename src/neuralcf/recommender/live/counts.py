"""Count the people behind a reason in a model's log and in the events that have been recorded since."""

from typing import get_args

import numpy as np

from neuralcf.data.event_meanings import Meaning
from neuralcf.data.feedback import Kind
from neuralcf.data.new_events import NO_TYPE, NewEvents, kinds_alone, kinds_together
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.live.state import LiveState
from neuralcf.recommender.counts import Counts, ItemEvents
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.live.visitors import Visitors
from neuralcf.recommender.verbs import ANY_VERB, Verbs, verb_of


class RecordedCounts(Counts):
    """Counts logged and recorded events together, so that a recorded return undoes a logged purchase."""

    def __init__(
        self, model: FittedModel, hidden_users: np.ndarray, state: LiveState, visitors: Visitors
    ) -> None:
        super().__init__(model, None, hidden_users)
        self._state, self._visitors = state, visitors
        self._newcomers: dict[str, int] = {}

    @property
    def verbs(self) -> Verbs:
        logged = super().verbs
        return self._state.cached("verbs", lambda: self._with_recorded_types(logged))

    def _with_recorded_types(self, logged: Verbs) -> Verbs:
        """Add the verbs of the recorded events' types. An event with no type is one of the log's likes."""
        schema, recorded = self.data.schema, self._state.recorded
        types = np.flatnonzero(np.bincount(recorded["event"].astype(int) - NO_TYPE)[1:]) + NO_TYPE + 1
        by_type = [verb_of(name, schema.event_meanings.get(name, "unknown")) for name in schema.event_types]
        by_type += [*(verb_of("", meaning) for meaning in get_args(Meaning)), ANY_VERB]
        details: dict[str, np.ndarray] = {
            "time": np.zeros(len(types), np.int64),
            "event": types.astype(np.int8),
        }
        kinds = kinds_alone(self.data, details)
        of_all = logged.of_all | {by_type[one] for one in types[kinds > Kind.VOID]}
        if "rated" in of_all and np.isnan(recorded["rating"]).any():
            of_all |= {ANY_VERB}
        return Verbs(logged.of_likes | {by_type[one] for one in types[kinds == Kind.POSITIVE]}, of_all)

    @property
    def has_guests(self) -> bool:
        return super().has_guests or self._visitors.has_guests

    @property
    def last_time(self) -> int:
        """The time of the last event. A live model reads its trends as of then, whatever a request's time."""
        return self._state.clock.latest

    def _read(self, item: int, rows: np.ndarray) -> ItemEvents:
        logged, recorded = super()._read(item, rows), self._state.recorded
        events = np.flatnonzero(recorded["item"] == item)
        if not len(events):
            return logged
        events = events[np.argsort(recorded["time"][events], kind="stable")]
        new = NewEvents(np.array([0, len(events)]), recorded["item"][events], recorded.details(events))
        person = np.append(logged.person, self._people(recorded["owner"][events]))
        time = np.append(logged.time, new.detail("time"))
        kind = kinds_together(self.data, rows, new, person)
        return ItemEvents(person, time, kind, np.append(logged.rating, new.detail("rating")))

    def _people(self, owners: np.ndarray) -> np.ndarray:
        """Return each owner's number as a person. A session that turned out to be a user's is that user."""
        distinct, copies = np.unique(owners, return_inverse=True)
        names, newcomers = self._visitors.people(distinct), self._newcomers
        people = self.data.users.indices(names).astype(np.int64)
        for place in np.flatnonzero(people == UNKNOWN).tolist():
            people[place] = newcomers.setdefault(names[place], len(self.data.users) + len(newcomers))
        return people[copies]
