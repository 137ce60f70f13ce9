"""The handlers of POST /predict, /similar, /audience and /explain, and of /recommend for many users."""

from dataclasses import replace
from typing import Any

from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_id
from neuralcf.recommender.predict import predictions, score_column
from neuralcf.recommender.recommend import SOURCE_NAMES, ranked_lists
from neuralcf.recommender.request import Request
from neuralcf.recommender.similar import neighbour_search
from neuralcf.serving.batching import as_request
from neuralcf.serving.schemas.requests import (
    AudienceRequest,
    ExplainRequest,
    PredictRequest,
    RecommendRequest,
    SimilarRequest,
)
from neuralcf.serving.state import ServerState


def recommend_to_many(state: ServerState, body: RecommendRequest) -> dict[str, Any]:
    """Return a list for each of the request's distinct `users`, in order."""
    model = state.model.fitted
    request = replace(as_request(body), user=body.users, history=None).resolve(model, state.item_table)
    allowed = request.item_filter(model)
    allowed = replace(allowed, candidates=state.in_stock(allowed.candidates))
    lists = ranked_lists(
        model, model.scores.for_lists(), request.query, request.k, allowed, request.rules, None
    )
    rows = zip(request.user_ids, model.scores.sources(request.query), *lists, strict=True)
    return {
        "lists": [
            {"user": user, "items": state.format_items(items, scores), "source": SOURCE_NAMES[source]}
            for user, source, items, scores in rows
        ]
    }


def predict(state: ServerState, body: PredictRequest) -> dict[str, Any]:
    """Return each pair of a user and an item with its score or predicted rating, in the order given."""
    model = state.model.fitted
    users = [as_id(pair.user) for pair in body.pairs]
    items = [as_id(pair.item) for pair in body.pairs]
    query = Request(at=body.at, context=body.context).situate(model, model.data.users.indices(users))
    scores = predictions(model, query, model.data.items.indices(items), None).tolist()
    score_key = score_column(model)
    rows = zip(users, items, scores, strict=True)
    return {"pairs": [{"user": user, "item": item, score_key: score} for user, item, score in rows]}


def similar(state: ServerState, body: SimilarRequest) -> dict[str, Any]:
    """Return the items in stock that are most similar to an item, or the users most similar to a user."""
    search = neighbour_search(state.model.fitted, "item" if body.user is None else "user")
    query = Query(search.indices(body.item if body.user is None else body.user))
    request = Request(only=body.only, exclude=body.exclude, filter=body.filter, max_per=body.max_per)
    allowed = search.narrowed(state.model.fitted, request, state.item_table)
    if body.user is None:
        allowed = replace(allowed, candidates=state.in_stock(allowed.candidates))
    (neighbours,), (scores,) = request.rules(state.model.fitted, state.item_table).lists(
        search.score, query, body.k, allowed
    )
    if body.user is None:
        return {"items": state.format_items(neighbours, scores)}
    users = state.model.fitted.data.users.ids[neighbours[neighbours >= 0]]
    rows = enumerate(zip(users, scores.tolist(), strict=False), 1)
    return {"users": [{"user": user, "rank": rank, "score": score} for rank, (user, score) in rows]}


def audience(state: ServerState, body: AudienceRequest) -> dict[str, Any]:
    """Return the users who are most likely to take an item."""
    table = state.model.audience(
        body.item, k=body.k, at=body.at, context=body.context, seen=body.seen, threads=state.threads
    )
    return {"users": table.drop(columns="item").to_dict("records")}


def explain(state: ServerState, body: ExplainRequest, exposes_users: bool) -> dict[str, Any]:
    """Return the explanation of a score. Other users' ids are removed unless `exposes_users` is true."""
    explanation = state.model.explain(
        body.user,
        body.item,
        history=body.history_entries() or None,
        basket=body.basket or None,
        k=body.k,
        at=body.at,
        context=body.context,
    )
    if not exposes_users:
        explanation = replace(explanation, paths=[path | {"user": None} for path in explanation.paths])
    return explanation.to_dict()
