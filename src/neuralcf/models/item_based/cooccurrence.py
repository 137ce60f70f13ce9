"""How often two items share a user, a bounded block at a time, and each item's closest few."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from neuralcf.core.resources import require_memory
from neuralcf.kernels.sparse import row_products
from neuralcf.kernels.top_k import top_k

_BLOCK_NUMBERS = 2**22


def co_occurrences(matrix: sparse.csr_array, threads: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of rows of R'R."""
    turned, items = matrix.T.tocsr(), matrix.shape[1]
    step = max(_BLOCK_NUMBERS // items, 1)
    blocks = [slice(low, min(low + step, items)) for low in range(0, items, step)]
    with ThreadPoolExecutor(threads) as pool:
        for low in range(0, len(blocks), threads):
            yield from pool.map(
                lambda rows: (rows, row_products(turned[rows], matrix)), blocks[low:][:threads]
            )


def require_room(matrix: sparse.csr_array, count: int, name: str, remedy: str) -> None:
    """Refuse a table of `count` neighbours an item that would not fit. Only items that share a user count."""
    items = matrix.shape[1]
    pairs = min(items * min(count, items), float(np.sum(np.diff(matrix.indptr).astype(float) ** 2)))
    require_memory(32 * pairs, f"{name} on {items:,} items", remedy)


def closest(
    matrix: sparse.csr_array,
    count: int,
    shrink: float,
    threads: int,
    value: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> sparse.csr_array:
    """A row for each item, with the `count` others whose shrunk cosine with it is highest.

    `value` makes the entries from their co-occurrences and their cosines.
    """
    items = matrix.shape[1]
    lengths = np.sqrt(np.bincount(matrix.indices, matrix.data**2, items), dtype=np.float32)
    parts = []
    for rows, counts in co_occurrences(matrix, threads):
        cosines = np.full_like(counts, -np.inf)
        np.fill_diagonal(counts[:, rows], 0)
        np.divide(counts, lengths[rows, None] * lengths + np.float32(shrink), out=cosines, where=counts > 0)
        best = np.empty((len(counts), min(count, items)), np.int32)
        top_k(cosines, np.empty(0, np.int64), np.zeros(len(best) + 1, np.int64), best)
        cells = np.nonzero(best >= 0)[0].astype(np.int32), best[best >= 0]
        parts.append(sparse.csr_array((value(counts[cells], cosines[cells]), cells), counts.shape))
    return sparse.vstack(parts, format="csr")
