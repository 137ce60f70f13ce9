import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import log_of, log_s

from neuralcf import NeuralCFError
from neuralcf.training.batches import Examples
from neuralcf.training.sampling.samplers import PopularitySampler, UnconsumedSampler, UniformSampler
from neuralcf.training.settings import GradientSettings


def evenly(count):
    """One row of `count` numbers spread evenly over [0, 1)."""
    return (np.arange(count)[None] + 0.5) / count


def one(number):
    return np.array([number], dtype=np.int32)


@given(
    st.integers(2, 40).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=n - 1))
    )
)
def test_unconsumed_reaches_each_missing_item_equally(case):
    items, owned = case
    data = log_of([("a", f"{i:02}") for i in owned] + [("b", f"{i:02}") for i in range(items)])
    missing = sorted(set(range(items)) - owned)
    assert UnconsumedSampler(data).draw(one(0), one(min(owned)), evenly(len(missing))).tolist() == [missing]


def test_random_avoids_only_the_rows_positive():
    assert UniformSampler(log_s()).draw(one(2), one(1), evenly(3)).tolist() == [[0, 2, 3]]


def test_popular_follows_counts_to_the_power_three_quarters():
    counts = {"a": 1, "b": 16, "c": 81, "d": 5}
    sampler = PopularitySampler(
        log_of([(f"u{n}", item) for item, count in counts.items() for n in range(count)])
    )
    assert np.bincount(sampler.draw(one(0), one(3), evenly(3600))[0]).tolist() == [100, 800, 2700]
    assert 1 not in sampler.draw(one(0), one(1), evenly(3600))


def examples_of(data, **settings):
    return Examples(data, GradientSettings(**{"negatives": 3, "batch_size": 8} | settings))


def epoch_of(examples, seed):
    rng = np.random.default_rng(seed)
    batches = list(examples.batches(examples.epoch(rng), rng))
    return np.concatenate([b.users for b in batches]), np.concatenate([b.items for b in batches])


def test_an_epoch_visits_each_pair_once_and_skips_a_user_with_everything():
    users, items = epoch_of(examples_of(log_s()), 0)
    assert sorted(zip(users, items[:, 0], strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (3, 0)]
    assert (items[users == 1, 1:] == 3).all()


def test_negatives_are_drawn_again_each_epoch():
    examples = examples_of(log_s(), negatives=30)
    first, second = (items[users == 3] for users, items in (epoch_of(examples, 1), epoch_of(examples, 2)))
    assert not np.array_equal(first, second)


def test_drawing_by_user_evens_out_heavy_users():
    data = log_of([("heavy", f"i{n}") for n in range(999)] + [("light", "x")])
    users, items = epoch_of(examples_of(data, positives="users"), 0)
    assert 400 < (users == 1).sum() < 600
    assert data.matrix[users, items[:, 0]].all()


def test_batch_size_counts_labelled_pairs_for_a_pointwise_loss_and_positives_otherwise():
    assert examples_of(log_s()).batch_rows == 2
    assert examples_of(log_s(), loss="bpr", batch_size=5).batch_rows == 5


@pytest.mark.parametrize(("sampler", "items"), [("unconsumed", "ab"), ("random", "a"), ("popular", "a")])
def test_no_negatives_is_an_error(sampler, items):
    with pytest.raises(NeuralCFError, match="No negatives exist"):
        examples_of(log_of([(user, item) for user in "xy" for item in items]), sampler=sampler)
