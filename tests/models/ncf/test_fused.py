"""The compiled NCF step is held equal to autograd on the PyTorch network."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from networks import module_of

import neuralcf
from neuralcf.models.ncf.fused import FusedStep
from neuralcf.models.ncf.network import NCF
from neuralcf.training import optimizers
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.batches import Batch
from neuralcf.training.settings import GradientSettings

NETWORKS = {
    "mf": {"factors": 7, "weighted": False},
    "mf with biases": {"factors": 7, "weighted": False, "biases": True},
    "gmf": {"factors": 40},
    "mlp-0": {"layers": (10,)},
    "mlp-1": {"layers": (10, 6), "activation": "tanh"},
    "mlp-4": {"layers": (16, 20, 8, 4, 3), "activation": "sigmoid"},
    "neumf": {"factors": 8, "layers": (64, 32, 16, 8)},
    "neumf, shared, with biases": {"factors": 6, "layers": (12, 5, 3), "shared": True, "biases": True},
}
LOSSES = [
    {"loss": "log", "negative_weight": 0.5},
    {"loss": "probit"},
    {"loss": "squared"},
    {"loss": "squared", "output_activation": "sigmoid"},
    {"loss": "bpr"},
    {"loss": "softmax", "temperature": 0.5},
]


def network_of(shape):
    network = NCF(50, 700, init="normal", init_scale=0.4, **shape)
    with torch.no_grad():
        network.reset_parameters()
        network.users[:, -1] = network.users[:, 0].flip(0)
    return network


def batch_of(rows, negatives, seed=0):
    rng = np.random.default_rng(seed)
    items = rng.integers(700, size=(rows, 1 + negatives), dtype=np.int32)
    return Batch(rng.integers(50, size=rows, dtype=np.int32), items, rng.random(rows, dtype=np.float32), seed)


def descend(step, batch):
    """Take one plain step of size 1, and return the loss."""
    loss, gradients = step(batch)
    for name, (values, rows) in gradients.items():
        step.parameters[name].detach()[slice(None) if rows is None else rows] -= values
    return loss


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("shape", NETWORKS)
def test_fused_step_equals_autograd(shape, loss):
    settings, network = GradientSettings(**loss), network_of(NETWORKS[shape])
    for rows, negatives, threads in [(1, 1, 1), (1633, 4, 3), (3, 300, 2)]:
        slow, fast = copy.deepcopy(network), copy.deepcopy(network)
        batch = batch_of(rows, negatives)
        expected = descend(AutogradStep(slow, settings), batch)
        assert descend(FusedStep(fast, settings, threads), batch) == pytest.approx(expected, rel=1e-4)
        torch.testing.assert_close(fast.state_dict(), slow.state_dict(), atol=2e-5, rtol=1e-4)
        assert not torch.equal(fast.items, network.items)


def test_buffers_carry_nothing_from_one_step_to_the_next():
    settings, network = GradientSettings(), network_of(NETWORKS["neumf"])
    twin = copy.deepcopy(network)
    slow, fast = AutogradStep(network, settings), FusedStep(twin, settings, 2)
    for seed, rows in enumerate([40, 7, 200, 200]):
        descend(slow, batch_of(rows, 4, seed))
        descend(fast, batch_of(rows, 4, seed))
    torch.testing.assert_close(twin.state_dict(), network.state_dict(), atol=1e-4, rtol=1e-3)


def test_dropout_has_the_same_mean_loss_and_gradient_on_both_paths():
    settings, batch = GradientSettings(loss="squared"), batch_of(2000, 4)
    shape = {"layers": (10, 12, 6), "dropout": 0.4}
    fast, slow = network_of(shape), network_of(shape)
    undropped, _ = AutogradStep(network_of(shape).eval(), settings)(batch)
    steps = FusedStep(fast, settings, 2), AutogradStep(slow, settings)
    means = []
    for step in steps:
        losses, total = [], 0
        for seed in range(30):
            loss, gradients = step(batch._replace(seed=seed))
            losses.append(loss)
            total = total + gradients["users"].values[gradients["users"].rows.argsort()]
        assert len(set(losses)) == 30
        means.append((np.mean(losses), total))
    assert means[0][0] == pytest.approx(means[1][0], rel=0.02)
    assert means[0][0] > 1.1 * undropped
    assert (means[0][1] - means[1][1]).norm() < 0.1 * means[1][1].norm()


def test_probit_is_exact_far_into_the_tail():
    network = NCF(1, 2, factors=1, weighted=False)
    network.load_state_dict({"users": torch.ones(1, 1), "items": torch.tensor([[-50.0], [-50.0]])})
    batch = Batch(np.zeros(1, np.int32), np.array([[0, 1]], np.int32), np.ones(1, np.float32), 0)
    loss, gradients = FusedStep(network, GradientSettings(loss="probit"), 1)(batch)
    assert loss == pytest.approx(1254.831361 / 2, rel=1e-6)
    assert gradients["items"].values[0].item() == pytest.approx(-50.019984 / 2, rel=1e-5)


def test_small_batches_train_alike_whether_or_not_adams_moves_are_deferred(monkeypatch):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(300, size=2000), "item": rng.integers(400, size=2000)})

    def fitted():
        model = neuralcf.NeuMF(preset="paper", batch_size=20, epochs=2, l2=0.01, activation="tanh")
        return module_of(model.fit(log, validation=False))

    caught_up, catch_up = [], optimizers.DeferredAdam.catch_up
    monkeypatch.setattr(
        optimizers.DeferredAdam, "catch_up", lambda *given: caught_up.append(catch_up(*given))
    )
    deferred, calls = fitted(), len(caught_up)
    monkeypatch.setattr(optimizers, "_is_read_sparsely", lambda table, settings: False)
    torch.testing.assert_close(deferred.state_dict(), fitted().state_dict(), atol=1e-3, rtol=0)
    assert len(caught_up) == calls > 1000
