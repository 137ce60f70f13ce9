"""The product of a few sparse histories and a sparse table, as dense scores."""

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.ranking.top_k import avoids_numba


def dense_product(histories: sparse.csr_array, table: sparse.csr_array) -> np.ndarray:
    """Return `histories @ table` as a float32 array."""
    if avoids_numba(histories.shape[0] * table.shape[1]):
        return (histories @ table).toarray().astype(np.float32, copy=False)
    return kernels.sparse.sparse_sparse_product(histories, table)
