"""An NGCF layer's update on the CPU, by compiled kernels. Tests hold it equal to the definition.

Importing this module imports Numba.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralcf.kernels import ngcf_layer
from neuralcf.kernels.constants import MIN_FUSED_NODES
from neuralcf.kernels.shards import in_shards, shard_count


def _shards_for(nodes: int) -> int:
    return shard_count(nodes, MIN_FUSED_NODES, torch.get_num_threads())


class FusedNGCFConv(torch.autograd.Function):
    """The dense part of an NGCF layer, with its dropout, as one operation for autograd."""

    @staticmethod
    def forward(
        ctx: Any,
        aggregated: Tensor,
        x: Tensor,
        self_weights: Tensor,
        weights: Tensor,
        biases: Tensor,
        activates_each_branch: bool,
        dropout: float,
        key: int,
    ) -> Tensor:
        """Return the nodes' next vectors. `key` seeds dropout; `ngcf_layer.LayerState` has the rest."""

        def array(tensor: Tensor) -> np.ndarray:
            return tensor.detach().contiguous().numpy()

        out = torch.empty(len(x), weights.shape[2])
        ctx.layer = ngcf_layer.LayerState(
            aggregated=array(aggregated),
            x=array(x),
            self_weights=array(self_weights),
            weights=array(weights),
            biases=array(biases),
            activates_each_branch=activates_each_branch,
            dropout=float(dropout),
            flags=np.empty(out.shape, np.uint8),
        )
        in_shards(ngcf_layer.forward, _shards_for(len(x)), ctx.layer, key, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layer = ctx.__dict__.pop("layer")  # so that its arrays are freed as soon as this returns
        grad_aggregated, grad_x = torch.empty(layer.x.shape), torch.empty(layer.x.shape)
        arrays = gradient.contiguous().numpy(), grad_aggregated.numpy(), grad_x.numpy()
        by_shard = in_shards(ngcf_layer.backward, _shards_for(len(gradient)), layer, *arrays)
        grad_weights = torch.from_numpy(np.sum([weights for weights, _ in by_shard], axis=0))
        grad_biases = torch.from_numpy(np.sum([biases for _, biases in by_shard], axis=0))
        return grad_aggregated, grad_x, None, grad_weights, grad_biases, None, None, None
