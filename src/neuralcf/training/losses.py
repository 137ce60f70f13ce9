"""The loss of a batch: chosen by a model's settings, or given by a model that has its own.

The formulas are in `neuralcf.nn.losses`. The functions here apply them, with the rows' weights.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.own_code import code_name
from neuralcf.nn import losses
from neuralcf.training.settings import GradientSettings

_POINTWISE = {"log": losses.logistic, "probit": losses.probit, "squared": losses.squared}
_NEGATIVES_NAME = re.compile(r".*neg.*|n", re.IGNORECASE)
_LABELS_NAME = re.compile(r".*(label|target|true|truth).*|y|t", re.IGNORECASE)


class LossInputs(NamedTuple):
    """A loss's inputs for some rows of a batch, other than their scores. `Batch` describes the fields."""

    weights: Tensor
    ratings: Tensor | None = None
    margins: Tensor | None = None
    log_q: Tensor | float = 0.0
    """The logQ correction of each score."""


BatchLoss = Callable[[Tensor, LossInputs], Tensor]
"""A function from some rows' training scores and other inputs to the weighted loss of each row."""


def default_loss(settings: GradientSettings) -> BatchLoss:
    """Return the loss that the settings name, which for ratings is the squared error."""
    if callable(settings.loss):
        return function_loss(settings.loss)

    def loss(scores: Tensor, inputs: LossInputs) -> Tensor:
        if inputs.ratings is not None:
            return inputs.weights * losses.squared(scores[:, 0], inputs.ratings)
        return row_losses(settings, scores, inputs.weights, inputs.log_q)

    return loss


def function_loss(function: Callable[..., Any]) -> BatchLoss:
    """Return a user's function as a loss, whose value is the mean of whatever the function returns.

    A function of one parameter gets the scores [B, 1 + K], with the positive first. For one of two, the name
    of the second decides between `(scores, labels)`, both of that shape, and `(positive [B, 1], negative
    [B, K])`. Either call would run without an error, so a name that says neither is refused.
    """
    parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    names = [one.name for one in parameters if one.default is one.empty and one.kind is not one.VAR_KEYWORD]
    takes_any = any(one.kind is one.VAR_POSITIONAL for one in parameters)
    is_pairwise = len(names) == 2 and _NEGATIVES_NAME.fullmatch(names[1])
    is_pointwise = takes_any or (len(names) == 2 and _LABELS_NAME.fullmatch(names[1]))
    if not (is_pairwise or is_pointwise or len(names) == 1):
        raise NeuralCFError(
            f"The loss {code_name(function)} must take (scores, labels), (positive, negative) or (scores), "
            f"and it takes ({', '.join(names)}). The parameters' names decide which it is given."
        )

    def call(scores: Tensor) -> Any:
        if is_pairwise:
            return function(scores[:, :1], scores[:, 1:])
        if not is_pointwise:
            return function(scores)
        labels = torch.zeros_like(scores)
        labels[:, 0] = 1
        return function(scores, labels)

    def loss(scores: Tensor, inputs: LossInputs) -> Tensor:
        # The function may average its rows, so a row's weight is put on its gradient and not on its value.
        value = call(scores.detach() + inputs.weights[:, None] * (scores - scores.detach()))
        if not isinstance(value, Tensor) or (scores.requires_grad and not value.requires_grad):
            raise NeuralCFError(f"The loss {code_name(function)} must return a tensor made from the scores.")
        return value.mean().expand(len(scores))

    return loss


def hinge_loss(margin: float) -> BatchLoss:
    """Return LRML's loss, which asks the positive to lead each negative by `margin`."""

    def loss(scores: Tensor, inputs: LossInputs) -> Tensor:
        return inputs.weights * losses.hinge(scores, margin)

    return loss


def hop_loss() -> BatchLoss:
    """Return HOP-Rec's loss: BPR over the negatives within each row's margin, which the batch gives."""

    def loss(scores: Tensor, inputs: LossInputs) -> Tensor:
        assert inputs.margins is not None
        return inputs.weights * losses.truncated_bpr(scores, inputs.margins)

    return loss


def level_loss(level_of: Callable[[Tensor], Tensor]) -> BatchLoss:
    """Return GC-MC's loss: the cross-entropy of logits over rating levels.

    `level_of` maps ratings to the indices of their levels.
    """

    def loss(scores: Tensor, inputs: LossInputs) -> Tensor:
        assert inputs.ratings is not None
        return inputs.weights * cross_entropy(scores, level_of(inputs.ratings), reduction="none")

    return loss


def row_losses(
    settings: GradientSettings, scores: Tensor, weights: Tensor, log_q: Tensor | float = 0.0
) -> Tensor:
    """Return the weighted ranking loss of each row of scores: the positive's, then its negatives'.

    A pointwise loss is the mean over a row's labelled pairs, and the row's weight is the positive's alone.
    """
    if settings.loss == "bpr":
        return weights * losses.bpr(scores)
    if not settings.pointwise:
        logits = scores / (settings.temperature or 1) - log_q
        return weights * _contrastive(settings, logits[:, 0], logits[:, 1:].logsumexp(dim=1))
    if settings.loss == "squared" and settings.output_activation == "sigmoid":
        scores = scores.sigmoid()
    labels = scores.new_zeros(scores.shape[1])
    labels[0] = 1
    values = _POINTWISE[str(settings.loss)](scores, labels)
    return (weights * values[:, 0] + settings.negative_weight * values[:, 1:].sum(dim=1)) / scores.shape[1]


def pool_losses(
    settings: GradientSettings,
    users: Tensor,
    items: Tensor,
    positive_offsets: Tensor,
    pool_offsets: Tensor,
    false_negatives: Tensor,
) -> Tensor:
    """Return each row's softmax or bsl loss of dot products, against a pool of shared negatives.

    `items` holds the vector of each row's positive, and then those of the pool. The offsets are added to the
    logits. `false_negatives` is as in `Pool`. A row for which the whole pool is false has a loss of 0.
    """
    rows = len(users)
    users = users / (settings.temperature or 1)
    positives, pool = items.split([rows, len(items) - rows])
    negative_logsumexp = losses.PoolLogSumExp.apply(users, pool, pool_offsets, false_negatives)
    positive_logits = (users * positives).sum(dim=1) + positive_offsets
    has_negatives = negative_logsumexp > losses.MASKED_LOGIT / 2
    return _contrastive(settings, positive_logits, negative_logsumexp) * has_negatives


def _contrastive(settings: GradientSettings, positive_logits: Tensor, negative_logsumexp: Tensor) -> Tensor:
    if settings.loss == "bsl":
        return losses.bsl(positive_logits, negative_logsumexp, settings.rho)
    return losses.softmax(positive_logits, negative_logsumexp)
