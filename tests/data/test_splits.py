import logging
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import log_of, log_s

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.splits import METHODS, held_out, split, split_mask

events = st.lists(
    st.tuples(st.sampled_from("uvwx"), st.sampled_from("abcdefg"), st.integers(-3, 8)),
    min_size=1,
    max_size=40,
)
sizes = st.floats(0.001, 0.999)
seeds = st.integers(0, 1000)


def pairs(data):
    return list(zip(data.users.ids[data.user], data.items.ids[data.item], strict=True))


def grid(users, items):
    return log_of([(f"u{user:04}", f"i{item:04}") for user in range(users) for item in range(items)])


@given(events, sizes)
def test_time_takes_the_nearest_cut_between_instants(rows, size):
    time = np.array([row[2] for row in rows])
    test = held_out(log_of(rows), "time", size)
    counts = [(time >= instant).sum() for instant in np.unique(time)[1:]]
    if not counts:
        assert not test.any()
        return
    assert time[~test].max() < time[test].min()
    assert abs(test.sum() - size * len(rows)) == min(abs(count - size * len(rows)) for count in counts)


@given(events)
def test_last_takes_each_users_last_instant_unless_it_is_the_only_one(rows):
    times = {user: {row[2] for row in rows if row[0] == user} for user, _, _ in rows}
    expected = [time == max(times[user]) and len(times[user]) > 1 for user, _, time in rows]
    assert held_out(log_of(rows), "last").tolist() == expected


@given(events)
def test_last_without_times_takes_the_pair_of_each_users_last_row(rows):
    rows = [row[:2] for row in rows]
    last, distinct = dict(rows), Counter(user for user, _ in set(rows))
    expected = [item == last[user] and distinct[user] > 1 for user, item in rows]
    assert held_out(log_of(rows), "last").tolist() == expected


@given(events, sizes, seeds)
def test_random_takes_whole_pairs_and_each_users_share(rows, size, seed):
    data = log_of(rows)
    mask = held_out(data, "random", size, seed)
    train, test = set(pairs(data.take(~mask))), set(pairs(data.take(mask)))
    assert not train & test
    taken = Counter(user for user, _ in test)
    for user, count in Counter(user for user, _ in train | test).items():
        assert taken[user] < count
        assert abs(taken[user] - size * count) < 1


@given(events, st.sampled_from(METHODS), sizes, seeds)
def test_the_order_of_rows_does_not_matter(rows, by, size, seed):
    order = np.random.default_rng(seed).permutation(len(rows))
    shuffled = log_of([rows[n] for n in order])
    assert np.array_equal(held_out(shuffled, by, size, seed), held_out(log_of(rows), by, size, seed)[order])


@given(events, st.sampled_from(METHODS), st.sampled_from("uvx"))
def test_users_without_events_are_harmless(rows, by, absent):
    data = log_of([*rows, (absent, "a", 0)])
    data = data.take(data.users.ids[data.user] != absent)
    mask = held_out(data, by, 0.5)
    assert mask.shape == (len(data),)
    assert len(data) == 0 or not mask.all()


def test_random_gives_light_users_and_every_item_a_fair_chance():
    data = grid(3000, 4)
    test = held_out(data, "random", 0.1, seed=1)
    assert np.bincount(data.item[test]) == pytest.approx([300] * 4, abs=60)
    assert not np.array_equal(test, held_out(data, "random", 0.1, seed=2))


def test_parts_know_only_their_own_ids():
    train, test = split(log_of([("u", "a", 1), ("u", "b", 2), ("v", "c", 3)]), test_size=0.3)
    assert (list(train.users.ids), list(train.items.ids)) == (["u"], ["a", "b"])
    assert pairs(test) == [("v", "c")]
    assert test.shape == (1, 1)


def test_a_repeat_after_the_cut_leaves_its_past_in_training():
    data = log_of([("u", item, time) for time, item in enumerate("abca")])
    train, test = split(data, "time", 0.5)
    assert (pairs(train), pairs(test)) == ([("u", "a"), ("u", "b")], [("u", "c"), ("u", "a")])


def test_a_user_too_small_to_split_stays_in_training_and_is_counted(caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        train, test = split(log_s(), "LAST")
    assert pairs(test) == [("u1", "b"), ("u2", "c"), ("u3", "d")]
    assert len(train) == 7
    assert ("u4", "a") in pairs(train)
    assert "last row in the file" in caplog.text
    assert "1 user:" in caplog.text


def test_the_default_without_times_is_random():
    data = grid(5, 10)
    assert np.array_equal(split_mask(data, seed=3), held_out(data, "random", seed=3))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (log_s(), {"by": "time"}, "no times.*time_col"),
        (log_s(), {"by": "randm"}, "Did you mean 'random'"),
        (log_s(), {"by": 3}, "time, last, random"),
        (log_s(), {"seed": -1}, "seed"),
        (log_s(), {"test_size": 1e-9}, "Raise test_size"),
        *[(log_s(), {"test_size": size}, "above 0 and below 1") for size in (0, 1, 20, np.nan, "0.1", None)],
        (log_s().take(np.zeros(10, dtype=bool)), {}, "has no rows"),
        (log_s().to_frame(), {}, "neuralcf.read"),
        (log_of([("u", "a", 1), ("u", "b", 1)]), {}, "same time"),
        (log_of([("u", "a", 1), ("v", "b", 2)]), {"by": "last"}, "two different times"),
        (log_of([("u", "a"), ("u", "a"), ("v", "b")]), {"by": "last"}, "two different items"),
        (log_of([("u", "a"), ("u", "a"), ("v", "b")]), {"by": "random"}, "two different items"),
    ],
)
def test_an_impossible_split_names_its_cause(data, options, message):
    with pytest.raises(NeuralCFError, match=message):
        split(data, **options)
