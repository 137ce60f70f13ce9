"""The blend's item-to-item tables. Each is sparse, with a bounded number of neighbours for each item."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.run import Run, generator
from neuralcf.core.threads import map_blocks
from neuralcf.data.interactions import Interactions
from neuralcf.models.item_based.cooccurrence import nearest_items, positive_entries, strongest_links
from neuralcf.pipeline.constants import (
    FEWEST_NEIGHBOURS,
    MOST_NEIGHBOURS,
    POPULARITY_SHRINK,
    TABLE_ENTRIES,
    TRANSITION_DECAY,
    TRANSITION_WINDOW,
)
from neuralcf.ranking.index import VectorIndex, has_faiss, is_large
from neuralcf.ranking.top_k import top_k

_MOST_USER_ITEMS = 1000  # the work of co-occurrence is the sum of the squares of users' numbers of items
_MOST_INSTANT_ITEMS = 200
_MOST_WORD_ITEMS = 3000  # a commoner word says little, and its pairs would be most of the work
_BLOCK_SCORES = 2**22
_SAMPLE_QUERIES, _SEARCH_ROWS = 2048, 256
_MOST_PROBES = 32  # neighbours that lie beyond this many clusters are hardly closer than any other item


def neighbour_count(items: int) -> int:
    """Return how many neighbours an item keeps: fewer in a large catalogue, to bound a table's size."""
    return min(max(min(TABLE_ENTRIES // items, MOST_NEIGHBOURS), FEWEST_NEIGHBOURS), items)


def cooccurrence(data: Interactions, threads: int, group: Any = None) -> sparse.csr_array:
    """Return how often two items share a user, who counts 1 / sqrt(their number of items + 1)."""
    users = at_most(data.matrix if data.weight is None else data.matrix.sign(), _MOST_USER_ITEMS)
    weights, count = (data.activity + 1.0) ** -0.5, neighbour_count(len(data.items))
    norms = popularity_norms(data)
    return _rounded(nearest_items(users, count, threads, user_weights=weights, norms=norms, group=group))


def transitions(data: Interactions, direction: int, threads: int, group: Any = None) -> sparse.csr_array:
    """Return how often each item comes soon after each other one (`direction` 1), or before it (-1)."""
    likes = data.likes_by_user
    starts, times = likes.instant_starts, likes.time
    if len(starts) <= len(likes):
        times = times[starts[:-1]]
    entries = np.ones(len(likes), bool), likes.item, starts
    baskets = at_most(sparse.csr_array(entries, (len(times), len(data.items))), _MOST_INSTANT_ITEMS)
    by_item = baskets.T.tocsr()
    users = np.repeat(
        np.arange(len(data.users), dtype=np.int32),
        np.diff(np.searchsorted(starts, likes.starts.astype(starts.dtype))),
    )
    arguments = [
        (by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32, copy=False)),
        (baskets.indptr.astype(starts.dtype, copy=False), users, times),
        baskets.indices.astype(np.int32, copy=False),
        *(direction, TRANSITION_WINDOW, TRANSITION_DECAY),
    ]
    kernel, count = kernels.neighbours.top_transitions, neighbour_count(len(data.items))
    strength = kernels.neighbours.Strength(popularity_norms(data), np.float32(0), keeps_sums=False)
    return _rounded(strongest_links(kernel, arguments, strength, count, threads, group))


def pruned_ease(data: Interactions, run: Run) -> sparse.csr_array:
    """Return each item's largest EASE weights."""
    from neuralcf.models.item_based.ease import EASEScorer, EASESettings  # it loads Numba and LAPACK

    ease = EASEScorer(EASEScorer.resolve_settings(EASESettings(), data))
    ease.fit(data, run, None)
    return _largest(lambda rows: ease.weights[rows].copy(), len(data.items), run.threads)


def text_cosines(tfidf: sparse.csr_array, threads: int, power: int = 1) -> sparse.csr_array:
    """Return a power of the cosines of the items' TF-IDF vectors, which have length 1."""
    words = tfidf.T.tocsr()
    words.data *= np.repeat(np.diff(words.indptr) <= _MOST_WORD_ITEMS, np.diff(words.indptr))
    words.eliminate_zeros()
    items = tfidf.shape[0]
    cosines = nearest_items(words, neighbour_count(items), threads, norms=np.ones(items, np.float32))
    return _rounded(cosines.power(power))


def vector_cosines(vectors: np.ndarray, threads: int) -> sparse.csr_array:
    """Return the cosines of the items' vectors about their mean. An item with none has a row of zeros."""
    units = centred_units(vectors)
    if is_large(len(units)) and has_faiss():
        return _nearest_by_index(units, threads)
    return _largest(lambda rows: units[rows] @ units.T, len(units), threads)


def _nearest_by_index(units: np.ndarray, threads: int) -> sparse.csr_array:
    """Return each item's largest cosines among the items that a vector index finds for it."""
    items, count = len(units), neighbour_count(len(units))
    described = np.flatnonzero(units.any(axis=1))
    if not len(described):
        return positive_entries(np.zeros((items, 0), np.int32), np.zeros((items, 0), np.float32), items)
    index = VectorIndex.build(units, units[generator(0).choice(described, _SAMPLE_QUERIES)], threads)
    index = replace(index, probes=min(index.probes, _MOST_PROBES))
    columns, values = np.zeros((items, count), np.int32), np.zeros((items, count), np.float32)

    def fill(rows: np.ndarray) -> None:
        found = index.search(units[rows], np.full(len(rows), 2 * count))
        cosines = (units[found] @ units[rows, :, None])[..., 0] * ((found >= 0) & (found != rows[:, None]))
        best = top_k(cosines, count)
        columns[rows], values[rows] = (np.take_along_axis(part, best, axis=1) for part in (found, cosines))

    list(map_blocks(fill, np.array_split(described, len(described) // _SEARCH_ROWS + 1), threads))
    return _rounded(positive_entries(columns, values, items))


def centred_units(vectors: np.ndarray) -> np.ndarray:
    """Return the items' vectors less their mean, scaled to length 1. A row of zeros stays so."""
    known = np.asarray(vectors.any(axis=1))
    units = ((vectors - vectors[known].mean(axis=0)) * known[:, None]).astype(np.float32)
    return units / np.linalg.norm(units, axis=1, keepdims=True).clip(1e-20)


def links_of_later_items(
    table: sparse.csr_array, units: np.ndarray | sparse.csr_array, power: int = 1
) -> sparse.coo_array:
    """Return the links that a table of cosines lacks, given unit vectors of its items and of later ones.

    A later item gets its nearest neighbours, and joins each row in which it beats the weakest link. The
    table holds this `power` of the cosines.
    """
    known, size = table.shape[0], units.shape[0]
    is_full = np.diff(table.indptr) >= neighbour_count(known)
    weakest = np.zeros(known, np.float32)
    if is_full.any():
        has_links = np.diff(table.indptr) > 0
        weakest[has_links] = (
            np.minimum.reduceat(table.data, table.indptr[:-1][has_links]) * is_full[has_links]
        )
    rows, columns, values, step = [], [], [], max(_BLOCK_SCORES // size, 1)
    for top in range(known, size, step):
        cosines: Any = units[top : top + step] @ units.T
        cosines = np.asarray(cosines if isinstance(cosines, np.ndarray) else cosines.toarray(), np.float32)
        cosines **= power
        np.fill_diagonal(cosines[:, top:], 0)
        best = top_k(cosines, neighbour_count(size))
        own, theirs = np.nonzero(cosines[:, :known] > weakest)
        rows += [np.repeat(top + np.arange(len(best)), best.shape[1]), theirs]
        columns += [best.ravel(), top + own]
        values += [np.take_along_axis(cosines, best, axis=1).ravel(), cosines[own, theirs]]
    row, column, value = map(np.concatenate, (rows, columns, values))
    return sparse.coo_array((value[value > 0], (row[value > 0], column[value > 0])), (size, size))


def popularity_norms(data: Interactions) -> np.ndarray:
    """Return sqrt(each item's number of users + 3)."""
    return np.sqrt(data.popularity + POPULARITY_SHRINK).astype(np.float32)


def at_most(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Return the matrix, or a copy in which each longer row keeps a fixed sample of `count` entries."""
    if not len(long_rows := np.flatnonzero(np.diff(matrix.indptr) > count)):
        return matrix
    matrix = matrix.copy()
    for row in long_rows:
        start, stop = matrix.indptr[row : row + 2]
        matrix.data[start + generator(0).permutation(stop - start)[count:]] = 0
    matrix.eliminate_zeros()
    return matrix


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
    return _rounded(positive_entries(columns, values, items))


def _rounded(table: sparse.csr_array) -> sparse.csr_array:
    """Round a table's values to float16 in place, as the file holds them."""
    table.data = table.data.astype(np.float32, copy=False)
    table.data[:] = table.data.clip(0, np.finfo(np.float16).max, out=table.data).astype(np.float16)
    table.eliminate_zeros()
    return table
