"""Loss functions of tensors. `neuralcf.training.losses` chooses among them by a model's settings.

A pointwise loss takes raw scores and labels, and returns a value for each. The others return a value for each
row. Where they take scores [B, 1 + K], a row holds the positive's score and then those of its K negatives.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

MASKED_LOGIT = -1e30
"""The logit of a false negative, which removes it from a softmax."""
_LOWEST_EXPONENT = -40.0  # any lower, and products become subnormal numbers, which are slow


def logistic(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy with a logistic link: ln(1 + e^s) - y s."""
    return softplus((1 - 2 * labels) * scores)


def probit(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy with a probit link: -ln Phi((2y - 1) s)."""
    return -torch.special.log_ndtr((2 * labels - 1) * scores)


def squared(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the squared error: (s - y)^2."""
    return (scores - labels).square()


def bpr(scores: Tensor) -> Tensor:
    """Return the Bayesian personalised ranking loss: the mean over negatives j of ln(1 + e^(s_j - s_i))."""
    return softplus(scores[:, 1:] - scores[:, :1]).mean(dim=1)


def truncated_bpr(scores: Tensor, margins: Tensor) -> Tensor:
    """Return the BPR loss, counting 0 for a negative that trails by more than its row's margin."""
    leads = scores[:, :1] - scores[:, 1:]
    within_margin = leads.detach() <= margins[:, None]
    return (within_margin * softplus(-leads)).mean(dim=1)


def hinge(scores: Tensor, margin: float) -> Tensor:
    """Return the pairwise hinge loss: the mean over negatives j of max(0, margin + s_j - s_i)."""
    return (margin + scores[:, 1:] - scores[:, :1]).relu().mean(dim=1)


def softmax(positive_logits: Tensor, negative_logsumexp: Tensor) -> Tensor:
    """Return the sampled softmax loss, -z_i + ln(e^z_i + sum_j e^z_j), given z_i and ln sum_j e^z_j."""
    return softplus(negative_logsumexp - positive_logits)


def bsl(positive_logits: Tensor, negative_logsumexp: Tensor, rho: float) -> Tensor:
    """Return the bilateral softmax loss, -z_i + rho ln sum_j e^z_j, given z_i and ln sum_j e^z_j."""
    return rho * negative_logsumexp - positive_logits


class PoolLogSumExp(torch.autograd.Function):
    """Computes ln sum_j exp(u . v_j + offset_j) for each user u, over a pool of shared negatives v_j.

    `false_negatives` [2, N] holds the rows and the columns of the cells to leave out. The backward pass is
    written by hand, so that it needs one rows x pool matrix where autograd would keep ten.
    """

    @staticmethod
    def forward(
        context: Any, users: Tensor, pool: Tensor, offsets: Tensor, false_negatives: Tensor
    ) -> Tensor:
        logits = torch.addmm(offsets, users, pool.T)
        logits[false_negatives[0], false_negatives[1]] = MASKED_LOGIT
        row_max = logits.amax(dim=1, keepdim=True)
        exponentials = logits.sub_(row_max).clamp_(min=_LOWEST_EXPONENT).exp_()
        row_sum = exponentials.sum(dim=1, keepdim=True)
        context.save_for_backward(users, pool, exponentials, row_sum)
        return (row_max + row_sum.log())[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        users, pool, exponentials, row_sum = context.saved_tensors
        scale = gradient[:, None] / row_sum
        offset_gradient = exponentials * scale if context.needs_input_grad[2] else None
        user_gradient = (exponentials @ pool).mul_(scale)
        pool_gradient = exponentials.T @ (users * scale)
        return user_gradient, pool_gradient, offset_gradient, None
