"""Find the time zone of a column whose times have offsets from UTC, such as `+09:00`."""

import re

import numpy as np
import pyarrow as pa

from neuralcf.data.zones import is_zone, zone_with_offsets
from neuralcf.io.tables.cells import TEXT, trimmed

_OFFSET = re.compile(
    r"(?i)\d:\d\d(?:[.,]\d+)?\s*(?:[ap]m\s*)?(?:(?:UTC|GMT)?\s*([+-])(\d\d?):?(\d\d)?|Z|UTC|GMT)$"
)
_ROWS_TRIED = 300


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
