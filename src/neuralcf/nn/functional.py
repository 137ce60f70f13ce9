"""The losses as plain functions of logits. Each returns the mean over its batch.

A pointwise loss takes `scores` and `labels` of one shape. A pairwise loss takes the scores of the `positive`
items, [B] or [B, 1], and those of their `negative` items, [B] or [B, K].
"""

import torch
from torch import Tensor

from neuralcf.nn import losses


def log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy of sigmoid(scores), which is equation 7 of the NCF paper."""
    return losses.logistic(scores, _like(scores, labels)).mean()


def probit_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy with the normal distribution function in place of the sigmoid."""
    return losses.probit(scores, _like(scores, labels)).mean()


def squared_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the squared error, which is equation 5 of the NCF paper with equal weights."""
    return losses.squared(scores, _like(scores, labels)).mean()


def bpr_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Return -ln sigmoid(positive - negative), which is equation 11 of the NGCF paper without its penalty."""
    return losses.bpr(_rows(positive, negative)).mean()


def hinge_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """Return max(0, margin + negative - positive)."""
    return losses.hinge(_rows(positive, negative), margin).mean()


def softmax_loss(positive: Tensor, negative: Tensor, temperature: float = 1.0) -> Tensor:
    """Return the cross-entropy of each positive under a softmax over it and its negatives."""
    logits = _rows(positive, negative) / temperature
    return losses.softmax(logits[:, 0], logits[:, 1:].logsumexp(dim=1)).mean()


def _like(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the labels in the scores' type. Shapes such as [B] and [B, 1] would broadcast to nonsense."""
    if labels.shape != scores.shape:
        raise ValueError(f"The scores have the shape {list(scores.shape)}, the labels {list(labels.shape)}.")
    return labels.to(scores.dtype)


def _rows(positive: Tensor, negative: Tensor) -> Tensor:
    """Return a row [B, 1 + K] for each positive: its score, and then those of its negatives."""
    return torch.column_stack([positive.reshape(len(positive)), negative])
