"""POST /predict, /similar and /explain: the library's answers, without its tables."""

from dataclasses import replace
from typing import Any

from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_id
from neuralcf.ranking.lists import best_items
from neuralcf.recommender.predict import predictions, score_name
from neuralcf.recommender.request import query_for
from neuralcf.recommender.similar import likeness
from neuralcf.serving.bodies import ExplainRequest, PredictRequest, SimilarRequest
from neuralcf.serving.served import Served


def predict(served: Served, body: PredictRequest) -> dict[str, Any]:
    model, name = served.model, score_name(served.model)
    users, items = [as_id(pair.user) for pair in body.pairs], [as_id(pair.item) for pair in body.pairs]
    query = query_for(model, model.data.users.indices(users), body.at, body.context)
    scores = predictions(model, query, model.data.items.indices(items), None).tolist()
    rows = zip(users, items, scores, strict=True)
    return {"pairs": [{"user": user, "item": item, name: score} for user, item, score in rows]}


def similar(served: Served, body: SimilarRequest) -> dict[str, Any]:
    if body.user is None:
        score, allowed, numbers = likeness(served.model, "item", body.item)
        allowed = replace(allowed, candidates=served.in_stock(allowed.candidates))
    else:
        score, allowed, numbers = likeness(served.model, "user", body.user)
    (found,), (scores,) = best_items(score, Query(numbers), body.k, allowed)
    if body.user is None:
        return {"items": served.listed(found, scores)}
    rows = enumerate(zip(served.model.data.users.ids[found[found >= 0]], scores.tolist(), strict=False), 1)
    return {"users": [{"user": user, "rank": rank, "score": score} for rank, (user, score) in rows]}


def explain(served: Served, body: ExplainRequest) -> dict[str, Any]:
    why = served.model.explain(
        body.user, body.item, history=body.history or None, k=body.k, at=body.at, context=body.context
    )
    if not served.shows_people:
        why = replace(why, paths=[path | {"user": None} for path in why.paths])
    return why.to_dict()
