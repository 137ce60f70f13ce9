"""A user's events as the page lists them: latest first, each with its type and how the model counts it."""

from typing import Any, get_args

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.event_meanings import Meaning
from neuralcf.data.feedback import Kind, Outcome
from neuralcf.data.histories import NO_TIME
from neuralcf.data.new_events import MISSING, NewEvents, kinds_alone
from neuralcf.data.vocabulary import as_id
from neuralcf.serving.schemas.requests import HistoryRequest
from neuralcf.serving.state import ServerState

_PAGE_SIZE = 100


def history(state: ServerState, body: HistoryRequest) -> dict[str, Any]:
    """Return one page of a user's events. An offset that is past the end gives the last page."""
    data = state.model.data
    events, kinds = _events_of(state, as_id(body.user))
    count = len(kinds)
    offset = body.offset if body.offset < count else max(count - 1, 0) // _PAGE_SIZE * _PAGE_SIZE
    details = {name: events.detail(name) for name in MISSING}
    type_names = (*data.schema.event_types, *get_args(Meaning))  # in the order of `type_index`

    def described(event: int) -> dict[str, Any]:
        item, own = events.items[event], {name: values[event].item() for name, values in details.items()}
        return {
            "item": data.items.ids[item],
            "title": None if data.titles is None else data.titles[item],
            "milliseconds": None if own["time"] == NO_TIME else own["time"] // 1000,
            "type": None if own["event"] < 0 else type_names[own["event"]],
            "rating": None if np.isnan(own["rating"]) else own["rating"],
            "quantity": own["quantity"],
            "outcome": Outcome(own["outcome"]).name.lower(),
            "kind": Kind(kinds[event]).name.lower(),
        }

    return {
        "count": count,
        "offset": offset,
        "page_size": _PAGE_SIZE,
        "timezone": data.schema.timezone,
        "events": [*map(described, range(count)[::-1][offset : offset + _PAGE_SIZE])],
    }


def _events_of(state: ServerState, user: str) -> tuple[NewEvents, np.ndarray]:
    """Return a user's logged events and then their recorded ones, oldest first, and the kind of each."""
    data = state.model.data
    index = data.users.indices([user])[0]
    is_known = index >= 0 and index not in state.executor.resolver.hidden_users
    rows = np.flatnonzero(data.user == index) if is_known else np.empty(0, int)
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")]
    details = {name: values[rows] for name, values in data.events.items() if name in MISSING}
    events, kinds = NewEvents(np.array([0, len(rows)]), data.item[rows], details), data.feedback.kind[rows]
    if not data.has_dates:
        events = events.without_times()
    if state.follower is not None:
        memory = state.follower.memory
        recorded = memory.visitors.events_of([user], None, memory.state.recorded)
        recorded = recorded.where(recorded.items < len(data.items))
        if len(recorded.items):
            events = events.followed_by(recorded)
            kinds = np.append(kinds, kinds_alone(data, {"time": recorded.detail("time"), **recorded.details}))
    if not (is_known or len(kinds)):
        raise NeuralCFError(f"No user {user}.")
    return events, kinds
