"""Half a sweep of alternating least squares, which solves every row of one table with the other held fixed.

Row r minimises  p'(scale_r G + ridge_r I)p + the sum over its entries j of (square_j s_j^2 - 2 pull_j s_j),
where s_j = p.q_j and G is the fixed table's Gram matrix. Both solvers start from the rows as they stand,
change them in place, and return the sum of their shard's objectives.
"""

import numpy as np

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.constants import Problem

_CHUNK_ROWS = 16
_CONVERGED = np.float32(1e-20)


@kernel(inline="always")
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@kernel(inline="always")
def _add_scaled(total: np.ndarray, factor: np.float32, vector: np.ndarray) -> None:
    for k in range(len(total)):
        total[k] += factor * vector[k]


@kernel()
def conjugate_gradients(
    shard: int,
    shards: int,
    problem: Problem,
    rows: np.ndarray,
    fixed: np.ndarray,
    gram: np.ndarray,
    steps: int,
) -> float:
    """Take up to `steps` preconditioned conjugate gradient steps on each row.

    G must be diagonal, and `gram` is its diagonal. The Jacobi preconditioner is estimated from it.
    """
    width = rows.shape[1]
    mean_square = gram / np.float32(len(fixed))
    total = 0.0
    diagonal, preconditioner = np.empty(width, np.float32), np.empty(width, np.float32)
    residual = np.empty(width, np.float32)
    direction = np.empty(width, np.float32)
    a_direction = np.empty(width, np.float32)  # the system's matrix times the direction
    for first in range(shard * _CHUNK_ROWS, len(rows), shards * _CHUNK_ROWS):
        for row in range(first, min(first + _CHUNK_ROWS, len(rows))):
            p, low, high = rows[row], problem.starts[row], problem.starts[row + 1]
            for k in range(width):
                diagonal[k] = problem.scale[row] * gram[k] + problem.ridge[row]
                preconditioner[k] = np.float32(1) / (diagonal[k] + np.float32(high - low) * mean_square[k])
                residual[k] = -diagonal[k] * p[k]
            total -= _dot(p, residual)
            for entry in range(low, high):
                q = fixed[problem.columns[entry]]
                score = _dot(p, q)
                _add_scaled(residual, problem.pull[entry] - problem.square[entry] * score, q)
                total += (problem.square[entry] * score - 2 * problem.pull[entry]) * score
            direction[:] = 0
            rho = np.float32(1)  # the residual's squared norm under the preconditioner
            for _ in range(steps):
                previous_rho, rho = rho, np.float32(0)
                for k in range(width):
                    rho += residual[k] * residual[k] * preconditioner[k]
                if rho < _CONVERGED:
                    break
                for k in range(width):
                    direction[k] = residual[k] * preconditioner[k] + rho / previous_rho * direction[k]
                    a_direction[k] = diagonal[k] * direction[k]
                for entry in range(low, high):
                    q = fixed[problem.columns[entry]]
                    _add_scaled(a_direction, problem.square[entry] * _dot(direction, q), q)
                step_size = rho / _dot(direction, a_direction)
                _add_scaled(p, step_size, direction)
                _add_scaled(residual, -step_size, a_direction)
                total -= step_size * rho
    return total


@kernel()
def coordinate_descent(
    shard: int, shards: int, problem: Problem, rows: np.ndarray, fixed: np.ndarray, gram: np.ndarray
) -> float:
    """Take one sweep of coordinate descent on each row, minimising exactly in each factor in turn."""
    width = rows.shape[1]
    total = 0.0
    longest = np.diff(problem.starts).max()
    buffer, scores = np.empty(width * longest, np.float32), np.empty(longest, np.float32)
    for first in range(shard * _CHUNK_ROWS, len(rows), shards * _CHUNK_ROWS):
        for row in range(first, min(first + _CHUNK_ROWS, len(rows))):
            p, low, high = rows[row], problem.starts[row], problem.starts[row + 1]
            square, pull, s = problem.square[low:high], problem.pull[low:high], scores[: high - low]
            transposed = buffer[: width * len(s)].reshape(width, len(s))
            for j in range(len(s)):
                q = fixed[problem.columns[low + j]]
                s[j] = _dot(p, q)
                for f in range(width):
                    transposed[f, j] = q[f]
            for f in range(width):
                q = transposed[f]
                descent = -problem.scale[row] * _dot(p, gram[f]) - problem.ridge[row] * p[f]
                curvature = problem.scale[row] * gram[f, f] + problem.ridge[row]
                for j in range(len(s)):
                    descent += (pull[j] - square[j] * s[j]) * q[j]
                    curvature += square[j] * q[j] * q[j]
                p[f] += descent / curvature
                _add_scaled(s, descent / curvature, q)
            for f in range(width):
                total += p[f] * (problem.scale[row] * _dot(p, gram[f]) + problem.ridge[row] * p[f])
            for j in range(len(s)):
                total += (square[j] * s[j] - 2 * pull[j]) * s[j]
    return total
