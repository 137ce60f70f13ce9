"""Find the few rows whose dates lie far outside a log's, such as 2099 or 1970, and move them to its ends.

Trends, half-lives and ages all follow from the log's first and last time, which one such row would move.
"""

from dataclasses import replace

import numpy as np

from neuralcf.core.errors import counted, warn
from neuralcf.core.spelling import option
from neuralcf.data.features.trend import DAY
from neuralcf.data.interactions import Interactions

_FEW_ROWS, _FEW_SHARE, _MOST_SHARE = 20, 0.01, 0.05
_LATE_GAP, _EARLY_GAP, _FAR_GAP = 0.2, 1.0, 3.0  # as shares of the span of the other rows
_LEAST_GAP = 7 * DAY
_SHOWN_ROWS = 3


def usual_span(time: np.ndarray) -> tuple[int, int]:
    """Return the first and the last time that are not stray.

    Up to 20 rows, and 1% of the log, are stray if they come after a gap of a fifth of the others' span, or
    before one of the whole span. Up to 5% are if the gap is three spans. The gap must be a week, and thrice
    any other.
    """
    ordered = np.sort(time)
    most, gaps = max(int(_MOST_SHARE * len(time)), int(len(time) >= 10)), np.diff(ordered).astype(float)
    if not most or not (core := ordered[-most - 1] - ordered[most]):
        return int(ordered[0]), int(ordered[-1])
    least = max(_LEAST_GAP, 3 * gaps[most : len(gaps) - most].max(initial=0))
    is_few = np.arange(1, most + 1) <= min(_FEW_ROWS, _FEW_SHARE * len(time))
    early, late = (
        np.flatnonzero(end[:most] > np.maximum(np.where(is_few, near, _FAR_GAP) * core, least)).max(
            initial=-1
        )
        + 1
        for end, near in ((gaps, _EARLY_GAP), (gaps[::-1], _LATE_GAP))
    )
    return int(ordered[early]), int(ordered[-late - 1])


def without_stray_times(data: Interactions, earlier: Interactions | None = None) -> Interactions:
    """Return the log with its stray times moved, and warn of them. `earlier` is a log that it is to join."""
    if data.time is None or not data.has_dates or not len(data):
        return data
    others = [] if earlier is None or earlier.time is None else [earlier.time]
    first, last = usual_span(np.concatenate([*others, data.time]))
    if not len(stray := np.flatnonzero((data.time < first) | (data.time > last))):
        return data
    rows = "; ".join(
        f"user {data.users.ids[data.user[row]][:40].strip()!r}, "
        f"item {data.items.ids[data.item[row]][:40]!r}, {_day(data.time[row])}"
        for row in stray[:_SHOWN_ROWS]
    )
    warn(
        f"The log runs from {_day(first)} to {_day(last)}, "
        f"apart from {counted(len(stray), 'row')} far outside that: "
        f"{rows}. Such rows count as of its nearer end. Correct them, "
        f"or leave them out with {option('where')}."
    )
    return replace(data, time=data.time.clip(first, last))


def _day(time: int) -> np.datetime64:
    return np.datetime64(int(time), "us").astype("datetime64[D]")
