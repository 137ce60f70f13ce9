"""The parts of context-ncf's training step that lie between its matrix products.

In shapes, R counts requests and D is the width of an embedding. A request's input is its P parts, each D wide
(the user, the situation and each sum of the history), and then the history's statistics.
"""

import numpy as np
from numba import float32, uint64

from neuralcf.kernels.compiler import kernel


@kernel()
def activate(hidden: np.ndarray, bias: np.ndarray, draws: np.ndarray, least_draw: int) -> None:
    """Add the bias to a layer [R, H], apply ReLU, and set to 0 each unit whose draw is below `least_draw`."""
    for row in range(len(hidden)):
        for k in range(hidden.shape[1]):
            value = hidden[row, k] + bias[k]
            hidden[row, k] = float32(0) if (value <= 0) | (draws[row, k] < least_draw) else value


@kernel()
def activation_gradient(hidden: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Turn the gradient of the result of `activate` into that of its input, and return the bias's."""
    of_bias = np.zeros(hidden.shape[1], np.float32)
    for row in range(len(hidden)):
        for k in range(hidden.shape[1]):
            value = gradient[row, k]
            gradient[row, k] = value = value if hidden[row, k] > 0 else float32(0)
            of_bias[k] += value
    return of_bias


@kernel()
def add_parts(inputs: np.ndarray, gains: np.ndarray, vectors: np.ndarray) -> None:
    """Add each request's parts, times `gains` [P, D], to its vector in `vectors` [R, D]."""
    parts, width = gains.shape
    for row in range(len(inputs)):
        for part in range(parts):
            left = uint64(part * width)
            for k in range(uint64(width)):
                vectors[row, k] += gains[part, k] * inputs[row, left + k]


@kernel()
def parts_gradient(
    inputs: np.ndarray, gains: np.ndarray, of_vectors: np.ndarray, of_inputs: np.ndarray
) -> np.ndarray:
    """Add the gradient that `add_parts` passes on to `of_inputs`, and return that of the gains."""
    (parts, width), of_gains = gains.shape, np.zeros_like(gains)
    for row in range(len(inputs)):
        for part in range(parts):
            left = uint64(part * width)
            for k in range(uint64(width)):
                of_inputs[row, left + k] += gains[part, k] * of_vectors[row, k]
            for k in range(uint64(width)):
                of_gains[part, k] += inputs[row, left + k] * of_vectors[row, k]
    return of_gains


@kernel()
def trend_counts(changes: tuple, items: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return the counts [S, N, half-lives] of a `Trend`, given its `changes`, N items and S marks for each.

    An item's marks are in order. `marks` is [S, N], or [S, 1] if all items have the same.
    """
    starts, keys, counts, decays = changes
    found = np.zeros((len(marks), len(items), counts.shape[1]), np.float32)
    for n, item in enumerate(items):
        first, stop, base, column = starts[item], starts[item + 1], item * len(decays), n % marks.shape[1]
        entry, high = first, stop
        while entry < high:  # a binary search for the first entry after the item's first mark
            middle = (entry + high) >> 1
            entry, high = (middle + 1, high) if keys[middle] <= base + marks[0, column] else (entry, middle)
        for s in range(len(marks)):
            mark = marks[s, column]
            while entry < stop and keys[entry] <= base + mark:
                entry += 1
            if entry > first:
                for h in range(counts.shape[1]):
                    found[s, n, h] = counts[entry - 1, h] * decays[mark, keys[entry - 1] - base, h]
    return found
