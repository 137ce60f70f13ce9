"""ConvNCF, CMN and LRML: networks that take each pair alone."""

import numpy as np
import pytest
import torch
from logs import TOY_1, TOY_2, all_scores, clubs, of_table, scattered
from networks import parameters, refresh, shaken, softmax, softplus, step
from numpy.testing import assert_allclose
from torch.nn.functional import conv2d

from neuralcf import CMN, LRML, ConvNCF, NeuralCFError
from neuralcf.core.run import Run
from neuralcf.data.query import Query
from neuralcf.models.network.learner import _pretrain
from neuralcf.nn import network
from neuralcf.recommender.fit import resolve_scorer

DATA = of_table(TOY_2)
LONELY = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0]], dtype=bool)
"""Item 2 has one user, and item 3 has a dislike alone."""
DISLIKED = of_table(np.where(LONELY, 5.0, np.arange(4) == 3), "rating", min_rating=4)


def test_convncf_is_conv2d_on_the_outer_product():
    model = shaken(ConvNCF(factors=8, channels=3, pretrain=False), DATA)
    net = model.fitted.algorithm.network.module.requires_grad_(False)
    maps = torch.einsum("ua,ib->uiab", net.users, net.items).reshape(16, 1, 8, 8)
    for kernel, offset in zip(net.kernels, net.offsets, strict=True):
        maps = conv2d(maps, kernel.unflatten(0, (2, 2)).permute(3, 2, 0, 1), offset, stride=2).relu()
    expected = (maps.flatten(1) @ net.w + net.b).view(4, 4)
    assert expected.std() > 0.01
    assert_allclose(all_scores(model), expected, atol=1e-5)


def test_the_published_convncf_has_20833_weights_beside_its_embeddings():
    model = shaken(ConvNCF(factors=64, channels=32, pretrain=False), DATA)
    assert model.info()["parameters"] - 64 * 8 == 20_833
    with pytest.raises(NeuralCFError, match="power of two, not 48"):
        ConvNCF(factors=48)


@pytest.mark.parametrize("kind", [ConvNCF, CMN])
def test_a_network_starts_as_the_dot_product_of_a_trained_bpr(kind):
    """For ConvNCF that is the map's trace. Only the first two units carry it."""
    model = kind(factors=8, epochs=1, init="product", pretrain=True).fit(DATA)
    learner, run = model.fitted.algorithm.learner("Testing"), Run()
    learner.initialise(DATA, run)
    _pretrain(learner.pretraining(DATA), DATA, run, None)
    start = learner.module
    start.w.detach()[2:] = 0
    refresh(model, learner)
    p, q = (table.numpy() for table in start.embed_all())
    assert_allclose(all_scores(model), p @ q.T, atol=1e-5)
    assert (p[0] @ q[:2].T).min() > (p[0] @ q[2:].T).max()
    assert [epoch["stage"] for epoch in model.info()["epochs"]][:2] == ["mf", "mf"]


def memory_scores(model, neighbours):
    t, scores = parameters(model), np.empty(neighbours.shape)
    m, c = np.split(t["users"], 2, axis=1)
    for user, item in np.ndindex(scores.shape):
        others = neighbours[:, item] & (np.arange(len(m)) != user)
        z = m[user] + t["items"][item]
        for hop in [*t["hops"], None]:
            o = softmax(m[others] @ z) @ c[others]
            if hop is not None:
                z = np.maximum(hop @ np.append(z, 1) + o, 0)
        joined = np.concatenate([m[user] * t["items"][item], o, [1]])
        scores[user, item] = t["w"] @ np.maximum(t["joined"] @ joined, 0)
    return scores


@pytest.mark.parametrize("hops", [1, 3])
def test_cmn_attends_to_the_other_users_of_an_item_in_any_order(hops):
    model = shaken(CMN(factors=3, hops=hops, neighbours=9, pretrain=False, negatives=1), DISLIKED)
    expected = memory_scores(model, LONELY)
    assert_allclose(all_scores(model), expected, atol=1e-5)
    assert step(model, [1], [[0, 3]])[0] == pytest.approx(softplus(expected[1, 3] - expected[1, 0]), abs=1e-5)
    net = model.fitted.algorithm.network.module
    net.neighbours = np.pad(net.neighbours[:, ::-1], [(0, 0), (2, 0)], constant_values=-1)
    assert_allclose(all_scores(model), expected, atol=1e-5)


def test_cmn_reads_at_most_so_many_users_and_equal_memories_equally():
    net = shaken(
        CMN(factors=3, neighbours=2, pretrain=False), DISLIKED
    ).fitted.algorithm.network.module.requires_grad_(False)
    for users, kept in zip(LONELY.T, net.neighbours, strict=True):
        assert len(set(kept) - {-1}) == users[kept[kept >= 0]].sum() == min(users.sum(), 2)
    net.users[:, :3] = 1
    read = net.attend(torch.ones(1, 3), torch.tensor([[4, -1, 1]]))
    assert_allclose(read[0], net.users[[4, 1], 3:].mean(dim=0), atol=1e-6)


def test_the_worked_distance_of_lrml():
    net = shaken(
        LRML(factors=2, memories=2), of_table(TOY_1), keys=np.eye(2), memories=1 - np.eye(2)
    ).fitted.algorithm.network.module
    assert net.score_pairs(torch.tensor([[1.0, 0]]), torch.ones(1, 1, 2)).item() == pytest.approx(
        -0.144659, abs=1e-5
    )


def in_ball(model):
    tables = (parameters(model)[name] for name in ("users", "items"))
    return (table / np.linalg.norm(table, axis=1, keepdims=True).clip(1) for table in tables)


def test_lrml_with_no_memory_is_metric_learning_in_the_unit_ball():
    model = shaken(LRML(factors=4), DATA, memories=0)
    p, q = in_ball(model)
    assert not np.allclose(p, parameters(model)["users"])
    assert_allclose(all_scores(model), -((p[:, None] - q) ** 2).sum(axis=2), atol=1e-5)


@pytest.mark.parametrize("equations", ["paper", "code"])
@pytest.mark.parametrize("margin", [0.01, 5])
def test_the_hinge_of_lrml(equations, margin):
    model = shaken(LRML(factors=4, equations=equations, margin=margin, negatives=3), DATA)
    (p, q), t = in_ball(model), parameters(model)
    r = softmax((p[0] * q) @ t["keys"].T) @ t["memories"]
    assert_allclose(all_scores(model)[0], -((p[0] + r - q) ** 2).sum(axis=1), atol=1e-5)
    order = np.argsort(all_scores(model)[0])[[2, 0, 1, 3]]  # some negatives are nearer, and some farther
    far = ((p[0] + (r[order[0]] if equations == "code" else r) - q) ** 2).sum(axis=1)[order]
    far = np.sqrt(far + 0.001) if equations == "code" else far
    assert step(model, [0], [order])[0] == pytest.approx((margin + far[0] - far[1:]).clip(0).mean(), abs=1e-5)


@pytest.mark.parametrize("pairs", [2, 15])
def test_pairs_are_scored_in_bounded_tiles(pairs, monkeypatch):
    model = shaken(CMN(factors=3, pretrain=False), of_table(scattered(5, 7)))
    net, whole, sizes = model.fitted.algorithm.network.module, all_scores(model), []
    attend = net.attend
    monkeypatch.setattr(net, "attend", lambda z, others: sizes.append(len(z)) or attend(z, others))
    monkeypatch.setattr(network, "_TILE_ACTIVATIONS", pairs * net.activations_per_pair)
    assert_allclose(all_scores(model), whole, atol=1e-5)
    assert max(sizes) <= pairs < sum(sizes) == 35


def test_convncfs_layers_learn_to_match_different_dimensions_which_a_dot_product_cannot():
    """A user of kind k takes the items of kind k + 1. The embeddings are fixed, and only name the kinds."""
    kinds = np.arange(32) % 4
    takes = (kinds[:, None] + 1) % 4 == kinds
    embeddings = np.eye(4)[kinds]
    before, after = ranking_by_layers(ConvNCF, takes, embeddings, embeddings, factors=4, channels=16)
    assert before < 0.5 and after > 0.95


def test_cmns_layers_learn_from_an_items_other_users_which_a_dot_product_cannot():
    """All items have the same embedding, so only who else took an item tells it from another."""
    kinds = np.arange(32) % 2
    memories = np.tile(3 * np.eye(8)[kinds], 2)
    before, after = ranking_by_layers(CMN, kinds[:, None] == kinds, memories, np.ones((32, 8)), factors=8)
    assert before <= 0.5 and after > 0.95


def ranking_by_layers(kind, takes, users, items, **settings):
    """The AUC of fixed embeddings' dot product, and of the network after its layers alone are trained."""
    data, run = of_table(takes), Run()
    model = kind(pretrain=False, learning_rate=1e-9, layer_learning_rate=0.03, epochs=10, **settings)
    scorer = resolve_scorer(model.scorer_class, model.requested, data)
    learner = scorer.learner("Testing")
    learner.initialise(data, run)
    net = learner.module
    net.users.detach()[:], net.items.detach()[:] = torch.tensor(users), torch.tensor(items)
    learner.fit(data, run, None)
    scorer = scorer.with_network(learner.fitted(data), data)
    assert_allclose(net.items.detach(), items, atol=1e-4)

    def auc(scores):
        return np.mean([row[own][:, None] > row[~own] for row, own in zip(scores, takes, strict=True)])

    return auc(users[:, : items.shape[1]] @ items.T), auc(scorer(Query(np.arange(len(takes)))))


@pytest.mark.parametrize("kind", [ConvNCF, CMN])
def test_training_that_only_harms_leaves_the_bpr_that_it_started_as(kind):
    model = kind(factors=8, epochs=2, learning_rate=30, layer_learning_rate=1e-6).fit(
        clubs(150).drop(columns="rating"), validate_by="random"
    )
    assert model.info()["validation"]["best_epoch"] == 0
