"""The forward and backward pass of an NCF network in compiled loops. models/ncf/network.py defines it.

A batch row is a user with a positive and its negatives, and each (row, item) cell is a sample. The work is in
three passes, each divided among threads so that no two write to the same place:

1. `item_terms`: for each distinct item, its term in the tower's first layer;
2. `forward_backward`: for each tile of rows, small enough to stay in cache, the scores, the loss, and the
   gradients down to the first layer;
3. `sum_samples`: for each distinct item and user, the sum of its samples' gradients.

Column offsets are cast to unsigned, which spares a sign check that would stop loops from being vectorised.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint32, uint64

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.dropout import survives
from neuralcf.kernels.losses import Loss, differentiate

ACTIVATIONS = ("relu", "tanh", "sigmoid")
_RELU, _TANH = 0, 1
_TILE_SIZE = 256


class PackedNCF(NamedTuple):
    """An NCF network as arrays that share the memory of its parameters."""

    users: np.ndarray
    items: np.ndarray
    dense: np.ndarray
    """All other parameters, flattened: h, the output bias, the tower's weights and then its biases."""
    factors: int
    """The GMF branch has the tables' first `factors` columns."""
    tower_column: int
    """The tables' column at which the tower's embedding starts."""
    bias_column: int
    """The tables' column of user and item biases, or -1 if there are none."""
    widths: np.ndarray
    """One embedding's width in the tower, then each layer's, down to 1. Empty where there is no tower."""
    weight_starts: np.ndarray
    """Where each layer's weights start in `dense`. The first layer's item half follows its user half."""
    bias_starts: np.ndarray
    """Where each layer's bias starts in `dense`."""
    activation: int
    """An index into `ACTIVATIONS`."""
    dropout: float


class Groups(NamedTuple):
    """A batch's positions, grouped by the table row that they use. A slot is one distinct row."""

    slot_of: np.ndarray
    """Per table row, its slot while `group` runs. All are -1 between calls."""
    rows: np.ndarray
    """Per slot, its table row."""
    slots: np.ndarray
    """Per position, its slot."""
    starts: np.ndarray
    """Slot s has the positions `members[starts[s] : starts[s + 1]]`."""
    members: np.ndarray


class Buffers(NamedTuple):
    """The working arrays of a step, made once for the largest batch."""

    item_terms: np.ndarray
    """Per distinct item, its term in the tower's first layer."""
    weighted_user: np.ndarray
    """Per batch row, h*p."""
    score_gradient: np.ndarray
    """Per sample, first its score and then the loss's derivative by that score."""
    first_layer_gradient: np.ndarray
    """Per sample, flattened, the gradient of the first layer before its activation."""
    row_gradient: np.ndarray
    """Per batch row, the gradient of its user's table row."""
    user_gradient: np.ndarray
    """Per distinct user, the gradient of their table row."""
    item_gradient: np.ndarray
    """Per distinct item, the gradient of its table row."""
    dense_gradient: np.ndarray
    """Per shard, its part of the gradient of `PackedNCF.dense`."""


@kernel()
def group(keys: np.ndarray, groups: Groups) -> int:
    """Fill `groups` by a counting sort of the positions by key, and return the number of slots."""
    slot_of, rows, slots, starts, members = groups
    count = 0
    for i in range(len(keys)):
        if slot_of[keys[i]] < 0:
            slot_of[keys[i]], rows[count], starts[count] = count, keys[i], 0
            count += 1
        slots[i] = slot_of[keys[i]]
        starts[slots[i]] += 1
    total = 0
    for slot in range(count):
        slot_of[rows[slot]] = -1
        total += starts[slot]
        starts[slot] = total
    starts[count] = total
    for i in range(len(keys) - 1, -1, -1):
        starts[slots[i]] -= 1
        members[starts[slots[i]]] = i
    return count


@kernel()
def _matrix(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    """Return a view of part of a flat array as a matrix."""
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel()
def _gather(table: np.ndarray, rows: np.ndarray, column: int, width: int) -> np.ndarray:
    """Return a copy of `table[rows, column : column + width]`."""
    out = np.empty((len(rows), width), np.float32)
    for i in range(len(rows)):
        row = rows[i]
        for k in range(uint64(width)):
            out[i, k] = table[row, uint64(column) + k]
    return out


@kernel()
def _add_columns(target: np.ndarray, first_row: int, column: int, values: np.ndarray) -> None:
    """Add `values` to the block of `target` that starts at this row and column."""
    for i in range(len(values)):
        for k in range(uint64(values.shape[1])):
            target[first_row + i, uint64(column) + k] += values[i, k]


@kernel()
def _add_product(target: np.ndarray, start: int, left: np.ndarray, right: np.ndarray) -> None:
    """Add `left.T @ right`, flattened, to the part of a flat array that begins at `start`."""
    product = np.dot(left.T, right).ravel()
    for k in range(uint64(len(product))):
        target[uint64(start) + k] += product[k]


@kernel()
def _activate(
    values: np.ndarray, derivatives: np.ndarray, size: int, kind: int, dropout: float, key: int
) -> None:
    """Apply the activation and dropout in place, and store the derivative of the two together."""
    zero, one = float32(0), float32(1)
    if kind == _RELU:
        for i in range(size):
            derivatives[i] = one if values[i] > zero else zero
            values[i] *= derivatives[i]
    else:
        for i in range(size):
            if kind == _TANH:
                values[i] = one - float32(2) / (one + np.exp(float32(2) * values[i]))
                derivatives[i] = one - values[i] * values[i]
            else:
                values[i] = one / (one + np.exp(-values[i]))
                derivatives[i] = values[i] * (one - values[i])
    if dropout > 0:
        threshold, keep_scale = uint32(dropout * 2.0**32), float32(1 / (1 - dropout))
        for i in range(size):
            mask = keep_scale if survives(key + i, threshold) else zero
            values[i] *= mask
            derivatives[i] *= mask


@kernel()
def item_terms(shard: int, shards: int, net: PackedNCF, items: Groups, count: int, buffers: Buffers) -> None:
    """Compute the first layer's item term for this shard's part of the `count` distinct items."""
    start, stop = count * shard // shards, count * (shard + 1) // shards
    width, first_width = net.widths[0], net.widths[1]
    half_weight = _matrix(net.dense, net.weight_starts[0] + first_width * width, first_width, width)
    for low in range(start, stop, _TILE_SIZE):
        high = min(low + _TILE_SIZE, stop)
        np.dot(
            _gather(net.items, items.rows[low:high], net.tower_column, width),
            half_weight.T,
            buffers.item_terms[low:high],
        )


@kernel()
def forward_backward(
    shard: int,
    shards: int,
    net: PackedNCF,
    loss: Loss,
    users: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    buffers: Buffers,
    key: int,
) -> float:
    """Run this shard's rows forward and backward, and return their part of the batch's mean loss.

    `users` and `weights` are [B], and `items` is [B, K] with the positive first. `slots` has each sample's
    slot among the distinct items, and `key` seeds dropout.
    """
    start, stop = len(users) * shard // shards, len(users) * (shard + 1) // shards
    gradient = buffers.dense_gradient[shard]
    for k in range(len(gradient)):
        gradient[k] = 0
    dense, widths, user_table, item_table = net.dense, net.widths, net.users, net.items
    item_terms, weighted_user, row_gradient = buffers.item_terms, buffers.weighted_user, buffers.row_gradient
    factors = net.factors
    row_width = items.shape[1]
    depth = max(len(widths) - 1, 0)
    tile = max(_TILE_SIZE // row_width, 1)
    layer_size = 1
    for layer in range(depth):
        layer_size = max(layer_size, tile * row_width * widths[layer + 1])
    outputs, derivatives = (
        np.empty((depth, layer_size), np.float32),
        np.empty((depth, layer_size), np.float32),
    )
    # The biases are repeated for each sample, so that adding them is one flat loop.
    biases = np.empty((depth, layer_size), np.float32)
    for layer in range(1, depth):
        repeated = _matrix(biases[layer], 0, tile * row_width, widths[layer + 1])
        bias = dense[net.bias_starts[layer] :]
        for sample in range(len(repeated)):
            for k in range(repeated.shape[1]):
                repeated[sample, k] = bias[k]
    ones = np.ones((tile * row_width, 1), np.float32)
    weighted_user_gradient = np.empty(factors, np.float32)
    total = 0.0

    for low in range(start, stop, tile):
        rows = min(tile, stop - low)
        size, base = rows * row_width, low * row_width
        scores = _matrix(buffers.score_gradient, base, rows, row_width)

        # Forward through the tower.
        if depth:
            user_inputs = _gather(user_table, users[low : low + rows], net.tower_column, widths[0])
            half_weight = _matrix(dense, net.weight_starts[0], widths[1], widths[0])
            user_terms = np.empty((rows, widths[1]), np.float32)
            np.dot(user_inputs, half_weight.T, user_terms)
            hidden = _matrix(outputs[0], 0, size, widths[1])
            for row in range(rows):
                for k in range(uint64(widths[1])):
                    user_terms[row, k] += dense[uint64(net.bias_starts[0]) + k]
                for sample in range(row * row_width, (row + 1) * row_width):
                    slot = slots[base + sample]
                    for k in range(hidden.shape[1]):
                        hidden[sample, k] = user_terms[row, k] + item_terms[slot, k]
            for layer in range(1, depth):
                inputs, width = widths[layer], widths[layer + 1]
                counter = key + (base * depth + size * layer) * (layer_size // (tile * row_width))
                _activate(
                    outputs[layer - 1],
                    derivatives[layer - 1],
                    size * inputs,
                    net.activation,
                    net.dropout,
                    counter,
                )
                next_hidden = _matrix(outputs[layer], 0, size, width)
                np.dot(hidden, _matrix(dense, net.weight_starts[layer], width, inputs).T, next_hidden)
                for i in range(size * width):
                    outputs[layer, i] += biases[layer, i]
                hidden = next_hidden

        # Add the GMF branch and the biases.
        for row in range(rows):
            user = users[low + row]
            for k in range(factors):
                weighted_user[low + row, k] = dense[k] * user_table[user, k]
            for i in range(row_width):
                item = items[low + row, i]
                score = outputs[depth - 1, row * row_width + i] if depth else dense[factors]
                for k in range(factors):
                    score += weighted_user[low + row, k] * item_table[item, k]
                if net.bias_column >= 0:
                    score += user_table[user, net.bias_column] + item_table[item, net.bias_column]
                scores[row, i] = score

        # The loss. From here on, `scores` holds its derivatives.
        total += differentiate(loss, scores, weights[low : low + rows], 1 / len(users))

        # Backward through the GMF branch and the biases.
        for row in range(rows):
            user = users[low + row]
            bias_gradient = float32(0)
            for k in range(factors):
                weighted_user_gradient[k] = 0
            for i in range(row_width):
                item, d_score = items[low + row, i], scores[row, i]
                bias_gradient += d_score
                for k in range(factors):
                    weighted_user_gradient[k] += d_score * item_table[item, k]
            for k in range(row_gradient.shape[1]):
                row_gradient[low + row, k] = 0
            for k in range(factors):
                row_gradient[low + row, k] = dense[k] * weighted_user_gradient[k]
            for k in range(factors):
                gradient[k] += user_table[user, k] * weighted_user_gradient[k]
            if net.bias_column >= 0:
                row_gradient[low + row, net.bias_column] = bias_gradient
            if not depth:
                gradient[factors] += bias_gradient

        # Backward through the tower. The items' half of the first layer is left to `sum_samples`.
        if depth:
            delta = _matrix(buffers.score_gradient, base, size, 1)
            for layer in range(depth - 1, 0, -1):
                inputs, width = widths[layer], widths[layer + 1]
                _add_product(
                    gradient, net.weight_starts[layer], delta, _matrix(outputs[layer - 1], 0, size, inputs)
                )
                _add_product(gradient, net.bias_starts[layer], delta, ones[:size])
                flat = buffers.first_layer_gradient[base * inputs :] if layer == 1 else outputs[layer - 1]
                input_delta = _matrix(flat, 0, size, inputs)
                np.dot(delta, _matrix(dense, net.weight_starts[layer], width, inputs), input_delta)
                for i in range(size * inputs):
                    flat[i] *= derivatives[layer - 1, i]
                delta = input_delta
            user_delta = np.zeros((rows, widths[1]), np.float32)
            for row in range(rows):
                for sample in range(row * row_width, (row + 1) * row_width):
                    for k in range(delta.shape[1]):
                        user_delta[row, k] += delta[sample, k]
            _add_product(gradient, net.weight_starts[0], user_delta, user_inputs)
            _add_product(gradient, net.bias_starts[0], user_delta, ones[:rows])
            np.dot(user_delta, half_weight, user_inputs)
            _add_columns(row_gradient, low, net.tower_column, user_inputs)
    return total


@kernel()
def sum_samples(
    shard: int,
    shards: int,
    net: PackedNCF,
    users: Groups,
    user_count: int,
    items: Groups,
    count: int,
    buffers: Buffers,
) -> None:
    """Sum the samples' gradients into those of this shard's distinct users and items.

    That includes the backward pass through the item half of the first layer. `count` is the number of items.
    """
    _sum_users(users, buffers, user_count * shard // shards, user_count * (shard + 1) // shards)
    samples, gradient = items.starts[count], buffers.dense_gradient[shard]
    row_width = samples // users.starts[user_count]
    start = stop = 0
    # Find this shard's items by their share of the work, since the early slots hold the popular ones.
    for slot in range(count):
        owner = (items.starts[slot] + 2 * slot) * shards // (samples + 2 * count)
        start, stop = start + (owner < shard), stop + (owner <= shard)
    out, weighted_user, score_gradient = buffers.item_gradient, buffers.weighted_user, buffers.score_gradient
    starts, members = items.starts, items.members
    first_width = net.widths[1] if len(net.widths) else 0
    deltas = buffers.first_layer_gradient if len(net.widths) > 2 else score_gradient
    for low in range(start, stop, _TILE_SIZE):
        high = min(low + _TILE_SIZE, stop)
        delta = np.zeros((high - low, first_width), np.float32)
        for slot in range(low, high):
            for k in range(out.shape[1]):
                out[slot, k] = 0
            for i in range(starts[slot], starts[slot + 1]):
                sample = members[i]
                row, d_score = uint32(sample) // uint32(row_width), score_gradient[sample]
                for k in range(net.factors):
                    out[slot, k] += d_score * weighted_user[row, k]
                for k in range(uint64(first_width)):
                    delta[slot - low, k] += deltas[uint64(sample * first_width) + k]
                if net.bias_column >= 0:
                    out[slot, net.bias_column] += d_score
        if first_width:
            half_start = net.weight_starts[0] + first_width * net.widths[0]
            item_inputs = _gather(net.items, items.rows[low:high], net.tower_column, net.widths[0])
            _add_product(gradient, half_start, delta, item_inputs)
            np.dot(delta, _matrix(net.dense, half_start, first_width, net.widths[0]), item_inputs)
            _add_columns(out, low, net.tower_column, item_inputs)


@kernel()
def _sum_users(users: Groups, buffers: Buffers, start: int, stop: int) -> None:
    """Sum the batch rows' gradients for each distinct user from slot `start` up to `stop`."""
    out, row_gradient = buffers.user_gradient, buffers.row_gradient
    for slot in range(start, stop):
        for k in range(out.shape[1]):
            out[slot, k] = 0
        for i in range(users.starts[slot], users.starts[slot + 1]):
            row = users.members[i]
            for k in range(out.shape[1]):
                out[slot, k] += row_gradient[row, k]
