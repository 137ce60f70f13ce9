"""Group users by their number of training items, as in the NGCF paper's study of sparsity."""

import numpy as np

_GROUP_COUNT = 4


def activity_groups(counts: np.ndarray) -> np.ndarray:
    """Return each user's group, from 0 for the least active, given their numbers of training interactions.

    Each group holds about a quarter of the interactions. Users with equal counts stay together, so there
    may be fewer than four groups.
    """
    distinct_counts, users_per_count = np.unique(counts, return_counts=True)
    cumulative = np.cumsum(distinct_counts * users_per_count)
    quartiles = cumulative[-1] * np.arange(1, _GROUP_COUNT) / _GROUP_COUNT
    nearest = np.abs(cumulative[:, None] - quartiles).argmin(axis=0)
    upper_bounds = np.unique(distinct_counts[nearest])
    return np.searchsorted(upper_bounds, counts)
