import math

import numpy as np
import pytest
import torch

from neuralcf.training.batches import Batch
from neuralcf.training.optimizers import SGD, Adam, ClippedSGD, DeferredAdam, Optimizer, RowAdam
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient, add_l2_penalty


def gradients(by_rows, count=12):
    """Some gradients of a 9 x 5 table, each on four rows, as (Gradient, the same in full)."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        rows = torch.randperm(9, generator=generator)[:4]
        full = torch.zeros(9, 5).index_copy(0, rows, torch.randn(4, 5, generator=generator))
        yield (Gradient(full[rows], rows) if by_rows else Gradient(full)), full


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.parametrize(("rule", "peer"), [(Adam, torch.optim.Adam), (SGD, torch.optim.SGD)])
def test_rules_equal_pytorchs(rule, peer, by_rows, compiled):
    ours, theirs = rule(torch.ones(9, 5), 2), torch.ones(9, 5, requires_grad=True)
    ours.compiled, optimizer = compiled, peer([theirs], lr=0.1, foreach=False)
    for step, (gradient, full) in enumerate(gradients(by_rows), 1):
        ours.apply(gradient, 0.1, step)
        theirs.grad = full
        optimizer.step()
    torch.testing.assert_close(ours.values, theirs.detach())


@pytest.mark.parametrize("size", [1.0, 1e-6], ids=["large gradients", "gradients near epsilon"])
def test_deferred_adam_shows_each_step_the_rows_that_pytorchs_adam_has(size):
    generator = torch.Generator().manual_seed(0)
    ours, theirs = DeferredAdam(torch.zeros(300, 5), 1), torch.zeros(300, 5, requires_grad=True)
    optimizer, tolerance = torch.optim.Adam([theirs], foreach=False), 1e-5 if size == 1 else 1e-3
    for step in range(1, 1500):  # past the most steps that are deferred at once
        rate, rows = 0.001 * (1 - step / 2000), torch.randperm(300, generator=generator)[:3]
        ours.catch_up(rows.int().numpy().repeat(2))
        torch.testing.assert_close(ours.values[rows], theirs.detach()[rows], atol=tolerance, rtol=0)
        gradient = size * torch.randn(3, 5, generator=generator)
        ours.apply(Gradient(gradient, rows), rate, step)
        theirs.grad, optimizer.param_groups[0]["lr"] = torch.zeros(300, 5).index_copy(0, rows, gradient), rate
        optimizer.step()
    assert (ours.values - theirs).abs().max() > 0.001, "the last rows' momentum is still to come"
    ours.flush()
    torch.testing.assert_close(ours.values, theirs.detach(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("by_rows", [True, False])
def test_row_adam_follows_its_formula_and_leaves_other_rows_alone(by_rows, compiled):
    ours, expected, moments = RowAdam(torch.ones(9, 5), 2), torch.ones(9, 5), {}
    ours.compiled = compiled
    for step, (gradient, full) in enumerate(gradients(by_rows, 40), 1):
        ours.apply(gradient, 0.1, step)
        if step % 16 == 0:  # every row's moment decays, for 16 steps at once
            moments = {row: moment * 0.999**16 for row, moment in moments.items()}
        for row, values in enumerate(full):
            if mean := float(values.square().mean()):
                moments[row] = moments.get(row, 0) + 0.001 * mean
                expected[row] -= 0.1 * values / math.sqrt(moments[row] / (1 - 0.999**step))
    torch.testing.assert_close(ours.values, expected)
    assert ours.state[0].shape == (9,)


def test_weight_decay_shrinks_tables_and_nothing_else():
    parameters = {"users": torch.ones(2, 2), "layer": torch.ones(2)}
    settings = GradientSettings(optimizer="sgd", learning_rate=0.01, weight_decay=0.3)
    optimizer = Optimizer(parameters, ["users"], settings, 1)
    for _ in range(50):
        optimizer.step({}, 0.5)
    optimizer.flush()
    assert parameters["users"][0, 0].item() == pytest.approx(math.exp(-50 * 0.5 * 0.01 * 0.3))
    assert parameters["layer"].tolist() == [1, 1]


def test_l2_is_half_the_squared_embeddings_per_row():
    users, items = (torch.rand(4, 3, requires_grad=True) for _ in range(2))
    batch = Batch(np.array([2, 2, 0]), np.array([[1, 3, 3], [3, 0, 1], [1, 0, 3]]), np.ones(3), 0)
    squares = items[batch.items].square().sum(dim=2)
    expected = (
        0.7 / 2 * (users[batch.users].square().sum(dim=1) + squares[:, 0] + squares[:, 1:].mean(dim=1)).mean()
    )
    expected.backward()
    found = {
        "users": Gradient(torch.zeros(4, 3)),
        "items": Gradient(torch.zeros(3, 3), torch.tensor([3, 0, 1])),
    }
    value = add_l2_penalty(batch, 0.7, {"users": ("user", users), "items": ("item", items)}, found)
    assert value == pytest.approx(expected.item())
    torch.testing.assert_close(found["users"].values, users.grad)
    torch.testing.assert_close(found["items"].values, items.grad[[3, 0, 1]])


def test_clipped_sgd_shortens_only_the_steps_that_are_too_long():
    rule = ClippedSGD(torch.zeros(3, 2), 1)
    rule.apply(Gradient(torch.tensor([[30.0, 40.0], [0.3, 0.4], [0.0, 0.0]])), 0.1, 1)
    torch.testing.assert_close(rule.values, -torch.tensor([[0.18, 0.24], [0.03, 0.04], [0.0, 0.0]]))
