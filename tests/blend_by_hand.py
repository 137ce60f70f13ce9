"""The score of a blend on a log with dates, from the formulas of docs/blend.md in plain loops.

It covers every signal that counts the log. The network, which has tests of its own, gets no weight.
"""

from collections import defaultdict
from itertools import pairwise, permutations, product
from math import inf, log, sqrt, tanh
from statistics import median

import numpy as np
import pandas as pd

import neuralcf
from neuralcf.models.item_based.ease import EASEScorer, EASESettings
from neuralcf.pipeline.ranker import WEIGHT_SETS, Ranker

HALF_LIVES = {"all": inf, "recent": 6, "last": 0.7}
SPEEDS, LENGTHS = (1000, 200, 40, 8), (1, 4, 16, 128)
TABLES = ("cooccurrence", "after", "before", "ease")
REPEATS = ("seen", "count", "share", "recent count", "last count", "slow count", "instants ago", "time ago")
FEATURES = [
    "popularity",
    "age",
    *(f"trend 1/{speed}" for speed in SPEEDS),
    *(f"{form}{table} {way}" for form, table, way in product(("", "log "), TABLES, HALF_LIVES)),
    *(f"repeat {name}" for name in REPEATS),
]
SETS = ["every request", "idle", "cold user"]
SETS += [f"{users} {length}" for users in ("known", "cold") for length in LENGTHS]


def random_ranker(features):
    """A ranker with a weight of its own for each of FEATURES in each of SETS, and for seen items."""
    rng, ranker = np.random.default_rng(0), Ranker.of(features, [0.0] * len(features))
    for column in map(features.index, FEATURES):
        ranker.seen_weights[column] = rng.normal(0, 0.3)
        if not features[column].startswith("repeat "):
            ranker.weights[[WEIGHT_SETS.index(name) for name in SETS], column] = rng.normal(0, 0.3, len(SETS))
    return ranker


def scores_by_hand(table, ranker, user, history=()):
    """Every item's score for a user or None, with more entries of a history. Times are in seconds."""
    events = defaultdict(set)
    for owner, item, time in table[["user", "item", "time"]].itertuples(index=False):
        events[owner].add((time, item))
    own = events.get(user, set()) | {(pd.Timestamp(one["time"]).timestamp(), one["item"]) for one in history}
    gap = median(b - a for theirs in events.values() for a, b in pairwise(sorted({t for t, _ in theirs})))
    now = max(table["time"].max(), *(time for time, _ in own))

    features = _of_items(events)
    for name, values in (_affinities(_tables(events, table), own) | _repeats(own, now, gap)).items():
        for item, of_item in features.items():
            of_item[name] = values.get(item, 0)

    seen, kind = {item for _, item in own}, "cold" if user is None else "known"
    idle = log(1 + (now - max(own)[0]) / gap)
    shares = {"every request": 1, "idle": 2 * tanh(idle / 3) - 1, "cold user": user is None}
    for length in LENGTHS:
        peak = [other == length for other in LENGTHS]
        shares[f"{kind} {length}"] = np.interp(log(len(seen)), np.log(LENGTHS), peak)

    def weight(name, item):
        column = ranker.features.index(name)
        of_sets = sum(share * ranker.weights[WEIGHT_SETS.index(one), column] for one, share in shares.items())
        return of_sets + (item in seen) * ranker.seen_weights[column]

    return {item: sum(own[name] * weight(name, item) for name in FEATURES) for item, own in features.items()}


def _of_items(events):
    times = defaultdict(lambda: defaultdict(list))
    for user, theirs in events.items():
        for time, item in theirs:
            times[item][user].append(time)
    every = [time for theirs in events.values() for time, _ in theirs]
    end, span, features = max(every), max(every) - min(every), {}
    for item, by_user in times.items():
        age = (end - min(map(min, by_user.values()))) / span
        features[item] = {"popularity": log(1 + len(by_user)), "age": log(1001) - log(1 + 1000 * age)}
        for speed in SPEEDS:
            count = sum(0.5 ** ((end - max(own)) / (span / speed)) for own in by_user.values())
            features[item][f"trend 1/{speed}"] = log(1 + count / 0.05)
    return features


def _tables(events, table):
    """Each table's value for each pair of items. The catalogue must be too small for any to be pruned."""
    tables, users = {name: defaultdict(float) for name in TABLES}, table.groupby("item")["user"].nunique()
    for theirs in events.values():
        times, items = [time for time, _ in theirs], {item for _, item in theirs}
        for pair in permutations(items, 2):
            tables["cooccurrence"][pair] += 1 / sqrt(len(items) + 1)
        for (start, first), (end, second) in permutations(theirs, 2):
            distance = 1 + sum(start < time < end for time in times)
            if start < end and distance <= 10 and first != second:
                weight = 0.7**distance / (1 + log(1 + (end - start) / 3600))
                weight /= sqrt(times.count(start) * times.count(end))
                tables["after"][first, second] += weight
                tables["before"][second, first] += weight
    for links in tables.values():
        for first, second in links:
            links[first, second] /= sqrt((users[first] + 3) * (users[second] + 3))

    likes = pd.crosstab(table["user"], table["item"]).clip(upper=1)
    penalty = EASEScorer.resolve_settings(EASESettings(), neuralcf.read(table)).l2
    inverse = np.linalg.inv(likes.T @ likes + penalty * np.eye(likes.shape[1]))
    for (i, first), (j, second) in permutations(enumerate(likes.columns), 2):
        tables["ease"][first, second] = max(-inverse[i, j] / inverse[j, j], 0)
    return tables


def _instants_ago(own):
    """For each item of a history, how many instants ago each of its events was, the latest first."""
    instants, found = sorted({time for time, _ in own}, reverse=True), defaultdict(list)
    for time, item in sorted(own, reverse=True):
        found[item].append(instants.index(time))
    return found


def _affinities(tables, own):
    ago, features = _instants_ago(own), {}
    for (name, links), (way, half_life) in product(tables.items(), HALF_LIVES.items()):
        sums = defaultdict(float)
        for (first, second), value in links.items():
            if first in ago and (weight := 0.5 ** (ago[first][0] / half_life)) >= 0.02:
                sums[second] += weight * value
        best = sum(sorted(value for item, value in sums.items() if item not in ago)[-10:]) / 10
        features[f"{name} {way}"] = {item: value / max(best, 0.001) for item, value in sums.items()}
        features[f"log {name} {way}"] = {item: log(1 + value / 0.001) for item, value in sums.items()}
    return features


def _repeats(own, now, gap):
    features, instants = defaultdict(dict), len({time for time, _ in own})
    for item, ago in _instants_ago(own).items():
        decayed = [log(0.1 + sum(0.5 ** (one / half_life) for one in ago)) for half_life in (6, 0.7, 24)]
        waited = (now - max(time for time, other in own if other == item)) / gap
        counts = log(len(ago)), log(len(ago) / (instants + 1))
        for name, value in zip(
            REPEATS, (1, *counts, *decayed, log(1 + ago[0]), log(1 + waited)), strict=True
        ):
            features[f"repeat {name}"][item] = value
    return features
