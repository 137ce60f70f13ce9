"""Harder negatives and shared pools, against loops written from the formulas."""

import math

import numpy as np
import pytest
import torch
from logs import clubs, log_s, two_groups
from torch.nn.functional import softplus

from neuralcf import GMF, MF, MLP, LightGCN, NeuMF
from neuralcf.models.graph.network import GraphNetwork
from neuralcf.models.ncf.network import NCF
from neuralcf.nn.losses import bpr
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import POOL_ROWS, Batch, Examples, Pool
from neuralcf.training.losses import row_losses
from neuralcf.training.sampling.miners import DENS, HardMiner, MixGCF
from neuralcf.training.sampling.samplers import (
    InBatchSampler,
    PopularitySampler,
    UnconsumedSampler,
    UniformSampler,
)
from neuralcf.training.settings import GradientSettings


def settings_of(**values):
    return GradientSettings(**{"loss": "bpr", "negatives": 1} | values)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def graph(depth=2, **options):
    data = two_groups()[0]
    network = GraphNetwork(*data.shape, (4,) * (depth + 1), init="normal", init_scale=1, **options)
    with torch.no_grad():
        network.reset_parameters()
    network.set_data(data)
    return network


def test_the_hardest_of_two_draws_from_three_items():
    miner = HardMiner(graph(0), settings_of(sampler="hard", candidates=2))
    slots = torch.tensor([[0, a, b] for a in (1, 2, 3) for b in (1, 2, 3)])
    chosen = miner.choose(torch.ones(9, 1, 1), torch.tensor([9.0, 3, 2, 1])[:, None, None], slots, 0)
    assert chosen[:, 0].eq(0).all()
    assert chosen[:, 1].flatten().bincount().tolist() == [0, 5, 3, 1]


def test_one_candidate_is_plain_sampling():
    plain, hard = (
        GMF(epochs=2, negatives=3, **s).fit(log_s()) for s in ({}, {"sampler": "hard", "candidates": 1})
    )
    np.testing.assert_allclose(hard.recommend()["score"], plain.recommend()["score"], atol=1e-4)


@pytest.mark.parametrize("combine", ["mean", "concat"])
def test_mixgcf_equals_mixing_every_candidate_before_the_choice(combine):
    network = graph(combine=combine)
    miner = MixGCF(network, settings_of(sampler="mixgcf", candidates=5))
    users, vectors = normal(7, 3, 4), normal(42, 3, 4)
    slots = torch.arange(42).view(7, 6)
    items = vectors[miner.choose(users, vectors, slots, 0), torch.arange(3)]
    network.generator.manual_seed(1)
    found = bpr(miner.training_scores(users, items)[0])
    shares = torch.rand(7, 2, 3, 1, generator=network.generator.manual_seed(1))[:, 1]
    for row, (user, share) in enumerate(zip(users, shares, strict=True)):
        positive, *candidates = vectors[slots[row]]
        mixed = [share * positive + (1 - share) * candidate for candidate in candidates]
        query = user if combine == "concat" else user.mean(dim=0).expand(3, 4)
        kept = torch.stack([max((m[n] for m in mixed), key=lambda v, n=n: query[n] @ v) for n in range(3)])
        margin = network.combine_layers(user) @ (
            network.combine_layers(positive) - network.combine_layers(kept)
        )
        assert found[row].item() == pytest.approx(softplus(-margin).item(), abs=1e-5)


def test_dens_against_its_formulas():
    miner = DENS(graph(combine="mean"), settings_of(sampler="dens", candidates=5, warmup=4))
    gates = miner.parameters["gates"].detach()
    user, vectors = normal(3, 4), normal(6, 3, 4)

    def affine(n, values):
        return values @ gates[n, :-1] + gates[n, -1]

    r_i = vectors[0] * (affine(0, vectors[0]) + affine(1, user)).sigmoid()
    r = vectors * (affine(2, vectors) + affine(3, r_i)).sigmoid()
    for epoch, beta in [(0, 0), (1, 0.25), (9, 1)]:
        best = 1 + (((1 - beta) * (vectors - r) - beta * r) @ user.mean(dim=0))[1:].argmax(dim=0)
        assert miner.choose(user[None], vectors, torch.arange(6)[None], epoch)[0].tolist() == [
            [0] * 3,
            best.tolist(),
        ]

    ri, oi, rj, oj = (
        v.mean(dim=0) @ user.mean(dim=0) for v in (r_i, vectors[0] - r_i, r[1], vectors[1] - r[1])
    )
    apart = softplus(torch.stack([oi - ri, rj - oj, rj - ri, oi - oj])).sum()
    scores, extra = miner.training_scores(user[None], vectors[None, :2])
    found = bpr(scores) + extra
    assert found.item() == pytest.approx(float(softplus(rj + oj - ri - oi) + 0.3 / 4 * apart), abs=1e-5)


@pytest.mark.parametrize("weight", [0, 0.3])
def test_only_the_disentangling_loss_trains_the_gates(weight):
    settings = settings_of(sampler="dens", candidates=3, disentangle=weight, batch_size=50)
    rng, examples = np.random.default_rng(0), Examples(two_groups()[0], settings)
    batch = next(examples.batches(examples.epoch(rng), rng))
    assert AutogradStep(graph(), settings)(batch)[1]["gates"].values.any() == bool(weight)


@pytest.mark.parametrize(
    ("values", "log_q", "expected"),
    [
        ({"loss": "softmax"}, [1, 1, 1], 0.059114),
        ({"loss": "softmax"}, [0.5, 0.25, 0.25], 0.114928),
        ({"loss": "bsl"}, [1, 1, 1], -2.798587),
        ({"loss": "bsl", "rho": 1.1}, [1, 1, 1], -2.678445),
    ],
)
def test_worked_values_with_own_and_with_shared_negatives(values, log_q, expected):
    network = NCF(1, 3, factors=2, weighted=False, cosine=True).requires_grad_(False)
    network.users[:] = torch.tensor([3.0, 0])
    network.items[:] = 2 * torch.tensor([[c, math.sqrt(1 - c * c)] for c in (0.8, 0.2, -0.1)])
    step = AutogradStep(network.requires_grad_(), settings_of(temperature=0.2, **values))
    own = Batch(np.array([0]), np.array([[0, 1, 2]]), np.ones(1, "f"), 0, log_q=np.log(log_q, dtype="f"))
    shared = own._replace(items=own.items[:, :1], pools=(Pool(np.arange(3), np.array([[0], [0]])),))
    assert [step(own)[0], step(shared)[0]] == pytest.approx([expected] * 2, abs=1e-5)


@pytest.mark.parametrize("sampler", ["random", "unconsumed", "popular", "in-batch"])
def test_a_step_with_pools_equals_a_loop_over_rows(sampler):
    data, network = two_groups()[0], graph(cosine=True)
    settings = settings_of(
        loss="softmax",
        temperature=0.5,
        sampler=sampler,
        negatives=7,
        shared_negatives=True,
        logq=True,
        batch_size=1,
    )
    examples, rng = Examples(data, settings), np.random.default_rng(0)
    examples.batch_rows = POOL_ROWS + 30
    (batch,) = examples.batches(rng.integers(len(examples), size=POOL_ROWS + 30), rng)
    loss, gradients = AutogradStep(network, settings)(batch)

    scores, rows = network.score_all(*network.training_factors(*network.embed_all())), []
    for row, (user, (positive,)) in enumerate(zip(batch.users, batch.items, strict=True)):
        false_negatives = data.matrix[[user]].indices if sampler == "unconsumed" else [positive]
        items = [
            positive,
            *(item for item in batch.pools[row // POOL_ROWS].items if item not in false_negatives),
        ]
        rows.append(row_losses(settings, scores[user, items][None], 1, torch.as_tensor(batch.log_q[items])))
    expected = torch.cat(rows).mean()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(gradients["items"].values, torch.autograd.grad(expected, network.items)[0])


def test_in_batch_negatives_are_the_other_rows_positives():
    positives, evenly = np.array([2, 0, 2, 1], np.int32), np.tile((np.arange(6) + 0.5) / 6, (4, 1))
    drawn = InBatchSampler(log_s()).draw(positives, positives, evenly).tolist()
    assert drawn == [[0, 0, 0, 1, 1, 1], [1, 1, 2, 2, 2, 2], [0, 0, 0, 1, 1, 1], [0, 0, 2, 2, 2, 2]]
    assert 2 not in InBatchSampler(log_s()).draw(positives[:1], positives[:1], evenly[:1])


@pytest.mark.parametrize(
    ("sampler", "power"),
    [(UniformSampler, 0), (UnconsumedSampler, 0), (PopularitySampler, 0.75), (InBatchSampler, 1)],
)
def test_logq_is_each_samplers_own(sampler, power):
    np.testing.assert_allclose(
        np.exp(sampler(log_s()).log_probs()), (np.array([4, 3, 2, 1]) / 4) ** power, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (NeuMF, {"sampler": "hard", "candidates": 2}),
        (MLP, {"sampler": "hard", "candidates": 2}),
        (NeuMF, {"loss": "softmax", "sampler": "in-batch", "logq": True}),
        (GMF, {"sampler": "mixgcf", "candidates": 2}),
        (MF, {"sampler": "dens", "candidates": 2, "loss": "bpr"}),
        (MF, {"loss": "bsl", "shared_negatives": True}),
    ],
)
def test_the_ncf_family_learns_with_them(model, values):
    data, missing = two_groups(12, items=12) if values.get("sampler") == "dens" else two_groups()
    top = model(**values).fit(data).recommend(k=1)
    assert dict(zip(top["user"], top["item"], strict=True)) == missing


def test_at_its_defaults_dens_gets_half_way_through_its_warm_up_and_its_gates_learn(monkeypatch):
    seen, hardness = [], DENS.hardness

    def watched(self, users, positives, candidates, epoch):
        gates = self._gain * self.parameters["gates"].detach()
        seen.append((epoch / self.warmup, gates))
        return hardness(self, users, positives, candidates, epoch)

    monkeypatch.setattr(DENS, "hardness", watched)
    LightGCN(loss="bpr", sampler="dens", factors=8).fit(clubs(), validation=False)
    (first_beta, first_gates), (last_beta, last_gates) = seen[0], seen[-1]
    assert (first_beta, last_beta) == (0, 0.45)
    assert (last_gates - first_gates).abs().mean() > 0.25 * first_gates.abs().mean()
