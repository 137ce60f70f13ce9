"""Batches in which the events of one request lie side by side, so that a step can encode the request once."""

import numpy as np

from neuralcf.data.interactions import Interactions
from neuralcf.data.sorting import sort_order
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.settings import GradientSettings

_MOST_ROWS_TOGETHER = 8
_FEWEST_PARTS = 512
"""A batch keeps at least so many independent parts, or its gradient would be noisier."""


def request_numbers(data: Interactions) -> np.ndarray:
    """Number each event's request, in order of time. A request is a distinct user, time and context."""
    context = [] if data.context is None else [column.values for column in data.context.columns.values()]
    numbers = np.zeros(len(data), np.int64)
    for key in (data.time, data.user, data.clock, *context):
        if key is not None:
            distinct, ranks = np.unique(key, return_inverse=True)
            numbers = (
                np.unique(numbers * len(distinct) + ranks, return_inverse=True)[1] if numbers.any() else ranks
            )
    return numbers.astype(np.int32)


class RequestExamples(Examples):
    """A log's positive events, shuffled in parts that each hold a few events of one request.

    A whole basket in one step would move its user's embedding once in an epoch, so a large one is cut up.
    """

    def __init__(self, data: Interactions, settings: GradientSettings) -> None:
        super().__init__(data, settings, by_event=True)
        self._request_of_event = request_numbers(data)
        self._requests = self._request_of_event[self.events]
        has_baskets = np.bincount(self._requests).max() > 1
        self.part_rows = min(self.batch_rows // _FEWEST_PARTS, _MOST_ROWS_TOGETHER) if has_baskets else 1

    def shuffled(self, examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        examples = super().shuffled(examples, rng)
        if self.part_rows <= 1:
            return examples
        examples = examples[sort_order(self._requests[examples])]
        firsts = np.flatnonzero(np.diff(self._requests[examples], prepend=-1))
        places = np.arange(len(examples)) - np.repeat(firsts, np.diff(firsts, append=len(examples)))
        parts = np.cumsum(places % self.part_rows == 0) - 1
        return examples[sort_order(rng.permutation(parts[-1] + 1)[parts])]

    def _sort_batches_by_time(self, rows: np.ndarray) -> np.ndarray:
        return rows[sort_order(np.arange(len(rows)) // self.batch_rows, self._requests[rows])]

    def _with_events(self, batch: Batch, events: np.ndarray) -> Batch:
        return super()._with_events(batch, events)._replace(requests=self._request_of_event[events])
