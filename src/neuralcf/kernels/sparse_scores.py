"""Scores that are 0 for most items, in time and memory that do not grow with the catalogue.

Tables, histories and `seen` are as in `affinities`. The items that one request touches are numbered from 0 by
a hash table, and are then worked on as a small catalogue of their own.
"""

import numpy as np
from numba import uint32, uint64

from neuralcf.kernels.affinities import add_scores
from neuralcf.kernels.compiler import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NO_SLOT = 0


@kernel(inline="always")
def _hash_table(most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return empty slots for up to `most` items, and an array for the item with each number."""
    size = 16
    while size < 2 * most:
        size *= 2
    return np.zeros(size, np.uint32), np.empty(most, np.int32)


@kernel(inline="always")
def _slot(item: int, slots: np.ndarray, items: np.ndarray) -> int:
    """Return the slot that holds 1 + an item's number, or else the empty slot where that belongs."""
    mask = uint64(len(slots) - 1)
    slot = (uint64(item) * _GOLDEN >> uint64(32)) & mask
    while slots[slot] != _NO_SLOT and items[slots[slot] - uint32(1)] != item:
        slot = (slot + uint64(1)) & mask
    return slot


@kernel()
def _number(given: np.ndarray, slots: np.ndarray, items: np.ndarray, count: int, numbers: np.ndarray) -> int:
    """Write each given item's number to `numbers`, and return how many items have one now."""
    for n in range(len(given)):
        slot = _slot(given[n], slots, items)
        if slots[slot] == _NO_SLOT:
            items[count] = given[n]
            count += 1
            slots[slot] = count
        numbers[n] = slots[slot] - 1
    return count


@kernel()
def _local(table: tuple, histories: tuple, row: int, requests: int, own: np.ndarray) -> tuple:
    """Number one request's items, its `own` first. Return them, and its table and histories by number."""
    (firsts, stops, columns, values), (history_starts, history_items, history_weights) = table, histories
    weightings = (len(history_starts) - 1) // requests
    starts = np.zeros(weightings + 1, np.int64)
    for way in range(weightings):
        place = way * requests + row
        starts[way + 1] = starts[way] + history_starts[place + 1] - history_starts[place]
    (slots, sources), source_count = _hash_table(starts[-1]), 0
    numbers, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for way in range(weightings):
        first, stop = history_starts[way * requests + row], history_starts[way * requests + row + 1]
        source_count = _number(
            history_items[first:stop], slots, sources, source_count, numbers[starts[way] :]
        )
        for entry in range(first, stop):
            weights[starts[way] + entry - first] = history_weights[entry]
    is_read = np.zeros(source_count, np.bool_)
    for entry in range(len(numbers)):
        is_read[numbers[entry]] |= weights[entry] > 0
    bounds = np.zeros(source_count + 1, np.int64)
    for n in range(source_count):
        bounds[n + 1] = bounds[n] + (stops[sources[n]] - firsts[sources[n]]) * is_read[n]

    linked, strengths = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
    for n in range(source_count):  # a loop of its own, so that reads from memory overlap
        for link in range(bounds[n + 1] - bounds[n]):
            linked[bounds[n] + link] = columns[firsts[sources[n]] + link]
            strengths[bounds[n] + link] = values[firsts[sources[n]] + link]
    slots, items = _hash_table(len(own) + len(linked))
    count = _number(own, slots, items, 0, np.empty(len(own), np.int32))
    count = _number(linked, slots, items, count, linked)
    return items[:count], (bounds[:-1], bounds[1:], linked, strengths), (starts, numbers, weights)


@kernel()
def _joined(items: list, amounts: list) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sparse matrix (starts, items, amounts) that has these rows."""
    starts = np.zeros(len(items) + 1, np.int64)
    for row in range(len(items)):
        starts[row + 1] = starts[row] + len(items[row])
    all_items, all_amounts = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for row in range(len(items)):
        own_items, own_amounts = items[row], amounts[row]
        for n in range(len(own_items)):
            all_items[starts[row] + n], all_amounts[starts[row] + n] = own_items[n], own_amounts[n]
    return starts, all_items, all_amounts


@kernel()
def product(table: tuple, histories: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sparse matrix `histories @ table`, as (starts, items, sums)."""
    requests, all_items, all_sums = len(histories[0]) - 1, [], []
    for row in range(requests):
        items, (firsts, stops, columns, values), (_, numbers, weights) = _local(
            table, histories, row, requests, histories[1][:0]
        )
        sums = np.zeros(len(items), np.float32)
        for entry in range(len(numbers)):
            for link in range(firsts[numbers[entry]], stops[numbers[entry]]):
                sums[columns[link]] += weights[entry] * values[link]
        all_items.append(items)
        all_sums.append(sums)
    return _joined(all_items, all_sums)


@kernel()
def table_scores(
    table: tuple,
    histories: tuple,
    seen: tuple,
    weights: np.ndarray,
    seen_weights: np.ndarray,
    is_new: np.ndarray,
    best_count: int,
    floor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the amounts that `affinities.add_scores` adds, as a sparse matrix (starts, items, amounts)."""
    all_items, all_amounts = [], []
    for row in range(len(weights)):
        own = seen[1][seen[0][row] : seen[0][row + 1]]
        items, links, history = _local(table, histories, row, len(weights), own)
        scores, numbers = np.zeros((1, len(items)), np.float32), np.empty(len(own), np.int32)
        favoured = np.empty(len(items) if len(is_new) else 0, np.bool_)
        for n in range(len(favoured)):
            favoured[n] = is_new[items[n]]
        for n in range(len(own)):
            numbers[n] = n
        bounds = np.zeros(2, np.int64)
        bounds[1] = len(own)
        add_scores(
            links,
            history,
            (bounds, numbers),
            weights[row : row + 1],
            seen_weights,
            favoured,
            best_count,
            floor,
            scores,
        )
        all_items.append(items)
        all_amounts.append(scores[0])
    return _joined(all_items, all_amounts)


@kernel()
def sums_of(parts: tuple, wanted: np.ndarray) -> np.ndarray:
    """Return the sum of some sparse matrices at each request's items [B, K].

    `parts` is (starts [P, B + 1], items, amounts), which holds P matrices end to end.
    """
    starts, part_items, amounts = parts
    found, numbers = np.empty(wanted.shape, np.float32), np.empty(wanted.shape[1], np.int32)
    for row in range(len(wanted)):
        slots, items = _hash_table(
            4 * wanted.shape[1]
        )  # most look-ups miss, and end sooner in a sparse table
        sums = np.zeros(1 + _number(wanted[row], slots, items, 0, numbers), np.float32)
        for part in range(len(starts)):
            for entry in range(starts[part, row], starts[part, row + 1]):
                slot = _slot(part_items[entry], slots, items)
                sums[slots[slot]] += amounts[entry]  # the first sum is a spare, for the items not wanted
        for n in range(len(numbers)):
            found[row, n] = sums[numbers[n] + 1]
    return found


@kernel()
def unseen_sums(parts: tuple, seen: tuple, row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the unseen items that one request has in any of the matrices of `sums_of`, and their sums."""
    starts, part_items, amounts = parts
    own, most = seen[1][seen[0][row] : seen[0][row + 1]], 0
    for part in range(len(starts)):
        most += starts[part, row + 1] - starts[part, row]
    (slots, items), numbers = _hash_table(len(own) + most), np.empty(len(own) + most, np.int32)
    count, sums = _number(own, slots, items, 0, numbers), np.zeros(len(items), np.float32)
    for part in range(len(starts)):
        first, stop = starts[part, row], starts[part, row + 1]
        count = _number(part_items[first:stop], slots, items, count, numbers)
        for entry in range(first, stop):
            sums[numbers[entry - first]] += amounts[entry]
    return items[len(own) : count], sums[len(own) : count]
