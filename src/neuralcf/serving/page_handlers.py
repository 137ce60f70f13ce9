"""The handlers of the routes under /page/, which only the server's own page calls."""

import zlib
from collections.abc import Mapping
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.attributes import LIST_SEPARATOR, Attribute
from neuralcf.data.vocabulary import as_ids
from neuralcf.serving.schemas.requests import ItemsRequest, ResultsRequest, SearchRequest
from neuralcf.serving.search import SearchIndex
from neuralcf.serving.state import ServerState

_MOST_MENU_VALUES = 300
"""A column of the context with more values than this gets a search box in place of a menu."""


def about(state: ServerState, serving: Mapping[str, Any], records: bool) -> dict[str, Any]:
    """Return what the page needs to draw its header and its controls. `serving` is as in GET /info.

    If the page `records` clicks, it gets their number, and draws itself again when that changes.
    """
    model, data = state.model, state.model.data
    resolver = state.executor.resolver
    stock = b"all" if resolver.stock is None else resolver.stock.tobytes()
    weekly = "week_hour" in model.algorithm.query_fields
    busiest = state.search_indexes["user"].counts.copy()
    busiest[_hidden_users(state)] = -1
    return {
        "model": model.name,
        "model_id": model.model_id,
        **{name: data.sizes[name] for name in ("users", "items", "events")},
        **{name: weekly and getattr(model.settings, name, True) for name in ("weekday", "hour")},
        "context": {name: _context_field(state, name) for name in data.schema.context},
        "columns": {
            name: {"is_category": column.kind != "number", "example": _example(state, name, column)}
            for name, column in resolver.item_table.columns.items()
            if name != "title" and column.known.any()
        },
        "catalog_checksum": zlib.crc32(stock, resolver.item_table.checksum),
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


def _context_field(state: ServerState, name: str) -> dict[str, Any]:
    """Return the kind of control that sets a column of the context, and the values of a menu."""
    if (index := state.search_indexes.get(f"context.{name}")) is None:
        return {"kind": "number"}
    if len(index.vocabulary) > _MOST_MENU_VALUES:
        return {"kind": "search"}
    return {"kind": "menu", "values": index.vocabulary.ids.tolist()}


def _example(state: ServerState, name: str, column: Attribute) -> str:
    """Return a filter on a column that the first item with a value meets."""
    item = int(column.known.argmax())
    if column.kind == "number":
        return f"{name}<={state.executor.resolver.item_table.cells(item)[name]}"
    return f"{name}={column.spelt(column.labels.ids[column.values[item]].split(LIST_SEPARATOR)[0])}"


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
    """Return the first users, items or values that match the text, each with its number of interactions."""
    name = f"context.{body.column}" if body.side == "context" else body.side
    if (search_index := state.search_indexes.get(name)) is None:
        raise NeuralCFError(f"The model has no context column of categories named {body.column[:60]!r}.")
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
    data, resolver = state.model.data, state.executor.resolver
    counts = data.popularity if state.follower is None else state.model.popularity

    def described(item: str, index: int) -> dict[str, Any]:
        image = state.images.get(item, "")
        return {
            "item": item,
            "title": None if data.titles is None else data.titles[index],
            "count": int(counts[index]),
            "image": image if image.lower().startswith(("https://", "http://")) else None,
            "is_offered": resolver.stock is None or index in resolver.stock,
            "details": [
                (name, text)
                for name, text in resolver.item_table.cells(index).items()
                if name != "title" and not (text and text.lower() == image.lower())
            ],
        }

    ids = as_ids(body.items)
    pairs = zip(ids, data.items.indices(ids), strict=True)
    return {"items": [{"item": item} if index < 0 else described(item, index) for item, index in pairs]}
