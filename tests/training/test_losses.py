import math

import pytest
import torch

from neuralcf.training import losses
from neuralcf.training.settings import GradientSettings


def row(*scores):
    return torch.tensor([scores], dtype=torch.float64, requires_grad=True)


def test_weighted_squared_loss():
    settings = GradientSettings(loss="squared", negative_weight=0.5)
    assert 2 * losses.row_losses(settings, row(0.8, 0.3), torch.ones(1)).item() == pytest.approx(0.085)


def test_squared_loss_after_a_sigmoid():
    settings = GradientSettings(loss="squared", output_activation="sigmoid")
    assert losses.row_losses(settings, row(0, 0), torch.ones(1)).item() == pytest.approx(0.25)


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


def test_hinge_loss_counts_what_each_lead_lacks_of_the_margin():
    inputs = losses.LossInputs(weights=torch.tensor([2.0]))
    assert losses.hinge_loss(0.5)(row(1, 0.8, -3), inputs).item() == pytest.approx(2 * (0.3 + 0) / 2)


def test_hop_loss_leaves_out_negatives_beyond_the_rows_margin():
    inputs = losses.LossInputs(weights=torch.tensor([0.5]), margins=torch.tensor([1.0]))
    assert losses.hop_loss()(row(1, 1, -3), inputs).item() == pytest.approx(0.5 * math.log(2) / 2)


def test_level_loss_is_the_cross_entropy_of_the_ratings_level():
    inputs = losses.LossInputs(weights=torch.tensor([2.0]), ratings=torch.tensor([2.0]))
    loss = losses.level_loss(lambda ratings: ratings.long() - 1)
    assert loss(row(0, math.log(3)), inputs).item() == pytest.approx(-2 * math.log(3 / 4))
