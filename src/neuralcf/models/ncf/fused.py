"""The NCF network's gradients from compiled loops, on the CPU. Tests hold it equal to autograd."""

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


class FusedStep:
    @staticmethod
    def fits(network: NCF, settings: GradientSettings) -> bool:
        return (
            network.users.is_cpu
            and not (network.additive or network.cosine)
            and settings.task == "ranking"
            and settings.loss in losses.NAMES
            and not (settings.mined or settings.shared_negatives or settings.logq)
        )

    def __init__(self, network: NCF, settings: GradientSettings, threads: int) -> None:
        """Moves the network's dense parameters into one flat buffer, of which they become views."""
        self.threads, self.room = threads, 0
        h = torch.ones(network.factors) if network.h is None else network.h
        parts = [h, torch.zeros(1) if network.b is None else network.b, *network.weights, *network.offsets]
        self.fixed = (network.h is None) * network.factors + (network.b is None)
        dense = torch.cat([part.detach().flatten() for part in parts])
        starts = [0, *accumulate(part.numel() for part in parts)]
        for part, start in zip(parts, starts, strict=False):
            part.data = dense[start : start + part.numel()].view(part.shape)
        self.parameters: dict[str, Tensor] = {"users": network.users, "items": network.items, "dense": dense}

        weight_at, offset_at = starts[2 : 2 + len(network.weights)], starts[2 + len(network.weights) : -1]
        self.net = ncf_step.Net(
            users=network.users.detach().numpy(),
            items=network.items.detach().numpy(),
            dense=dense.numpy(),
            factors=network.factors,
            tower_column=network.columns.start,
            bias_column=network.users.shape[1] - 1 if network.biases else -1,
            widths=np.array(network.widths, dtype=np.int64),
            weight_at=np.array(weight_at[:1] + weight_at[2:], dtype=np.int64),
            bias_at=np.array([*offset_at, network.factors], dtype=np.int64),
            activation=ncf_step.ACTIVATIONS.index(network.activation),
            dropout=float(network.dropout),
        )
        self.loss = losses.Loss(
            kind=losses.NAMES.index(settings.loss),
            sigmoid=settings.output_activation == "sigmoid",
            negative_weight=float(settings.negative_weight),
            temperature=float(settings.temperature or 1),
        )

    def _make_room(self, rows: int, samples: int) -> None:
        def numbers(*shape: int) -> np.ndarray:
            return np.empty(shape, np.float32)

        def groups(table: np.ndarray, size: int) -> ncf_step.Groups:
            positions = (np.empty(size + 1, np.int32) for _ in range(3))
            return ncf_step.Groups(np.full(len(table), -1, np.int32), np.empty(size, np.int64), *positions)

        net, self.room = self.net, rows
        first, width = int(net.widths[1]) if len(net.widths) else 0, net.users.shape[1]
        distinct = min(samples, len(net.items))
        self.by_user, self.by_item = groups(net.users, rows), groups(net.items, samples)
        self.work = ncf_step.Work(
            item_first=numbers(distinct, first),
            weighted_user=numbers(rows, net.factors),
            score_gradient=numbers(samples),
            first_gradient=numbers(samples * first),
            row_gradient=numbers(rows, width),
            user_gradient=numbers(rows, width),
            item_gradient=numbers(distinct, width),
            dense_gradient=numbers(shard_count(samples, _SAMPLES_PER_SHARD, self.threads), len(net.dense)),
        )
        self.dense_gradient = Gradient(torch.from_numpy(self.work.dense_gradient[0]))

    def __call__(self, batch: Batch) -> tuple[float, dict[str, Gradient]]:
        if len(batch.users) > self.room:
            self._make_room(len(batch.users), batch.items.size)
        net, work, by_user, by_item = self.net, self.work, self.by_user, self.by_item
        shards, key = len(work.dense_gradient), batch.seed * 0x9E3779B97F4A7C15 >> 32 & 0xFFFFFFFF
        users, items = ncf_step.group(batch.users, by_user), ncf_step.group(batch.items.ravel(), by_item)
        if len(net.widths):
            in_shards(ncf_step.item_halves, shard_count(items, 2000, shards), net, by_item, items, work)
        rows = batch.users, batch.items, batch.weights
        loss = sum(in_shards(ncf_step.through_rows, shards, net, self.loss, *rows, by_item.slots, work, key))
        in_shards(ncf_step.sum_samples, shards, net, by_user, users, by_item, items, work)
        for shard in range(1, shards):
            with np.errstate(all="ignore"):  # the loop reports a loss that is not finite
                work.dense_gradient[0] += work.dense_gradient[shard]
        work.dense_gradient[0, : self.fixed] = 0
        wrap = torch.from_numpy
        return loss, {
            "users": Gradient(wrap(work.user_gradient[:users]), wrap(by_user.rows[:users])),
            "items": Gradient(wrap(work.item_gradient[:items]), wrap(by_item.rows[:items])),
            "dense": self.dense_gradient,
        }
