"""The lists of `recommend`: from a request to tables of users, items, ranks and scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.data.query import Query
from neuralcf.models.fallback import Source
from neuralcf.ranking.lists import ItemFilter, Lists
from neuralcf.ranking.rules import ListRules
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.request import Request

SOURCE_NAMES = tuple(source.name.lower() for source in Source)
ROWS_PER_TABLE = 2**20


def recommendation_tables(
    model: FittedModel, request: Request, threads: int | None, device: str
) -> Iterator[pd.DataFrame]:
    """Yield the table of `recommend` in one or more parts of bounded size."""
    resolved, data = request.resolve(model), model.data
    query, allowed = resolved.query, resolved.item_filter(model)
    score = model.for_lists(
        device if query.new_events is None and query.basket is None else "cpu", len(query)
    )

    texts: dict[str, Any] = {
        "user": resolved.user_ids,
        "item": data.items.ids,
        "source": SOURCE_NAMES,
        "title": data.titles,
    }
    text = {name: pd.array(values, dtype="str") for name, values in texts.items() if values is not None}
    step = max(ROWS_PER_TABLE // min(resolved.k, len(data.items)), 1)
    for start in range(0, max(len(query), 1), step):
        block = slice(start, start + step)
        part = query[block]
        lists = ranked_lists(model, score, part, resolved.k, allowed.for_rows(block), resolved.rules, threads)
        rows, ranks = np.nonzero(lists.items >= 0)
        items = lists.items[rows, ranks]
        table = {
            "user": text["user"].take(start + rows),
            "item": text["item"].take(items),
            "rank": ranks + 1,
            "score": lists.scores[rows, ranks],
            "source": text["source"].take(model.scores.sources(part)[rows]),
        }
        yield pd.DataFrame(table | ({"title": text["title"].take(items)} if "title" in text else {}))


def ranked_lists(
    model: FittedModel,
    score: ScoreFunction,
    query: Query,
    k: int,
    allowed: ItemFilter,
    rules: ListRules,
    threads: int | None,
) -> Lists:
    """Return the lists with their scores as they are shown: ratings are ranked first, and then clipped."""
    lists = rules.lists(score, query, k, allowed, threads)
    return lists if model.biases is None else lists._replace(scores=model.biases.clip(lists.scores))
