"""Events that a model has not learned, and the one place where they are merged with those of its log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
from scipy import sparse

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.event_meanings import Meaning, meaning_of, type_name
from neuralcf.data.feedback import (
    UNTYPED,
    Evidence,
    Feedback,
    Kind,
    Outcome,
    default_grade,
    default_type,
    judge,
)
from neuralcf.data.histories import NO_TIME, NOT_LOGGED, Events, Histories
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import OTHER_EVENT, Schema

NO_TYPE = -2
"""The type of a new event that names none, and so is a like."""
MISSING: dict[str, Any] = {
    "time": np.int64(NO_TIME),
    "event": np.int8(NO_TYPE),
    "rating": np.float32("nan"),
    "weight": np.float32(1),
    "quantity": np.float32(1),
    "outcome": np.int8(Outcome.DONE),
}
"""The details that a new event may have, each with the value that stands for none."""

_MEANINGS: tuple[Meaning, ...] = get_args(Meaning)


def type_index(schema: Schema, spelling: str, meaning: Meaning | None = None) -> int:
    """Return the number of a type of event. One that the log lacks is numbered by its meaning."""
    if (name := type_name(spelling)) in schema.event_types:
        return schema.event_types.index(name)
    return len(schema.event_types) + _MEANINGS.index(meaning or meaning_of(spelling))


@dataclass(frozen=True, eq=False)
class NewEvents:
    """Some events for each row of a query, as they were given. Those with no time are oldest first."""

    starts: np.ndarray
    """Row n's items are `items[starts[n] : starts[n + 1]]`."""
    items: np.ndarray
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """An array like `items` for each of MISSING that some event has. `Interactions` describes them."""

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray]) -> Self:
        """Return plain likes with no times, given each row's items."""
        return cls(np.cumsum([0, *map(len, sequences)]), np.concatenate(sequences).astype(np.int32))

    @classmethod
    def of_log(cls, log: Interactions, rows: np.ndarray, starts: np.ndarray, model: Interactions) -> Self:
        """Return some rows of a later log, in the indices of a model's. Items that it lacks are left out."""
        details = {name: array[rows] for name, array in log.events.items() if name in MISSING}
        if log.event is not None:
            types = [
                type_index(model.schema, name, log.schema.event_meanings.get(name))
                for name in log.schema.event_types
            ]
            details["event"] = np.array([*types, OTHER_EVENT], np.int8)[details["event"]]
        items = log.item[rows]
        if log.items is not model.items:
            items = model.items.indices(log.items.ids)[items]
        return cls(starts, items, details).where(items >= 0)

    @classmethod
    def stacked(cls, parts: Sequence["NewEvents | None"]) -> "NewEvents | None":
        """Join parts of one row each, where None is a row with no events. Return None if all are."""
        given = [part for part in parts if part is not None]
        if not given:
            return None
        names = {name for part in given for name in part.details}
        return cls(
            np.cumsum([0, *(0 if part is None else len(part.items) for part in parts)]),
            np.concatenate([part.items for part in given]),
            {name: np.concatenate([part.detail(name) for part in given]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        lengths = self.lengths[rows]
        return self._take(
            concatenated_ranges(self.starts[:-1][rows], lengths), np.append(0, np.cumsum(lengths))
        )

    def where(self, mask: np.ndarray) -> Self:
        """Return the same rows with only the events that a mask over `items` selects."""
        return self._take(mask, np.append(0, np.cumsum(mask))[self.starts])

    def _take(self, chosen: np.ndarray, starts: np.ndarray) -> Self:
        details = {name: array[chosen] for name, array in self.details.items()}
        return type(self)(starts, self.items[chosen], details)

    def before(self, time: np.ndarray | None) -> Self:
        """Return the same rows without the events that are known to come at or after each row's time."""
        if time is None or "time" not in self.details:
            return self
        limits = time[self.rows]
        is_earlier = (self.details["time"] < limits) | (limits == NO_TIME)
        return self if is_earlier.all() else self.where(is_earlier)

    def followed_by(self, later: "NewEvents") -> Self:
        """Return the same rows, each with the events of another's row after its own."""
        order = np.argsort(np.append(self.rows, later.rows), kind="stable")
        names = {*self.details, *later.details}
        details = {name: np.append(self.detail(name), later.detail(name))[order] for name in names}
        return type(self)(self.starts + later.starts, np.append(self.items, later.items)[order], details)

    def by_time(self) -> Self:
        """Return the same rows, each in order of time."""
        return self._take(np.lexsort((self.detail("time"), self.rows)), self.starts)

    def without_times(self) -> Self:
        """Return the same events, known only by their order."""
        return replace(self, details={name: array for name, array in self.details.items() if name != "time"})

    def detail(self, name: str) -> np.ndarray:
        """Return one of MISSING for every event."""
        return self.details[name] if name in self.details else np.full(len(self.items), MISSING[name])

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each row's number of events."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def rows(self) -> np.ndarray:
        """Each event's row."""
        return np.arange(len(self)).repeat(self.lengths)

    def matrix(self, catalog_size: int) -> sparse.csr_array:
        """Return the rows x items matrix with a 1 for each distinct item of a row."""
        cells = self.rows.astype(np.int32), self.items
        return sparse.csr_array(
            (np.ones(len(self.items), np.float32), cells), (len(self), catalog_size)
        ).sign()


def histories(
    data: Interactions, users: np.ndarray, time: np.ndarray | None, new: NewEvents | None
) -> Histories:
    """Return each row's events before its time: those of its user in the log, merged with its new ones.

    A row whose time is NO_TIME asks just after the log's end, or after its own last event if that is later.
    """
    events, likes, is_known = data.by_user, data.likes_by_user, users >= 0
    first, stop = events.starts[users] * is_known, events.starts[users + 1] * is_known
    logged = Histories(events, first, stop, np.full(len(users), likes.end), data.least_liked)
    if data.time is None:
        time = None
    if time is not None and time.min(initial=events.end) >= events.end:
        logged = Histories(events, first, stop, time, data.least_liked)
    elif time is not None:
        cut = logged.before(np.where(time == NO_TIME, np.iinfo(np.int64).max, time))
        logged = replace(cut, now=np.where(time == NO_TIME, logged.now, time))
    if new is None:
        return logged
    new = new.before(time) if data.has_dates else new.without_times()
    return _merged(data, logged, new, likes.usual_gap)


def _merged(data: Interactions, logged: Histories, new: NewEvents, usual_gap: int) -> Histories:
    """Join the two kinds of event, and judge them together, as one may undo or overrule another."""
    events, (logged_rows, positions) = logged.events, logged.latest()
    log_rows, new_rows = events.log_row[positions], new.rows
    new_times, now = _placed_in_time(logged, new, new_rows, usual_gap)
    rows = np.concatenate([logged_rows, new_rows])
    item = np.concatenate([events.item[positions], new.items])
    time = np.concatenate([events.time[positions], new_times])
    order = np.lexsort((item, time, rows))

    def joined(of_logged: np.ndarray, of_new: Any) -> np.ndarray:
        values = np.empty(len(order), of_logged.dtype)
        values[: len(of_logged)], values[len(of_logged) :] = of_logged, of_new
        return values[order]

    kinds = events.kind[positions]
    if set(new.details) <= {"time"} and kinds.min(initial=0) >= Kind.NEUTRAL:  # likes change no judgement
        grade, is_seen = events.grade[positions], events.is_seen[positions]
        feedback = (
            joined(kinds, Kind.POSITIVE),
            joined(grade, default_grade(data.schema)),
            joined(is_seen, True),
        )
    else:
        pairs, is_new = rows * len(data.items) + item, np.arange(len(rows)) >= len(log_rows)
        evidence = Evidence(pairs, None if data.time is None else time, **_evidence(data, log_rows, new))
        kind, grade, is_seen = _judged(evidence, data.schema, is_new)
        feedback = kind[order], grade[order], is_seen[order]
    starts = np.zeros(len(logged) + 1, np.int64)
    (logged.lengths + new.lengths).cumsum(out=starts[1:])
    merged = Events(
        starts,
        len(data.items),
        item[order],
        time[order],
        *feedback,
        log_row=joined(log_rows, NOT_LOGGED),
        has_time=joined(np.ones(len(log_rows), bool), new.detail("time") != NO_TIME),
        rating=None if data.rating is None else joined(data.rating[log_rows], new.detail("rating")),
        weight=None if data.weight is None else joined(data.weight[log_rows], new.detail("weight")),
    )
    return Histories(merged, starts[:-1], starts[1:], now, data.least_liked)


def _placed_in_time(
    logged: Histories, new: NewEvents, rows: np.ndarray, usual_gap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a time for each new event, and the time at which each row asks, which is after them all.

    Events with no time are a row's latest. They come one after another, from the usual gap between two
    events before the row asks.
    """
    times, last = new.detail("time"), logged.of_last(logged.events.time, NO_TIME)
    np.maximum.at(last, rows, times)
    start, has_no_time = np.maximum(logged.now - usual_gap, last), times == NO_TIME
    if not has_no_time.any():
        return times, np.maximum(logged.now, last + 1)
    counts = np.append(0, np.cumsum(has_no_time))
    placed = np.where(has_no_time, start[rows] + counts[1:] - counts[new.starts[rows]], times)
    after_them = start + counts[new.starts[1:]] - counts[new.starts[:-1]] + 1
    return placed, np.where(new.lengths > 0, np.maximum(logged.now, after_them), logged.now)


def _evidence(data: Interactions, log_rows: np.ndarray, new: NewEvents) -> dict[str, Any]:
    """Return each detail but the time, for some rows of the log and then for the new events."""
    evidence = {}
    for name, missing in MISSING.items():
        logged = getattr(data, name)
        if name != "time" and (logged is not None or name in new.details):
            of_log = np.full(len(log_rows), missing) if logged is None else logged[log_rows]
            of_new = new.detail(name)
            if name == "rating" and data.schema.min_rating is not None:
                of_new = np.where(np.isnan(of_new), np.float32(data.schema.min_rating), of_new)
            evidence[name] = np.concatenate([of_log, of_new])
    if data.session is not None and "outcome" in evidence:
        evidence["session"] = np.concatenate([data.session[log_rows], np.full(len(new.items), -1, np.int32)])
    return evidence


def _judged(evidence: Evidence, schema: Schema, is_new: np.ndarray) -> Feedback:
    """Judge events by the log's rule. A new like that has none of the log's grades gets its usual one."""
    has_no_grade, full_schema = np.ones(len(is_new), bool), schema
    if (given := evidence.event) is not None:
        usual_type = default_type(schema)
        if usual_type < 0:
            usual_type = len(schema.event_types) + _MEANINGS.index("like")
        types = np.where(given == NO_TYPE, np.int8(usual_type), given)
        is_foreign = types >= len(schema.event_types)
        has_no_grade, evidence = is_foreign | (given == NO_TYPE), evidence._replace(event=types)
        full_schema = _with_meanings(schema) if is_foreign.any() else schema
    feedback = judge(evidence, full_schema)
    if evidence.rating is not None and not schema.all_likes:
        has_no_grade &= np.isnan(evidence.rating)
    has_no_grade &= feedback.kind == Kind.POSITIVE
    feedback.grade[has_no_grade] = np.where(is_new[has_no_grade], default_grade(schema), UNTYPED)
    return feedback


def kinds_alone(data: Interactions, details: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the kind that each of some new events has by itself, whatever else its user has done."""
    count = len(details["time"])
    if len(details) == 1:
        return np.full(count, Kind.POSITIVE, np.int8)
    events = NewEvents(np.array([0, count]), np.arange(count, dtype=np.int32), details)
    evidence = _evidence(data, np.empty(0, int), events)
    return _judged(Evidence(events.items, **evidence), data.schema, np.ones(count, bool)).kind


def kinds_together(data: Interactions, log_rows: np.ndarray, new: NewEvents, pairs: np.ndarray) -> np.ndarray:
    """Return the kinds of some rows of the log and then of some new events, which may undo or overrule them.

    `pairs` has, for all of them, a number that the events of one user and one item share.
    """
    time = None if data.time is None else np.append(data.time[log_rows], new.detail("time"))
    evidence = Evidence(pairs, time, **_evidence(data, log_rows, new))
    return _judged(evidence, data.schema, np.arange(len(pairs)) >= len(log_rows)).kind


def kinds_by_schema(schema: Schema, details: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the same as `kinds_alone`, for a caller who has a log's schema and not the log."""
    pairs = np.arange(len(details["time"]))
    return _judged(Evidence(pairs, **details), schema, np.ones(len(pairs), bool)).kind


def _with_meanings(schema: Schema) -> Schema:
    """Return the schema with one more type of event for each meaning, as `type_index` numbers them."""
    more = {f" {meaning}": meaning for meaning in _MEANINGS}  # no real name starts with a space
    changes = {
        "event_types": (*schema.event_types, *more),
        "event_meanings": schema.event_meanings | more,
        "dislikes": (*schema.dislikes, " dislike", " return"),
    }
    return schema.model_copy(update=changes)
