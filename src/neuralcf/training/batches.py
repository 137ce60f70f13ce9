"""Turn a log into batches: choose an epoch's positives, order them, and draw their negatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import without_long_sessions
from neuralcf.data.sorting import as_key, group_numbers, position_type, sort_order
from neuralcf.training.sampling.samplers import SAMPLERS
from neuralcf.training.settings import GradientSettings, rows_per_batch

POOL_ROWS = 1024
"""The number of consecutive rows of a batch that share one pool of negatives."""
_CHUNK_SAMPLES = 2**19
_BLOCK_ROWS = 2**22
_MOST_ROWS_TOGETHER = 4
_MOST_REQUESTS_TO_GROUP = 0.9
"""With more requests for each event than this, keeping a request's events together would save no time."""
_FEWEST_PARTS = 512
"""The minimum number of independent parts in a batch. With fewer, its gradient would be noisier."""


class Pool(NamedTuple):
    """The negatives that a run of `POOL_ROWS` rows share."""

    items: np.ndarray
    false_negatives: np.ndarray
    """The (row, position in `items`) pairs, as [2, N], where a pool's item is not a negative for that row."""


class Batch(NamedTuple):
    """The rows of one optimiser step. Users and items are given by their indices."""

    users: np.ndarray
    items: np.ndarray
    """A row for each user: the positive, then its own negatives, or a miner's candidates for them."""
    weights: np.ndarray
    seed: int
    """The seed of whatever else in the step is random, such as dropout."""
    pools: tuple[Pool, ...] = ()
    """With shared negatives, one pool for every `POOL_ROWS` rows."""
    log_q: np.ndarray | None = None
    """The logQ correction: for each item of the catalogue, what to subtract from its logit."""
    epoch: int = 0
    """The number of epochs that came before."""
    query: Query | None = None
    """If the rows are events, their users, times and contexts."""
    ratings: np.ndarray | None = None
    """If the rows are ratings, the target score of each. Such rows have no negatives."""
    copies: int = 1
    """The number of rows that each example has become."""
    margins: np.ndarray | None = None
    """For a loss with a margin, the lead that each row's positive needs over its negatives."""
    requests: np.ndarray | None = None
    """If the events of a request are adjacent, the number of each row's request."""


def _sorted_events(data: Interactions, ratings: np.ndarray | None) -> np.ndarray:
    """Return the events to learn from, sorted by user and then all else, so the log's order plays no part."""
    context = [] if data.context is None else [column.values for column in data.context.columns.values()]
    events: np.ndarray = sort_order(*map(as_key, [*data.events.values(), *context]))
    events = events.astype(position_type(len(data)))
    if isinstance(data.liked, np.ndarray):
        events = events[data.liked[events]]
    if ratings is not None:
        events = events[~np.isnan(ratings[events])]
    return without_long_sessions(data, events)


class Examples:
    """The training examples of a log: by default, its distinct positive (user, item) pairs.

    For ranking, the examples of a user for whom no negative can be drawn are left out.

    Args:
        data: The training rows.
        settings: The source of the sampler, the number of negatives and the batch size.
        by_event: Whether each positive event is an example, with its time and context.
        ratings: A target for each event, or NaN. The examples are then the events that have one.
    """

    def __init__(
        self,
        data: Interactions,
        settings: GradientSettings,
        by_event: bool = False,
        ratings: np.ndarray | None = None,
    ) -> None:
        self.data = data
        self.settings = settings
        self.ratings = ratings
        self.sampler = SAMPLERS[settings.sampler or "unconsumed"](data)
        self.log_q = self.sampler.log_probs() if settings.logq else None
        self.events = _sorted_events(data, ratings) if by_event or ratings is not None else None
        """Each example's row in the log, or None where the examples are distinct pairs."""
        self.users, self.items, self.weights = self._columns()
        if ratings is None:
            self._drop_users_without_negatives()
        if not len(self):
            raise NeuralCFError(
                "No negatives exist: every user has every item, so the model has nothing to learn from. Add "
                f"more data, or use {option('model', 'popular')}."
            )
        self.batch_rows = min(rows_per_batch(settings), len(self))

    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each example's user, item and weight. A log's own weights are scaled to a mean of 1."""
        data, events = self.data, self.events
        if events is None:
            users = np.repeat(np.arange(len(data.users), dtype=np.int32), data.activity)
            items = data.matrix.indices.astype(np.int32, copy=False)
            weights = data.matrix.data
        else:
            users, items = data.user[events], data.item[events]
            ones = np.broadcast_to(np.float32(1), len(events))
            weights = ones if data.weight is None else np.log1p(data.weight[events])
        return users, items, weights if data.weight is None else weights / weights.mean()

    def _drop_users_without_negatives(self) -> None:
        has_negatives = self.sampler.can_draw()
        if has_negatives.all():
            return
        mask = has_negatives[self.users]
        self.users, self.items, self.weights = self.users[mask], self.items[mask], self.weights[mask]
        if self.events is not None:
            self.events = self.events[mask]

    def __len__(self) -> int:
        return len(self.users)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of the examples that one epoch visits, in order.

        That is a shuffle or, under `positives=users`, users drawn evenly with one example of each.
        """
        if self.settings.positives == "users":
            counts = np.bincount(self.users)
            starts = np.cumsum(counts) - counts
            users = rng.choice(np.flatnonzero(counts), len(self))
            return starts[users] + rng.integers(counts[users])
        return self.shuffled(np.arange(len(self), dtype=np.min_scalar_type(len(self))), rng)

    def shuffled(self, examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return these indices of examples in a random order. The array itself may be reordered."""
        rng.shuffle(examples)
        return examples

    def replay(self, learned: Interactions, is_new_event: np.ndarray) -> "Replay":
        """Split the examples into old and new, given the learned log and a mask of the events it lacks."""
        if self.events is None:
            blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(self), _BLOCK_ROWS))
            is_old = np.concatenate(
                [contains(learned.matrix, self.users[block], self.items[block]) for block in blocks]
            )
        else:
            is_old = ~is_new_event[self.events]
        indices = np.arange(len(is_old), dtype=np.min_scalar_type(len(is_old)))
        return Replay(self, indices[is_old], indices[~is_old])

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        """Yield the examples in `order` as batches, with fresh negatives.

        Negatives are drawn for a chunk of batches at a time, which is fast and bounds their memory. `epoch`
        is the number of epochs before this one. With `own`, a worker's range of users, a batch holds only the
        rows of those users, which may be none.
        """
        chunk_rows = self.batch_rows * self._batches_per_chunk(is_worker=own is not None)
        seed = int(rng.integers(2**62))
        for start in range(0, len(order), chunk_rows):
            rows = self._sort_batches_by_time(order[start : start + chunk_rows])
            rows, bounds = self._split_into_batches(rows, own)
            users, weights = self.users[rows], self.weights[rows]
            items = self._with_negatives(users, self.items[rows], rng)
            for number, (low, high) in enumerate(pairwise(bounds)):
                batch = Batch(
                    users[low:high],
                    items[low:high],
                    weights[low:high],
                    seed=seed + start + number * self.batch_rows,
                    pools=self._draw_pools(users[low:high], items[low:high, 0], rng),
                    log_q=self.log_q,
                    epoch=epoch,
                )
                yield batch if self.events is None else self._with_events(batch, rows[low:high])

    def _batches_per_chunk(self, is_worker: bool) -> int:
        """Return the number of batches whose negatives are drawn together."""
        if self.sampler.draws_by_batch or is_worker:  # a worker draws in every step, while gradients travel
            return 1
        return max(_CHUNK_SAMPLES // (self.batch_rows * (1 + self.settings.draws)), 1)

    def _sort_batches_by_time(self, rows: np.ndarray) -> np.ndarray:
        """Sort timed events within each batch, so that a slice of it needs the trends of few moments."""
        if self.events is None or self.data.time is None:
            return rows
        batch_numbers = np.arange(len(rows)) // self.batch_rows
        return rows[np.lexsort((self.data.time[self.events[rows]], batch_numbers))]

    def _split_into_batches(self, rows: np.ndarray, own: range | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the users in `own`, or all of them, and the bounds of the batches among them."""
        bounds = np.arange(0, len(rows) + self.batch_rows, self.batch_rows)
        if own is None:
            return rows, bounds
        users = self.users.take(rows)
        positions = np.flatnonzero((users >= own.start) & (users < own.stop))
        return rows[positions], np.searchsorted(positions, bounds)

    def _with_negatives(
        self, users: np.ndarray, positives: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a row of items for each user: the positive, and then those drawn for that row alone."""
        draws = self.settings.draws
        if not draws or not len(users):
            return positives[:, None]
        negatives = self.sampler.draw(users, positives, rng.random((len(users), draws)))
        return np.hstack([positives[:, None], negatives])

    def _draw_pools(
        self, users: np.ndarray, positives: np.ndarray, rng: np.random.Generator
    ) -> tuple[Pool, ...]:
        """Return a batch's pools of shared negatives, if the settings ask for them."""
        if not self.settings.shared_negatives:
            return ()
        size, pools = self.settings.negatives or 0, []
        for start in range(0, len(users), POOL_ROWS):
            rows = slice(start, start + POOL_ROWS)
            # An in-batch pool is the next `size` positives, or the last ones if too few are left.
            first = max(min(start, len(users) - size), 0)
            items = np.sort(self.sampler.draw_pool(positives[first:], rng.random(size)))
            pools.append(Pool(items, self.sampler.false_negatives(users[rows], positives[rows], items)))
        return tuple(pools)

    def _with_events(self, batch: Batch, rows: np.ndarray) -> Batch:
        """Return the batch of these examples with their events' times, contexts and ratings."""
        assert self.events is not None
        events = self.events[rows]
        query = Query(self.data.user, self.data.time, self.data.week_hour, self.data.context)[events]
        return batch._replace(query=query, ratings=None if self.ratings is None else self.ratings[events])


def request_numbers(data: Interactions) -> np.ndarray:
    """Number each event's request, in order of time. A request is a distinct user, time and context."""
    context = [] if data.context is None else [column.values for column in data.context.columns.values()]
    return group_numbers(
        *(as_key(key) for key in (data.time, data.user, data.clock, *context) if key is not None)
    )


class RequestExamples(Examples):
    """A log's positive events, shuffled in parts that each hold a few events of one request.

    A step can then encode each request once. A large basket is split into several parts, since in one step it
    would move its user's embedding only once in an epoch.
    """

    def __init__(self, data: Interactions, settings: GradientSettings) -> None:
        super().__init__(data, settings, by_event=True)
        self._requests = request_numbers(data)[self.events]
        has_baskets = np.count_nonzero(np.bincount(self._requests)) < _MOST_REQUESTS_TO_GROUP * len(self)
        self.part_rows = min(self.batch_rows // _FEWEST_PARTS, _MOST_ROWS_TOGETHER) if has_baskets else 1

    def shuffled(self, examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        examples = super().shuffled(examples, rng)
        if self.part_rows <= 1:
            return examples
        examples = examples[sort_order(self._requests[examples])]
        places = np.arange(len(examples), dtype=position_type(len(examples)))
        places -= np.maximum.accumulate(places * (np.diff(self._requests[examples], prepend=-1) != 0))
        parts = np.cumsum(places % self.part_rows == 0, out=places)
        return examples[sort_order(rng.permutation(parts[-1] + 1).astype(parts.dtype)[parts])]

    def _sort_batches_by_time(self, rows: np.ndarray) -> np.ndarray:
        return rows[sort_order(np.arange(len(rows)) // self.batch_rows, self._requests[rows])]

    def _with_events(self, batch: Batch, rows: np.ndarray) -> Batch:
        return super()._with_events(batch, rows)._replace(requests=self._requests[rows])


@dataclass(frozen=True)
class Replay:
    """The indices of a log's examples, split into those that were learned and those that are new."""

    examples: Examples
    old: np.ndarray
    new: np.ndarray

    def order(self, replayed: int, rng: np.random.Generator) -> np.ndarray:
        """Return one epoch's examples, shuffled: all the new ones, and up to `replayed` old ones."""
        sample = rng.choice(self.old, min(replayed, len(self.old)), replace=False)
        return self.examples.shuffled(np.concatenate([self.new, sample]), rng)
