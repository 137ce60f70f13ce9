"""The users to tell about an item: those most likely to take it.

A ranking score only orders one user's items, so users are not sorted by it. Each user's scores are first
calibrated by a logistic curve, with odds of 1 at their 95th percentile and 1/10 at their median. The result
is multiplied by the user's recent activity: their number of events, decayed with a half-life of a quarter of
the log's span. A model of ratings sorts users by the predicted rating.
"""

from collections.abc import Iterator

import numpy as np

from neuralcf.core.run import generator
from neuralcf.data.entries import contains
from neuralcf.data.features.trend import DAY, span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import Lists, in_blocks
from neuralcf.ranking.scores import Reranked, TwoStage
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.tasks import RatingPrediction

_REFERENCE_ITEMS = 5000
_ACTIVITY_SPEED = 4  # half-lives in the log's span
_BLOCK_CELLS = 2**24


def best_users(
    model: FittedModel, query: Query, items: np.ndarray, k: int, allowed: ItemFilter, threads: int | None
) -> Iterator[Lists]:
    """Yield, for each item, a list of the k users of a query who are most likely to want it."""
    step = max(_BLOCK_CELLS // max(len(query), 1), 1)
    for start in range(0, len(items), step):
        part = items[start : start + step]
        for item, scores in zip(part, _comparable_scores(model, query, part, threads).T, strict=True):
            eligible = np.flatnonzero(_may_be_told(allowed, query.users, item))
            best = eligible[np.argsort(-scores[eligible], kind="stable")[:k]]
            yield Lists(query.users[best][None], scores[best][None].astype(np.float32))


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

    Predicted ratings are comparable as they are. A ranking score only orders one user's items, so it is
    calibrated against that user's other scores: the odds are 1 at their 95th percentile and 1/10 at their
    median, following Zipf's law. The resulting probability is multiplied by the user's recent activity.
    """
    catalog_size, score = len(model.data.items), model.scores.for_lists()
    if isinstance(model.task, RatingPrediction):
        parts = in_blocks(lambda rows: model.scores(query[rows], items), len(query), len(items), threads)
        return model.task.shown(np.concatenate(parts))
    score = score.whole if isinstance(score, TwoStage) else score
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
    interests = np.exp(-np.logaddexp(0, np.maximum(np.median(logits, axis=0), 0) - logits))  # the sigmoid
    activity = model.cached("recent activity", lambda: _recent_activity(model.data.with_usual_times))[
        query.users
    ]
    return interests * activity[:, None] / activity.mean()


def _recent_activity(data: Interactions) -> np.ndarray:
    """Return one plus each user's number of positive events, decayed by age if the log has dates."""
    if data.time is None or not data.has_dates:
        return data.activity + 1.0
    ages = (data.time.max() - data.time[data.liked]) / (span_days(data) * DAY)
    return np.bincount(data.user[data.liked], 0.5 ** (ages * _ACTIVITY_SPEED), len(data.users)) + 1
