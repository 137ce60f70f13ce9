"""Optimiser steps on the CPU. Each shard updates rows of its own."""

import numpy as np
from numba import float32, uint64

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.constants import BETA1, BETA2

_TINY = 1e-25  # moments are kept away from subnormal numbers, which are slow on many CPUs
_MOMENTUM_STEPS = 160  # after so many steps, what is left of the momentum is below float32's precision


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
def adam_catch_up(
    values: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    rows: np.ndarray,
    steps_taken: np.ndarray,
    rates: np.ndarray,
    epsilons: np.ndarray,
    decays: np.ndarray,
) -> None:
    """Give these rows of a table all the Adam steps that they have missed, in which they had no gradient.

    `rates` and `epsilons` are those of every step, and `steps_taken` says how many of them each row has had.
    `decays[:, j]` is what j + 1 steps leave of the first moment, of the second, and of a step's length. The
    lengths form a geometric series, but for epsilon, whose mean over the series stands in for all.
    """
    for row in rows:
        missed, missed_epsilons = rates[steps_taken[row] :], epsilons[steps_taken[row] :]
        if not len(missed):
            continue
        distance, weighted_epsilon = float32(_TINY), float32(_TINY)
        for j in range(min(len(missed), _MOMENTUM_STEPS)):
            distance += missed[j] * decays[2, j]
            weighted_epsilon += missed[j] * decays[2, j] * missed_epsilons[j]
        eps = weighted_epsilon / distance
        first_decay, second_decay = decays[0, len(missed) - 1], decays[1, len(missed) - 1]
        for k in range(values.shape[1]):
            m, v = first_moment[row, k], second_moment[row, k]
            values[row, k] -= distance * m / (np.sqrt(v) + eps)
            first_moment[row, k] = float32(0) if abs(m) * first_decay < float32(_TINY) else m * first_decay
            second_moment[row, k] = v * second_decay + float32(_TINY)
        steps_taken[row] = len(rates)


@kernel()
def adam_on_rows(
    values: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    rows: np.ndarray,
    steps_taken: np.ndarray,
    gradient: np.ndarray,
    learning_rate: float,
    epsilon: float,
) -> None:
    """Take an Adam step on some distinct rows of a table, which have caught up, and count it."""
    step_size, eps = float32(learning_rate), float32(epsilon)
    for i, row in enumerate(rows):
        for k in range(values.shape[1]):
            g = gradient[i, k]
            m = float32(BETA1) * first_moment[row, k] + float32(1 - BETA1) * g
            v = float32(BETA2) * second_moment[row, k] + float32(1 - BETA2) * g * g + float32(_TINY)
            first_moment[row, k], second_moment[row, k] = m, v
            values[row, k] -= step_size * m / (np.sqrt(v) + eps)
        steps_taken[row] += 1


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
