"""What the trainer needs from a way of computing gradients."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from torch import Tensor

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
    """What the optimiser updates, under the gradients' names. Embedding tables keep their own names."""

    def __call__(self, batch: Batch) -> LossAndGradients:
        """Return the batch's mean loss and its gradients, which are valid until the next call."""
        ...


@runtime_checkable
class SparseStep(Protocol):
    """A step that can say beforehand which rows of the embedding tables it will read."""

    def rows_read(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return the rows that a batch's loss depends on, by their table's name."""
