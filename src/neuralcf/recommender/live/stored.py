"""Turn a caller's events and items into the store's rows, and read those rows for a model.

The model in service checks what comes in. Any later model must read it all, so reading refuses nothing.
"""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from neuralcf.core.errors import NeuralCFError, collect_notices
from neuralcf.data.doubtful_ids import placeholders
from neuralcf.data.feedback import Outcome
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import MISSING, NO_TYPE, type_index
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import as_id
from neuralcf.recommender.history import parsed_rating
from neuralcf.recommender.live.events import (
    BadEvent,
    EventBatch,
    batch_of_columns,
    event_columns,
    log_batch,
    with_outcomes,
)
from neuralcf.recommender.live.items import item_rows
from neuralcf.store.rows import LONGEST_ID, StoredEvent, storable

MOST_MINUTES_AHEAD = 5
_UNREADABLE = "(off the scale)"
"""The type, which is neutral, of an event whose rating does not fit a model's scale."""

Cells = dict[str, dict[str, Any]]
"""Some items' values, by item and by column."""


def stored_events(given: Any, model: Interactions) -> list[StoredEvent]:
    """Check events as `event_batch` does, and return them as the store keeps them."""
    if (columns := event_columns(given, model.schema)) is None:
        batch, columns = _read_log(given, model)
    else:
        batch = batch_of_columns(columns, model.schema)
    times, nothing = batch.details["time"], [None] * len(batch.items)
    if len(ahead := np.flatnonzero(times > (time.time() + 60 * MOST_MINUTES_AHEAD) * 1e6)):
        raise BadEvent(
            int(ahead[0]),
            "time",
            f"it is more than {MOST_MINUTES_AHEAD} minutes ahead of the clock. Check its zone and its unit.",
        )
    texts: dict[str, list[Any]] = {
        "item": batch.items,
        "user": batch.users,
        "session": batch.sessions,
        "id": batch.ids,
    }
    texts |= {name: _texts(name, columns.get(name, nothing)) for name in ("event", "list_id")}
    for name, values in texts.items():
        _check_texts(name, values)
    numbers = [
        [None if value is None else float(value) for value in columns.get(name, nothing)]
        for name in ("rating", "quantity", "weight")
    ]
    contexts = _contexts(columns.get("context", nothing), model.schema)
    fields: list[Any] = [*batch[:4], times.tolist(), texts["event"], *numbers, contexts, texts["list_id"]]
    return list(map(StoredEvent, *fields))


def _read_log(source: Any, model: Interactions) -> tuple[EventBatch, dict[str, list[Any]]]:
    """Read a log for the model. A label or a status becomes a dislike, or a weight of 0."""
    from neuralcf.io.read import read_for_model

    log = read_for_model(source, model.schema)
    columns = {
        name: np.where(np.isnan(values), np.array(None), values)
        for name in ("rating", "quantity", "weight")
        if (values := getattr(log, name)) is not None
    }
    if log.event is not None:
        columns["event"] = np.array([*log.schema.event_types, "other"], object)[log.event]
    if log.outcome is not None:
        is_void = np.isin(log.outcome, (Outcome.SKIPPED, Outcome.CANCELLED))
        none = np.full(len(log), None)
        columns["event"] = np.where(log.outcome == Outcome.REJECTED, "dislike", columns.get("event", none))
        columns["weight"] = np.where(is_void, 0.0, columns.get("weight", none))
    return log_batch(log, model), {name: values.tolist() for name, values in columns.items()}


def _texts(field: str, values: list[Any]) -> list[Any]:
    texts = []
    for place, value in enumerate(values):
        try:
            texts.append(None if value is None else as_id(value) or None)
        except NeuralCFError as error:
            raise BadEvent(place, field, str(error)) from None
    return texts


def _check_texts(field: str, values: Sequence[str | None]) -> None:
    for place, value in enumerate(values):
        if value is not None and not is_storable(value):
            raise BadEvent(place, field, f"give at most {LONGEST_ID} characters, none of them NUL.")


def is_storable(id_: str) -> bool:
    """Return whether both databases can keep an id, and index it."""
    return storable(id_) is not None


def checked_id(id_: str) -> str:
    """Return an id, unless the store cannot keep it."""
    if not is_storable(id_):
        raise NeuralCFError(f"Bad id {id_[:40]!r}: give 1 to {LONGEST_ID} characters, none of them NUL.")
    return id_


def _contexts(values: list[Any], schema: Schema) -> list[str | None]:
    """Return each context as JSON. A name that the model lacks is kept for a later model."""
    texts: list[str | None] = []
    checked = set()
    for place, value in enumerate(values):
        if value is not None and not isinstance(value, Mapping):
            raise BadEvent(place, "context", 'give names with values, such as {"device": "phone"}.')
        texts.append(text := json.dumps(dict(value), default=str) if value else None)
        if text and schema.context and text not in checked:
            from neuralcf.io.context import context_of

            try:
                context_of(known_context(value or {}, schema), schema)
            except NeuralCFError as error:
                raise BadEvent(place, "context", str(error)) from None
            checked.add(text)
    return texts


def known_context(context: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the part of a context that a model has columns for, by the model's names."""
    from neuralcf.io.names import match_column

    names = {name: match_column(str(name), list(schema.context)) for name in context}
    return {own: context[name] for name, own in names.items() if own}


def event_types(events: Sequence[StoredEvent], schema: Schema) -> tuple[list[str | None], np.ndarray | None]:
    """Return each event's type, and its rating as a model reads it. With no ratings, those are None."""
    types, ratings = [event.event for event in events], [event.rating for event in events]
    readable: dict[float | None, float] = {None: math.nan}
    for rating in set(ratings) - {None}:
        try:
            readable[rating] = parsed_rating(rating, schema)
        except NeuralCFError:
            continue
    if not readable.keys() >= set(ratings):
        types = [
            name or (None if rating in readable else _UNREADABLE)
            for name, rating in zip(types, ratings, strict=True)
        ]
    if len(readable) == 1:
        return types, None
    return types, np.array([readable.get(rating, math.nan) for rating in ratings], np.float32)


def stored_batch(events: Sequence[StoredEvent], schema: Schema) -> EventBatch:
    """Return some stored events as a model reads them."""
    columns: dict[str, Any] = dict(zip(StoredEvent._fields, zip(*events, strict=True), strict=True))
    details, (types, ratings) = {"time": np.array(columns["time"], np.int64)}, event_types(events, schema)
    if names := set(types) - {None}:
        numbers = {None: NO_TYPE} | {name: type_index(schema, name) for name in names if name}
        details["event"] = np.array([numbers[name] for name in types], np.int8)
    if ratings is not None:
        details["rating"] = ratings
    for name in ("quantity", "weight"):
        if columns[name].count(None) < len(events):
            details[name] = np.nan_to_num(np.array(columns[name], np.float32), nan=MISSING[name])
    details = with_outcomes(details, schema)
    return EventBatch._make([*(list(columns[name]) for name in ("item", "user", "session", "id")), details])


def stored_items(given: Any, model: Interactions) -> Cells:
    """Check an item table, or a list of mappings, and return the cells that are not empty."""
    if not isinstance(given, Mapping | list | tuple):
        from neuralcf.io.feature_tables import read_item_cells

        ids_alone = len(getattr(given, "columns", ())) == 1
        rows = (
            {item: {} for item in item_rows(given, model).items.ids}
            if ids_alone
            else read_item_cells(given, model)
        )
        given = [{**cells, "item": item} for item, cells in rows.items()]
    items: Cells = {}
    for place, row in enumerate([given] if isinstance(given, Mapping) else given):
        key = next(
            (name for name in ("item", model.schema.item_col) if isinstance(row, Mapping) and name in row),
            None,
        )
        item = "" if key is None or row[key] is None else as_id(row[key])
        if not is_storable(item) or placeholders([item], model.schema.kept_ids):
            raise NeuralCFError(
                f"Bad items[{place}].item: give an id of 1 to {LONGEST_ID} characters. A placeholder such as "
                "NULL is none."
            )
        cells = {
            str(name).strip(): value
            for name, value in row.items()
            if name not in (key, model.schema.item_col)
        }
        try:
            cells = to_jsonable_python(cells, fallback=lambda value: value.tolist())
            is_text = "\\u0000" not in json.dumps(cells, ensure_ascii=False).encode().decode()
        except (ValueError, AttributeError):
            is_text = False
        if not is_text:
            raise NeuralCFError(f"Bad items[{place}]: give numbers, lists, and text in UTF-8 with no NUL.")
        filled = {name: value for name, value in cells.items() if name and not _is_empty(value)}
        items[item] = items.get(item, {}) | filled
    if items:
        _read_cells(items, model)
    return items


def _is_empty(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and not math.isfinite(value))


def _read_cells(items: Cells, model: Interactions) -> Interactions:
    spellings: dict[str, str] = {}
    rows = [
        {"item": item}
        | {
            spellings.setdefault(name.casefold(), name): value
            for name, value in cells.items()
            if name.casefold() not in ("item", model.schema.item_col.casefold())
        }
        for item, cells in items.items()
    ]
    return item_rows(rows, model)


def item_tables(items: Cells, model: Interactions) -> Iterator[Interactions]:
    """Yield stored items as one or more item tables for a model, without any cell that it cannot read."""
    if not items:
        return
    if (table := _try_reading(items, model)) is not None:
        yield table
    elif len(ids := list(items)) > 1:
        for half in (ids[: len(ids) // 2], ids[len(ids) // 2 :]):
            yield from item_tables({item: items[item] for item in half}, model)
    else:
        ((item, cells),) = items.items()
        for part in ({}, *({name: value} for name, value in cells.items())):
            if (table := _try_reading({item: part}, model)) is not None:
                yield table


def _try_reading(items: Cells, model: Interactions) -> Interactions | None:
    try:
        with collect_notices():
            return _read_cells(items, model)
    except NeuralCFError:
        return None
