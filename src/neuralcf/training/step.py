"""What the trainer needs from a way to compute gradients."""

from typing import NamedTuple, Protocol

from torch import Tensor

from neuralcf.training.batches import Batch


class Gradient(NamedTuple):
    values: Tensor
    rows: Tensor | None = None
    """The distinct rows that `values` are for; None where they are for the whole parameter."""


class Step(Protocol):
    parameters: dict[str, Tensor]
    """What the optimiser updates, under the names that gradients have. Tables keep their own names."""

    def __call__(self, batch: Batch) -> tuple[float, dict[str, Gradient]]:
        """The batch's mean loss, and its gradients, which are valid until the next call."""
        ...
