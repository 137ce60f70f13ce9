"""A batch's gradients by PyTorch's autograd, for any network on any device."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.device import upload
from neuralcf.data.query import Query
from neuralcf.kernels.shards import in_shards
from neuralcf.nn.network import Network
from neuralcf.training.batches import POOL_ROWS, Batch, Pool
from neuralcf.training.losses import BatchLoss, LossInputs, default_loss, pool_losses
from neuralcf.training.sampling.miners import MINERS, Miner
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient, LossAndGradients

_SLICE_ELEMENTS = {"cpu": 2**21, "cuda": 2**28}
_HEAVY_SLICE_FACTOR = 4  # the slices of a network with costly pair scores may be this many times as large


class _EmbeddedBatch(NamedTuple):
    """A batch with its vectors, detached from the network. A slot is a position in `items`."""

    batch: Batch
    query: Query
    users: Tensor
    """The vector of each row's user: [B, layers, d]."""
    items: Tensor
    """The vector of each distinct item: [N, layers, d]."""
    item_indices: Tensor
    """The index in the catalogue of the item in each slot."""
    row_slots: Tensor
    """The slots of `batch.items`."""
    pool_slots: list[Tensor]
    """The slots of each pool's items."""


class _SliceResult(NamedTuple):
    """One slice of rows' part of a batch's loss and gradients."""

    rows: slice
    item_cells: Tensor
    """The rows of the item vectors, flattened to [N * layers, d], that `item_gradient` is for."""
    loss: Tensor
    user_gradient: Tensor
    item_gradient: Tensor
    parameter_gradients: list[Tensor | None]
    """The gradient of each parameter that scoring used directly, and None for the others."""


class AutogradStep:
    """Computes a batch's loss and gradients in three steps.

    1. Embed the batch's users and distinct items once. For a graph network, that is the costly part.
    2. Score, take the loss and differentiate as far as those vectors, in slices of rows that fit the cache.
    3. Backpropagate the vectors' summed gradients through the embedding once.

    `loss` replaces the loss that the settings name, for rows that have their own negatives or a rating.
    """

    def __init__(self, network: Network, settings: GradientSettings, loss: BatchLoss | None = None) -> None:
        self.network = network
        self.settings = settings
        self.loss = loss or default_loss(settings)
        self.miner = MINERS.get(settings.sampler or "", Miner)(network, settings)
        self.parameters: dict[str, Tensor] = dict(network.named_parameters()) | self.miner.parameters
        self.device = next(network.parameters()).device

    def __call__(self, batch: Batch) -> LossAndGradients:
        for parameter in self.parameters.values():
            parameter.grad = None
        self.network.generator.manual_seed(batch.seed)
        vectors, embedded = self._embed(batch)
        loss, vector_gradients = self._accumulate(embedded, self._slice_results(embedded))
        torch.autograd.backward(vectors, vector_gradients)
        return float(loss), self._gradients()

    def _embed(self, batch: Batch) -> tuple[tuple[Tensor, Tensor], _EmbeddedBatch]:
        """Return the users' and items' vectors with their autograd graph, and the batch without it."""
        parts = [self._tensor(batch.items).flatten(), *(self._tensor(pool.items) for pool in batch.pools)]
        item_indices, slots = torch.cat(parts).long().unique(return_inverse=True)
        row_slots, *pool_slots = slots.split([len(part) for part in parts])
        row_slots = row_slots.view(batch.items.shape)
        query = Query(batch.users, target=batch.items[:, 0]) if batch.query is None else batch.query
        users, items = self.miner.embed(query, item_indices)
        embedded = _EmbeddedBatch(
            batch, query, users.detach(), items.detach(), item_indices, row_slots, pool_slots
        )
        return (users, items), embedded

    def _slice_results(self, embedded: _EmbeddedBatch) -> Iterable[_SliceResult]:
        """Differentiate each slice of the batch, and give the results in order."""
        batch, size = embedded.batch, self._rows_per_slice(embedded)
        slices = [slice(start, start + size) for start in range(0, len(embedded.users), size)]
        # Threads can take whole slices only with pools, where nothing is random. That pays for events, whose
        # many operations are each too small for PyTorch to share among its own threads.
        if batch.pools and batch.query is not None and embedded.users.is_cpu:
            return _map_in_threads(lambda rows: self._differentiate(embedded, rows), slices)
        return (self._differentiate(embedded, rows) for rows in slices)

    def _rows_per_slice(self, embedded: _EmbeddedBatch) -> int:
        """Return the number of rows that share a pool, or else as many as fit the cache."""
        if embedded.pool_slots:
            return POOL_ROWS
        if callable(self.settings.loss):  # a user's function sees the whole batch
            return len(embedded.users)
        per_pair = max(embedded.items[0].numel(), self.network.activations_per_pair // _HEAVY_SLICE_FACTOR)
        per_row = embedded.row_slots.shape[1] * per_pair
        return max(_SLICE_ELEMENTS[self.device.type] // per_row, 1)

    def _differentiate(self, embedded: _EmbeddedBatch, rows: slice) -> _SliceResult:
        """Return these rows' part of the batch's mean loss, with its gradients."""
        batch, query = embedded.batch, embedded.query[rows]
        slots = self._choose_slots(embedded, rows)
        layers = embedded.items.shape[1]
        item_cells = (slots * layers + torch.arange(layers, device=self.device)).flatten()
        users = embedded.users[rows].requires_grad_()
        items = embedded.items.flatten(0, 1).index_select(0, item_cells).requires_grad_()
        if batch.pools:
            pool = batch.pools[rows.start // POOL_ROWS]
            losses = self._pool_losses(batch, rows, query, users[:, 0], items, pool)
        else:
            indices = self._chosen_items(embedded, rows, slots)
            losses = self._row_losses(batch, rows, query, users, items.unflatten(0, slots.shape), indices)
        loss = losses.sum() / len(embedded.users)
        leaves = [users, items, *self.parameters.values()]
        user_gradient, item_gradient, *others = torch.autograd.grad(loss, leaves, allow_unused=True)
        return _SliceResult(rows, item_cells, loss.detach(), user_gradient, item_gradient, [*others])

    def _choose_slots(self, embedded: _EmbeddedBatch, rows: slice) -> Tensor:
        """Return the slots of the items that these rows are scored against, with a last axis for layers.

        With a pool, they are the rows' positives and then the pool. Otherwise, the miner chooses each row's.
        """
        row_slots = embedded.row_slots[rows]
        if embedded.pool_slots:
            return torch.cat([row_slots[:, 0], embedded.pool_slots[rows.start // POOL_ROWS]])[:, None]
        return self.miner.choose(embedded.users[rows], embedded.items, row_slots, embedded.batch.epoch)

    def _chosen_items(self, embedded: _EmbeddedBatch, rows: slice, slots: Tensor) -> Any:
        """Return the catalogue indices of these rows' items: an array or a tensor, as in the batch."""
        drawn = embedded.batch.items[rows]
        if not self.settings.mined:
            return drawn
        indices = embedded.item_indices[slots[..., 0]]
        return indices.cpu().numpy() if isinstance(drawn, np.ndarray) else indices

    def _row_losses(
        self, batch: Batch, rows: slice, query: Query, users: Tensor, items: Tensor, item_indices: np.ndarray
    ) -> Tensor:
        """Return the weighted losses of rows that have their own negatives, or a rating."""
        scores, auxiliary_loss = self.miner.training_scores(users, items)
        scores = scores + self.network.score_offset(query, users[:, 0], item_indices)
        inputs = LossInputs(
            weights=self._tensor(batch.weights[rows]),
            ratings=None if batch.ratings is None else self._tensor(batch.ratings[rows]),
            margins=None if batch.margins is None else self._tensor(batch.margins[rows]),
            log_q=0.0 if batch.log_q is None else self._tensor(batch.log_q[item_indices]),
        )
        return self.loss(scores, inputs) + inputs.weights * auxiliary_loss

    def _pool_losses(
        self, batch: Batch, rows: slice, query: Query, users: Tensor, items: Tensor, pool: Pool
    ) -> Tensor:
        """Return the weighted losses of rows that share a pool of negatives."""
        positive_offsets = self._logit_offsets(batch, query, users, batch.items[rows])
        pool_offsets = self._logit_offsets(batch, query, users, pool.items)
        users, items = self.network.training_factors(users, items)
        false_negatives = self._tensor(pool.false_negatives)
        losses = pool_losses(
            self.settings, users, items, positive_offsets[:, 0], pool_offsets, false_negatives
        )
        return self._tensor(batch.weights[rows]) * losses

    def _logit_offsets(self, batch: Batch, query: Query, users: Tensor, item_indices: np.ndarray) -> Tensor:
        """Return the terms added to these items' dot products: the network's offset, less logQ."""
        offsets = self.network.score_offset(query, users, item_indices) / (self.settings.temperature or 1)
        if batch.log_q is None:  # the offset may be a plain 0, and the loss needs a tensor
            return offsets - torch.zeros(item_indices.shape, device=self.device)
        return offsets - self._tensor(batch.log_q[item_indices])

    def _accumulate(
        self, embedded: _EmbeddedBatch, results: Iterable[_SliceResult]
    ) -> tuple[Tensor, list[Tensor]]:
        """Sum the slices. Return the loss and the vectors' gradients, and leave the parameters' in `grad`."""
        loss = embedded.users.new_zeros(())
        user_gradient = torch.empty_like(embedded.users)
        item_gradient = torch.zeros_like(embedded.items)
        for result in results:
            loss = loss + result.loss
            user_gradient[result.rows] = result.user_gradient
            item_gradient.flatten(0, 1).index_add_(0, result.item_cells, result.item_gradient)
            for parameter, gradient in zip(self.parameters.values(), result.parameter_gradients, strict=True):
                if gradient is None:
                    continue
                parameter.grad = (
                    gradient.contiguous() if parameter.grad is None else parameter.grad + gradient
                )
        return loss, [user_gradient, item_gradient]

    def _gradients(self) -> dict[str, Gradient]:
        """Return the gradient of each parameter that has one, unless it is empty."""
        gradients = {name: _as_gradient(p.grad) for name, p in self.parameters.items() if p.grad is not None}
        return {name: gradient for name, gradient in gradients.items() if gradient.values.numel()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device)


def _as_gradient(grad: Tensor) -> Gradient:
    if not grad.is_sparse:
        return Gradient(grad.contiguous())
    grad = grad.coalesce()
    return Gradient(grad.values(), grad.indices()[0])


def _map_in_threads(job: Callable[[slice], _SliceResult], slices: list[slice]) -> Iterable[_SliceResult]:
    """Give each of PyTorch's threads a run of slices. Results are in order, so timing changes no sum."""

    def run_shard(shard: int, shards: int) -> list[_SliceResult]:
        torch.set_num_threads(1)
        start, stop = len(slices) * shard // shards, len(slices) * (shard + 1) // shards
        return [job(rows) for rows in slices[start:stop]]

    threads = torch.get_num_threads()
    try:
        return chain(*in_shards(run_shard, min(threads, len(slices))))
    finally:
        torch.set_num_threads(threads)
