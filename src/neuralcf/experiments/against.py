"""Compare two saved models on the same test rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted, warn
from neuralcf.data.interactions import Interactions
from neuralcf.recommender.fitted import FittedModel


def warn_of_learned_rows(models: Sequence[FittedModel], test: Interactions) -> None:
    """Warn of the test rows that a model holds: with the same user, item and, where both have one, time."""
    for which, model in zip(("first", "other"), models, strict=True):
        data = model.data
        own = [data.user, data.item]
        asked = [data.users.indices(test.users.ids)[test.user], data.items.indices(test.items.ids)[test.item]]
        if data.time is not None and test.time is not None and data.schema.time_col:
            own, asked = [*own, data.time], [*asked, test.time]
        if count := int(np.sum(pd.MultiIndex.from_arrays(asked).isin(pd.MultiIndex.from_arrays(own)))):
            warn(
                f"The {which} model, {model.model_id}, "
                f"has learned {count:,} of the {counted(len(test), 'test row')}, "
                "so the comparison is not fair. Use rows that come after the last event of both."
            )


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
