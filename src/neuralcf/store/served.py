"""Write served lists together with their sums, and delete them again."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from neuralcf.data.vocabulary import GUEST_PREFIX
from neuralcf.store.database import Database
from neuralcf.store.rows import ARMS, ServedList, digest
from neuralcf.store.tables import cells, credited, deletions, head, lists, members, shown, trials, visits

DAY = 86_400_000_000
KEPT_DAYS = 90
"""A list goes this many whole days after its own."""
_EXPIRED_AT_ONCE = 5000


def short_hash(text: str) -> int:
    """Return a 63-bit hash."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


@lru_cache(4096)
def cell_of(day: int, placement: str, trial: str, arm: str) -> int:
    """Return the key of a row of the table `cells`."""
    return short_hash(f"{day} {trial} {arm} {placement}")


def first_id_at(time: int) -> str:
    """Return a text that sorts after the ids of earlier lists, and before all others."""
    return f"{max(time, 0):014x}"


class ServedLists:
    """The lists of one store. Every method raises `StoreUnavailable` if the database fails."""

    def __init__(self, database: Database, salt: str) -> None:
        self.database, self._salt = database, salt
        self._shown: dict[int, set[str]] = {}
        """For each cell of the latest day, the items that this process has written."""
        self._day = 0
        insert = {table: database.insertion(table) for table in (lists, cells, visits, members, shown)}
        more = insert[visits].excluded
        self._inserts = {table: insert[table].on_conflict_do_nothing() for table in (lists, shown)} | {
            cells: _upsert(insert[cells], offered=insert[cells].excluded.offered),
            members: _upsert(insert[members], members.c.day < (day := insert[members].excluded.day), day=day),
            visits: _upsert(
                insert[visits],
                lists=visits.c.lists + more.lists,
                fallbacks=visits.c.fallbacks + more.fallbacks,
            ),
        }

    def visitor(self, owner: str | None) -> int:
        """Return the number that stands for a user or a guest in the sums."""
        return short_hash(self._salt + owner) if owner else 0

    @contextmanager
    def locked(self) -> Iterator[tuple[sa.Connection, int]]:
        """Yield a transaction that no deletion can overlap, and the head's `credited_to`."""
        with self.database.writing() as connection:
            yield connection, connection.execute(sa.select(head.c.credited_to).with_for_update()).scalar_one()

    def note_trial(self, id_: str, design: dict[str, Any], schema: str, time: int) -> None:
        """Note that a model with this schema has begun to serve, in a trial or outside any."""
        insert = self.database.insertion(trials)
        statement = _upsert(insert, log_schema=insert.excluded.log_schema, time=insert.excluded.time)
        with self.database.writing() as connection:
            connection.execute(statement, {"rows": json.dumps([[id_, json.dumps(design), schema, time]])})

    def add(self, served: Sequence[ServedList], offered: int) -> None:
        """Commit some lists, but none that is there already or that is older than its visitor's deletion.

        `offered` is the number of items that could have been listed.
        """
        is_among = self.database.is_among
        owners = {digest(self._salt, owner): owner for owner in {one.owner for one in served} if owner}
        latest = sa.select(deletions.c.digest, sa.func.max(deletions.c.time)).group_by(deletions.c.digest)
        rows, new_items = self._rows(served, offered)
        with self.locked() as (connection, _):
            deleted = connection.execute(latest.where(is_among(deletions.c.digest, list(owners))))
            deleted_at = {owners[key]: time for key, time in deleted}
            ids = [one.id for one in served]
            written = set(connection.scalars(sa.select(lists.c.id).where(is_among(lists.c.id, ids))))
            if deleted_at or written:
                kept = [
                    one
                    for one in served
                    if one.id not in written and one.time > deleted_at.get(one.owner or "", 0)
                ]
                rows, new_items = self._rows(kept, offered)
            for table, text in rows.items():
                connection.execute(self._inserts[table], {"rows": text})
        if (day := served[-1].time // DAY) != self._day:
            self._day, self._shown = day, {}
        for cell, items in new_items.items():
            self._shown.setdefault(cell, set()).update(items)

    def _rows(
        self, served: Sequence[ServedList], offered: int
    ) -> tuple[dict[sa.Table, str], dict[int, set[str]]]:
        """Return each table's new rows as JSON, and the items that are new to each cell."""
        names: dict[int, tuple[Any, ...]] = {}
        items: dict[int, set[str]] = {}
        counts: dict[tuple[int, int], list[int]] = {}
        days: dict[tuple[int, int], int] = {}
        for one in served:
            day, visitor = one.time // DAY, self.visitor(one.owner)
            for arm, source, picks in _parts_by_arm(one):
                if (cell := cell_of(day, one.placement, one.trial, arm)) not in names:
                    names[cell] = (
                        day,
                        one.placement,
                        one.trial,
                        arm,
                        short_hash(f"{one.trial} {arm}"),
                        offered,
                    )
                    items[cell] = set()
                items[cell].update(picks)
                count = counts.setdefault((cell, visitor), [0, 0])
                count[0] += 1
                count[1] += source == "popular"
                if visitor:
                    days[names[cell][4], visitor] = day
        items = {cell: own - self._shown.get(cell, set()) for cell, own in items.items()}
        rows: dict[sa.Table, list[Any]] = {
            lists: [(*one[:-2], to_json(one.items).decode(), one.picked_by) for one in served],
            cells: [(cell, *values) for cell, values in names.items()],
            visits: [(*key, *count) for key, count in counts.items()],
            members: [(*key, day) for key, day in days.items()],
            shown: [(cell, short_hash(item)) for cell, own in items.items() for item in own],
        }
        return {table: to_json(own).decode() for table, own in rows.items() if own}, items

    def forget(self, connection: sa.Connection, user: str, sessions: Sequence[str]) -> list[str]:
        """Delete a user's lists, and those of their sessions as a guest. Return all those sessions."""
        found = connection.scalars(lists.delete().where(lists.c.user_id == user).returning(lists.c.session))
        theirs = list({*sessions, *filter(None, found)})
        as_guest = lists.c.user_id.is_(None) & self.database.is_among(lists.c.session, theirs)
        connection.execute(lists.delete().where(as_guest))
        owners = [user, *(GUEST_PREFIX + session for session in theirs)]
        keys = [{"gone": self.visitor(owner)} for owner in owners]
        for table, within in (
            (visits, visits.c.cell.in_(sa.select(cells.c.cell))),
            (members, members.c.cohort.in_(sa.select(cells.c.cohort))),
            (credited, sa.true()),
        ):
            connection.execute(table.delete().where(within, table.c.visitor == sa.bindparam("gone")), keys)
        return theirs

    def expire(self, now: int) -> None:
        """Delete a bounded part of what is older than KEPT_DAYS, so that other writers wait only briefly."""
        first_day = now // DAY - KEPT_DAYS
        old_lists = (
            sa.select(lists.c.id).where(lists.c.id < first_id_at(first_day * DAY)).limit(_EXPIRED_AT_ONCE)
        )
        old_cells = sa.select(cells.c.cell, cells.c.cohort).where(cells.c.day < first_day).limit(1)
        with self.database.reading() as connection:
            has_old_lists, cell = connection.scalar(old_lists.limit(1)), connection.execute(old_cells).first()
        if not (has_old_lists or cell):
            return
        with self.locked() as (connection, _):
            connection.execute(lists.delete().where(lists.c.id.in_(old_lists)))
            if cell is not None:
                connection.execute(
                    members.delete().where(members.c.cohort == cell.cohort, members.c.day < first_day)
                )
                for table in (visits, shown, credited, cells):
                    connection.execute(table.delete().where(table.c.cell == cell.cell))


def _upsert(insert: Any, where: Any = None, **values: Any) -> Any:
    return insert.on_conflict_do_update(
        index_elements=list(insert.table.primary_key), set_=values, where=where
    )


def _parts_by_arm(served: ServedList) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each arm that has a part in a list, with its source and its items."""
    if served.picked_by is None:
        yield served.arm, served.source, served.items
        return
    for arm, mark, source in zip(ARMS, "01", served.source.split(), strict=True):
        yield (
            arm,
            source,
            [item for item, own in zip(served.items, served.picked_by, strict=True) if own == mark],
        )
