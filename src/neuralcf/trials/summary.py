"""Turn a store's sums into results: a row for each day, placement and arm, and each trial's verdict."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.event_meanings import type_name
from neuralcf.data.feedback import Kind
from neuralcf.data.new_events import kinds_by_schema
from neuralcf.data.schema import Schema
from neuralcf.recommender.live.stored import stored_batch
from neuralcf.store.rows import AGAINST, ARMS, StoredEvent
from neuralcf.store.sums import Sums, read_sums
from neuralcf.trials.design import Trial
from neuralcf.trials.verdict import verdict

if TYPE_CHECKING:
    from neuralcf.store.store import Store

_MOST_TYPES = 20


def summary(store: "Store", event: str | None = None) -> dict[str, Any]:
    """Return the document that `neuralcf.results` describes."""
    if event is not None and not (isinstance(event, str) and event.strip()):
        raise NeuralCFError(f"Give {option('event')} one type of event, such as purchase.")
    sums = read_sums(store.lists)
    trials = {row.id: Trial(**json.loads(row.design)) for row in sums.trials if row.id}
    credits = _judged(sums)
    counts = credits["type"].value_counts()
    types, event = sorted(counts.index[counts > 0][:_MOST_TYPES]), event and type_name(event)
    if event is not None and not counts.get(event, 0) and len(credits):
        known = f"Their types are {some(types, _MOST_TYPES)}." if types else "None has a type."
        warn(f"No event that belongs to a list has the type {event[:60]!r}. {known}")
    clicks = credits[credits["is_click"]]
    deciding = clicks if event is None else credits[credits["type"] == event]
    experiments = [_experiment(id_, trial, sums, deciding, event) for id_, trial in trials.items()]
    # An interleaved list is in the cells of both arms.
    interleaved = {id_ for id_, trial in trials.items() if trial.interleave}
    once = [cell for cell in sums.cells if cell["trial"] not in interleaved or cell["arm"] != AGAINST]
    lists = sum(cell["lists"] for cell in once)
    return {
        "lists": lists,
        "clicks": len(clicks),
        "click_rate": clicks["list"].nunique() / lists if lists else None,
        "fallbacks": sum(cell["fallbacks"] for cell in once),
        "event_types": types,
        "experiment": experiments[0] if experiments else None,
        "earlier_experiments": [one for one in experiments[1:] if one["visitors"]],
        "days": _days(sums, clicks, {name: credits[credits["type"] == name] for name in types}),
    }


def _judged(sums: Sums) -> pd.DataFrame:
    """Return the credits with each one's type, and whether the latest model's rule makes it a click."""
    given = [StoredEvent("", None, None, None, 0, *json.loads(text)) for text in sums.feedback]
    is_click = np.ones(len(given), bool)
    if given:
        schema = Schema.model_validate_json(sums.trials[0].log_schema)
        is_click = kinds_by_schema(schema, stored_batch(given, schema).details) >= Kind.NEUTRAL
    codes = sums.credits["feedback"].to_numpy()
    types = pd.Categorical([one.event and type_name(one.event) for one in given])
    return sums.credits.assign(is_click=is_click[codes], type=types.take(codes))


def _days(sums: Sums, clicks: pd.DataFrame, by_type: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """Return a row for each cell. A rate is a share of the lists, so many clicks on one list count once."""

    def lists_with(credits: pd.DataFrame) -> dict[Any, int]:
        return credits.groupby("cell")["list"].nunique().to_dict()

    counts, clicked = clicks["cell"].value_counts().to_dict(), lists_with(clicks)
    typed = {name: lists_with(credits) for name, credits in by_type.items()}
    in_order = sorted(
        sums.cells, key=lambda one: (one["day"], one["placement"], one["trial"], ARMS.index(one["arm"]))
    )
    return [
        {
            "day": str(np.datetime64(cell["day"], "D")),
            "placement": cell["placement"] or None,
            "trial": cell["trial"] or None,
            **{name: cell[name] for name in ("arm", "lists", "visitors")},
            "clicks": counts.get(cell["cell"], 0),
            "click_rate": clicked.get(cell["cell"], 0) / cell["lists"],
            "event_rates": {name: own.get(cell["cell"], 0) / cell["lists"] for name, own in typed.items()},
            "fallbacks": cell["fallbacks"],
            "items_shown": cell["items"],
            "coverage": cell["items"] / max(cell["offered"], cell["items"], 1),
        }
        for cell in in_order
    ]


def _experiment(
    id_: str, trial: Trial, sums: Sums, deciding: pd.DataFrame, event: str | None
) -> dict[str, Any]:
    """Return a trial's design, counts and verdict. Each visitor counts once, however much they click."""
    cells = [[cell for cell in sums.cells if (cell["trial"], cell["arm"]) == (id_, arm)] for arm in ARMS]
    visitors = [sums.visitors.get(own[0]["cohort"], 0) if own else 0 for own in cells]
    clicks = [
        deciding["visitor"][deciding["cell"].isin([cell["cell"] for cell in own])].value_counts()
        for own in cells
    ]
    if trial.interleave:
        lead = clicks[0].sub(clicks[1], fill_value=0)
        successes, units = [int((lead > 0).sum()), int((lead < 0).sum())], visitors[:1]
    else:  # a user who is deleted while the sums are read may be in the credits alone
        successes, units = [min(len(own), size) for own, size in zip(clicks, visitors, strict=True)], visitors
    days = [str(np.datetime64(cell["day"], "D")) for own in cells for cell in own]
    arms = {
        arm: {"lists": sum(cell["lists"] for cell in own), "visitors": size, "successes": count}
        for arm, own, size, count in zip(ARMS, cells, visitors, successes, strict=True)
    }
    return {
        **verdict(trial, units, successes, event),
        "id": id_,
        **asdict(trial),
        "event": event,
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "visitors": sum(units),
        "arms": arms,
    }
