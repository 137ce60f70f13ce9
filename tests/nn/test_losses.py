import math

import pytest
import torch

from neuralcf.nn import losses


def row(*scores):
    return torch.tensor([scores], dtype=torch.float64, requires_grad=True)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize(
    ("loss", "score", "label", "expected"),
    [
        (losses.logistic, 0, 1, math.log(2)),
        (losses.probit, 0, 0, math.log(2)),
        (losses.logistic, 1, 1, 0.313262),
        (losses.logistic, 1, 0, 1.313262),
        (losses.probit, 1, 1, 0.172754),
        (losses.probit, 1, 0, 1.841022),
        (losses.probit, -10, 1, 53.231285),
    ],
)
def test_log_loss(loss, score, label, expected):
    assert loss(row(score), row(label)).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("scores", "value", "slope"),
    [((0, 0), 0.693147, -0.5), ((2, 0.5), 0.201413, -0.182426), ((-100, 100), 200, -1)],
)
def test_bpr(scores, value, slope):
    scores = row(*scores)
    loss = losses.bpr(scores)
    loss.backward()
    assert loss.item() == pytest.approx(value, abs=1e-5)
    assert scores.grad[0].tolist() == pytest.approx([slope, -slope], abs=1e-5)
    assert losses.bpr(scores + 7).item() == pytest.approx(value, abs=1e-5)


def test_the_pools_gradient_by_finite_differences():
    users, pool = (normal(rows, 3).double().requires_grad_() for rows in (4, 5))
    false_negatives = torch.tensor([[0, 2, 2], [1, 1, 4]])
    assert torch.autograd.gradcheck(
        lambda *both: losses.PoolLogSumExp.apply(*both, normal(5).double(), false_negatives), (users, pool)
    )
