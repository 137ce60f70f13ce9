"""Users in groups by how active they are, as in the NGCF paper's study of sparsity."""

import numpy as np

_GROUPS = 4


def activity_groups(counts: np.ndarray) -> np.ndarray:
    """Each user's group, from 0 for the least active, given their numbers of training interactions.

    Each group holds about a quarter of the interactions. Equal counts stay together, so there may be fewer.
    """
    values, users = np.unique(counts, return_counts=True)
    held = np.cumsum(values * users)
    quarters = held[-1] * np.arange(1, _GROUPS) / _GROUPS
    bounds = np.unique(values[np.abs(held[:, None] - quarters).argmin(axis=0)])
    return np.searchsorted(bounds, counts)
