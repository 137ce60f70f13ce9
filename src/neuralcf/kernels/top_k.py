"""Selecting the k highest entries of each row of a score matrix."""

import numpy as np

from neuralcf.kernels.compiler import kernel

_CHUNK, _SMALL_CHUNK = 64, 32
_LAST_COLUMN = 2**31 - 1
_WINS_TIES = 2**31
_EMPTY = np.iinfo(np.int64).min


@kernel(fastmath=False)
def replace_root(heap: np.ndarray, size: int, key: int) -> None:
    """Replace the smallest key of the min-heap `heap[:size]`, and sift the new key down."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[node] = heap[child]
        node = child
    heap[node] = key


@kernel(fastmath=False)
def top_k(scores: np.ndarray, tie_losers: np.ndarray, loser_starts: np.ndarray, best: np.ndarray) -> bool:
    """Fill `best` [rows, k] with each row's best columns in order, padded with -1.

    Returns False on meeting a NaN, and True otherwise. A score of -inf is never chosen. Among equal scores
    the lower column wins, except that the columns `tie_losers[loser_starts[row]:loser_starts[row + 1]]` come
    after all others. Each entry is packed into one integer (score, tie flag, column), so that a plain
    min-heap holds that order.
    """
    rows, columns = scores.shape
    k = best.shape[1]
    heap = np.empty(k, np.int64)
    loses_ties = np.zeros(columns, np.bool_)
    for row in range(rows):
        values = scores[row]
        bits = values.view(np.int32)
        for i in range(loser_starts[row], loser_starts[row + 1]):
            loses_ties[tie_losers[i]] = True
        heap[:] = _EMPTY
        threshold = np.finfo(np.float32).min
        for start in range(0, columns, _CHUNK):
            chunk = values[start : start + _CHUNK]
            any_above = np.int32(0)
            for i in range(len(chunk)):  # vectorised: most chunks hold nothing above the threshold
                any_above |= np.int32(not chunk[i] < threshold)
            if not any_above:
                continue
            for column in range(start, start + len(chunk)):
                if values[column] < threshold:
                    continue
                if np.isnan(values[column]):
                    return False
                magnitude = np.int64(bits[column] & 0x7FFFFFFF)
                sortable_score = -magnitude if bits[column] < 0 else magnitude
                key = (
                    sortable_score * 2**32 + (0 if loses_ties[column] else _WINS_TIES) + _LAST_COLUMN - column
                )
                if key > heap[0]:
                    replace_root(heap, k, key)
                    if heap[0] != _EMPTY:
                        threshold = values[_LAST_COLUMN - (heap[0] & _LAST_COLUMN)]
        for size in range(k, 0, -1):
            best[row, size - 1] = -1 if heap[0] == _EMPTY else _LAST_COLUMN - (heap[0] & _LAST_COLUMN)
            replace_root(heap, size - 1, heap[size - 1])
        for i in range(loser_starts[row], loser_starts[row + 1]):
            loses_ties[tie_losers[i]] = False
    return True


@kernel(fastmath=False)
def mean_of_largest(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the mean of each row's k largest values, for a small k."""
    means, largest = np.empty(len(scores), np.float32), np.empty(k, np.float32)
    for row in range(len(scores)):
        largest[:] = -np.inf  # in rising order
        for start in range(0, scores.shape[1], _SMALL_CHUNK):
            chunk, least = scores[row, start : start + _SMALL_CHUNK], largest[0]
            any_above = np.int32(0)
            for i in range(len(chunk)):
                any_above |= np.int32(chunk[i] > least)
            if not any_above:
                continue
            for value in chunk:
                if value > largest[0]:
                    place = 0
                    while place + 1 < k and largest[place + 1] < value:
                        largest[place] = largest[place + 1]
                        place += 1
                    largest[place] = value
        means[row] = largest.mean()
    return means
