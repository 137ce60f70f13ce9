"""Read a store's events, items and deletions for a training or an update."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuralcf.core.access import PRIVATE, Access
from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.core.report import Forgotten, Origin, StoreMark
from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.entries import places_in
from neuralcf.data.event_meanings import meaning_of, type_name
from neuralcf.data.feedback import Outcome, default_type
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import (
    concatenated,
    logged_in_as,
    rows_under_new_ids,
    select_users,
    with_feedback_of,
    with_guests_of,
    without_items,
)
from neuralcf.data.schema import MOST_EVENT_TYPES, OTHER_EVENT, Schema
from neuralcf.data.vocabulary import GUEST_PREFIX, Vocabulary, as_ids
from neuralcf.io.context import contexts_of
from neuralcf.io.read import read_log
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.forgetting import forgotten_users, without_forgotten
from neuralcf.recommender.live.items import with_put_items
from neuralcf.recommender.live.marks import attach, check_same_log, delete_user, deletions_learned
from neuralcf.recommender.live.stored import event_types, item_tables, known_context
from neuralcf.recommender.update import Changes, StoreChanges
from neuralcf.store import open_store
from neuralcf.store.rows import EARLIEST, StoredEvent, digest

if TYPE_CHECKING:
    from neuralcf.store.store import Store

_NO_TYPE = "(no type)"
"""The event type given to untyped events when no type in the log is a like. It counts as a like."""
_NO_ROWS = np.empty(0, int)


def changes_with_store(model: FittedModel, changes: Changes, location: str | Path, forget: Any) -> Changes:
    """Add to an update's changes everything new in a store, after deleting the users `forget` from it."""
    old, new = model.data, changes.new
    with closing(open_store(location, create=False)) as store:
        mark = attach(model, store).with_export(None if new is None else new.usual_span)
        for user in as_ids(() if forget is None else forget):
            delete_user(user, old, store)
        latest = store.position()
        deleted = Forgotten(salt=store.salt, times=store.deletions(deletions_learned(old, mark), latest))
        like = old if new is None else with_feedback_of(old.take(_NO_ROWS), new)
        parts = _after_exports(store, mark.position, latest, mark.time, [old] if new is None else [old, new])
        events = _as_table((_not_forgotten(part, changes.forgotten) for part in parts), like.schema)
        items = store.items()
        if (
            new is not None and not new.has_dates
        ):  # every row of a user who was ever deleted may be an old one
            new = without_forgotten(Forgotten(salt=store.salt, times=store.deletions(0, latest)), new)
        elif new is not None:
            new = without_forgotten(deleted, new)
    gone = old.users.ids[forgotten_users(deleted, old)].tolist()
    record = changes.forgotten or (Forgotten(salt=store.salt) if deleted.times else None)
    if record is not None:
        times = {digest(record.salt, user): deleted.times[digest(store.salt, user)] for user in gone}
        record = Forgotten(
            salt=record.salt, times=record.times | (deleted.times if record.salt == store.salt else times)
        )
    stored = StoreChanges(
        mark.model_copy(update={"position": latest}),
        None if events is None else _as_log(events, replace(old, schema=like.schema), store),
        tuple(item_tables({row.item: row.cells for row in items if not row.is_removed}, old)),
        tuple(row.item for row in items if row.is_removed),
    )
    return changes._replace(new=new, forgotten=record, forgotten_ids=tuple(gone), stored=stored)


def read_with_store(
    source: Any, location: str | Path, threads: int | None, reading: Mapping[str, Any]
) -> Interactions:
    """Read a log, and add a store's later events, items and deletions. Its origin gets the `StoreMark`.

    With no source, the store's events are the log, and the reading options apply to them.
    """
    with closing(open_store(location, create=False)) as store:
        data = None if source is None else read_log(source, threads=threads, **reading)
        mark = StoreMark(store_id=store.id, position=store.position())
        if data is not None:
            mark = mark.with_export(data.usual_span)
            check_same_log(data, store)
            data = without_forgotten(
                Forgotten(salt=store.salt, times=store.deletions(0, mark.position)), data
            )
        parts = _after_exports(store, 0, mark.position, mark.time, [] if data is None else [data])
        events = _as_table(parts, None if data is None else data.schema)
        items = store.items()
    if data is None:
        if events is None:
            raise NeuralCFError(f"The store {store.name} has no events yet. Give a log to train on as well.")
        data = read_log(_as_export(events), threads=threads, **reading)
        data = replace(
            data, origin=Origin(source=store.name, options=data.origin.options), access=_access(store)
        )
    elif events is not None:
        log.info(f"The store adds {counted(len(events), 'event')} to the log.")
        data = _followed_by(data, _as_log(events, data, store))
    data = without_items(data, [row.item for row in items if row.is_removed])
    for table in item_tables({row.item: row.cells for row in items if not row.is_removed}, data):
        data = with_put_items(data, table, learns_columns=True)
    return replace(data.compact(), origin=data.origin.model_copy(update={"store": mark}))


def _after_exports(
    store: "Store", first: int, last: int, end: int | None, logs: list[Interactions]
) -> Iterator[list[StoredEvent]]:
    """Yield the events between two positions that came after the exports' `end`.

    Earlier events are taken to be in `logs`. A warning counts the earlier events whose user and item share no
    row of any of the logs.
    """
    pairs, lacking = cache(_sorted_pairs), 0
    for part, _ in store.events(first, last, EARLIEST):
        yield [one for one in part if end is None or one.time > end]
        if held := [one for one in part if end is not None and one.time <= end and one.user is not None]:
            is_logged = np.zeros(len(held), bool)
            for data in logs:
                users = data.users.indices([one.owner for one in held]).astype(np.int64)
                items = data.items.indices([one.item for one in held])
                is_logged |= places_in(pairs(data), (users << 32) + items) >= 0
            lacking += int((~is_logged).sum())
    if lacking:
        warn(
            f"Left out {counted(lacking, 'stored event')} from before the export's last row, although the "
            "export has no row with the same user and item. An export is taken to hold every event up to its "
            "last time. To learn them all, export the clicks too, or send every event to the store and "
            "update from that alone."
        )


def _sorted_pairs(data: Interactions) -> np.ndarray:
    return np.sort((data.user.astype(np.int64) << 32) + data.item)


def _not_forgotten(events: list[StoredEvent], record: Forgotten | None) -> list[StoredEvent]:
    """Return the events without those of users whom the model has forgotten since."""
    if record is None:
        return events
    return [one for one in events if one.time > record.times.get(digest(record.salt, one.owner), EARLIEST)]


def _as_table(parts: Iterator[list[StoredEvent]], schema: Schema | None) -> pd.DataFrame | None:
    """Return events as one table, or None if there are none. A schema says how their ratings are read."""
    tables = []
    for part in filter(None, parts):
        table = pd.DataFrame(part).drop(columns=["id", "list_id"])
        if schema is not None:
            types, ratings = event_types(part, schema)
            table = table.assign(event=np.array(types, object), rating=np.nan if ratings is None else ratings)
        tables.append(table.astype(dict.fromkeys(("rating", "quantity", "weight"), float)))
    if not tables:
        return None
    events = pd.concat(tables, ignore_index=True).sort_values("time", kind="stable", ignore_index=True)
    # As in a live model, a guest's session belongs to the first user who comes with it.
    owners = events.dropna(subset=["user", "session"]).drop_duplicates("session").set_index("session")["user"]
    return events.assign(
        user=events["user"].astype(object).fillna(events["session"].astype(object).map(owners))
    )


def _as_export(events: pd.DataFrame) -> pd.DataFrame:
    """Return events as the table that a shop would export, with a column for each name of their context."""
    export = events.drop(columns="context").dropna(axis=1, how="all")
    export["time"] = pd.to_datetime(events["time"], unit="us", utc=True)
    export = export.fillna({"event": "like", "quantity": 1.0, "weight": 1.0})
    codes, texts = pd.factorize(events["context"].fillna("{}"))
    context = pd.DataFrame([json.loads(text) for text in texts], index=range(len(texts))).take(codes)
    return export.join(context.reset_index(drop=True), rsuffix=" context")


def _as_log(events: pd.DataFrame, like: Interactions, store: "Store") -> Interactions:
    """Return events as a log that can be appended to `like`, with likes decided as in a live model."""
    schema, times = like.schema, events["time"].to_numpy(np.int64)
    session_ids = events["session"].astype(object)
    guests = ("" if schema.sessions_are_users else GUEST_PREFIX) + session_ids.fillna("")
    owners = events["user"].fillna(guests)
    user, users = _numbered(owners)
    item, items = _numbered(events["item"])
    session, sessions = _numbered(owners if schema.sessions_are_users else session_ids)
    fields: dict[str, Any] = {"time": times}
    if like.time is not None and schema.is_order:
        fields["time"] = like.time.max() + 1 + np.arange(len(events))
    if like.clock is not None:
        local = pd.to_datetime(times, unit="us", utc=True).tz_convert(schema.timezone)
        fields["clock"] = np.asarray((local.day_of_week * 24 + local.hour) * 60 + local.minute, np.int16)
    if schema.rating_col is not None:
        unrated = np.nan if schema.min_rating is None else schema.min_rating
        fields["rating"] = events["rating"].fillna(unrated).to_numpy(np.float32)
    if events["quantity"].notna().any():
        fields["quantity"] = events["quantity"].fillna(1).to_numpy(np.float32)
    if like.weight is not None:
        fields["weight"] = events["weight"].fillna(1).clip(lower=0).to_numpy(np.float32)
    elif (is_void := (events["weight"] <= 0).to_numpy()).any():
        fields["outcome"] = np.where(is_void, Outcome.SKIPPED, Outcome.DONE).astype(np.int8)
    if schema.event_types or events["event"].notna().any():
        schema, fields["event"] = _with_types(schema, events["event"])
    if schema.context:
        fields["context"] = _context(events["context"], schema)
    return Interactions(
        users,
        Catalog(items),
        user,
        item,
        schema=schema,
        sessions=sessions,
        session=session,
        access=_access(store),
        **fields,
    )


def _access(store: "Store") -> Access:
    """Return who may read a store, and so a model that has learned its events."""
    return PRIVATE if store.database.file is None else Access.of(store.database.file)


def _numbered(ids: "pd.Series[Any]") -> tuple[np.ndarray, Vocabulary]:
    codes, distinct = pd.factorize(ids, sort=True)
    return codes.astype(np.int32), Vocabulary(distinct.to_numpy(object))


def _with_types(schema: Schema, given: "pd.Series[Any]") -> tuple[Schema, np.ndarray]:
    """Return a schema with the events' new types, and each event's type. Types past the limit are neutral."""
    codes, spellings = pd.factorize(given)
    counts = Counter(dict(zip(spellings, np.bincount(codes + 1)[1:], strict=True)))
    meanings = {type_name(spelling): meaning_of(spelling) for spelling, _ in counts.most_common()}
    new = [name for name in meanings if name not in schema.event_types]
    new = sorted(new, key=lambda name: meanings[name] == "unknown")[
        : max(MOST_EVENT_TYPES - len(schema.event_types), 0)
    ]
    if (untyped := default_type(schema)) < 0 and (codes < 0).any():
        untyped, meanings[_NO_TYPE] = len(schema.event_types) + len(new), "like"
        new.append(_NO_TYPE)
    names = (*schema.event_types, *new)
    changes = {
        "event_types": names,
        "event_meanings": schema.event_meanings | {name: meanings[name] for name in new},
        "dislikes": (*schema.dislikes, *(name for name in new if meanings[name] in ("dislike", "return"))),
    }
    numbers = [names.index(name) if name in names else OTHER_EVENT for name in map(type_name, spellings)]
    return schema.model_copy(update=changes), np.array([*numbers, untyped], np.int8)[codes]


def _context(texts: "pd.Series[Any]", schema: Schema) -> Attributes:
    """Return the model's context columns. A context that it cannot read is unknown."""
    codes, distinct = pd.factorize(texts.fillna("{}"))
    contexts = [known_context(json.loads(text), schema) for text in distinct]
    return contexts_of(contexts, schema).take(codes)


def _followed_by(data: Interactions, new: Interactions) -> Interactions:
    """Return an export with a store's events. A guest of either may turn out to be a user of the other."""
    data = with_guests_of(data, new)
    logs = [
        concatenated(select_users(part, owners == ""), rows_under_new_ids(part, owners))
        if owners.any()
        else part
        for part, owners in zip((data, new), logged_in_as(data, new), strict=True)
    ]
    return concatenated(with_feedback_of(logs[0], new), logs[1])
