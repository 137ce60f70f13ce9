from types import SimpleNamespace

import numpy as np
import pytest
from logs import clubs

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning, Recommender, compare
from neuralcf.core import resources
from neuralcf.data.catalog import Catalog
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import Vocabulary
from neuralcf.experiments.comparison import run_result, runner
from neuralcf.experiments.comparison.default_models import default_models


def random_log(users, items, events, timed):
    rng = np.random.default_rng(0)
    user_ids, item_ids = (Vocabulary(np.arange(n).astype(str)) for n in (users, items))
    indices = (rng.integers(n, size=events, dtype=np.int32) for n in (users, items))
    return Interactions(
        user_ids, Catalog(item_ids), *indices, time=np.arange(events) * 10**7 if timed else None
    )


def test_the_default_models_follow_the_size_and_content_of_the_log(monkeypatch):
    monkeypatch.setattr(resources, "usable_memory", lambda: 8e9)
    chosen, _ = default_models(random_log(4_300, 3_700, 300_000, timed=True), "ranking")
    assert {"trending", "context-ncf", "ease", "neumf", "ngcf"} <= set(chosen)
    large = random_log(30_000, 41_000, 810_000, timed=False)
    chosen, left_out = default_models(large, "ranking")
    assert "graph-filter" in chosen and not set(chosen) & set(left_out)
    assert "GB" in left_out["ease"] and "no times" in left_out["context-ncf"] and "cmn" in left_out
    monkeypatch.setattr(resources, "usable_memory", lambda: 8e11)
    assert "slow on more than 25,000 items" in default_models(large, "ranking")[1]["ease"]


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a model is fitted: by `seconds[name]`, or else not at all."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now, seconds={}, failing=(), fitted=[])
    fit = Recommender.fit

    def timed_fit(model, *args, **options):
        clock.now += clock.seconds.get(model.name, 0)
        clock.fitted.append(model.name)
        if model.name in clock.failing:
            raise NeuralCFError("It cannot be done.")
        return fit(model, *args, **options)

    monkeypatch.setattr(Recommender, "fit", timed_fit)
    for module in (run_result, runner):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture(scope="module")
def data():
    return neuralcf.read(clubs())


def test_the_budget_leaves_out_the_rest_and_a_rerun_picks_the_same_models(data, clock):
    clock.seconds = {"graph-filter": 10, "itemknn": 400}
    first = compare(data)
    assert clock.fitted == ["popular", "trending", "graph-filter", "itemknn"]
    assert first.left_out["ials"] == first.left_out["ngcf"] == "the time budget of 400 s was used up"
    clock.fitted.clear()
    assert compare(data).left_out == first.left_out
    assert not clock.fitted


def test_on_a_large_log_no_model_starts_that_would_overrun_the_budget(data, clock):
    clock.seconds = {"graph-filter": 50, "itemknn": 120, "ials": 3600}
    result = compare(data)
    assert result.left_out["ials"] == "only 230 s of the time budget were left, and itemknn had taken 120 s"
    assert clock.now == 170


def test_the_blend_is_the_first_network_that_the_budget_admits(data, clock):
    clock.seconds = {"blend": 200}
    result = compare(data, settings={"epochs": 1})
    assert clock.fitted[-2:] == ["ease", "blend"] and "blend" in result.table.index
    assert "blend had taken 200 s" in result.left_out["context-ncf"]


def test_one_personalised_model_finishes_whatever_the_time(data, clock):
    clock.seconds, clock.failing = {"popular": 1000}, ["graph-filter"]
    with pytest.warns(NeuralCFWarning, match="graph-filter failed"):
        compare(data)
    assert clock.fitted == ["popular", "trending", "graph-filter", "itemknn"]


def test_a_failed_run_uses_up_time_too(data, clock):
    clock.seconds, clock.failing = {"itemknn": 500}, ["itemknn"]
    with pytest.warns(NeuralCFWarning, match="itemknn failed"):
        assert "used up" in compare(data).left_out["ials"]


def test_a_sweep_is_not_cut_short(data, clock):
    clock.seconds = {"itemknn": 300}
    compare(data, vary={"shrink": [1, 2, 3]})
    assert clock.fitted[-4:] == ["graph-filter", "itemknn", "itemknn", "itemknn"]


def test_named_models_always_run(data, clock):
    clock.seconds = {"itemknn": 3600}
    result = compare(data, ["itemknn", "ease"])
    assert clock.fitted == ["popular", "itemknn", "ease"] and not result.left_out
