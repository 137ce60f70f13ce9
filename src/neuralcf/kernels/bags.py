"""Weighted bags of a table's rows: those of recent histories, their sums, and the table's gradient.

`nn.sparse.Bags` describes `starts`, `rows` and `weights`.
"""

import numpy as np
from numba import float32, uint64

from neuralcf.kernels.compiler import kernel


@kernel()
def recent(
    shard: int,
    shards: int,
    stop: np.ndarray,
    starts: np.ndarray,
    event_items: np.ndarray,
    instants: np.ndarray,
    instant_starts: np.ndarray,
    decays: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill each bag with the events of a `History` that end at its `stop`, with weights of unit norm.

    The events of one instant are as long ago as its middle is. `decays[s, h]` is the weight in set s of an
    event that is h half events older than the latest. No event counts as older than the table is long.
    """
    oldest = decays.shape[1] - 1
    steps = np.empty(oldest, np.uint32)
    for bag in range(len(stop) * shard // shards, len(stop) * (shard + 1) // shards):
        start, count = uint64(starts[bag]), uint64(starts[bag + 1] - starts[bag])
        if not count:
            continue
        first, end, last = uint64(stop[bag]) - count, 2 * stop[bag] - 1, instants[stop[bag] - 1]
        latest = min(end - instant_starts[last] - instant_starts[last + 1], oldest)
        for n in range(count):
            rows[start + n], instant = event_items[first + n], uint64(instants[first + n])
            steps[n] = (
                min(end - instant_starts[instant] - instant_starts[instant + uint64(1)], oldest) - latest
            )
        for s in range(len(decays)):
            squares = float32(0)
            for n in range(count):
                weight = decays[s, steps[n]]
                weights[s, start + n] = weight
                squares += weight * weight
            scale = float32(1) / np.sqrt(squares)
            for n in range(count):
                weights[s, start + n] *= scale


@kernel()
def add_sums(
    shard: int,
    shards: int,
    starts: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Add the weighted sums of this shard's bags to their rows of `out`, side by side from one column on."""
    bags, width = len(starts) - 1, uint64(table.shape[1])
    entries = np.empty(_longest(starts), np.uint64)
    for bag in range(bags * shard // shards, bags * (shard + 1) // shards):
        count = _weighted_entries(starts, weights, bag, entries)
        for s in range(len(weights)):
            left = uint64(first_column + s * table.shape[1])
            for n in range(0, count - 3, 4):  # four rows for each load and store of the sum
                a, b, c, d = entries[n], entries[n + 1], entries[n + 2], entries[n + 3]
                wa, wb, wc, wd = weights[s, a], weights[s, b], weights[s, c], weights[s, d]
                ra, rb, rc, rd = uint64(rows[a]), uint64(rows[b]), uint64(rows[c]), uint64(rows[d])
                for k in range(width):
                    out[bag, left + k] += (
                        wa * table[ra, k] + wb * table[rb, k] + wc * table[rc, k] + wd * table[rd, k]
                    )
            for n in range(count - count % 4, count):
                weight, row = weights[s, entries[n]], uint64(rows[entries[n]])
                for k in range(width):
                    out[bag, left + k] += weight * table[row, k]


@kernel()
def distinct(rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return the distinct rows, and set their entries of `marks`, which must be 0, to 1."""
    used, count = np.empty(len(rows) + 1, np.int64), 0
    for row in rows:
        used[count] = row
        count += marks[uint64(row)] == 0
        marks[uint64(row)] = 1
    return used[:count]


@kernel()
def add_gradient(
    shard: int,
    shards: int,
    starts: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    slot_of: np.ndarray,
    gradient: np.ndarray,
    first_column: int,
    out: np.ndarray,
) -> None:
    """Add each table row's gradient to its slot of `out`, given the gradient of the result of `add_sums`.

    Every shard reads all the bags, and writes a range of the slots.
    """
    width, left, entries = uint64(out.shape[1]), uint64(first_column), np.empty(_longest(starts), np.uint64)
    low, high = len(out) * shard // shards, len(out) * (shard + 1) // shards
    for bag in range(len(starts) - 1):
        count = 0
        for n in range(_weighted_entries(starts, weights, bag, entries)):
            entries[count] = entry = entries[n]
            count += (low <= slot_of[uint64(rows[entry])]) & (slot_of[uint64(rows[entry])] < high)
        for entry in entries[:count]:
            slot = slot_of[uint64(rows[entry])]
            if len(weights) == 3:  # one load and store of the row for all of a history's half-lives
                a, b, c = weights[0, entry], weights[1, entry], weights[2, entry]
                for k in range(width):
                    out[slot, k] += (
                        a * gradient[bag, left + k]
                        + b * gradient[bag, left + width + k]
                        + c * gradient[bag, left + width + width + k]
                    )
                continue
            for s in range(len(weights)):
                weight, column = weights[s, entry], left + uint64(s) * width
                for k in range(width):
                    out[slot, k] += weight * gradient[bag, column + k]


@kernel()
def _longest(starts: np.ndarray) -> int:
    longest = 0
    for bag in range(len(starts) - 1):
        longest = max(longest, starts[bag + 1] - starts[bag])
    return longest


@kernel(inline="always")
def _weighted_entries(starts: np.ndarray, weights: np.ndarray, bag: int, entries: np.ndarray) -> int:
    """List a bag's entries that dropout has left some weight, and return their number."""
    count = 0
    for entry in range(uint64(starts[bag]), uint64(starts[bag + 1])):
        has_weight = False
        for s in range(len(weights)):
            has_weight |= weights[s, entry] != 0
        entries[count] = entry
        count += has_weight
    return count
