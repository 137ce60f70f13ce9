"""Match events with the lists that led to them."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from neuralcf.store.rows import ARMS, ServedList, StoredEvent
from neuralcf.store.served import DAY, ServedLists, cell_of, short_hash
from neuralcf.store.tables import credited, deletions, events, head, lists

WINDOW = DAY
"""How long after a list an event that names none may belong to it."""
SHOWN_FOR = 7 * DAY
"""How far back `avoid_shown` looks."""
_MOST_SHOWN_LISTS = 100
_EVENTS_AT_ONCE = 5000
_SECOND = 1_000_000
_EVENT_FIELDS = len(StoredEvent._fields)


class Credit(NamedTuple):
    """An event that belongs to a list: a row of the table `credited`."""

    position: int
    cell: int
    visitor: int
    list: int
    feedback: str


def find_credits(served: ServedLists, after: int, until: int) -> tuple[list[Credit], int]:
    """Return the credits of the next events between two positions, and the position that they reach."""
    wanted = sa.select(events).where(events.c.position > after, events.c.position <= until)
    with served.database.reading() as connection:
        if connection.scalar(sa.select(lists.c.id).limit(1)) is None:
            return [], until
        rows = connection.execute(wanted.order_by(events.c.position).limit(_EVENTS_AT_ONCE)).all()
        given = [StoredEvent._make(row[1 : 1 + _EVENT_FIELDS]) for row in rows]
        is_named = served.database.is_among(
            lists.c.id, list({event.list_id for event in given if event.list_id})
        )
        named = {one.id: one for one in _lists(connection, sa.select(lists).where(is_named))}
        showings = _Showings(served, connection, [event for event in given if event.list_id not in named])
    found = (
        _credit(served, row[0], event, named.get(event.list_id or "") or showings.latest(event))
        for row, event in zip(rows, given, strict=True)
    )
    return list(filter(None, found)), rows[-1][0] if len(rows) == _EVENTS_AT_ONCE else until


def settle(served: ServedLists, until: int) -> bool:
    """Write the next credits up to a position, whose lists are all written. Return whether more remain."""
    with served.database.reading() as connection:
        after, position = connection.execute(sa.select(head.c.credited_to, head.c.position)).one()
    if after >= until:
        return False
    found, reached = find_credits(served, after, until)
    deleted_since = sa.select(deletions.c.position).where(deletions.c.position > position).limit(1)
    with served.locked() as (connection, credited_to):
        if credited_to == after and connection.scalar(deleted_since) is None:
            connection.execute(served.database.insertion(credited), {"rows": to_json(found).decode()})
            connection.execute(head.update().values(credited_to=reached))
    return reached < until


def times_shown(
    served: ServedLists, user: str | None, session: str | None, now: int, unwritten: Iterable[ServedList]
) -> Counter[str]:
    """Count how often a visitor's latest lists have held each item, since their last event about it."""

    def theirs(table: sa.Table) -> sa.ColumnElement[bool]:
        conditions = [] if user is None else [table.c.user_id == user]
        if session is not None:
            conditions.append((table.c.session == session) & (table.c.user_id.is_(None) | (user is None)))
        return sa.or_(sa.false(), *conditions)

    latest = (
        sa.select(lists).where(theirs(lists), lists.c.time > now - SHOWN_FOR).order_by(lists.c.time.desc())
    )
    taken = sa.select(events.c.item, sa.func.max(events.c.time)).where(
        theirs(events), events.c.time > now - SHOWN_FOR
    )
    found = {one.id: one for one in unwritten if _is_for(one, user, session)}
    with served.database.reading() as connection:
        found |= {one.id: one for one in _lists(connection, latest.limit(_MOST_SHOWN_LISTS))}
        taken_at = dict(connection.execute(taken.group_by(events.c.item)).all())
    return Counter(
        item for one in found.values() for item in one.items if one.time > _latest_time(taken_at.get(item, 0))
    )


class _Showings:
    """The lists that showed the items of some events to their visitors, within the window."""

    def __init__(self, served: ServedLists, connection: sa.Connection, given: Sequence[StoredEvent]) -> None:
        self._lists: dict[tuple[str, str | None, str], list[ServedList]] = defaultdict(list)
        if not given:
            return
        first, last = (
            min(event.time for event in given) - WINDOW,
            max(event.time for event in given) + _SECOND,
        )
        for name, column in (("user", lists.c.user_id), ("session", lists.c.session)):
            items = defaultdict(set)
            for event in given:
                items[getattr(event, name)].add(event.item)
            theirs = served.database.is_among(column, list(filter(None, items)))
            query = sa.select(lists).where(theirs, lists.c.time.between(first, last)).order_by(lists.c.time)
            for one in _lists(connection, query):
                for item in items[owner := getattr(one, name)].intersection(one.items):
                    self._lists[name, owner, item].append(one)

    def latest(self, event: StoredEvent) -> ServedList | None:
        """Return the last list that showed an event's item to its visitor before the event."""
        found = []
        for key in (("user", event.user, event.item), ("session", event.session, event.item)):
            own = self._lists.get(key, [])
            if place := bisect_right(own, _latest_time(event.time), key=lambda one: one.time):
                found.append(own[place - 1])
        recent = [
            one
            for one in found
            if one.time >= event.time - WINDOW and _is_for(one, event.user, event.session)
        ]
        return max(recent, key=lambda one: one.time, default=None)


def _is_for(served: ServedList, user: str | None, session: str | None) -> bool:
    """Return whether a list was a visitor's. Two users who share a session do not share lists."""
    if served.user is not None and user is not None:
        return served.user == user
    return session is not None and served.session == session


def _latest_time(time: int) -> int:
    """Return the latest that an event can have happened. A time in whole seconds may have been cut short."""
    return time if time % _SECOND else time + _SECOND


def _lists(connection: sa.Connection, query: sa.Executable) -> Iterable[ServedList]:
    return (ServedList._make((*row[:-2], from_json(row[-2]), row[-1])) for row in connection.execute(query))


def _credit(served: ServedLists, position: int, event: StoredEvent, one: ServedList | None) -> Credit | None:
    """Return an event's credit. It has none with no list, or in an interleaving if no arm picked its item."""
    if one is None:
        return None
    arm = one.arm
    if one.picked_by is not None:
        if (mark := dict(zip(one.items, one.picked_by, strict=True)).get(event.item, "-")) == "-":
            return None
        arm = ARMS[int(mark)]
    signs = [None if value is None else (value > 0) - (value < 0) for value in (event.quantity, event.weight)]
    cell, feedback = (
        cell_of(one.time // DAY, one.placement, one.trial, arm),
        [event.event, event.rating, *signs],
    )
    return Credit(position, cell, served.visitor(one.owner), short_hash(one.id), json.dumps(feedback))
