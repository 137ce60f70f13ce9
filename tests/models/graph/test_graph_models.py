import numpy as np
import pandas as pd
import pytest
from logs import log_of, log_s, two_groups

import neuralcf
from neuralcf import MF, MLP, NGCF, LightGCN, NeuMF, NeuralCFError
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.nn.sparse import SparseAdjacency
from neuralcf.recommender.storage import file

pytestmark = pytest.mark.usefixtures("one_cpu")

VARIANTS = [
    {"equations": "code"},
    {"preset": "paper", "learning_rate": 0.01, "epochs": 60},
    {"layer_type": "svdpp", "depth": 1},
    {"layer_type": "gcmc"},
    {"layer_type": "pinsage", "depth": 2},
    {"combine": "concat"},
    {"combine": "weighted"},
    {"combine": "max"},
    {"combine": "lstm"},
    {"widths": "32-8"},
    {"depth": 0},
    {"pretrain": True},
    {"message_dropout": 0.2, "node_dropout": 0.2, "edge_dropout": 0.2},
    {"loss": "log"},
    {"loss": "bsl", "rho": 1.1},
    {"sampler": "in-batch", "logq": True},
    {"sampler": "unconsumed"},
    {"loss": "bpr", "sampler": "hard", "candidates": 2},
    {"loss": "bpr", "sampler": "mixgcf", "candidates": 2},
    {"loss": "bpr", "sampler": "dens", "candidates": 2},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_each_variant_learns_planted_groups_and_is_saved_whole(settings, tmp_path):
    data, missing = two_groups()
    model = NGCF(**{"epochs": 8} | settings).fit(data)
    top = model.recommend(k=1)
    assert dict(zip(top["user"], top["item"], strict=True)) == missing
    model.save(tmp_path / "m.ncf")
    pd.testing.assert_frame_equal(neuralcf.load(tmp_path / "m.ncf").recommend(k=1), top)


AWKWARD = {
    "three rows": log_of([("a", "x"), ("a", "y"), ("b", "y")]),
    "one user has everything": log_s(),
    "disconnected": log_of([("a", "x"), ("b", "y"), ("c", "z")]),
    "nodes with no edges": log_of(
        [("a", "x", 5), ("a", "y", 1), ("b", "z", 5), ("c", "x", 1)], ("rating",), min_rating=4
    ),
}


@pytest.mark.parametrize("graph", AWKWARD)
@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_awkward_graphs_train_to_finite_scores(graph, settings):
    data = AWKWARD[graph]
    model = NGCF(**settings | {"epochs": 2}).fit(data)
    table = model.recommend(seen="include")
    assert len(table) == len(data.users) * len(data.items)
    assert np.isfinite(table["score"]).all()
    assert all(abs(epoch["loss"]) < 100 for epoch in model.info()["epochs"])


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        (NGCF, {"combine": "max", "widths": "64-32"}, "one width.*64-64-32"),
        (NGCF, {"sampler": "mixgcf", "widths": "32"}, "one width"),
        (NGCF, {"depth": 2, "widths": "64"}, "does not match"),
        (NGCF, {"layer_type": "svdpp", "widths": "8"}, "no weights"),
        (NGCF, {"layer_type": "gcmc", "equations": "code"}, "no effect"),
        (MLP, {"sampler": "dens"}, "dot products.*tower"),
        (NeuMF, {"loss": "softmax", "shared_negatives": True}, "tower"),
        (MF, {"sampler": "mixgcf", "biases": True}, "biases"),
        (LightGCN, {"loss": "bpr", "shared_negatives": True}, "needs loss=softmax"),
        (LightGCN, {"sampler": "hard", "logq": True}, "logq cannot apply"),
        (LightGCN, {"rho": 1.2}, "bsl"),
        (LightGCN, {"candidates": 4}, "no effect"),
        (LightGCN, {"stop_on": "auc"}, "stop_on"),
    ],
)
def test_settings_that_cannot_go_together_are_refused_at_once(model, settings, reason):
    with pytest.raises(NeuralCFError, match=reason):
        model(**settings)


def test_loading_and_recommending_propagate_nothing(tmp_path, monkeypatch):
    model = NGCF(message_dropout=0.5, widths="8-4", epochs=2).fit(log_s())
    model.save(tmp_path / "m.ncf")
    monkeypatch.delattr(SparseAdjacency, "__matmul__")
    again = neuralcf.load(tmp_path / "m.ncf")
    pd.testing.assert_frame_equal(again.recommend("u4"), model.recommend("u4"), check_exact=True)
    assert [again.fitted.algorithm.state()[f"cache.items.{n}"].shape for n in (1, 2)] == [(4, 8), (4, 4)]


def test_a_file_whose_vectors_do_not_fit_is_refused(tmp_path):
    LightGCN(epochs=1).fit(log_s()).save(tmp_path / "m.ncf")
    stored = file.read(tmp_path / "m.ncf")
    state = stored.states["model"]
    state["cache.items"] = state["cache.items"][:2]
    file.write(tmp_path / "m.ncf", stored)
    with pytest.raises(NeuralCFError, match="not a valid model"):
        neuralcf.load(tmp_path / "m.ncf")


def test_the_graph_holds_validation_rows_only_in_the_closing_passes(monkeypatch):
    edges, propagate = [], GraphNetwork.propagate

    def counting(self, *arguments):
        if len(self.users) > 2:  # not the toy graph on which a fit checks the definition
            edges.append(len(self.edges.weights) // 2)
        return propagate(self, *arguments)

    monkeypatch.setattr(GraphNetwork, "propagate", counting)
    info = LightGCN(epochs=1, batch_size=10**6, negatives=8).fit("demo", validate_by="random").info()
    held_out = info["interactions"] - edges[0]
    assert 0 < held_out <= info["validation"]["rows"]
    assert edges[:3] == [edges[0]] * 3  # the step, its validation, and the report
    assert set(edges[3:]) == {info["interactions"]}


def test_the_paper_preset_is_the_published_recipe():
    s = NGCF(preset="paper", epochs=1).fit("demo").settings
    assert (s.equations, s.all_widths, s.combine, s.loss, s.init) == (
        "code",
        (64,) * 4,
        "concat",
        "bpr",
        "xavier",
    )
    assert (s.batch_size, s.learning_rate, s.layer_learning_rate, s.l2) == (1024, 1e-4, 1e-4, 1e-5)
    assert (s.message_dropout, s.stop_on, s.patience, s.weight_decay) == (0.1, "recall@20", 50, 0)


def test_pretraining_starts_from_the_embeddings_of_an_mf():
    still = {"epochs": 3, "loss": "bpr"}
    info = NGCF(pretrain=True, **still).fit(two_groups()[0]).info()
    assert [epoch["stage"] for epoch in info["epochs"]] == ["mf"] * 3 + ["train"] * 3
    assert info["epochs"][3]["loss"] < NGCF(**still).fit(two_groups()[0]).info()["epochs"][0]["loss"] / 2


@pytest.mark.parametrize("kind", [NGCF, LightGCN])
def test_sgd_at_its_defaults_learns_nearly_as_much_as_adam(kind):
    """A sparse log with a few hubs: the rest need a rate at which those would diverge."""
    rng = np.random.default_rng(0)
    users = rng.integers(600, size=6000)
    items = np.where(
        rng.random(6000) < 0.2, -rng.integers(1, 3, size=6000), users % 20 * 20 + rng.integers(20, size=6000)
    )
    log = pd.DataFrame({"user": users, "item": items})
    adam, sgd = (
        kind(factors=16, optimizer=name).fit(log).info()["validation"]["metrics"]["ndcg@10"]
        for name in ("adam", "sgd")
    )
    assert sgd > 0.85 * adam


@pytest.mark.parametrize("kind", [NGCF, LightGCN])
def test_the_softmax_preset_learns_from_cosines_and_survives_a_file(kind, tmp_path):
    data, lacking = two_groups()
    kind(preset="softmax").fit(data, validation=False).save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf")
    settings = model.settings
    assert (model.preset, settings.cosine, settings.logq) == ("softmax", True, False)
    assert settings.sampler == ("popular" if kind is NGCF else "in-batch")
    lists = model.recommend(list(lacking), k=1)
    assert dict(zip(lists["user"], lists["item"], strict=True)) == lacking


@pytest.mark.parametrize(
    ("settings", "depth"),
    [
        ({}, 1),
        ({"preset": "paper"}, 3),
        ({"preset": "paper", "equations": "paper"}, 3),
        ({"preset": "paper", "widths": "8-4"}, 2),
        ({"preset": "softmax"}, 2),
    ],
)
def test_ngcf_has_one_layer_unless_a_preset_or_the_widths_say_otherwise(settings, depth):
    model = neuralcf.NGCF(**settings)
    assert model.scorer_class.resolve_settings(model.settings, neuralcf.read("demo")).depth == depth
