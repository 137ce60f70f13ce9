"""The product of a few sparse histories and a table, as dense scores."""

import numpy as np
from scipy import sparse

from neuralcf import kernels
from neuralcf.ranking.top_k import avoids_numba


def dense_product(histories: sparse.csr_array, table: sparse.csr_array | np.ndarray) -> np.ndarray:
    """Return `histories @ table` as a float32 array."""
    if avoids_numba(histories.shape[0] * table.shape[1]):
        product = histories @ table
        return np.asarray(product if isinstance(product, np.ndarray) else product.toarray(), np.float32)
    if isinstance(table, np.ndarray):
        return kernels.sparse.sparse_dense_product(histories, table)
    return kernels.sparse.sparse_sparse_product(histories, table)
