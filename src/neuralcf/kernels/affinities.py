"""Sums of an item-to-item table over weighted histories, in time that follows the links that are read.

A table is (firsts, stops, columns, values), where item i's links are those from firsts[i] up to stops[i]. The
histories are a sparse matrix (starts, items, weights), whose row w * B + b is weighting w of request b. No
value or weight is negative. `seen` is (starts, items), with a row for each of the B requests.
"""

from typing import Any

import numpy as np
from numba import float32, int32, int64, uint32, uint64
from numba.extending import intrinsic

from neuralcf.kernels.compiler import kernel

_LN_2, _ROOT_HALF_BITS = np.float32(np.log(2)), np.int32(0x3F3504F3)
_THIRDS, _FIFTHS, _SEVENTHS = (np.float32(2 / odd) for odd in (3, 5, 7))
_CHUNK = 32
_BUCKET_SHIFT, _BUCKETS = 20, 2**12
_DENSE_ITEMS = 8192
"""Up to this size, a vectorised pass over the catalogue is quicker than listing the touched items."""
_TINY = np.float32(1e-30)
"""Keeps a touched sum above 0 if its product underflows, so that no item is listed twice."""


@kernel(inline="always")
def _sum_rows(table: tuple, histories: tuple, row: int, sums: np.ndarray, touched: np.ndarray) -> int:
    """Add up the table's rows under one history's weights. Return how many items that `touched` now lists."""
    (firsts, stops, columns, values), (history_starts, items, weights) = table, histories
    count = uint64(0)
    for entry in range(history_starts[row], history_starts[row + 1]):
        item, weight = items[entry], weights[entry]
        if weight > 0:
            for link in range(uint64(firsts[item]), uint64(stops[item])):
                column = uint32(columns[link])
                before = sums[column]
                touched[count] = column
                count += uint64(before == 0)
                sums[column] = before + (weight * values[link] + _TINY)
    return int64(count)


@kernel(inline="always")
def _clear(cells: tuple, row: int, sums: np.ndarray) -> None:
    """Set to 0 the sums of the items in one row of (starts, items)."""
    for entry in range(cells[0][row], cells[0][row + 1]):
        sums[cells[1][entry]] = 0


@kernel(inline="always")
def _sum_rows_densely(table: tuple, histories: tuple, row: int, sums: np.ndarray) -> None:
    """Do as `_sum_rows` does, without listing the items."""
    (firsts, stops, columns, values), (history_starts, items, weights) = table, histories
    for entry in range(history_starts[row], history_starts[row + 1]):
        item, weight = items[entry], weights[entry]
        if weight > 0:
            for link in range(uint64(firsts[item]), uint64(stops[item])):
                sums[uint32(columns[link])] += weight * values[link]


@kernel(fastmath=False)
def _scale(values: np.ndarray, largest: np.ndarray, floor: float) -> float:
    """Return 1 over the mean of the largest values, for which `largest` has room."""
    largest[:] = 0  # in rising order
    for start in range(0, len(values), _CHUNK):
        chunk, least, any_above = values[start : start + _CHUNK], largest[0], np.int32(0)
        for n in range(len(chunk)):  # vectorised: most chunks hold nothing larger
            any_above |= np.int32(chunk[n] > least)
        for n in range(len(chunk) if any_above else 0):
            if chunk[n] > largest[0]:
                place = 0
                while place + 1 < len(largest) and largest[place + 1] < chunk[n]:
                    largest[place] = largest[place + 1]
                    place += 1
                largest[place] = chunk[n]
    return float32(1 / max(largest.mean(), floor))


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def _as_bits(context: Any, value: Any) -> Any:
    """Reinterpret a float32 as an int32."""
    return int32(float32), _bitcast


@intrinsic
def _as_float(context: Any, bits: Any) -> Any:
    """Reinterpret an int32 as a float32."""
    return float32(int32), _bitcast


@kernel(inline="always")
def _log(x: float) -> float:
    """Return the logarithm of a float32. Unlike `math.log`, this series is vectorised."""
    bits, one = _as_bits(x), float32(1)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> 23)
    rest = _as_float(int32(bits - (exponent << 23)))  # from 0.71 to 1.41
    s = (rest - one) / (rest + one)
    t = s * s
    return float32(exponent) * _LN_2 + s * (float32(2) + t * (_THIRDS + t * (_FIFTHS + t * _SEVENTHS)))


@kernel()
def _add_terms(values: np.ndarray, of_value: float, of_log: float, factor: float, totals: np.ndarray) -> None:
    """Add of_value * x + of_log * ln(1 + factor * x) to each total, for its value x."""
    a, b, c = float32(of_value), float32(of_log), float32(factor)
    for n in range(len(values)):
        totals[n] += a * values[n] + b * _log(float32(1) + c * values[n])


@kernel(inline="always")
def _take_out(sums: np.ndarray, items: np.ndarray, values: np.ndarray) -> None:
    """Move some items' sums to `values`, and leave 0 in their place."""
    for n in range(len(items)):
        item = uint32(items[n])
        values[n], sums[item] = sums[item], 0


@kernel(inline="always")
def _add_where(
    mask: np.ndarray, items: np.ndarray, values: np.ndarray, weight: float, totals: np.ndarray
) -> None:
    for n in range(len(items)):
        if mask[items[n]]:
            totals[items[n]] += weight * values[n]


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
    values, terms, largest = (
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(best_count, np.float32),
    )
    for row in range(requests):
        total, own = scores[row], seen[1][seen[0][row] : seen[0][row + 1]]
        of_own, own_terms = np.empty(len(own), np.float32), np.zeros(len(own), np.float32)
        for way in range(weightings):
            of_scaled, of_log = weights[row, way], weights[row, weightings + way]
            if size <= _DENSE_ITEMS and not len(is_new):
                _sum_rows_densely(table, histories, way * requests + row, sums)
                _take_out(sums, own, of_own)
                scale = _scale(sums, largest, floor)
                _add_terms(sums, of_scaled * scale, of_log, 1 / floor, total)
                sums[:] = 0
            else:
                count = _sum_rows(table, histories, way * requests + row, sums, touched)
                _take_out(sums, own, of_own)
                _take_out(sums, touched[:count], values)
                scale, terms[:count] = _scale(values[:count], largest, floor), 0
                _add_terms(values[:count], of_scaled * scale, of_log, 1 / floor, terms)
                for n in range(count):
                    total[touched[n]] += terms[n]
                if len(is_new):
                    _add_where(is_new, touched[:count], values, weights[row, -1] * scale / weightings, total)
                    _add_where(
                        is_new, own, of_own, (weights[row, -1] + seen_weights[-1]) * scale / weightings, total
                    )
            of_scaled, of_log = of_scaled + seen_weights[way], of_log + seen_weights[weightings + way]
            _add_terms(of_own, of_scaled * scale, of_log, 1 / floor, own_terms)
        for n, item in enumerate(own):
            total[item] += own_terms[n]


@kernel()
def sums_at(
    table: tuple, histories: tuple, seen: tuple, items: np.ndarray, size: int, best_count: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums [B, W, K] of each request's items [B, K], and the scale [B, W] of each sum."""
    requests = len(items)
    weightings = (len(histories[0]) - 1) // requests
    found = np.empty((requests, weightings, items.shape[1]), np.float32)
    scales = np.empty((requests, weightings), np.float32)
    sums, touched, values = (
        np.zeros(size, np.float32),
        np.empty(size + 1, np.uint32),
        np.empty(size, np.float32),
    )
    largest = np.empty(best_count, np.float32)
    for row in range(requests):
        for way in range(weightings):
            count = _sum_rows(table, histories, way * requests + row, sums, touched)
            for n in range(items.shape[1]):
                found[row, way, n] = sums[items[row, n]]
            _clear(seen, row, sums)
            _take_out(sums, touched[:count], values)
            scales[row, way] = _scale(values[:count], largest, floor)
    return found, scales


@kernel()
def _take_best(sums: np.ndarray, touched: np.ndarray, best: np.ndarray) -> None:
    """Write the items with the largest positive sums to `best`, in order, and reset `sums`."""
    bits, counts = sums.view(np.uint32), np.zeros(_BUCKETS, np.int32)
    for item in touched:  # a positive float sorts as its bits do, so their first bits put it in a bucket
        counts[bits[item] >> uint32(_BUCKET_SHIFT)] += 1
    lowest, size, found = _BUCKETS, 0, 0
    while lowest > 1 and size < len(best):
        lowest -= 1
        size += counts[lowest]
    keys, least = np.empty(size + 1, np.int64), lowest << _BUCKET_SHIFT
    for item in touched:
        own = int64(bits[item])
        keys[found], sums[item] = int64(item) - (own << 32), 0  # the lower item wins a tie
        found += own >= least
    keys = keys[:size]
    keys.sort()
    for place in range(min(size, len(best))):
        best[place] = keys[place] & 0xFFFFFFFF


@kernel()
def best_items(table: tuple, histories: tuple, excluded: tuple, count: int, size: int) -> np.ndarray:
    """Return lists [B, W, count] of the items with the largest sums, but for the excluded, padded with -1."""
    requests = len(excluded[0]) - 1
    best = np.full((requests, (len(histories[0]) - 1) // requests, count), -1, np.int32)
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    for row in range(requests):
        for way in range(best.shape[1]):
            found = _sum_rows(table, histories, way * requests + row, sums, touched)
            _clear(excluded, row, sums)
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


@kernel()
def best_columns(measures: np.ndarray, count: int) -> np.ndarray:
    """Return lists [L, count] of the columns with the largest positive measures [L, K], padded with -1."""
    best, size = np.full((len(measures), count), -1, np.int32), measures.shape[1]
    values, columns = np.empty(size, np.float32), np.empty(size + 1, np.uint32)
    for row in range(len(measures)):
        found = 0
        for column in range(size):
            values[column], columns[found] = measures[row, column], column
            found += measures[row, column] > 0
        _take_best(values, columns[:found], best[row])
    return best
