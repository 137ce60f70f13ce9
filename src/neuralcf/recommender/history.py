"""A request's history: items in order, each with a type of event and a time where they are given."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted, some, warn
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME, Histories
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids

_KEYS = ("item", "event", "time")


class ResolvedHistory(NamedTuple):
    events: Histories | None
    """One row, or None if no usable event is left."""
    disliked: np.ndarray


def item_indices(items: Vocabulary, given: Any, name: str) -> np.ndarray:
    """Return the index of each id in one field of a request, or UNKNOWN with a warning."""
    if isinstance(given, pd.DataFrame):
        pointer = f" For a table of users and items, use {option('exclude_pairs')}." * (name == "exclude")
        raise NeuralCFError(f"Give {option(name)} item ids, such as one column of the table.{pointer}")
    ids = as_ids(given)
    indices = items.indices(ids)
    if unknown := list(dict.fromkeys(ids[position] for position in np.flatnonzero(indices == UNKNOWN))):
        warn(f"Skipped {counted(len(unknown), 'unknown item')} in {option(name)}: {some(unknown)}.")
    return indices


def known_items(items: Vocabulary, given: Any, name: str) -> np.ndarray:
    """Return the indices of the ids in one field of a request, in order, and warn of those that have none."""
    if given is None or (isinstance(given, tuple) and not given):
        return np.empty(0, np.int32)
    indices = item_indices(items, given, name)
    return indices[indices != UNKNOWN]


def resolve_history(data: Interactions, given: Any, at: int | None) -> ResolvedHistory:
    """Translate a history. Events with times are put in order, and any from `at` on are left out."""
    entries, schema = _as_entries(given), data.schema
    items = item_indices(data.items, [entry["item"] for entry in entries], "history")
    events, times = _event_types(entries, schema), _times(entries, schema)
    is_usable, is_dislike = items != UNKNOWN, np.zeros(len(items), bool)
    if times is not None and at is not None:
        is_usable &= times < at
    if events is not None:
        is_dislike = np.array(schema.types_where(schema.dislikes.__contains__))[events]
    disliked = items[is_usable & is_dislike]
    if not schema.learns_from_all:
        is_usable &= ~is_dislike
    order = np.flatnonzero(is_usable)
    if not len(order) or is_dislike[order].all():
        return ResolvedHistory(None, disliked)
    if times is not None:  # an event with no time stays straight after the one before it
        order = order[
            np.argsort(
                np.maximum.accumulate(times)[order] if NO_TIME in times else times[order], kind="stable"
            )
        ]
    details = (None if detail is None else detail[order] for detail in (events, times))
    return ResolvedHistory(
        Histories(np.array([0, len(order)]), items[order], len(data.items), *details), disliked
    )


def _as_entries(given: Any) -> list[Mapping[str, Any]]:
    """Return a mapping with an `item` for each event. A table has a row for each."""
    if isinstance(given, pd.DataFrame):
        given = given.astype(object).where(given.notna(), None).to_dict("records")
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    entries = [
        entry if isinstance(entry, Mapping) else {"item": entry} for entry in (given if is_many else [given])
    ]
    for entry in entries:
        if "item" not in entry or not set(entry) <= set(_KEYS):
            raise NeuralCFError(
                f"An event of {option('history')} has an item, and may have an event and a time. "
                f"This one has {some(entry, 6) or 'nothing'}."
            )
    return entries


def _event_types(entries: list[Mapping[str, Any]], schema: Schema) -> np.ndarray | None:
    if all(entry.get("event") is None for entry in entries):
        return None
    from neuralcf.io.event_types import event_index  # the parsers are slow to import

    return np.array([event_index(entry.get("event"), schema) for entry in entries], np.int8)


def _times(entries: list[Mapping[str, Any]], schema: Schema) -> np.ndarray | None:
    if all(entry.get("time") is None for entry in entries):
        return None
    from neuralcf.io.parse.moments import parse_moment

    times = [
        None if (time := entry.get("time")) is None else parse_moment(time, schema).time for entry in entries
    ]
    return np.array([NO_TIME if time is None else time for time in times], np.int64)
