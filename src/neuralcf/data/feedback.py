"""The one rule for what counts as a like.

Each event gets a kind from its type, rating, quantity and outcome, and from the user's other events about
the same item. A log's events and a request's are judged here alike, and nothing else reinterprets them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.event_meanings import UNDONE_BY, Meaning
from neuralcf.data.schema import RATING_SCALES, ScaleName, Schema


class Kind(IntEnum):
    """Whether an event counts for its item, against it, or neither way."""

    VOID = -2
    """Nothing: it never took place, or a later event has undone or overruled it."""
    NEGATIVE = -1
    NEUTRAL = 0
    """The user showed interest, as by a view in a shop or a middling rating."""
    POSITIVE = 1


class Outcome(IntEnum):
    """The outcome of a row, from a column of labels or of order statuses."""

    DONE = 0
    SKIPPED = 1
    """The user did not take the item, as with a label of 0."""
    REJECTED = 2
    """The user said no to the item, or sent it back."""
    CANCELLED = 3


FIXED_GRADES = ("untyped", "high rating", "middling rating", "low rating", "rejected")
"""The grades that are not types of event. The types follow them, in the order of `Schema.event_types`."""
NO_GRADE = -1
UNTYPED, _HIGH, _MIDDLING, _LOW, _REJECTED = range(len(FIXED_GRADES))


class Evidence(NamedTuple):
    """Some events' fields, as `Interactions` describes them. A field is None if no event has it."""

    pair: np.ndarray
    """A number that the events of one user and one item share."""
    time: np.ndarray | None = None
    session: np.ndarray | None = None
    event: np.ndarray | None = None
    rating: np.ndarray | None = None
    weight: np.ndarray | None = None
    quantity: np.ndarray | None = None
    outcome: np.ndarray | None = None


class Feedback(NamedTuple):
    """The judgement of some events, with an entry for each in every array."""

    kind: np.ndarray
    grade: np.ndarray
    """An index into `grade_names`, or NO_GRADE for an event that is void."""
    is_seen: np.ndarray
    """Whether the event makes its item one that the user has had, so that it is not offered again."""


def grade_names(schema: Schema) -> tuple[str, ...]:
    """Return the name of each grade. Those of the types of event start with "type "."""
    return (*FIXED_GRADES, *(f"type {name}" for name in schema.event_types))


def grade_kinds(schema: Schema) -> np.ndarray:
    """Return the kind of each of `grade_names`, for an event that nothing overrules."""
    *of_types, untyped = type_kinds(schema)
    return np.array([untyped, Kind.POSITIVE, Kind.NEUTRAL, Kind.NEGATIVE, Kind.NEGATIVE, *of_types], np.int8)


def type_kinds(schema: Schema) -> np.ndarray:
    """Return the kind of each type of event, and last that of an event whose type is empty or unknown."""

    def kind(name: str, meaning: str) -> Kind:
        if name in schema.targets:
            return Kind.POSITIVE
        if name in schema.dislikes:
            return Kind.NEGATIVE
        if schema.all_likes or not schema.event_types:
            return Kind.NEUTRAL if schema.targets else Kind.POSITIVE
        if meaning in ("dislike", "return"):
            return Kind.NEGATIVE
        if meaning in UNDONE_BY:
            return Kind.VOID
        likes = ("purchase", "like", *("cart", "view") * schema.views_are_likes)
        return Kind.POSITIVE if meaning in likes and not schema.targets else Kind.NEUTRAL

    names = (*schema.event_types, "")
    return np.array([kind(name, schema.event_meanings.get(name, "unknown")) for name in names], np.int8)


def default_type(schema: Schema) -> int:
    """Return the type of a request's event that names none: the commonest positive one, or else -1."""
    positive = np.flatnonzero(type_kinds(schema)[:-1] == Kind.POSITIVE)
    return int(positive[0]) if len(positive) else -1


def default_grade(schema: Schema) -> int:
    """Return the grade of a request's event that has no type and no rating."""
    if schema.rating_scale is not None and not schema.all_likes:
        return _HIGH
    return UNTYPED if (index := default_type(schema)) < 0 else len(FIXED_GRADES) + index


def check_within_scale(ratings: np.ndarray, name: ScaleName | None) -> None:
    """Refuse later ratings that do not fit the scale on which a model reads them."""
    if name is None:
        return
    scale = RATING_SCALES[name]
    if len(outside := ratings[(ratings < scale.lowest) | (ratings > scale.highest)]):
        raise NeuralCFError(
            f"The rating {outside[0]:g} is outside the model's scale of {name}. "
            "Convert the ratings to that scale, or train again."
        )


def judge(events: Evidence, schema: Schema) -> Feedback:
    """Return the kind and the grade of each event."""
    types = np.full(len(events.pair), -1, np.int8) if events.event is None else events.event
    kind = np.ones_like(types) if events.event is None else type_kinds(schema)[types]
    grade = np.where(types < 0, np.int8(UNTYPED), types + np.int8(len(FIXED_GRADES)))
    is_rated = np.zeros(len(kind), bool)
    if not schema.all_likes:
        _undo(kind, events, schema)
        _apply_outcomes(kind, grade, events)
        _net_quantities(kind, grade, events, schema)
        is_rated = _apply_scale(kind, grade, events.rating, schema)
    is_seen = (kind == Kind.POSITIVE) | is_rated
    is_below = _apply_min_rating(kind, events.rating, schema)
    _let_the_latest_decide(kind, is_below | ((kind == Kind.NEGATIVE) & (not schema.all_likes)), events)
    if events.weight is not None:
        kind[(events.weight <= 0) & (kind >= Kind.NEUTRAL)] = Kind.VOID
    if not schema.all_likes:
        grade[kind == Kind.VOID] = NO_GRADE
    return Feedback(kind, grade, is_seen)


def has_meaning(types: np.ndarray, schema: Schema, meaning: Meaning) -> np.ndarray:
    """Return a mask of the events whose type has a meaning."""
    return np.array([schema.event_meanings.get(name) == meaning for name in (*schema.event_types, "")])[types]


def _in_order(events: Evidence, rows: np.ndarray, comes_last: np.ndarray) -> np.ndarray:
    """Return the rows in a mask by pair and time, for the pairs that have one of the `comes_last` events.

    Those events follow the others of their instant. With no times, the order is that of the rows.
    """
    chosen = np.flatnonzero(rows & np.isin(events.pair, events.pair[rows & comes_last]))
    time = chosen if events.time is None else events.time[chosen]
    return chosen[np.lexsort((comes_last[chosen], time, events.pair[chosen]))]


def _balances(pairs: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Return each pair's running total of changes, which never falls below 0. A pair's rows are adjacent."""
    group = np.cumsum(np.diff(pairs, prepend=pairs[:1]) != 0)
    totals = np.cumsum(changes, dtype=float)
    totals -= (totals - changes)[np.searchsorted(group, group)]
    # Lowering each later pair by more than any total restarts the running minimum at its first row.
    drop = group * (2 * np.abs(totals).max(initial=0) + 1)
    return totals - np.minimum(np.minimum.accumulate(totals - drop) + drop, 0)


def _undo(kind: np.ndarray, events: Evidence, schema: Schema) -> None:
    """Make void the event that each undoing event, such as a removal from the cart, takes back."""
    for undoing, undone in UNDONE_BY.items():
        if events.event is None or undoing not in schema.event_meanings.values():
            continue
        undoes = has_meaning(events.event, schema, undoing) & (kind == Kind.VOID)
        rows = _in_order(events, undoes | has_meaning(events.event, schema, undone), undoes)[::-1]
        pairs = events.pair[rows]
        # Going back in time, an event is undone if an undoing event is still waiting for one.
        waiting = _balances(pairs, np.where(undoes[rows], 1, -1))
        kind[rows[1:][(waiting[:-1] > 0.5) & (pairs[1:] == pairs[:-1])]] = Kind.VOID


def _apply_outcomes(kind: np.ndarray, grade: np.ndarray, events: Evidence) -> None:
    """Apply labels and statuses. A cancelled row also undoes an earlier export's copy of the same row."""
    if events.outcome is None:
        return
    is_rejected, is_cancelled = events.outcome == Outcome.REJECTED, events.outcome == Outcome.CANCELLED
    kind[is_rejected], grade[is_rejected] = Kind.NEGATIVE, _REJECTED
    kind[is_cancelled | (events.outcome == Outcome.SKIPPED)] = Kind.VOID
    rows = np.flatnonzero(np.isin(events.pair, events.pair[is_cancelled]))
    order = events.time if events.session is None else events.session
    if order is not None and len(rows):
        rows = rows if events.session is None else rows[events.session[rows] >= 0]
        lines = np.unique(np.column_stack([events.pair[rows], order[rows]]), axis=0, return_inverse=True)[1]
        last_cancelled = np.full(len(rows), -1)
        np.maximum.at(last_cancelled, lines[is_cancelled[rows]], rows[is_cancelled[rows]])
        kind[rows[rows < last_cancelled[lines]]] = Kind.VOID


def _net_quantities(kind: np.ndarray, grade: np.ndarray, events: Evidence, schema: Schema) -> None:
    """Net each pair's purchases and returns. A return is negative only if it leaves the user with none."""
    if events.quantity is None:
        return
    is_purchase, is_return = kind == Kind.POSITIVE, np.zeros(len(kind), bool)
    if events.event is not None:
        is_purchase &= has_meaning(events.event, schema, "purchase")
        is_return = (kind == Kind.NEGATIVE) & has_meaning(events.event, schema, "return")
    kind[is_purchase & (events.quantity == 0)] = Kind.VOID
    is_negative = is_purchase & (events.quantity < 0)
    kind[is_negative], grade[is_negative] = Kind.NEGATIVE, _REJECTED
    is_return |= is_negative
    rows = _in_order(events, is_purchase | is_return, is_return)
    amounts = np.abs(events.quantity[rows]) * np.where(is_return[rows], -1, 1)
    kind[rows[is_return[rows] & (_balances(events.pair[rows], amounts) > 1e-3)]] = Kind.VOID


def _apply_scale(
    kind: np.ndarray, grade: np.ndarray, rating: np.ndarray | None, schema: Schema
) -> np.ndarray:
    """Grade the rated events by the log's scale, and return a mask of them."""
    if rating is None:
        return np.zeros(len(kind), bool)
    is_rated = ~np.isnan(rating) & (kind >= Kind.NEUTRAL)
    if schema.rating_scale is None:  # the ratings are counts, of which 0 alone is no like
        kind[is_rated & (rating == 0)] = Kind.VOID
        return is_rated
    scale = RATING_SCALES[schema.rating_scale]
    least_like = np.float32(scale.least_like if schema.min_rating is None else schema.min_rating)
    is_high = rating >= least_like
    is_low = (rating <= np.float32(scale.highest_dislike)) & ~is_high
    of_rating = is_high.astype(np.int8) - is_low
    if schema.targets:  # a high rating does not make a target of another type
        of_rating = np.minimum(of_rating, kind)
    np.copyto(kind, of_rating, where=is_rated)
    np.copyto(grade, _MIDDLING - of_rating, where=is_rated)
    return is_rated


def _apply_min_rating(kind: np.ndarray, rating: np.ndarray | None, schema: Schema) -> np.ndarray:
    """Make void the events that do not reach `min_rating`, and return a mask of those rated below it."""
    if rating is None or schema.min_rating is None:
        return np.zeros(len(kind), bool)
    kind[~(rating >= np.float32(schema.min_rating)) & (kind >= Kind.NEUTRAL)] = Kind.VOID
    return rating < np.float32(schema.min_rating)


def _let_the_latest_decide(kind: np.ndarray, is_against: np.ndarray, events: Evidence) -> None:
    """Where a pair has events for it and against it, make void those on the side that did not come last."""
    if not is_against.any():
        return
    rows = _in_order(events, is_against | (kind >= Kind.NEUTRAL), is_against)
    deciding = rows[is_against[rows] | (kind[rows] == Kind.POSITIVE)]
    latest = deciding[np.searchsorted(events.pair[deciding], events.pair[rows], side="right") - 1]
    kind[rows[is_against[rows] != is_against[latest]]] = Kind.VOID
