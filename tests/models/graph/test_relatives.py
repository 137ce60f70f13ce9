"""GC-MC, PinSage, SpectralCF and HOP-Rec."""

import numpy as np
import pytest
import torch
from logs import TOY_1, TOY_2, all_scores, of_table, scattered
from networks import learner_of, module_of, parameters, shaken, softmax, softplus, step
from numpy.testing import assert_allclose

from neuralcf import BPR, GCMC, HOPRec, NeuralCFError, PinSage, SpectralCF
from neuralcf.data.query import Query
from neuralcf.models.graph import edges
from neuralcf.training.optimizers import Optimizer

pytestmark = pytest.mark.usefixtures("one_cpu")

DATA = of_table(TOY_2)
A = np.block([[np.zeros((4, 4)), TOY_2], [TOY_2.T, np.zeros((4, 4))]])
MEAN = A / A.sum(axis=1, keepdims=True)
STARS = np.array([[1.0, 2, 0, 0], [3, 4, 5, 0], [0, 5, 1, 2], [4, 0, 0, 0]])


def embeddings(model):
    return np.vstack([parameters(model)[name] for name in ("users", "items")])


def affine(model, name, values):
    return values @ parameters(model)[f"{name}.weight"] + parameters(model)[f"{name}.offset"]


def test_gcmc_ranks_by_one_convolution_without_the_embeddings():
    model = shaken(GCMC(factors=3, depth=1), DATA)
    inner = affine(
        model, "layers.0.inner", (A + np.eye(8)) / (A.sum(axis=1)[:, None] + 1) @ embeddings(model)
    )
    z = affine(model, "layers.0.outer", np.maximum(inner, 0.2 * inner))
    assert_allclose(all_scores(model), z[:4] @ z[4:].T, atol=1e-5)


def rating_loss(model, user, item, rating):
    return step(model, [user], [[item]], query=Query(np.array([user])), ratings=np.float32([rating]))[0]


def test_a_decoder_of_zeros_predicts_the_middle_level():
    model = shaken(GCMC(task="ratings", hidden=10, factors=3), of_table(STARS, "rating"), bases=0)
    assert_allclose(all_scores(model), 3, atol=1e-6)
    assert rating_loss(model, 0, 1, 2) == pytest.approx(np.log(5))


@pytest.mark.parametrize("accumulate", ["concat", "sum"])
def test_gcmc_has_an_edge_type_for_each_level_and_a_bilinear_decoder(accumulate):
    model = shaken(
        GCMC(task="ratings", hidden=10, factors=3, accumulate=accumulate), of_table(STARS, "rating")
    )
    t, sent = parameters(model), embeddings(model).reshape(8, 5, -1)
    sent = sent.cumsum(axis=1) if accumulate == "sum" else sent
    levels, scale = np.block([[0 * STARS, STARS], [STARS.T, 0 * STARS]]), np.sqrt(MEAN * MEAN.T)
    heard = [((levels == r + 1) * scale) @ sent[:, r] for r in range(5)]
    z = (sum(heard) if accumulate == "sum" else np.hstack(heard)).clip(0) @ t["dense"]
    chances = softmax(np.einsum("ua,rb,bac,ic->uir", z[:4], t["shares"], t["bases"], z[4:]))
    assert_allclose(all_scores(model), chances @ np.arange(1, 6), atol=1e-4)
    assert rating_loss(model, 1, 0, 3) == pytest.approx(-np.log(chances[1, 0, 2]), abs=1e-4)


def test_gcmc_bins_a_fine_scale_and_refuses_one_level():
    fine = of_table(np.arange(1.0, 31).reshape(5, 6), "rating")
    assert_allclose(
        shaken(GCMC(task="ratings"), fine).fitted.algorithm.network.tensors["levels"],
        np.linspace(1, 30, 11),
        rtol=1e-6,
    )
    with pytest.raises(NeuralCFError, match="only one"):
        GCMC(task="ratings").fit(of_table(4.0 * TOY_2, "rating"))


@pytest.mark.parametrize("neighbours", [0, 2])
def test_a_pinsage_layer_joins_a_node_with_a_mean_of_its_neighbours(neighbours):
    model = shaken(PinSage(factors=4, depth=1, combine="concat", neighbours=neighbours), DATA)
    e, shares = embeddings(model), (module_of(model).edges @ torch.eye(8)).numpy()
    assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert ((shares > 0).sum(axis=1) == 2).all() if neighbours else np.allclose(shares, MEAN)
    heard = shares @ affine(model, "layers.0.message", e).clip(0)
    h = affine(model, "layers.0.joined", np.hstack([e, heard])).clip(0)
    z = np.hstack([e, h / np.linalg.norm(h, axis=1, keepdims=True).clip(1e-12)])
    assert_allclose(all_scores(model), z[:4] @ z[4:].T, atol=1e-5)


def test_neighbours_are_the_most_visited_and_weighted_by_their_visits(monkeypatch):
    monkeypatch.setattr(edges, "BLOCK_WALKS", 3 * 5000)
    graph = edges.adjacency(of_table(np.pad(TOY_2, [(0, 0), (0, 2)])).matrix, "mean")
    every, top = (edges.most_visited(graph, n, 5000, np.random.default_rng(0)).toarray() for n in (9, 2))
    visits = np.pad(sum(np.linalg.matrix_power(MEAN, n) for n in (1, 2, 3)) * (1 - np.eye(8)), (0, 2))
    assert_allclose(every, visits / visits.sum(axis=1, keepdims=True).clip(1e-9), atol=0.015)
    kept = every * (top > 0)
    assert_allclose(np.sort(kept)[:, -2:], np.sort(every)[:, -2:])
    assert_allclose(top[:8], kept[:8] / kept[:8].sum(axis=1, keepdims=True), atol=1e-6)


def test_spectralcf_convolves_in_the_spectrum_of_the_laplacian():
    model = shaken(SpectralCF(factors=3, depth=2, combine="concat"), DATA)
    values, u = np.linalg.eigh(np.eye(8) - np.sqrt(MEAN * MEAN.T))
    layers = [embeddings(model)]
    for number in range(2):
        logits = (u @ u.T + (u * values) @ u.T) @ layers[-1] @ parameters(model)[f"layers.{number}.weight"]
        layers.append(1 / (1 + np.exp(-logits)))
    z = np.hstack(layers)
    assert_allclose(all_scores(model), z[:4] @ z[4:].T, atol=1e-5)


def test_hoprec_with_one_hop_and_no_margin_is_bpr():
    same = {"factors": 4, "epochs": 2, "negatives": 2, "learning_rate": 0.05, "weight_decay": 0.1}
    hoprec, bpr = HOPRec(hops=1, margin=1e30, **same).fit(DATA), BPR(**same).fit(DATA)
    assert_allclose(all_scores(hoprec), all_scores(bpr), atol=1e-6)


def test_walks_reach_each_order_with_its_chances_weight_and_margin():
    model = shaken(HOPRec(hops=3, margin=6, negatives=1, sampler="random"), of_table(TOY_1))
    examples = learner_of(model).make_examples(model.data, model.settings)
    examples.batch_rows = 4000
    (batch,) = examples.batches(np.full(4000, 2), np.random.default_rng(0))  # user 1's only pair
    assert set(batch.users) == {1}
    assert_allclose(batch.items[:, 0].reshape(3, -1).mean(axis=1), [1, 0.75, 0.6875], atol=0.025)
    assert (batch.items[:, 0] != batch.items[:, 1]).all()
    assert_allclose(batch.weights, np.repeat([1, 1 / 2, 1 / 3], 4000), rtol=1e-6)
    assert_allclose(batch.margins, 6 * batch.weights, rtol=1e-6)


def test_a_positive_beyond_its_margin_is_left_alone():
    model = shaken(HOPRec(factors=1, negatives=1), DATA, users=1, items=[[2], [0], [0], [0]])
    loss, slopes = step(model, [0, 1], [[0, 2], [0, 3]], margins=np.float32([1.9, 2.1]))
    assert loss == pytest.approx(softplus(-2) / 2)
    assert (slopes["users"][:, 0] != 0).tolist() == [False, True, False, False]


def test_the_rows_that_walks_add_do_not_hasten_the_schedule(monkeypatch):
    paces = []
    monkeypatch.setattr(Optimizer, "step", lambda self, gradients, pace: paces.append(pace))
    data = of_table(scattered(8, 8, share=0))
    HOPRec(hops=3, epochs=2, batch_size=2).fit(data)
    assert_allclose(paces, 1 - np.arange(8) / 8)
