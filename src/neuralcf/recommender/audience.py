"""The users to tell about an item: those most likely to take it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.core.run import generator, whole_number
from neuralcf.core.spelling import option
from neuralcf.data.entries import contains
from neuralcf.data.features.trend import DAY, span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_ids
from neuralcf.ranking.lists import ItemFilter, in_blocks, seen_mode
from neuralcf.ranking.scores import Reranked
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.request import Request

_REFERENCE_ITEMS = 5000
_ACTIVITY_SPEED = 4  # half-lives in the log's span
_BLOCK_CELLS = 2**24


def audience_tables(
    model: FittedModel, items: Any, request: Request, threads: int | None
) -> Iterator[pd.DataFrame]:
    """Yield the table of `audience`, an item at a time. `request` has k, `seen`, the time and context."""
    data, k, seen = model.data, whole_number("k", request.k, 1), seen_mode(request.seen)
    ids = np.array(list(dict.fromkeys(as_ids(() if items is None else items))), dtype=object)
    if not len(ids):
        raise NeuralCFError(f"Say whose audience to find, with {option('item')}.")
    if len(unknown := ids[(indices := data.items.indices(ids)) < 0]):
        raise NeuralCFError(
            f"Unknown item {some(unknown)}. To add a new one, update the default model with an item table "
            f"that describes it ({option('item_features')})."
        )
    users = np.flatnonzero((model.learned.activity > 0) & ~data.is_guest).astype(np.int32)
    query, allowed = request.situate(model, users), ItemFilter.of(data, seen)
    step = max(_BLOCK_CELLS // max(len(users), 1), 1)
    for start in range(0, len(ids), step):
        part = indices[start : start + step]
        for item, scores in zip(part, _comparable_scores(model, query, part, threads).T, strict=True):
            eligible = np.flatnonzero(_may_be_told(allowed, users, item))
            best = eligible[np.argsort(-scores[eligible], kind="stable")[:k]]
            table = pd.DataFrame(
                {"item": data.items.ids[item], "user": data.users.ids[users[best]]}, dtype="str"
            )
            yield table.assign(rank=np.arange(1, len(best) + 1), score=scores[best].astype(np.float32))


def _may_be_told(allowed: ItemFilter, users: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Return a mask of the users in whose own list the item could appear."""
    mask = np.ones(len(users), bool)
    if allowed.seen != "include":
        mask = contains(allowed.seen_items, users, item) == (allowed.seen == "only")
    return mask if allowed.disliked is None else mask & ~contains(allowed.disliked, users, item)


def _comparable_scores(
    model: FittedModel, query: Query, items: np.ndarray, threads: int | None
) -> np.ndarray:
    """Return [users, items] scores that can be compared between users.

    A predicted rating is one already. A ranking score only orders one user's items, so it is calibrated by
    that user's own scores: the odds are 1 at their 95th percentile and 1/10 at their median, as Zipf's law
    has it. The resulting probability is multiplied by how much the user has taken lately.
    """
    catalog_size, score = len(model.data.items), model.scores.for_lists()
    if model.biases is not None:
        parts = in_blocks(lambda rows: model.scores(query[rows], items), len(query), len(items), threads)
        return model.biases.clip(np.concatenate(parts))
    score = score.approximate if isinstance(score, Reranked) else score
    reference = np.sort(generator(0).permutation(catalog_size)[:_REFERENCE_ITEMS])
    wanted, of_reference = np.append(items, reference), ItemFilter(model.data.matrix, candidates=reference)

    def log_odds(rows: slice) -> np.ndarray:
        own, others = np.split(score(query[rows], wanted), [len(items)], axis=1)
        owners, columns = of_reference.cells(model.data.matrix, query.users[rows])
        others[owners, columns] = others.min(axis=1)[owners]  # a user's own items would be most of their best
        high, low = np.quantile(others, [0.95, 0.5], axis=1, keepdims=True)
        return np.log(10) * (own - high) / np.maximum(high - low, 1e-9)

    logits = np.concatenate(in_blocks(log_odds, len(query), len(wanted), threads))
    # An item that is high in everyone's list would have a probability of 1 for all, and tell no users apart.
    interests = expit(logits - np.maximum(np.median(logits, axis=0), 0))
    activity = model.cached("recent activity", lambda: _recent_activity(model.data.with_usual_times))[
        query.users
    ]
    return interests * activity[:, None] / activity.mean()


def _recent_activity(data: Interactions) -> np.ndarray:
    """Return each user's number of positive events, decayed if the log has dates, and never quite 0."""
    if data.time is None or not data.has_dates:
        return data.activity + 1.0
    ages = (data.time.max() - data.time[data.liked]) / (span_days(data) * DAY)
    return np.bincount(data.user[data.liked], 0.5 ** (ages * _ACTIVITY_SPEED), len(data.users)) + 1
