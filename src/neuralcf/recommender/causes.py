"""Join the parts of an attribution into causes on one scale, and sum them up in plain words.

A sentence says two kinds of thing. What moved the score comes from the attribution. What people did comes
from `Facts`, and is never inferred from the sign of a lift, since a model may weigh any signal negatively.

Signals that say the same thing are joined. Popularity, trend and what the network has learned of them are the
one cause "Its popularity". A blend's causes add up to the item's score, less that of the average item that
the user lacks. Causes under 2% of the largest are left out, and a disliked item is never a cause.

The lift of an item in the history depends on the model:

- For `itemknn`, `itemrank`, `ease`, `graph-filter`, `ials` and `eals`, it is the item's share of the score.
  For a trained user of the last two, that share is an estimate.
- For `fism` and `context-ncf`, it is how much lower the score is without the item. Such lifts do not add up
  to the score. `context-ncf` reads only the last `history_length` events, and what the user's own vector has
  learned of an item is not counted.
- For the other networks, it is an estimate of that difference, from fold-in. For a history of up to 8
  items, the user is folded in again without each.
- For a blend, it is the item's share of the item-to-item signals, plus its weighted lift in the network.

For ratings, the score is clipped to the scale and the lifts are not. A graph model's `paths` describe the
graph, and are no part of the score. A path's weight is the product of its three edges, each of which is 1
over the square root of the product of its ends' degrees.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from neuralcf.ranking.protocols import Attribution, Topic
from neuralcf.recommender.facts import Facts

_INPUTS = {
    "weekday": ("The weekday", "on this weekday"),
    "hour": ("The hour", "at this hour"),
    "context": ("The context", "in this context"),
    "item_features": ("The kind of item", "for the kind of item that it is"),
    "user_features": ("The kind of user", "for this kind of user"),
}
"""The label of each input of a network that is not the history, and the words that say when it applies."""
_PART_OF_FIT = ("item_features", "user_features")
"""The inputs that every request has. In a blend they stay within the network's fit with the history."""
_NEGLIGIBLE = 0.02  # as a share of the largest lift
_WORTH_NAMING = 0.05  # as a share of the lift of the whole history


class Cause(NamedTuple):
    """Something that counts for an item, or with a negative lift against it."""

    label: str
    lift: float
    fact: str | None = None
    """What the log says about it."""
    because: str = ""
    """The clause that follows "because" if it is the main cause."""
    item: str | None = None
    """The id of the history's item, if it is one."""


def causes(
    found: Attribution, facts: Facts, uncited: np.ndarray, k: int, given: str
) -> tuple[str, list[dict[str, Any]]]:
    """Return the summary, and each cause with its lift and its fact, the highest lift first.

    Args:
        found: The attribution.
        facts: The facts about the explained item.
        uncited: The items that no cause may name. Their lifts count with the rest of the history.
        k: How many items of the history to name each way.
        given: What the request's items are called: `history` or `basket`.
    """
    general = list(_general_causes(found, facts, uncited, given))
    is_other = found.items != facts.item
    if found.signals:  # a blend's causes add up to its score less that of the average item
        personal = sum(found.signals.values()) - sum(cause.lift for cause in general)
    else:
        personal = float(found.lifts[is_other].sum())

    order = np.flatnonzero(is_other & ~np.isin(found.items, uncited))
    order = order[np.argsort(-found.lifts[order], kind="stable")]
    shown = [*order[found.lifts[order] > 0][:k], *order[found.lifts[order] < 0][-k:]]
    named = [_item_cause(found, facts, position) for position in shown]
    label = f"Overall fit with the {given}" if found.signals else f"The rest of the {given}"
    rows = [*general, *named, Cause(label, personal - sum(cause.lift for cause in named))]

    least = max(_NEGLIGIBLE * max(abs(row.lift) for row in rows), 1e-6)
    if personal > 0:
        because = _history_clause(named, personal, least, given)
    elif found.signals:
        because = f"it fits the {given} less well than the average item does"
    else:
        because = f"the items of the {given} lower its score"
    whole = Cause("", personal, because=because)
    return (
        _summary([cause for cause in (*general, whole) if abs(cause.lift) >= least], given),
        [_plain(row) for row in sorted(rows, key=lambda row: -row.lift) if abs(row.lift) >= least],
    )


def impersonal_causes(found: Attribution, facts: Facts) -> tuple[str, list[dict[str, Any]]]:
    """Return the same as `causes` for a score that is the same for every visitor."""
    first, *others = _general_causes(found, facts, np.empty(0, int), "history")
    basis = "ratings" if "approval" in found.topics else "popularity"
    rows = sorted([first, *others], key=lambda row: -row.lift)
    summary = f"The score is not personal, and follows the item's {basis}: {first.fact}."
    return summary, [_plain(row) for row in rows if row.lift]


def _plain(cause: Cause) -> dict[str, Any]:
    fact = cause.fact and f"{cause.fact[0].upper()}{cause.fact[1:]}."
    return {"cause": cause.label, "item": cause.item, "lift": float(cause.lift), "fact": fact}


def _general_causes(found: Attribution, facts: Facts, uncited: np.ndarray, given: str) -> Iterator[Cause]:
    """Yield the causes that are not other items of the history."""
    fact: str | None
    topics, is_blend = dict(found.topics), bool(found.signals)
    if not is_blend and "trend" in found.inputs:  # a blend's topic has its network's trend already
        topics["trend"] = found.inputs["trend"]
    if "popularity" in topics or "trend" in topics:
        lift = topics.get("popularity", 0) + topics.get("trend", 0)
        yield Cause("Its popularity", lift, facts.popularity(), _popularity_clause(found, facts, lift))
    if "approval" in topics:
        fact = facts.approval() if is_blend else facts.ratings()
        yield Cause("How it was received", topics["approval"], fact, f"of how it was received: {fact}")
    if "age" in topics:
        fact, because = facts.age(), "it is new to the model" if facts.is_new else "of its age"
        yield Cause("Its age", topics["age"], fact, f"{because}: {fact}" if fact else because)
    if given == "basket" and (lift := topics.get("model", 0)):
        fit = "fits" if lift > 0 else "does not fit"
        yield Cause("The user's history", lift, None, f"it {fit} the user's history")
    if len(own := found.lifts[found.items == facts.item]) and facts.item not in uncited:
        fact = "it is in the basket already" if given == "basket" else facts.repeats()
        yield Cause(f"It is in the {given}", float(own.sum()), fact, fact or f"it is in the {given}")
    for name, lift in found.inputs.items():
        if name in _INPUTS and not (is_blend and name in _PART_OF_FIT):
            label, when = _INPUTS[name]
            yield Cause(label, lift, None, f"the model scores it {'higher' if lift > 0 else 'lower'} {when}")


def _popularity_clause(found: Attribution, facts: Facts, lift: float) -> str:
    """Say what popularity does for an item. It may count for a rare item, and against a best seller."""
    fact = facts.popularity()
    if not found.signals:
        return f"of its trend: {fact}"
    measured: list[Topic] = [topic for topic in ("popularity", "trend") if topic in found.topics]
    agreeing = [topic for topic in measured if (topic in found.above_average) == (lift > 0)]
    if not agreeing:
        return f"the model favours less common items here: {fact}"
    if lift > 0:
        return fact
    lack = "is less common" if "popularity" in agreeing else "has had less recent interest"
    return f"it {lack} than the average item: {fact}"


def _item_cause(found: Attribution, facts: Facts, position: int) -> Cause:
    """Return the cause that is one item of the history. Its `because` is for a positive lift."""
    other, lift = int(found.items[position]), float(found.lifts[position])
    name, together = facts.name(other), facts.together(other)
    if found.text_lifts is not None and 0 < lift < 2 * found.text_lifts[position]:
        words = facts.shared_words(other)
        fact = ", and ".join(filter(None, [words, together])) or facts.apart()
        because = f"it is described like {name}" + (f": {words}" if words else "")
        fact = fact if words else f"the two are described alike, and {fact}"
    elif together:
        fact, because = together, f"it goes with {name}: {together}"
    else:
        fact, because = facts.apart(), f"the model links it to {name}, although {facts.apart()}"
    return Cause(name, lift, fact, because, facts.data.items.ids[other])


def _history_clause(named: list[Cause], personal: float, least: float, given: str) -> str:
    """Say how the whole history lifts an item, given its named items with the highest lift first."""
    if not named or named[0].lift < max(_WORTH_NAMING * personal, least):
        return f"it fits the {given} as a whole"
    if named[0].lift >= personal / 2:
        return named[0].because
    return f"it fits the {given}, and above all because {named[0].because}"


def _summary(main: list[Cause], given: str) -> str:
    """Name the strongest cause on the side that prevails, and the next if it is at least half as strong."""
    if not main:
        return f"Nothing in the {given} speaks for it or against it."
    sign = 1 if sum(cause.lift for cause in main) > 0 else -1
    first, *others = sorted(main, key=lambda cause: -sign * cause.lift)
    second = f" Also because {others[0].because}." if others and others[0].lift / first.lift >= 0.5 else ""
    return f"{'Mostly' if sign > 0 else 'It is held back, mostly'} because {first.because}.{second}"
