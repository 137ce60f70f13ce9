"""Put the parts of an attribution on one scale, and sum them up in a plain sentence."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.ranking.protocols import Attribution


class _Wording(NamedTuple):
    label: str
    if_for: str
    if_against: str


_GENERAL = {
    "trend": _Wording("How popular it is now", "it is popular right now", "few take it right now"),
    "popular": _Wording("How popular it has been", "many have taken it", "few have taken it"),
    "age": _Wording("How new it is", "of how new it is", "of how long it has been around"),
    "repeats": _Wording("Taken before", "they have taken it before", "they have taken it before"),
    "weekday": _Wording("The weekday", "it suits this weekday", "it does not suit this weekday"),
    "hour": _Wording("The hour", "it suits this hour", "it does not suit this hour"),
    "context": _Wording("The context", "it suits this context", "it does not suit this context"),
    "item_features": _Wording("The kind of item", "of the kind of item it is", "of the kind of item it is"),
    "user_features": _Wording(
        "The kind of user", "it suits users like them", "it does not suit users like them"
    ),
}
"""The signals of a blend and the inputs of a network that do not come from other items of the history."""
_NEGLIGIBLE = 0.02  # as a share of the largest lift


def causes(
    data: Interactions, found: Attribution, item: int, k: int, given: str
) -> tuple[str, list[dict[str, Any]]]:
    """Return the sentence, and each cause with its lift. Up to k items of the history count each way.

    `given` is what the request's items are called: `history` or `basket`.
    """
    general: dict[str, float] = defaultdict(float)
    for name, lift in (*found.signals.items(), *found.inputs.items()):
        if name in _GENERAL:
            general[name] += lift
    others = np.flatnonzero((found.items != item) | ("repeats" not in general))
    order = others[np.argsort(-found.lifts[others], kind="stable")]
    shown = [*order[found.lifts[order] > 0][:k], *order[found.lifts[order] < 0][-k:]]
    names = [_name(data, found.items[n]) for n in shown]
    personal = float(found.lifts[others].sum())

    rows: list[tuple[str, str | None, float]] = [
        (_GENERAL[name].label, None, lift) for name, lift in general.items()
    ]
    rows += [
        (name, data.items.ids[found.items[n]], float(found.lifts[n]))
        for name, n in zip(names, shown, strict=True)
    ]
    rows.append((f"The rest of the {given}", None, personal - float(found.lifts[shown].sum())))
    least = max(_NEGLIGIBLE * max(abs(lift) for *_, lift in rows), 1e-6)
    listed = [
        {"cause": label, "item": item_id, "lift": lift}
        for label, item_id, lift in sorted(rows, key=lambda row: -row[2])
        if abs(lift) >= least
    ]

    clauses = [
        (lift, _GENERAL[name].if_for if lift > 0 else _GENERAL[name].if_against)
        for name, lift in general.items()
    ]
    if personal > 0:
        more = f" and other items of the {given}" if found.lifts[shown[0]] < personal / 2 else ""
        clauses.append((personal, f"it goes with {names[0]}{more}"))
    else:
        clauses.append((personal, f"it does not go with the {given}"))
    return _sentence([clause for clause in clauses if abs(clause[0]) >= least], given), listed


def _sentence(clauses: list[tuple[float, str]], given: str) -> str:
    """Name the strongest cause on the side that prevails, and the next if it is at least half as strong."""
    if not clauses:
        return f"Nothing in the {given} speaks for it or against it."
    sign = 1 if sum(lift for lift, _ in clauses) > 0 else -1
    (lift, first), *others = sorted(clauses, key=lambda clause: -sign * clause[0])
    second = f", and also because {others[0][1]}" if others and others[0][0] / lift >= 0.5 else ""
    return f"{'Mostly' if sign > 0 else 'It is held back, mostly'} because {first}{second}."


def _name(data: Interactions, item: int) -> str:
    return (data.titles[item] if data.titles is not None else "") or f"item {data.items.ids[item]}"
