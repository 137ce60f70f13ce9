"""From a table of columns to the events of a log."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError, counted, log, warn
from neuralcf.data.interactions import Interactions
from neuralcf.data.k_core import frequent
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.io.columns import candidates, find_columns, match
from neuralcf.io.context import context_columns, read_context, warn_of_absent
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.moments import Times, parse_moments
from neuralcf.io.parse.numbers import as_array, parse_numbers
from neuralcf.io.parse.times import parse_times
from neuralcf.io.row_filter import Kept, rows_where, time_cells, zone_of
from neuralcf.io.tables.cells import TEXT, is_numeric
from neuralcf.io.tables.engine import identifier
from neuralcf.io.tables.table import Column, Table


def to_events(
    table: Table, options: ReadOptions, like: Schema | None, threads: int
) -> tuple[Interactions, np.ndarray]:
    """The events, and a mask of the rows that they are. `like` is the layout of a model's log."""
    context = context_columns(table, options.context_col, like)
    if options.item_features is not None and not match(options.title_col, table.columns):
        options = options.model_copy(update={"title_col": None})  # it is for the item table
    names, timezone = find_columns(table, options, like, context=context.values()), zone_of(options, like)
    if options.min_rating is not None and "rating" not in names:
        raise NeuralCFError(f"--min-rating needs ratings, and {table.name} has none. Give --rating-col.")
    if options.time_format and "time" not in names:
        raise NeuralCFError(f"--time-format needs times, and {table.name} has none. Give --time-col.")
    chosen = ", ".join(f"{role} = {name}" for role, name in names.items())
    log.info(
        f"Columns: {chosen}."
        if table.headed
        else f"No header, so the columns are: {', '.join(table.columns)}."
    )

    mask = rows_where(table, options, like, threads)
    quantities = [name for name in candidates("quantity", table.columns) if name not in names.values()][:1]
    cells, coded = table.load(
        [names[role] for role in ("time", "rating", "weight") if role in names]
        + quantities
        + [*context.values()],
        [names[role] for role in ("user", "item", "title") if role in names],
    )
    user, item = coded[names["user"]], coded[names["item"]]
    if not len(user):
        raise NeuralCFError(f"{table.name} has no rows.")
    kept = Kept(table, np.ones(len(user), dtype=bool) if mask is None else mask)
    kept.drop(_equal(user, ""), f"with no user id in {names['user']!r}")
    kept.drop(_equal(item, ""), f"with no item id in {names['item']!r}")
    if table.headed:
        kept.drop(_equal(user, names["user"]) & _equal(item, names["item"]), "repeating the header")

    # Each column is let go as soon as it is converted, which bounds the peak of memory.
    of_role = {role: cells[names[role]] for role in ("time", "rating", "weight") if role in names}
    returns = [(name, cells[name]) for name in quantities]
    of_context = {name: cells[column] for name, column in context.items()}
    del cells
    times = Times()
    if "time" in names:
        times = _times(kept, names["time"], of_role.pop("time"), options, like, timezone)
    rating, weight = (
        _amounts(kept.column(names[role], of_role.pop(role)), role) if role in names else None
        for role in ("rating", "weight")
    )
    if returns:
        _note_returns(kept.column(*returns.pop()))
    if like:
        warn_of_absent(table.name, context, like)
    situation, kinds = read_context(
        {name: kept.column(column, of_context.pop(name)) for name, column in context.items()},
        int(np.count_nonzero(kept.mask)),
        like,
    )
    pa.default_memory_pool().release_unused()
    if times.time is None and times.clock is None:
        names.pop("time", None)
    roles: dict[str, Any] = {f"{role}_col": name for role, name in names.items()}
    schema = Schema(
        **roles,
        time_format=times.format,
        timezone=timezone,
        context=kinds,
    )
    users, items = (Vocabulary(ids.dictionary.to_numpy(zero_copy_only=False)) for ids in (user, item))
    data = Interactions(
        users,
        items,
        kept.codes(user),
        kept.codes(item),
        times.time,
        rating,
        weight,
        schema=schema,
        clock=times.clock,
        context=situation,
    )
    if "title" in names:
        title = coded[names["title"]]
        data = replace(data, titles=_commonest(data, kept.codes(title), title.dictionary))
    del coded, user, item
    data, left = narrowed(data, options)
    if left is not None:
        kept.mask[kept.mask.copy()] = left
    pa.default_memory_pool().release_unused()
    return data if kept.mask.all() else data.compact(), kept.mask


def narrowed(data: Interactions, options: ReadOptions) -> tuple[Interactions, np.ndarray | None]:
    """The log under `min_rating` and the least counts, and a mask of the events left if any had to go."""
    if options.min_rating is not None:
        if data.rating is None:
            raise NeuralCFError("--min-rating needs ratings, and this log has none.")
        if unrated := int(np.count_nonzero(np.isnan(data.rating))):
            warn(f"With --min-rating, no rating means seen but not liked: {counted(unrated, 'row')}.")
        data = data.with_schema(min_rating=options.min_rating)
    if not options.min_user_count and not options.min_item_count:
        return data, None
    mask = frequent(data, options.min_user_count, options.min_item_count)
    return data.take(mask), mask


def _equal(coded: pa.DictionaryArray, text: str) -> np.ndarray:
    return coded.indices.to_numpy() == pc.index(coded.dictionary, text).as_py()


def _times(
    kept: Kept, name: str, cells: pa.ChunkedArray, options: ReadOptions, like: Schema | None, timezone: str
) -> Times:
    cells = time_cells(Column(name, cells, str))
    gaps = cells.is_null(nan_is_null=True)
    filled = kept.column(
        name, pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells
    ).cells.drop_null()
    constant = not len(filled) or pc.all(pc.equal(filled, filled[0])).as_py()
    # A short table for a model that knows times may well be of one instant.
    if constant and not (like and like.time_col and len(filled) and filled[0].cast(TEXT).as_py() != "0"):
        log.info(
            f"The column {name!r} has {'one value' if len(filled) else 'no values'}, so the log has no times."
        )
        return Times()
    del filled
    if like and not like.time_col and not options.time_col and pc.any(gaps).as_py():
        return Times()  # the model has no use for them
    kept.drop(gaps.to_numpy(), f"with no time in {name!r}", " To keep such rows, give --time-col none.")
    column = kept.column(name, cells)
    try:
        return parse_moments(column, options.time_format, timezone, like.time_format if like else None)
    except NeuralCFError as error:
        if not options.time_format and not kept.mask.all():
            with suppress(NeuralCFError):  # the rows that were left out may tell day from month
                _, found = parse_times(Column(name, cells.drop_null(), str), None, timezone)
                return parse_moments(column, found, timezone, None)
        if like and not like.time_col and not options.time_col:
            return Times()
        if options.time_col or options.time_format or "--time-col" in str(error):
            raise
        raise NeuralCFError(f"{error}\nTo read no times, give --time-col none.") from None


def _amounts(column: Column, role: str) -> np.ndarray:
    values = as_array(parse_numbers(column, f", or give another --{role}-col (or none)"), np.float32)
    if (wrong := np.isinf(values)).any():
        raise column.error(int(wrong.argmax()), f"is not a finite {role}, or is too large. Correct it.")
    if role == "weight" and (wrong := ~(values >= 0)).any():
        row = int(wrong.argmax())
        problem = "is a negative weight" if values[row] < 0 else "is not a weight"
        raise column.error(row, f"{problem}. Leave such rows out with {_positive(column.name)}.")
    return values


def _positive(name: str) -> str:
    return (
        f'--where "{name} > 0"'
        if re.fullmatch(r"[A-Za-z_]\w*", name)
        else f"--where '{identifier(name)} > 0'"
    )


def _note_returns(quantity: Column) -> None:
    cells = quantity.cells
    if cells.type == TEXT:
        negative = pc.match_substring_regex(cells, "^\\s*[-\u2212][\\d.,]*[1-9]")
    elif is_numeric(cells.type):
        negative = pc.less(cells, 0)
    else:
        return
    if count := pc.sum(negative).as_py():
        warn(
            f"{quantity.name!r} is negative in {counted(count, 'row')}, which may be returns but count as "
            f"likes. Leave them out with {_positive(quantity.name)}."
        )


def _commonest(data: Interactions, codes: np.ndarray, texts: pa.Array) -> np.ndarray:
    """Each item's most common title that is not empty; of equals, the first in sorted order."""
    filled = codes != pc.index(texts, "").as_py()
    pairs, counts = np.unique(
        data.item[filled].astype(np.int64) * len(texts) + codes[filled], return_counts=True
    )
    item, title = np.divmod(pairs[np.argsort(-counts, kind="stable")], len(texts))
    item, first = np.unique(item, return_index=True)
    titles = np.full(len(data.items), "", dtype=object)
    titles[item] = texts.take(title[first]).to_numpy(zero_copy_only=False)
    return titles
