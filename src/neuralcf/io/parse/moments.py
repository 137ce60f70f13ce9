"""Parse a column of times, which may have an offset from UTC or no date.

**Zones.** A time with no offset is in `timezone`, by default UTC. When the clocks change, a repeated hour is
taken as its first occurrence, and a skipped hour moves to its end. Weekdays and hours are always those of the
training log's zone. With no `timezone`, that is the zone that fits most of the column's offsets, so `+09:00`
gives `Etc/GMT-9`. A log that covers only winter cannot show summer time, so give `timezone` for it.

**No date.** `Sat 20:00`, `Saturday 8:00 PM`, `토20:00` and `토요일 오후 8시` give a weekday and an hour.
Such times have no order, so they give no history, trend or split by time. A column cannot mix them with
dates.

**Gaps.** Rows with no time are dropped and counted. Unless `time_col` names the column, the log is refused if
those rows are more than five and over a tenth of it, or if there are any in a column such as `ship_date`. A
column with a single value counts as no times, except in a later table for a model that has times.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.clocks import parse_clock
from neuralcf.data.zones import is_zone, zone_with_offsets
from neuralcf.io.parse.times import looks_like_time, parse_times
from neuralcf.io.tables.cells import TEXT, trimmed
from neuralcf.io.tables.table import Column

_MIXED_REMEDY = "Give every time a date, or none."
_OFFSET = re.compile(
    r"(?i)\d:\d\d(?:[.,]\d+)?\s*(?:[ap]m\s*)?(?:(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?|Z|UTC|GMT)$"
)
_ROWS_TRIED = 300


class Times(NamedTuple):
    """A parsed column: either dated times, as in `Interactions.time`, or undated, as in its `clock`."""

    time: np.ndarray | None = None
    clock: np.ndarray | None = None
    format: str | None = None
    """The time format that a later table should try first."""
    zone: str | None = None
    """The time zone that the cells' offsets show, if they have any."""


def parse_moments(column: Column, time_format: str | None, timezone: str, likely: str | None) -> Times:
    """Parse a column as `parse_times` does, unless it holds only weekdays with clock times."""
    is_text = column.cells.type == TEXT
    if is_text and parse_clock(column.cells[0].as_py()) is not None:
        return Times(clock=_parse_clocks(column))
    try:
        time, found_format = parse_times(column, time_format, timezone, likely)
    except NeuralCFError:
        if is_text and looks_like_time(column.cells[0].as_py()):
            _refuse_undated(column)
        raise
    return Times(time, format=found_format, zone=zone_of(column.cells, time))


def _parse_clocks(column: Column) -> np.ndarray:
    """Return the minutes since Monday 00:00 of each cell, which must be a weekday with a clock time."""
    distinct, codes = column.distinct()
    clocks = []
    for row, text in enumerate(distinct.cells.to_pylist()):
        clock = parse_clock(text)
        if clock is None and looks_like_time(text):
            raise distinct.error(row, f"has a date, but the times above it have none. {_MIXED_REMEDY}")
        if clock is None:
            raise distinct.error(row, "is not a weekday with a clock time. Write it like 'Sat 20:00'.")
        clocks.append(clock)
    return np.array(clocks, dtype=np.int16)[codes]


def _refuse_undated(column: Column) -> None:
    """Raise an error for the first cell, if any, that is a weekday and a clock time with no date."""
    short = pc.match_substring_regex(column.cells, r"^\s*\D{1,20}\d\d?(\D+\d\d?){0,2}\D*$")
    for text in pc.unique(column.cells.filter(short)).to_pylist():
        if parse_clock(text) is not None:
            row = pc.index(column.cells, text).as_py()
            raise column.error(
                row, f"has no date, but the times above it have one. {_MIXED_REMEDY}"
            ) from None


def has_offsets(cells: pa.ChunkedArray) -> bool:
    """Return whether a column of times has a zone in its type, or an offset in one of its first cells."""
    if cells.type != TEXT:
        return bool(getattr(cells.type, "tz", None)) and cells.null_count < len(cells)
    return any(map(_OFFSET.search, trimmed(cells[:_ROWS_TRIED]).to_pylist()))


def zone_of(cells: pa.ChunkedArray, times: np.ndarray) -> str | None:
    """Return the zone in which a column was written, or None if it has no offsets.

    `times` holds the cells' microseconds since 1970 UTC.
    """
    zone = getattr(cells.type, "tz", None)
    if zone and is_zone(zone):
        return zone
    if not has_offsets(cells):
        return None
    rows = np.unique(np.linspace(0, len(cells) - 1, _ROWS_TRIED).astype(int))
    minutes = []
    for text in trimmed(cells.take(rows)).to_pylist():
        if not (found := _OFFSET.search(text)):
            return None
        minutes.append((60 * int(found[2] or 0) + int(found[3] or 0)) * (-1 if found[1] == "-" else 1))
    return zone_with_offsets((times[rows] // 10**6).tolist(), minutes)
