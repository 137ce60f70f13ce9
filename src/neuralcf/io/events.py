"""Convert a table of columns to the events of a log."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.core.spelling import embedded, option
from neuralcf.data.catalog import Catalog
from neuralcf.data.doubtful_ids import placeholder_advice, placeholders, refuse_damaged
from neuralcf.data.interactions import Interactions
from neuralcf.data.k_core import k_core
from neuralcf.data.schema import ORDER, Schema
from neuralcf.data.vocabulary import UNKNOWN, Vocabulary
from neuralcf.io.checks import check_log
from neuralcf.io.columns import find_columns, require_column
from neuralcf.io.context import find_context_columns, read_context, warn_of_absent_context
from neuralcf.io.event_types import with_event_types
from neuralcf.io.feedback import (
    find_feedback_columns,
    ignored_roles,
    read_quantities,
    report_feedback,
    with_outcomes,
)
from neuralcf.io.names import columns_for_role, is_later_step, match_column
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.moments import Times, parse_moments
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.parse.positions import as_positions, parse_positions, reads_as_order
from neuralcf.io.parse.times import parse_times
from neuralcf.io.rating_scales import with_rating_scale
from neuralcf.io.row_filter import RowFilter, is_zone_settled, resolve_timezone, time_cells, where_mask
from neuralcf.io.sessions import codes_without, filled_within_sessions, users_of_sessions, with_guest_users
from neuralcf.io.tables.cells import TEXT, joined_texts
from neuralcf.io.tables.table import Column, Table
from neuralcf.io.where import positive_condition

_VALUE_ROLES = ("time", "rating", "weight", "quantity")
_TEXT_ROLES = ("user", "item", "title", "session", "event", "label", "status")
_MOST_UNTIMED = 0.1
"""The largest share of rows with no time that is dropped unless `time_col` names the column."""
_FEW_ROWS = 5
_END_OF_1970 = 365 * 86_400 * 10**6


def to_events(
    table: Table, options: ReadOptions, model_schema: Schema | None, threads: int
) -> tuple[Interactions, np.ndarray]:
    """Return a table's events, and a mask of the rows that they came from.

    `model_schema` is the schema of a model's training log, if the table is being read for that model.
    """
    context_names = find_context_columns(table, options.context_col, model_schema)
    if options.item_features is not None and not match_column(options.title_col, table.columns):
        options = options.model_copy(update={"title_col": None})  # it names a column of the item table
    names = find_columns(table, options, model_schema, context=context_names.values())
    text_names = _text_columns(table, options, model_schema)
    names = find_feedback_columns(table, names, [*context_names.values(), *text_names], options, model_schema)
    timezone = resolve_timezone(options, model_schema)
    is_order = reads_as_order(options.time_format, model_schema)
    _check_and_log_columns(table, options, names)

    mask = where_mask(table, options, model_schema, threads)
    cells, coded = table.load(
        [*(names[role] for role in _VALUE_ROLES if role in names), *context_names.values()],
        [*(names[role] for role in _TEXT_ROLES if role in names), *text_names],
    )
    guest_ids = tuple(map(str.strip, options.guest_id or (model_schema.guest_ids if model_schema else ())))
    kept = (*(model_schema.kept_ids if model_schema else ()), *map(str.strip, options.keep_id or ()))
    kept_ids = tuple(dict.fromkeys(kept))
    rows, user, session = _rows_with_ids(table, coded, names, mask, guest_ids, kept_ids)

    if model_schema is None and user[rows.mask].max() == UNKNOWN:
        raise NeuralCFError(
            f"No row of {table.name} has a user id in {names['user']!r}. To treat each session as a user, "
            f"name their column with both {option('user_col')} and {option('session_col')}."
        )

    # Each column is popped, and so freed, as it is converted. That bounds the peak of memory.
    role_cells = {role: cells[names[role]] for role in _VALUE_ROLES if role in names}
    context_cells = {name: cells[column] for name, column in context_names.items()}
    del cells
    if session is not None and "time" in names:
        role_cells["time"] = filled_within_sessions(
            time_cells(Column(names["time"], role_cells["time"], str)), session
        )
    times = Times()
    if is_order:
        times = _read_order(rows, names.get("time"), role_cells.pop("time", None))
    elif "time" in names:
        times = _read_times(rows, names["time"], role_cells.pop("time"), options, model_schema, timezone)
        if not is_zone_settled(options, model_schema):
            times, timezone = _with_own_conventions(times, names["time"], options, user, rows.mask)
    rating = weight = quantity = None
    if "rating" in names:
        rating = _read_numbers(rows.column(names["rating"], role_cells.pop("rating")), "rating")
    if "quantity" in names:
        quantity = read_quantities(rows.column(names["quantity"], role_cells.pop("quantity")))
    if quantity is not None and names.get("weight") == names["quantity"]:
        weight = np.maximum(quantity, 0)
    elif "weight" in names:
        weight = _read_numbers(rows.column(names["weight"], role_cells.pop("weight")), "weight")
    if model_schema:
        warn_of_absent_context(table.name, context_names, model_schema)
    context, context_formats = read_context(
        {name: rows.column(column, context_cells.pop(name)) for name, column in context_names.items()},
        int(np.count_nonzero(rows.mask)),
        model_schema,
    )
    pa.default_memory_pool().release_unused()

    if times.time is None and times.clock is None:
        names.pop("time", None)
    role_columns: dict[str, Any] = {f"{role}_col": name for role, name in names.items()}
    data = Interactions(
        users=_vocabulary(coded[names["user"]]),
        catalog=Catalog(_vocabulary(coded[names["item"]])),
        user=user[rows.mask],
        item=rows.codes(coded[names["item"]]),
        time=times.time,
        rating=rating,
        weight=weight,
        quantity=quantity,
        schema=Schema(
            **role_columns,
            time_format=times.format,
            timezone=timezone,
            context=context_formats,
            guest_ids=guest_ids,
            kept_ids=kept_ids,
            ignored_roles=ignored_roles(options, model_schema),
            min_rating=model_schema.min_rating if model_schema and rating is not None else None,
            all_likes=bool(options.all_likes or (model_schema and model_schema.all_likes)),
        ),
        clock=times.clock,
        context=context,
        sessions=None if session is None else _vocabulary(coded[names["session"]]),
        session=None if session is None else session[rows.mask],
    )
    has_unused_ids = not rows.mask.all() or user.min() == UNKNOWN or session is not None
    del user, session
    data = with_guest_users(data)
    if "event" in names:
        event = coded[names["event"]]
        data = with_event_types(data, rows.codes(event), event.dictionary, options, model_schema)
    for role in ("label", "status"):
        if role in names:
            data = with_outcomes(data, role, rows.codes(coded[names[role]]), coded[names[role]].dictionary)
    if "title" in names:
        title = coded[names["title"]]
        data = data.titled(_most_common_texts(data, rows.codes(title), title.dictionary))
    if text_names:
        texts = [
            _most_common_texts(data, rows.codes(coded[name]), coded[name].dictionary)
            for name in text_names
            if name != names.get("title")
        ]
        data = replace(data, catalog=replace(data.catalog, descriptions=joined_texts(texts)))
        data = data.with_schema(text_cols=tuple(text_names))
    del coded
    data, survivors = apply_filters(data, options)
    if survivors is not None:
        rows.mask[rows.mask.copy()] = survivors
    pa.default_memory_pool().release_unused()
    data = data.compact() if has_unused_ids or survivors is not None else data
    data = with_rating_scale(data, model_schema, table.headed or options.rating_col is not None)
    report_feedback(data, is_for_training=model_schema is None)
    if model_schema is None:
        check_log(data, table, names, options)
    return data, rows.mask


def apply_filters(data: Interactions, options: ReadOptions) -> tuple[Interactions, np.ndarray | None]:
    """Apply `min_rating`, `all_likes` and the minimum counts to a log.

    Return the result, and a mask of the events that are left. The mask is None if no count was given.
    """
    if options.min_rating is not None:
        if data.rating is None:
            raise NeuralCFError(f"{option('min_rating')} needs ratings, and this log has none.")
        if unrated := int(np.count_nonzero(np.isnan(data.rating))):
            warn(
                f"With {option('min_rating')}, a row with no rating counts as seen but not liked: "
                f"{counted(unrated, 'row')}."
            )
        data = data.with_schema(min_rating=options.min_rating)
    if options.all_likes:
        data = data.with_schema(all_likes=True)
    if not options.min_user_count and not options.min_item_count:
        return data, None
    mask = k_core(data, options.min_user_count, options.min_item_count)
    return data.take(mask), mask


def _check_and_log_columns(table: Table, options: ReadOptions, names: dict[str, str]) -> None:
    """Refuse an option whose column the table lacks, and log which column has each role."""
    if options.min_rating is not None and "rating" not in names:
        raise NeuralCFError(
            f"{option('min_rating')} needs ratings, and {table.name} has none. Give {option('rating_col')}."
        )
    for name in ("target", "dislike"):
        if getattr(options, name) and "event" not in names:
            raise NeuralCFError(
                f"{option(name)} needs types of event, and {table.name} has none. Give {option('event_col')}."
            )
    if options.time_format == ORDER and options.timezone:
        raise NeuralCFError(
            f"{option('timezone')} would have no effect on an order, which has no dates. Leave it out."
        )
    if options.time_format not in (None, ORDER) and "time" not in names:
        raise NeuralCFError(
            f"{option('time_format')} needs times, and {table.name} has none. Give {option('time_col')}."
        )
    if table.headed:
        log.info(f"Columns: {', '.join(f'{role} = {name}' for role, name in names.items())}.")
    else:
        log.info(f"No header, so the columns are: {', '.join(table.columns)}.")


def _text_columns(table: Table, options: ReadOptions, model_schema: Schema | None) -> list[str]:
    """Return the log's own columns of item text. With an item table, a name may be one of that table's."""
    if options.text_col and options.item_features is None:
        return list(dict.fromkeys(require_column(table, "text", name) for name in options.text_col))
    wanted = options.text_col or (model_schema.text_cols if model_schema else ())
    return list(dict.fromkeys(filter(None, (match_column(name, table.columns) for name in wanted))))


def _rows_with_ids(
    table: Table,
    coded: dict[str, pa.DictionaryArray],
    names: dict[str, str],
    mask: np.ndarray | None,
    guest_ids: tuple[str, ...],
    kept_ids: tuple[str, ...],
) -> tuple[RowFilter, np.ndarray, np.ndarray | None]:
    """Select the rows in `mask` that have their ids and do not repeat the header.

    Also return every row's user, which is UNKNOWN for a guest, and its session if the table has sessions.
    A placeholder such as `NA` counts as an empty cell.
    """
    ids = {role: coded[names[role]] for role in ("user", "item", "session") if role in names}
    user, item = ids["user"], ids["item"]
    if not len(user):
        raise NeuralCFError(f"{table.name} has no rows.")
    rows = RowFilter(table, np.ones(len(user), dtype=bool) if mask is None else mask)
    missing = {role: placeholders(column.dictionary, kept_ids) for role, column in ids.items()}
    missing["user"] = [id_ for id_ in missing["user"] if id_ not in guest_ids]
    is_nobody, session = _is_among(user, ["", *missing["user"]]), None
    if "session" in ids:
        session = codes_without(ids["session"], ["", *missing["session"]])
        for role in ids:
            if missing[role] and (role == "session" or (role == "user" and names[role] != names["session"])):
                log.info(f"Some rows have no {role} in {names[role]!r}.{placeholder_advice(missing[role])}")
        is_nobody &= session == UNKNOWN
    remedy = f" If they are from guests, or are the later lines of an order, give {option('session_col')}."
    rows.drop(
        is_nobody,
        f"with no user id in {names['user']!r}",
        placeholder_advice(missing["user"]) + remedy * (session is None and len(table.columns) > 3),
    )
    rows.drop(
        _is_among(item, ["", *missing["item"]]),
        f"with no item id in {names['item']!r}",
        placeholder_advice(missing["item"]),
    )
    if table.headed:
        rows.drop(_is_among(user, [names["user"]]) & _is_among(item, [names["item"]]), "repeating the header")
    for name, column in {names[role]: column for role, column in ids.items()}.items():
        used = column.dictionary
        if not rows.mask.all():
            used = used.filter(np.bincount(rows.codes(column), minlength=len(used)) > 0)
        refuse_damaged(used, f"The column {name!r}", kept_ids)
    users = codes_without(user, ["", *guest_ids, *missing["user"]])
    return rows, users if session is None else users_of_sessions(users, session), session


def _is_among(coded: pa.DictionaryArray, texts: list[str]) -> np.ndarray:
    """Return a mask of the rows of a coded column that hold one of some texts."""
    found = pc.is_in(coded.dictionary, pa.array(texts, TEXT)).to_numpy(zero_copy_only=False)
    return found[coded.indices.to_numpy()] if found.any() else np.zeros(len(coded), bool)


def _vocabulary(coded: pa.DictionaryArray) -> Vocabulary:
    return Vocabulary(coded.dictionary.to_numpy(zero_copy_only=False))


def _read_order(rows: RowFilter, name: str | None, cells: pa.ChunkedArray | None) -> Times:
    """Parse the column of positions, and drop the rows that have none. With no column, number the rows."""
    if name is None or cells is None:
        log.info("No column gives positions, so the order is that of the rows.")
        return Times(np.flatnonzero(rows.mask) + 1, format=ORDER)
    cells = time_cells(Column(name, cells, str))
    remedy = f" To use the order of the rows, give {option('time_col', 'none')}."
    rows.drop(cells.is_null(nan_is_null=True).to_numpy(), f"with no position in {name!r}", remedy)
    return Times(parse_positions(rows.column(name, cells)), format=ORDER)


def _read_times(
    rows: RowFilter,
    name: str,
    cells: pa.ChunkedArray,
    options: ReadOptions,
    model_schema: Schema | None,
    timezone: str,
) -> Times:
    """Parse the time column, and drop the rows that have no time. A constant column gives no times."""
    model_has_times = bool(model_schema and model_schema.time_col)
    # A model with no times has no use for a column that was only guessed, so its faults do not matter.
    is_dispensable = model_schema is not None and not model_has_times and not options.time_col
    # Nor do those of a column that only its cells suggested. `check_log` then says that it goes unused.
    is_named = "+" in name or any(columns_for_role(role, [name]) for role in ("time", "foreign time"))
    is_chosen = is_named or options.time_col or options.time_format
    is_dispensable = is_dispensable or (model_schema is None and not is_chosen)
    no_times = option("time_col", "none")

    cells = time_cells(Column(name, cells, str))
    gaps = cells.is_null(nan_is_null=True)
    has_gaps = pc.any(gaps).as_py()
    filled = rows.column(name, pc.if_else(gaps, None, cells) if has_gaps else cells).cells.drop_null()
    is_constant = not len(filled) or pc.all(pc.equal(filled, filled[0])).as_py()
    # A short table for a model that knows times may well be of one instant.
    if is_constant and not (model_has_times and len(filled) and filled[0].cast(TEXT).as_py() != "0"):
        log.info(
            f"The column {name!r} has {'one value' if len(filled) else 'no values'}, so the log has no times."
        )
        return Times()
    del filled

    untimed, selected = np.count_nonzero(gaps.to_numpy() & rows.mask), np.count_nonzero(rows.mask)
    if is_dispensable and untimed:
        return Times()
    most = 0 if is_later_step(name) and model_schema is None else max(_MOST_UNTIMED * selected, _FEW_ROWS)
    if not options.time_col and untimed > most:
        remedy = "Fill them in" if model_has_times else f"To keep them and read no times, give {no_times}"
        raise NeuralCFError(
            f"{untimed:,} of the {selected:,} rows of {rows.table.name} have no time in {name!r}. {remedy}. "
            f"To drop them, give {option('time_col', name)}."
        )
    rows.drop(gaps.to_numpy(), f"with no time in {name!r}", f" To keep such rows, give {no_times}.")
    column = rows.column(name, cells)
    likely_format = model_schema.time_format if model_schema else None
    try:
        return parse_moments(column, options.time_format, timezone, likely_format)
    except NeuralCFError as error:
        if not options.time_format and not rows.mask.all():
            with suppress(NeuralCFError):  # the rows that were left out may tell day from month
                _, time_format = parse_times(Column(name, cells.drop_null(), str), None, timezone)
                return parse_moments(column, time_format, timezone, None)
        if is_dispensable:
            return Times()
        if options.time_col or options.time_format or re.search("time_col", str(error)):
            raise
        raise NeuralCFError(f"{embedded(error)}\nTo read no times, give {no_times}.") from None


def _with_own_conventions(
    times: Times, name: str, options: ReadOptions, user: np.ndarray, mask: np.ndarray
) -> tuple[Times, str]:
    """Return the times and their zone, inferred from the cells unless an option or a model decides."""
    if times.zone not in (None, "UTC"):
        log.info(
            f"Weekdays and hours are in the zone {times.zone}, which matches the UTC offsets in {name!r}. "
            f"To change that, give {option('timezone')}."
        )
    if options.time_format or times.time is None or not 0 <= times.time[0] <= times.time.max() < _END_OF_1970:
        return times, times.zone or "UTC"
    if (positions := as_positions(times.time, user[mask])) is not None:
        log.info(
            f"{name!r} counts each user's events, so it is read as with {option('time_format', ORDER)}. "
            f"For Unix times, give {option('time_format', 's')}."
        )
        return Times(positions, format=ORDER), "UTC"
    log.info(
        f"The times in {name!r} all fall in 1970. If they give only the order of the events, "
        f"give {option('time_format', ORDER)}."
    )
    return times, times.zone or "UTC"


def _read_numbers(column: Column, role: str) -> np.ndarray:
    """Parse ratings or weights as float32. Refuse an infinite value, and a negative or empty weight."""
    remedy = f", or give another {option(f'{role}_col')} (or none)"
    values = as_array(parse_numbers(column, remedy), np.float32)
    if (wrong := np.isinf(values)).any():
        raise column.error(int(wrong.argmax()), f"is not a finite {role}, or is too large. Correct it.")
    if role == "weight" and (wrong := ~(values >= 0)).any():
        row = int(wrong.argmax())
        problem = "is a negative weight" if values[row] < 0 else "is not a weight"
        raise column.error(row, f"{problem}. Leave such rows out with {positive_condition(column.name)}.")
    return values


def _most_common_texts(data: Interactions, codes: np.ndarray, texts: pa.Array) -> np.ndarray:
    """Return each item's most common text that is not empty. A tie goes to the first in sorted order.

    `codes` holds each event's index in `texts`.
    """
    filled = codes != pc.index(texts, "").as_py()
    pairs, counts = np.unique(
        data.item[filled].astype(np.int64) * len(texts) + codes[filled], return_counts=True
    )
    item, title = np.divmod(pairs[np.argsort(-counts, kind="stable")], len(texts))
    item, first = np.unique(item, return_index=True)
    titles = np.full(len(data.items), "", dtype=object)
    titles[item] = texts.take(title[first]).to_numpy(zero_copy_only=False)
    return titles
