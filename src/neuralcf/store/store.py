"""`Store`: write events, items and deletions in one order, and read them back from any point in it.

Every change has a position. A writer takes its positions from the head's one row, and holds that row's lock
until it commits. So positions are committed in their order, unlike the numbers of a PostgreSQL sequence, and
one number says how far a server or a model has read.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

import neuralcf.store.tables as tables
from neuralcf.core.errors import StoreUnavailable
from neuralcf.data.vocabulary import GUEST_PREFIX
from neuralcf.store.database import Database
from neuralcf.store.recorder import Recorder
from neuralcf.store.rows import EARLIEST, StoredEvent, StoredItem, digest
from neuralcf.store.served import ServedLists
from neuralcf.store.tables import deletions, events, head, items, models

_ROWS_PER_READ = 50_000
_EVENT_PREFIX = " event "
"""Sets the digest of an event's id apart from that of a user. No id starts with a space."""
_POSITIONS = sa.select(head.c.position, head.c.edited_at)
_TAKE_POSITIONS = (
    head.update()
    .values(position=head.c.position + sa.bindparam("count"))
    .returning(head.c.position, head.c.version)
)
_EVENTS = (
    sa.select(events)
    .where(events.c.position > sa.bindparam("after"), events.c.position <= sa.bindparam("until"))
    .where(events.c.time > sa.bindparam("later_than"))
    .order_by(events.c.position)
    .limit(_ROWS_PER_READ)
)
_ITEMS = (
    sa.select(*items.c["item", "cells", "is_removed", "time"])
    .where(items.c.position > sa.bindparam("after"))
    .order_by(items.c.time, items.c.item)
)
_DELETIONS = (
    sa.select(*deletions.c["digest", "time"])
    .where(deletions.c.position > sa.bindparam("after"), deletions.c.position <= sa.bindparam("until"))
    .where(deletions.c.time.is_not(None))
    .order_by(deletions.c.position)
)
_FIRST_USE = sa.select(models.c.time).where(models.c.model_id == sa.bindparam("model_id"))


class Store:
    """The events, items and deletions of one log. Many threads and processes may use it.

    Every method raises `StoreUnavailable` if the database fails.

    Args:
        location: A SQLite file, or a URL that starts with postgresql://.
        create: Whether to make the store if there is none.
    """

    def __init__(self, location: str | Path, create: bool = True) -> None:
        self.database = Database(location, create)
        self.name = self.database.name
        with self.database.reading() as connection:
            self.id, self.salt = connection.execute(sa.select(*head.c["store_id", "salt"])).one()
        self._known_ids = sa.select(events.c.id).where(self.database.is_among(events.c.id, None))
        self._known_deletions = (
            sa.select(deletions.c.digest, deletions.c.time)
            .where(self.database.is_among(deletions.c.digest, None))
            .order_by(deletions.c.position)
        )
        self.lists = ServedLists(self.database, self.salt)
        self.recorder = Recorder(self.lists, self.position)

    def close(self) -> None:
        self.database.close()

    # Writing

    @contextmanager
    def _changing(self, count: int) -> Iterator[tuple[sa.Connection, int]]:
        """Yield a transaction that other writers wait for, and the first of `count` new positions."""
        with self.database.writing() as connection:
            last, version = connection.execute(_TAKE_POSITIONS, {"count": count}).one()
            if version != len(tables.MIGRATIONS) + 1:
                raise StoreUnavailable(
                    f"A later release has upgraded the store {self.name}. Upgrade neuralcf."
                )
            yield connection, last - count + 1

    @contextmanager
    def _editing(self) -> Iterator[tuple[sa.Connection, int]]:
        """Do as `_changing` for a change to items or users, which readers look for only when told of it."""
        with self._changing(1) as (connection, position):
            connection.execute(head.update().values(edited_at=position))
            yield connection, position

    def add_events(self, batches: Sequence[Sequence[StoredEvent]]) -> tuple[list[int], int]:
        """Commit some batches together. Return how many events of each were new, and the last position.

        An event is not new if its id has come before, or if it is dated before its user was deleted.
        """
        given = [event for batch in batches for event in batch]
        with self._changing(len(given)) as (connection, first):
            known_ids, deleted_at = self._known(connection, given)
            rows: list[tuple[Any, ...]] = []
            counts = []
            for batch in batches:
                before = len(rows)
                for event in batch:
                    if event.id in known_ids or event.time <= deleted_at.get(event.owner, EARLIEST):
                        continue
                    if event.id is not None:
                        known_ids.add(event.id)
                    rows.append((first + len(rows), *event))
                counts.append(len(rows) - before)
            self.database.insert_rows(connection, events, rows)
        return counts, first + len(given) - 1

    def _known(self, connection: sa.Connection, given: list[StoredEvent]) -> tuple[set[str], dict[str, int]]:
        """Return the events' ids that have come before, and when each of their owners was last deleted."""
        ids = [event.id for event in given if event.id is not None]
        known = set(connection.scalars(self._known_ids, {"among": ids}) if ids else ())
        names = {digest(self.salt, name): name for name in {event.owner for event in given}}
        names |= {digest(self.salt, _EVENT_PREFIX + id_): id_ for id_ in ids}
        deleted_at = {}
        for key, when in connection.execute(self._known_deletions, {"among": list(names)}):
            if when is None:
                known.add(names[key])
            else:
                deleted_at[names[key]] = when
        return known, deleted_at

    def put_items(self, given: Mapping[str, Mapping[str, Any]]) -> int:
        """Add items or change some of their cells, given the cells by item. Return the change's position."""
        return self._change_items(given, is_removed=False)

    def remove_items(self, ids: Sequence[str]) -> int:
        """Mark some items as removed, until they are put again. Return the change's position."""
        return self._change_items({id_: {} for id_ in ids}, is_removed=True)

    def _change_items(self, given: Mapping[str, Mapping[str, Any]], is_removed: bool) -> int:
        with self._editing() as (connection, position):
            replaced = items.delete().where(self.database.is_among(items.c.item, list(given)))
            old = {row.item: row for row in connection.execute(replaced.returning(items))}
            shared = {"position": position, "is_removed": is_removed, "time": _now()}
            rows = [
                shared | {"item": item, "cells": _overlaid(old[item].cells, cells), "time": old[item].time}
                if item in old
                else shared | {"item": item, "cells": dict(cells)}
                for item, cells in given.items()
            ]
            if rows:
                connection.execute(items.insert(), rows)
        return position

    def forget_user(
        self, user: str, sessions: Sequence[str] = (), sessions_are_users: bool = False
    ) -> tuple[int, int]:
        """Delete a user's events, and those of their sessions as a guest. `sessions` may name more of these.

        With `sessions_are_users`, a model's log has those sessions as users, who are deleted too.
        Return how many events were deleted, and the change's position. Only salted hashes are left.
        """
        with self._editing() as (connection, position):
            columns = events.c["id", "time", "session"]
            gone = [*connection.execute(events.delete().where(events.c.user_id == user).returning(*columns))]
            theirs = list({*sessions, *(row.session for row in gone if row.session is not None)})
            as_guest = events.c.user_id.is_(None) & self.database.is_among(events.c.session, theirs)
            gone += connection.execute(events.delete().where(as_guest).returning(*columns))
            theirs = self.lists.forget(connection, user, theirs)
            when = max([_now(), *(row.time for row in gone)])
            owners = {user, *(GUEST_PREFIX + session for session in theirs), *theirs * sessions_are_users}
            rows: list[tuple[Any, ...]] = [(digest(self.salt, owner), position, when) for owner in owners]
            rows += [(digest(self.salt, _EVENT_PREFIX + row.id), position, None) for row in gone if row.id]
            self.database.insert_rows(connection, deletions, rows)
        self.database.scrub()
        return len(gone), position

    def check_writable(self) -> None:
        """Commit a change that holds nothing."""
        with self._changing(1):
            pass

    def register(self, model_id: str, sample_items: list[str]) -> int:
        """Note a model that uses the store, with some of its items. Return when it first did."""
        if (first_used := self.first_use(model_id)) is None:
            with self._changing(0) as (connection, _):
                if (first_used := connection.scalar(_FIRST_USE, {"model_id": model_id})) is None:
                    connection.execute(models.insert().values(model_id=model_id, time=(first_used := _now())))
                    connection.execute(head.update().values(sample_items=sample_items))
        return first_used

    def skip_to(self, position: int) -> None:
        """Go on from a position that a reader has reached, if the store was restored to an earlier one."""
        if self.position() < position:
            with self.database.writing() as connection:
                connection.execute(head.update().where(head.c.position < position).values(position=position))

    # Reading

    def position(self) -> int:
        """Return the position of the latest change. Every change up to it has been committed."""
        return self.positions()[0]

    def positions(self) -> tuple[int, int]:
        """Return the position of the latest change, and that of the latest to an item or a user."""
        with self.database.reading() as connection:
            latest, edited = connection.execute(_POSITIONS).one()
        return latest, edited

    def events(
        self, after: int, until: int, later_than: int = EARLIEST
    ) -> Iterator[tuple[list[StoredEvent], int]]:
        """Yield the events between two positions that are later than a time, in parts, each with its end."""
        while after < until:
            with self.database.reading() as connection:
                rows = connection.execute(
                    _EVENTS, {"after": after, "until": until, "later_than": later_than}
                ).all()
            after = rows[-1][0] if len(rows) == _ROWS_PER_READ else until
            if rows:
                yield [StoredEvent._make(row[1:]) for row in rows], after

    def position_before_latest(self, count: int) -> int:
        """Return a position after which there are at most `count` events."""
        query = sa.select(events.c.position).order_by(events.c.position.desc()).offset(count).limit(1)
        with self.database.reading() as connection:
            return connection.scalar(query) or 0

    def items(self, after: int = 0) -> list[StoredItem]:
        """Return the items that have changed after a position, as they are now, the oldest first."""
        with self.database.reading() as connection:
            return [StoredItem._make(row) for row in connection.execute(_ITEMS, {"after": after})]

    def deletions(self, after: int, until: int) -> dict[str, int]:
        """Return when each user or guest was deleted between two positions, by the digest of their id."""
        with self.database.reading() as connection:
            return dict(connection.execute(_DELETIONS, {"after": after, "until": until}).all())

    def first_use(self, model_id: str) -> int | None:
        """Return when a model first used the store, or None if it never has."""
        with self.database.reading() as connection:
            return connection.scalar(_FIRST_USE, {"model_id": model_id})

    def item_samples(self, count: int) -> list[list[str]]:
        """Return some items of the last model, of the latest events, and of those that were last put."""
        with self.database.reading() as connection:
            latest = [
                list(
                    connection.scalars(sa.select(table.c.item).order_by(table.c.position.desc()).limit(count))
                )
                for table in (events, items)
            ]
            return [connection.execute(sa.select(head.c.sample_items)).scalar_one(), *latest]


def _overlaid(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Return an item's cells with newer ones, whose columns may be in another letter case."""
    names = {name.casefold() for name in new}
    return {name: value for name, value in old.items() if name.casefold() not in names} | dict(new)


def _now() -> int:
    return time.time_ns() // 1000
