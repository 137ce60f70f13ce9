"""Each item's strongest links to other items, in time that follows the links, not the catalogue squared."""

import math
from typing import NamedTuple

import numpy as np

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.top_k import replace_root

_HOUR = 3_600e6
_LAST_COLUMN = 2**31 - 1


class Strength(NamedTuple):
    """The strength of the link from item i to item j is their sum / (norms[i] * norms[j] + shrink)."""

    norms: np.ndarray
    shrink: np.float32
    keeps_sums: bool
    """Whether the results are the sums of the strongest links, and not their strengths."""


@kernel(fastmath=False)
def _take_best(
    item: int,
    sums: np.ndarray,
    touched: np.ndarray,
    strength: Strength,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write an item's strongest links to other items, and reset `sums`. The lower item wins a tie."""
    norms, shrink = strength.norms, strength.shrink
    sums[item] = 0
    heap, ratio = np.zeros(len(columns), np.int64), np.empty(1, np.float32)
    bits, least = ratio.view(np.int32), np.float32(0)
    for column in touched:
        value = sums[column] / (norms[item] * norms[column] + shrink)
        if value >= least and value > 0:  # a positive float sorts as its bits do
            ratio[0] = value
            key = (np.int64(bits[0]) << 32) + _LAST_COLUMN - np.int64(column)
            if key > heap[0]:
                replace_root(heap, len(heap), key)
                bits[0] = heap[0] >> 32
                least = ratio[0]
    for place, key in enumerate(heap):
        if key > 0:
            columns[place], bits[0] = _LAST_COLUMN - (key & _LAST_COLUMN), key >> 32
            values[place] = sums[columns[place]] if strength.keeps_sums else ratio[0]
    for column in touched:
        sums[column] = 0


@kernel()
def top_products(
    first: int, left: tuple, right: tuple, strength: Strength, columns: np.ndarray, values: np.ndarray
) -> None:
    """Find the strongest off-diagonal entries in the rows of `left @ right`, from row `first` on.

    `left` and `right` are CSR matrices with no negative entry, as (starts, columns, values). The results,
    `columns` and `values`, are [rows, k] and must start as zeros. A row is in no particular order.
    """
    (left_starts, middles, factors), (right_starts, right_columns, weights) = left, right
    size = len(strength.norms)
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    every_item = np.arange(size).astype(np.uint32)
    for row in range(len(columns)):
        start, stop = left_starts[first + row], left_starts[first + row + 1]
        count = work = 0
        for middle in middles[start:stop]:
            work += right_starts[middle + 1] - right_starts[middle]
        is_dense = work > size  # then a pass over all items is quicker than listing the touched ones
        for entry in range(start, stop):
            middle, factor = middles[entry], factors[entry]
            links = range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1]))
            if is_dense:
                for link in links:
                    sums[np.uint32(right_columns[link])] += factor * weights[link]
            else:
                for link in links:
                    touched[count] = column = np.uint32(right_columns[link])
                    count += (sums[column] == 0) & (factor * weights[link] > 0)
                    sums[column] += factor * weights[link]
        others = every_item if is_dense else touched[:count]
        _take_best(first + row, sums, others, strength, columns[row], values[row])


@kernel()
def top_transitions(
    first: int,
    events_by_item: tuple,
    instants: tuple,
    items: np.ndarray,
    direction: int,
    window: int,
    decay: float,
    strength: Strength,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Find the items that most often come after each item (`direction` 1), or before it (-1).

    Two events of one user count decay^d / (1 + ln(1 + the hours between them)), where d - 1 events lie
    between their instants and d is at most `window`. That is divided by the root of each instant's size, so
    that a basket counts for less than its pairs.

    Args:
        events_by_item: For each item, the instants in which it occurs, as (starts, instants).
        instants: Each instant's start in `items` (and the end of the last), its user and its time.
        items: The events' items, in order of user and time.
        first, strength, columns, values: As for `top_products`.
    """
    (item_starts, item_instants), (starts, users, times) = events_by_item, instants
    sums, touched = np.zeros(len(strength.norms), np.float32), np.empty(len(strength.norms) + 1, np.uint32)
    for row in range(len(columns)):
        count = 0
        for instant in item_instants[item_starts[first + row] : item_starts[first + row + 1]]:
            own_size, other, distance = starts[instant + 1] - starts[instant], instant + direction, 1
            while distance <= window and 0 <= other < len(users) and users[other] == users[instant]:
                size, hours = starts[other + 1] - starts[other], abs(times[other] - times[instant]) / _HOUR
                weight = np.float32(decay**distance / (1 + math.log1p(hours)) / math.sqrt(own_size * size))
                for column in items[starts[other] : starts[other + 1]]:
                    touched[count] = column
                    count += sums[column] == 0
                    sums[column] += weight
                other, distance = other + direction, distance + size
        _take_best(first + row, sums, touched[:count], strength, columns[row], values[row])
