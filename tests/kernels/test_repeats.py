"""The compiled loop for many requests, against the same loop as plain Python for one."""

import numpy as np
import pytest

from neuralcf.kernels.repeats import AGE_BUCKETS, COUNT_BUCKETS, MAX_EVENTS, add_scores, encode

CATALOGUE = 400


def codes_of(first, stop, now, event_items, event_times, items):
    codes = np.zeros((len(stop), items.shape[1]), np.int32)
    encode(first, stop, now, event_items, event_times, items, codes)
    return codes


@pytest.mark.parametrize("item_rows", [1, 5])
def test_a_request_gets_the_same_codes_alone_as_in_a_batch(item_rows, monkeypatch):
    rng = np.random.default_rng(0)
    stop = np.cumsum([0, 1, 40, 900, MAX_EVENTS + 500])
    first = np.append(0, stop[:-1])
    event_items = np.minimum(rng.zipf(1.3, stop[-1]), CATALOGUE).astype(np.int32) - 1
    ages = [np.sort(10 ** rng.uniform(0, 15.5, size))[::-1] for size in stop - first]
    event_times, now = -np.concatenate(ages).astype(np.int64), np.zeros(5, np.int64)
    items = rng.integers(CATALOGUE, size=(item_rows, 600))

    together = codes_of(first, stop, now, event_items, event_times, items)
    assert len(np.unique(together)) > 50
    monkeypatch.setattr("neuralcf.kernels.repeats.quickest", lambda loop, steps: loop)
    for row in range(5):
        one = slice(row, row + 1)
        own_items = items[one] if item_rows > 1 else items
        alone = codes_of(first[one], stop[one], now[one], event_items, event_times, own_items)
        np.testing.assert_array_equal(alone, together[one])

    every_code = codes_of(first, stop, now, event_items, event_times, np.arange(CATALOGUE)[None])
    code_scores = np.arange(1 + AGE_BUCKETS * COUNT_BUCKETS, dtype=np.float32)
    for rows in (slice(None), slice(4, 5)):
        scores = np.ones(every_code[rows].shape, np.float32)
        add_scores(first[rows], stop[rows], now[rows], event_items, event_times, code_scores, scores)
        np.testing.assert_array_equal(scores, 1 + every_code[rows])


def test_a_worked_code():
    """Item 7 was taken 4 times, last 15 seconds ago: the buckets are 2 log2(4) and 2 log2(1 + 15)."""
    span = np.array([0]), np.array([4]), np.array([18 * 10**6])
    codes = codes_of(*span, np.full(4, 7, np.int32), np.arange(4) * 10**6, np.array([[7, 8]]))
    assert codes.tolist() == [[1 + AGE_BUCKETS * 4 + 8, 0]]
