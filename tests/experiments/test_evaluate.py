import json

import numpy as np
import pandas as pd
import pytest
from logs import log_of, log_s

import neuralcf
from neuralcf import NeuralCFError


@pytest.fixture(scope="module")
def model():
    return neuralcf.Popular().fit(log_s())


def test_means_are_over_known_users_with_a_target(model):
    test = log_of([("u1", "c"), ("u4", "d"), ("u3", "ghost"), ("u2", "a"), ("zed", "b")])
    result = neuralcf.evaluate(model, test, k=[3, 1])
    assert result.per_user["mrr@3"].to_dict() == pytest.approx({"u1": 1, "u3": 0, "u4": 1 / 3})
    means = [result.metrics[name] for name in ("hr@3", "ndcg@3", "mrr@3", "hr@1")]
    assert means == pytest.approx([0.666667, 0.5, 0.444444, 0.333333], abs=1e-6)
    assert result.standard_errors["hr@3"] == pytest.approx(1 / 3)
    assert (result.users, result.targets, result.unknown_targets) == (3, 3, 1)
    assert (result.skipped_pairs, result.users_without_targets) == (1, 1)
    assert (result.unknown_users, result.unknown_user_metrics["mrr@3"]) == (1, 0.5)


def test_one_user_gives_plain_json(model):
    result = neuralcf.evaluate(model, pd.DataFrame({"user": ["u2"], "item": ["d"]}))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["ndcg@10"] == 1


def test_a_dislike_is_not_a_target():
    train = pd.DataFrame({"user": ["u1", "u2", "u2"], "item": list("abc"), "rating": 5})
    model = neuralcf.train(train, "popular", min_rating=4)
    test = pd.DataFrame({"user": "u1", "item": list("bc"), "rating": [1, 4]})
    assert neuralcf.evaluate(model, test).targets == 1
    assert neuralcf.evaluate(model, test, min_rating=1).targets == 2


def test_drawn_negatives_follow_the_seed_and_are_the_same_for_the_baseline():
    train, test = neuralcf.split(neuralcf.read("demo"), by="last")
    model = neuralcf.Popular().fit(train, validation=False)
    first, again, other = (neuralcf.evaluate(model, test, sampled=20, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert first.metrics == first.baselines["popular"]
    assert first.metrics["hr@10"] > neuralcf.evaluate(model, test).metrics["hr@10"]


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ([("zed", "a")], {}, "knows none of the users.*by='last'"),
        ([("u1", "a")], {}, "already in the model"),
        ([("u1", "c")], {"seen": "only"}, "no test row repeats"),
        ([("u1", "c")], {"k": "10"}, "not '10'"),
        ([("u1", "c")], {"k": np.array([5, 0])}, "at least 1"),
        ([("u1", "c")], {"sampled": True}, "whole number"),
    ],
)
def test_refusals(model, rows, options, expected):
    with pytest.raises(NeuralCFError, match=expected):
        neuralcf.evaluate(model, log_of(rows), **options)


def test_popular_scores_as_published_with_the_authors_negatives(real_data, monkeypatch):
    monkeypatch.setenv("NEURALCF_DATA", str(real_data))
    model = neuralcf.train("ml-1m-ncf", "popular", validation=False)
    result = neuralcf.evaluate(model, "ml-1m-ncf", sampled="ml-1m-ncf")
    assert (result.protocol, result.users, result.negatives) == ("sampled", 6040, 99)
    assert result.metrics["hr@10"] == pytest.approx(0.453, abs=0.003)
