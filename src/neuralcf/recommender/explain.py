"""Why an item has the score that it has."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import whole_number
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_id, as_ids

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


class Method(NamedTuple):
    exact: bool
    meaning: str


SHARES = Method(True, "A lift is the item's share of the score: the lifts of the whole history add up to it.")
REMOVAL = Method(True, "A lift is how much lower the score is with that item taken out of the history.")
SOLVED_SHARES = Method(False, "A lift is the item's share of the score once the user is solved for exactly.")
INFLUENCE = Method(
    False, "A lift is about how much lower the score would be had the user not taken that item."
)


class Lifts(NamedTuple):
    items: np.ndarray
    values: np.ndarray
    method: Method


@dataclass(frozen=True)
class Explanation:
    user: str | None
    item: str
    title: str | None
    score: float
    exact: bool
    """Whether the lifts in `reasons` are exact, and not estimates."""
    method: str
    """What they mean, in a sentence."""
    reasons: list[dict[str, Any]]
    """Items of the history, each with its `item`, `title` and `lift`, the highest first."""
    inputs: dict[str, float]
    """For context-ncf, exactly how much lower the score is with each input hidden."""
    paths: list[dict[str, Any]]
    """For graph models, the heaviest paths: the user's `item` (and `title`), another `user`, and `weight`."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def explanation(model: Recommender[Any], user: Any, item: Any, query: Query, k: int) -> Explanation:
    data, k = model.data, whole_number("k", k, 1)
    if item is None or (user is None and query.history is None):
        raise NeuralCFError("Say which item to explain, and for which user or history.")
    if (number := int(data.items.indices([as_id(item)])[0])) < 0:
        raise NeuralCFError(
            f"Unknown item {as_id(item)!r}. Only items that the model has learned have reasons."
        )
    if model.personalised and not model._knows(query)[0]:
        who = "this history" if user is None else f"user {as_ids(user)[0]!r}"
        raise NeuralCFError(f"The model knows no liked item of {who}, so the list is only what is popular.")
    lifts, scale = model._lifts(query, number), 1.0
    score = model._scores(query, np.array([number]))[0, 0]
    if model._rates:
        score, scale = model._biases.clip(score), model._rating_scale(query, np.array([number]))[1]
    best = np.argsort(-lifts.values, kind="stable")[:k]
    return Explanation(
        user=None if user is None else as_ids(user)[0],
        **_named(data, number),
        score=float(score),
        exact=lifts.method.exact,
        method=lifts.method.meaning,
        reasons=[_named(data, lifts.items[at]) | {"lift": scale * float(lifts.values[at])} for at in best],
        inputs={name: scale * lift for name, lift in model._input_lifts(query, number).items()},
        paths=_paths(data, query.users[0], model._rows(query).indices, number, k) if model.has_paths else [],
    )


def _named(data: Interactions, item: int) -> dict[str, Any]:
    return {"item": data.items.ids[item], "title": None if data.titles is None else data.titles[item]}


def _paths(data: Interactions, user: int, own: np.ndarray, item: int, k: int) -> list[dict[str, Any]]:
    """A path's weight is the product of its three edges', each 1 / sqrt(the two ends' degrees)."""
    others = np.setdiff1d(data.by_item[[item]].indices, user)
    rows, shared = data.matrix[others], own[own != item]
    row, column = rows[:, shared].nonzero()
    ends = np.sqrt(float(len(own)) * data.popularity[item])
    weights = 1 / (ends * data.popularity[shared[column]] * np.diff(rows.indptr)[row])
    return [
        _named(data, shared[column[at]])
        | {"user": data.users.ids[others[row[at]]], "weight": float(weights[at])}
        for at in np.argsort(-weights, kind="stable")[:k]
    ]
