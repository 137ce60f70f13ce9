import math

import pytest
import torch

from neuralcf.nn import losses
from neuralcf.training.settings import GradientSettings


def row(*scores):
    return torch.tensor([scores], dtype=torch.float64, requires_grad=True)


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


def test_weighted_squared_loss():
    settings = GradientSettings(loss="squared", negative_weight=0.5)
    assert 2 * losses.row_losses(settings, row(0.8, 0.3), torch.ones(1)).item() == pytest.approx(0.085)


def test_squared_loss_after_a_sigmoid():
    settings = GradientSettings(loss="squared", output_activation="sigmoid")
    assert losses.row_losses(settings, row(0, 0), torch.ones(1)).item() == pytest.approx(0.25)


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


def test_sampled_softmax():
    settings = GradientSettings(loss="softmax", temperature=0.2)
    assert losses.row_losses(settings, row(0.8, 0.2, -0.1), torch.ones(1)).item() == pytest.approx(
        0.059114, abs=1e-5
    )
    assert losses.row_losses(settings, row(3, 3, 3, 3, 3), torch.ones(1)).item() == pytest.approx(math.log(5))


def test_a_pointwise_weight_is_the_positives_and_a_pairwise_one_the_rows():
    scores, weight = row(1, 1), torch.tensor([3.0])
    pointwise = losses.row_losses(GradientSettings(loss="log"), scores, weight)
    assert pointwise.item() == pytest.approx((3 * 0.313262 + 1.313262) / 2, abs=1e-5)
    assert losses.row_losses(GradientSettings(loss="bpr"), scores, weight).item() == pytest.approx(
        3 * math.log(2)
    )
