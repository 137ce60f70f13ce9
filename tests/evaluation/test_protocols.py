"""Targets, ties, and the two protocols."""

from functools import partial

import numpy as np
import pytest
from logs import log_of

from neuralcf import NeuralCFError
from neuralcf.core.run import generator
from neuralcf.evaluation.sampled import SampledCases
from neuralcf.evaluation.targets import Targets
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.scores import same_for_all

# The user "me" has only z, which leaves a to e as candidates.
TRAIN = log_of([("me", "z"), *(("other", item) for item in "abcde")])


def targets_of(items, seen="exclude"):
    return Targets.of(TRAIN, log_of([("me", item) for item in items]), seen)


def full(targets, scores, ks):
    return targets.evaluate(partial(same_for_all, np.array(scores)), ItemFilter(TRAIN.seen), ks, 1).means


def sampled(targets, scores, ks):
    return (
        SampledCases.drawn(targets, TRAIN, 99, generator(0))
        .evaluate(partial(same_for_all, np.array(scores)), ks, 1)
        .means
    )


both_protocols = pytest.mark.parametrize("judge", [full, sampled])


@both_protocols
@pytest.mark.parametrize("target", "ace")
def test_a_target_loses_every_tie(judge, target):
    found = judge(targets_of(target), [1] * 6, [3, 5])
    assert [found[f"{name}@3"] for name in ("hr", "ndcg", "recall", "precision", "map", "mrr")] == [0] * 6
    assert (found["ndcg@5"], found["mrr@5"]) == pytest.approx((0.386853, 0.2), abs=1e-6)


@both_protocols
def test_rank_three_gains_a_half(judge):
    assert judge(targets_of("c"), [5, 4, 3, 2, 1, 9], [10])["ndcg@10"] == pytest.approx(0.5)


@both_protocols
def test_one_higher_and_two_tied_is_rank_four(judge):
    assert judge(targets_of("b"), [5, 3, 3, 3, 1, 9], [10])["mrr@10"] == 0.25


@both_protocols
def test_a_nan_never_earns_a_hit(judge):
    with pytest.raises(NeuralCFError, match="not a number"):
        judge(targets_of("a"), [np.nan, 1, 1, 1, 1, 1], [5])


@both_protocols
def test_an_unknown_target_is_a_miss(judge):
    assert judge(targets_of(["a", "ghost"]), [5, 4, 3, 2, 1, 0], [3])["recall@3"] == 0.5
    assert judge(targets_of(["ghost"]), [5, 4, 3, 2, 1, 0], [3])["hr@3"] == 0


def test_repeated_test_rows_are_one_target():
    found = full(targets_of("aa"), [5, 4, 3, 2, 1, 0], [3])
    assert (found["precision@3"], found["recall@3"]) == pytest.approx((1 / 3, 1))


@pytest.mark.parametrize(("seen", "expected"), [("exclude", "a"), ("include", "az"), ("only", "z")])
def test_seen_says_whether_a_training_pair_is_a_target(seen, expected):
    assert "".join(TRAIN.items.ids[targets_of("az", seen).items.indices]) == expected


@pytest.mark.parametrize("count", [2, 99])
def test_drawn_negatives_are_distinct_and_in_neither_part(count):
    for seed in range(10):
        for row in SampledCases.drawn(targets_of("bd"), TRAIN, count, generator(seed)).items[:, 1:]:
            drawn = TRAIN.items.ids[row[row >= 0]]
            assert len(drawn) == len(set(drawn)) == min(count, 3)
            assert set(drawn) <= set("ace")


def test_given_negatives_drop_repeats_and_the_target_itself():
    cases = SampledCases.given(targets_of("b"), TRAIN, {("me", "b"): ["a", "b", "a", "ghost", "c"]})
    assert cases.evaluate(partial(same_for_all, np.array([5, 4, 3, 9, 9, 9])), [10], 1).means["mrr@10"] == 0.5
    with pytest.raises(NeuralCFError, match="no line for user 'me' and item 'c'"):
        SampledCases.given(targets_of("c"), TRAIN, {("me", "b"): ["a"]})


def test_a_random_scorer_gets_the_expected_values():
    users = [f"u{n}" for n in range(4000)]
    train = log_of([*((user, "own") for user in users), *(("all", f"i{n}") for n in range(150))])
    cases = SampledCases.drawn(
        Targets.of(train, log_of([(user, "i7") for user in users])), train, 99, generator(0)
    )
    found = cases.evaluate(lambda _, items: generator(1).random(items.shape, np.float32), [10], 1).means
    assert (found["hr@10"], found["ndcg@10"]) == pytest.approx((0.1, 0.045436), rel=0.2)
