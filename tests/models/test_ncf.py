"""The NCF family against the paper's equations."""

import numpy as np
import pytest
import torch
from logs import log_s, two_groups

from neuralcf import GMF, MF, MLP, NeuMF, NeuralCFError
from neuralcf.models.ncf.network import NCF
from neuralcf.models.ncf.neumf import join


def network(**shape):
    made = NCF(5, 7, **{"init": "normal", "init_scale": 0.5} | shape).eval().requires_grad_(False)
    made.generator.manual_seed(len(str(shape)))
    made.reset_parameters()
    return made


def scores(net):
    return net.score_all(*net.embed_all())


def as_in_the_paper(net, p, q):
    """One pair's score, with a plain first layer and one output vector."""
    f, act = net.factors, {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}[net.activation]
    weights = [torch.cat([net.weights[0], net.weights[1]], dim=1), *net.weights[2:]]
    z = torch.cat([p[net.columns], q[net.columns]])
    for weight, offset in zip(weights, net.offsets, strict=False):
        z = act(weight @ z + offset + (p * q if net.additive else 0))
    if net.h is None:
        return weights[-1][0] @ z + net.b[0]
    return torch.cat([net.h, weights[-1][0]]) @ torch.cat([p[:f] * q[:f], z]) + net.b[0]


@pytest.mark.parametrize(
    "shape",
    [
        {"layers": (8,)},
        {"layers": (8, 4), "activation": "tanh"},
        {"layers": (32, 16, 8, 4, 2), "activation": "sigmoid"},
        {"factors": 3, "layers": (8, 4, 2)},
        {"factors": 4, "layers": (8, 4, 2), "shared": True},
        {"factors": 4, "layers": (8, 4), "shared": True, "additive": True},
    ],
    ids=str,
)
def test_both_ways_of_scoring_follow_the_equations(shape):
    net = network(**shape)
    expected = torch.tensor([[as_in_the_paper(net, p, q) for q in net.items] for p in net.users])
    torch.testing.assert_close(scores(net), expected)
    torch.testing.assert_close(net.score_pairs(net.users, net.items.expand(5, -1, -1)), expected)


def test_tiles_do_not_change_scores(monkeypatch):
    net = network(factors=3, layers=(8, 4, 2))
    whole = scores(net)
    monkeypatch.setattr("neuralcf.models.ncf.network._TILE_NUMBERS", {"cpu": 12})
    torch.testing.assert_close(scores(net), whole)


def test_gmf_with_h_of_ones_is_mf_and_h_folds_into_p():
    gmf = network(factors=4, init="ones")
    torch.testing.assert_close(scores(gmf), gmf.users @ gmf.items.T)
    before = scores(gmf)
    gmf.h *= 2
    gmf.users /= 2
    torch.testing.assert_close(scores(gmf), before)


def test_mlp_0_gives_everyone_the_same_order():
    assert len(scores(network(layers=(8,))).argsort().unique(dim=0)) == 1


def test_the_papers_network_has_the_papers_size():
    assert sum(part.numel() for part in NeuMF(preset="paper")._build(6040, 3706).parameters()) == 392_601


@pytest.mark.parametrize("layers", [(8,), (8, 4), (8, 4, 2)])
@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_joining_blends_the_logits(layers, alpha):
    gmf, mlp = network(factors=3), network(layers=layers)
    joined = join(gmf, mlp, alpha, network(factors=3, layers=layers))
    torch.testing.assert_close(scores(joined), alpha * scores(gmf) + (1 - alpha) * scores(mlp))


def test_initialisation_follows_the_code_or_the_text():
    code, text = (
        network(factors=8, layers=(64, 32, 16, 8), init=init, init_scale=0.01)
        for init in ("glorot", "normal")
    )
    assert code.users.std().item() == pytest.approx(0.01, rel=0.2)
    assert code.weights[0].abs().max().item() == pytest.approx((6 / 96) ** 0.5, rel=0.02)
    assert 0.1 < torch.cat([code.h, code.weights[-1][0]]).abs().max() <= (3 / 16) ** 0.5
    assert not code.offsets[0].any()
    assert text.weights[0].std().item() == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    "model",
    [
        NeuMF(pretrain=True),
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
    assert model._state()["users"].shape == (4, 7)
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
