"""Each item's strongest links to other items, in time that follows the links, not the catalogue squared."""

import math

import numpy as np

from neuralcf.kernels.compiler import kernel

_HOUR = 3_600e6


@kernel()
def _take_best(
    row: int,
    sums: np.ndarray,
    touched: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write the largest scaled sums, but for the row's own, into its row of the results, and reset `sums`."""
    sums[row] = 0
    scaled = np.empty(len(touched), np.float32)
    for position, column in enumerate(touched):
        scaled[position] = sums[column] * scales[column] * scales[row]
        sums[column] = 0
    k = columns.shape[1]
    threshold = np.partition(scaled, len(scaled) - k)[len(scaled) - k] if len(scaled) > k else np.float32(0)
    count = 0
    for ties in (False, True):  # those above the threshold, and then as many equal to it as there is room for
        for position, column in enumerate(touched):
            value = scaled[position]
            if count < k and value > 0 and (value == threshold if ties else value > threshold):
                columns[row, count], values[row, count] = column, value
                count += 1


@kernel()
def top_products(
    shard: int,
    shards: int,
    left: tuple,
    right: tuple,
    scales: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Find the largest off-diagonal entries in each row of diag(scales) left @ right diag(scales).

    `left` and `right` are CSR matrices of positive entries, each as (starts, columns, values). The results,
    `columns` and `values`, are [items, k] and must start as zeros. A row is in no particular order.
    """
    (left_starts, middles, factors), (right_starts, right_columns, weights) = left, right
    sums, touched = np.zeros(len(scales), np.float32), np.empty(len(scales) + 1, np.int32)
    for row in range(shard, len(scales), shards):
        count = 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            middle, factor = middles[entry], factors[entry]
            for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
                column = np.uint32(right_columns[other])
                touched[count] = column
                count += sums[column] == 0
                sums[column] += factor * weights[other]
        _take_best(row, sums, touched[:count], scales, columns, values)


@kernel()
def top_transitions(
    shard: int,
    shards: int,
    events_by_item: tuple,
    instants: tuple,
    items: np.ndarray,
    direction: int,
    window: int,
    decay: float,
    scales: np.ndarray,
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
        scales, columns, values: As for `top_products`.
    """
    (item_starts, item_instants), (starts, users, times) = events_by_item, instants
    sums, touched = np.zeros(len(scales), np.float32), np.empty(len(scales) + 1, np.int32)
    for row in range(shard, len(scales), shards):
        count = 0
        for instant in item_instants[item_starts[row] : item_starts[row + 1]]:
            own_size, other, distance = starts[instant + 1] - starts[instant], instant + direction, 1
            while distance <= window and 0 <= other < len(users) and users[other] == users[instant]:
                size, hours = starts[other + 1] - starts[other], abs(times[other] - times[instant]) / _HOUR
                weight = np.float32(decay**distance / (1 + math.log1p(hours)) / math.sqrt(own_size * size))
                for column in items[starts[other] : starts[other + 1]]:
                    touched[count] = column
                    count += sums[column] == 0
                    sums[column] += weight
                other, distance = other + direction, distance + size
        _take_best(row, sums, touched[:count], scales, columns, values)
