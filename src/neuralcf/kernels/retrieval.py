"""Choosing each request's candidates from scores that come in chunks, and from lists that requests share."""

import numpy as np

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.top_k import replace_root

_CHUNK = 64
_MAGNITUDE = 2**31 - 1


@kernel(fastmath=False)
def keep_best(scores: np.ndarray, first_item: int, heaps: np.ndarray, least: np.ndarray) -> None:
    """Offer some consecutive items' scores [B, N] to each request's heap of its best items so far.

    An entry of `heaps` [B, K] has a score in its upper half and the item in its lower half. They must start
    as the least int64, which is item 0. `least` [B] must start as -inf, and follows each heap's lowest score.
    """
    as_float = np.empty(1, np.float32)
    for row in range(len(scores)):
        heap, bits, threshold = heaps[row], scores[row].view(np.int32), least[row]
        for start in range(0, scores.shape[1], _CHUNK):
            chunk, any_above = scores[row, start : start + _CHUNK], np.int32(0)
            for n in range(len(chunk)):  # vectorised: most chunks hold nothing above the threshold
                any_above |= np.int32(chunk[n] > threshold)
            for n in range(len(chunk) if any_above else 0):
                if chunk[n] > threshold:
                    own = np.int64(bits[start + n])  # a negative float sorts as its other bits do, flipped
                    replace_root(
                        heap, len(heap), ((own ^ (own >> 31 & _MAGNITUDE)) << 32) + first_item + start + n
                    )
                    root = heap[0] >> 32
                    if root > -_MAGNITUDE:
                        as_float.view(np.int32)[0] = root ^ (root >> 31 & _MAGNITUDE)
                        threshold = as_float[0]
        least[row] = threshold


@kernel()
def first_allowed(shared: np.ndarray, rows: np.ndarray, excluded: tuple, count: int, size: int) -> np.ndarray:
    """Return lists [B, L, count] of the first items of shared lists [S, L, D] that each request allows.

    Request b reads `shared[rows[b]]`. `excluded` is (starts, items), with a row for each request. Every list
    is padded with -1, and `size` is the catalogue's.
    """
    lists, is_out = np.full((len(rows), shared.shape[1], count), -1, np.int32), np.zeros(size, np.bool_)
    for row in range(len(rows)):
        own = excluded[1][excluded[0][row] : excluded[0][row + 1]]
        for item in own:
            is_out[item] = True
        for number in range(shared.shape[1]):
            found = 0
            for item in shared[rows[row], number]:
                if item < 0 or found == count:
                    break
                if not is_out[item]:
                    lists[row, number, found] = item
                    found += 1
        for item in own:
            is_out[item] = False
    return lists
