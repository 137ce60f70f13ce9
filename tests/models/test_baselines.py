"""What the baselines do with awkward logs, little memory, edited files, idle settings and Ctrl-C."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from logs import all_scores, of_table, scattered
from models_by_name import model_class

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.core import resources
from neuralcf.recommender.recommender import Interrupted
from neuralcf.recommender.storage import file
from neuralcf.training.progress import Bar

ONE_STEP = {"factors": 4, "epochs": 1, "batch_size": 1000}
QUICK = {
    **{name: {} for name in ("ease", "itemknn", "itemrank", "graph-filter")},
    **{name: {"factors": 4, "epochs": 2} for name in ("ials", "eals")},
    **dict.fromkeys(("bpr", "fism", "svdpp", "lrml", "gcmc", "pinsage", "spectralcf", "hoprec"), ONE_STEP),
    **dict.fromkeys(("convncf", "cmn"), ONE_STEP | {"pretrain": False}),
}
every_baseline = pytest.mark.parametrize("name", QUICK)

R = scattered(9, 8)
WEIGHTS = R * np.random.default_rng(0).uniform(0.5, 30, R.shape)


def holed(table):
    """The events of the last user and the last item weigh nothing, so neither has a positive."""
    data = of_table(table)
    data.weight[(data.user == 8) | (data.item == 7)] = 0
    return data


@cache
def weighted(name):
    return model_class(name)(**QUICK[name]).fit(holed(WEIGHTS))


@every_baseline
def test_a_user_or_an_item_with_no_positive_gets_finite_scores(name):
    lists = weighted(name).recommend(seen="include", k=8)
    assert len(lists) == R.size
    assert np.isfinite(lists["score"]).all()
    assert set(lists.query("source == 'popular'")["user"]) == {"0008"}


@every_baseline
def test_weights_are_used(name):
    even = model_class(name)(**weighted(name).settings.model_dump(include=set(QUICK[name])))
    assert not np.allclose(
        all_scores(even.fit(holed(1.0 * R))), all_scores(weighted(name)), rtol=1e-4, atol=0
    )


def refused(path, stored, state):
    file.write(path, replace(stored, states=stored.states | {"model": state}))
    with pytest.raises(NeuralCFError, match="not a valid model"):
        neuralcf.load(path)


def opened(model, path):
    model.save(path)
    stored = file.read(path)
    return stored, stored.states["model"]


@cache
def rating_gcmc():
    return neuralcf.GCMC(task="ratings", hidden=6, **ONE_STEP).fit(of_table(WEIGHTS.round(-1), "rating"))


@pytest.mark.parametrize("name", [*QUICK, "ratings"])
def test_a_file_with_a_table_missing_short_or_of_another_type_is_refused(name, tmp_path):
    stored, state = opened(rating_gcmc() if name == "ratings" else weighted(name), tmp_path / "m")
    for key, array in state.items():
        refused(tmp_path / "m", stored, state | {key: array[:-1]})
    key = min(state)
    refused(tmp_path / "m", stored, state | {key: state[key].astype(np.float64)})
    refused(tmp_path / "m", stored, {other: state[other] for other in state if other != key})


@pytest.mark.parametrize(
    ("key", "place", "value"),
    [("columns", 0, 8), ("columns", 0, -1), ("starts", 0, -1), ("starts", 1, 10**6), ("starts", -1, 2**32)],
)
def test_a_sparse_table_that_points_outside_itself_is_refused(key, place, value, tmp_path):
    stored, state = opened(weighted("itemknn"), tmp_path / "m")
    if (key, value) == ("columns", -1):  # Only the type of a large catalogue's columns has a sign.
        state["weights.columns"] = state["weights.columns"].astype(np.int32)
    state[f"weights.{key}"][place] = value
    refused(tmp_path / "m", stored, state)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ials", {"factors": 10**12}),
        ("graph-filter", {"factors": 10**12}),
        ("graph-filter", {"ideal_weight": None}),
        ("graph-filter", {"order": 10**9}),
        ("itemrank", {"damping": 1 - 1e-12}),
        ("convncf", {"channels": 10**6}),
        ("cmn", {"hops": 10**9}),
        ("lrml", {"memories": 10**12}),
    ],
    ids=str,
)
def test_a_file_whose_settings_were_edited_is_refused(name, settings, tmp_path):
    stored, state = opened(weighted(name), tmp_path / "m")
    stored.header.members["model"].settings |= settings
    refused(tmp_path / "m", stored, state)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("ease", {}, r"ease on 20,000 items needs about 3\.2 GB.*0\.1 GB is free.*model='graph-filter'"),
        ("itemrank", {"preset": "paper"}, r"20,000 items needs about 6\.4 GB.*fewer neighbours"),
        ("itemknn", {"neighbours": 5000}, r"20,000 items needs about 3\.2 GB.*Lower neighbours"),
        ("ials", {"factors": 5000}, r"about 1\.5 GB.*Lower factors"),
        ("eals", {"factors": 5000}, r"about 1\.5 GB.*Lower factors"),
        ("fism", {"factors": 5000}, r"about \d\.\d GB.*Lower factors"),
    ],
    ids=lambda value: value if value in list(QUICK) else "",
)
def test_a_model_too_large_is_refused_with_the_figure_and_a_way_out(name, settings, expected, monkeypatch):
    monkeypatch.setattr(resources, "usable_memory", lambda: 10**8)
    with pytest.raises(NeuralCFError, match=expected):
        model_class(name)(**settings).fit(of_table(scattered(2, 20_000, share=0)), validation=False)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bpr", {"init": "normal"}),
        ("hoprec", {"layer_learning_rate": 0.1}),
        ("fism", {"layer_learning_rate": 0.1}),
        ("graph-filter", {"order": 3, "form": "gf-cf"}),
        ("graph-filter", {"factors": 3, "ideal_weight": 0}),
        ("gcmc", {"hidden": 7}),
        ("gcmc", {"depth": 2, "task": "ratings"}),
        ("pinsage", {"walks": 7, "neighbours": 0}),
        ("lrml", {"temperature": 0.5}),
    ],
    ids=str,
)
def test_a_setting_that_would_do_nothing_is_refused(name, settings):
    with pytest.raises(NeuralCFError, match=f"{next(iter(settings))} would have no effect"):
        model_class(name)(**settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("eals", "fism", "svdpp", "cmn", "pinsage", "hoprec")),
        ("convncf", {"pretrain": True}),
        ("cmn", {"pretrain": True}),
        ("gcmc", {"task": "ratings"}),
    ],
    ids=str,
)
def test_an_interrupted_model_answers_as_its_file_does(name, settings, monkeypatch, tmp_path):
    def interrupt(self, record):
        raise KeyboardInterrupt

    table = scattered(120, 30) * np.random.default_rng(0).integers(1, 4, (120, 30)).astype(float)
    monkeypatch.setattr(Bar, "finished", interrupt)
    with pytest.raises(Interrupted) as stop:
        model_class(name)(**QUICK[name] | settings).fit(of_table(table, "rating"), validate_by="random")
    model = stop.value.model
    model.save(tmp_path / "m")
    assert model.info()["interactions"] == np.count_nonzero(table)
    assert settings.get("pretrain") or model.info()["epochs"][0]["validation"] is not None
    np.testing.assert_array_equal(all_scores(neuralcf.load(tmp_path / "m")), all_scores(model))


def test_a_rating_of_no_weight_is_no_edge_of_gcmc():
    data = replace(holed(WEIGHTS), rating=np.arange(R.sum(), dtype=np.float32) % 3)
    model = neuralcf.GCMC(task="ratings", **ONE_STEP).fit(data)
    assert len(model.fitted.algorithm.network.module.edges.weights) == 2 * R[:8, :7].sum()
