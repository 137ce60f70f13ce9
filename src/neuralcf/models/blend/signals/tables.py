"""The blend's item-to-item tables. Each is sparse, with a bounded number of neighbours for each item."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.run import Run, generator
from neuralcf.core.threads import map_blocks
from neuralcf.data.interactions import Interactions
from neuralcf.kernels.shards import in_shards
from neuralcf.pipeline.constants import (
    FEWEST_NEIGHBOURS,
    MOST_NEIGHBOURS,
    POPULARITY_SHRINK,
    TABLE_ENTRIES,
    TRANSITION_DECAY,
    TRANSITION_WINDOW,
)
from neuralcf.ranking.top_k import top_k

_MOST_USER_ITEMS = 1000  # the work of co-occurrence is the sum of the squares of users' numbers of items
_MOST_INSTANT_ITEMS = 200
_MOST_WORD_ITEMS = 3000  # a commoner word says little, and its pairs would be most of the work
_BLOCK_SCORES = 2**22


def neighbour_count(items: int) -> int:
    """Return how many neighbours an item keeps: fewer in a large catalogue, to bound a table's size."""
    return min(max(min(TABLE_ENTRIES // items, MOST_NEIGHBOURS), FEWEST_NEIGHBOURS), items)


def cooccurrence(data: Interactions, threads: int) -> sparse.csr_array:
    """Return how often two items share a user, who counts 1 / sqrt(their number of items + 1)."""
    users = at_most(data.matrix, _MOST_USER_ITEMS)
    users.data[:] = 1
    weighted = users.copy()
    weighted.data = np.repeat((data.activity + 1.0) ** -0.5, np.diff(users.indptr)).astype(np.float32)
    return _top_products(users.T.tocsr(), weighted, popularity_scales(data), threads)


def transitions(data: Interactions, direction: int, threads: int) -> sparse.csr_array:
    """Return how often each item comes soon after each other one (`direction` 1), or before it (-1)."""
    likes = data.likes_by_user
    firsts, entries = (
        likes.instant_starts[:-1],
        (np.ones(len(likes), np.float32), likes.item, likes.instant_starts),
    )
    baskets = sparse.csr_array(entries, (len(firsts), len(data.items)))
    baskets = at_most(baskets, _MOST_INSTANT_ITEMS)
    by_item = baskets.T.tocsr()
    users = np.searchsorted(likes.starts, firsts, side="right")
    arguments = (
        (by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32)),
        (baskets.indptr.astype(np.int64), users, likes.time[firsts]),
        baskets.indices.astype(np.int32),
    )
    kernel = kernels.neighbours.top_transitions
    return _best_of(
        kernel, popularity_scales(data), threads, *arguments, direction, TRANSITION_WINDOW, TRANSITION_DECAY
    )


def pruned_ease(data: Interactions, run: Run) -> sparse.csr_array:
    """Return each item's largest EASE weights."""
    from neuralcf.models.item_based.ease import EASEScorer, EASESettings  # it loads Numba and LAPACK

    ease = EASEScorer(EASEScorer.resolve_settings(EASESettings(), data))
    ease.fit(data, run, None)
    return _largest(lambda rows: ease.weights[rows].copy(), len(data.items), run.threads)


def text_cosines(tfidf: sparse.csr_array, threads: int) -> sparse.csr_array:
    """Return the cosines of the items' TF-IDF vectors, which have length 1."""
    words = tfidf.T.tocsr()
    words.data *= np.repeat(np.diff(words.indptr) <= _MOST_WORD_ITEMS, np.diff(words.indptr))
    words.eliminate_zeros()
    return _top_products(tfidf, words, np.ones(tfidf.shape[0], np.float32), threads)


def vector_cosines(vectors: np.ndarray, threads: int) -> sparse.csr_array:
    """Return the cosines of the items' vectors about their mean. An item with none has a row of zeros."""
    known = np.asarray(vectors.any(axis=1))
    units = ((vectors - vectors[known].mean(axis=0)) * known[:, None]).astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(1e-20)
    return _largest(lambda rows: units[rows] @ units.T, len(units), threads)


def popularity_scales(data: Interactions) -> np.ndarray:
    """Return 1 / sqrt(each item's number of users + 3)."""
    return ((data.popularity + POPULARITY_SHRINK) ** -0.5).astype(np.float32)


def at_most(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Return a copy in which each longer row keeps a fixed random sample of `count` entries."""
    matrix = matrix.copy()
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        start, stop = matrix.indptr[row : row + 2]
        matrix.data[start + generator(0).permutation(stop - start)[count:]] = 0
    matrix.eliminate_zeros()
    return matrix


def _top_products(
    left: sparse.csr_array, right: sparse.csr_array, scales: np.ndarray, threads: int
) -> sparse.csr_array:
    parts = (
        (part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data.astype(np.float32))
        for part in (left, right)
    )
    return _best_of(kernels.neighbours.top_products, scales, threads, *parts)


def _best_of(
    kernel: Callable[..., None], scales: np.ndarray, threads: int, *arguments: Any
) -> sparse.csr_array:
    shape = len(scales), neighbour_count(len(scales))
    columns, values = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    in_shards(kernel, threads, *arguments, scales, columns, values)
    return _as_table(columns, values)


def _largest(dense_rows: Callable[[slice], np.ndarray], items: int, threads: int) -> sparse.csr_array:
    """Return the largest off-diagonal entries of a dense items x items matrix that is given in blocks."""

    def best(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = dense_rows(rows)
        np.fill_diagonal(block[:, rows], 0)
        columns = top_k(block, neighbour_count(items))
        return columns, np.take_along_axis(block, columns, axis=1)

    step = max(_BLOCK_SCORES // items, 1)
    blocks = map_blocks(best, [slice(top, top + step) for top in range(0, items, step)], threads)
    columns, values = map(np.concatenate, zip(*blocks, strict=True))
    return _as_table(columns, values)


def _as_table(columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """Return each item's neighbours as a table. Its values are rounded to float16, for the file."""
    values = values.clip(0, np.finfo(np.float16).max).astype(np.float16).astype(np.float32)
    positive = values > 0
    starts = np.append(0, np.cumsum(positive.sum(axis=1))).astype(np.int32)
    table = sparse.csr_array((values[positive], columns[positive], starts), (len(columns),) * 2)
    table.sort_indices()
    return table
