"""Codes for how often, and how recently, a user took given items before.

A single request is answered by NumPy, so that it does not wait for Numba to load.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

COUNT_BUCKETS = 12
"""The number of buckets for how many times an item was taken. Each is half an octave wide."""
AGE_BUCKETS = 60
"""The number of buckets for the seconds since it was last taken. Each is half an octave wide."""
MAX_EVENTS = 5000
"""Only this many of a user's latest events are read, which keeps the work linear in the log's length."""

_MICROSECONDS = 10**6
_SCRAMBLE = 2_654_435_761


def encode(
    first: np.ndarray,
    stop: np.ndarray,
    now: np.ndarray,
    event_items: np.ndarray,
    event_times: np.ndarray,
    items: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Code each item that was taken before as 1 + AGE_BUCKETS * its count's bucket + its age's bucket.

    Args:
        first: The position of the first event of each request's history, [B].
        stop: The position after the last, [B].
        now: Each request's time in microseconds, [B].
        event_items: Each event's item. A history's events are in order of time.
        event_times: Each event's time in microseconds.
        items: The items to encode: [1, K] for all requests, or [B, K].
        codes: The result [B, K], which must be all zeros at first.
    """
    if len(stop) == 1:
        events = slice(max(first[0], stop[0] - MAX_EVENTS), stop[0])
        taken, of_taken = _taken_codes(event_items[events], now[0] - event_times[events])
        if len(taken):
            places = np.minimum(taken.searchsorted(items[0]), len(taken) - 1)
            codes[0] = of_taken[places] * (taken[places] == items[0])
    else:
        _compiled(_encode_rows)(first, stop, now, event_items, event_times, items, codes)


def add_scores(
    first: np.ndarray,
    stop: np.ndarray,
    now: np.ndarray,
    event_items: np.ndarray,
    event_times: np.ndarray,
    code_scores: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the score of each taken item's code to `scores` [B, catalogue]. The rest is as for `encode`."""
    if len(stop) == 1:
        events = slice(max(first[0], stop[0] - MAX_EVENTS), stop[0])
        taken, codes = _taken_codes(event_items[events], now[0] - event_times[events])
        scores[0, taken] += code_scores[codes]
    else:
        _compiled(_add_rows)(first, stop, now, event_items, event_times, code_scores, scores)


def _taken_codes(history: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one history's distinct items and their codes, given its events' ages in microseconds."""
    taken, latest, counts = np.unique(history[::-1], return_index=True, return_counts=True)
    seconds = ages[::-1][latest] // _MICROSECONDS
    return taken, 1 + AGE_BUCKETS * _buckets(counts, COUNT_BUCKETS) + _buckets(1 + seconds, AGE_BUCKETS)


def _buckets(values: np.ndarray, count: int) -> np.ndarray:
    """Return each value's half-octave bucket. Value and logarithm are rounded to float32, as in the loop."""
    octaves = np.log2(values.astype(np.float32), dtype=np.float64).astype(np.float32)
    return np.minimum((2 * octaves).astype(np.int32), count - 1)


@cache
def _compiled(loops: Callable[..., None]) -> Callable[..., None]:
    from neuralcf.kernels.compiler import kernel

    return kernel()(loops)


def _encode_rows(
    first: np.ndarray,
    stop: np.ndarray,
    now: np.ndarray,
    event_items: np.ndarray,
    event_times: np.ndarray,
    items: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Do the work of `encode` in loops for Numba to compile. Each row's history goes into a hash table."""
    for row in range(len(stop)):
        oldest, size = max(first[row], stop[row] - MAX_EVENTS), 16
        while size < 4 * (stop[row] - oldest):
            size *= 2
        latest, counts = np.full(size, -1, np.int64), np.zeros(size, np.int32)
        for event in range(oldest, stop[row]):
            slot = (event_items[event] * _SCRAMBLE >> 16) & (size - 1)
            while counts[slot] and event_items[latest[slot]] != event_items[event]:
                slot = (slot + 1) & (size - 1)
            latest[slot], counts[slot] = event, counts[slot] + 1
        for column, item in enumerate(items[row if len(items) > 1 else 0]):
            slot = (item * _SCRAMBLE >> 16) & (size - 1)
            while counts[slot] and event_items[latest[slot]] != item:
                slot = (slot + 1) & (size - 1)
            if counts[slot]:
                seconds = (now[row] - event_times[latest[slot]]) // _MICROSECONDS
                count_bucket = min(int(2 * math.log2(np.float32(counts[slot]))), COUNT_BUCKETS - 1)
                age_bucket = min(int(2 * math.log2(np.float32(1 + seconds))), AGE_BUCKETS - 1)
                codes[row, column] = 1 + AGE_BUCKETS * count_bucket + age_bucket


def _add_rows(
    first: np.ndarray,
    stop: np.ndarray,
    now: np.ndarray,
    event_items: np.ndarray,
    event_times: np.ndarray,
    code_scores: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Do the work of `add_scores` in loops for Numba to compile."""
    counts = np.zeros(scores.shape[1], np.int32)
    for row in range(len(stop)):
        oldest = max(first[row], stop[row] - MAX_EVENTS)
        for event in range(oldest, stop[row]):
            counts[event_items[event]] += 1
        for event in range(stop[row] - 1, oldest - 1, -1):  # an item is scored at its latest event
            item = event_items[event]
            if counts[item]:
                seconds = (now[row] - event_times[event]) // _MICROSECONDS
                count_bucket = min(int(2 * math.log2(np.float32(counts[item]))), COUNT_BUCKETS - 1)
                age_bucket = min(int(2 * math.log2(np.float32(1 + seconds))), AGE_BUCKETS - 1)
                scores[row, item] += code_scores[1 + AGE_BUCKETS * count_bucket + age_bucket]
                counts[item] = 0
