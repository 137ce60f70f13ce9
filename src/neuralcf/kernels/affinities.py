"""Sums of an item-to-item table over weighted histories, in time that follows the links and not the catalogue.

A table and a set of histories are each a sparse matrix (starts, columns, values) with no negative value. Row
w * B + b of the histories is weighting w of request b. `seen` is (starts, items), with a row for each request.
"""

import numpy as np
from numba import uint32, uint64

from neuralcf.kernels.compiler import kernel

_LN_2, _ROOT_HALF_BITS = np.float32(np.log(2)), np.int32(0x3F3504F3)
_TINY = np.float32(1e-30)
"""Keeps a touched sum above 0 if its product underflows, so that no item is listed twice."""


@kernel(inline="always")
def _sum_rows(table: tuple, histories: tuple, row: int, sums: np.ndarray, touched: np.ndarray) -> int:
    """Add up the table's rows under one history's weights. Return how many items that `touched` now lists."""
    (starts, columns, values), (history_starts, items, weights) = table, histories
    count = uint64(0)
    for entry in range(history_starts[row], history_starts[row + 1]):
        item, weight = items[entry], weights[entry]
        if weight > 0:
            for link in range(uint64(starts[item]), uint64(starts[item + 1])):
                column = uint32(columns[link])
                before = sums[column]
                touched[count] = column
                count += uint64(before == 0)
                sums[column] = before + (weight * values[link] + _TINY)
    return np.int64(count)


@kernel(inline="always")
def _mark(cells: tuple, row: int, marks: np.ndarray, value: int) -> None:
    for entry in range(cells[0][row], cells[0][row + 1]):
        marks[cells[1][entry]] = value


@kernel()
def _scale(values: np.ndarray, items: np.ndarray, is_seen: np.ndarray, largest: np.ndarray, floor: float) -> float:
    """Return 1 over the mean of the largest values of unseen items. `largest` has room for them."""
    largest[:] = 0  # in rising order
    least = np.float32(0)
    for position in range(len(values)):
        value = values[position]
        if value > least and not is_seen[items[position]]:
            place = 0
            while place + 1 < len(largest) and largest[place + 1] < value:
                largest[place] = largest[place + 1]
                place += 1
            largest[place] = value
            least = largest[0]
    return np.float32(1 / max(largest.mean(), floor))


@kernel()
def _log1p(values: np.ndarray, factor: float, logs: np.ndarray) -> None:
    """Write ln(1 + factor * value) to float32 precision. Unlike `math.log`, this series vectorises."""
    one, bits, exponents = np.float32(1), logs.view(np.int32), np.empty(len(values), np.float32)
    for n in range(len(values)):
        logs[n] = one + values[n] * np.float32(factor)
    for n in range(len(values)):  # split off a power of two, which leaves a number between 0.71 and 1.41
        exponent = np.int32(bits[n] - _ROOT_HALF_BITS) >> np.int32(23)
        bits[n] -= np.int32(exponent << np.int32(23))
        exponents[n] = np.int32(exponent)
    for n in range(len(values)):
        s = (logs[n] - one) / (logs[n] + one)
        t = s * s
        series = np.float32(2) + t * (np.float32(2 / 3) + t * (np.float32(2 / 5) + t * np.float32(2 / 7)))
        logs[n] = exponents[n] * _LN_2 + s * series


@kernel()
def add_scores(
    table: tuple,
    histories: tuple,
    seen: tuple,
    weights: np.ndarray,
    seen_weights: np.ndarray,
    is_new: np.ndarray,
    best_count: int,
    floor: float,
    scores: np.ndarray,
) -> None:
    """Add a table's weighted features to `scores` [B, I].

    `weights` [B, F] and `seen_weights` [F] are for the W scaled sums, then for their W logs, and last, if
    `is_new` is not empty, for the mean scaled sum of the items in that mask.
    """
    (requests, size), weightings = scores.shape, weights.shape[1] // 2
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    values, logs = np.empty(size, np.float32), np.empty(size, np.float32)
    is_seen, largest = np.zeros(size, np.bool_), np.empty(best_count, np.float32)
    for row in range(requests):
        _mark(seen, row, is_seen, 1)
        total = scores[row]
        for way in range(weightings):
            count = _sum_rows(table, histories, way * requests + row, sums, touched)
            for n in range(count):
                values[n] = sums[touched[n]]
            scale = _scale(values[:count], touched, is_seen, largest, floor)
            _log1p(values[:count], 1 / floor, logs)
            of_scaled, of_log = np.float32(weights[row, way] * scale), weights[row, weightings + way]
            for n in range(count):
                total[touched[n]] += of_scaled * values[n] + of_log * logs[n]
            if len(is_new):
                for n in range(count):
                    if is_new[touched[n]]:
                        weight = weights[row, -1] + seen_weights[-1] * is_seen[touched[n]]
                        total[touched[n]] += weight * scale / weightings * values[n]
            own = seen[1][seen[0][row] : seen[0][row + 1]]
            for n, item in enumerate(own):
                values[n] = sums[item]
            _log1p(values[: len(own)], 1 / floor, logs)
            for n, item in enumerate(own):
                total[item] += seen_weights[way] * scale * values[n] + seen_weights[weightings + way] * logs[n]
            for n in range(count):
                sums[touched[n]] = 0
        _mark(seen, row, is_seen, 0)


@kernel()
def sums_at(
    table: tuple, histories: tuple, seen: tuple, items: np.ndarray, best_count: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums [B, W, K] of each request's items [B, K], and the scale [B, W] of each sum."""
    requests, size = len(items), len(table[0]) - 1
    weightings = (len(histories[0]) - 1) // requests
    found = np.empty((requests, weightings, items.shape[1]), np.float32)
    scales = np.empty((requests, weightings), np.float32)
    sums, touched, values = np.zeros(size, np.float32), np.empty(size + 1, np.uint32), np.empty(size, np.float32)
    is_seen, largest = np.zeros(size, np.bool_), np.empty(best_count, np.float32)
    for row in range(requests):
        _mark(seen, row, is_seen, 1)
        for way in range(weightings):
            count = _sum_rows(table, histories, way * requests + row, sums, touched)
            for n in range(items.shape[1]):
                found[row, way, n] = sums[items[row, n]]
            for n in range(count):
                values[n], sums[touched[n]] = sums[touched[n]], 0
            scales[row, way] = _scale(values[:count], touched, is_seen, largest, floor)
        _mark(seen, row, is_seen, 0)
    return found, scales


@kernel()
def _take_best(sums: np.ndarray, touched: np.ndarray, best: np.ndarray) -> None:
    """Write the items with the largest positive sums to `best`, in order, and reset `sums`."""
    keys, bits = np.empty(len(touched), np.int64), sums.view(np.int32)
    for n, item in enumerate(touched):  # a positive float sorts as its bits do, and the lower item wins a tie
        keys[n] = -(np.int64(bits[item]) << 32) + item
        sums[item] = 0
    if len(keys) > len(best):
        keys = np.partition(keys, len(best))[: len(best)]
    keys.sort()
    for place, key in enumerate(keys):
        if key < 0:
            best[place] = key & 0xFFFFFFFF


@kernel()
def best_items(table: tuple, histories: tuple, excluded: tuple, count: int) -> np.ndarray:
    """Return lists [B, W, count] of the items with the largest sums, but for the excluded, padded with -1."""
    requests, size = len(excluded[0]) - 1, len(table[0]) - 1
    best = np.full((requests, (len(histories[0]) - 1) // requests, count), -1, np.int32)
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    for row in range(requests):
        for way in range(best.shape[1]):
            found = _sum_rows(table, histories, way * requests + row, sums, touched)
            _mark(excluded, row, sums, 0)
            _take_best(sums, touched[:found], best[row, way])
    return best


@kernel()
def fuse_lists(lists: np.ndarray, votes: np.ndarray, rank_offset: float, size: int) -> np.ndarray:
    """Return each request's best items [B, count] by reciprocal rank fusion of its lists [B, L, count]."""
    best = np.full((len(lists), lists.shape[2]), -1, np.int32)
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    for row in range(len(lists)):
        count = 0
        for number in range(lists.shape[1]):
            for rank, item in enumerate(lists[row, number]):
                if item >= 0:
                    touched[count] = item
                    count += sums[item] == 0
                    sums[item] += votes[number] / (rank_offset + rank)
        _take_best(sums, touched[:count], best[row])
    return best
