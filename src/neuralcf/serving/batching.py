"""The handler of POST /recommend, which scores waiting requests in batches.

One call to a network costs far more than one more row in that call.
"""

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
from neuralcf.serving.encoding import EncodedResponse, encode_exception, encode_result
from neuralcf.serving.schemas.requests import RecommendRequest
from neuralcf.serving.state import ServerState

_NO_ITEMS = np.empty(0, np.int32)


class _ResolvedRequest(NamedTuple):
    """A request whose ids have been mapped to the model's indices."""

    body: RecommendRequest
    query: Query
    only: np.ndarray | None
    exclude: np.ndarray
    notices: list[str]


def recommend(state: ServerState, bodies: Sequence[RecommendRequest]) -> list[EncodedResponse]:
    """Return a response to each request, the same as if it had come alone."""
    responses: dict[int, EncodedResponse] = {}
    batches: dict[Hashable, dict[int, _ResolvedRequest]] = defaultdict(dict)
    for position, body in enumerate(bodies):
        try:
            request = _resolve(state, body)
            batches[_batch_key(state, request)][position] = request
        except Exception as error:
            responses[position] = encode_exception(error)
    for batch in batches.values():
        responses.update(zip(batch, _answer_isolating_failures(state, list(batch.values())), strict=True))
    return [responses[position] for position in range(len(bodies))]


def _resolve(state: ServerState, body: RecommendRequest) -> _ResolvedRequest:
    """Map a request's ids to indices, and collect the warnings that this gives."""
    items = state.model.data.items
    with collect_notices() as notices:
        query = request_for(state.model, body.user, body.history or None, body.at, body.context)
        only = None if body.only is None else np.unique(known_items(items, as_ids(body.only), "only"))
        exclude = known_items(items, as_ids(body.exclude), "exclude") if body.exclude else _NO_ITEMS
    if query.history is not None and not query.history.nnz:
        query = replace(query, history=None)
    return _ResolvedRequest(body, query, only, exclude, notices)


def _batch_key(state: ServerState, request: _ResolvedRequest) -> Hashable:
    """Return a key that is equal for requests that can be scored in one call."""
    body, query = request.body, request.query
    only = None if request.only is None else request.only.tobytes()
    # A k beyond the shortlist lengthens the shortlist, for every row of the call.
    shortlist = state.model._shortlist and max(state.model._shortlist, body.k)
    return body.seen, only, shortlist, query.history is None, query.context is None


def _answer_isolating_failures(
    state: ServerState, requests: Sequence[_ResolvedRequest]
) -> list[EncodedResponse]:
    """Answer a batch in one call. If that fails, answer each request alone, so that only the bad ones do."""
    try:
        return _answer_batch(state, requests)
    except Exception as error:
        if len(requests) == 1:
            return [encode_exception(error)]
    return [_answer_isolating_failures(state, [request])[0] for request in requests]


def _answer_batch(state: ServerState, requests: Sequence[_ResolvedRequest]) -> list[EncodedResponse]:
    """Answer requests that have the same batch key with one call to the model."""
    model, first = state.model, requests[0]
    query = _stack_queries([request.query for request in requests])
    excluded = [request.exclude for request in requests]
    blocked = _indicator_matrix(excluded, len(model.data.items)) if any(map(len, excluded)) else None
    allowed = ItemFilter(model.data.seen, first.body.seen, state.in_stock(first.only), blocked)
    lists = ranked(model, query, max(request.body.k for request in requests), allowed, None)
    responses = []
    for request, source, items, scores in zip(requests, model._sources(query), *lists, strict=True):
        body, notices = request.body, request.notices
        if not source and body.user is not None and request.query.users[0] < 0:
            notices = [*notices, unknown_users([as_id(body.user)])]
        document = {"items": state.format_items(items[: body.k], scores[: body.k]), "source": SOURCES[source]}
        responses.append(encode_result(document, notices))
    return responses


def _stack_queries(queries: Sequence[Query]) -> Query:
    """Join queries of one row each. They must all have or all lack a context, and likewise a history."""
    first = queries[0]
    if len(queries) == 1:
        return first
    return Query(
        users=np.concatenate([query.users for query in queries]),
        time=_stack_optional([query.time for query in queries], NO_TIME),
        week_hour=_stack_optional([query.week_hour for query in queries], -1),
        context=None if first.context is None else _stack_contexts([query.context for query in queries]),
        history=None if first.history is None else sparse.vstack([query.history for query in queries], "csr"),
    )


def _stack_optional(values: Sequence[np.ndarray | None], missing: int) -> np.ndarray | None:
    """Join arrays of one element, with `missing` in place of None. Return None if all are None."""
    if all(value is None for value in values):
        return None
    return np.array([missing if value is None else value[0] for value in values], np.int64)


def _stack_contexts(rows: Sequence[Attributes]) -> Attributes:
    """Join contexts of one row each. Each has its own vocabulary of labels, so labels are encoded again."""
    columns = {}
    for name, first in rows[0].columns.items():
        cells = [row.columns[name] for row in rows]
        if first.kind == "number":
            columns[name] = Attribute("number", np.concatenate([cell.values for cell in cells]))
        else:
            labels = ["" if cell.values[0] == UNKNOWN else cell.labels.ids[cell.values[0]] for cell in cells]
            columns[name] = Attribute.of_labels(first.kind, labels)
    return Attributes(columns, len(rows))


def _indicator_matrix(rows: Sequence[np.ndarray], width: int) -> sparse.csr_array:
    """Return a boolean matrix whose rows are true at the given column indices."""
    indices = np.concatenate(rows)
    indptr = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(indices), bool), indices, indptr), (len(rows), width))
