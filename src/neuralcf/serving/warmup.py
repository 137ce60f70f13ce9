"""Warm a model up, so that no client waits for a kernel to compile or a table to be built."""

import json
from collections.abc import Set
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, collect_notices
from neuralcf.serving import handlers
from neuralcf.serving.schemas.requests import (
    ExplainRequest,
    Pair,
    PredictRequest,
    RecommendRequest,
    SimilarRequest,
)
from neuralcf.serving.state import ServerState


def warm_up(state: ServerState, fields_asked: Set[str]) -> None:
    """Run one request of every kind. Raise `NeuralCFError` if the model cannot recommend.

    The tables for `diversity` and for times within the log take time and memory, so they are built only if
    clients have given `diversity` or `at`. Otherwise the first request that needs them builds them.
    """
    import_module("neuralcf.kernels.top_k")  # a process that has not loaded Numba would score with NumPy
    data = state.model.data
    # The least active user who has any items is the quickest to explain.
    activity = np.where(data.activity > 0, data.activity, data.activity.max() + 1)
    user = data.users.ids[np.where(data.is_guest, activity.max() + 1, activity).argmin()]
    item = data.items.ids[data.popularity.argmax()]
    at, weekly = "1971-01-01 12:00" if "at" in fields_asked else "2099-01-01 12:00", "Sat 20:00"
    if data.schema.is_order:
        at = weekly = "1"
    bodies: list[dict[str, Any]] = [
        {"user": user},
        {"user": user, "at": weekly, "exclude": [item]},
        {"user": user, "at": at, "context": dict.fromkeys(data.schema.context)},
        {"user": user, "only": [item]},
        {"at": at},
        {"history": [item]},
        {"basket": [item], "user": user, "diversity": 0.5 * ("diversity" in fields_asked)},
        {"history": [item], "user": user},
    ]
    # The model's own ids may be longer than a client's can be, so these requests are not validated.
    requests = [RecommendRequest.model_construct(**body) for body in bodies]
    for response in handlers.recommend(state, requests[:1]) + handlers.recommend(state, requests):
        if response.status != 200:
            raise NeuralCFError(json.loads(response.body)["detail"])
    with collect_notices():
        handlers.predict(
            state, PredictRequest.model_construct(pairs=[Pair.model_construct(user=user, item=item)])
        )
        with suppress(NeuralCFError):  # not every model can explain a score, or measure similarity
            handlers.explain(state, ExplainRequest.model_construct(user=user, item=item), exposes_users=False)
        with suppress(NeuralCFError):
            handlers.similar(state, SimilarRequest.model_construct(item=item))
        if state.search_indexes:
            with suppress(NeuralCFError):
                handlers.similar(state, SimilarRequest.model_construct(user=user))


def warm_up_live(state: ServerState) -> None:
    """Answer from a scratch memory that has some events, so that the live kernels are loaded."""
    from neuralcf.recommender.live.events import event_batch
    from neuralcf.recommender.live.memory import LiveMemory

    memory, data = LiveMemory(state.model, asks_now=True), state.model.data
    items = [*data.items.ids[:2], "a new item"]
    batch = event_batch([{"user": "someone", "item": "an item"}] * len(items), data)
    memory.record(batch._replace(items=items))
    bodies: list[dict[str, Any]] = [{"user": "someone"}, {}, {"user": "someone", "basket": items[:1]}]
    requests = [RecommendRequest.model_construct(**body) for body in bodies]
    handlers.recommend(ServerState(memory.executor(state.executor.threads)), requests)
