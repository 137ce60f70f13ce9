"""What every model in the registry must do."""

from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from logs import log_of, log_s, two_groups
from models_by_name import BUILT_IN, NEED_TIMES, abilities_of, model_class

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning

CASES = [(name, name in NEED_TIMES) for name in BUILT_IN] + [("context-ncf", True)]
"""Each model, and whether its logs have times."""
PERSONALISED = [(name, timed) for name, timed in CASES if "personalised" in abilities_of(name)]
every_model = pytest.mark.parametrize("name", BUILT_IN)
every_case = pytest.mark.parametrize(("name", "timed"), CASES)


def dated(data, timed):
    """With `timed`, the events come a second apart, in an order that says nothing."""
    return replace(data, time=np.random.default_rng(0).permutation(len(data)) * 10**6) if timed else data


def groups_for(name):
    return two_groups(60, items=30) if name == "lrml" else two_groups()


@cache
def on_s(name, timed):
    return model_class(name)().fit(dated(log_s(), timed))


@cache
def on_groups(name, timed):
    return model_class(name)().fit(dated(groups_for(name)[0], timed))


def items(table):
    return table["item"].tolist()


@pytest.mark.parametrize(("name", "timed"), PERSONALISED)
def test_default_settings_learn_planted_groups(name, timed):
    top, missing = on_groups(name, timed).recommend(k=1), groups_for(name)[1]
    assert dict(zip(top["user"], top["item"], strict=True)) == missing


@every_case
def test_seen_items_are_left_out_and_short_lists_are_not_padded(name, timed):
    model = on_s(name, timed)
    assert sorted(items(model.recommend("u1"))) == ["c", "d"]
    assert items(model.recommend("u2")) == ["d"]
    assert model.recommend("u3").empty
    assert sorted(items(model.recommend("u3", seen="include"))) == ["a", "b", "c", "d"]
    assert sorted(items(model.recommend("u1", seen="only"))) == ["a", "b"]
    assert model.recommend()["user"].value_counts().to_dict() == {"u4": 3, "u1": 2, "u2": 1}


@every_case
def test_lists_are_best_first_and_agree_with_predict(name, timed):
    table = on_s(name, timed).recommend("u4", seen="include")
    assert list(table.columns) == ["user", "item", "rank", "score", "source"]
    assert table["rank"].tolist() == [1, 2, 3, 4]
    assert table["score"].is_monotonic_decreasing
    again = on_s(name, timed).predict(table[["user", "item"]])
    np.testing.assert_allclose(again["score"], table["score"], rtol=1e-4, atol=1e-5)


@every_case
def test_filters_apply_before_the_cut(name, timed):
    model = on_s(name, timed)
    assert items(model.recommend("u1", k=1, only=["a", "d"])) == ["d"]
    assert items(model.recommend("u4", k=1, exclude=["b", "d"])) == ["c"]
    for k in (0, -1, 1.5):
        with pytest.raises(NeuralCFError, match="k must be"):
            model.recommend("u1", k=k)


@every_case
def test_an_unknown_user_gets_a_labelled_fallback(name, timed):
    with pytest.warns(NeuralCFWarning, match="zed"):
        table = on_s(name, timed).recommend(["zed", "u2"], k=2)
    assert table[["item", "source"]].to_numpy().tolist() == [
        ["a", "popular"],
        ["b", "popular"],
        ["d", "model"],
    ]


@every_case
def test_predict_leaves_unknown_ids_empty_and_keeps_the_order(name, timed):
    pairs = pd.DataFrame({"user": ["u2", "zed", "u1"], "item": ["ghost", "a", "c"]})
    with pytest.warns(NeuralCFWarning, match="2 rows"):
        table = on_s(name, timed).predict(pairs)
    assert table["score"].isna().tolist() == [True, True, False]
    assert table["user"].tolist() == ["u2", "zed", "u1"]


@every_case
def test_a_saved_model_gives_the_same_answers(name, timed, tmp_path):
    model = on_s(name, timed)
    model.save(tmp_path / "m.ncf")
    again = neuralcf.load(tmp_path / "m.ncf")
    assert type(again) is type(model)
    assert again.settings == model.settings
    pd.testing.assert_frame_equal(again.recommend(seen="include"), model.recommend(seen="include"))
    again.save(tmp_path / "again.ncf")
    assert (tmp_path / "again.ncf").read_bytes() == (tmp_path / "m.ncf").read_bytes()


@every_case
def test_a_seed_repeats_and_a_second_fit_starts_afresh(name, timed):
    model = copy(on_groups(name, timed)).fit(dated(log_s(), timed))
    assert model.settings == on_s(name, timed).settings
    pd.testing.assert_frame_equal(model.recommend(), on_s(name, timed).recommend(), check_exact=True)


@every_case
def test_dislikes_are_seen_but_not_learned(name, timed):
    ratings = {
        "u1": {"a": 5, "b": 1},
        "u2": {"a": 4, "b": 1, "c": 4},
        "u3": {"a": 4, "b": 2, "c": 5},
        "u4": {"b": 1},
    }
    rows = [(user, item, rating) for user, rated in ratings.items() for item, rating in rated.items()]
    model = model_class(name)().fit(dated(log_of(rows, ("rating",), min_rating=4), timed))
    assert model.info()["interactions"] == 5
    assert items(model.recommend("u1")) == ["c"]
    assert model.recommend("u4")[["item", "source"]].to_numpy().tolist() == [
        ["a", "popular"],
        ["c", "popular"],
    ]


@every_model
def test_an_untrained_model_and_a_misspelt_setting_are_errors(name):
    with pytest.raises(NeuralCFError, match="not been trained"):
        model_class(name)().recommend("u1")
    with pytest.raises(NeuralCFError, match="Unknown setting 'colour'"):
        model_class(name)(colour="red")


@every_model
def test_a_model_is_exported_and_described(name):
    _, class_name = BUILT_IN[name]
    assert getattr(neuralcf, class_name).name == name
    assert class_name in neuralcf.__all__
    about = neuralcf.info(name)
    assert all(setting["help"] for setting in about["settings"])
    for preset in about["presets"]:
        assert model_class(name)(preset=preset).preset == preset
