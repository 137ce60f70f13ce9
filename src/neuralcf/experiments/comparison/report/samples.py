"""A few users' histories, beside the lists that the best models would serve them."""

from dataclasses import dataclass

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.run_result import SAMPLE_LIST_LENGTH

_BEST_RUNS = 3


@dataclass(frozen=True)
class SampleUser:
    """What the report shows of one user."""

    user: str
    item_count: int
    """How many distinct items the user liked in the training rows."""
    history: list[str]
    """The titles of some of those items, the latest first if the log has times."""
    lists: dict[str, list[tuple[str, bool]]]
    """By a run's label, the title of each recommended item and whether the user liked it in the test rows."""


def sample_users(comparison: Comparison) -> list[SampleUser]:
    """Return the sample users, with the lists of the best runs and of the baseline."""
    train, test = comparison.protocol.split.train, comparison.protocol.split.test
    lists_by_label = {run.config.label: run.result.record.lists for run in comparison.runs}
    baseline = comparison.runs[0].config.label
    labels = dict.fromkeys([*(row["label"] for row in comparison.models[:_BEST_RUNS]), baseline])

    samples = []
    for user in lists_by_label[baseline]:
        history = _liked_items(train, user)
        targets = set(_liked_items(test, user))
        lists = {}
        for label in labels:
            items = lists_by_label[label][user]
            hits = [item in targets for item in items]
            lists[label] = list(zip(_titles(train, items), hits, strict=True))
        samples.append(SampleUser(user, len(history), _titles(train, history[:SAMPLE_LIST_LENGTH]), lists))
    return samples


def _titles(data: Interactions, items: list[str]) -> list[str]:
    """Return each item's title, or its id if it has none."""
    if data.titles is None:
        return items
    titles = data.titles[data.items.indices(items)]
    return [title or item for item, title in zip(items, titles, strict=True)]


def _liked_items(data: Interactions, user: str) -> list[str]:
    """Return the ids of the distinct items that a user liked, the latest first if the log has times."""
    rows = np.arange(len(data))[data.liked]
    rows = rows[data.user[rows] == data.users.indices([user])[0]]
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")[::-1]]
    return list(dict.fromkeys(data.items.ids[data.item[rows]]))
