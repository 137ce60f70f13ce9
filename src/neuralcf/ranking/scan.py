"""An exact search for the largest inner products, for a large catalogue that has no vector index yet."""

import numpy as np

from neuralcf import kernels

_CHUNK_SCORES = 2**18


def largest_products(queries: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` items [B, count] whose vectors [I, D] best suit each query's [B, D], in no order.

    The scores are computed a chunk at a time, while they are in the cache, and no matrix of all is made.
    """
    heaps = np.full((len(queries), min(count, len(items))), np.iinfo(np.int64).min)
    least, step = np.full(len(queries), -np.inf, np.float32), max(_CHUNK_SCORES // max(len(queries), 1), 1)
    for start in range(0, len(items), step):
        scores = (queries @ items[start : start + step].T).astype(np.float32, copy=False)
        kernels.retrieval.keep_best(scores, start, heaps, least)
    return heaps.astype(np.int32)
