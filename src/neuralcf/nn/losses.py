"""Losses. Each takes rows of raw scores, the positive first, and gives a value for each row."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from neuralcf.training.settings import GradientSettings

_BARRED = -1e30
_NEGLIGIBLE = -40.0  # lower, and products become subnormal numbers, which are slow


def logistic(scores: Tensor, labels: Tensor) -> Tensor:
    return softplus((1 - 2 * labels) * scores)


def probit(scores: Tensor, labels: Tensor) -> Tensor:
    return -torch.special.log_ndtr((2 * labels - 1) * scores)


def squared(scores: Tensor, labels: Tensor) -> Tensor:
    return (scores - labels).square()


def bpr(scores: Tensor) -> Tensor:
    return softplus(scores[:, 1:] - scores[:, :1]).mean(dim=1)


def softmax(positive: Tensor, others: Tensor) -> Tensor:
    """`others` is the log of the sum of the exponentials of the negatives' logits."""
    return softplus(others - positive)


def bsl(positive: Tensor, others: Tensor, rho: float) -> Tensor:
    return rho * others - positive


_POINTWISE = {"log": logistic, "probit": probit, "squared": squared}


def contrast(settings: GradientSettings, positive: Tensor, others: Tensor) -> Tensor:
    return bsl(positive, others, settings.rho) if settings.loss == "bsl" else softmax(positive, others)


def row_losses(
    settings: GradientSettings, scores: Tensor, weights: Tensor, log_q: Tensor | float = 0.0
) -> Tensor:
    """A pointwise loss is the mean over a row's labelled pairs, and its weight is the positive's alone."""
    if settings.loss == "bpr":
        return weights * bpr(scores)
    if not settings.pointwise:
        logits = scores / (settings.temperature or 1) - log_q
        return weights * contrast(settings, logits[:, 0], logits[:, 1:].logsumexp(dim=1))
    if settings.loss == "squared" and settings.output_activation == "sigmoid":
        scores = scores.sigmoid()
    labels = scores.new_zeros(scores.shape[1])
    labels[0] = 1
    values = _POINTWISE[settings.loss](scores, labels)
    return (weights * values[:, 0] + settings.negative_weight * values[:, 1:].sum(dim=1)) / scores.shape[1]


def pool_losses(
    settings: GradientSettings, users: Tensor, items: Tensor, own: Tensor, offsets: Tensor, barred: Tensor
) -> Tensor:
    """The softmax or bsl loss of dot products. `items` has each row's positive, and then the pool.

    `own` is added to the positives' logits and `offsets` to the pool's. `barred` holds the rows and the
    columns of the pool's cells that are no negatives.
    """
    rows, users = len(users), users / (settings.temperature or 1)
    positives, pool = items.split([rows, len(items) - rows])
    others = PoolLogSumExp.apply(users, pool, offsets, barred)
    return contrast(settings, (users * positives).sum(dim=1) + own, others) * (others > _BARRED / 2)


class PoolLogSumExp(torch.autograd.Function):
    """ln of the sum over j of exp(u.v_j + offset_j). By hand, it needs one rows x pool matrix and not ten."""

    @staticmethod
    def forward(context: Any, users: Tensor, pool: Tensor, offsets: Tensor, barred: Tensor) -> Tensor:
        logits = torch.addmm(offsets, users, pool.T)
        logits[barred[0], barred[1]] = _BARRED
        top = logits.amax(dim=1, keepdim=True)
        mass = logits.sub_(top).clamp_(min=_NEGLIGIBLE).exp_().sum(dim=1, keepdim=True)
        context.save_for_backward(users, pool, logits, mass)
        return (top + mass.log())[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        users, pool, exponentials, mass = context.saved_tensors
        scale = gradient[:, None] / mass
        to_offsets = exponentials * scale if context.needs_input_grad[2] else None
        return (exponentials @ pool).mul_(scale), exponentials.T @ (users * scale), to_offsets, None
