"""A few users' histories, beside the lists that the best models would serve them."""

from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.run_result import SAMPLE_LIST_LENGTH, SampleRating
from neuralcf.experiments.comparison.tables import Table

_BEST_RUNS = 3


@dataclass(frozen=True)
class SampleUser:
    """One user's history, held-out items and lists, as the report shows them."""

    user: str
    """The user's id, which is kept out of the page."""
    name: str
    """The letter that stands for the user on the page."""
    item_count: int
    """How many distinct items the user liked in the training rows, or for ratings, rated there."""
    history: list[str]
    """The titles of some of those items, the latest first if the log has times."""
    lists: dict[str, list[tuple[str, bool]]]
    """By a run's label, the title of each recommended item and whether the user liked it in the test rows."""
    ratings: Table | None
    """In place of the lists, for ratings: some test items, each with the given rating and the predicted."""


def sample_users(comparison: Comparison) -> list[SampleUser]:
    """Return the sample users, with the lists of the best runs and of the baseline."""
    train, test = comparison.protocol.learned, comparison.protocol.split.test
    records = {run.config.label: run.result.record for run in comparison.runs}
    baseline = comparison.runs[0].config.label
    labels = dict.fromkeys([*(row["label"] for row in comparison.models[:_BEST_RUNS]), baseline])

    samples = []
    for name, user in zip(ascii_uppercase, records[baseline].lists, strict=False):
        history = _liked_items(train, user)
        targets = set(_liked_items(test, user))
        lists = {}
        for label in labels:
            items = records[label].lists[user]
            hits = [item in targets for item in items]
            lists[label] = list(zip(_titles(train, items), hits, strict=True))
        rated = {label: records[label].ratings.get(user, []) for label in labels}
        ratings = _ratings_table(train, rated) if rated[baseline] else None
        samples.append(
            SampleUser(user, name, len(history), _titles(train, history[:SAMPLE_LIST_LENGTH]), lists, ratings)
        )
    return samples


def _ratings_table(data: Interactions, rated: dict[str, list[SampleRating]]) -> Table:
    """Return a row for each rated item, and a column for each run's prediction."""
    rows = [
        [
            *_titles(data, [by_run[0].item]),
            f"{by_run[0].given:g}",
            *(f"{one.predicted:.1f}" for one in by_run),
        ]
        for by_run in zip(*rated.values(), strict=True)
    ]
    return ["item", "given", *rated], rows


def _titles(data: Interactions, items: list[str]) -> list[str]:
    """Return each item's title, or its id if it has none."""
    if data.titles is None:
        return items
    titles = np.append(data.titles, "")[data.items.indices(items)]  # the last is for an unknown item
    return [title or item for item, title in zip(items, titles, strict=True)]


def _liked_items(data: Interactions, user: str) -> list[str]:
    """Return the ids of the distinct items that a user liked, the latest first if the log has times."""
    rows = np.arange(len(data))[data.liked]
    rows = rows[data.user[rows] == data.users.indices([user])[0]]
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")[::-1]]
    return list(dict.fromkeys(data.items.ids[data.item[rows]]))
