"""The handlers of the routes under /page/, which only the server's own page calls."""

from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.vocabulary import as_id
from neuralcf.serving.schemas.requests import HistoryRequest, SearchRequest
from neuralcf.serving.state import ServerState

_MAX_HISTORY_ITEMS = 100


def about(state: ServerState) -> dict[str, Any]:
    """Return the model's name, the size of its log, and whether it uses the weekday and hour."""
    model = state.model
    counts = {name: model.fitted.data.sizes[name] for name in ("users", "items", "events")}
    return {"model": model.name, **counts, "weekly": "week_hour" in model.fitted.algorithm.query_fields}


def search(state: ServerState, body: SearchRequest) -> dict[str, Any]:
    """Return the users or items that match the text, each with its number of interactions."""
    search_index = state.search_indexes[body.side]
    titles = state.model.fitted.data.titles if body.side == "item" else None
    return {
        "matches": [
            {
                "id": search_index.vocabulary.ids[index],
                "title": None if titles is None else titles[index],
                "count": int(search_index.counts[index]),
            }
            for index in search_index.search(body.text)
        ]
    }


def history(state: ServerState, body: HistoryRequest) -> dict[str, Any]:
    """Return a user's latest items, each once, with the latest first."""
    data = state.model.fitted.data
    user = data.users.indices([as_id(body.user)])[0]
    if user < 0:
        raise NeuralCFError(f"Unknown user {as_id(body.user)!r}.")
    events = np.flatnonzero(data.user == user)
    if data.time is not None:
        events = events[np.argsort(data.time[events], kind="stable")]
    events = events[::-1]
    _, latest_of_each_item = np.unique(data.item[events], return_index=True)
    events = events[np.sort(latest_of_each_item)]
    return {
        "count": len(events),
        "timezone": data.schema.timezone,
        "items": [
            {
                "item": data.items.ids[data.item[event]],
                "title": None if data.titles is None else data.titles[data.item[event]],
                "milliseconds": None
                if data.time is None or data.schema.is_order
                else int(data.time[event]) // 1000,
                "rating": None if data.rating is None else float(data.rating[event]),
            }
            for event in events[:_MAX_HISTORY_ITEMS]
        ],
    }
