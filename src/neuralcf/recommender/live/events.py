"""Events as a caller gives them, checked and turned into columns."""

import math
import sys
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import repeat
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, cast
from zoneinfo import ZoneInfo

import numpy as np

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.data.doubtful_ids import placeholders
from neuralcf.data.feedback import Outcome
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import MISSING, NO_TYPE, NewEvents, type_index
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import GUEST_PREFIX, as_id
from neuralcf.recommender.history import parsed_rating

_IDS = ("item", "user", "session", "id")
_FIELDS = (*_IDS, "time", "event", "rating", "quantity", "weight", "context", "list_id")
_COLUMNS = ("item", "user", "session", "time", "event", "rating", "quantity", "weight")
_MAY_BE_NAN = float, np.floating, datetime, np.datetime64
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LAST_UNIX_SECOND = 10**11


class BadEvent(NeuralCFError):
    """An event cannot be recorded. `place` is its position in the batch, from 0, and `field` is at fault."""

    def __init__(self, place: int, field: str, problem: str) -> None:
        super().__init__(f"Bad {field} in event {place}: {problem}")
        self.place, self.field, self.problem = place, field, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.place, self.field, self.problem)


class EventBatch(NamedTuple):
    """Checked events in the caller's ids. Each has an item and a time, and a user or a session or both."""

    items: list[str]
    users: list[str | None]
    sessions: list[str | None]
    ids: list[str | None]
    """The ids by which a retry is known."""
    details: dict[str, np.ndarray]
    """As in `NewEvents`."""

    def take(self, rows: np.ndarray) -> "EventBatch":
        """Return the events at some positions."""
        columns: list[Any] = [[column[row] for row in rows.tolist()] for column in self[:4]]
        return EventBatch._make([*columns, {name: values[rows] for name, values in self.details.items()}])


def event_batch(given: Any, model: Interactions) -> EventBatch:
    """Check events for the model of a log.

    They are mappings, a table with the log's columns, or a file of one.
    """
    if (columns := event_columns(given, model.schema)) is not None:
        return batch_of_columns(columns, model.schema)
    from neuralcf.io.read import read_for_model

    return log_batch(read_for_model(given, model.schema), model)


def event_columns(given: Any, schema: Schema) -> dict[str, list[Any]] | None:
    """Return the caller's values by field, or None for a source that must be read as a log."""
    if isinstance(given, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        order_col = schema.time_col if schema.is_order else None
        if {schema.label_col, schema.status_col, order_col}.isdisjoint(cast(Any, given).columns):
            return _table_columns(given, schema)
    elif not isinstance(given, str | Path | Interactions) and isinstance(given, Iterable):
        return _mapping_columns([given] if isinstance(given, Mapping) else list(given), schema)
    return None


def _mapping_columns(events: list[Any], schema: Schema) -> dict[str, list[Any]]:
    """Find each field's values under its own name, or under the model's name for its column."""
    fields = {getattr(schema, f"{field}_col"): field for field in reversed(_COLUMNS)} | dict(
        zip(_FIELDS, _FIELDS, strict=True)
    )
    names: set[str] = set()
    for place, event in enumerate(events):
        if not isinstance(event, Mapping):
            raise BadEvent(place, "form", 'give a mapping, such as {"user": "u1", "item": "i1"}.')
        if not event.keys() <= names:
            if unknown := [name for name in event if name is None or name not in fields]:
                raise BadEvent(place, "field", f"{some(unknown)} is none of {', '.join(_FIELDS)}.")
            names |= event.keys()
    columns: dict[str, list[Any]] = {"item": [None] * len(events)}
    for name in sorted(names, key=lambda name: name in _FIELDS):
        values = (event.get(name) for event in events)
        pairs = zip(values, columns.get(fields[name], repeat(None)), strict=False)
        columns[fields[name]] = [other if _is_missing(value) else value for value, other in pairs]
    return columns


def _is_missing(value: Any) -> bool:
    """Return whether a value is None, or the NaN or NaT that stands for an empty cell of a table."""
    return value is None or (isinstance(value, _MAY_BE_NAN) and value != value)


def _table_columns(table: Any, schema: Schema) -> dict[str, list[Any]]:
    """Find each field's column by the model's name for it, or else by the field's own, in any letter case."""
    by_name, columns = {str(name).strip().casefold(): name for name in table.columns}, {}
    for field in _COLUMNS:
        own = getattr(schema, f"{field}_col")
        if own is None and (field in schema.ignored_roles or field not in ("session", "time", "event")):
            continue
        if names := [by_name[name] for name in (str(own).casefold(), field) if name in by_name]:
            cells = table[names[0]]
            columns[field] = cells.astype(object).where(cells.notna(), None).tolist()
    if "item" not in columns or not {"user", "session"} & set(columns):
        raise NeuralCFError(
            f"A table of events needs the columns {schema.user_col!r} and {schema.item_col!r}. "
            f"This one has {some(table.columns, 10)}."
        )
    if schema.event_col is not None and "event" not in columns:
        raise NeuralCFError(
            f"The model has types of event, and this table lacks their column, {schema.event_col!r}. "
            "Add it, or every row would count as a like."
        )
    return columns


def batch_of_columns(columns: dict[str, list[Any]], schema: Schema) -> EventBatch:
    """Check the values that `event_columns` returned."""
    count = len(columns["item"])
    items, users, sessions, ids = (_ids(name, columns.get(name), count, schema) for name in _IDS)
    for place, (item, user, session) in enumerate(zip(items, users, sessions, strict=True)):
        if item is None:
            raise BadEvent(place, "item", "every event needs one, and a placeholder such as NULL is none.")
        if user is None and session is None:
            raise BadEvent(place, "user", "give the user, or for a guest the session, or both.")
    parsers = {
        "time": lambda value: _time(value, schema),
        "event": lambda value: type_index(schema, str(value)) if str(value).strip() else NO_TYPE,
        "rating": lambda value: parsed_rating(_number(value) if isinstance(value, Real) else value, schema),
        "quantity": _number,
        "weight": _number,
    }
    details = {"time": np.full(count, MISSING["time"])}
    details |= {
        name: _parsed(name, columns[name], parse) for name, parse in parsers.items() if name in columns
    }
    np.copyto(details["time"], _arrival_times(count), where=details["time"] == MISSING["time"])
    return EventBatch(items, users, sessions, ids, with_outcomes(details, schema))


def with_outcomes(details: dict[str, np.ndarray], schema: Schema) -> dict[str, np.ndarray]:
    """Return some events' details. If the model has no weights, a weight of 0 is read as a label of 0."""
    if schema.weight_col is not None or "weight" not in details:
        return details
    outcomes = np.where(details["weight"] <= 0, Outcome.SKIPPED, Outcome.DONE)
    return details | {"outcome": outcomes.astype(np.int8)}


def _arrival_times(count: int) -> np.ndarray:
    """Return times for events that have none: now, a microsecond apart, so that they keep their order."""
    return time.time_ns() // 1000 + np.arange(count)


def _ids(field: str, values: list[Any] | None, count: int, schema: Schema) -> list[Any]:
    """Return each event's id in one field, or None if it is missing or a placeholder."""
    ids: list[str | None] = []
    for place, value in enumerate(values or ()):
        if not (value is None or isinstance(value, str | bytes | Real)) or isinstance(value, bool):
            raise BadEvent(place, field, f"give text or a whole number, not {str(value)[:40]!r}.")
        try:
            ids.append(None if value is None else as_id(value) or None)
        except NeuralCFError as error:
            raise BadEvent(place, field, str(error)) from None
    given = [id_ for id_ in ids if id_ is not None]
    guests = schema.guest_ids if field == "user" else ()
    if given and (nobody := {*placeholders(given, schema.kept_ids), *guests}):
        return [None if id_ in nobody else id_ for id_ in ids]
    return ids or [None] * count


def _parsed(field: str, values: list[Any], parse: Any) -> np.ndarray:
    """Parse each distinct value of a field once."""
    known: dict[Any, Any] = {None: MISSING[field]}
    for place, value in enumerate(values):
        try:
            if value not in known:
                known[value] = parse(value)
        except TypeError:
            raise BadEvent(place, field, f"give text or a number, not {str(value)[:40]!r}.") from None
        except NeuralCFError as error:
            raise BadEvent(place, field, str(error)) from None
    return np.array([known[value] for value in values], MISSING[field].dtype)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(cast(float, value)) < 1e30:
        raise NeuralCFError(f"give a number, not {str(value)[:40]!r}.")
    return float(value)


def _time(value: Any, schema: Schema) -> int:
    """Return a time in microseconds since 1970.

    ISO 8601 and Unix seconds are read here, and the rest as in a log.
    """
    if schema.is_order:  # positions in one user's sequence cannot be compared with others, so arrival decides
        return int(MISSING["time"])
    if (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and 0 <= cast(float, value) < _LAST_UNIX_SECOND
    ):
        return math.floor(float(value) * 1e6 + 0.5)
    if isinstance(value, str) and value[4:5] == "-" and value[:4].isdigit():
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            value = value.strip()
    if isinstance(value, datetime):
        zoned = value if value.tzinfo else value.replace(tzinfo=ZoneInfo(schema.timezone))
        return (zoned - _EPOCH) // _MICROSECOND
    from neuralcf.io.parse.times import parse_time

    try:
        return parse_time(value, schema.time_format, schema.timezone)
    except NeuralCFError:
        raise NeuralCFError(
            f"write {str(value)[:40]!r} in ISO 8601, such as 2024-03-09T20:00:00Z, or in Unix seconds."
        ) from None


def log_batch(log: Interactions, model: Interactions) -> EventBatch:
    """Return the events of a log that was read for the model."""
    own_items = model.with_catalog(model.catalog.extended(log.catalog))
    details = dict(NewEvents.of_log(log, np.arange(len(log)), np.array([0, len(log)]), own_items).details)
    if not log.has_dates:
        order = np.arange(len(log)) if log.time is None else np.argsort(np.argsort(log.time, kind="stable"))
        details["time"] = _arrival_times(len(log))[order]
    owners = log.users.ids[log.user].tolist()
    users = [None if owner.startswith(GUEST_PREFIX) else owner for owner in owners]
    sessions = [
        owner.removeprefix(GUEST_PREFIX) if user is None else None
        for owner, user in zip(owners, users, strict=True)
    ]
    if log.sessions is not None and log.session is not None:
        named = np.append(log.sessions.ids, np.array([None]))[log.session].tolist()
        sessions = [session or other for session, other in zip(sessions, named, strict=True)]
    return EventBatch(log.items.ids[log.item].tolist(), users, sessions, [None] * len(log), details)
