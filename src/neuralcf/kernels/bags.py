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
    instant_first: np.ndarray,
    instant_stop: np.ndarray,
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
        first, end, last = uint64(stop[bag]) - count, 2 * stop[bag] - 1, stop[bag] - 1
        latest = min(end - instant_first[last] - instant_stop[last], oldest)
        for n in range(count):
            rows[start + n] = event_items[first + n]
            steps[n] = min(end - instant_first[first + n] - instant_stop[first + n], oldest) - latest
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
def sums(
    shard: int,
    shards: int,
    starts: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weighted sums [sets, bags, width] of this shard's bags."""
    sets, bags, width = out.shape
    entries = np.empty(_longest(starts), np.uint64)
    for bag in range(bags * shard // shards, bags * (shard + 1) // shards):
        count = _weighted_entries(starts, weights, bag, entries)
        for s in range(sets):
            for k in range(width):
                out[s, bag, k] = 0
            for n in range(0, count - 3, 4):  # four rows for each load and store of the sum
                a, b, c, d = entries[n], entries[n + 1], entries[n + 2], entries[n + 3]
                wa, wb, wc, wd = weights[s, a], weights[s, b], weights[s, c], weights[s, d]
                ra, rb, rc, rd = uint64(rows[a]), uint64(rows[b]), uint64(rows[c]), uint64(rows[d])
                for k in range(width):
                    out[s, bag, k] += (
                        wa * table[ra, k] + wb * table[rb, k] + wc * table[rc, k] + wd * table[rd, k]
                    )
            for n in range(count - count % 4, count):
                weight, row = weights[s, entries[n]], uint64(rows[entries[n]])
                for k in range(width):
                    out[s, bag, k] += weight * table[row, k]


@kernel()
def used_rows(rows: np.ndarray, table_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows in order, and for each row of the table its position among them."""
    slot_of = np.zeros(table_rows, np.uint32)
    for row in rows:
        slot_of[row] = 1
    used = np.flatnonzero(slot_of)
    for slot, row in enumerate(used):
        slot_of[row] = slot
    return used, slot_of


@kernel()
def table_gradient(
    shard: int,
    shards: int,
    starts: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    slot_of: np.ndarray,
    gradient: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out[shard]` the gradient of the used rows, given that of the sums."""
    sets, bags, width = gradient.shape
    total, entries = out[shard], np.empty(_longest(starts), np.uint64)
    for bag in range(bags * shard // shards, bags * (shard + 1) // shards):
        for n in range(_weighted_entries(starts, weights, bag, entries)):
            entry = entries[n]
            slot = slot_of[uint64(rows[entry])]
            if sets == 3:  # one load and store of the row for all of a history's half-lives
                a, b, c = weights[0, entry], weights[1, entry], weights[2, entry]
                for k in range(width):
                    total[slot, k] += (
                        a * gradient[0, bag, k] + b * gradient[1, bag, k] + c * gradient[2, bag, k]
                    )
                continue
            for s in range(sets):
                weight = weights[s, entry]
                for k in range(width):
                    total[slot, k] += weight * gradient[s, bag, k]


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
