"""Times with a date or without one: a column of them, or the one that a request asks about."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.clocks import parse_clock, week_hours
from neuralcf.data.schema import Schema
from neuralcf.io.parse.times import looks_like_time, parse_time, parse_times
from neuralcf.io.tables.cells import TEXT
from neuralcf.io.tables.table import Column

_ONE_FORM = "Give every time a date, or none."


class Moment(NamedTuple):
    time: int | None
    """Microseconds since 1970-01-01 UTC; None for a time with no date."""
    week_hour: int
    """Hours since Monday 00:00, in the zone of the model's log."""


class Times(NamedTuple):
    """A column as `Interactions.time` or as `Interactions.clock`."""

    time: np.ndarray | None = None
    clock: np.ndarray | None = None
    format: str | None = None
    """What a later table should try first."""


def parse_moment(value: object, schema: Schema) -> Moment:
    """A date and time, a Unix time, or a weekday with a clock time, as text, a number or a datetime."""
    text = str(value).strip()
    if (clock := parse_clock(text)) is not None:
        return Moment(None, clock // 60)
    try:
        time = parse_time(text, schema.time_format, schema.timezone)
    except (NeuralCFError, UnicodeError) as error:
        cause = "day and month cannot be told apart" if "is ambiguous" in str(error) else "it is not a time"
        raise NeuralCFError(
            f"Bad --at {text[:60]!r}: {cause}. Write it like '2024-03-09 20:00', 'Sat 20:00' or 1710014400."
        ) from None
    return Moment(time, int(week_hours(np.array([time]), schema.timezone)[0]))


def parse_moments(column: Column, time_format: str | None, timezone: str, likely: str | None) -> Times:
    """`parse_times`, for a column that may instead hold only weekdays with clock times."""
    is_text = column.cells.type == TEXT
    if is_text and parse_clock(column.cells[0].as_py()) is not None:
        return Times(clock=_clocks(column))
    try:
        time, found = parse_times(column, time_format, timezone, likely)
    except NeuralCFError:
        if is_text and looks_like_time(column.cells[0].as_py()):
            _refuse_undated(column)
        raise
    return Times(time, format=found)


def _clocks(column: Column) -> np.ndarray:
    distinct, codes = column.distinct()
    clocks = []
    for number, text in enumerate(distinct.cells.to_pylist()):
        if (clock := parse_clock(text)) is None and looks_like_time(text):
            raise distinct.error(number, f"has a date, but the times above it have none. {_ONE_FORM}")
        if clock is None:
            raise distinct.error(number, "is not a weekday with a clock time. Write it like 'Sat 20:00'.")
        clocks.append(clock)
    return np.array(clocks, dtype=np.int16)[codes]


def _refuse_undated(column: Column) -> None:
    short = pc.match_substring_regex(column.cells, r"^\s*\D{1,20}\d\d?(\D+\d\d?){0,2}\D*$")
    for text in pc.unique(column.cells.filter(short)).to_pylist():
        if parse_clock(text) is not None:
            row = pc.index(column.cells, text).as_py()
            raise column.error(row, f"has no date, but the times above it have one. {_ONE_FORM}") from None
