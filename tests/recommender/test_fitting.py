"""Validation, early stopping, the finishing passes, and what can go wrong in training."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from logs import log_of, log_s

import neuralcf
from neuralcf import GMF, NeuMF, NeuralCFError
from neuralcf.recommender.recommender import Interrupted
from neuralcf.training.optimizers import Optimizer
from neuralcf.training.trainer import Trainer


@pytest.fixture(scope="module")
def demo():
    return neuralcf.read("demo")


def stage(model, name):
    return [epoch for epoch in model.info()["epochs"] if epoch["stage"] == name]


def test_training_stops_early_and_reports_the_best_epoch(demo):
    model = GMF(epochs=200, patience=2, weight_decay=0, learning_rate=0.02, schedule="constant").fit(demo)
    report, epochs = model.info()["validation"], stage(model, "train")
    assert len(epochs) == report["best_epoch"] + 2 < 200
    assert report["metrics"]["ndcg@10"] == pytest.approx(max(epoch["validation"] for epoch in epochs))
    assert report["metrics"]["ndcg@10"] > report["baselines"]["popular"]["ndcg@10"]


def test_ids_seen_only_in_validation_are_learned():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{u}", f"{'xy'[u % 2]}{i}", rng.integers(1000))
        for u in range(300)
        for i in rng.permutation(20)[:8]
    ]
    rows += [("late", f"y{i}", 2000) for i in range(6)] + [(f"u{u}", "y-new", 2000) for u in range(1, 120, 2)]
    model = NeuMF().fit(log_of(rows))
    assert stage(model, "finish")
    late = model.recommend("late", k=5)
    assert set(late["source"]) == {"model"}
    assert late["item"].str.startswith("y").all()
    scores = model.recommend([f"u{u}" for u in range(120, 300)], only=["y-new"])["score"].to_numpy()
    assert scores[1::2].mean() > scores[::2].max()


def test_without_validation_exactly_the_epochs_run(demo):
    report = GMF(epochs=3).fit(demo, validation=False).info()
    assert (len(report["epochs"]), report["validation"]) == (3, None)


def test_too_few_rows_skip_validation_and_say_so(caplog):
    with caplog.at_level("INFO", "neuralcf"):
        assert GMF(epochs=1).fit(log_s()).info()["validation"] is None
    assert "No validation" in caplog.text


def test_validation_rows_inform_nothing_but_the_score(monkeypatch):
    """Logs that differ only in their held-out rows give the same weights, before the finishing passes."""
    monkeypatch.setattr(GMF.scorer_class, "refit", lambda *arguments: None)
    models = []
    for last in (3, 4):
        rows = [
            (f"u{n}", f"i{(n + step) % 6}", time)
            for n in range(120)
            for time, step in enumerate((0, 1, 2, last))
        ]
        models.append(GMF(epochs=1).fit(log_of(rows), validate_by="last"))
    assert models[0].info()["validation"]["rows"] == 120
    np.testing.assert_equal(models[0].fitted.algorithm.state(), models[1].fitted.algorithm.state())


def test_row_weights_change_the_order():
    def first(heavy):
        rows = [(f"u{n}", item, 1) for n in range(90) for item in ("all", f"c{n % 7}")]
        rows += [(f"u{n}", item, 50 if item == heavy else 1) for n in range(60) for item in "ab"[n % 2]]
        neither = [f"u{n}" for n in range(60, 90)]
        return GMF().fit(log_of(rows, ("weight",))).recommend(neither, only=["a", "b"], k=1)["item"].mode()[0]

    assert (first("a"), first("b")) == ("a", "b")


@pytest.mark.parametrize("rate", ["learning_rate", "layer_learning_rate", "finetune_learning_rate"])
def test_a_loss_that_is_not_finite_names_the_likely_cause(rate):
    model = NeuMF(loss="squared", optimizer="sgd", pretrain=rate == "finetune_learning_rate", **{rate: 1e9})
    with pytest.raises(NeuralCFError, match=rf"too high a {rate} \(1e\+09\)"):
        model.fit(log_s())


@pytest.mark.parametrize("settings", [{"factors": 10**11}, {"layers": "2000000-2000000"}])
def test_a_model_too_large_is_refused_before_it_is_allocated(settings):
    with pytest.raises(NeuralCFError, match="GB of memory"):
        NeuMF(**settings).fit(log_s())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_an_absent_gpu_is_an_error():
    with pytest.raises(NeuralCFError, match="no CUDA GPU"):
        NeuMF().fit(log_s(), device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_from_a_gpu_loads_anywhere(tmp_path):
    model = NeuMF().fit(log_s(), device="cuda")
    model.save(tmp_path / "m.ncf")
    np.testing.assert_allclose(
        neuralcf.load(tmp_path / "m.ncf").recommend()["score"], model.recommend()["score"], atol=1e-4
    )


@pytest.mark.parametrize("settings", [{}, {"pretrain": True}])
def test_an_interrupt_leaves_a_whole_model(demo, monkeypatch, tmp_path, settings):
    epoch = Trainer.train_epoch

    def interrupted(self, *arguments):
        record = epoch(self, *arguments)
        if len(self.run.epochs) == 2:
            raise KeyboardInterrupt
        return record

    monkeypatch.setattr(Trainer, "train_epoch", interrupted)
    with pytest.raises(Interrupted) as caught:
        NeuMF(**settings).fit(demo)
    caught.value.model.save(tmp_path / "m.ncf")
    again = neuralcf.load(tmp_path / "m.ncf")
    assert again.info()["interrupted"]
    assert len(again.recommend("u1")) == 10


def test_the_rate_falls_linearly(monkeypatch):
    paces = []
    monkeypatch.setattr(Optimizer, "step", lambda self, gradients, pace: paces.append(pace))
    GMF(epochs=2, loss="bpr", batch_size=3).fit(log_s())
    assert paces == [1, 0.75, 0.5, 0.25]


def test_a_seed_gives_the_same_file_in_any_process(tmp_path):
    script = "import neuralcf, sys; model = neuralcf.NeuMF(epochs=2, dropout=0.1)\n"
    script += "model.fit('demo', seed=1, threads=2).save(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a"], env=os.environ | {"PYTHONHASHSEED": "7"}, check=True
    )
    state = torch.get_rng_state()
    for name, seed in (("b", 1), ("c", 2)):
        NeuMF(epochs=2, dropout=0.1).fit("demo", seed=seed, threads=2).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()
    assert torch.equal(state, torch.get_rng_state())


def test_memory_does_not_follow_users_times_items():
    data = log_of([(f"u{n}", f"i{(n + 4000 * j) % 20_000}") for n in range(40_000) for j in range(2)])
    GMF(epochs=1).fit(log_s()).recommend()  # compiling is not what is measured
    tracemalloc.start()
    lists = GMF(factors=4, epochs=1).fit(data).recommend(data.users.ids[:5000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 50_000
    assert peak < 100e6  # a byte for each pair would be 800 MB
