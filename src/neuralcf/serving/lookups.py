"""What only the page asks: about the model, for users and titles by search, and for a user's history."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import as_id
from neuralcf.serving.bodies import HistoryRequest, SearchRequest
from neuralcf.serving.served import Served

_MATCHES, _WORDS, _LATEST = 8, 8, 100


def about(served: Served) -> dict[str, Any]:
    model, data = served.model, served.model.data
    counts = {"users": len(data.users), "items": len(data.items), "events": len(data)}
    return {"model": model.name, **counts, "weekly": "week_hour" in model._heeded()}


def search(served: Served, body: SearchRequest) -> dict[str, Any]:
    """The id that was typed, and then the busiest of those whose id or title holds each of its words."""
    data = served.model.data
    texts, counts = served.model._kept(f"{body.side} search", partial(_index, data, body.side))
    known, fits = data.users if body.side == "user" else data.items, np.ones(len(counts), bool)
    for word in body.text.split()[:_WORDS]:
        fits &= pc.match_substring(texts, _folded(pa.scalar(word)).as_py()).to_numpy(zero_copy_only=False)
    matches, exact = np.flatnonzero(fits), known.indices([as_id(body.text)])
    busiest = matches[np.argsort(-counts[matches], kind="stable")[:_MATCHES]]
    chosen = [*dict.fromkeys([*exact[exact >= 0], *busiest])][:_MATCHES]
    titles = data.titles if body.side == "item" else None
    return {
        "matches": [
            {"id": known.ids[at], "title": None if titles is None else titles[at], "count": int(counts[at])}
            for at in chosen
        ]
    }


def _index(data: Interactions, side: str) -> tuple[pa.Array, np.ndarray]:
    if side == "user":
        return _folded(pa.array(data.users.ids, pa.large_string())), np.diff(data.seen.indptr)
    texts = data.items.ids if data.titles is None else data.items.ids + " " + data.titles
    return _folded(pa.array(texts, pa.large_string())), data.popularity


def _folded(texts: Any) -> Any:
    return pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))


def history(served: Served, body: HistoryRequest) -> dict[str, Any]:
    """A user's latest items, each once, the latest first."""
    data = served.model.data
    if (user := data.users.indices([as_id(body.user)])[0]) < 0:
        raise NeuralCFError(f"Unknown user {as_id(body.user)!r}.")
    events = np.flatnonzero(data.user == user)
    events = (events if data.time is None else events[np.argsort(data.time[events], kind="stable")])[::-1]
    events = events[np.sort(np.unique(data.item[events], return_index=True)[1])]
    return {
        "count": len(events),
        "timezone": data.schema.timezone,
        "items": [
            {
                "item": data.items.ids[data.item[event]],
                "title": None if data.titles is None else data.titles[data.item[event]],
                "milliseconds": None if data.time is None else int(data.time[event]) // 1000,
                "rating": None if data.rating is None else float(data.rating[event]),
            }
            for event in events[:_LATEST]
        ],
    }
