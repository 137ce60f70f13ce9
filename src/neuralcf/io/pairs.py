"""Read a table of (user, item) pairs to score, with the time and the context of each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.spelling import option
from neuralcf.data.attributes import Attributes
from neuralcf.data.clocks import week_hours
from neuralcf.data.histories import NO_TIME
from neuralcf.data.schema import Schema
from neuralcf.io.columns import find_columns
from neuralcf.io.context import find_context_columns, read_context, warn_of_absent_context
from neuralcf.io.options import ReadOptions
from neuralcf.io.parse.moments import parse_moments
from neuralcf.io.parse.positions import parse_positions, reads_as_order
from neuralcf.io.row_filter import RowFilter, resolve_timezone, time_cells, where_mask
from neuralcf.io.tables.table import Column, Table


class Pairs(NamedTuple):
    """The pairs to score. `time`, `week_hour` and `context` are set only if table and model have them."""

    table: pd.DataFrame
    """The input's own rows, in order."""
    users: np.ndarray
    """Each row's user id, which is empty where the cell is."""
    items: np.ndarray
    """Each row's item id, which is empty where the cell is."""
    time: np.ndarray | None = None
    """Each row's int64 microseconds since 1970-01-01 UTC, or NO_TIME. None for times with no date."""
    week_hour: np.ndarray | None = None
    """Each row's int16 hours since Monday 00:00 in the model's zone, or -1."""
    context: Attributes | None = None


def to_pairs(
    table: Table, source_frame: pd.DataFrame | None, options: ReadOptions, schema: Schema, threads: int
) -> Pairs:
    """Read a table's pairs for a model. `source_frame` is the DataFrame behind the table, if any."""
    if not schema.time_col and (options.time_col or "none").lower() != "none":
        raise NeuralCFError(
            f"{option('time_col')} would have no effect on a model that knows no times. Leave it out."
        )
    context = find_context_columns(table, None, schema)
    roles = ("user", "item", "time") if schema.time_col else ("user", "item")
    names = find_columns(table, options, schema, roles, context.values())
    chosen = ", ".join(f"{role} = {name}" for role, name in names.items())
    if context:
        chosen += f"; context: {', '.join(context.values())}"
    log.info(f"Columns: {chosen}.")

    mask = where_mask(table, options, schema, threads)
    time_names = [names["time"]] if "time" in names else []
    wanted = table.columns if source_frame is None else [*context.values(), *time_names]
    cells, coded = table.load(wanted, [names["user"], names["item"]])
    rows = RowFilter(table, np.ones(len(coded[names["user"]]), dtype=bool) if mask is None else mask)

    frame = pa.table(cells).to_pandas(types_mapper=_exact_integers) if source_frame is None else source_frame
    if mask is not None:
        frame = frame[mask].reset_index(drop=True) if source_frame is None else frame[mask]
    users, items = (
        ids.dictionary.to_numpy(zero_copy_only=False)[rows.codes(ids)]
        for ids in (coded[names["user"]], coded[names["item"]])
    )
    time = week_hour = context_values = None
    if "time" in names:
        time, week_hour = _read_times(rows.column(names["time"], cells[names["time"]]), options, schema)
    if context:
        warn_of_absent_context(table.name, context, schema)
        columns = {name: rows.column(column, cells[column]) for name, column in context.items()}
        context_values, _ = read_context(columns, len(users), schema)
    return Pairs(frame, users, items, time, week_hour, context_values)


def _read_times(column: Column, options: ReadOptions, schema: Schema) -> tuple[np.ndarray | None, np.ndarray]:
    """Return each row's `time` and `week_hour`, as `Pairs` holds them. An empty cell is an unknown time."""
    cells = time_cells(column)
    rows = np.flatnonzero(~cells.is_null(nan_is_null=True).to_numpy())
    time = np.full(len(cells), NO_TIME)
    week_hour = np.full(len(cells), -1, dtype=np.int16)
    if not len(rows):
        return time, week_hour
    filled = Column(column.name, cells.take(rows), lambda row: column.place(rows[row]))
    if reads_as_order(options.time_format, schema):
        time[rows] = parse_positions(filled)
        return time, week_hour
    found = parse_moments(filled, options.time_format, resolve_timezone(options, schema), schema.time_format)
    if found.clock is not None:
        week_hour[rows] = found.clock // 60
        return None, week_hour
    time[rows] = found.time
    week_hour[rows] = week_hours(time[rows], schema.timezone)
    return time, week_hour


def _exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Keep integer columns in Arrow's type, because in NumPy's those with gaps would become floats."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
