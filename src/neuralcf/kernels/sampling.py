"""Loops for negative sampling. None of them rejects and redraws, so none can hang.

`indptr` and `indices` are those of the users x items CSR matrix, with each row's indices sorted.
"""

import numpy as np
from numba import uint64

from neuralcf.kernels.compiler import kernel


@kernel()
def unconsumed(
    indptr: np.ndarray,
    indices: np.ndarray,
    item_count: int,
    users: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
) -> None:
    """Map each draw in [0, 1) uniformly to an item that the row's user has not consumed.

    `draws` and `out` are [B, K]. With a_0 < a_1 < ... the consumed items, the unconsumed item of rank t is
    t plus the number of k with a_k - k <= t.
    """
    ranks, low = np.empty(draws.shape[1], np.int64), np.empty(draws.shape[1], np.int64)
    for row in range(len(users)):
        first = np.int64(indptr[users[row]])
        remaining = np.int64(indptr[users[row] + 1]) - first
        for k in range(len(low)):
            ranks[k], low[k] = np.int64(draws[row, k] * (item_count - remaining)), -1
        # A row's binary searches advance together and without branches, so that their loads overlap.
        while remaining > 0:
            half = (remaining + 1) >> 1
            for k in range(len(low)):
                probe = low[k] + half
                low[k] += half & ((indices[uint64(first + probe)] - probe - ranks[k] - 1) >> 63)
            remaining -= half
        for k in range(len(low)):
            out[row, k] = ranks[k] + low[k] + 1


@kernel()
def consumed_mask(indptr: np.ndarray, indices: np.ndarray, users: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return whether each user has consumed each item of a sorted pool of negatives, [B, pool].

    The items of the shorter list are searched for in the longer.
    """
    found = np.zeros((len(users), len(pool)), np.bool_)
    for row in range(len(users)):
        consumed = indices[indptr[users[row]] : indptr[users[row] + 1]]
        if len(consumed) > len(pool):
            for column in range(len(pool)):
                position = min(np.searchsorted(consumed, pool[column]), len(consumed) - 1)
                found[row, column] = consumed[position] == pool[column]
        else:
            for item in consumed:
                position = np.searchsorted(pool, item)
                while position < len(pool) and pool[position] == item:
                    found[row, position] = True
                    position += 1
    return found
