"""Training examples for sasrec: every event, in sequences that are packed end to end with no padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.interactions import Interactions
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.models.sasrec.sequences import START, shuffle_instants
from neuralcf.models.sasrec.settings import SASRecSettings
from neuralcf.training.batches import Batch, Examples, Pool, Replay

_MOST_MASKED = 4096  # events before a sequence, which bounds the cost of a very active user


def row_width(settings: SASRecSettings) -> int:
    """Return the number of tokens in a packed row."""
    assert settings.history_length and settings.batch_size
    return min(settings.history_length, settings.batch_size)


class PackedSequences(Examples):
    """A log's positive events by user and time. Each is the item to predict from those before it.

    An epoch joins the users' sequences in a random order, cuts the result into rows and shuffles those. So
    a long sequence is cut in other places each time, and short ones share a row. The events of an instant
    are shuffled anew too. A batch's `query.new_events` has the tokens that precede its items, in sequences.
    """

    def __init__(self, data: Interactions, settings: SASRecSettings) -> None:
        super().__init__(data, settings)
        self.history = history = data.likes_by_user
        self.items, self.users, self.width = history.item, history.owner, row_width(settings)
        weights = np.ones(len(history)) if history.weight is None else np.log1p(history.weight)
        self.weights = (weights / weights.mean()).astype(np.float32)
        self.batch_rows = (settings.batch_size or 0) // self.width * self.width
        self.mask_seen = settings.mask_seen
        self.takes_catalogue = len(data.items) <= (settings.negatives or 0)

    def epoch(self, rng: np.random.Generator) -> np.ndarray:
        return self.packed(np.arange(len(self)), rng)

    def packed(self, events: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return these events, which come sorted, in shuffled rows. Only the last row may be short."""
        order = self.shuffled_sequences(events, rng)
        whole = len(order) // self.width * self.width
        rows = rng.permutation(order[:whole].reshape(-1, self.width))
        return np.append(rows, order[whole:])

    def shuffled_sequences(self, events: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return these events, which come sorted, with their users in a random order."""
        firsts = np.flatnonzero(np.diff(self.users[events], prepend=-1))
        order = rng.permutation(len(firsts))
        return events[concatenated_ranges(firsts[order], np.diff(firsts, append=len(events))[order])]

    def batches(
        self, order: np.ndarray, rng: np.random.Generator, epoch: int = 0, own: range | None = None
    ) -> Iterator[Batch]:
        """Yield the packed rows in batches. With `own`, only the rows that start with one of those users."""
        history, seed = self.history, int(rng.integers(2**62))
        shuffled = shuffle_instants(history, rng.integers(2**24, size=len(history.item), dtype=np.int32))
        items, weights = history.item[shuffled], self.weights[shuffled]
        for start in range(0, len(order), self.batch_rows):
            events = order[start : start + self.batch_rows]
            if own is not None:
                owners = self.users[events[:: self.width]].repeat(self.width)[: len(events)]
                events = events[(owners >= own.start) & (owners < own.stop)]
            users = self.users[events]
            is_first = events == history.starts[users]
            begins = is_first | (np.diff(events, prepend=-1) != 1)
            begins[:: self.width] = True
            tokens = np.where(is_first, START, items[events - 1])
            starts = np.append(np.flatnonzero(begins), len(events))
            yield Batch(
                users=users,
                items=items[events, None],
                weights=weights[events],
                seed=seed + start,
                pools=(self._pool(events, starts, items, rng),) if len(events) else (),
                log_q=None if self.takes_catalogue else self.log_q,
                epoch=epoch,
                query=Query(users[begins], new_events=NewEvents(starts, tokens)),
            )

    def _pool(
        self, events: np.ndarray, starts: np.ndarray, items: np.ndarray, rng: np.random.Generator
    ) -> Pool:
        """Return the items of a batch's softmax: the whole catalogue, or a sample.

        `starts` has the bounds of the sequences among `events`, and `items` has every event's item.
        """
        positives = items[events]
        if self.takes_catalogue:
            pool = np.arange(len(self.data.items), dtype=np.int32)
        else:
            uniform = rng.random(self.settings.negatives or 0)
            pool = np.sort(self.sampler.draw_pool(rng.permutation(positives), uniform))
        cells = self.sampler.false_negatives(self.users[events], positives, pool)
        if self.mask_seen:
            cells = np.hstack([cells, self._seen_cells(events, starts, items, pool)])
        return Pool(pool, cells)

    def _seen_cells(
        self, events: np.ndarray, starts: np.ndarray, items: np.ndarray, pool: np.ndarray
    ) -> np.ndarray:
        """Return [2, N]: the rows and the columns where a sorted pool's item comes before the row's event."""
        heads, lengths = events[starts[:-1]], np.diff(starts)
        firsts = np.maximum(self.history.starts[self.users[heads]], heads - _MOST_MASKED)
        counts = heads + lengths - firsts
        past, sequences = concatenated_ranges(firsts, counts), np.repeat(np.arange(len(heads)), counts)
        pooled = np.isin(items[past], pool, kind="table")
        past, sequences = past[pooled], sequences[pooled]
        # Each of those events masks every copy of its item, for the rest of the sequence.
        left, right = (np.searchsorted(pool, items[past], side) for side in ("left", "right"))
        columns = concatenated_ranges(left, right - left)
        past, sequences = past.repeat(right - left), sequences.repeat(right - left)
        first_rows = starts[sequences] + np.maximum(past + 1 - heads[sequences], 0)
        rows = starts[sequences + 1] - first_rows
        return np.stack([concatenated_ranges(first_rows, rows), columns.repeat(rows)])

    def replay(self, learned: Interactions, is_new_event: np.ndarray) -> "SequenceReplay":
        """Split the examples into old and new. A new event brings half a row of its user's earlier ones."""
        new = np.flatnonzero(is_new_event[self.history.log_row])
        firsts = np.maximum(new - self.width // 2, self.history.starts[self.users[new]])
        # An instant is shuffled, so a new event may be anywhere in its own.
        firsts = np.minimum(firsts, self.history.instant_first[new])
        stops = self.history.instant_stop[new]
        opened, closed = (np.bincount(bounds, minlength=len(self) + 1) for bounds in (firsts, stops))
        is_new = np.cumsum(opened - closed)[:-1] > 0
        return SequenceReplay(self, np.flatnonzero(~is_new), np.flatnonzero(is_new))


@dataclass(frozen=True)
class SequenceReplay(Replay):
    """A replay that samples the old events by whole users, so that they stay sequences."""

    examples: PackedSequences

    def order(self, replayed: int, rng: np.random.Generator) -> np.ndarray:
        sample = self.examples.shuffled_sequences(self.old, rng)[:replayed]
        return self.examples.packed(np.sort(np.append(self.new, sample)), rng)
