"""The sampled softmax loss of context-ncf and its gradients, for rows that are grouped into requests.

In shapes, B counts a batch's rows, R its requests, N its distinct items, and P the items of one pool. The
rows of a request differ only in their positive, so its logits against the pool are computed once.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.repeats import AGE_BUCKETS, COUNT_BUCKETS, MAX_EVENTS

_LOWEST_EXPONENT = -40.0  # any lower, and products become subnormal numbers, which are slow


class Layout(NamedTuple):
    """How a batch's rows form requests, and its requests share pools. A slot is a position in `items`."""

    row_starts: np.ndarray
    """[R + 1]: the first row of each request."""
    request_starts: np.ndarray
    """[pools + 1]: the first request of each pool."""
    items: np.ndarray
    """[N]: the catalogue index of the item in each slot."""
    row_slots: np.ndarray
    """[B]: the slot of each row's positive."""
    pool_slots: np.ndarray
    """[pools, P]"""
    copies: np.ndarray
    """[B]: how many times each row's positive is in its pool, where it is no negative."""
    weights: np.ndarray
    """[B]: each row's factor in the batch's loss."""
    log_q: np.ndarray
    """[N]: the correction that is subtracted from each item's logit."""
    snapshots: np.ndarray
    """[R]: each request's row of `Terms.pool_trends`. No two pools share one."""


class Past(NamedTuple):
    """Each request's span of a `History`, and that history's events."""

    first: np.ndarray
    stop: np.ndarray
    now: np.ndarray
    event_items: np.ndarray
    event_times: np.ndarray
    catalogue: int


class Terms(NamedTuple):
    """The parts of `score = request . item + gate * trend + repeats[code]`, or the gradients of those."""

    requests: np.ndarray
    """[R, D]"""
    gates: np.ndarray
    """[R]"""
    row_trends: np.ndarray
    """[B]"""
    pool_trends: np.ndarray
    """[snapshots, P]"""
    items: np.ndarray
    """[N, D]. As a gradient, it has a first axis for the shards."""
    repeats: np.ndarray
    """[codes], by the codes of `kernels.repeats`. As a gradient, it has a first axis for the shards."""


@kernel()
def loss_and_gradients(
    shard: int, shards: int, layout: Layout, past: Past, terms: Terms, temperature: float, gradients: Terms
) -> float:
    """Return the loss of this shard's pools, and add its gradients to `gradients`."""
    pools, size = layout.pool_slots.shape
    scale, loss = float32(1 / temperature), 0.0
    item_gradient, repeat_gradient = gradients.items[shard], gradients.repeats[shard]
    counts, latest = np.zeros(past.catalogue, np.int32), np.zeros(past.catalogue, np.int64)
    positives, columns, codes = (
        layout.items[layout.row_slots],
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
    )

    for pool in range(pools * shard // shards, pools * (shard + 1) // shards):
        low, high, slots = (
            layout.request_starts[pool],
            layout.request_starts[pool + 1],
            layout.pool_slots[pool],
        )
        pool_items, pool_vectors, pool_log_q = layout.items[slots], terms.items[slots], layout.log_q[slots]
        cells = terms.requests[low:high] @ pool_vectors.T  # the scores, which become their own gradients

        for request in range(low, high):
            row_low, row_high = layout.row_starts[request], layout.row_starts[request + 1]
            scores, gate, now = cells[request - low], terms.gates[request], past.now[request]
            trends = terms.pool_trends[layout.snapshots[request]]
            _count(past, request, pool_items, positives[row_low:row_high], counts, latest)
            taken = 0
            for column in range(size):
                columns[taken] = column
                taken += counts[uint64(pool_items[column])] > 0
            for n in range(taken):
                item = pool_items[columns[n]]
                codes[n] = _code(counts[item], now - latest[item])
                scores[columns[n]] += terms.repeats[codes[n]]
            for column in range(size):
                scores[column] = (scores[column] + gate * trends[column]) * scale - pool_log_q[column]
            top, pool_sum = _exponentiate(scores)

            # A copy of the positive in the pool has the positive's own logit, so it is taken out by
            # subtraction, and the gradient that the copy gets is taken back from the positive.
            pool_share, gate_gradient = 0.0, float32(0)
            for row in range(row_low, row_high):
                slot, item = layout.row_slots[row], positives[row]
                code = _code(counts[item], now - latest[item]) if counts[item] else 0
                score = gate * terms.row_trends[row] + terms.repeats[code]
                for k in range(terms.items.shape[1]):
                    score += terms.requests[request, k] * terms.items[slot, k]
                lead = np.float64(score * scale - layout.log_q[slot] - top)
                shift = max(lead, 0.0)
                own, pool_scale = (1 - layout.copies[row]) * math.exp(lead - shift), math.exp(-shift)
                total = own + pool_scale * pool_sum
                loss += layout.weights[row] * (math.log(total) + shift - lead)
                pool_share += layout.weights[row] * pool_scale / total
                slope = float32(layout.weights[row] * (own / total - 1) * scale)
                gate_gradient += slope * terms.row_trends[row]
                gradients.row_trends[row] = slope * gate
                repeat_gradient[code] += slope
                for k in range(terms.items.shape[1]):
                    gradients.requests[request, k] += slope * terms.items[slot, k]
                for k in range(terms.items.shape[1]):
                    item_gradient[slot, k] += slope * terms.requests[request, k]

            factor, trend_gradient = (
                float32(pool_share * scale),
                gradients.pool_trends[layout.snapshots[request]],
            )
            for column in range(size):
                scores[column] *= factor
                gate_gradient += scores[column] * trends[column]
                trend_gradient[column] += scores[column] * gate
            gradients.gates[request] = gate_gradient
            for n in range(taken):
                repeat_gradient[codes[n]] += scores[columns[n]]

        _add(gradients.requests[low:high].ravel(), (cells @ pool_vectors).ravel())
        pool_gradient = cells.T @ terms.requests[low:high]
        for column in range(size):
            _add(item_gradient[slots[column]], pool_gradient[column])
    return loss


@kernel(inline="always")
def _count(
    past: Past, request: int, pool: np.ndarray, positives: np.ndarray, counts: np.ndarray, latest: np.ndarray
) -> None:
    """Find the user's count and latest time for each of these items. Other items' entries are undefined."""
    for item in pool:
        counts[uint64(item)] = 0
    for item in positives:
        counts[uint64(item)] = 0
    stop = past.stop[request]
    for event in range(uint64(max(past.first[request], stop - MAX_EVENTS)), uint64(stop)):
        item = uint64(past.event_items[event])
        counts[item] += 1
        latest[item] = past.event_times[event]


@kernel(inline="always")
def _code(count: int, microseconds: int) -> int:
    """Return the code that `kernels.repeats` gives an item with this count and this age."""
    count_bucket = 0 if count == 1 else min(int(2 * math.log2(float32(count))), COUNT_BUCKETS - 1)
    age_bucket = min(int(2 * math.log2(float32(1 + microseconds // 10**6))), AGE_BUCKETS - 1)
    return 1 + AGE_BUCKETS * count_bucket + age_bucket


@kernel(inline="always")
def _exponentiate(logits: np.ndarray) -> tuple[float, float]:
    """Replace each logit by e^(logit - the largest), and return the largest and the sum of the results.

    e^x is a Taylor series of e^(x / 64), squared six times, which vectorises where `exp` does not.
    """
    top, total = logits[0], float32(0)
    for column in range(len(logits)):
        top = max(top, logits[column])
    for column in range(len(logits)):
        x = max(logits[column] - top, float32(_LOWEST_EXPONENT)) * float32(1 / 64)
        tail = float32(1 / 24) + x * (float32(1 / 120) + x * (float32(1 / 720) + x * float32(1 / 5040)))
        y = x + x * x * (float32(1 / 2) + x * (float32(1 / 6) + x * tail)) + float32(1)
        for _ in range(6):
            y *= y
        logits[column] = y
        total += y
    return top, total


@kernel(inline="always")
def _add(total: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(total)):
        total[k] += values[k]
