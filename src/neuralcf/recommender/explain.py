"""Why an item has the score that it has, in the caller's own ids."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.feedback import Kind
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_id
from neuralcf.ranking.protocols import Attributable, Attribution, Paths
from neuralcf.recommender.causes import causes
from neuralcf.recommender.fitted import FittedModel


@dataclass(frozen=True)
class Explanation:
    """What `Recommender.explain` returns."""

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
    """For context-ncf, alone or in a blend, exactly how much lower the score is with each input hidden."""
    paths: list[dict[str, Any]]
    """For graph models, the heaviest paths: the user's `item` (and `title`), another `user`, and `weight`."""
    signals: dict[str, float] = field(default_factory=dict)
    """For a blend, what each member gives this item beyond the average item, the highest first."""
    summary: str = ""
    """The main cause, in a plain sentence."""
    causes: list[dict[str, Any]] = field(default_factory=list)
    """What counts for or against it, on one scale: each `cause` in words, its `item` if any, and `lift`."""

    def to_dict(self) -> dict[str, Any]:
        """Return every field as plain values."""
        return asdict(self)


def explanation(model: FittedModel, user: str | None, query: Query, item: Any, k: int) -> Explanation:
    """Explain one item's score for the one row of a query, with up to k reasons."""
    data, scorer = model.data, model.scorer
    index = int(data.items.indices([as_id(item)])[0])
    if index < 0:
        raise NeuralCFError(
            f"Unknown item {as_id(item)!r}. Only items that the model has learned have reasons."
        )
    if not scorer.personalised:
        raise NeuralCFError(f"{model.name} gives everyone the same list, so no history explains it.")
    if not isinstance(scorer, Attributable):
        raise NeuralCFError(f"{model.name} cannot explain its scores: its scorer has no attribute method.")
    if not model.scores.knows(query)[0]:
        who = "this history" if user is None else f"user {user!r}"
        raise NeuralCFError(f"The model knows no liked item of {who}, so the list is only what is popular.")

    found, score = (
        model.scores.attribute(query, index),
        model.scores(query, np.array([index]))[0, 0],
    )
    found = _without_items(found, _disliked_items(data, query))
    summary, listed = causes(data, found, index, k, "history" if query.basket is None else "basket")
    return Explanation(
        user=user,
        **_named(data, index),
        score=float(model.task.shown(score)),
        exact=found.method.exact,
        method=found.method.meaning,
        reasons=[
            _named(data, found.items[n]) | {"lift": float(found.lifts[n])} for n in _largest(found.lifts, k)
        ],
        inputs=dict(found.inputs),
        paths=[] if found.paths is None else _heaviest_paths(data, found.paths, k),
        signals=dict(found.signals),
        summary=summary,
        causes=listed,
    )


def _disliked_items(data: Interactions, query: Query) -> np.ndarray:
    """Return the items that a query's one row dislikes."""
    history = query.whole_history(data)
    positions = history.latest()[1]
    return history.events.item[positions[history.events.kind[positions] == Kind.NEGATIVE]]


def _without_items(found: Attribution, items: np.ndarray) -> Attribution:
    """Return an attribution that cites none of these items."""
    kept, paths = ~np.isin(found.items, items), found.paths
    if paths is not None:
        paths = Paths(*(field[~np.isin(paths.items, items)] for field in paths))
    return replace(found, items=found.items[kept], lifts=found.lifts[kept], paths=paths)


def _heaviest_paths(data: Interactions, paths: Paths, k: int) -> list[dict[str, Any]]:
    return [
        _named(data, paths.items[n])
        | {
            "user": None if data.is_guest[paths.users[n]] else data.users.ids[paths.users[n]],
            "weight": float(paths.weights[n]),
        }
        for n in _largest(paths.weights, k)
    ]


def _largest(values: np.ndarray, k: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:k]


def _named(data: Interactions, item: int) -> dict[str, Any]:
    return {"item": data.items.ids[item], "title": None if data.titles is None else data.titles[item]}
