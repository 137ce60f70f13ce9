import numpy as np
import pytest
from logs import crowded, liked_before, log_of

from neuralcf.data.features import trend as module
from neuralcf.data.features.trend import DAY, Trend
from neuralcf.data.histories import NO_TIME

HALF_LIVES = (0.3, 2.0, 50.0)


def naive(data, time):
    counts = np.zeros((len(data.items), len(HALF_LIVES)))
    latest = {(user, item): then for then, user, item in liked_before(data, time)}
    for (_, item), then in latest.items():
        counts[item] += [0.5 ** ((time - then) / DAY / half_life) for half_life in HALF_LIVES]
    return counts


@pytest.mark.parametrize("marks", [4, 128])
def test_a_time_gets_the_counts_of_the_latest_mark_not_after_it(marks, monkeypatch):
    monkeypatch.setattr(module, "MARKS", marks)
    for name in ("sorting", "histories"):
        monkeypatch.setattr(f"neuralcf.data.{name}.BLOCK_ROWS", 7)
    data = crowded(1)
    trend, times = Trend(data, HALF_LIVES), np.unique(data.time[:, None] + [-1, 0, 1, 10**13])
    assert len(trend.marks) == min(marks, len(np.unique(data.time)) + 1)
    expected = np.array([naive(data, max(trend.marks[trend.marks <= t], default=t)) for t in times])
    distinct, rows = trend.marks_at(times, len(times))
    np.testing.assert_allclose(trend.counts(distinct, None)[rows], expected, rtol=1e-5)
    items = np.random.default_rng(0).integers(len(data.items), size=(len(times), 5))
    wanted = np.take_along_axis(expected, items[..., None], axis=1)
    np.testing.assert_allclose(trend.of_pairs(times, items), wanted, rtol=1e-5)
    np.testing.assert_allclose(trend.only(1).of_pairs(times, items), wanted[..., 1:2], rtol=1e-5)


@pytest.mark.parametrize("time", [None, np.array([NO_TIME])])
def test_no_time_means_the_end_of_the_log(time):
    data, items = crowded(1), np.array([[5, 0, 5]])
    expected = naive(data, data.time.max() + 1)[items]
    np.testing.assert_allclose(Trend(data, HALF_LIVES).of_pairs(time, items), expected, rtol=1e-5)


def test_a_user_counts_once_and_for_half_after_a_half_life():
    data = log_of([("u", "a", 0), ("v", "b", 0), *(("v", "b", 86_400),) * 5, ("w", "b", 86_400)])
    assert Trend(data, [1]).of_pairs(None, np.array([[0, 1]])).ravel() == pytest.approx([0.5, 2])
