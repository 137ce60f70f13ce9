"""The NCF network against the paper's equations."""

import pytest
import torch

from neuralcf.models.ncf.network import NCF

ALL_PAIRS = torch.cartesian_prod(torch.arange(5), torch.arange(7)).T


def network(**shape):
    made = NCF(5, 7, **{"init": "normal", "init_scale": 0.5} | shape).eval().requires_grad_(False)
    made.generator.manual_seed(len(str(shape)))
    made.reset_parameters()
    return made


def scores(net):
    return net.score_all(*net.embed_all())


def as_in_the_paper(net, p, q):
    """Return one pair's score, with a plain first layer and one output vector."""
    f, act = net.factors, {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}[net.activation]
    weights = [torch.cat([net.mlp_weights[0], net.mlp_weights[1]], dim=1), *net.mlp_weights[2:]]
    z = torch.cat([p[net.mlp_columns], q[net.mlp_columns]])
    for weight, bias in zip(weights, net.mlp_biases, strict=False):
        z = act(weight @ z + bias + (p * q if net.additive else 0))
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
def test_every_way_of_scoring_follows_the_equations(shape):
    net = network(**shape)
    expected = torch.tensor([[as_in_the_paper(net, p, q) for q in net.items] for p in net.users])
    torch.testing.assert_close(scores(net), expected)
    torch.testing.assert_close(net.score_pairs(net.users, net.items.expand(5, -1, -1)), expected)
    torch.testing.assert_close(net(*ALL_PAIRS).view(5, 7), expected)
    if (definition := net.definition()) is not None:
        torch.testing.assert_close(definition(*ALL_PAIRS).view(5, 7), expected)
    assert (definition is None) == ("shared" in shape)


@pytest.mark.parametrize(
    "shape",
    [{"weighted": False}, {"weighted": False, "cosine": True}, {"weighted": False, "biases": True}, {}],
    ids=str,
)
def test_a_network_with_no_tower_is_a_dot_product(shape):
    net = network(factors=4, **shape)
    net.users[:, -1], net.items[:, -1] = net.users[:, 0].flip(0), net.items[:, 0].flip(0)  # biases start at 0
    tables = net.embed_all()
    users, items = net.dot_product_factors(*tables)
    torch.testing.assert_close(users @ items.T, scores(net))
    torch.testing.assert_close(net(*ALL_PAIRS).view(5, 7), scores(net))
    assert (users is tables[0] and items is tables[1]) == (net.b is None)


def test_a_tower_is_no_dot_product():
    net = network(factors=4, layers=(8, 4))
    assert net.dot_product_factors(*net.embed_all()) is None


def test_tiles_do_not_change_scores(monkeypatch):
    net = network(factors=3, layers=(8, 4, 2))
    whole = scores(net)
    monkeypatch.setattr("neuralcf.models.ncf.network._TILE_ACTIVATIONS", {"cpu": 12})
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


@pytest.mark.parametrize("layers", [(8,), (8, 4), (8, 4, 2)])
@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_loading_pretrained_branches_blends_the_logits(layers, alpha):
    gmf, mlp = network(factors=3), network(layers=layers)
    joined = network(factors=3, layers=layers)
    joined.load_pretrained(gmf, mlp, alpha)
    torch.testing.assert_close(scores(joined), alpha * scores(gmf) + (1 - alpha) * scores(mlp))


def test_initialisation_follows_the_code_or_the_text():
    code, text = (
        network(factors=8, layers=(64, 32, 16, 8), init=init, init_scale=0.01)
        for init in ("glorot", "normal")
    )
    assert code.users.std().item() == pytest.approx(0.01, rel=0.2)
    assert code.mlp_weights[0].abs().max().item() == pytest.approx((6 / 96) ** 0.5, rel=0.02)
    assert 0.1 < torch.cat([code.h, code.mlp_weights[-1][0]]).abs().max() <= (3 / 16) ** 0.5
    assert not code.mlp_biases[0].any()
    assert text.mlp_weights[0].std().item() == pytest.approx(0.01, rel=0.1)
