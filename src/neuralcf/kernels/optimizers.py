"""Optimiser steps on the CPU. Each shard updates rows of its own."""

import numpy as np
from numba import float32, uint64

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.constants import BETA1, BETA2

_TINY = 1e-25  # moments are kept away from subnormal numbers, which are slow on many CPUs


@kernel()
def adam(
    shard: int,
    shards: int,
    values: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    width: int,
    learning_rate: float,
    epsilon: float,
) -> None:
    """Take an Adam step on flattened arrays whose rows are `width` long.

    The caller folds the bias correction into `learning_rate` and `epsilon`. If `rows` is not empty, the
    gradient is for those rows alone. It then goes into the moments first, scaled to come out right after
    their decay, so that the pass over all rows is one flat loop.
    """
    low, high = len(values) // width * shard // shards, len(values) // width * (shard + 1) // shards
    for i in range(len(rows)):
        if low <= rows[i] < high:
            source, target = uint64(i * width), uint64(rows[i] * width)
            for k in range(uint64(width)):
                g = gradient[source + k]
                first_moment[target + k] += float32((1 - BETA1) / BETA1) * g
                second_moment[target + k] += float32((1 - BETA2) / BETA2) * g * g
    step_size, eps = float32(learning_rate), float32(epsilon)
    is_dense = len(rows) == 0
    for k in range(uint64(low * width), uint64(high * width)):
        g = gradient[k] if is_dense else float32(0)
        m = float32(BETA1) * first_moment[k] + float32(1 - BETA1) * g
        m = float32(0) if abs(m) < float32(_TINY) else m
        v = float32(BETA2) * second_moment[k] + float32(1 - BETA2) * g * g + float32(_TINY)
        first_moment[k], second_moment[k] = m, v
        values[k] -= step_size * m / (np.sqrt(v) + eps)


@kernel()
def row_adam(
    shard: int,
    shards: int,
    table: np.ndarray,
    second_moment: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    learning_rate: float,
    epsilon: float,
) -> None:
    """Take a step of row-wise Adam, which has no momentum and one second moment for each row.

    Each row's mean squared gradient is added to its moment, and the row steps by its gradient over the root
    of that. The caller decays the moments.
    """
    width = gradient.shape[1]
    for i in range(len(rows) * shard // shards, len(rows) * (shard + 1) // shards):
        row = rows[i]
        squared_norm = float32(0)
        for k in range(width):
            squared_norm += gradient[i, k] * gradient[i, k]
        second_moment[row] += (1 - BETA2) * squared_norm / width + _TINY
        step_size = float32(learning_rate / (np.sqrt(second_moment[row]) + epsilon))
        for k in range(width):
            table[row, k] -= step_size * gradient[i, k]
