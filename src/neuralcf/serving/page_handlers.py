"""The handlers of the routes under /page/, which only the server's own page calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import Attribute
from neuralcf.data.histories import NO_TIME
from neuralcf.data.new_events import NewEvents
from neuralcf.data.vocabulary import as_id, as_ids
from neuralcf.serving.schemas.requests import HistoryRequest, ItemsRequest, ResultsRequest, SearchRequest
from neuralcf.serving.search import SearchIndex
from neuralcf.serving.state import ServerState

_MAX_HISTORY_ITEMS = 100
_MAX_CHOICES = 50


def about(state: ServerState, serving: Mapping[str, Any], records: bool) -> dict[str, Any]:
    """Return what the page needs to draw its header and its controls. `serving` is as in GET /info.

    If the page `records` clicks, it gets their number, and draws itself again when that changes.
    """
    model, data = state.model, state.model.data
    weekly = "week_hour" in model.algorithm.query_fields
    busiest = state.search_indexes["user"].counts.copy()
    busiest[_hidden_users(state)] = -1
    return {
        "model": model.name,
        "model_id": model.model_id,
        **{name: data.sizes[name] for name in ("users", "items", "events")},
        **{name: weekly and getattr(model.settings, name, True) for name in ("weekday", "hour")},
        "context": {} if data.context is None else _choices(data.context.columns),
        "columns": _choices(_item_columns(state)),
        "images": bool(state.images),
        "first_user": state.search_indexes["user"].vocabulary.ids[busiest.argmax()]
        if busiest.max(initial=-1) >= 0
        else None,
        "live": state.follower is not None,
        "recorded": serving["store"]["events"] if records else None,
        "offered": serving["offered"],
        "problems": serving["problems"],
    }


def _hidden_users(state: ServerState) -> list[int]:
    """Return the places, in the index of users, of those who have been deleted."""
    ids = state.model.data.users.ids[state.executor.resolver.hidden_users]
    return [place for place in state.search_indexes["user"].vocabulary.indices(ids).tolist() if place >= 0]


def _item_columns(state: ServerState) -> dict[str, Attribute]:
    table = state.executor.resolver.item_table
    return {name: column for name, column in table.columns.items() if name != "title"}


def _choices(columns: Mapping[str, Attribute]) -> dict[str, list[str] | None]:
    """Return some of each column's categories to offer, or None for a column of numbers."""
    return {
        name: None if column.kind == "number" else column.labels.ids[:_MAX_CHOICES].tolist()
        for name, column in columns.items()
    }


def results(state: ServerState, body: ResultsRequest) -> dict[str, Any]:
    """Return the results of the served lists, which are None with no store."""
    found = None
    if state.link is not None:
        from neuralcf.serving.results import without_paths
        from neuralcf.trials.summary import summary

        state.link.store.recorder.flush()
        found = without_paths(summary(state.link.store, body.event))
    return {"results": found, "model_id": state.model.model_id}


def search(state: ServerState, body: SearchRequest) -> dict[str, Any]:
    """Return the first users or items that match the text, each with its number of interactions."""
    search_index = state.search_indexes[body.side]
    titles = state.model.data.titles if body.side == "item" else None
    hidden = _hidden_users(state) if body.side == "user" else ()
    if body.side == "item" and state.follower is not None:
        model = state.model
        search_index = model.cached("search", lambda: SearchIndex(model.data.items, titles, model.popularity))
    found, total = search_index.search(body.text, hidden)
    matches = [
        {
            "id": search_index.vocabulary.ids[index],
            "title": None if titles is None else titles[index],
            "count": int(search_index.counts[index]),
        }
        for index in found
    ]
    return {"matches": matches, "total": total}


def items(state: ServerState, body: ItemsRequest) -> dict[str, Any]:
    """Return each item's title, number of users, picture and features. An unknown item has only its id."""
    data, columns = state.model.data, _item_columns(state)

    counts = data.popularity if state.follower is None else state.model.popularity

    def described(item: str, index: int) -> dict[str, Any]:
        image = state.images.get(item, "")
        cells = (
            (name, column, column.values[index]) for name, column in columns.items() if column.known[index]
        )
        return {
            "item": item,
            "title": None if data.titles is None else data.titles[index],
            "count": int(counts[index]),
            "image": image if image.lower().startswith(("https://", "http://")) else None,
            "details": {
                name: f"{value:g}" if column.kind == "number" else column.labels.ids[value]
                for name, column, value in cells
            },
        }

    ids = as_ids(body.items)
    pairs = zip(ids, data.items.indices(ids), strict=True)
    return {"items": [{"item": item} if index < 0 else described(item, index) for item, index in pairs]}


def history(state: ServerState, body: HistoryRequest) -> dict[str, Any]:
    """Return a user's latest items, each once, with the latest first."""
    data, user = state.model.data, as_id(body.user)
    index = data.users.indices([user])[0]
    is_known = index >= 0 and index not in state.executor.resolver.hidden_users
    rows = np.flatnonzero(data.user == index) if is_known else np.empty(0, int)
    details = {name: values[rows] for name, values in data.events.items() if name in ("time", "rating")}
    events = NewEvents(np.array([0, len(rows)]), data.item[rows], details).by_time()
    if not data.has_dates:
        events = events.without_times()
    if state.follower is not None:
        memory = state.follower.memory
        recorded = memory.visitors.events_of([user], None, memory.state.recorded)
        events = events.followed_by(recorded.where(recorded.items < len(data.items)))
    if not (is_known or len(events.items)):
        raise NeuralCFError(f"No user {user}.")
    items, times, ratings = events.items[::-1], events.detail("time")[::-1], events.detail("rating")[::-1]
    latest = np.sort(np.unique(items, return_index=True)[1])
    return {
        "count": len(latest),
        "timezone": data.schema.timezone,
        "items": [
            {
                "item": data.items.ids[items[event]],
                "title": None if data.titles is None else data.titles[items[event]],
                "milliseconds": None if times[event] == NO_TIME else int(times[event]) // 1000,
                "rating": None if np.isnan(ratings[event]) else float(ratings[event]),
            }
            for event in latest[:_MAX_HISTORY_ITEMS]
        ],
    }
