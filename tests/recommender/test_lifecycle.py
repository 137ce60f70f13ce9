"""A model's state changes only when a fit succeeds, and it can be refitted, copied and pickled."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import pandas as pd
import pytest
from fitted import ALL, each, fitted, log, scores
from logs import clubs, log_s, of_table, scattered

import neuralcf
from neuralcf import GCMC, GMF, ContextNCF, NeuralCFError


def test_a_refused_fit_leaves_the_model_as_it_was(tmp_path):
    model = GMF().fit(log_s())
    model.save(tmp_path / "before")
    settings = model.settings
    with pytest.raises(NeuralCFError, match="no times"):
        model.fit(of_table(scattered(20, 3000, share=0.01)), validate_by="time")
    model.save(tmp_path / "after")
    assert model.settings == settings
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_a_fit_that_diverges_leaves_the_model_as_it_was(monkeypatch):
    model = GMF(epochs=1).fit(log_s())
    before = scores(model, "u1")
    monkeypatch.setattr("neuralcf.models.ncf.fused.FusedStep.__call__", lambda *_: (float("nan"), {}))
    with pytest.raises(NeuralCFError, match="stopped being finite"):
        model.fit(clubs())
    assert scores(model, "u1").equals(before)


def test_a_loaded_model_is_fitted_afresh(tmp_path):
    wide = of_table(scattered(20, 3000, share=0.01))
    GMF(epochs=1, init="glorot").fit(log_s()).save(tmp_path / "small")
    again = neuralcf.load(tmp_path / "small")
    assert again.settings.factors == 32
    again.fit(wide, validation=False).save(tmp_path / "again")
    GMF(epochs=1, init="glorot").fit(wide, validation=False).save(tmp_path / "fresh")
    assert again.settings.factors == 128
    assert (tmp_path / "again").read_bytes() == (tmp_path / "fresh").read_bytes()


def test_a_loaded_model_of_a_timed_log_takes_one_with_no_times(tmp_path):
    ContextNCF(epochs=1).fit(log("timed"), validation=False).save(tmp_path / "m")
    assert neuralcf.load(tmp_path / "m").fit(log("plain"), validation=False).settings.trend is False


@each(ALL)
def test_a_pickled_model_gives_the_same_answers(case):
    model = fitted(case)
    scores(model, history=["x-0"])  # what it has cached since the fit must not get in the way
    again = pickle.loads(pickle.dumps(model))
    assert (type(again), again.info()) == (type(model), model.info())
    pd.testing.assert_series_equal(scores(again, "y1"), scores(model, "y1"), atol=1e-6)


def test_an_unfitted_model_pickles_with_its_settings():
    again = pickle.loads(pickle.dumps(GMF(preset="paper", factors=5)))
    assert (again.preset, again.settings) == ("paper", GMF(preset="paper", factors=5).settings)


def test_a_process_pool_can_use_a_model():
    model, ask = neuralcf.EASE().fit(log_s()), methodcaller("recommend", "u1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(ask, model).result().equals(ask(model))


@pytest.mark.parametrize("name", ["node_dropout", "message_dropout"])
@pytest.mark.parametrize(("task", "usual"), [("ratings", 0.7), ("ranking", 0.0)])
def test_gcmcs_dropout_is_the_same_for_auto_as_when_left_out(name, task, usual):
    def resolved(**given):
        return getattr(GCMC(task=task, epochs=1, **given).fit(log("rated"), validation=False).settings, name)

    assert (resolved(), resolved(**{name: "auto"}), resolved(**{name: 0})) == (usual, usual, 0)
