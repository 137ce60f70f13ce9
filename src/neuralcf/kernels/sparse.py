"""Products of sparse matrices with dense results. They are several times faster than SciPy's."""

import numpy as np
from scipy import sparse

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.shards import in_shards


@kernel()
def _product(
    shard: int,
    shards: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add this shard's rows of a CSR matrix times a dense table to `out`."""
    for row in range(shard, len(out), shards):
        total = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            weight, table_row = weights[entry], table[indices[entry]]
            for k in range(len(total)):
                total[k] += weight * table_row[k]


def sparse_dense_product(matrix: sparse.csr_array, table: np.ndarray, threads: int = 1) -> np.ndarray:
    """Return `matrix @ table` in float32."""
    out = np.zeros((matrix.shape[0], table.shape[1]), np.float32)
    weights = np.ascontiguousarray(matrix.data, np.float32)
    table = np.ascontiguousarray(table, np.float32)
    in_shards(_product, threads, matrix.indptr, matrix.indices, weights, table, out)
    return out


@kernel()
def _row_products(left: tuple, right: tuple, out: np.ndarray) -> None:
    """Add the product of two CSR matrices, each given as (indptr, indices, data), to `out`."""
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    for row in range(len(out)):
        total = out[row]
        for entry in range(left_indptr[row], left_indptr[row + 1]):
            inner, factor = left_indices[entry], left_data[entry]
            for right_entry in range(np.uint64(right_indptr[inner]), np.uint64(right_indptr[inner + 1])):
                total[np.uint32(right_indices[right_entry])] += factor * right_data[right_entry]


def sparse_sparse_product(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Return `left @ right` as a dense float32 matrix."""
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _row_products(_csr_arrays(left), _csr_arrays(right), out)
    return out


def _csr_arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr, matrix.indices, matrix.data.astype(np.float32, copy=False)
