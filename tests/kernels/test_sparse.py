import numpy as np
import pytest
from scipy import sparse

from neuralcf.kernels.sparse import sparse_dense_product, sparse_sparse_product


def table(rows, columns):
    """Half zeros, with an empty first row."""
    rng = np.random.default_rng(rows)
    values = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5)
    values[0] = 0
    return values


@pytest.mark.parametrize("threads", [1, 3])
def test_times_is_the_dense_product(threads):
    left, right = table(7, 5), table(19, 5).T
    np.testing.assert_allclose(
        sparse_dense_product(sparse.csr_array(left), right, threads), left @ right, atol=1e-5
    )


def test_row_products_are_the_dense_product():
    left, right = table(7, 5), table(5, 19)
    found = sparse_sparse_product(sparse.csr_array(left), sparse.csr_array(right))
    np.testing.assert_allclose(found, left @ right, atol=1e-5)
