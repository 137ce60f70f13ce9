"""Where negatives come from. A sampler knows the training rows and nothing else."""

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.kernels.sampling import owned_in_pool, unconsumed
from neuralcf.training.settings import MINED


class Random:
    """Any item but the row's positive, all equally likely."""

    by_batch = False
    """Whether `draw` must be given one batch at a time."""

    def __init__(self, data: Interactions) -> None:
        self.matrix = data.matrix
        self.items = len(data.items)

    def can_draw(self) -> np.ndarray:
        """For each user, whether there is any negative to draw."""
        return np.full(self.matrix.shape[0], self.items > 1)

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Turn a row of uniform numbers for each (user, positive) into negatives."""
        drawn = (uniform * (self.items - 1)).astype(np.int32)
        return drawn + (drawn >= positives[:, None])

    def pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Turn uniform numbers into negatives that the rows with these positives will share."""
        return (uniform * self.items).astype(np.int32)

    def barred(self, users: np.ndarray, positives: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """The rows and columns of the cells where an item of a sorted pool is no negative for that row."""
        first = np.searchsorted(pool, positives)
        counts = np.searchsorted(pool, positives, side="right") - first
        rows = np.repeat(np.arange(len(users)), counts)
        return np.stack([rows, np.arange(len(rows)) + (first + counts - np.cumsum(counts))[rows]])

    def log_chances(self) -> np.ndarray:
        """For each item, the log of its chance of being drawn, less a constant."""
        return np.zeros(self.items, np.float32)


class Unconsumed(Random):
    """Any item that the user lacks, all equally likely."""

    def can_draw(self) -> np.ndarray:
        return np.diff(self.matrix.indptr) < self.items

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        drawn = np.empty(uniform.shape, np.int32)
        unconsumed(self.matrix.indptr, self.matrix.indices, self.items, users, uniform, drawn)
        return drawn

    def barred(self, users: np.ndarray, positives: np.ndarray, pool: np.ndarray) -> np.ndarray:
        cells = np.flatnonzero(owned_in_pool(self.matrix.indptr, self.matrix.indices, users, pool))
        return np.stack(np.divmod(cells, len(pool)))


class Popular(Random):
    """Any item but the row's positive, in proportion to a power of its number of users."""

    power = 0.75

    def __init__(self, data: Interactions) -> None:
        super().__init__(data)
        # Whole numbers, so that stepping over the positive's share is exact.
        self.shares = np.rint(1024 * data.popularity**self.power).astype(np.int64)
        self.ends = np.cumsum(self.shares)

    def can_draw(self) -> np.ndarray:
        return np.full(self.matrix.shape[0], np.count_nonzero(self.shares) > 1)

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        own, own_end = self.shares[positives, None], self.ends[positives, None]
        points = (uniform * (self.ends[-1] - own)).astype(np.int64)
        points += own * (points >= own_end - own)
        return np.searchsorted(self.ends, points, side="right").astype(np.int32)

    def pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, (uniform * self.ends[-1]).astype(np.int64), side="right").astype(
            np.int32
        )

    def log_chances(self) -> np.ndarray:
        return np.log(np.maximum(self.shares / self.shares.max(), 1e-12), dtype=np.float32)


class InBatch(Popular):
    """The positives of the batch's other rows, less copies of the row's own."""

    power = 1.0
    by_batch = True

    def draw(self, users: np.ndarray, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        ordered = np.sort(positives)
        if not len(ordered) or ordered[0] == ordered[-1]:  # no other item here, so draw as any batch would
            return super().draw(users, positives, uniform)
        first = np.searchsorted(ordered, positives)[:, None]
        copies = np.searchsorted(ordered, positives, side="right")[:, None] - first
        places = (uniform * (len(ordered) - copies)).astype(np.int64)
        return ordered[places + copies * (places >= first)]

    def pool(self, positives: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        return positives[: len(uniform)]


SAMPLERS = {"random": Random, "unconsumed": Unconsumed, "popular": Popular, "in-batch": InBatch}
SAMPLERS |= dict.fromkeys(MINED, Unconsumed)
