"""The NCF network's training step on the CPU, by compiled kernels. Tests hold it equal to autograd.

Importing this module imports Numba.
"""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from neuralcf.kernels import losses, ncf_step
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.ncf.network import NCF
from neuralcf.training.batches import Batch
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient

_SAMPLES_PER_SHARD = 2500
_ITEMS_PER_SHARD = 2000


def _pack(network: NCF) -> tuple[Tensor, ncf_step.PackedNCF]:
    """Move all parameters but the tables into one flat tensor, and make the network's own views of it.

    Returns that tensor, and the network as the kernels read it. A missing h is packed as ones, and a
    missing b as zero.
    """
    h = torch.ones(network.factors) if network.h is None else network.h
    b = torch.zeros(1) if network.b is None else network.b
    parameters = [h, b, *network.mlp_weights, *network.mlp_biases]
    dense = torch.cat([parameter.detach().flatten() for parameter in parameters])
    starts = list(accumulate((parameter.numel() for parameter in parameters[:-1]), initial=0))
    for parameter, start in zip(parameters, starts, strict=True):
        parameter.data = dense[start : start + parameter.numel()].view(parameter.shape)

    _, b_start, *mlp_starts = starts
    weight_starts = mlp_starts[: len(network.mlp_weights)]
    bias_starts = mlp_starts[len(network.mlp_weights) :]
    return dense, ncf_step.PackedNCF(
        users=network.users.detach().numpy(),
        items=network.items.detach().numpy(),
        dense=dense.numpy(),
        factors=network.factors,
        tower_column=network.mlp_columns.start,
        bias_column=network.users.shape[1] - 1 if network.has_biases else -1,
        widths=np.array(network.widths, dtype=np.int64),
        weight_starts=np.array(weight_starts[:1] + weight_starts[2:], dtype=np.int64),
        bias_starts=np.array([*bias_starts, b_start], dtype=np.int64),
        activation=ncf_step.ACTIVATIONS.index(network.activation),
        dropout=float(network.dropout),
    )


def _empty_groups(table_rows: int, positions: int) -> ncf_step.Groups:
    """Return the buffers in which to group this many positions of a batch by their rows in a table."""
    return ncf_step.Groups(
        slot_of=np.full(table_rows, -1, np.int32),
        rows=np.empty(positions, np.int64),
        slots=np.empty(positions + 1, np.int32),
        starts=np.empty(positions + 1, np.int32),
        members=np.empty(positions + 1, np.int32),
    )


def _dropout_key(seed: int) -> int:
    """Return a 32-bit Fibonacci hash of a batch's seed, so that close seeds give distant counters."""
    return ((seed * 0x9E3779B97F4A7C15) >> 32) & 0xFFFFFFFF


class FusedStep:
    """A training step that computes the loss and all gradients in one pass, with no autograd graph.

    Making one packs the network's dense parameters into a single tensor, "dense", of which they become views.
    """

    @staticmethod
    def fits(network: NCF, settings: GradientSettings) -> bool:
        """Return whether the kernels cover this network and these settings."""
        return (
            network.users.is_cpu
            and not (network.additive or network.cosine)
            and settings.task == "ranking"
            and settings.loss in losses.NAMES
            and not (settings.mined or settings.shared_negatives or settings.logq)
        )

    def __init__(self, network: NCF, settings: GradientSettings, threads: int) -> None:
        dense, self._packed = _pack(network)
        self.parameters: dict[str, Tensor] = {"users": network.users, "items": network.items, "dense": dense}
        self._constant_count = (network.factors if network.h is None else 0) + (network.b is None)
        """How many values at the start of "dense" stand in for a missing h or b, and must not move."""
        self._loss = losses.Loss(
            kind=losses.NAMES.index(settings.loss),
            sigmoid=settings.output_activation == "sigmoid",
            negative_weight=float(settings.negative_weight),
            temperature=float(settings.temperature or 1),
        )
        self._threads = threads
        self._row_capacity = 0

    def _allocate(self, rows: int, samples: int) -> None:
        """Make the buffers for batches of up to this many rows and samples."""

        def empty(*shape: int) -> np.ndarray:
            return np.empty(shape, np.float32)

        net = self._packed
        first_width = int(net.widths[1]) if len(net.widths) else 0
        table_width = net.users.shape[1]
        distinct_items = min(samples, len(net.items))
        self._row_capacity = rows
        self._by_user = _empty_groups(len(net.users), rows)
        self._by_item = _empty_groups(len(net.items), samples)
        self._buffers = ncf_step.Buffers(
            item_terms=empty(distinct_items, first_width),
            weighted_user=empty(rows, net.factors),
            score_gradient=empty(samples),
            first_layer_gradient=empty(samples * first_width),
            row_gradient=empty(rows, table_width),
            user_gradient=empty(rows, table_width),
            item_gradient=empty(distinct_items, table_width),
            dense_gradient=empty(shard_count(samples, _SAMPLES_PER_SHARD, self._threads), len(net.dense)),
        )
        self._dense_gradient = Gradient(torch.from_numpy(self._buffers.dense_gradient[0]))

    def rows_read(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return the rows of each table that a batch's loss depends on."""
        return {"users": batch.users, "items": batch.items.ravel()}

    def __call__(self, batch: Batch) -> tuple[float, dict[str, Gradient]]:
        """Return the batch's mean loss and its gradients, which are valid until the next call."""
        if len(batch.users) > self._row_capacity:
            self._allocate(len(batch.users), batch.items.size)
        net, buffers, by_user, by_item = self._packed, self._buffers, self._by_user, self._by_item
        shards = len(buffers.dense_gradient)
        user_count = ncf_step.group(batch.users, by_user)
        item_count = ncf_step.group(batch.items.ravel(), by_item)

        if len(net.widths):
            item_shards = shard_count(item_count, _ITEMS_PER_SHARD, shards)
            in_shards(ncf_step.item_terms, item_shards, net, by_item, item_count, buffers)
        rows = batch.users, batch.items, batch.weights, by_item.slots
        key = _dropout_key(batch.seed)
        loss = sum(in_shards(ncf_step.forward_backward, shards, net, self._loss, *rows, buffers, key))
        in_shards(ncf_step.sum_samples, shards, net, by_user, user_count, by_item, item_count, buffers)

        for shard in range(1, shards):
            with np.errstate(all="ignore"):  # the trainer reports a loss that is not finite
                buffers.dense_gradient[0] += buffers.dense_gradient[shard]
        buffers.dense_gradient[0, : self._constant_count] = 0
        return loss, {
            "users": _table_gradient(buffers.user_gradient, by_user, user_count),
            "items": _table_gradient(buffers.item_gradient, by_item, item_count),
            "dense": self._dense_gradient,
        }


def _table_gradient(buffer: np.ndarray, groups: ncf_step.Groups, count: int) -> Gradient:
    """Return the gradient of the `count` distinct table rows that a batch used."""
    return Gradient(torch.from_numpy(buffer[:count]), torch.from_numpy(groups.rows[:count]))
