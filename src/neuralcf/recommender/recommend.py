"""The lists of `recommend`, as tables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import counted, some, warn
from neuralcf.core.run import whole_number
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_ids
from neuralcf.ranking.lists import ItemFilter, Lists, best_items, seen_mode
from neuralcf.recommender.request import candidates_for, query_for, request_for

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender

SOURCES = ("popular", "model", "history")
ROWS_PER_TABLE = 2**20


def list_tables(
    model: Recommender[Any],
    users: Any,
    *,
    history: Any,
    k: int,
    at: Any,
    context: Mapping[str, Any] | None,
    seen: str,
    only: Any,
    exclude: Any,
    threads: int | None,
    device: str,
) -> Iterator[pd.DataFrame]:
    """The table of `recommend` in one or more parts of bounded size."""
    data, k = model.data, whole_number("k", k, 1)
    allowed = ItemFilter(data.seen, seen_mode(seen), candidates_for(data.items, only, exclude))
    if history is None:
        ids = data.users.ids if users is None else np.array(list(dict.fromkeys(as_ids(users))), dtype=object)
        query = query_for(model, data.users.indices(ids), at, context)
    else:
        query = request_for(model, users, history, at, context)
        ids = np.array([None] if users is None else as_ids(users), dtype=object)
    if len(strangers := ids[(query.users < 0) & ~model._knows(query)]) and strangers[0] is not None:
        warn(unknown_users(strangers))
    sources = np.array(SOURCES, dtype=object)
    texts = {"user": ids, "item": data.items.ids, "source": sources, "title": data.titles}
    text = {name: pd.array(values, dtype="str") for name, values in texts.items() if values is not None}
    step = max(ROWS_PER_TABLE // min(k, len(data.items)), 1)
    for start in range(0, max(len(ids), 1), step):
        part = query[start : start + step]
        with model._ranking_on(device if history is None else "cpu", len(part)):
            lists = ranked(model, part, k, allowed, threads)
        row, place = np.nonzero(lists.items >= 0)
        items, scores = lists.items[row, place], lists.scores[row, place]
        table = {
            "user": text["user"].take(start + row),
            "item": text["item"].take(items),
            "rank": place + 1,
            "score": scores,
            "source": text["source"].take(model._sources(part)[row]),
        }
        yield pd.DataFrame(table | ({"title": text["title"].take(items)} if "title" in text else {}))


def ranked(model: Recommender[Any], query: Query, k: int, allowed: ItemFilter, threads: int | None) -> Lists:
    """The lists, with their scores as they are shown."""
    lists = best_items(model._scorer, query, k, allowed, threads=threads)
    return lists._replace(scores=model._biases.clip(lists.scores)) if model._rates else lists


def unknown_users(ids: Collection[str]) -> str:
    return f"{counted(len(ids), 'unknown user')} got popular items: {some(ids)}."
