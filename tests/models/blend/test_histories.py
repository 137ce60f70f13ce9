"""Weighted histories and the statistics of repeats, worked by hand."""

from math import log

import numpy as np
import pandas as pd
import pytest
from logs import log_of

import neuralcf
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.kernels.plain import compiled
from neuralcf.models.blend.signals.base import BlendLog
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.pipeline import weighted_histories
from neuralcf.pipeline.constants import HISTORY_HALF_LIVES as HALF_LIVES
from neuralcf.pipeline.weighted_histories import HistoryWeigher

A, B, C, D = range(4)
ROWS = [("u", "a", 0), ("u", "b", 10), ("u", "c", 10), ("u", "a", 20), ("u", "a", 20), ("v", "d", 25)]
"""u takes a, then b with c, and then a again, in a row that is there twice. The usual gap is 10 seconds."""
NEVER = np.inf


def read(users, seconds=None, fresh=None, data=None, **fields):
    time = None if seconds is None else np.array(seconds) * 10**6
    events = fresh and NewEvents.of([np.array(items, int) for items in fresh])
    return HistoryWeigher(data or log_of(ROWS))(Query(np.array(users), time, new_events=events, **fields))


def assert_weights(found, *instants_ago):
    """For each row, `instants_ago` has when each of the four items was last taken."""
    expected = [
        [0 if ago == NEVER else 0.5 ** (ago / half_life) for ago in row]
        for half_life in HALF_LIVES.values()
        for row in instants_ago
    ]
    np.testing.assert_allclose(found.matrix.toarray(), expected, atol=0.02)


def repeats_of(found, item):
    (cell,) = np.flatnonzero(found.seen_items == item)
    signal = Repeats(BlendLog(log_of(ROWS), ()))
    names = (name.removeprefix("repeat ") for name in signal.features)
    return dict(zip(names, signal.of_seen(found)[:, cell], strict=True))


def test_an_item_weighs_by_the_instants_since_it_was_last_taken():
    found = read([0, 1])
    assert_weights(found, [0, 1, 1, NEVER], [NEVER, NEVER, NEVER, 0])
    assert found.lengths.tolist() == [3, 1]
    assert (found.seen_rows.tolist(), found.seen_items.tolist()) == ([0, 0, 0, 1], [A, B, C, D])


def test_only_events_strictly_before_the_request_count():
    found = read([0, 0, 0], [20, 10, 0])
    assert_weights(found, [1, 0, 0, NEVER], [0, NEVER, NEVER, NEVER], [NEVER] * 4)
    assert found.idle == pytest.approx([log(2), log(2), 0])


def test_the_statistics_of_repeats():
    found = read([0], [50])
    again, once = repeats_of(found, A), repeats_of(found, B)
    assert again == pytest.approx(
        {
            "seen": 1,
            "count": log(2),
            "share": log(2 / (3 + 1)),
            "recent count": log(1 + 0.5 ** (2 / HALF_LIVES["recent"]) + 0.1),
            "last count": log(1 + 0.5 ** (2 / HALF_LIVES["last"]) + 0.1),
            "slow count": log(1 + 0.5 ** (2 / 24) + 0.1),
            "instants ago": 0,
            "time ago": log(1 + 3),
        }
    )
    assert [once[name] for name in ("count", "instants ago", "time ago")] == pytest.approx(
        [0, log(2), log(5)]
    )


def test_fresh_events_follow_the_log_each_at_an_instant_of_its_own():
    found = read([0, -1, 0], [50] * 3, fresh=[[D, B], [C, A], []])
    assert_weights(found, [2, 0, 3, 1], [0, NEVER, 1, NEVER], [0, 1, 1, NEVER])
    assert found.idle == pytest.approx([0, 0, log(1 + 3)])


def test_a_target_is_left_out_and_a_cold_user_has_nothing():
    assert_weights(read([0, -1], target=np.array([A, A])), [NEVER, 0, 0, NEVER], [NEVER] * 4)
    assert read([-1]).lengths.tolist() == [0]


def test_a_dislike_is_no_part_of_a_history():
    rows = [("u", "a", 0, 5), ("u", "b", 1, 1), ("u", "c", 2, 4), ("v", "d", 3, 1)]
    found = read([0, 1], data=log_of(rows, ("time", "rating"), min_rating=3))
    assert_weights(found, [1, NEVER, 0, NEVER], [NEVER] * 4)


def test_a_long_history_is_weighed_by_its_latest_items_and_all_are_seen(monkeypatch):
    monkeypatch.setattr("neuralcf.kernels.histories.MOST_ITEMS", 2)
    monkeypatch.setattr(weighted_histories, "quickest", lambda loop, steps: loop)
    found = read([-1, 1], fresh=[[A, D, B, C], []])
    assert_weights(found, [NEVER, 1, 0, NEVER], [NEVER, NEVER, NEVER, 0])
    assert found.lengths.tolist() == [4, 1]


def test_histories_are_weighed_alike_with_and_without_numba(monkeypatch):
    rng = np.random.default_rng(0)
    sizes = {"user": 2, "item": 900, "time": 300, "rating": 5}
    rows = pd.DataFrame({name: 1 + rng.integers(size, size=1500) for name, size in sizes.items()})
    data = neuralcf.read(rows.assign(time=1_700_000_000 + 60 * rows["time"])).with_neutral
    weigher, query = (
        weighted_histories.HistoryWeigher(data, weighted_histories.weighed_grades(data)),
        Query(np.array([0, -1, 1])),
    )
    assert weigher.grades
    results = []
    for choose in (compiled, lambda loop: loop):
        monkeypatch.setattr(weighted_histories, "quickest", lambda loop, steps, choose=choose: choose(loop))
        found = weigher(query)
        results.append([*found.arrays, found.seen_items, found.repeats, found.idle])
    for one, other in zip(*results, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5)
    assert found.lengths[0] > 200 and found.matrix[[0]].count_nonzero() == 200


def test_with_no_times_a_history_is_a_set():
    found = read([0, -1], fresh=[[], [D, B, D]], data=log_of([row[:2] for row in ROWS]))
    assert found.matrix.toarray().tolist() == [[1, 1, 1, 0], [0, 1, 0, 1]]
    assert found.lengths.tolist() == [3, 2]
