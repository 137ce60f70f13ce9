"""Each item's nearest items by co-occurrence, for itemknn, itemrank and the blend's tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.core.resources import require_memory
from neuralcf.core.threads import map_blocks

_BLOCK_NUMBERS, _BLOCKS_PER_THREAD, _THREADS_PER_WORKER = 2**22, 8, 4


def require_neighbour_memory(matrix: sparse.csr_array, neighbours: int, model: str, remedy: str) -> None:
    """Refuse a number of neighbours that would not fit in memory. Only items that share a user count."""
    items = matrix.shape[1]
    pairs = min(items * min(neighbours, items), float(np.sum(np.diff(matrix.indptr).astype(float) ** 2)))
    require_memory(32 * pairs, f"{model} on {items:,} items", remedy)


def nearest_items(
    matrix: sparse.csr_array,
    neighbours: int,
    threads: int,
    *,
    user_weights: np.ndarray | None = None,
    norms: np.ndarray | None = None,
    shrink: float = 0,
    keeps_counts: bool = False,
    group: Any = None,
) -> sparse.csr_array:
    """Return a row for each item, with the other items whose shrunk cosine with it is highest.

    With X the matrix and W the users' weights, that cosine is (X'WX)_ij / (norm_i * norm_j + shrink).

    Args:
        matrix: Users x items, with no negative entry.
        neighbours: The most entries in a row.
        threads: How many threads share the rows.
        user_weights: By default, every user weighs 1.
        norms: By default, the lengths of the matrix's columns.
        shrink: It lowers the cosines of rare items.
        keeps_counts: Whether the entries are those of X'WX, and not the cosines.
        group: The `ProcessGroup` whose workers share the rows, if there is one.
    """
    if norms is None:
        norms = np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]), dtype=np.float32)
    by_item = matrix.T.tocsr()
    if user_weights is not None:
        by_item.data *= user_weights.astype(np.float32)[by_item.indices]
    parts = [
        (
            part.indptr.astype(np.int64),
            part.indices.astype(np.int32, copy=False),
            part.data.astype(np.float32, copy=False),
        )
        for part in (by_item, matrix)
    ]
    strength = kernels.neighbours.Strength(norms, np.float32(shrink), keeps_counts)
    return strongest_links(kernels.neighbours.top_products, parts, strength, neighbours, threads, group)


def strongest_links(
    kernel: Callable[..., None],
    arguments: list[Any],
    strength: Any,
    neighbours: int,
    threads: int,
    group: Any = None,
) -> sparse.csr_array:
    """Return the items x items table that a kernel of `kernels.neighbours` finds, in blocks of rows.

    The workers of a `ProcessGroup` take the blocks in turn, and then exchange them.
    """
    items = len(strength.norms)
    width = min(neighbours, items)
    sharers = threads if group is None else _THREADS_PER_WORKER * group.size  # all must cut the rows alike
    step = max(min(_BLOCK_NUMBERS // width, items // (_BLOCKS_PER_THREAD * sharers)), 1)

    def block(first: int) -> sparse.csr_array:
        shape = min(step, items - first), width
        columns, values = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        kernel(first, *arguments, strength, columns, values)
        return positive_entries(columns, values, items)

    firsts = range(0, items, step)
    if group is None:
        return sparse.vstack(list(map_blocks(block, firsts, threads)), format="csr")
    own: list[Any] = [
        sparse.csr_array((0, items), dtype=np.float32),
        *map_blocks(block, firsts[group.rank :: group.size], threads),
    ]
    table = sparse.vstack(own, format="csr")
    arrays = table.data, table.indices.astype(np.int32, copy=False), np.diff(table.indptr).astype(np.int32)
    values, columns, lengths = map(group.concatenate, arrays)
    by_worker = sparse.csr_array(
        (values, columns, np.append(0, np.cumsum(lengths)).astype(np.int32)), (items, items)
    )
    return by_worker[
        np.argsort(np.argsort(np.arange(items) // step % group.size, kind="stable")).astype(np.int32)
    ]


def positive_entries(columns: np.ndarray, values: np.ndarray, items: int) -> sparse.csr_array:
    """Return the rows x items matrix that has each row's positive values, at their columns."""
    is_kept = values > 0
    starts = np.append(0, np.cumsum(is_kept.sum(axis=1))).astype(np.int32)
    table = sparse.csr_array((values[is_kept], columns[is_kept], starts), (len(columns), items))
    table.sort_indices()
    return table
