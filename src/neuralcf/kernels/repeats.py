"""Codes for how often, and how recently, a user took given items before.

The loops are run through `plain.quickest`, so that a single request does not wait for Numba to load.
"""

import math

import numpy as np

from neuralcf.kernels.plain import quickest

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
    loop = quickest(_encode_rows, codes.size + _events(first, stop))
    loop(first, stop, now, event_items, event_times, items, codes)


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
    quickest(_add_rows, _events(first, stop))(first, stop, now, event_items, event_times, code_scores, scores)


def _events(first: np.ndarray, stop: np.ndarray) -> int:
    return int(np.minimum(stop - first, MAX_EVENTS).sum())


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
            slot = (np.int64(event_items[event]) * _SCRAMBLE >> 16) & (size - 1)
            while counts[slot] and event_items[latest[slot]] != event_items[event]:
                slot = (slot + 1) & (size - 1)
            latest[slot], counts[slot] = event, counts[slot] + 1
        for column, item in enumerate(items[row if len(items) > 1 else 0]):
            slot = (item * _SCRAMBLE >> 16) & (size - 1)
            while counts[slot] and event_items[latest[slot]] != item:
                slot = (slot + 1) & (size - 1)
            if counts[slot]:
                seconds = (now[row] - event_times[latest[slot]]) // _MICROSECONDS
                count_bucket = min(
                    int(2 * np.float32(math.log2(np.float32(counts[slot])))), COUNT_BUCKETS - 1
                )
                age_bucket = min(int(2 * np.float32(math.log2(np.float32(1 + seconds)))), AGE_BUCKETS - 1)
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
                count_bucket = min(
                    int(2 * np.float32(math.log2(np.float32(counts[item])))), COUNT_BUCKETS - 1
                )
                age_bucket = min(int(2 * np.float32(math.log2(np.float32(1 + seconds)))), AGE_BUCKETS - 1)
                scores[row, item] += code_scores[1 + AGE_BUCKETS * count_bucket + age_bucket]
                counts[item] = 0
