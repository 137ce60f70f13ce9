"""The handlers of the routes that query the model. Each turns a body into a call of the executor."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from neuralcf.data.vocabulary import as_id
from neuralcf.recommender.executor import Answer
from neuralcf.recommender.ranked import Ranked
from neuralcf.recommender.request import Request
from neuralcf.serving.encoding import EncodedResponse, encode_exception, encode_result
from neuralcf.serving.schemas.requests import (
    AudienceRequest,
    Event,
    ExplainRequest,
    PredictRequest,
    RecommendRequest,
    SimilarRequest,
)
from neuralcf.serving.state import ServerState

_REQUEST_FIELDS = frozenset(one.name for one in fields(Request))


def as_request(body: Any, **changes: Any) -> Request:
    """Return the executor's request for a body."""
    given = {name: value for name, value in vars(body).items() if name in _REQUEST_FIELDS}
    history, pairs = given.pop("history", None), given.pop("exclude_pairs", None)
    if history:
        changes["history"] = [vars(entry) if type(entry) is Event else entry for entry in history]
    if pairs:
        changes["exclude_pairs"] = [(pair.user, pair.item) for pair in pairs]
    return Request(**given | changes)


def request_for_lists(body: RecommendRequest) -> Request:
    """Return the executor's request. With no `user` or `users`, the list is for one unknown visitor."""
    return (
        as_request(body, history=()) if body.users is None else as_request(body, user=body.users, basket=None)
    )


def list_documents(answer: Answer) -> list[dict[str, Any]]:
    """Return the items and the source of each list of an answer."""
    lists = answer.lists
    assert lists is not None
    return [{"items": _items(lists, row), "source": lists.source(row)} for row in range(len(lists.subjects))]


def recommend(state: ServerState, bodies: Sequence[RecommendRequest]) -> list[EncodedResponse]:
    """Return a response to each body, from the model itself and with no record. Visitors get `served`'s."""
    requests = list(map(request_for_lists, bodies))
    state.fields_asked.update(*(body.model_fields_set for body in bodies))
    answers, model_id = state.executor.recommend_each(requests), state.model.model_id
    return [_encode_lists(body, answer, model_id) for body, answer in zip(bodies, answers, strict=True)]


def _encode_lists(body: RecommendRequest, answer: Answer, model_id: str) -> EncodedResponse:
    if (lists := answer.lists) is None:
        assert answer.error is not None
        return encode_exception(answer.error)
    document: dict[str, Any]
    if body.users is None:
        document = {"items": _items(lists, 0), "source": lists.source(0), "model_id": model_id}
    else:
        each = [
            {"user": user, "items": _items(lists, row), "source": lists.source(row)}
            for row, user in enumerate(lists.subjects)
        ]
        document = {"lists": each, "model_id": model_id}
    return encode_result(document, answer.notices)


def predict(state: ServerState, body: PredictRequest) -> dict[str, Any]:
    """Return each pair of a user and an item with its score or predicted rating, in the order given."""
    users = [as_id(pair.user) for pair in body.pairs]
    items = [as_id(pair.item) for pair in body.pairs]
    query = state.executor.resolver.query_of_users(as_request(body), users)
    rows = zip(users, items, state.executor.predict(query, items).tolist(), strict=True)
    score_name = state.model.task.score_name
    return {"pairs": [{"user": user, "item": item, score_name: score} for user, item, score in rows]}


def similar(state: ServerState, body: SimilarRequest) -> dict[str, Any]:
    """Return the items in stock that are most similar to an item, or the users most similar to a user."""
    if body.user is None:
        return {"items": _items(next(state.executor.similar("item", body.item, as_request(body))), 0)}
    return {"users": _users(next(state.executor.similar("user", body.user, as_request(body))))}


def audience(state: ServerState, body: AudienceRequest) -> dict[str, Any]:
    """Return the users who are most likely to take an item."""
    return {"users": _users(next(state.executor.audience(body.item, as_request(body))))}


def explain(state: ServerState, body: ExplainRequest, exposes_users: bool) -> dict[str, Any]:
    """Return the explanation of a score. Other users' ids are removed unless `exposes_users` is true."""
    request = as_request(body, history=() if body.history == [] else None, basket=body.basket or None)
    explanation = state.executor.explain(body.item, request)
    if not exposes_users:
        explanation = replace(explanation, paths=[path | {"user": None} for path in explanation.paths])
    return explanation.to_dict()


def _items(lists: Ranked, row: int) -> list[dict[str, Any]]:
    return [
        {"item": item, "rank": rank, "score": score, "title": title}
        for rank, (item, score, title) in enumerate(lists.entries(row), lists.offset + 1)
    ]


def _users(lists: Ranked) -> list[dict[str, Any]]:
    entries = enumerate(lists.entries(0), 1)
    return [{"user": user, "rank": rank, "score": score} for rank, (user, score, _) in entries]
