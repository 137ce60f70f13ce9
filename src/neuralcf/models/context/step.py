"""The training step of context-ncf on a CPU, which encodes each request once.

Tests hold it equal to autograd. Importing this module imports Numba.
"""

import numpy as np
import torch
from torch import Tensor

from neuralcf.data.query import Query
from neuralcf.kernels.request_softmax import Layout, Past, Terms, loss_and_gradients
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.models.context.network import ContextNetwork
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import POOL_ROWS, Batch
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import LossAndGradients

_REQUESTS_PER_SHARD = 256


class RequestStep(AutogradStep):
    """Autograd takes the two towers, and a kernel takes the rest: trend, repeats and the softmax over a pool.

    Its batches come from `RequestExamples`. The rows of a request share one draw of dropout.
    """

    network: ContextNetwork

    def __init__(self, network: ContextNetwork, settings: GradientSettings, threads: int) -> None:
        super().__init__(network, settings)
        self._threads = threads

    def __call__(self, batch: Batch) -> LossAndGradients:
        assert batch.query is not None
        network = self.network
        network.zero_grad()
        network.generator.manual_seed(batch.seed)
        layout = _layout(batch)
        query = batch.query[layout.row_starts[:-1]]

        requests = network.encode_query(query)
        terms = [
            requests,
            network.trend_gates(requests)[:, 0],
            *self._trends(batch, query, layout),
            network.encode_items(torch.from_numpy(layout.items)),
            network.repeat_code_scores() if "repeats" in network.active else torch.zeros(1),
        ]
        loss, gradients = self._softmax(layout, self._past(query), terms)
        learned = [pair for pair in zip(terms, gradients, strict=True) if pair[0].requires_grad]
        torch.autograd.backward([term for term, _ in learned], [gradient for _, gradient in learned])
        return loss, self._gradients()

    def _trends(self, batch: Batch, query: Query, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the trends of the positives and of the pools, and fill in each request's snapshot."""
        assert batch.query is not None
        pools = len(batch.pools)
        if "trend" not in self.network.active:
            layout.snapshots[:] = np.repeat(np.arange(pools), np.diff(layout.request_starts))
            return torch.zeros(len(batch.users)), torch.zeros(layout.pool_slots.shape)
        assert query.time is not None and batch.query.time is not None
        trend, of_rows = self.network.inputs.trend, []
        of_pools: list[np.ndarray] = []
        for number, pool in enumerate(batch.pools):
            requests = slice(*layout.request_starts[number : number + 2])
            rows = slice(number * POOL_ROWS, (number + 1) * POOL_ROWS)
            marks, snapshots = trend.marks_at(query.time[requests], requests.stop - requests.start)
            layout.snapshots[requests] = snapshots + sum(map(len, of_pools))
            of_pools.append(trend.counts(marks, pool.items))
            of_rows.append(trend.of_pairs(batch.query.time[rows], batch.items[rows])[:, 0])
        weigh = self.network.weigh_trends
        return weigh(np.concatenate(of_rows)), weigh(np.concatenate(of_pools))

    def _past(self, query: Query) -> Past:
        """Return the events among which repeats are counted, which are none if that input is off."""
        if "repeats" not in self.network.active:
            zeros = np.zeros(len(query), np.int64)
            return Past(zeros, zeros, zeros, np.zeros(0, np.int32), zeros, len(self.network.items))
        likes = self.network.inputs.likes(query)
        events = likes.events
        return Past(likes.first, likes.stop, likes.now, events.item, events.time, events.catalog_size)

    def _softmax(self, layout: Layout, past: Past, terms: list[Tensor]) -> tuple[float, list[Tensor]]:
        """Return the batch's loss, and its gradient for each term. They are in the order of `Terms`."""
        shards = min(shard_count(len(past.now), _REQUESTS_PER_SHARD, self._threads), len(layout.pool_slots))
        values = Terms(*(term.detach().contiguous().numpy() for term in terms))
        own = [torch.zeros(term.shape) for term in terms[:-2]]
        shared = [torch.zeros(shards, *term.shape) for term in terms[-2:]]
        gradients = Terms(*(gradient.numpy() for gradient in own + shared))
        temperature = float(self.settings.temperature or 1)
        losses = in_shards(loss_and_gradients, shards, layout, past, values, temperature, gradients)
        return sum(losses), own + [sum(parts[1:], parts[0]) for parts in shared]


def _layout(batch: Batch) -> Layout:
    """Group a batch's rows into requests. One that lies across two pools counts as two."""
    assert batch.requests is not None
    rows = len(batch.users)
    is_first = np.diff(batch.requests, prepend=-1) != 0
    is_first[::POOL_ROWS] = True
    row_starts = np.append(np.flatnonzero(is_first), rows)
    every_item = np.concatenate([batch.items[:, 0], *(pool.items for pool in batch.pools)])
    items, slots = np.unique(every_item, return_inverse=True)
    copied = [pool.false_negatives[0] + number * POOL_ROWS for number, pool in enumerate(batch.pools)]
    return Layout(
        row_starts=row_starts,
        request_starts=np.searchsorted(row_starts, np.append(np.arange(0, rows, POOL_ROWS), rows)),
        items=items.astype(np.int64),
        row_slots=slots[:rows],
        pool_slots=slots[rows:].reshape(len(batch.pools), -1),
        copies=np.bincount(np.concatenate(copied), minlength=rows),
        weights=(batch.weights / rows).astype(np.float32),
        log_q=np.zeros(len(items), np.float32) if batch.log_q is None else batch.log_q[items],
        snapshots=np.empty(len(row_starts) - 1, np.int64),
    )
