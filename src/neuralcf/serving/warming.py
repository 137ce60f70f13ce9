"""Ask a model one of everything, so that no client waits for a kernel to compile or a table to be built."""

import json
from contextlib import suppress

import numpy as np

from neuralcf.core.errors import NeuralCFError, collect_notices
from neuralcf.serving import bodies, lookups, questions
from neuralcf.serving.batches import recommend
from neuralcf.serving.served import Served


def warm(served: Served) -> None:
    """Raises NeuralCFError for a model that cannot give lists."""
    data = served.model.data
    counts = data.activity
    user = data.users.ids[np.where(counts > 0, counts, counts.max() + 1).argmin()]  # the quickest to explain
    item = data.items.ids[data.popularity.argmax()]
    context = dict.fromkeys(data.schema.context)
    asks: list[dict[str, object]] = [
        {"user": user},
        {"user": user, "at": "Sat 20:00", "exclude": [item]},
        {"user": user, "at": "1971-01-01 12:00", "context": context},
        {"user": user, "only": [item]},
        {"at": "1971-01-01 12:00"},
        {"history": [item]},
        {"history": [item], "user": user},
    ]
    requests = [*map(bodies.RecommendRequest.model_validate, asks)]
    for reply in recommend(served, requests[:1]) + recommend(served, requests):
        if reply.status != 200:
            raise NeuralCFError(json.loads(reply.body)["detail"])
    with collect_notices():
        questions.predict(served, bodies.PredictRequest(pairs=[bodies.Pair(user=user, item=item)]))
        with suppress(NeuralCFError):  # not every model has reasons, or a notion of likeness
            questions.explain(served, bodies.ExplainRequest(user=user, item=item))
        with suppress(NeuralCFError):
            questions.similar(served, bodies.SimilarRequest(item=item))
        if served.shows_people:
            with suppress(NeuralCFError):
                questions.similar(served, bodies.SimilarRequest(user=user))
            lookups.search(served, bodies.SearchRequest(side="user", text="a"))
            lookups.search(served, bodies.SearchRequest(side="item", text="a"))
