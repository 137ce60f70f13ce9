"""A small shop's log in several forms, and models of it that are fitted once for all tests."""

import warnings
from copy import copy
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from models_by_name import BUILT_IN, NEED_TIMES, abilities_of, model_class

import neuralcf

GROUPS, SIZE = "xyz", 8
LEAVER, DEVICE, INCOME = "leaver-4711", "leavers-phone", 987654.0
"""A user, and a context and a feature that are theirs alone."""
_COLUMNS = {
    "plain": ["user", "item"],
    "timed": ["user", "item", "time"],
    "rated": ["user", "item", "time", "rating"],
    "rich": ["user", "item", "time", "rating", "plays", "device"],
}


@cache
def _rows():
    """Three groups of 15 users. Each likes five items of their group's eight, and dislikes one other."""
    rng, rows = np.random.default_rng(0), []
    for number in range(45):
        own, other = GROUPS[number % 3], GROUPS[(number + 1) % 3]
        user = LEAVER if number == 0 else f"{own}{number // 3}" if number % 3 else f"a{number // 3}"
        rows += [(user, f"{own}-{item}", 4 + item % 2) for item in rng.choice(SIZE, 5, replace=False)]
        rows += [(user, f"{other}-{rng.integers(SIZE)}", 1)]
    table = pd.DataFrame([*rows, ("grump", "x-0", 1)], columns=["user", "item", "rating"])
    return table.assign(
        time=1_700_000_000 + 3600 * rng.permutation(len(table)),
        plays=rng.integers(1, 9, len(table)),
        device=np.where(table["user"] == LEAVER, DEVICE, rng.choice(["tv", "web"], len(table))),
    )


def rows(form):
    table = _rows() if form in ("rated", "rich") else _rows().query("rating > 1")
    return table[_COLUMNS[form]]


def later_rows(form, pairs):
    """Likes that come after the log, in its form."""
    table = pd.DataFrame(pairs, columns=["user", "item"])
    time = 1_701_000_000 + 60 * np.arange(len(table))
    return table.assign(time=time, rating=5, plays=2, device="kiosk")[_COLUMNS[form]]


@cache
def log(form):
    if form != "rich":
        return neuralcf.read(rows(form), threads=1)
    users, items = (sorted(set(_rows()[side])) for side in ("user", "item"))
    incomes = [INCOME if user == LEAVER else 1000.0 + number for number, user in enumerate(users)]
    towns = ["leavers-town" if user == LEAVER else user[0] for user in users]
    return neuralcf.read(
        rows(form),
        threads=1,
        min_rating=3,
        weight_col="plays",
        context_col="device",
        user_features=pd.DataFrame({"user": users, "income": incomes, "town": towns}),
        item_features=pd.DataFrame({"item": items, "shelf": [item[0] for item in items]}),
    )


class Case(NamedTuple):
    name: str
    form: str = "plain"
    settings: str = ""

    def __str__(self):
        return " ".join(self).strip()


def fitted(case):
    """A copy, since an update replaces what a model holds and alters none of it."""
    return copy(_fitted(case))


@cache
def _fitted(case):
    settings = dict(part.split("=") for part in case.settings.split())
    model = model_class(case.name)(**settings | ({"task": "ratings"} if case.form == "rated" else {}))
    with warnings.catch_warnings(action="ignore", category=neuralcf.NeuralCFWarning):
        return model.fit(log(case.form), validation=False, threads=1)


def able(ability, cases):
    return [case for case in cases if ability in abilities_of(case.name)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def scores(model, user=None, **asked):
    """One request's score for every item, by id."""
    return (
        model.recommend(user, k=1000, seen="include", threads=1, **asked)
        .set_index("item")["score"]
        .sort_index()
    )


def usual(name):
    """Default settings, but for fewer epochs where they are slow."""
    is_slow = name in ("fism", "svdpp", "hoprec", "context-ncf")
    return Case(name, "timed" if name in NEED_TIMES else "plain", "epochs=5" if is_slow else "")


DEFAULTS = [usual(name) for name in BUILT_IN]
"""Every model, trained enough to know the groups."""
DEFAULTS += [Case("context-ncf", "rich")]
RATINGS = able("ratings", [Case(name, "rated", "epochs=2") for name in BUILT_IN])
RATINGS += [Case("context-ncf", "rated", "preset=paper epochs=2")]
RICH = [Case(name, "rich") for name in ("ease", "itemrank", "ials")]
RICH += [Case("neumf", "rich", "epochs=2"), Case("context-ncf", "rich", "epochs=2 history=false")]
RICH += [Case("ngcf", "rich", "epochs=2 message_dropout=0.5 node_dropout=0.5")]
ALL = DEFAULTS + [case for case in RATINGS if case.name not in ("mf", "gmf", "mlp", "ngcf")] + RICH
"""Those four do nothing with ratings that neumf and lightgcn do not."""
