"""A few users' histories, beside the lists that the best models would serve them."""

from dataclasses import dataclass

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.run_result import LIST_LENGTH

_BEST = 3


@dataclass(frozen=True)
class Sample:
    user: str
    items: int
    history: list[str]
    """Titles, the latest first if the log has times."""
    lists: dict[str, list[tuple[str, bool]]]
    """For each model its titles, and whether the user took each in the test rows."""


def samples(result: Comparison) -> list[Sample]:
    train, test = result._contest.parts.train, result._contest.parts.test
    lists = {run.candidate.label: run.outcome.record.lists for run in result._runs}
    baseline = result._runs[0].candidate.label
    labels = dict.fromkeys([*(row["label"] for row in result.models[:_BEST]), baseline])

    def titles(items: list[str]) -> list[str]:
        if train.titles is None:
            return items
        return [
            title or item for item, title in zip(items, train.titles[train.items.indices(items)], strict=True)
        ]

    found = []
    for user in lists[baseline]:
        history, later = _liked(train, user), set(_liked(test, user))
        served = {
            label: [(title, item in later) for item, title in zip(items, titles(items), strict=True)]
            for label in labels
            for items in [lists[label][user]]
        }
        found.append(Sample(user, len(history), titles(history[:LIST_LENGTH]), served))
    return found


def _liked(data: Interactions, user: str) -> list[str]:
    rows = np.arange(len(data))[data.liked]
    rows = rows[data.user[rows] == data.users.indices([user])[0]]
    if data.time is not None:
        rows = rows[np.argsort(data.time[rows], kind="stable")[::-1]]
    return list(dict.fromkeys(data.items.ids[data.item[rows]]))
