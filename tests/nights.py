"""A generated shop with sixty days of orders, for tests of a nightly job."""

from functools import cache

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-01")


@cache
def orders():
    """300 users in six clubs, who buy mostly among their club's 40 items. There are 300 rows a day."""
    rng, rows = np.random.default_rng(0), 60 * 300
    users = rng.integers(300, size=rows)
    clubs = np.where(rng.random(rows) < 0.9, users % 6, rng.integers(6, size=rows))
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in 40 * clubs + (40 * rng.random(rows) ** 2).astype(int)],
            "time": START + pd.to_timedelta(np.arange(rows) * 288, "s"),
        }
    )


def days(first, stop):
    """The orders from one day up to another, counted from 0."""
    return orders()[300 * first : 300 * stop].copy()


def shuffled(log):
    return log.assign(item=np.random.default_rng(1).permutation(log["item"]))
