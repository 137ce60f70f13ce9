"""The dense part of an NGCF layer, forward and backward, in tiles that stay in cache.

models/graph/layers.py defines the layer. Both of its forms have two affine branches, one on
aggregated + self_weight x and one on aggregated * x. The paper adds them and then activates; the authors'
code activates each and then adds.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint8, uint32

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.constants import LEAKY_RELU_SLOPE
from neuralcf.kernels.dropout import survives

_TILE_NODES = 128
_FIRST_POSITIVE, _SECOND_POSITIVE, _KEPT = 1, 2, 4


class LayerState(NamedTuple):
    """A layer's inputs and parameters, and the arrays that its forward pass saves for the backward pass."""

    aggregated: np.ndarray
    """[nodes, inputs]: the weighted sum of each node's incoming messages."""
    x: np.ndarray
    """[nodes, inputs]: each node's own vector."""
    self_weights: np.ndarray
    """[nodes]: the weight of each node's own vector in the first branch."""
    weights: np.ndarray
    """[2, inputs, outputs]: a matrix for each branch."""
    biases: np.ndarray
    """[2, outputs]: a bias for each branch."""
    activates_each_branch: bool
    """Whether the branches are activated and then added, and not added and then activated."""
    dropout: float
    flags: np.ndarray
    """[nodes, outputs]: bits for the backward pass, of each branch's sign and of surviving dropout."""


@kernel()
def _branch_inputs(layer: LayerState, low: int, high: int, first: np.ndarray, second: np.ndarray) -> None:
    """Write the two branches' inputs for the nodes from `low` up to `high`."""
    aggregated, x = layer.aggregated[low:high], layer.x[low:high]
    for row in range(high - low):
        self_weight = layer.self_weights[low + row]
        for k in range(x.shape[1]):
            first[row, k] = aggregated[row, k] + self_weight * x[row, k]
        for k in range(x.shape[1]):
            second[row, k] = aggregated[row, k] * x[row, k]


@kernel()
def forward(shard: int, shards: int, layer: LayerState, key: int, out: np.ndarray) -> None:
    """Fill this shard's rows of `out` [nodes, outputs] and of `layer.flags`. `key` seeds dropout."""
    nodes, width = out.shape
    inputs = np.empty((2, _TILE_NODES, layer.x.shape[1]), np.float32)
    sums = np.empty((2, _TILE_NODES, width), np.float32)
    biases = np.empty((2, _TILE_NODES * width), np.float32)  # repeated, so that a tile is one flat loop
    for i in range(_TILE_NODES * width):
        biases[0, i], biases[1, i] = layer.biases[0, i % width], layer.biases[1, i % width]
    threshold, keep_scale = uint32(layer.dropout * 2.0**32), float32(1 / (1 - layer.dropout))
    zero, slope = float32(0), float32(LEAKY_RELU_SLOPE)
    activates_each_branch = layer.activates_each_branch
    stop = nodes * (shard + 1) // shards
    for low in range(nodes * shard // shards, stop, _TILE_NODES):
        high = min(low + _TILE_NODES, stop)
        _branch_inputs(layer, low, high, inputs[0], inputs[1])
        for branch in range(2):
            np.dot(inputs[branch, : high - low], layer.weights[branch], sums[branch, : high - low])
        first, second = sums[0].ravel(), sums[1].ravel()
        counter = key + low * width
        values, flags = out[low:high].ravel(), layer.flags[low:high].ravel()
        for i in range(len(values)):
            a, b = first[i] + biases[0, i], second[i] + biases[1, i]
            a_positive = (a if activates_each_branch else a + b) > zero
            b_positive = (b if activates_each_branch else a + b) > zero
            kept = survives(counter + i, threshold)
            activated = (a if a_positive else slope * a) + (b if b_positive else slope * b)
            values[i] = activated * (keep_scale if kept else zero)
            flags[i] = uint8(_FIRST_POSITIVE * a_positive + _SECOND_POSITIVE * b_positive + _KEPT * kept)


@kernel()
def backward(
    shard: int,
    shards: int,
    layer: LayerState,
    gradient: np.ndarray,
    grad_aggregated: np.ndarray,
    grad_x: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill this shard's rows of the inputs' gradients, and return its part of the weights' and biases'."""
    nodes, width = gradient.shape
    inputs = np.empty((2, _TILE_NODES, layer.x.shape[1]), np.float32)
    deltas = np.empty((2, _TILE_NODES, width), np.float32)
    grad_weights, grad_biases = np.zeros_like(layer.weights), np.zeros_like(layer.biases)
    product = np.empty_like(layer.weights[0])
    zero, slope, keep_scale = float32(0), float32(LEAKY_RELU_SLOPE), float32(1 / (1 - layer.dropout))
    stop = nodes * (shard + 1) // shards
    for low in range(nodes * shard // shards, stop, _TILE_NODES):
        high = min(low + _TILE_NODES, stop)
        rows = high - low
        first, second = deltas[0].ravel(), deltas[1].ravel()
        values, flags = gradient[low:high].ravel(), layer.flags[low:high].ravel()
        for i in range(len(values)):
            value = values[i] * (keep_scale if flags[i] & _KEPT else zero)
            first[i] = value if flags[i] & _FIRST_POSITIVE else slope * value
            second[i] = value if flags[i] & _SECOND_POSITIVE else slope * value
        _branch_inputs(layer, low, high, inputs[0], inputs[1])
        for branch in range(2):
            delta, total = deltas[branch, :rows], grad_weights[branch].ravel()
            flat = np.dot(inputs[branch, :rows].T, delta, product).ravel()
            for i in range(len(total)):
                total[i] += flat[i]
            for row in range(rows):
                for k in range(width):
                    grad_biases[branch, k] += delta[row, k]
            np.dot(delta, layer.weights[branch].T, inputs[branch, :rows])
        # `inputs` now holds the gradients of the two branches' inputs.
        aggregated, x = layer.aggregated[low:high], layer.x[low:high]
        aggregated_out, x_out = grad_aggregated[low:high], grad_x[low:high]
        for row in range(rows):
            self_weight = layer.self_weights[low + row]
            for k in range(x.shape[1]):
                aggregated_out[row, k] = inputs[0, row, k] + inputs[1, row, k] * x[row, k]
            for k in range(x.shape[1]):
                x_out[row, k] = self_weight * inputs[0, row, k] + inputs[1, row, k] * aggregated[row, k]
    return grad_weights, grad_biases
