"""Small logs that many tests share."""

import numpy as np
import pandas as pd

from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.schema import Schema
from neuralcf.data.vocabulary import Vocabulary


def log_of(rows, columns=("time",), **schema):
    """Interactions from (user, item, ...) tuples; `columns` names what follows. Times are in seconds."""
    user, item, *rest = zip(*rows, strict=True)
    users, user = np.unique(np.array(user, dtype=object), return_inverse=True)
    items, item = np.unique(np.array(item, dtype=object), return_inverse=True)
    extra = {
        name: np.array(values, dtype=Interactions.EVENT_FIELDS[name]) * (10**6 if name == "time" else 1)
        for name, values in zip(columns, rest, strict=False)
    }
    return Interactions(
        Vocabulary(users),
        Catalog(Vocabulary(items)),
        user.astype(np.int32),
        item.astype(np.int32),
        schema=Schema(**schema),
        **extra,
    )


TOY_1 = np.array([[1, 1], [0, 1]])
TOY_2 = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [1, 0, 0, 0]])


def of_table(table, column="weight", **schema):
    """A log with an event for each cell that is not 0, numbered as the table is. Floats fill `column`."""
    user, item = (numbers.astype(np.int32) for numbers in np.nonzero(table))
    users, items = (
        Vocabulary(np.array([f"{n:04}" for n in range(size)], dtype=object)) for size in table.shape
    )
    extra = {column: table[user, item].astype(np.float32)} if table.dtype.kind == "f" else {}
    return Interactions(users, Catalog(items), user, item, schema=Schema(**schema), **extra)


def scattered(users, items, share=0.3, groups=1):
    """A table of 0 and 1 with no empty row or column. Users keep mostly to the items of their group."""
    rows, columns = np.indices((users, items))
    chance = np.where((rows - columns) % groups, share / 10, share)
    diagonal = (rows % items == columns) | (columns % users == rows)
    return ((np.random.default_rng(0).random((users, items)) < chance) | diagonal).astype(int)


def all_scores(model):
    """Every user against every item."""
    return model.fitted.scores(Query(np.arange(len(model.data.users))), None)


def log_s():
    """Four users with nested histories. Popularity: a 4, b 3, c 2, d 1."""
    histories = {"u1": "ab", "u2": "abc", "u3": "abcd", "u4": "a"}
    return log_of([(user, item) for user, items in histories.items() for item in items])


def two_groups(size=20, items=5):
    """Two groups of users with `items` each, and for each user the one item of the group they lack.

    That item is drawn as a negative as often as any other, so a hinge or a miner needs a larger catalogue.
    """
    users = [(f"{group}{n}", group, n % items) for group in "xy" for n in range(size)]
    rows = [(user, f"{group}-{j}") for user, group, lacks in users for j in range(items) if j != lacks]
    return log_of(rows), {user: f"{group}-{lacks}" for user, group, lacks in users}


def clubs(users=60):
    """A table with times and ratings. Each user takes 6 to 12 of the 15 items of one of three clubs."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{user % 3}-{item}", 1 + (item + user % 2) % 5)
        for user in range(users)
        for item in rng.permutation(15)[: 6 + user % 7]
    ]
    table = pd.DataFrame(rows, columns=["user", "item", "rating"])
    return table.assign(time=1_700_000_000 + 3600 * rng.permutation(len(table)))


def crowded(seed, rows=120):
    """Few users, items and instants, so that ties, repeats and copies abound. Ratings of 1 are dislikes."""
    rng = np.random.default_rng(seed)
    users, items = rng.integers(5, size=rows), rng.integers(8, size=rows)
    times, ratings = rng.integers(15, size=rows) * 40_000, rng.integers(1, 6, size=rows)
    events = zip(map(str, users), map(str, items), times, ratings, strict=True)
    return log_of(events, ("time", "rating"), min_rating=2)


def liked_before(data, time):
    """The distinct (time, user, item) that were liked before a time, in order."""
    events = zip(data.time.tolist(), data.user.tolist(), data.item.tolist(), strict=True)
    return sorted(
        {event for event, liked in zip(events, data.liked, strict=True) if liked and event[0] < time}
    )
