"""The handlers of the routes under /page/, which only the server's own page calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import Attribute
from neuralcf.data.vocabulary import as_id, as_ids
from neuralcf.serving.schemas.requests import HistoryRequest, ItemsRequest, SearchRequest
from neuralcf.serving.state import ServerState

_MAX_HISTORY_ITEMS = 100
_MAX_CHOICES = 50


def about(state: ServerState, serving: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the page needs to draw its header and its controls. `serving` is as in GET /info."""
    model, data = state.model, state.model.data
    weekly = "week_hour" in model.algorithm.query_fields
    busiest = state.search_indexes["user"].counts
    return {
        "model": model.name,
        "model_id": model.model_id,
        **{name: data.sizes[name] for name in ("users", "items", "events")},
        **{name: weekly and getattr(model.settings, name, True) for name in ("weekday", "hour")},
        "context": {} if data.context is None else _choices(data.context.columns),
        "columns": _choices(_item_columns(state)),
        "images": bool(state.images),
        "first_user": state.search_indexes["user"].vocabulary.ids[busiest.argmax()] if len(busiest) else None,
        "offered": serving["offered"],
        "problems": serving["problems"],
    }


def _item_columns(state: ServerState) -> dict[str, Attribute]:
    table = state.executor.resolver.item_table
    return {name: column for name, column in table.columns.items() if name != "title"}


def _choices(columns: Mapping[str, Attribute]) -> dict[str, list[str] | None]:
    """Return some of each column's categories to offer, or None for a column of numbers."""
    return {
        name: None if column.kind == "number" else column.labels.ids[:_MAX_CHOICES].tolist()
        for name, column in columns.items()
    }


def search(state: ServerState, body: SearchRequest) -> dict[str, Any]:
    """Return the first users or items that match the text, each with its number of interactions."""
    search_index = state.search_indexes[body.side]
    titles = state.model.data.titles if body.side == "item" else None
    found, total = search_index.search(body.text)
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

    def described(item: str, index: int) -> dict[str, Any]:
        image = state.images.get(item, "")
        cells = (
            (name, column, column.values[index]) for name, column in columns.items() if column.known[index]
        )
        return {
            "item": item,
            "title": None if data.titles is None else data.titles[index],
            "count": int(data.popularity[index]),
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
    data = state.model.data
    user = data.users.indices([as_id(body.user)])[0]
    if user < 0:
        raise NeuralCFError(f"No user {as_id(body.user)}.")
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
