"""A row's history is the same whether its events were logged or are new."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from logs import crowded, liked_before, log_of

import neuralcf
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import NO_TIME
from neuralcf.data.new_events import NewEvents, type_index
from neuralcf.data.query import Query

TYPES = ["view", "cart", "remove_from_cart", "purchase", "purchase", "return", "dislike"]


def shop(form, seed):
    """Few users, items and instants, so that many events undo or overrule others."""
    rng, rows = np.random.default_rng(seed), 300
    table = pd.DataFrame(
        {
            "user": rng.integers(6, size=rows),
            "item": rng.integers(12, size=rows),
            "time": 1_700_000_000 + 3600 * rng.integers(30, size=rows),
        }
    )
    more = {
        "plain": {},
        "typed": {"event": rng.choice(TYPES, rows)},
        "rated": {"rating": rng.integers(1, 6, rows)},
        "quantities": {"quantity": rng.choice([1, 1, 2, 3, 5, -1, -2], rows)},
    }
    return neuralcf.read(table.assign(**more[form]), threads=1)


def rows_of(history):
    events = history.events
    columns = events.time, events.item, events.kind, events.grade
    return [
        sorted(zip(*(column[first:stop].tolist() for column in columns), strict=True))
        for first, stop in zip(history.first, history.stop, strict=True)
    ]


@pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["plain", "typed", "rated", "quantities"])
def test_logged_and_new_events_give_one_history(form, seed):
    data = shop(form, seed)
    is_new = np.random.default_rng(seed).random(len(data)) < 0.5
    moved, users = np.flatnonzero(is_new), np.arange(len(data.users))
    moved = moved[np.argsort(data.user[moved], kind="stable")]
    starts = np.searchsorted(data.user[moved], np.arange(len(users) + 1))
    learned = data.take(~is_new)
    whole = Query(users).history(data)
    merged = Query(users, new_events=NewEvents.of_log(data, moved, starts, learned)).history(learned)
    assert rows_of(merged) == rows_of(whole)
    assert rows_of(merged.likes) == rows_of(whole.likes)
    np.testing.assert_array_equal(merged.likes.matrix().toarray(), data.matrix.toarray())


def test_a_history_has_the_likes_strictly_before_its_time():
    data = crowded(0)
    times = np.unique(data.time[:, None] + [-1, 0, 1])
    users, times = np.repeat(np.arange(-1, len(data.users)), len(times)), np.tile(times, len(data.users) + 1)
    found = rows_of(Query(users, times).history(data).likes)
    for row, user, time in zip(found, users, times, strict=True):
        expected = [(then, item) for then, who, item in liked_before(data, time) if who == user]
        assert [event[:2] for event in row] == expected


def test_copies_of_an_event_count_once_with_their_mean_rating():
    rows = [("u", "b", 2, 1), ("u", "a", 1, 7), ("u", "b", 2, 2), ("u", "b", 3, 9)]
    likes = log_of(rows, ("time", "rating"), all_likes=True).likes_by_user
    assert (likes.item.tolist(), likes.rating.tolist()) == ([0, 1, 1], [7, 1.5, 9])


def test_events_with_no_time_come_last_in_their_order_and_before_the_request():
    data = log_of([("u", "a", 0), ("u", "b", 100), ("v", "c", 1000)])
    new = NewEvents(np.array([0, 3]), np.int32([2, 0, 1]), {"time": np.array([NO_TIME, NO_TIME, 50 * 10**6])})
    history = Query(np.array([0]), new_events=new).history(data)
    assert history.events.item.tolist() == [0, 1, 1, 2, 0]
    assert history.idle[0] == pytest.approx(100e6, abs=10)


def test_a_new_event_at_or_after_the_time_of_asking_is_left_out():
    data = log_of([("u", "a", 0), ("u", "b", 100)])
    new = NewEvents(np.array([0, 2]), np.int32([0, 1]), {"time": np.array([199, 200]) * 10**6})
    history = Query(np.array([-1]), np.array([200 * 10**6]), new_events=new).history(data)
    assert history.events.item.tolist() == [0]


def test_a_new_dislike_overrules_a_logged_like_in_a_log_with_no_types():
    data = log_of([("u", "a", 0), ("u", "b", 100)])
    dislike = {"event": np.int8([type_index(data.schema, "thumbs down")])}
    query = Query(np.array([0]), new_events=replace(NewEvents.of([np.array([0])]), details=dislike))
    assert query.history(data).events.kind.tolist() == [Kind.VOID, Kind.POSITIVE, Kind.NEGATIVE]


@pytest.mark.parametrize(
    "rows",
    [slice(None), slice(1, 3), slice(0, 0), np.array([3, 0, 0, 1]), np.array([True, False, False, True])],
    ids=str,
)
def test_indexing_new_events_keeps_each_rows_sequence(rows):
    sequences = [[3, 1, 3, 0], [], [2], [1, 1]]
    chosen = NewEvents.of([np.array(items, int) for items in sequences])[rows]
    found = [chosen.items[chosen.starts[row] : chosen.starts[row + 1]].tolist() for row in range(len(chosen))]
    assert found == [sequences[number] for number in np.arange(4)[rows]]
