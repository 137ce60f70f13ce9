"""Batches made where the network is: a GPU would otherwise wait for the CPU to draw its negatives.

Tests hold each sampler here equal to its twin in samplers.py.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralcf.training.batches import POOL_ROWS, Batch, Examples, Pool
from neuralcf.training.sampling import samplers


class DeviceSampler:
    def __init__(self, twin: samplers.Random, device: torch.device) -> None:
        self.items, self.kind = twin.items, type(twin)
        if isinstance(twin, samplers.Popular):
            self.shares, self.ends = (
                torch.as_tensor(part, device=device) for part in (twin.shares, twin.ends)
            )
        if isinstance(twin, samplers.Unconsumed):
            self.starts, owned = (
                torch.as_tensor(part, device=device).long()
                for part in (twin.matrix.indptr, twin.matrix.indices)
            )
            owners = torch.repeat_interleave(self.starts.diff())
            # Sorted: each owned item as its user, and the number of items before it that the user lacks.
            self.gaps = (
                owners * (self.items + 1)
                + owned
                - (torch.arange(len(owned), device=device) - self.starts[owners])
            )

    def draw(self, users: Tensor, positives: Tensor, uniform: Tensor) -> Tensor:
        if self.kind is samplers.Unconsumed:
            first = self.starts[users, None]
            place = (uniform * (self.items - self.starts[users + 1, None] + first)).long()
            return (
                place
                + torch.searchsorted(self.gaps, users[:, None] * (self.items + 1) + place, right=True)
                - first
            )
        if self.kind is samplers.Popular:
            own, own_end = self.shares[positives, None], self.ends[positives, None]
            points = (uniform * (self.ends[-1] - own)).long()
            return torch.searchsorted(self.ends, points + own * (points >= own_end - own), right=True)
        drawn = (uniform * (self.items - 1)).long()
        return drawn + (drawn >= positives[:, None])

    def pool(self, uniform: Tensor) -> Tensor:
        if self.kind is samplers.Popular:
            return torch.searchsorted(self.ends, (uniform * self.ends[-1]).long(), right=True)
        return (uniform * self.items).long()


class DeviceExamples(Examples):
    """The same examples, whose batches hold tensors."""

    @staticmethod
    def fits(examples: Examples) -> bool:
        """Events bring times and histories, which are worked out on the CPU, as are the rarer samplers."""
        kind, pooled = type(examples.sampler), examples.settings.shared_negatives
        plain = type(examples) is Examples and examples.events is None
        return plain and kind is not samplers.InBatch and not (pooled and kind is samplers.Unconsumed)

    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.__dict__ |= examples.__dict__
        self.device, self.twin = device, DeviceSampler(examples.sampler, device)
        self.columns = [
            torch.as_tensor(part, device=device) for part in (self.users, self.items, self.weights)
        ]
        self.chances: Any = None if self.log_q is None else torch.as_tensor(self.log_q, device=device)

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        seed, s = int(rng.integers(2**62)), self.settings
        generator = torch.Generator(self.device).manual_seed(seed)

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=self.device, dtype=torch.float64)

        for number, rows in enumerate(
            torch.as_tensor(order.astype(np.int64), device=self.device).split(self.batch_rows)
        ):
            if own is not None:
                rows = rows[(self.columns[0][rows] >= own.start) & (self.columns[0][rows] < own.stop)]
            parts: list[Any] = [column[rows] for column in self.columns]
            users, items, pools = parts[0].long(), parts[1].long()[:, None], []
            if s.draws:
                items = torch.cat(
                    [items, self.twin.draw(users, items[:, 0], uniform(len(rows), s.draws))], dim=1
                )
            for positives in items.split(POOL_ROWS) if s.shared_negatives else ():
                pool: Any = self.twin.pool(uniform(s.negatives or 0))
                pools.append(Pool(pool, (positives == pool).nonzero().T))
            yield Batch(users, items, parts[2], seed + number, tuple(pools), self.chances, epoch)
