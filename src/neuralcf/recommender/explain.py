"""Why an item has the score that it has, in the caller's own ids."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, warn
from neuralcf.data.feedback import Kind
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import as_id
from neuralcf.ranking.protocols import Attributable, Attribution, AttributionMethod, Paths
from neuralcf.recommender.causes import causes, impersonal_causes
from neuralcf.recommender.counts import Counts
from neuralcf.recommender.facts import Facts
from neuralcf.recommender.fitted import FittedModel

_COUNTING_MODELS = ("popular", "trending")
_IMPERSONAL = AttributionMethod(True, "The score is the same for every history, so no item has a lift.")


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
    """A sentence that says how those lifts were computed."""
    reasons: list[dict[str, Any]]
    """Items of the history, each with its `item`, `title` and `lift`, the highest first."""
    inputs: dict[str, float]
    """For context-ncf, alone or in a blend, exactly how much lower the score is with each input hidden."""
    paths: list[dict[str, Any]]
    """For graph models, the heaviest paths: the user's `item` (and `title`), another `user`, and `weight`."""
    signals: dict[str, float] = field(default_factory=dict)
    """For a blend, what each member gives this item beyond the average item, the highest first."""
    summary: str = ""
    """The main causes in plain words, with the counts from the log that bear them out."""
    causes: list[dict[str, Any]] = field(default_factory=list)
    """What counts for or against the item, on one scale, the highest first. Each has its `cause` in words,
    its `item` if it is one of the history, its `lift`, and a `fact` from the log or None."""

    def to_dict(self) -> dict[str, Any]:
        """Return every field as plain values."""
        return asdict(self)


def explanation(
    model: FittedModel, user: str | None, query: Query, item: Any, k: int, counts: Counts
) -> Explanation:
    """Explain one item's score for the one row of a query, with up to k reasons."""
    data, scorer, scores = model.data, model.scorer, model.scores
    index = int(data.items.indices([as_id(item)])[0])
    if index < 0:
        raise NeuralCFError(
            f"Unknown item {as_id(item)!r}. Only items that the model has learned have reasons."
        )
    is_known = bool(scores.knows(query)[0])
    is_stranger = scorer.personalised and not is_known
    if not (isinstance(scorer, Attributable) or is_stranger or model.name in _COUNTING_MODELS):
        raise NeuralCFError(f"{model.name} cannot explain its scores: its scorer has no attribute method.")
    if user is not None and is_stranger:
        warn(f"The model has nothing to go by for user {user!r}, so these are the reasons for a stranger.")

    history = query.whole_history(data)
    events = history.events.take(history.latest()[1], np.append(0, history.lengths))
    disliked = events.item[events.kind == Kind.NEGATIVE]
    learns_all_events = model.biases is not None or model.learned.least_liked < Kind.POSITIVE
    facts = Facts(index, data, counts, events, learns_all_events)
    if isinstance(scorer, Attributable) and (is_known or scores.fallback is scorer):
        found = scores.attribute(query, index)
        summary, listed = causes(found, facts, disliked, k, "history" if query.basket is None else "basket")
    else:
        found = _impersonal_attribution(model, query, index)
        summary, listed = impersonal_causes(found, facts)
    found = _without_items(found, disliked)
    return Explanation(
        user=user,
        **_named(data, index),
        score=float(model.task.shown(scores(query, np.array([index]))[0, 0])),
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


def _impersonal_attribution(model: FittedModel, query: Query, item: int) -> Attribution:
    """Attribute a score that no history changes: a count of users, or the item's bias among ratings."""
    found = Attribution(np.empty(0, int), np.empty(0), _IMPERSONAL)
    if model.biases is not None:
        return replace(found, topics={"approval": float(model.biases.item_biases[item])})
    whole, plain = (
        float(model.scores(one, np.array([item]))[0, 0]) for one in (query, replace(query, context=None))
    )
    inputs = {} if query.context is None else {"context": whole - plain}
    return replace(found, inputs=inputs, topics={"popularity": plain})


def _without_items(found: Attribution, items: np.ndarray) -> Attribution:
    """Return an attribution that cites none of these items."""
    kept, paths = ~np.isin(found.items, items), found.paths
    if paths is not None:
        paths = Paths(*(field[~np.isin(paths.items, items)] for field in paths))
    return replace(found, items=found.items[kept], lifts=found.lifts[kept], text_lifts=None, paths=paths)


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
