"""From what a caller asks for to the model's own numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from neuralcf.core.errors import NeuralCFError, counted, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.query import Query
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.io.context import context_of
from neuralcf.io.parse.moments import parse_moment

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


def request_for(
    model: Recommender[Any], user: Any, history: Any, at: Any, context: Mapping[str, Any] | None
) -> Query:
    """One request, about a user, a history, or both."""
    if len(ids := [] if user is None else as_ids(user)) > 1:
        raise NeuralCFError("A history is one person's. Give it with one user, or with none.")
    query = query_for(
        model, model.data.users.indices(ids) if ids else np.full(1, UNKNOWN, np.int32), at, context
    )
    if history is None:
        return query
    given = list(dict.fromkeys(reversed(as_ids(history))))[::-1]  # a repeat is its last
    order = np.argsort(numbers := known_items(model.data.items, given, "history"))
    row = sparse.csr_array((order + 1, numbers[order], [0, len(order)]), (1, len(model.data.items)))
    return replace(query, history=row)


def query_for(
    model: Recommender[Any], users: np.ndarray, at: Any, context: Mapping[str, Any] | None
) -> Query:
    """The same time and context for each of these users."""
    schema, heeded = model.data.schema, model._heeded()
    time, week_hour, situation = None, None, None
    if at is not None:
        moment = parse_moment(at, schema)
        week_hour = np.full(len(users), moment.week_hour)
        time = None if moment.time is None else np.full(len(users), moment.time)
        if "week_hour" not in heeded and "time" not in heeded:
            warn(f"{option('at')} changes no score of this {model.name} model, which does not use times.")
        elif "week_hour" not in heeded and time is None:
            warn(
                f"{option('at')} changes nothing without a date, "
                f"as this {model.name} model uses no weekday or hour."
            )
    if context is not None and context != {}:
        situation = context_of(context, schema)[np.zeros(len(users), int)]
        if "context" not in heeded:
            warn(f"{option('context')} changes nothing, as this {model.name} model does not use context.")
    return Query(users, time, week_hour, situation)


def candidates_for(items: Vocabulary, only: Any, exclude: Any) -> np.ndarray | None:
    """The sorted numbers of the items that a list may hold; None for all."""
    if only is None and exclude is None:
        return None
    wanted = np.full(len(items), only is None)
    for name, given, value in (("only", only, True), ("exclude", exclude, False)):
        if given is not None:
            wanted[known_items(items, as_ids(given), name)] = value
    return np.flatnonzero(wanted)


def known_items(items: Vocabulary, ids: list[str], flag: str) -> np.ndarray:
    """The numbers of these ids, in order, with a warning for those that have none."""
    numbers = items.indices(ids)
    if unknown := [ids[at] for at in np.flatnonzero(numbers < 0)]:
        warn(f"Skipped {counted(len(unknown), 'unknown item')} in {option(flag)}: {some(unknown)}.")
    return numbers[numbers >= 0]
