"""A small shop with invoices, guests and an item table, in which cups go with saucers of the same pattern."""

from copy import copy
from functools import cache

import numpy as np
import pandas as pd

import neuralcf

PATTERNS = ["rose", "pine", "wave", "star", "fern", "dusk"]
WARES = ["cup", "saucer", "plate", "jug"]
QUICK = {"epochs": 2, "factors": 8}


def products():
    rows = [
        (f"{pattern}-{ware}", f"{pattern} {ware}", pattern, ware) for pattern in PATTERNS for ware in WARES
    ]
    table = pd.DataFrame(rows, columns=["item", "title", "pattern", "ware"])
    return table.assign(price=np.arange(len(table)) + 0.55)


@cache
def invoices():
    """Each holds three wares of one pattern. Every fifth is a guest's, and in France they buy only roses."""
    rng, rows = np.random.default_rng(0), []
    for number in range(600):
        user = "" if number % 5 == 0 else f"u{rng.integers(150)}"
        country = "France" if number % 12 == 1 else "UK"
        pattern = (
            "rose" if country == "France" else rng.choice(PATTERNS[1:] * 2 + PATTERNS[:1] * (number % 7 == 0))
        )
        for line, ware in enumerate(rng.choice(WARES, 3, replace=False)):
            rows.append(
                (user, f"{pattern}-{ware}", 1_700_000_000 + 3600 * number + line, f"i{number}", country)
            )
    return pd.DataFrame(rows, columns=["user", "item", "time", "InvoiceNo", "country"])


def shop_model(name="blend"):
    return copy(_shop_model(name))


@cache
def _shop_model(name):
    settings = QUICK if name in ("blend", "neumf") else {}
    data = neuralcf.read(invoices(), item_features=products(), context_col="country")
    with neuralcf.core.errors.collect_notices():
        return neuralcf.train(data, name, settings=settings, validation=name == "blend", threads=1)


@cache
def clicks():
    """Each user views items at random, puts some of their own pattern in the cart, and returns one jug."""
    rng, rows = np.random.default_rng(1), []
    items = products()["item"].to_numpy()
    for user in range(200):
        own = [f"{PATTERNS[user % 6]}-{ware}" for ware in rng.permutation(WARES[:3])]
        events = [(item, "View") for item in rng.choice(items, 4)] + [(own[0], "cart"), (own[1], "cart")]
        events += [(own[2], "purchase"), (f"{PATTERNS[user % 6]}-jug", "return")]
        start = 1_700_000_000 + int(rng.integers(10**6))
        rows += [
            (f"u{user}", item, start + 20_000 * step, event) for step, (item, event) in enumerate(events)
        ]
    return pd.DataFrame(rows, columns=["user", "item", "time", "event"])
