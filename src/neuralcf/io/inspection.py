"""Describe how a log would be read, without training on it."""

from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import collect_notices
from neuralcf.core.threads import thread_count
from neuralcf.data.features.trend import DAY
from neuralcf.data.interactions import Interactions
from neuralcf.data.stray_times import warn_of_stray_times
from neuralcf.io.options import ROLES, ReadOptions
from neuralcf.io.read import read_with_sample

_SAMPLE_VALUES = 3


def inspect(data: Any, *, threads: int | None = None, **reading: Any) -> dict[str, Any]:
    """Read a log and describe it, to check that the right columns were found before training.

    Args:
        data: The log: a path, a table or anything else that `neuralcf.read` takes.
        threads: How many threads to read with.
        **reading: Any option of `neuralcf.read`, such as `user_col`.

    Returns:
        The dict that `neuralcf inspect --json` prints. It has each column's role and sample values, the
        numbers of users, items and events, the time span, the events per user and per item, the event types,
        and any warnings.

    Example:
        >>> neuralcf.inspect("purchases.csv")["columns"][0]
        {'name': 'customer', 'role': 'user', 'sample': ['17850', '13047', '12583']}
    """
    with collect_notices() as warnings:
        log, sample = read_with_sample(data, thread_count(threads), ReadOptions(**reading))
        warn_of_stray_times(log)
    roles = dict.fromkeys(log.schema.text_cols, "text") | dict.fromkeys(log.schema.context, "context")
    for role in reversed((*ROLES, "quantity", "label", "status")):
        name = getattr(log.schema, f"{role}_col") or ""
        roles |= dict.fromkeys([name] if name in sample else name.split("+"), role)
    columns = [
        {
            "name": name,
            "role": roles.get(name),
            "sample": [*dict.fromkeys(filter(None, cells))][:_SAMPLE_VALUES],
        }
        for name, cells in sample.items()
    ]
    return {
        "columns": columns,
        **log.sizes,
        "span": _span(log),
        "events_per_user": _spread(np.bincount(log.user, minlength=len(log.users))[~log.is_guest]),
        "events_per_item": _spread(np.bincount(log.item, minlength=len(log.items))),
        "event_types": _event_counts(log),
        "item_features": dict(log.schema.item_features),
        "user_features": dict(log.schema.user_features),
        "warnings": warnings,
    }


def _span(log: Interactions) -> dict[str, Any] | None:
    """Return the first and the last time, or position, or None if the log has neither."""
    if log.time is None:
        return None
    ends = int(log.time.min()), int(log.time.max())
    if not log.has_dates:
        return {"first": ends[0], "last": ends[1], "days": None}
    first, last = (pd.Timestamp(end, unit="us", tz="UTC").tz_convert(log.schema.timezone) for end in ends)
    return {"first": first.isoformat(), "last": last.isoformat(), "days": (ends[1] - ends[0]) / DAY}


def _spread(counts: np.ndarray) -> dict[str, float]:
    return {
        "least": int(counts.min()),
        "median": float(np.median(counts)),
        "mean": float(counts.mean()),
        "most": int(counts.max()),
    }


def _event_counts(log: Interactions) -> dict[str, int]:
    if log.event is None:
        return {}
    counts = np.bincount(log.event + 1, minlength=len(log.schema.event_types) + 1)[1:]
    return dict(zip(log.schema.event_types, counts.tolist(), strict=True))
