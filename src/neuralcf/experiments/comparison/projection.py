"""A model's user and item vectors on a plane, by principal components."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from neuralcf.core.run import generator
from neuralcf.recommender.recommender import Recommender

_USERS, _ITEMS, _OWN_ITEMS = 400, 1200, 25
_STREAM = 106

Points = list[tuple[float, float]]


class Projection(BaseModel):
    users: Points
    items: Points
    """Both are seeded samples."""
    marked: list[Points]
    """For each marked user: their own point, and then those of some of their training items."""
    variance: float
    """The share that the two directions keep."""
    closeness: float
    """The mean cosine of a user and one of their training items, before projecting."""


def project(model: Recommender[Any], marked: np.ndarray, seed: int) -> Projection | None:
    """None for a model with no vectors. `marked` holds the numbers of some users."""
    pairs, rng = model.data.matrix, generator(seed, _STREAM)

    def some(numbers: np.ndarray, most: int) -> np.ndarray:
        return rng.choice(numbers, min(most, len(numbers)), replace=False)

    users = np.concatenate([marked, some(np.flatnonzero(model.data.activity), _USERS)])
    if (everyone := model._embeddings("user")) is None or (of_items := model._embeddings("item")) is None:
        return None
    items = some(np.flatnonzero(model.data.popularity), _ITEMS)
    own = [some(pairs.indices[pairs.indptr[user] : pairs.indptr[user + 1]], _OWN_ITEMS) for user in users]
    of_users, of_items = (
        everyone[users] - everyone[users].mean(axis=0),
        of_items - of_items[items].mean(axis=0),
    )
    of_users, of_items = _unit(of_users), _unit(of_items)

    cloud = np.concatenate([of_users, of_items[items]]).astype(np.float64)
    centre = cloud.mean(axis=0)
    _, spreads, directions = np.linalg.svd(cloud - centre, full_matrices=False)
    plane = np.zeros((len(centre), 2))
    plane[:, : len(directions[:2])] = directions[:2].T

    def points(rows: np.ndarray) -> Points:
        return [(x, y) for x, y in ((rows - centre) @ plane).round(4).tolist()]

    cosines = [(of_items[own[row]] @ of_users[row]).mean() for row in range(len(users)) if len(own[row])]
    return Projection(
        users=points(of_users[len(marked) :]),
        items=points(of_items[items]),
        marked=[points(np.vstack([of_users[row], of_items[own[row]]])) for row in range(len(marked))],
        variance=float((spreads[:2] ** 2).sum() / ((spreads**2).sum() or 1)),
        closeness=float(np.mean(cosines)),
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    """A vector's length mostly says how popular or active its owner is, and would swamp the picture."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
