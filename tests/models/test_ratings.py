"""What every model that predicts ratings must do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning
from neuralcf.models.abilities import models_with

ABLE = models_with("ratings")
every_model = pytest.mark.parametrize("name", ABLE)
QUICK = {"epochs": 15, "batch_size": 128, "learning_rate": 0.02, "weight_decay": 0.1}

pytestmark = [
    pytest.mark.usefixtures("one_cpu"),
    pytest.mark.filterwarnings("ignore:.*(unknown user|a mean rating)"),
]


def table(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"][: len(rows[0])])


def tastes():
    """Ratings of 0 for items of a user's own kind and -10 for the rest, which no bias can tell apart."""
    rows = table([(user, item, -10.0 * ((user + item) % 2)) for user in range(24) for item in range(20)])
    is_test = np.random.default_rng(0).random(len(rows)) < 0.15
    return rows[~is_test], rows[is_test]


TRAIN, TEST = tastes()


def trained(log, name="mf", **settings):
    return neuralcf.train(log, name, task="ratings", settings=QUICK | settings, validation=False)


@cache
def on_tastes(name):
    return trained(TRAIN, name)


def predicted(model, pairs):
    return model.predict(pairs)["predicted_rating"].to_numpy()


@every_model
def test_tastes_are_learned_from_ratings_of_zero_and_below(name):
    result = neuralcf.evaluate(on_tastes(name), TEST)
    assert result.metrics["rmse"] < 2.5 < 4.5 < result.baselines["biases"]["rmse"]
    assert (result.protocol, result.targets) == ("ratings", len(TEST))


@every_model
def test_a_scale_is_neither_assumed_nor_left(name):
    stars, points = (
        trained(TRAIN.assign(rating=r), name, epochs=2) for r in (TRAIN.rating, 64 * TRAIN.rating + 700)
    )
    np.testing.assert_allclose(predicted(points, TEST), 64 * predicted(stars, TEST) + 700, atol=2)


@every_model
def test_predictions_and_lists_are_clipped_to_the_scale(name, monkeypatch):
    model = on_tastes(name)
    score = model.fitted.algorithm.score
    monkeypatch.setattr(model.fitted.algorithm, "score", lambda *asked: 100 * score(*asked))
    for ratings in (predicted(model, TEST), model.recommend(k=20, seen="include")["score"]):
        assert (ratings.min(), ratings.max()) == (-10, 0)


@every_model
def test_lists_hold_the_predicted_ratings(name):
    lists = on_tastes(name).recommend(k=20, seen="include")
    np.testing.assert_allclose(predicted(on_tastes(name), lists[["user", "item"]]), lists["score"], atol=1e-4)


@every_model
def test_unknown_ids_get_what_is_known_of_the_other_side(name):
    log = table([(user, item, 3 + user + item) for user in (-1, 0, 1) for item in (-1, 0, 1)])
    model = trained(log, name, epochs=1)
    pairs = table([("zed", "ghost"), ("zed", "1"), ("zed", "-1"), ("1", "ghost"), ("-1", "ghost")])
    with pytest.warns(NeuralCFWarning, match="a mean rating for 5 rows"):
        neither, good, bad, kind, harsh = predicted(model, pairs)
    assert 2 <= bad < neither == 3 < good <= 4
    assert 2 <= harsh < 3 < kind <= 4
    assert model.recommend("zed")["item"].tolist() == ["1", "0", "-1"]


@every_model
def test_a_saved_model_predicts_the_same(name, tmp_path):
    on_tastes(name).save(tmp_path / "m.ncf")
    pairs = pd.concat([TEST, table([(99, 1, 0), (1, 99, 0)])])
    assert neuralcf.load(tmp_path / "m.ncf").predict(pairs).equals(on_tastes(name).predict(pairs))


@every_model
def test_each_rating_of_a_pair_is_an_example(name):
    """Squared error is least at the mean of 1, 1, 1 and 5."""
    rows = [(u, i, r if u == i else 6 - r) for u in "ab" for i in "ab" for r in (1, 1, 1, 5)]
    whole = {"node_dropout": 0, "message_dropout": 0} if name == "gcmc" else {}  # four nodes can spare none
    model = trained(table(rows), name, epochs=40, **whole)
    assert predicted(model, table([("a", "a"), ("a", "b")])) == pytest.approx([2, 4], abs=0.4)


def test_the_same_pair_is_rated_differently_in_two_contexts():
    log = table([(u, i, r) for u in "uv" for i in "ab" for r in (1, 5)]).assign(sky=["rain", "sun"] * 4)
    model = trained(neuralcf.read(log, context_col="sky"), "context-ncf", epochs=40)
    assert predicted(model, log) == pytest.approx(log["rating"], abs=0.9)


def test_rmse_and_mae(monkeypatch):
    test = table([("u", "a", 5), ("u", "b", 3), ("v", "c", 2)])
    model = trained(table([("u", "a", 1), ("u", "b", 5), ("v", "c", 4)]), epochs=1)
    monkeypatch.setattr(model.fitted.scorer, "score", lambda query, items: np.float32([4, 3, 4])[items])
    result = neuralcf.evaluate(model, test)
    assert result.metrics == pytest.approx({"rmse": 1.290994, "mae": 1})
    assert result.per_user.loc["u"].to_dict() == pytest.approx({"rmse": 0.5**0.5, "mae": 0.5})


def test_ratings_of_unknown_ids_count_in_the_error():
    model, test = on_tastes("mf"), table([(0, 0, 0.5), (99, 0, 0.5), (0, 99, 0.5), (1, 99, 0.5)])
    result = neuralcf.evaluate(model, test)
    assert (result.targets, result.unknown_users, result.unknown_targets) == (4, 1, 2)
    assert result.metrics["mae"] == pytest.approx(np.abs(predicted(model, test) - 0.5).mean())


def test_validation_keeps_the_lowest_error():
    log = table([(user, item, (user + item) % 2) for user in range(40) for item in range(30)])
    settings = QUICK | {"epochs": 4, "schedule": "constant"}
    info = neuralcf.train(log, "mf", task="ratings", settings=settings).info()
    errors = [epoch["validation"] for epoch in info["epochs"] if epoch["stage"] == "train"]
    assert info["validation"]["metrics"]["rmse"] == pytest.approx(min(errors))
    assert min(errors) < errors[0]
    assert list(info["validation"]["baselines"]) == ["mean", "biases"]


def test_rows_with_no_rating_are_only_seen_and_one_rating_is_a_scale():
    with pytest.warns(NeuralCFWarning, match="1 row with no rating"):
        model = trained(table([("u", "a", 4), ("u", "b", None), ("v", "c", 4)]), epochs=1)
    assert model.recommend("u")[["item", "score"]].to_numpy().tolist() == [["c", 4]]


def test_what_cannot_go_with_ratings_is_refused():
    for attempt, expected in [
        (lambda: trained(TRAIN[["user", "item"]]), "rating_col"),
        (lambda: trained(neuralcf.read(TRAIN, min_rating=0)), "min_rating"),
        (lambda: trained(TRAIN, negatives=3), "negatives would have no effect"),
        (lambda: trained(TRAIN, task="ranking"), "contradicts"),
        (lambda: neuralcf.train(TRAIN, "popular", task="ratings"), "These can: neumf"),
        (lambda: neuralcf.evaluate(on_tastes("mf"), TEST, sampled=5), "Leave out sampled"),
        (lambda: neuralcf.evaluate(on_tastes("mf"), TEST[["user", "item"]]), "rating_col"),
    ]:
        with pytest.raises(NeuralCFError, match=expected):
            attempt()
