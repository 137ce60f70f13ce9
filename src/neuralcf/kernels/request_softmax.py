"""The sampled softmax loss of context-ncf and its gradients, for rows that are grouped into requests.

In shapes, B counts the rows that share a pool of negatives, R their requests, and P the pool's items. The
rows of a request differ only in their positive, so its logits against the pool are computed once.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from neuralcf.kernels.compiler import kernel
from neuralcf.kernels.repeats import AGE_BUCKETS, COUNT_BUCKETS, MAX_EVENTS

_LOWEST_EXPONENT = -40.0  # any lower, and products become subnormal numbers, which are slow
_MAGNITUDE = 2**31 - 1


class Layout(NamedTuple):
    """The rows that share a pool, as requests. Its items are the B positives and then the pool."""

    row_starts: np.ndarray
    """[R + 1]: the first row of each request."""
    items: np.ndarray
    """[B + P]: each item's index in the catalogue. Those of the pool are in order."""
    log_q: np.ndarray
    """[B + P]: the correction that is subtracted from each item's logit."""
    copies: np.ndarray
    """[B]: how many times each row's positive is in the pool, where it is no negative."""
    weights: np.ndarray
    """[B]: each row's factor in the batch's loss."""
    snapshots: np.ndarray
    """[R]: each request's row of `Terms.pool_trends`."""


class Past(NamedTuple):
    """Each request's span of some `Events`, and those events."""

    first: np.ndarray
    stop: np.ndarray
    now: np.ndarray
    event_items: np.ndarray
    event_times: np.ndarray


class Terms(NamedTuple):
    """The parts of `score = request . item + bias + gate * trend + repeats[code]`, or their gradients."""

    requests: np.ndarray
    """[R, D]"""
    gates: np.ndarray
    """[R]"""
    items: np.ndarray
    """[B + P, D + 1]: each item's vector, and then its bias."""
    row_trends: np.ndarray
    """[B]"""
    pool_trends: np.ndarray
    """[snapshots, P]"""
    repeats: np.ndarray
    """[codes], by the codes of `kernels.repeats`."""


@kernel()
def loss_and_gradients(
    layout: Layout,
    past: Past,
    terms: Terms,
    temperature: float,
    cells: np.ndarray,
    place_of: np.ndarray,
    gradients: Terms,
) -> float:
    """Return the loss of one pool's rows, and add its gradients to `gradients`.

    The caller takes the matrix products. So `cells` [R, P] holds the requests' dot products with the pool's
    vectors, and is overwritten by their gradient. `place_of` is scratch space: a uint32 0 for each item of
    the catalogue, as it is again afterwards.
    """
    rows, size, width = len(layout.weights), cells.shape[1], terms.requests.shape[1]
    scale, loss, items = float32(1 / temperature), 0.0, layout.items
    offsets = terms.items[rows:, width] * scale - layout.log_q[rows:]
    of_offsets = np.zeros(size, np.float32)

    # An item's place is 1 + its last position in `items`. Place 0 takes the events about all other items.
    for n in range(len(items)):
        place_of[items[n]] = n + 1
    counts, latest = np.zeros(len(items) + 1, np.int32), np.zeros(len(items) + 1, np.int64)
    places, columns, codes = (
        np.empty(len(items) + 1, np.uint32),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
    )

    for request in range(len(cells)):
        scores, gate, now = cells[request], terms.gates[request], past.now[request]
        trends, touched, taken = terms.pool_trends[layout.snapshots[request]], 0, 0
        counts[0], stop = 1, past.stop[request]
        for event in range(uint64(max(past.first[request], stop - MAX_EVENTS)), uint64(stop)):
            places[touched] = place = place_of[uint64(past.event_items[event])]
            touched += counts[place] == 0
            counts[place] += 1
            latest[place] = past.event_times[event]
        for place in places[:touched]:
            n = int64(place) - 1
            while n >= rows and items[n] == items[place - 1]:
                columns[taken], codes[taken] = n - rows, _code(counts[place], now - latest[place])
                scores[n - rows] += terms.repeats[codes[taken]]
                n, taken = n - 1, taken + 1
        for column in range(size):
            scores[column] = (scores[column] + gate * trends[column]) * scale + offsets[column]
        top, pool_sum = _exponentiate(scores)

        # A copy of the positive in the pool has the positive's own logit, so it is taken out by
        # subtraction, and the gradient that the copy gets is taken back from the positive.
        pool_share, gate_gradient = 0.0, float32(0)
        for row in range(uint64(layout.row_starts[request]), uint64(layout.row_starts[request + 1])):
            place = place_of[items[row]]
            code = _code(counts[place], now - latest[place]) if counts[place] else 0
            score = terms.items[row, width] + gate * terms.row_trends[row] + terms.repeats[code]
            for k in range(width):
                score += terms.requests[request, k] * terms.items[row, k]
            lead = np.float64(score * scale - layout.log_q[row] - top)
            shift = max(lead, 0.0)
            own, pool_scale = (1 - layout.copies[row]) * math.exp(lead - shift), math.exp(-shift)
            total = own + pool_scale * pool_sum
            loss += layout.weights[row] * (math.log(total) + shift - lead)
            pool_share += layout.weights[row] * pool_scale / total
            slope = float32(layout.weights[row] * (own / total - 1) * scale)
            gate_gradient += slope * terms.row_trends[row]
            gradients.row_trends[row] += slope * gate
            gradients.repeats[code] += slope
            gradients.items[row, width] += slope
            for k in range(width):
                gradients.requests[request, k] += slope * terms.items[row, k]
            for k in range(width):
                gradients.items[row, k] += slope * terms.requests[request, k]

        factor, of_trends = float32(pool_share * scale), gradients.pool_trends[layout.snapshots[request]]
        for column in range(size):
            scores[column] *= factor
            gate_gradient += scores[column] * trends[column]
        for column in range(size):
            of_trends[column] += scores[column] * gate
            of_offsets[column] += scores[column]
        gradients.gates[request] += gate_gradient
        for n in range(taken):
            gradients.repeats[codes[n]] += scores[columns[n]]
        for place in places[:touched]:
            counts[place] = 0

    for column in range(size):
        gradients.items[rows + column, width] += of_offsets[column]
    for item in items:
        place_of[item] = 0
    return loss


@kernel(inline="always")
def _code(count: int, microseconds: int) -> int:
    """Return the code that `kernels.repeats` gives an item with this count and this age."""
    count_bucket = 0 if count == 1 else min(int(2 * math.log2(float32(count))), COUNT_BUCKETS - 1)
    age_bucket = min(int(2 * math.log2(float32(1 + microseconds // 10**6))), AGE_BUCKETS - 1)
    return 1 + AGE_BUCKETS * count_bucket + age_bucket


@kernel()
def _exponentiate(logits: np.ndarray) -> tuple[float, float]:
    """Replace each logit by e^(logit - the largest), and return the largest and the sum of the results.

    e^x is a Taylor series of e^(x / 64), squared six times, which vectorises where `exp` does not.
    """
    bits, largest = logits.view(np.int32), np.full(1, np.iinfo(np.int32).min, np.int32)
    key = largest[0]
    for column in range(
        len(bits)
    ):  # the largest of some integers is found in vectors, and that of floats not
        key = max(key, np.int32(bits[column] ^ (bits[column] >> 31 & _MAGNITUDE)))
    largest[0] = key ^ (key >> 31 & _MAGNITUDE)
    top, total = largest.view(np.float32)[0], float32(0)
    for column in range(len(logits)):
        x = max(logits[column] - top, float32(_LOWEST_EXPONENT)) * float32(1 / 64)
        tail = float32(1 / 24) + x * (float32(1 / 120) + x * (float32(1 / 720) + x * float32(1 / 5040)))
        y = x + x * x * (float32(1 / 2) + x * (float32(1 / 6) + x * tail)) + float32(1)
        for _ in range(6):
            y *= y
        logits[column] = y
        total += y
    return top, total
