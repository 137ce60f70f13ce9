"""Read a log from a path, a glob, a named data set or a table in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.threads import thread_count
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.io.columns import expected_log
from neuralcf.io.context import warn_of_absent
from neuralcf.io.datasets import named
from neuralcf.io.events import narrowed, to_events
from neuralcf.io.feature_tables import with_features
from neuralcf.io.options import FOR_PAIRS, ReadOptions
from neuralcf.io.pairs import Pairs, to_pairs
from neuralcf.io.tables.frames import flat
from neuralcf.io.tables.sources import open_table
from neuralcf.io.tables.table import Table

_FILTERS = {"min_rating", "min_user_count", "min_item_count"}


def read(source: Any, *, threads: int | None = None, **options: Any) -> Interactions:
    """Read a log of who did what.

    `source` is a path or glob (CSV and the like, Parquet, JSON Lines, gzip of those, xlsx), the name of a
    data set, a pandas, Polars or Arrow table, or a SciPy sparse matrix. Columns are found by their names.
    The options are the fields of `ReadOptions`, such as `user_col`, `where`, `min_rating`, `context_col`
    (a name or a list) and `item_features` (a path or a table).
    """
    return _read(source, None, "train", threads, ReadOptions(**options))


def read_like(
    source: Any, schema: Schema, *, part: str = "test", threads: int | None = None, **options: Any
) -> Interactions:
    """Read a later log for a model, with the columns, context and time conventions of the model's own."""
    return _read(source, schema, part, threads, ReadOptions(**options))


def read_with_rows(
    source: Any, *, threads: int | None = None, **options: Any
) -> tuple[Interactions, pa.Table]:
    """A log, and for each of its events the input's row, with all columns as they were."""
    asked, threads = ReadOptions(**options), thread_count(threads)
    if isinstance(source, Interactions):
        data = _read(source, None, "train", threads, asked)
        return data, pa.Table.from_pandas(data.to_frame(), preserve_index=False)
    with _opened(source, None, "train", threads, asked) as (table, asked):
        data, mask = to_events(table, asked, None, threads)
        return _titled(with_features(data, asked, None, threads), source), table.whole().filter(mask)


def read_pairs(source: Any, schema: Schema, *, threads: int | None = None, **options: Any) -> Pairs:
    """A table's own rows, in order, with the user, item, time and context of each. No row is dropped."""
    asked, threads = ReadOptions(**options), thread_count(threads)
    _allow_only(FOR_PAIRS, asked, "on a table of pairs")
    if isinstance(source, Interactions):
        names = {"user_col": "user", "item_col": "item", "time_col": schema.time_col and "time"}
        source, schema = source.to_frame(), schema.model_copy(update=names)
    with _opened(source, schema, "test", threads, asked) as (table, asked):
        return to_pairs(
            table, flat(source) if isinstance(source, pd.DataFrame) else None, asked, schema, threads
        )


def note_likes(data: Interactions) -> None:
    """Say so where low ratings are about to be learned as likes."""
    if data.rating is None or data.schema.min_rating is not None or not len(data):
        return
    low, high = np.fmin.reduce(data.rating), np.fmax.reduce(data.rating)
    if not np.isnan(low):
        log.info(
            f"Every row counts as a like, whatever its rating ({low:g} to {high:g}). "
            "To learn only from the higher ones, give --min-rating."
        )


def _read(
    source: Any, like: Schema | None, part: str, threads: int | None, options: ReadOptions
) -> Interactions:
    threads = thread_count(threads)
    if isinstance(source, Interactions):
        data = _refiltered(source, options)
        if like is not None:
            warn_of_absent("The log", () if data.context is None else data.context.names, like)
    else:
        with _opened(source, like, part, threads, options) as (table, completed):
            data = to_events(table, completed, like, threads)[0]
    data = _titled(with_features(data, options, like, threads), source)
    if like is None:
        return data
    if data.rating is not None and data.schema.min_rating is None:
        data = data.with_schema(min_rating=like.min_rating)
    # Whatever zone the times were written in, the model knows weekdays and hours in its own.
    return data.with_schema(timezone=like.timezone) if like.time_col else data


@contextmanager
def _opened(
    source: Any, like: Schema | None, part: str, threads: int, options: ReadOptions
) -> Iterator[tuple[Table, ReadOptions]]:
    if named.is_name(source):
        source, defaults = named.locate(source, part, threads)
        options = options.over(defaults)
    elif isinstance(source, str) and source.replace("-", "").isalnum() and not any(Path().glob(source[:200])):
        raise NeuralCFError(f"There is no file {source!r}. {unknown_name('data set', source, named.NAMES)}")
    expected = expected_log(options, like)
    with open_table(source, options, expected, threads, shared_encoding=options.has_features) as table:
        yield table, options


def _titled(data: Interactions, source: Any) -> Interactions:
    if not named.is_name(source) or (data.titles is not None and all(data.titles)):
        return data
    titles = named.titles(source)
    return (
        data.titled(np.array([titles.get(i, "") for i in data.items.ids], dtype=object)) if titles else data
    )


def _refiltered(data: Interactions, options: ReadOptions) -> Interactions:
    allowed = _FILTERS | ({"item_features", "user_features", "encoding"} if options.has_features else set())
    if options.item_features is not None:  # the new table takes the place of any earlier one
        allowed, data = allowed | {"title_col"}, data.compact(keep_items=False)
    _allow_only(allowed, options, "on a log that is already read")
    data, mask = narrowed(data, options)
    return data if mask is None else data.compact()


def _allow_only(allowed: set[str], options: ReadOptions, situation: str) -> None:
    for name in options.given:
        if name not in allowed:
            raise NeuralCFError(f"--{name.replace('_', '-')} would have no effect {situation}. Leave it out.")
