"""A history as the tokens that the network reads."""

import numpy as np

from neuralcf.data.entries import concatenated_ranges
from neuralcf.data.histories import Events, Histories
from neuralcf.data.sorting import sort_order

START = -1
"""The token that comes before a user's first event. Every other token is an item's index."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def shuffle_instants(events: Events, keys: np.ndarray) -> np.ndarray:
    """Return the order of some events in which those of one instant follow their `keys`."""
    order = np.arange(len(events))
    tied = np.flatnonzero(events.instant_stop - events.instant_first > 1)
    order[tied] = tied[sort_order(events.instant_first[tied], keys[tied])]
    return order


def last_tokens(likes: Histories, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's last `length` tokens, aligned to the right of a matrix, and how many it has.

    A row's tokens are START and then its items. The events of an instant are ordered by a hash of their item
    and time. So the order of the log's rows plays no part, and no item always comes last in a basket.
    """
    events, first = likes.events, np.maximum(likes.first, likes.stop - length)
    is_cut = first > likes.first
    first[is_cut] = events.instant_first[first[is_cut]]  # an instant is ordered whole
    counts = likes.stop - first
    rows, positions = np.repeat(np.arange(len(likes)), counts), concatenated_ranges(first, counts)
    items = events.item[positions]
    hashes = (events.time[positions].astype(np.uint64) * _MIXER + items.astype(np.uint64)) * _MIXER
    hashes = ((hashes ^ (hashes >> np.uint64(29))) * _MIXER) >> np.uint64(40)
    items = items[np.lexsort((hashes, events.instant[positions], rows))]
    columns = length + np.arange(len(rows)) - np.cumsum(counts)[rows]
    tokens, is_read = np.full((len(likes), length), START), columns >= 0
    tokens[rows[is_read], columns[is_read]] = items[is_read]
    return tokens, np.minimum(counts + 1, length)
