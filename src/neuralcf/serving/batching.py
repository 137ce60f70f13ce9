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
from neuralcf.data.histories import NO_TIME
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.ranking.lists import ItemFilter
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.recommend import SOURCE_NAMES, ranked_lists
from neuralcf.recommender.request import Request, ResolvedRequest
from neuralcf.serving.encoding import EncodedResponse, encode_exception, encode_result
from neuralcf.serving.schemas.requests import RecommendRequest
from neuralcf.serving.state import ServerState


class _Pending(NamedTuple):
    """A resolved request that waits for its batch, with the warnings that resolving it gave."""

    request: ResolvedRequest
    notices: list[str]


def recommend(state: ServerState, bodies: Sequence[RecommendRequest]) -> list[EncodedResponse]:
    """Return a response to each request, the same as if it had come alone."""
    model = state.model.fitted
    responses: dict[int, EncodedResponse] = {}
    batches: dict[Hashable, dict[int, _Pending]] = defaultdict(dict)
    for position, body in enumerate(bodies):
        try:
            with collect_notices() as notices:
                request = as_request(body).resolve(model, state.item_table)
            batches[_batch_key(model, request)][position] = _Pending(request, notices)
        except Exception as error:
            responses[position] = encode_exception(error)
    for batch in batches.values():
        responses.update(zip(batch, _answer_isolating_failures(state, list(batch.values())), strict=True))
    return [responses[position] for position in range(len(bodies))]


def as_request(body: RecommendRequest) -> Request:
    """Return the library's request. Over HTTP, no user means one visitor with no history, not every user."""
    pairs = [(pair.user, pair.item) for pair in body.exclude_pairs or ()]
    fields = {name: value for name, value in body if name != "users"}
    return replace(Request(**fields), history=body.history_entries(), exclude_pairs=pairs or None)


def _batch_key(model: FittedModel, request: ResolvedRequest) -> Hashable:
    """Return a key that is equal for requests that can be scored in one call."""
    only = None if request.only is None else request.only.tobytes()
    # A k beyond the shortlist lengthens the shortlist, for every row of the call.
    shortlist = model.shortlist and max(model.shortlist, request.k)
    query, rules = request.query, request.rules
    history = query.new_events is None
    # Under rules, the pool that a list is chosen from follows its k.
    caps = tuple((id(cap.values), cap.most) for cap in rules.caps)
    has_rules = (request.k, rules.diversity, caps) if caps or rules.diversity else None
    return request.seen, only, shortlist, history, query.basket is None, query.context is None, has_rules


def _answer_isolating_failures(state: ServerState, batch: Sequence[_Pending]) -> list[EncodedResponse]:
    """Answer a batch in one call. If that fails, answer each request alone, so that only the bad ones do."""
    try:
        return _answer_batch(state, batch)
    except Exception as error:
        if len(batch) == 1:
            return [encode_exception(error)]
    return [_answer_isolating_failures(state, [pending])[0] for pending in batch]


def _answer_batch(state: ServerState, batch: Sequence[_Pending]) -> list[EncodedResponse]:
    """Answer requests that have the same batch key with one call to the model."""
    model, requests = state.model.fitted, [pending.request for pending in batch]
    query = _stack_queries([request.query for request in requests])
    excluded = [
        one.exclude if one.blocked is None else np.append(one.exclude, one.blocked.indices)
        for one in requests
    ]
    blocked = _indicator_matrix(excluded, len(model.data.items)) if any(map(len, excluded)) else None
    allowed = ItemFilter.of(model.data, requests[0].seen, state.in_stock(requests[0].only), blocked)
    longest = max(request.k for request in requests)
    lists = ranked_lists(model, model.scores.for_lists(), query, longest, allowed, requests[0].rules, None)
    responses = []
    for (request, notices), source, items, scores in zip(
        batch, model.scores.sources(query), *lists, strict=True
    ):
        listed = state.format_items(items[: request.k], scores[: request.k])
        responses.append(
            encode_result(
                {"items": listed, "source": SOURCE_NAMES[source], "model_id": model.model_id}, notices
            )
        )
    return responses


def _stack_queries(queries: Sequence[Query]) -> Query:
    """Join queries of one row each. They must all have or all lack a context, a history and a basket."""
    if len(queries) == 1:
        return queries[0]
    contexts = [query.context for query in queries if query.context is not None]
    return Query(
        users=np.concatenate([query.users for query in queries]),
        time=_stack_optional([query.time for query in queries], NO_TIME),
        week_hour=_stack_optional([query.week_hour for query in queries], -1),
        context=_stack_contexts(contexts) if contexts else None,
        new_events=NewEvents.stacked([query.new_events for query in queries]),
        basket=NewEvents.stacked([query.basket for query in queries]),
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
