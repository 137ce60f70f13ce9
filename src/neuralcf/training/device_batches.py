"""Batches made on the network's device. A GPU would otherwise wait for the CPU to draw its negatives.

Tests check that each sampler here draws the same items as its counterpart in samplers.py.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralcf.training.batches import POOL_ROWS, Batch, Examples, Pool
from neuralcf.training.sampling.samplers import (
    InBatchSampler,
    PopularitySampler,
    UnconsumedSampler,
    UniformSampler,
)


class DeviceSampler:
    """The uniform, unconsumed or popularity sampler, rewritten in PyTorch for any device."""

    def __init__(self, sampler: UniformSampler, device: torch.device) -> None:
        self.item_count = sampler.item_count
        self.kind = type(sampler)
        if isinstance(sampler, PopularitySampler):
            self.weights = torch.as_tensor(sampler.weights, device=device)
            self.cumulative = torch.as_tensor(sampler.cumulative, device=device)
        if isinstance(sampler, UnconsumedSampler):
            self.indptr = torch.as_tensor(sampler.matrix.indptr, device=device).long()
            items = torch.as_tensor(sampler.matrix.indices, device=device).long()
            users = torch.repeat_interleave(self.indptr.diff())
            consumed_before = torch.arange(len(items), device=device) - self.indptr[users]
            # A sorted key for each consumed item: its user, then the number of unconsumed items before it.
            self.keys = users * (self.item_count + 1) + items - consumed_before

    def draw(self, users: Tensor, positives: Tensor, uniform: Tensor) -> Tensor:
        """Turn a row of uniform numbers for each (user, positive) into a row of negatives."""
        if self.kind is UnconsumedSampler:
            return self._draw_unconsumed(users, uniform)
        if self.kind is PopularitySampler:
            return self._draw_popular(positives, uniform)
        drawn = (uniform * (self.item_count - 1)).long()
        return drawn + (drawn >= positives[:, None])

    def _draw_unconsumed(self, users: Tensor, uniform: Tensor) -> Tensor:
        """Draw a rank among the user's unconsumed items, and add the number of consumed items before it."""
        start, stop = self.indptr[users, None], self.indptr[users + 1, None]
        ranks = (uniform * (self.item_count - stop + start)).long()
        keys = users[:, None] * (self.item_count + 1) + ranks
        return ranks + torch.searchsorted(self.keys, keys, right=True) - start

    def _draw_popular(self, positives: Tensor, uniform: Tensor) -> Tensor:
        """Draw a point of the cumulative weights, stepping over the positive's interval."""
        positive_weight = self.weights[positives, None]
        positive_start = self.cumulative[positives, None] - positive_weight
        points = (uniform * (self.cumulative[-1] - positive_weight)).long()
        points = points + positive_weight * (points >= positive_start)
        return torch.searchsorted(self.cumulative, points, right=True)

    def draw_pool(self, uniform: Tensor) -> Tensor:
        """Turn uniform numbers into a pool of shared negatives."""
        if self.kind is PopularitySampler:
            return torch.searchsorted(self.cumulative, (uniform * self.cumulative[-1]).long(), right=True)
        return (uniform * self.item_count).long()


class DeviceExamples(Examples):
    """The same examples as those given, whose batches hold tensors on a device in place of arrays."""

    @staticmethod
    def fits(examples: Examples) -> bool:
        """Return whether these examples' batches can be made on a device.

        Events bring times and histories, which are computed on the CPU, as are the rarer samplers.
        """
        if type(examples) is not Examples or examples.events is not None:
            return False
        kind = type(examples.sampler)
        return kind is not InBatchSampler and not (
            examples.settings.shared_negatives and kind is UnconsumedSampler
        )

    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.__dict__ |= examples.__dict__
        self.device = device
        self._sampler = DeviceSampler(examples.sampler, device)
        # Typed as Any because they stand in for the arrays of a `Batch`.
        self._users: Any = torch.as_tensor(self.users, device=device)
        self._items: Any = torch.as_tensor(self.items, device=device)
        self._weights: Any = torch.as_tensor(self.weights, device=device)
        self._log_q: Any = None if self.log_q is None else torch.as_tensor(self.log_q, device=device)

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        seed, settings = int(rng.integers(2**62)), self.settings
        generator = torch.Generator(self.device).manual_seed(seed)

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=self.device, dtype=torch.float64)

        device_order = torch.as_tensor(order.astype(np.int64), device=self.device)
        for number, rows in enumerate(device_order.split(self.batch_rows)):
            if own is not None:
                users = self._users[rows]
                rows = rows[(users >= own.start) & (users < own.stop)]
            users = self._users[rows].long()
            items = self._items[rows].long()[:, None]
            if settings.draws:
                negatives = self._sampler.draw(users, items[:, 0], uniform(len(rows), settings.draws))
                items = torch.cat([items, negatives], dim=1)
            pools = []
            if settings.shared_negatives:
                for positives in items.split(POOL_ROWS):
                    pool: Any = self._sampler.draw_pool(uniform(settings.negatives or 0))
                    pools.append(Pool(pool, false_negatives=(positives == pool).nonzero().T))
            yield Batch(users, items, self._weights[rows], seed + number, tuple(pools), self._log_q, epoch)
