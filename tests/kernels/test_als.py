"""The two solvers against dense algebra, on more rows than one shard's chunk."""

import numpy as np
import pytest
from scipy import sparse

from neuralcf.kernels.als import Problem, conjugate_gradients, coordinate_descent
from neuralcf.kernels.shards import in_shards

ROWS, OTHERS, WIDTH = 40, 9, 4
RNG = np.random.default_rng(0)
PAIRS = sparse.csr_array((RNG.random((ROWS, OTHERS)) < 0.4) & (np.arange(ROWS) > 0)[:, None])
JOB = Problem(
    PAIRS.indptr,
    PAIRS.indices,
    *(RNG.uniform(0.2, 2, size).astype(np.float32) for size in (PAIRS.nnz, PAIRS.nnz, ROWS, ROWS)),
)
START, Q = (RNG.standard_normal((size, WIDTH), np.float32) for size in (ROWS, OTHERS))


def systems(gram):
    """Each row's A and b, where it minimises p'Ap - 2 b.p."""
    for row in range(ROWS):
        own = slice(*JOB.starts[row : row + 2])
        q = Q[JOB.columns[own]].astype(float)
        yield (
            JOB.scale[row] * gram + JOB.ridge[row] * np.eye(WIDTH) + (q.T * JOB.square[own]) @ q,
            JOB.pull[own] @ q,
        )


def objective(rows, gram):
    return sum(p @ a @ p - 2 * b @ p for p, (a, b) in zip(rows, systems(gram), strict=True))


@pytest.mark.parametrize("shards", [1, 2])
def test_conjugate_gradients_reach_the_solution_and_report_where_they_stop(shards):
    gram, reached = np.float32([0, 0.5, 2, 7]), []
    for steps in (1, WIDTH + 1):
        rows = START.copy()
        reached.append(sum(in_shards(conjugate_gradients, shards, JOB, rows, Q, gram, steps)))
        assert reached[-1] == pytest.approx(objective(rows, np.diag(gram)), rel=1e-4)
    assert reached[1] < reached[0] < objective(START, np.diag(gram))
    np.testing.assert_allclose(rows, [np.linalg.solve(*both) for both in systems(np.diag(gram))], atol=1e-4)


@pytest.mark.parametrize("shards", [1, 2])
def test_coordinates_are_a_gauss_seidel_sweep(shards):
    gram, rows, expected = Q.T @ Q, START.copy(), START.astype(float)
    total = sum(in_shards(coordinate_descent, shards, JOB, rows, Q, gram))
    for p, (a, b) in zip(expected, systems(gram), strict=True):
        for f in range(WIDTH):
            p[f] += (b[f] - a[f] @ p) / a[f, f]
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    assert total == pytest.approx(objective(expected, gram), rel=1e-4)
