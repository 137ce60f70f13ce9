"""The NCF family's models: their variants, stages and settings."""

import numpy as np
import pytest
from logs import log_s, two_groups

from neuralcf import GMF, MF, MLP, NeuMF, NeuralCFError
from neuralcf.training.optimizers import Optimizer


def test_the_papers_network_has_the_papers_size():
    network = NeuMF.scorer_class(NeuMF(preset="paper").settings).learner("Testing").build(6040, 3706)
    assert sum(part.numel() for part in network.parameters()) == 392_601


@pytest.mark.parametrize(
    "model",
    [
        NeuMF(pretrain=True),
        NeuMF(pretrain=True, finetune_optimizer="adam"),
        NeuMF(embeddings="shared"),
        NeuMF(fusion="additive", factors=16),
        NeuMF(dropout=0.2, l2=1e-4),
        NeuMF(loss="probit", sampler="random"),
        NeuMF(loss="bpr", sampler="popular"),
        NeuMF(loss="softmax", positives="users"),
        NeuMF(optimizer="row-adam"),
        GMF(loss="squared", output_activation="sigmoid"),
        GMF(loss="squared", negative_weight=0.5),
        MLP(activation="tanh", layers="32-16-8"),
        MF(loss="softmax"),
        MF(biases=True, optimizer="sgd", learning_rate=5, weight_decay=0),
    ],
    ids=repr,
)
def test_each_variant_learns(model):
    data, missing = two_groups()
    top = model.fit(data).recommend(k=1)
    assert np.mean(top["item"] == top["user"].map(missing)) >= 0.9


def test_pre_training_runs_three_stages():
    report = NeuMF(pretrain=True, epochs=2).fit(log_s()).info()
    assert [epoch["stage"] for epoch in report["epochs"]] == ["gmf"] * 2 + ["mlp"] * 2 + ["train"] * 2


def test_settings_are_used_and_kept():
    model = GMF(factors=7, epochs=3).fit(log_s(), validation=False)
    assert model.fitted.algorithm.state()["users"].shape == (4, 7)
    assert len(model.info()["epochs"]) == 3
    assert (model.info()["settings"]["factors"], model.info()["settings"]["epochs"]) == (7, 3)


@pytest.mark.parametrize("layers", ["64-32-16", "64,32,16", " 64 - 32 - 16 ", "[64, 32, 16]", [64, 32, 16]])
def test_a_tower_can_be_spelt_in_several_ways(layers):
    assert MLP(layers=layers).settings.layers == (64, 32, 16)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (NeuMF, {"learning_rat": 0.1}, "Did you mean 'learning_rate'"),
        (NeuMF, {"factors": 0}, "factors=0"),
        (NeuMF, {"learning_rate": "nan"}, "finite"),
        (NeuMF, {"layers": "63-32"}, "must be even"),
        (NeuMF, {"layers": "64-wide"}, "layers"),
        (NeuMF, {"alpha": 0.2}, "set pretrain=true"),
        (NeuMF, {"embeddings": "shared", "pretrain": True}, "separate embeddings"),
        (NeuMF, {"embeddings": "shared", "factors": 8, "layers": "64-32"}, "16 wide"),
        (NeuMF, {"fusion": "additive", "layers": "16-8-4"}, "layers=16-8"),
        (NeuMF, {"preset": "papr"}, "Did you mean 'paper'"),
        (GMF, {"layers": "16-8"}, "Unknown setting 'layers'"),
        (GMF, {"temperature": 0.1}, "no effect"),
        (GMF, {"output_activation": "identity"}, "needs loss=squared"),
    ],
)
def test_bad_settings_are_refused_at_once(model, settings, message):
    with pytest.raises(NeuralCFError, match=message):
        model(**settings)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_fine_tuning_uses_the_optimiser_that_is_asked_for(optimizer, monkeypatch):
    rates, start = [], Optimizer.__init__

    def record(self, parameters, tables, settings, *more):
        start(self, parameters, tables, settings, *more)
        rates.append((settings.optimizer, self.table_rate, self.layer_rate))

    monkeypatch.setattr(Optimizer, "__init__", record)
    settings = {"pretrain": True, "finetune_optimizer": optimizer, "finetune_learning_rate": 0.0005}
    model = NeuMF(preset="paper", epochs=1, **settings).fit(log_s(), validation=False)
    assert rates == [("adam", 0.001, 0.001)] * 2 + [(optimizer, 0.0005, 0.0005)]
    assert ("finetune_optimizer" in model.info()["settings"]) == (optimizer == "adam")
