"""POST /recommend. A call to a network costs far more than a row does, so waiting requests share one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.core.errors import collect_notices
from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.query import NO_TIME, Query
from neuralcf.data.vocabulary import UNKNOWN, as_id, as_ids
from neuralcf.ranking.lists import ItemFilter
from neuralcf.recommender.recommend import SOURCES, ranked, unknown_users
from neuralcf.recommender.request import known_items, request_for
from neuralcf.serving.bodies import RecommendRequest
from neuralcf.serving.replies import Reply, answered, failed
from neuralcf.serving.served import Served

_NOTHING = np.empty(0, np.int32)


class _Request(NamedTuple):
    """A body in the model's numbers."""

    body: RecommendRequest
    query: Query
    only: np.ndarray | None
    exclude: np.ndarray
    notices: list[str]


def recommend(served: Served, bodies: Sequence[RecommendRequest]) -> list[Reply]:
    """A reply for each body, as if it had come alone."""
    replies: dict[int, Reply] = {}
    groups: dict[Hashable, dict[int, _Request]] = defaultdict(dict)
    for place, body in enumerate(bodies):
        try:
            request = _read(served, body)
            groups[_kind(served, request)][place] = request
        except Exception as error:
            replies[place] = failed(error)
    for group in groups.values():
        replies.update(zip(group, _together_or_apart(served, [*group.values()]), strict=True))
    return [replies[place] for place in range(len(bodies))]


def _read(served: Served, body: RecommendRequest) -> _Request:
    items = served.model.data.items
    with collect_notices() as notices:
        query = request_for(served.model, body.user, body.history or None, body.at, body.context)
        only = None if body.only is None else np.unique(known_items(items, as_ids(body.only), "only"))
        exclude = known_items(items, as_ids(body.exclude), "exclude") if body.exclude else _NOTHING
    if query.history is not None and not query.history.nnz:
        query = replace(query, history=None)
    return _Request(body, query, only, exclude, notices)


def _kind(served: Served, request: _Request) -> Hashable:
    """Requests of one kind can go together. A k beyond the shortlist lengthens it, for every row."""
    body, query, shortlist = request.body, request.query, served.model._shortlist
    only = None if request.only is None else request.only.tobytes()
    return body.seen, only, shortlist and max(shortlist, body.k), query.history is None, query.context is None


def _together_or_apart(served: Served, requests: Sequence[_Request]) -> list[Reply]:
    try:
        return _together(served, requests)
    except Exception as error:
        if len(requests) == 1:
            return [failed(error)]
    return [_together_or_apart(served, [request])[0] for request in requests]


def _together(served: Served, requests: Sequence[_Request]) -> list[Reply]:
    model, first = served.model, requests[0]
    query = _stacked([request.query for request in requests])
    excluded = [request.exclude for request in requests]
    blocked = _matrix(excluded, len(model.data.items)) if any(map(len, excluded)) else None
    allowed = ItemFilter(model.data.seen, first.body.seen, served.in_stock(first.only), blocked)
    lists = ranked(model, query, max(request.body.k for request in requests), allowed, None)
    replies = []
    for request, source, items, scores in zip(requests, model._sources(query), *lists, strict=True):
        body, notices = request.body, request.notices
        if not source and body.user is not None and request.query.users[0] < 0:
            notices = [*notices, unknown_users([as_id(body.user)])]
        document = {"items": served.listed(items[: body.k], scores[: body.k]), "source": SOURCES[source]}
        replies.append(answered(document, notices))
    return replies


def _stacked(queries: Sequence[Query]) -> Query:
    """Queries of one row each, which all have or all lack a context, and likewise a history."""
    if len(queries) == 1:
        return queries[0]
    first = queries[0]
    return Query(
        users=np.concatenate([query.users for query in queries]),
        time=_filled([query.time for query in queries], NO_TIME),
        week_hour=_filled([query.week_hour for query in queries], -1),
        context=None if first.context is None else _contexts([query.context for query in queries]),
        history=None if first.history is None else sparse.vstack([query.history for query in queries], "csr"),
    )


def _filled(values: Sequence[np.ndarray | None], unknown: int) -> np.ndarray | None:
    if all(value is None for value in values):
        return None
    return np.array([unknown if value is None else value[0] for value in values], np.int64)


def _contexts(rows: Sequence[Attributes]) -> Attributes:
    """Each row has labels of its own."""
    columns = {}
    for name, first in rows[0].columns.items():
        cells = [row.columns[name] for row in rows]
        if first.kind == "number":
            columns[name] = Attribute("number", np.concatenate([cell.values for cell in cells]))
        else:
            labels = ["" if c.values[0] == UNKNOWN else c.labels.ids[c.values[0]] for c in cells]
            columns[name] = Attribute.of_labels(first.kind, labels)
    return Attributes(columns, len(rows))


def _matrix(rows: Sequence[np.ndarray], width: int) -> sparse.csr_array:
    items, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(items), bool), items, starts), (len(rows), width))
