"""From a log to batches: which positives an epoch visits, in what order, and with which negatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.training.sampling.samplers import SAMPLERS
from neuralcf.training.settings import GradientSettings

_CHUNK_SAMPLES = 2**19
POOL_ROWS = 1024


class Pool(NamedTuple):
    """Negatives that a run of POOL_ROWS rows share."""

    items: np.ndarray
    barred: np.ndarray
    """The rows, within the run, and the columns where the pool's item is no negative."""


class Batch(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    """A row for each user: the positive, then its own negatives, or the candidates for them."""
    weights: np.ndarray
    seed: int
    """For whatever else in the step is random."""
    pools: tuple[Pool, ...] = ()
    log_q: np.ndarray | None = None
    """For each item of the catalogue, what to take from its logit."""
    epoch: int = 0
    """How many epochs came before."""
    query: Query | None = None
    """Where rows are events: their users, times and contexts."""
    ratings: np.ndarray | None = None
    """Where rows are ratings, and so have no negatives: the score that each should get."""
    copies: int = 1
    """How many rows each example has become."""
    margins: np.ndarray | None = None
    """Where a loss stops once the positive is far enough ahead: how far, for each row."""


def rows_per_batch(settings: GradientSettings) -> int:
    assert settings.batch_size
    return (
        max(round(settings.batch_size / (1 + (settings.negatives or 0))), 1)
        if settings.pointwise
        else settings.batch_size
    )


def _in_order(data: Interactions, ratings: np.ndarray | None) -> np.ndarray:
    """The events to learn from, sorted by user and then by all else, so the log's order plays no part."""
    events = np.arange(len(data))[data.liked]
    if ratings is not None:
        events = events[~np.isnan(ratings[events])]
    context = [] if data.context is None else [column.values for column in data.context.columns.values()]
    return events[np.lexsort([key[events] for key in [*data.events.values(), *context][::-1]])]


class Examples:
    """What a log has to learn from: its distinct positive pairs, or with `by_event` each positive event.

    With `ratings`, a target for each event or NaN, it is the events that have one.
    """

    def __init__(
        self,
        data: Interactions,
        settings: GradientSettings,
        by_event: bool = False,
        ratings: np.ndarray | None = None,
    ) -> None:
        self.data, self.settings, self.ratings = data, settings, ratings
        self.sampler = SAMPLERS[settings.sampler or "unconsumed"](data)
        self.log_q = self.sampler.log_chances() if settings.logq else None
        self.events = _in_order(data, ratings) if by_event or ratings is not None else None
        if self.events is None:
            self.users = np.repeat(np.arange(len(data.users), dtype=np.int32), data.activity)
            self.items, self.weights = data.matrix.indices.astype(np.int32, copy=False), data.matrix.data
        else:
            self.users, self.items = data.user[self.events], data.item[self.events]
            self.weights = (
                np.ones(len(self), np.float32) if data.weight is None else np.log1p(data.weight[self.events])
            )
        if data.weight is not None:
            self.weights = self.weights / self.weights.mean()
        if ratings is None and not (usable := self.sampler.can_draw()).all():
            kept = usable[self.users]
            self.users, self.items, self.weights = self.users[kept], self.items[kept], self.weights[kept]
            self.events = None if self.events is None else self.events[kept]
        if not len(self):
            raise NeuralCFError(
                "No negatives exist: every user has every item, so there is nothing to tell apart. "
                "Add more data, or use -m popular."
            )
        self.batch_rows = min(rows_per_batch(settings), len(self))

    def __len__(self) -> int:
        return len(self.users)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        """The examples of one epoch, in order."""
        if self.settings.positives == "users":
            counts = np.bincount(self.users)
            chosen = rng.choice(np.flatnonzero(counts), len(self))
            return (np.cumsum(counts) - counts)[chosen] + rng.integers(counts[chosen])
        order = np.arange(len(self), dtype=np.min_scalar_type(len(self)))
        rng.shuffle(order)
        return order

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        """Negatives are drawn for a chunk of batches at a time, so their memory is bounded.

        With `own`, a batch keeps only the rows of those users, which may be none.
        """
        draws, size, time = self.settings.draws, self.batch_rows, self.data.time
        singly = self.sampler.by_batch or own is not None  # a worker has a wait to fill in every step
        chunk = size * (1 if singly else max(_CHUNK_SAMPLES // (size * (1 + draws)), 1))
        seed = int(rng.integers(2**62))
        for start in range(0, len(order), chunk):
            rows = order[start : start + chunk]
            if self.events is not None and time is not None:  # then a slice of a batch needs few trends
                rows = rows[np.lexsort((time[self.events[rows]], np.arange(len(rows)) // size))]
            cuts = np.arange(0, len(rows) + size, size)
            if own is not None:
                users = self.users.take(rows)
                kept = np.flatnonzero((users >= own.start) & (users < own.stop))
                rows, cuts = rows[kept], np.searchsorted(kept, cuts)
            users, items, weights = self.users[rows], self.items[rows, None], self.weights[rows]
            if draws and len(rows):
                items = np.hstack(
                    [items, self.sampler.draw(users, items[:, 0], rng.random((len(rows), draws)))]
                )
            for number, part in enumerate(map(slice, cuts[:-1], cuts[1:])):
                pools = (
                    tuple(self._pools(users[part], items[part, 0], rng))
                    if self.settings.shared_negatives
                    else ()
                )
                batch = Batch(
                    users[part],
                    items[part],
                    weights[part],
                    seed + start + number * size,
                    pools,
                    self.log_q,
                    epoch,
                )
                yield batch if self.events is None else self._of_events(batch, self.events[rows[part]])

    def _of_events(self, batch: Batch, events: np.ndarray) -> Batch:
        query = Query(self.data.user, self.data.time, self.data.week_hour, self.data.context)[events]
        return batch._replace(query=query, ratings=None if self.ratings is None else self.ratings[events])

    def _pools(self, users: np.ndarray, positives: np.ndarray, rng: np.random.Generator) -> Iterator[Pool]:
        size = self.settings.negatives or 0
        for low in range(0, len(users), POOL_ROWS):
            run = slice(low, low + POOL_ROWS)
            pool = np.sort(
                self.sampler.pool(positives[max(min(low, len(users) - size), 0) :], rng.random(size))
            )
            yield Pool(pool, self.sampler.barred(users[run], positives[run], pool))
