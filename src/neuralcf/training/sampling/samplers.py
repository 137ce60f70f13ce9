"""Negative samplers. A sampler knows the training rows and nothing else.

It holds no random state: the caller gives it uniform numbers in [0, 1), which it maps to item indices.
"""

import numpy as np

from neuralcf import kernels
from neuralcf.data.interactions import Interactions
from neuralcf.training.settings import MINED


class UniformSampler:
    """Draws any item but the row's positive, all equally likely. The other samplers build on it."""

    draws_by_batch = False
    """Whether `draw` must be given one batch at a time."""

    def __init__(self, data: Interactions) -> None:
        self.matrix = data.matrix
        self.item_count = len(data.items)

    def can_draw(self) -> np.ndarray:
        """Return, for each user, whether there is any negative to draw."""
        return np.full(self.matrix.shape[0], self.item_count > 1)

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Turn a row of uniform numbers for each (user, positive) into a row of negatives."""
        drawn = (uniform * (self.item_count - 1)).astype(np.int32)
        return drawn + (drawn >= positives[:, None])

    def draw_pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Turn uniform numbers into a pool of negatives that the rows with these positives will share."""
        return (uniform * self.item_count).astype(np.int32)

    def false_negatives(self, users: np.ndarray, positives: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """Return the (row, column) pairs, as [2, N], where a sorted pool's item is a false negative.

        Here, those are the copies of each row's positive.
        """
        first = np.searchsorted(pool, positives)
        copies = np.searchsorted(pool, positives, side="right") - first
        rows = np.repeat(np.arange(len(users)), copies)
        cells_before = np.cumsum(copies) - copies
        return np.stack([rows, np.arange(len(rows)) + (first - cells_before)[rows]])

    def log_probs(self) -> np.ndarray:
        """Return the log of each item's probability of being drawn, up to a constant."""
        return np.zeros(self.item_count, np.float32)


class UnconsumedSampler(UniformSampler):
    """Draws any item that the user has not consumed, all equally likely."""

    def can_draw(self) -> np.ndarray:
        return np.diff(self.matrix.indptr) < self.item_count

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        drawn = np.empty(uniform.shape, np.int32)
        kernels.sampling.unconsumed(
            self.matrix.indptr, self.matrix.indices, self.item_count, users, uniform, drawn
        )
        return drawn

    def false_negatives(self, users: np.ndarray, positives: np.ndarray, pool: np.ndarray) -> np.ndarray:
        cells = np.flatnonzero(
            kernels.sampling.consumed_mask(self.matrix.indptr, self.matrix.indices, users, pool)
        )
        return np.stack(np.divmod(cells, len(pool)))


class PopularitySampler(UniformSampler):
    """Draws any item but the row's positive, in proportion to a power of its number of users."""

    power = 0.75

    def __init__(self, data: Interactions) -> None:
        super().__init__(data)
        # Whole numbers, so that stepping over the positive's interval of the cumulative weights is exact.
        self.weights = np.rint(1024 * data.popularity**self.power).astype(np.int64)
        self.cumulative = np.cumsum(self.weights)

    def can_draw(self) -> np.ndarray:
        return np.full(self.matrix.shape[0], np.count_nonzero(self.weights) > 1)

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        positive_weight = self.weights[positives, None]
        positive_start = self.cumulative[positives, None] - positive_weight
        points = (uniform * (self.cumulative[-1] - positive_weight)).astype(np.int64)
        points += positive_weight * (points >= positive_start)
        return self._items_at(points)

    def draw_pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return self._items_at((uniform * self.cumulative[-1]).astype(np.int64))

    def log_probs(self) -> np.ndarray:
        return np.log(np.maximum(self.weights / self.weights.max(), 1e-12), dtype=np.float32)

    def _items_at(self, points: np.ndarray) -> np.ndarray:
        """Return the item whose interval of the cumulative weights holds each point."""
        return np.searchsorted(self.cumulative, points, side="right").astype(np.int32)


class InBatchSampler(PopularitySampler):
    """Draws the positives of the batch's other rows, leaving out copies of the row's own."""

    power = 1.0
    draws_by_batch = True

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        ordered = np.sort(positives)
        if not len(ordered) or ordered[0] == ordered[-1]:  # no other item here, so draw as any batch would
            return super().draw(users, positives, uniform)
        first = np.searchsorted(ordered, positives)[:, None]
        copies = np.searchsorted(ordered, positives, side="right")[:, None] - first
        positions = (uniform * (len(ordered) - copies)).astype(np.int64)
        return ordered[positions + copies * (positions >= first)]

    def draw_pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return positives[: len(uniform)]


SAMPLERS: dict[str, type[UniformSampler]] = {
    "random": UniformSampler,
    "unconsumed": UnconsumedSampler,
    "popular": PopularitySampler,
    "in-batch": InBatchSampler,
    **dict.fromkeys(MINED, UnconsumedSampler),  # it draws the candidates that a miner chooses among
}
"""The sampler for each value of the `sampler` setting."""
