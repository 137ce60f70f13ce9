"""How often two items share a user, computed a bounded block at a time, and each item's nearest items."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy import sparse

from neuralcf.core.resources import require_memory
from neuralcf.core.threads import map_blocks
from neuralcf.kernels.sparse import sparse_sparse_product
from neuralcf.ranking.top_k import top_k

_BLOCK_NUMBERS = 2**22


def gram_blocks(matrix: sparse.csr_array, threads: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the co-occurrence matrix X'X as dense blocks of rows, each with its slice."""
    transposed, items = matrix.T.tocsr(), matrix.shape[1]
    step = max(_BLOCK_NUMBERS // items, 1)
    blocks = [slice(top, min(top + step, items)) for top in range(0, items, step)]
    yield from map_blocks(
        lambda rows: (rows, sparse_sparse_product(transposed[rows], matrix)), blocks, threads
    )


def require_neighbour_memory(matrix: sparse.csr_array, neighbours: int, model: str, remedy: str) -> None:
    """Refuse so many neighbours an item if they would not fit. Only items that share a user count."""
    items = matrix.shape[1]
    pairs = min(items * min(neighbours, items), float(np.sum(np.diff(matrix.indptr).astype(float) ** 2)))
    require_memory(32 * pairs, f"{model} on {items:,} items", remedy)


def nearest_items(
    matrix: sparse.csr_array,
    neighbours: int,
    shrink: float,
    threads: int,
    values: Literal["cosines", "counts"],
) -> sparse.csr_array:
    """Return a row for each item, with the other items whose shrunk cosine with it is highest.

    The entries are those cosines, or the co-occurrence counts.
    """
    items = matrix.shape[1]
    norms = np.sqrt(np.bincount(matrix.indices, matrix.data**2, items), dtype=np.float32)
    parts = []
    for rows, counts in gram_blocks(matrix, threads):
        np.fill_diagonal(counts[:, rows], 0)
        cosines = np.full_like(counts, -np.inf)
        np.divide(counts, norms[rows, None] * norms + np.float32(shrink), out=cosines, where=counts > 0)
        best = top_k(cosines, min(neighbours, items))
        cells = np.nonzero(best >= 0)[0].astype(np.int32), best[best >= 0]
        chosen = cosines if values == "cosines" else counts
        parts.append(sparse.csr_array((chosen[cells], cells), counts.shape))
    return sparse.vstack(parts, format="csr")
