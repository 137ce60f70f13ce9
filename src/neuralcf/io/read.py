"""Read a log from a path, a glob, a named data set or a table in memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Never

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.report import Origin
from neuralcf.core.spelling import option
from neuralcf.core.threads import thread_count
from neuralcf.core.urls import is_database, without_passwords
from neuralcf.data.catalog import Catalog
from neuralcf.data.guests import with_guests_apart, with_guests_as_users
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.io.columns import log_header_rules
from neuralcf.io.context import warn_of_absent_context
from neuralcf.io.datasets import named
from neuralcf.io.events import apply_filters, to_events
from neuralcf.io.feature_tables import with_features
from neuralcf.io.feedback import read_as_model_does
from neuralcf.io.inputs import access_of
from neuralcf.io.options import FOR_PAIRS, ROLES, ReadOptions
from neuralcf.io.pairs import Pairs, to_pairs
from neuralcf.io.tables.frames import flat
from neuralcf.io.tables.sources import open_table
from neuralcf.io.tables.table import SAMPLE_ROWS, Table

_FILTERS = {"min_rating", "all_likes", "min_user_count", "min_item_count"}
_QUERIES = ("query", "item_query", "user_query")


def read(
    source: Any,
    *,
    threads: int | None = None,
    user_col: str | int | None = None,
    item_col: str | int | None = None,
    time_col: str | int | None = None,
    rating_col: str | int | None = None,
    weight_col: str | int | None = None,
    session_col: str | int | None = None,
    guest_id: str | int | Sequence[str | int] | None = None,
    keep_id: str | Sequence[str] | None = None,
    event_col: str | int | None = None,
    quantity_col: str | int | None = None,
    label_col: str | int | None = None,
    status_col: str | int | None = None,
    target: str | int | Sequence[str | int] | None = None,
    dislike: str | int | Sequence[str | int] | None = None,
    context_col: str | int | Sequence[str | int] | None = None,
    title_col: str | int | None = None,
    text_col: str | int | Sequence[str | int] | None = None,
    item_features: Any = None,
    user_features: Any = None,
    where: str | None = None,
    min_rating: float | None = None,
    all_likes: bool | None = None,
    min_user_count: int | None = None,
    min_item_count: int | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    format: Literal["csv", "parquet", "jsonl", "xlsx", "adjacency", "matrix"] | None = None,
    quotes: Literal["double", "backslash", "none"] | None = None,
    query: str | None = None,
    item_query: str | None = None,
    user_query: str | None = None,
    **unknown: Never,
) -> Interactions:
    """Read a log of user-item events from a file, a database or a table.

    Most logs need no options. Columns are found by their names, and an option that is left at None is
    inferred from the data or has no effect. In a table with no header, a column can be given by its position,
    which counts from 1 in a file. A "like" is a row that the model learns to predict, such as a purchase or a
    high rating.

    Args:
        source: The log. It may be a file (CSV or other delimited text, Parquet, JSON or xlsx, compressed or
            not), a glob, a folder, an archive, "-" for standard input, the URL of a PostgreSQL or SQLite
            database, or the name of a data set such as "ml-100k". It may also be a pandas, Polars or Arrow
            table, a SciPy sparse matrix, or a log that is already read, which is then filtered or given
            features.
        threads: How many threads to read with. The default is every CPU that the process may use.
        user_col: The column of user ids.
        item_col: The column of item ids.
        time_col: The column of times, or "none" to read no times.
        rating_col: The column of ratings, or "none" to read no ratings.
        weight_col: A column of weights, such as a quantity. The weights of a repeated pair add up.
        session_col: The column of session ids, such as visits, orders or invoices, or "none" to ignore them.
            A row with a session and no user belongs to a guest. With no user column, each session is a user.
        guest_id: A user id that marks anonymous visitors, such as "0", or a list of such ids.
        keep_id: An id such as "NA" or "NULL" that should be read as a real id and not as a missing value, or
            a list of such ids.
        event_col: The column of event types, such as view and purchase, or "none" to ignore them.
        quantity_col: The column of quantities, in which a negative number marks a return, or "none".
        label_col: The column that marks each row as a like or not, with 1 and 0 or yes and no, or "none".
        status_col: The column of order statuses, such as cancelled, or "none".
        target: The event type that counts as a like, or a list of such types. Other types are then neutral.
            By default, each type is judged by its name.
        dislike: The event type that counts as a dislike, or a list of such types.
        context_col: A column, or a list of columns, that describe each event, such as its device.
        title_col: A column of item titles, in the log or the item table, or "none".
        text_col: A column of text about each item, in the log or the item table, or a list of columns. The
            default is the item table's descriptions. If it is given, items that have text and no events can
            be recommended too.
        item_features: A path or a table with a row for each item: its id, genres, price, vector and so on.
        user_features: A path or a table with a row for each user: their id, age, region and so on.
        where: A SQL condition that a row must meet, such as "Quantity > 0".
        min_rating: The lowest rating that is a like. Other rows count as seen, but not as liked.
        all_likes: Whether every row is a like, whatever its rating, type or quantity, as in the papers.
        min_user_count: Drop the users with fewer distinct items than this.
        min_item_count: Drop the items with fewer distinct users than this.
        sep: The separator of a text file, such as ";", "::", "tab" or "space".
        encoding: The encoding of the text files, such as "cp1252". The default is UTF-8.
        time_format: A `strptime` pattern such as "%d/%m/%Y %H:%M", or a Unix unit: "s", "ms", "us" or "ns".
            "order" means positions with no dates or, if there is no such column, the order of the rows.
        timezone: The zone of times that have no offset, such as "Europe/London". The default is UTC.
        format: The format of the files. "adjacency" means lines of `user item item ...`, and "matrix" a row
            for each user and a column for each item.
        quotes: How a quote inside a cell of a text file is written, or "none" if no cell is quoted.
        query: The SQL query that selects the rows, if the source is a database URL. Otherwise it selects a
            feature table that is in a database.
        item_query: The SQL query that selects the item table, if `item_features` is a database URL.
        user_query: The SQL query that selects the user table, if `user_features` is a database URL.
        **unknown: Any other name is refused, with the nearest option as a suggestion.

    Returns:
        The log, as `Interactions`. Its ids are text, and its events are in the order of the source's rows.

    Raises:
        NeuralCFError: The source cannot be read, or an option is not valid or would have no effect.

    Example:
        >>> orders = pandas.DataFrame({"customer": [1, 1, 2], "sku": ["a", "b", "a"], "qty": [2, -1, 5]})
        >>> neuralcf.read(orders, where="qty > 0")
        <Interactions: 2 events, 2 users, 1 item>
    """
    options = {name: value for name, value in locals().items() if name in ReadOptions.model_fields}
    return with_guests_apart(read_log(source, threads=threads, **options, **unknown))


def read_log(source: Any, *, threads: int | None = None, **options: Any) -> Interactions:
    """Do the work of `read`, and return the log as models learn from it: with its guests as users."""
    return _read(source, None, "train", threads, ReadOptions(**options))


def read_for_model(
    source: Any, schema: Schema, *, part: str = "test", threads: int | None = None, **options: Any
) -> Interactions:
    """Read a later log for a model, with the columns, context and time conventions in its `schema`.

    If the source is a named data set, `part` says whether its "train" or its "test" part is read.
    """
    return _read(source, schema, part, threads, ReadOptions(**options))


def read_item_table(data: Interactions, *, threads: int | None = None, **options: Any) -> Interactions:
    """Read the table of the option `item_features` for a model's log, as a log that has no events."""
    read_options = ReadOptions(**options)
    _allow_only(
        {"item_features", "title_col", "text_col", "encoding", *_QUERIES}, read_options, "with no new rows"
    )
    schema = data.schema.model_copy(update={"item_features": {}, "title_col": None})
    no_events = np.empty(0, np.int32)
    empty = Interactions(Vocabulary([]), Catalog(data.items), no_events, no_events, schema=schema)
    remembered = data.schema.model_copy(
        update={"item_features": data.schema.item_features | data.schema.item_table}
    )
    return with_features(empty, read_options, remembered, thread_count(threads))


def read_with_rows(
    source: Any, *, threads: int | None = None, **options: Any
) -> tuple[Interactions, pa.Table]:
    """Return a log, and a table with the source's row for each event, with all columns as they were."""
    read_options = ReadOptions(**options)
    threads = thread_count(threads)
    if isinstance(source, Interactions):
        data = _read(source, None, "train", threads, read_options)
        frame = data.to_frame()
        frame.loc[data.is_guest[data.user], "user"] = ""
        return data, pa.Table.from_pandas(frame, preserve_index=False)
    with _open_source(source, None, "train", threads, read_options) as (table, read_options):
        data, mask = to_events(table, read_options, None, threads)
        data = with_features(data, read_options, None, threads)
        return _with_data_set_titles(data, source), table.whole().filter(mask)


def read_with_sample(
    source: Any, threads: int, options: ReadOptions
) -> tuple[Interactions, dict[str, list[str]]]:
    """Return a log, and the first cells of each of its source's columns."""
    if isinstance(source, Interactions):
        data = _read(source, None, "train", threads, options)
        frame = data.take(np.arange(min(len(data), SAMPLE_ROWS))).to_frame().astype(str)
        roles = {f"{role}_col": role for role in ROLES if role in frame}
        return data.with_schema(**roles), {str(name): cells.tolist() for name, cells in frame.items()}
    with _open_source(source, None, "train", threads, options) as (table, options):
        return with_features(
            to_events(table, options, None, threads)[0], options, None, threads
        ), table.sample


def read_pairs(source: Any, schema: Schema, *, threads: int | None = None, **options: Any) -> Pairs:
    """Return a table's rows in order, with the user, item, time and context of each.

    Only `where` removes rows: one with an empty id or time stays.
    """
    read_options = ReadOptions(**options)
    threads = thread_count(threads)
    _allow_only(FOR_PAIRS, read_options, "on a table of pairs")
    if isinstance(source, Interactions):
        names = {"user_col": "user", "item_col": "item", "time_col": schema.time_col and "time"}
        source = source.to_frame()
        schema = schema.model_copy(update=names)
    with _open_source(source, schema, "test", threads, read_options) as (table, read_options):
        source_frame = flat(source) if isinstance(source, pd.DataFrame) else None
        return to_pairs(table, source_frame, read_options, schema, threads)


def _read(
    source: Any, model_schema: Schema | None, part: str, threads: int | None, options: ReadOptions
) -> Interactions:
    """Read a log with its feature tables. With a model's schema, follow that model's conventions."""
    threads = thread_count(threads)
    if isinstance(source, Interactions):
        data = _filter_again(with_guests_as_users(source), options)
        if model_schema is not None:
            warn_of_absent_context(
                "The log", () if data.context is None else data.context.names, model_schema
            )
    else:
        with _open_source(source, model_schema, part, threads, options) as (table, completed):
            data = to_events(table, completed, model_schema, threads)[0]
    data = _with_data_set_titles(with_features(data, options, model_schema, threads), source)
    if options.given or not isinstance(source, Interactions):
        access = source.access if isinstance(source, Interactions) else access_of(source)
        access &= access_of(options.item_features, options.user_features)
        data = replace(data, origin=_origin(source, options), access=access)
    if model_schema is None:
        return data
    if isinstance(source, Interactions):
        data = read_as_model_does(data, options, model_schema)
    # Whatever zone the times were written in, the model knows weekdays and hours in its own.
    return data.with_schema(timezone=model_schema.timezone) if model_schema.time_col else data


def _origin(source: Any, options: ReadOptions) -> Origin:
    """Return the log's source and reading options. A table in memory has no name, so has no source."""

    def plain(value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return without_passwords(os.fsencode(value).decode(errors="replace"))
        return list(value) if isinstance(value, tuple) else value if isinstance(value, int | float) else None

    earlier = source.origin if isinstance(source, Interactions) else Origin(source=plain(source))
    given = {name: value for name, one in options.given.items() if (value := plain(one)) is not None}
    if options.where is not None:  # it is applied again, so it must stay exact
        given["where"] = options.where
    return earlier.model_copy(update={"options": earlier.options | given})


@contextmanager
def _open_source(
    source: Any, model_schema: Schema | None, part: str, threads: int, options: ReadOptions
) -> Iterator[tuple[Table, ReadOptions]]:
    """Open a source as a table. Yield it with the options, completed by those of a named data set."""
    if named.is_name(source):
        source, defaults = named.locate(source, part, threads)
        options = options.with_defaults(defaults)
    elif isinstance(source, str) and source.replace("-", "").isalnum() and not any(Path().glob(source[:200])):
        raise NeuralCFError(f"There is no file {source!r}. {unknown_name('data set', source, named.NAMES)}")
    if (
        options.query
        and options.has_features
        and not any(map(is_database, (source, options.item_features, options.user_features)))
    ):
        raise NeuralCFError(
            f"{option('query')} would have no effect on anything but a database. Leave it out."
        )
    for side in ("item", "user"):
        if (
            is_database(source)
            and is_database(getattr(options, f"{side}_features"))
            and not getattr(options, f"{side}_query")
        ):
            raise NeuralCFError(
                f"Give the SQL query that selects the {side} table, with {option(f'{side}_query')}."
            )
    expected = log_header_rules(options, model_schema)
    with open_table(source, options, expected, threads, shared=options.has_features) as table:
        yield table, options


def _with_data_set_titles(data: Interactions, source: Any) -> Interactions:
    """Fill in missing titles from the item table of a named data set, if the source is one."""
    if not named.is_name(source) or (data.titles is not None and all(data.titles)):
        return data
    titles = named.titles(source)
    if not titles:
        return data
    return data.titled(np.array([titles.get(item, "") for item in data.items.ids], dtype=object))


def _filter_again(data: Interactions, options: ReadOptions) -> Interactions:
    """Apply the options that still have a meaning for a log that is already read, and refuse the rest."""
    allowed = _FILTERS | (
        {"item_features", "user_features", "encoding", *_QUERIES} if options.has_features else set()
    )
    if options.item_features is not None:  # the new table takes the place of any earlier one
        allowed |= {"title_col", "text_col"}
        data = data.compact(keep_items=False)
    _allow_only(allowed, options, "on a log that is already read")
    data, mask = apply_filters(data, options)
    return data if mask is None else data.compact()


def _allow_only(allowed: set[str], options: ReadOptions, situation: str) -> None:
    """Refuse any option that is given but is not `allowed`."""
    for name in options.given:
        if name not in allowed:
            raise NeuralCFError(f"{option(name)} would have no effect {situation}. Leave it out.")
