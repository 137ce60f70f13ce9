"""The k best columns of each row of a score matrix."""

import numpy as np

from neuralcf import kernels
from neuralcf.kernels.plain import has_numba
from neuralcf.ranking.scores import not_finite

Cells = tuple[np.ndarray, ...]
"""Some cells of a matrix: their rows, in order, and their columns."""
_NO_CELLS: Cells = (np.empty(0, np.int64),) * 2
_QUICKER_THAN_LOADING_NUMBA = 2**20
_GROUPS, _GROUPS_PER_PLACE = 256, 4


def avoids_numba(scores: int) -> bool:
    """Return whether this number of scores is too small to repay importing Numba."""
    return scores < _QUICKER_THAN_LOADING_NUMBA and not has_numba()


def top_k(scores: np.ndarray, k: int, tie_losers: Cells | None = None) -> np.ndarray:
    """Return each row's k best columns in order, padded with -1. A score of -inf is never chosen.

    Among equal scores the lower column wins, except that the cells in `tie_losers` come after all others.
    """
    if tie_losers is None and avoids_numba(scores.size):
        return top_k_by_sorting(scores, k)
    rows, columns = tie_losers or _NO_CELLS
    best = np.empty((len(scores), k), np.int32)
    starts = np.searchsorted(rows, np.arange(len(best) + 1))
    if not kernels.top_k.top_k(scores, columns.astype(np.int64), starts, best):
        raise not_finite()
    return best


def top_k_by_sorting(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the same as `top_k` with NumPy alone, by sorting only the scores that can be among the best.

    Each row is dealt into groups. At least k scores reach the k-th largest of the groups' maxima, and few do.
    """
    rows, width = scores.shape
    groups = min(max(_GROUPS, _GROUPS_PER_PLACE * k), width)
    maxima = scores[:, : width - width % groups].reshape(rows, width // groups, groups).max(axis=1)
    if np.isnan(maxima).any() or np.isnan(scores[:, width - width % groups :]).any():
        raise not_finite()
    floors = np.partition(maxima, -min(k, groups), axis=1)[:, -min(k, groups), None]
    cells = np.flatnonzero(scores >= np.maximum(floors, np.finfo(scores.dtype).min))
    owners, columns = np.divmod(cells, width)
    columns = columns[np.lexsort((-scores[owners, columns], owners))]
    places = np.arange(len(cells)) - np.searchsorted(owners, owners)
    best, is_kept = np.full((rows, k), -1, np.int32), places < k
    best[owners[is_kept], places[is_kept]] = columns[is_kept]
    return best


def mean_of_largest(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the mean of each row's k largest values. No row may be shorter than k."""
    if avoids_numba(scores.size):
        return np.partition(scores, -k, axis=1)[:, -k:].mean(axis=1)
    return kernels.top_k.mean_of_largest(scores, k)
