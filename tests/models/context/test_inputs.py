import math

import numpy as np
import pytest
from logs import crowded, liked_before, log_of

from neuralcf.data.query import Query
from neuralcf.kernels.repeats import AGE_BUCKETS, COUNT_BUCKETS
from neuralcf.models.context.inputs import recent_counts, recent_events, repeat_codes


@pytest.fixture(scope="module")
def data():
    return crowded(0)


def requests(data):
    """Each user at each instant of the log, just before it, and just after it."""
    times = np.unique(data.time[:, None] + [-1, 0, 1])
    return np.repeat(np.arange(len(data.users)), len(times)), np.tile(times, len(data.users))


def earlier(data, user, time):
    return [(then, item) for then, who, item in liked_before(data, time) if who == user]


def naive_recent(events, length):
    """(item, events ago), oldest first."""
    recent = []
    for instant in sorted({then for then, _ in events}, reverse=True):
        items = [item for then, item in events if then == instant]
        if recent and len(recent) + len(items) > length:
            break
        ago = min(len(recent) + (len(items) - 1) / 2, length)
        recent = [(item, ago) for item in items[-length:]] + recent
    return recent


def naive_code(events, item, now):
    if not (times := [then for then, taken in events if taken == item]):
        return 0
    often, lately = int(2 * math.log2(len(times))), int(2 * math.log2(1 + (now - max(times)) // 10**6))
    return 1 + AGE_BUCKETS * often + lately


@pytest.mark.parametrize("length", [1, 2, 5, 100])
def test_recent_events_match_a_loop(data, length):
    users, times = requests(data)
    likes = Query(users, times).history(data).likes
    counts = recent_counts(likes, length)
    events, ago = recent_events(likes, counts, length)
    expected = [naive_recent(earlier(data, *asked), length) for asked in zip(users, times, strict=True)]
    assert counts.tolist() == [len(recent) for recent in expected]
    assert list(zip(likes.events.item[events], ago, strict=True)) == [
        e for recent in expected for e in recent
    ]


def test_idle_time_matches_a_loop(data):
    users, times = requests(data)
    likes = Query(users, times).history(data).likes
    expected = [
        (time - events[-1][0]) / 1e6 if (events := earlier(data, user, time)) else 0
        for user, time in zip(users, times, strict=True)
    ]
    np.testing.assert_allclose(likes.idle / 1e6, expected, atol=1e-8)


@pytest.mark.parametrize("shared", [True, False])
def test_repeats_match_a_loop(data, shared):
    users, times = requests(data)
    likes = Query(users, times).history(data).likes
    items = np.random.default_rng(0).integers(len(data.items), size=(1 if shared else len(users), 9))
    codes = repeat_codes(likes, items)
    for row, (user, time) in enumerate(zip(users, times, strict=True)):
        events = earlier(data, user, time)
        assert codes[row].tolist() == [naive_code(events, item, time) for item in items[row % len(items)]]


def test_very_many_and_very_old_repeats_get_the_last_code():
    data = log_of([("u", "a", second) for second in range(500)])
    likes = Query(np.array([0]), np.array([10**17])).history(data).likes
    assert repeat_codes(likes, np.array([[0]])).item() == COUNT_BUCKETS * AGE_BUCKETS
