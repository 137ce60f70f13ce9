"""Compare two saved models on the same test rows."""

from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.ranking.item_filter import ItemFilter


def without_unshared_targets(test: Interactions, first: Interactions, other: Interactions) -> Interactions:
    """Return the test rows without the pairs that only one of the two models has seen in training."""
    seen_by_first, seen_by_other = (
        contains(
            ItemFilter.of(train, "exclude").seen_items,
            train.users.indices(test.users.ids)[test.user],
            train.items.indices(test.items.ids)[test.item],
        )
        for train in (first, other)
    )
    return test.take(np.flatnonzero(seen_by_first == seen_by_other))


def differences(first: pd.DataFrame, second: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Return the number of users whom both models scored, and a paired test of each metric over them."""
    from neuralcf.evaluation.significance import paired_test  # SciPy's statistics are slow to import

    if list(first) != list(second):
        raise NeuralCFError("One model ranks and the other predicts ratings, so they cannot be compared.")
    first, second = first.align(second, "inner", axis=0)
    if first.empty:
        raise NeuralCFError("No test user is known to both models, so they cannot be compared.")
    tests = {
        str(name): paired_test(first[name].to_numpy(), second[name].to_numpy(), seed)._asdict()
        for name in first
    }
    return {"users": len(first), "differences": tests}
