"""A table of users and items to score, with the time and the context of each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.data.attributes import Attributes
from neuralcf.data.clocks import week_hours
from neuralcf.data.query import NO_TIME
from neuralcf.data.schema import Schema
from neuralcf.io.columns import find_columns
from neuralcf.io.context import context_columns, read_context, warn_of_absent
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.moments import parse_moments
from neuralcf.io.row_filter import Kept, rows_where, time_cells, zone_of
from neuralcf.io.tables.table import Column, Table


class Pairs(NamedTuple):
    """The last three are None unless both the table and the model's log have them."""

    table: pd.DataFrame
    """The input's own rows, in order."""
    users: np.ndarray
    """str per row; empty where the cell is."""
    items: np.ndarray
    time: np.ndarray | None = None
    """int64 per row: microseconds since 1970-01-01 UTC, or NO_TIME. None for times with no date."""
    week_hour: np.ndarray | None = None
    """int16 per row: hours since Monday 00:00 in the model's zone, or -1."""
    context: Attributes | None = None


def to_pairs(
    table: Table, own: pd.DataFrame | None, options: ReadOptions, schema: Schema, threads: int
) -> Pairs:
    """`own` is the frame that the table stands for, if there is one."""
    if not schema.time_col and (options.time_col or "none").lower() != "none":
        raise NeuralCFError("--time-col would have no effect on a model that knows no times. Leave it out.")
    context = context_columns(table, None, schema)
    roles = ("user", "item", "time") if schema.time_col else ("user", "item")
    names = find_columns(table, options, schema, roles, context.values())
    chosen = [f"{role} = {name}" for role, name in names.items()]
    log.info(f"Columns: {', '.join(chosen)}{'; context: ' * bool(context)}{', '.join(context.values())}.")
    mask = rows_where(table, options, schema, threads)
    wanted = table.columns if own is None else [*context.values(), *list(names.values())[2:]]
    cells, coded = table.load(wanted, [names["user"], names["item"]])
    kept = Kept(table, np.ones(len(coded[names["user"]]), dtype=bool) if mask is None else mask)

    frame = pa.table(cells).to_pandas(types_mapper=_exact_integers) if own is None else own
    if mask is not None:
        frame = frame[mask].reset_index(drop=True) if own is None else frame[mask]
    users, items = (
        ids.dictionary.to_numpy(zero_copy_only=False)[kept.codes(ids)]
        for ids in (coded[names["user"]], coded[names["item"]])
    )
    time = week_hour = situation = None
    if "time" in names:
        time, week_hour = _times(kept.column(names["time"], cells[names["time"]]), options, schema)
    if context:
        warn_of_absent(table.name, context, schema)
        columns = {name: kept.column(column, cells[column]) for name, column in context.items()}
        situation, _ = read_context(columns, len(users), schema)
    return Pairs(frame, users, items, time, week_hour, situation)


def _times(column: Column, options: ReadOptions, schema: Schema) -> tuple[np.ndarray | None, np.ndarray]:
    cells = time_cells(column)
    rows = np.flatnonzero(~cells.is_null(nan_is_null=True).to_numpy())
    time, week_hour = np.full(len(cells), NO_TIME), np.full(len(cells), -1, dtype=np.int16)
    if not len(rows):
        return time, week_hour
    filled = Column(column.name, cells.take(rows), lambda row: column.place(rows[row]))
    found = parse_moments(filled, options.time_format, zone_of(options, schema), schema.time_format)
    if found.clock is not None:
        week_hour[rows] = found.clock // 60
        return None, week_hour
    time[rows] = found.time
    week_hour[rows] = week_hours(time[rows], schema.timezone)
    return time, week_hour


def _exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Integers with gaps would otherwise become floats."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
