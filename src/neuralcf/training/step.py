"""A step's gradients: the interface that computes them, and the `l2` penalty that is added to them."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from neuralcf.core.device import upload
from neuralcf.training.batches import Batch


class Gradient(NamedTuple):
    """The gradient of one parameter: dense, or for some of its rows."""

    values: Tensor
    rows: Tensor | None = None
    """The distinct rows that `values` are for, or None where they are for the whole parameter."""


LossAndGradients = tuple[float, dict[str, Gradient]]
"""A batch's mean loss, and the gradient of each parameter that has one, by name."""


class Step(Protocol):
    """Computes the loss and gradients of a batch, by autograd or by a compiled kernel."""

    parameters: dict[str, Tensor]
    """The tensors that the optimiser updates, under the gradients' names. Tables keep their own names."""

    def __call__(self, batch: Batch) -> LossAndGradients:
        """Return the batch's mean loss and its gradients, which are valid until the next call."""
        ...


@runtime_checkable
class SparseStep(Protocol):
    """A step that can say beforehand which rows of the embedding tables it will read."""

    def rows_read(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return the rows that a batch's loss depends on, by their table's name."""


def add_l2_penalty(
    batch: Batch, l2: float, tables: dict[str, tuple[str, Tensor]], gradients: dict[str, Gradient]
) -> float:
    """Add the penalty's gradient to `gradients`, in place, and return the penalty.

    The penalty is the mean over rows of l2 / 2 * (|user|^2 + |positive|^2 + the mean of |negative|^2).
    `tables` maps each embedding table's name to its side (as in `Network.tables`) and the table itself.
    """
    indices_of = {"user": batch.users[:, None], "item": batch.items, "positive": batch.items[:, :1]}
    penalty = 0.0
    for name, (indexed_by, table) in tables.items():
        if indexed_by not in indices_of:
            continue
        indices = upload(indices_of[indexed_by], table.device)
        weights = table.new_full(indices.shape, l2 / len(indices))
        weights[:, 1:] /= max(indices.shape[1] - 1, 1)  # a row's negatives count as one
        rows, slots = indices.flatten().long().unique(return_inverse=True)
        vectors = table.detach()[rows]
        gradient = table.new_zeros(len(rows)).index_add_(0, slots, weights.flatten())[:, None] * vectors
        penalty += float((gradient * vectors).sum()) / 2
        _add_rows(gradients[name], rows, gradient)
    return penalty


def _add_rows(gradient: Gradient, rows: Tensor, values: Tensor) -> None:
    """Add to a gradient at these rows of its parameter. A sparse gradient must hold them all already."""
    if gradient.rows is not None:
        sorted_rows, positions = gradient.rows.sort()
        rows = positions[torch.searchsorted(sorted_rows, rows)]
    gradient.values.index_add_(0, rows, values)
