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


def noise(rows=3000, items=150):
    """Invoices of five random items, each with a random rating."""
    random, invoice = np.random.default_rng(0), np.arange(rows) // 5
    return pd.DataFrame(
        {
            "user": random.integers(100, size=rows)[invoice],
            "item": random.integers(items, size=rows),
            "rating": random.integers(1, 6, size=rows),
            "session": invoice,
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(invoice, unit="h"),
        }
    )


@pytest.mark.parametrize("identity", ["time", "session"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ask": "basket"},
        {"ask": "next", "seen": "include"},
        {"seen": "include", "sampled": 9},
        {"seen": "only"},
    ],
)
def test_learned_rows_are_left_out_in_every_protocol(identity, options):
    log = noise()[["user", "item", identity]]
    reading = {"session_col": "session"} if identity == "session" else {}
    model = neuralcf.train(log[:2500], "popular", validation=False, **reading)
    overlapping, clean = (neuralcf.evaluate(model, log[start:], **options) for start in (2000, 2500))
    assert (overlapping.learned_rows, clean.learned_rows) == (500, 0)
    assert (overlapping.users, overlapping.targets) == (clean.users, clean.targets)
    with pytest.raises(NeuralCFError, match="every test row is already in the model"):
        neuralcf.evaluate(model, log[2000:2500], **options)


@pytest.mark.parametrize("columns", [["time"], []])
def test_learned_ratings_are_left_out(columns):
    log = noise().drop_duplicates(["user", "item"])[["user", "item", "rating", *columns]]
    model = neuralcf.train(log[:2000], "mf", settings={"task": "ratings", "epochs": 1}, validation=False)
    overlapping, clean = (neuralcf.evaluate(model, log[start:]) for start in (1500, 2000))
    assert (overlapping.learned_rows, overlapping.targets) == (500, len(log) - 2000)
    assert overlapping.metrics == pytest.approx(clean.metrics)


@pytest.mark.parametrize("items", [20, 150, 1000])
def test_with_no_times_true_repeats_are_scored_and_copies_are_not(items):
    log = noise(items=items)[["user", "item"]]
    model = neuralcf.train(log[:2500], "popular", validation=False)
    clean = neuralcf.evaluate(model, log[2500:], seen="include")
    assert (clean.learned_rows, clean.targets) == (0, len(log[2500:].drop_duplicates()))
    whole = neuralcf.evaluate(model, log, seen="include")
    assert (whole.learned_rows, whole.metrics) == (2500, pytest.approx(clean.metrics))
    with pytest.raises(NeuralCFError, match="every test row is already in the model"):
        neuralcf.evaluate(model, log[2000:2500], seen="include")


def test_with_no_times_a_partly_learned_test_log_is_refused_where_repeats_are_targets():
    log = noise()[["user", "item"]]
    model = neuralcf.train(log[:2500], "popular", validation=False)
    with pytest.raises(NeuralCFError, match=r"cannot be told from a repeat.*time_col"):
        neuralcf.evaluate(model, log[2000:], seen="include")
    assert neuralcf.evaluate(model, log[2000:]).metrics == neuralcf.evaluate(model, log[2500:]).metrics


@pytest.mark.parametrize("columns", [["time"], []])
def test_two_models_are_compared_on_rows_that_neither_has_learned(columns):
    log = noise().drop_duplicates(["user", "item"])[["user", "item", *columns]]
    older, newer = (neuralcf.train(log[:stop], "popular", validation=False) for stop in (1500, 2000))
    result = neuralcf.evaluate(older, log[1500:], against=newer)
    assert (result.learned_rows, result.metrics) == (500, neuralcf.evaluate(older, log[2000:]).metrics)


def test_a_comparison_leaves_out_given_test_rows_that_it_trains_on():
    log = noise()[["user", "item", "time"]]
    overlapping, clean = (
        neuralcf.compare(log[:2500], "popular", test=log[start:], seen="include", cache=False)
        for start in (2000, 2500)
    )
    assert overlapping.models[0]["metrics"] == clean.models[0]["metrics"]
    assert "Left out 500 test rows" in overlapping.protocol.split.description


def test_a_user_with_no_list_has_missed():
    lists = pd.DataFrame({"user": ["u0"], "item": "a", "rank": 1})
    result = neuralcf.evaluate(lists, pd.DataFrame({"user": [f"u{n}" for n in range(10)], "item": "a"}))
    assert (result.metrics["hr@10"], result.users, result.unknown_users) == (0.1, 10, 9)


def test_an_item_with_no_events_is_never_a_drawn_negative():
    log = pd.DataFrame({"user": ["u1", "u2", "u2", "u3"], "item": list("abcd")})
    table = pd.DataFrame({"item": [*(f"new{n}" for n in range(50)), *"abcd"], "shelf": ["x", "y"] * 27})
    train = neuralcf.read(log, item_features=table)
    model = neuralcf.ContextNCF(epochs=1).fit(train, validation=False, threads=1)
    assert len(model.data.items) == 54
    assert neuralcf.evaluate(model, pd.DataFrame({"user": ["u1"], "item": ["b"]}), sampled=99).negatives == 2
