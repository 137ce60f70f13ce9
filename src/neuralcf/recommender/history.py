"""A request's history: items in order, each of which may have a time, a type of event and a rating.

A history's events are merged with the user's logged events, and read by the same rules.

- An entry with a time is put in order among the logged events, and is left out if it is not before `at`. A
  model whose log had no dates ignores the time.
- Entries with no time are the latest events. They come one after another, and have only just happened.
- Entries with the same time are a basket, so their order changes nothing.
- For `blend`, `context-ncf` and `sasrec`, an item that is given again is a repeat, unless the copies have the
  same time. Other models count the item once, unless the log has weights. Each entry then weighs 1.
- An entry with no type and no rating is a like. An unknown type is an error, and so is a rating for a model
  whose log had none.
- An unknown item is skipped with a warning. If no known item is left, a cold user gets popular items, and a
  known user gets their usual list.
- A model of ratings learns from a history which items were taken, but not how they were rated.

Each family of models turns a history into scores in its own way:

- The scores of `itemknn`, `itemrank`, `ease`, `graph-filter` and `fism` are a function of the history
  already. A trained user's items give that user's scores, unless the log has weights.
- `ials` and `eals` solve the user's least-squares problem, with the item vectors held fixed.
- `context-ncf` and `sasrec` read the history in order, as they did in training.
- The graph models and `svdpp` compute the part of the user's vector that comes from the items, and fit the
  rest by fold-in. The other networks, and `gcmc` for ratings, fit the whole vector by fold-in. A known user
  keeps their own vector, moved as far as the new events would move a cold user with the same past.
- `popular` and `trending` only leave the history's items out.
"""

import sys
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, some, unknown_name, warn
from neuralcf.core.spelling import option
from neuralcf.data.doubtful_ids import refuse_respelt
from neuralcf.data.event_meanings import meaning_of, type_name
from neuralcf.data.feedback import check_within_scale
from neuralcf.data.histories import NO_TIME
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NO_TYPE, NewEvents, type_index
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary, as_ids
from neuralcf.io.parse.request_time import parse_moment

_KEYS = ("item", "event", "time", "rating")
NO_ITEMS = np.empty(0, np.int32)


def _is_table(given: Any) -> bool:
    """Return whether a value is a pandas table. None can exist unless pandas has been imported."""
    return isinstance(given, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def item_indices(items: Vocabulary, given: Any, name: str) -> np.ndarray:
    """Return the index of each id in one field of a request, or UNKNOWN with a warning."""
    if _is_table(given):
        pointer = f" For a table of users and items, use {option('exclude_pairs')}." * (name == "exclude")
        raise NeuralCFError(
            f"Give {option(name)} item ids, such as one column of the table, and not the whole "
            f"table.{pointer}"
        )
    ids = as_ids(given)
    indices = items.indices(ids)
    if UNKNOWN in indices.tolist():
        unknown = list(dict.fromkeys(ids[position] for position in np.flatnonzero(indices == UNKNOWN)))
        if name == "exclude":  # the item that was meant would be listed
            refuse_respelt(unknown, items, "item")
        warn(f"Skipped {counted(len(unknown), 'unknown item')} in {option(name)}: {some(unknown)}.")
    return indices


def known_items(items: Vocabulary, given: Any, name: str) -> np.ndarray:
    """Return the indices of the ids in one field of a request, in order, and warn of those that have none."""
    if given is None or (isinstance(given, tuple) and not given):
        return NO_ITEMS
    indices = item_indices(items, given, name)
    return indices[indices != UNKNOWN]


def resolve_history(data: Interactions, catalog: Vocabulary, given: Any) -> NewEvents | None:
    """Translate a history into one row of new events, or None if the model knows none of its items."""
    if isinstance(given, list | tuple) and set(map(type, given)) <= {str, int}:  # the usual case is quick
        items = known_items(catalog, given, "history")
        return NewEvents(np.array([0, len(items)]), items) if len(items) else None
    entries, schema = _as_entries(given), data.schema
    items = item_indices(catalog, [entry["item"] for entry in entries], "history")
    details = {}
    if any(entry.get("time") is not None for entry in entries):
        details["time"] = _times(entries, schema)
    if any(entry.get("event") is not None for entry in entries):
        details["event"] = np.array([_type(entry.get("event"), schema) for entry in entries], np.int8)
    if any(entry.get("rating") is not None for entry in entries):
        details["rating"] = np.array(
            [parsed_rating(entry.get("rating"), schema) for entry in entries], np.float32
        )
    events = NewEvents(np.array([0, len(items)]), items, details)
    if (times := details.get("time")) is not None and not data.has_dates:  # the times still give the order
        order = np.argsort(np.where(times == NO_TIME, np.iinfo(np.int64).max, times), kind="stable")
        events = NewEvents(events.starts, items[order], {name: one[order] for name, one in details.items()})
    if UNKNOWN in items:
        events = events.where(events.items != UNKNOWN)
    return events if len(events.items) else None


def _as_entries(given: Any) -> list[Mapping[str, Any]]:
    """Return a mapping with an `item` for each event. A table has a row for each."""
    if _is_table(given):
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


def _type(given: Any, schema: Schema) -> int:
    """Return an event's type index. A type that the log lacks must have a well-known name, such as view."""
    if given is None:
        return NO_TYPE
    name = type_name(given)
    if name not in schema.event_types and meaning_of(str(given)) == "unknown":
        raise unknown_name("type of event", name[:60], schema.event_types or ("view", "purchase", "like"))
    return type_index(schema, str(given))


def parsed_rating(given: Any, schema: Schema) -> float:
    """Return an event's rating, or NaN for none."""
    if given is None or given == schema.unrated_code:
        return np.nan
    if isinstance(given, bool) or not isinstance(given, Real):
        raise NeuralCFError(f"A rating must be a number, not {given!r}.")
    if schema.rating_col is None:
        raise NeuralCFError(
            "This model learned no ratings, so it cannot tell a high one from a low one. "
            "Give the event as like or dislike instead."
        )
    check_within_scale(np.array([given]), schema.rating_scale)
    return float(given)


def _times(entries: list[Mapping[str, Any]], schema: Schema) -> np.ndarray:
    """Return each event's time. An event with no time is placed just after the events before it.

    Untimed events at the end of the list keep NO_TIME, which makes them the latest.
    """
    parsed = [
        None if (time := entry.get("time")) is None else parse_moment(time, schema).time for entry in entries
    ]
    times = np.array([NO_TIME if time is None else time for time in parsed], np.int64)
    if len(dated := np.flatnonzero(times != NO_TIME)):
        places = np.arange(dated[-1])
        earliest = times[dated].min() - len(times)
        estimates = np.maximum(np.maximum.accumulate(times[places]), earliest) + 1 + places
        times[places] = np.where(times[places] == NO_TIME, estimates, times[places])
    return times
