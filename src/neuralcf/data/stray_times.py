"""Tell of the few rows whose dates lie far outside a log's usual span."""

import numpy as np

from neuralcf.core.errors import counted, warn
from neuralcf.data.interactions import Interactions

_SHOWN_ROWS = 3


def warn_of_stray_times(data: Interactions, first_row: int = 0) -> None:
    """Name the events from `first_row` on whose times are stray."""
    if data.time is None or data.usual_span is None:
        return
    first, last = data.usual_span
    time = data.time[first_row:]
    if not len(stray := first_row + np.flatnonzero((time < first) | (time > last))):
        return
    rows = "; ".join(
        f"user {data.users.ids[data.user[row]][:40].strip()!r}, "
        f"item {data.items.ids[data.item[row]][:40]!r}, {_day(data.time[row])}"
        for row in stray[:_SHOWN_ROWS]
    )
    warn(
        f"The log runs from {_day(first)} to {_day(last)}, "
        f"apart from {counted(len(stray), 'row')} far outside that: "
        f"{rows}. Such rows keep their dates, but trends and ages count them as of the log's nearer end."
    )


def _day(time: int) -> np.datetime64:
    return np.datetime64(int(time), "us").astype("datetime64[D]")
