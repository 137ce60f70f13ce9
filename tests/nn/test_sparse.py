"""The sparse products against dense ones."""

import numpy as np
import pytest
import torch
from scipy import sparse

from neuralcf.nn.sparse import Bags, SparseAdjacency


def test_sums_and_gradient_match_the_dense_product():
    """One bag is empty, one holds a row twice, and rows 1 and 5 are in none."""
    starts, rows = np.array([0, 3, 3, 5, 6]), np.array([4, 0, 4, 2, 0, 3])
    rng = np.random.default_rng(0)
    weights, dense = rng.normal(size=(3, 6)).astype(np.float32), np.zeros((3, 4, 6), np.float32)
    for entry, bag in enumerate([0, 0, 0, 2, 2, 3]):
        dense[:, bag, rows[entry]] += weights[:, entry]
    table = torch.tensor(rng.normal(size=(6, 5)), dtype=torch.float32, requires_grad=True)
    above = torch.tensor(rng.normal(size=(3, 4, 5)), dtype=torch.float32)

    sums, expected = Bags(starts, rows, weights) @ table, torch.tensor(dense) @ table
    torch.testing.assert_close(sums, expected)
    (gradient,), (wanted,) = (torch.autograd.grad(value, table, above) for value in (sums, expected))
    torch.testing.assert_close(gradient.to_dense(), wanted)
    assert gradient.coalesce().indices().tolist() == [[0, 2, 3, 4]]


@pytest.mark.parametrize("table_rows", [0, 3])
def test_empty_bags_give_zeros_and_move_no_row(table_rows):
    table = torch.ones(table_rows, 4, requires_grad=True)
    sums = Bags.of(sparse.csr_array((2, table_rows), dtype=np.float32)) @ table
    assert sums.equal(torch.zeros(1, 2, 4))
    sums.sum().backward()
    assert table.grad.coalesce().values().numel() == 0


def test_an_adjacency_that_is_not_square_matches_the_dense_product():
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=(4, 6)) * (rng.random((4, 6)) < 0.5)).astype(np.float32)
    table = torch.tensor(rng.normal(size=(6, 3)), dtype=torch.float32, requires_grad=True)
    product = SparseAdjacency.of(sparse.csr_array(dense), torch.device("cpu")) @ table
    expected = torch.tensor(dense) @ table
    torch.testing.assert_close(product, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v.square().sum(), table) for v in (product, expected)))
