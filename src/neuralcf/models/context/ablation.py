"""The evidence that it takes to switch an input off: enough users, a significant gain, and a real margin."""

import math

import numpy as np

FEWEST_USERS = 100
"""With fewer validation users than this, every input stays on."""
_FEWEST_CHANGED = 30
_STANDARD_ERRORS = 2.5  # up to eight inputs are tried, and each is a chance of a false alarm
_MARGIN = 0.02


def t_statistic(gains: np.ndarray) -> float:
    """Return the mean of some paired differences, in standard errors."""
    return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1))


def is_clear_gain(new: np.ndarray, old: np.ndarray) -> bool:
    """Return whether the `new` scores beat the same users' `old` ones by more than chance or a trifle.

    Most users score 0 either way, so the test also counts those whose score differs.
    """
    gains = new - old
    return bool(
        np.count_nonzero(gains) >= _FEWEST_CHANGED
        and t_statistic(gains) > _STANDARD_ERRORS
        and gains.mean() > _MARGIN * abs(old.mean())
    )
