"""A request's history: items in order, each of which may have a time, a type of event and a rating."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted, some, unknown_name, warn
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.event_meanings import meanings_of, type_name
from neuralcf.data.feedback import Evidence, Feedback, Kind, check_within_scale, default_type, judge
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import NO_TIME, Histories
from neuralcf.data.schema import MOST_EVENT_TYPES, Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids

_KEYS = ("item", "event", "time", "rating")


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
        if name == "exclude":  # the item that was meant would be listed
            refuse_respelt(unknown, items, "item")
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
    times, order = _times(entries, schema), np.flatnonzero(items != UNKNOWN)
    if times is not None:  # an event with no time stays straight after the one before it
        order = order if at is None else order[times[order] < at]
        keys = np.maximum.accumulate(times) if NO_TIME in times else times
        order = order[np.argsort(keys[order], kind="stable")]
    items = items[order]
    feedback = _feedback([entries[position] for position in order], items, schema)
    disliked = items[:0] if feedback is None else items[feedback.kind == Kind.NEGATIVE]
    times = None if times is None else times[order]
    history = Histories(np.array([0, len(order)]), items, len(data.items), feedback, times)
    return ResolvedHistory(history if len(order) else None, disliked)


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
                f"An event of {option('history')} has an item, and may have a time, an event and a rating. "
                f"This one has {some(entry, 6) or 'nothing'}."
            )
    return entries


def _feedback(entries: list[Mapping[str, Any]], items: np.ndarray, schema: Schema) -> Feedback | None:
    """Judge some events by the model's rule. None if none has a type or a rating, as all are then likes."""
    if all(entry.get("event") is None and entry.get("rating") is None for entry in entries):
        return None
    names = [None if entry.get("event") is None else type_name(entry["event"]) for entry in entries]
    schema = _with_types(schema, [str(entry["event"]) for entry in entries if entry.get("event") is not None])
    default = default_type(schema)
    types = [default if name is None else schema.event_types.index(name) for name in names]
    ratings = np.array([_rating(entry.get("rating"), schema) for entry in entries], np.float32)
    if schema.min_rating is not None:
        ratings[np.isnan(ratings)] = schema.min_rating
    return judge(Evidence(items, event=np.array(types, np.int8), rating=ratings), schema)


def _with_types(schema: Schema, spellings: list[str]) -> Schema:
    """Return the schema with the well-known types among these that its log lacked. Refuse any other."""
    new = meanings_of({text: None for text in spellings if type_name(text) not in schema.event_types})
    for name, meaning in new.items():
        if meaning == "unknown":
            raise unknown_name("type of event", name[:60], schema.event_types or ("view", "purchase", "like"))
    if not new:
        return schema
    new = new if schema.event_types else meanings_of(["like"]) | new
    meanings = schema.event_meanings | new
    types = (*schema.event_types, *new)
    if len(types) > 2 * MOST_EVENT_TYPES:
        raise NeuralCFError(
            f"A history may have {MOST_EVENT_TYPES} types of event that the model does not know."
        )
    dislikes = (*schema.dislikes, *(name for name in new if meanings[name] in ("dislike", "return")))
    return schema.model_copy(update={"event_types": types, "event_meanings": meanings, "dislikes": dislikes})


def _rating(given: Any, schema: Schema) -> float:
    """Return an event's rating, or NaN for none."""
    if given is None or given == schema.unrated_code:
        return np.nan
    if isinstance(given, bool) or not isinstance(given, Real):
        raise NeuralCFError(f"A rating in {option('history')} must be a number, not {given!r}.")
    if schema.rating_col is None:
        raise NeuralCFError(
            "This model learned no ratings, so it cannot tell a high one from a low one. "
            "Give the event as like or dislike instead."
        )
    check_within_scale(np.array([given]), schema.rating_scale)
    return float(given)


def _times(entries: list[Mapping[str, Any]], schema: Schema) -> np.ndarray | None:
    if all(entry.get("time") is None for entry in entries):
        return None
    from neuralcf.io.parse.moments import parse_moment

    times = [
        None if (time := entry.get("time")) is None else parse_moment(time, schema).time for entry in entries
    ]
    return np.array([NO_TIME if time is None else time for time in times], np.int64)
