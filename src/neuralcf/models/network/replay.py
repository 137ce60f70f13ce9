"""Replay: an epoch over all the examples that are new to a network, and a sample of the old ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.training.batches import Examples

_BLOCK_ROWS = 2**22


@dataclass(frozen=True)
class Replay:
    """The indices of a log's examples, split into those that were learned and those that are new."""

    examples: Examples
    old: np.ndarray
    new: np.ndarray

    @classmethod
    def of(cls, examples: Examples, learned: Interactions, is_new_event: np.ndarray) -> Self:
        """Split the examples, given the log that was learned and a mask of the events that it lacks."""
        if examples.events is None:
            blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(examples), _BLOCK_ROWS))
            is_old = np.concatenate(
                [contains(learned.matrix, examples.users[block], examples.items[block]) for block in blocks]
            )
        else:
            is_old = ~is_new_event[examples.events]
        indices = np.arange(len(is_old), dtype=np.min_scalar_type(len(is_old)))
        return cls(examples, indices[is_old], indices[~is_old])

    def order(self, replayed: int, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's examples, shuffled: all the new ones, and up to `replayed` old ones."""
        sample = rng.choice(self.old, min(replayed, len(self.old)), replace=False)
        return self.examples.shuffled(np.concatenate([self.new, sample]), rng)
