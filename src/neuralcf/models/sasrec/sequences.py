"""Each user's sequence of items, and the part of it that a query's rows read."""

import numpy as np

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.features.history import History
from neuralcf.data.query import NO_TIME, Query
from neuralcf.data.sorting import sort_order
from neuralcf.models.sasrec.network import START

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def shuffle_instants(history: History, keys: np.ndarray) -> np.ndarray:
    """Return the order of a history's events in which those of one user's instant follow their `keys`."""
    order = np.arange(len(history.item))
    tied = np.flatnonzero(history.instant_stop - history.instant_first > 1)
    order[tied] = tied[sort_order(history.instant_first[tied], keys[tied])]
    return order


class Sequences:
    """A log's sequences as a trained network reads them.

    The events of an instant are ordered by a hash of their item and time. So the order of the log's rows
    plays no part, nor does any other event, and no item always comes last in a basket.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        hashes = (history.time.astype(np.uint64) * _MIXER + history.item.astype(np.uint64)) * _MIXER
        hashes = (hashes ^ (hashes >> np.uint64(29))) * _MIXER
        self.items = history.item[shuffle_instants(history, (hashes >> np.uint64(40)).astype(np.int32))]

    def spans(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Return the range in `items` of each row's user's events, strictly before the row's time."""
        end = np.full(len(query), np.iinfo(np.int64).max)
        time = end if query.time is None else np.where(query.time == NO_TIME, end, query.time)
        spans = self.history.before(query.users, time)
        return spans.first, np.maximum(spans.stop, spans.first)

    def tokens(self, query: Query, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's last `length` tokens, aligned to the right of a matrix, and how many it has.

        A row's tokens are START, its user's events and its fresh history, less its target.
        """
        first, stop = self.spans(query)
        counts = stop - first if query.target is not None else np.minimum(stop - first, length)
        rows = np.repeat(np.arange(len(query)), counts)
        items = self.items[concatenated_ranges(stop - counts, counts)]
        if query.history is not None:
            rows = np.append(rows, np.repeat(np.arange(len(query)), query.history.lengths))
            order = np.argsort(rows, kind="stable")
            rows, items = rows[order], np.append(items, query.history.items)[order]
        if query.target is not None:
            kept = items != query.target[rows]
            rows, items = rows[kept], items[kept]
        counts = np.bincount(rows, minlength=len(query))
        columns = length + np.arange(len(rows)) - np.cumsum(counts)[rows]
        tokens, read = np.full((len(query), length), START), columns >= 0
        tokens[rows[read], columns[read]] = items[read]
        return tokens, np.minimum(counts + 1, length)
