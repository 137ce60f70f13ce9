"""Project a model's user and item embeddings onto their first two principal components."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from neuralcf.core.run import generator
from neuralcf.ranking.protocols import Embeddings
from neuralcf.recommender.recommender import Recommender

_MAX_USERS = 400
_MAX_ITEMS = 1200
_MAX_ITEMS_PER_USER = 25
_STREAM = 106

Points = list[tuple[float, float]]


class Projection(BaseModel):
    """Seeded samples of users and items as points on a plane, for the report's map."""

    users: Points
    items: Points
    marked: list[Points]
    """For each marked user: their own point, and then those of some of their training items."""
    variance: float
    """The share of the variance that the two components explain."""
    closeness: float
    """The mean cosine of a user and one of their training items, before projecting."""


def project(model: Recommender[Any], marked_users: np.ndarray, seed: int) -> Projection | None:
    """Return the projection of a model's embeddings, or None if it has none.

    `marked_users` holds the indices of the users to show with their own items. Users and items are each
    centred and scaled to length 1 first.
    """
    scorer = model.fitted.algorithm
    if not isinstance(scorer, Embeddings):
        return None
    user_embeddings, item_embeddings = scorer.embeddings("user"), scorer.embeddings("item")
    rng = generator(seed, _STREAM)

    def sample(indices: np.ndarray, limit: int) -> np.ndarray:
        return rng.choice(indices, min(limit, len(indices)), replace=False)

    matrix = model.fitted.data.matrix
    users = np.concatenate([marked_users, sample(np.flatnonzero(model.fitted.data.activity), _MAX_USERS)])
    items = sample(np.flatnonzero(model.fitted.data.popularity), _MAX_ITEMS)
    items_by_row = [
        sample(matrix.indices[matrix.indptr[user] : matrix.indptr[user + 1]], _MAX_ITEMS_PER_USER)
        for user in users
    ]
    # `user_vectors` has a row for each of `users`, and `item_vectors` one for every item.
    user_vectors = _normalise(user_embeddings[users] - user_embeddings[users].mean(axis=0))
    item_vectors = _normalise(item_embeddings - item_embeddings[items].mean(axis=0))

    vectors = np.concatenate([user_vectors, item_vectors[items]]).astype(np.float64)
    centre = vectors.mean(axis=0)
    _, singular_values, components = np.linalg.svd(vectors - centre, full_matrices=False)
    plane = np.zeros((len(centre), 2))
    plane[:, : len(components[:2])] = components[:2].T  # a model with one factor has one component

    def points(rows: np.ndarray) -> Points:
        return [(x, y) for x, y in ((rows - centre) @ plane).round(4).tolist()]

    cosines = [
        (item_vectors[own_items] @ user_vectors[row]).mean()
        for row, own_items in enumerate(items_by_row)
        if len(own_items)
    ]
    return Projection(
        users=points(user_vectors[len(marked_users) :]),
        items=points(item_vectors[items]),
        marked=[
            points(np.vstack([user_vectors[row], item_vectors[items_by_row[row]]]))
            for row in range(len(marked_users))
        ],
        variance=float((singular_values[:2] ** 2).sum() / ((singular_values**2).sum() or 1)),
        closeness=float(np.mean(cosines)),
    )


def _normalise(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. A length mostly reflects popularity or activity, and would swamp the map."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
