"""A step's gradients by PyTorch's autograd: for any network, on any device."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuralcf.data.query import Query
from neuralcf.kernels.shards import in_shards
from neuralcf.nn.losses import pool_losses, row_losses, squared
from neuralcf.nn.network import Network
from neuralcf.training.batches import POOL_ROWS, Batch, Pool
from neuralcf.training.sampling.miners import MINERS, Miner
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient

_SLICE_NUMBERS = {"cpu": 2**21, "cuda": 2**28}
_HEAVY_SLICES = 4  # a heavy network's slices may be so many times as large


class _Slice(NamedTuple):
    part: slice
    cells: Tensor
    loss: Tensor
    gradients: tuple[Any, ...]
    """For its users, for its items, and then for each parameter or None."""


def _side_by_side(job: Callable[[int], _Slice], starts: range) -> list[_Slice]:
    """Whole slices, one to a thread. They come back in order, so sums over them do not depend on timing."""

    def share(shard: int, shards: int) -> list[_Slice]:
        torch.set_num_threads(1)
        return [job(start) for start in starts[shard::shards]]

    threads = torch.get_num_threads()
    try:
        shares = in_shards(share, min(threads, len(starts)))
    finally:
        torch.set_num_threads(threads)
    return sorted(chain(*shares), key=lambda done: done.part.start)


class AutogradStep:
    """Embeds once, takes the loss in slices that fit the cache, then goes back through the embedding once."""

    def __init__(self, network: Network, settings: GradientSettings) -> None:
        self.network, self.settings = network, settings
        self.miner = MINERS.get(settings.sampler or "", Miner)(network, settings)
        self.parameters: dict[str, Tensor] = dict(network.named_parameters()) | self.miner.parameters
        self.device = next(network.parameters()).device

    def __call__(self, batch: Batch) -> tuple[float, dict[str, Gradient]]:
        for parameter in self.parameters.values():
            parameter.grad = None
        self.network.generator.manual_seed(batch.seed)
        own = self._tensor(batch.items)
        wanted = torch.cat([own.flatten(), *(self._tensor(pool.items) for pool in batch.pools)])
        distinct, slots = wanted.long().unique(return_inverse=True)
        own, *pools = slots.split([own.numel(), *(len(pool.items) for pool in batch.pools)])
        own = own.view(batch.items.shape)
        query = Query(batch.users, target=batch.items[:, 0]) if batch.query is None else batch.query
        vectors = self.miner.embed(query, distinct)
        users, items = (part.detach() for part in vectors)
        to_users, to_items = torch.empty_like(users), torch.zeros_like(items)

        total, layers = users.new_zeros(()), items.shape[1]
        row_numbers = own.shape[1] * max(items[0].numel(), self.network.pair_numbers // _HEAVY_SLICES)
        size = POOL_ROWS if pools else max(_SLICE_NUMBERS[self.device.type] // row_numbers, 1)
        parameters = list(self.parameters.values())

        def through(start: int) -> _Slice:
            part, number = slice(start, start + size), start // size
            if pools:
                chosen = torch.cat([own[part, 0], pools[number]])[:, None]
            else:
                chosen = self.miner.choose(users[part], items, own[part], batch.epoch)
            cells = (chosen * layers + torch.arange(layers, device=self.device)).flatten()
            user = users[part].requires_grad_()
            item = items.flatten(0, 1).index_select(0, cells).requires_grad_()
            if pools:
                losses = self._against_pool(batch, part, query[part], user[:, 0], item, batch.pools[number])
            else:
                numbers: Any = distinct[chosen[..., 0]]
                numbers = numbers.cpu().numpy() if isinstance(batch.items, np.ndarray) else numbers
                losses = self._against_own(
                    batch, part, query[part], user, item.unflatten(0, chosen.shape), numbers
                )
            loss = losses.sum() / len(users)
            return _Slice(
                part,
                cells,
                loss.detach(),
                torch.autograd.grad(loss, [user, item, *parameters], allow_unused=True),
            )

        # Against a pool nothing is random, and events bring many operations too small to share.
        apart = bool(pools) and batch.query is not None and users.is_cpu
        for done in (_side_by_side if apart else map)(through, range(0, len(users), size)):
            to_users[done.part], total = done.gradients[0], total + done.loss
            to_items.flatten(0, 1).index_add_(0, done.cells, done.gradients[1])
            for parameter, gradient in zip(parameters, done.gradients[2:], strict=True):
                if gradient is not None:
                    parameter.grad = (
                        gradient.contiguous() if parameter.grad is None else parameter.grad + gradient
                    )
        torch.autograd.backward(vectors, [to_users, to_items])
        found = {
            name: _gradient(value.grad) for name, value in self.parameters.items() if value.grad is not None
        }
        return float(total), {name: gradient for name, gradient in found.items() if gradient.values.numel()}

    def _against_own(
        self, batch: Batch, part: slice, query: Query, users: Tensor, items: Tensor, numbers: np.ndarray
    ) -> Tensor:
        scores, extra = self.miner.training_scores(users, items)
        scores = scores + self.network.score_offset(query, users[:, 0], numbers)
        return self.losses(scores, batch, part, numbers) + self._tensor(batch.weights[part]) * extra

    def losses(self, scores: Tensor, batch: Batch, part: slice, numbers: np.ndarray) -> Tensor:
        """The loss of each of some rows of a batch, from their scores for the items with these numbers."""
        weights = self._tensor(batch.weights[part])
        if batch.ratings is not None:
            return weights * squared(scores[:, 0], self._tensor(batch.ratings[part]))
        return row_losses(self.settings, scores, weights, self._log_q(batch, numbers))

    def _against_pool(
        self, batch: Batch, part: slice, query: Query, users: Tensor, items: Tensor, pool: Pool
    ) -> Tensor:
        own, offsets = (
            self.network.score_offset(query, users, numbers) / (self.settings.temperature or 1)
            - self._log_q(batch, numbers)
            for numbers in (batch.items[part], pool.items)
        )
        sides, barred = self.network.sides(users, items), self._tensor(pool.barred)
        return self._tensor(batch.weights[part]) * pool_losses(
            self.settings, *sides, own[:, 0], offsets, barred
        )

    def _log_q(self, batch: Batch, items: np.ndarray) -> Tensor:
        return (
            torch.zeros(items.shape, device=self.device)
            if batch.log_q is None
            else self._tensor(batch.log_q[items])
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def _gradient(grad: Tensor) -> Gradient:
    if not grad.is_sparse:
        return Gradient(grad.contiguous())
    grad = grad.coalesce()
    return Gradient(grad.values(), grad.indices()[0])
