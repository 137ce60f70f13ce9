"""Sums of bags of embeddings by compiled kernels, for training on a CPU. Tests hold them equal to `Bags`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralcf import kernels
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.nn.sparse import Bags

_ENTRIES_PER_SHARD = 20_000


def shards_for(entries: int) -> int:
    """Return the number of threads among which to share bags that have so many entries in all."""
    return shard_count(entries, _ENTRIES_PER_SHARD, torch.get_num_threads())


class CompiledSums(torch.autograd.Function):
    """`bags @ table`, whose backward pass adds straight into the used rows and so needs no transpose."""

    @staticmethod
    def forward(context: Any, table: Tensor, bags: Bags) -> Tensor:
        context.shape, context.shards = table.shape, shards_for(len(bags.rows))
        context.bags = (
            bags.starts.astype(np.int64, copy=False),
            bags.rows.astype(np.int32, copy=False),
            np.ascontiguousarray(bags.weights, np.float32),
        )
        sums = table.new_empty(len(bags.weights), len(bags.starts) - 1, table.shape[1])
        in_shards(kernels.bags.sums, context.shards, *context.bags, table.detach().numpy(), sums.numpy())
        return sums

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        shape, shards = context.shape, context.shards
        used, slot_of = kernels.bags.used_rows(context.bags[1], shape[0])
        parts = gradient.new_zeros(shards, len(used), shape[1])
        arrays = slot_of, gradient.contiguous().numpy(), parts.numpy()
        in_shards(kernels.bags.table_gradient, shards, *context.bags, *arrays)
        indices, values = torch.from_numpy(used)[None], sum(parts[1:], parts[0])
        return torch.sparse_coo_tensor(
            indices, values, shape, is_coalesced=True, check_invariants=False
        ), None
