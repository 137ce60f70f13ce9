"""Propagation layers. Each makes a node's next vector from its own and the sum of its neighbours'."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from neuralcf.kernels.ngcf_layer import SLOPE
from neuralcf.models.graph.edges import Weighting
from neuralcf.models.graph.fused import LEAST_NODES, FusedLayer
from neuralcf.nn.network import mask


class Layer(nn.Module):
    """LightGCN's and SVD++'s layer: the sum of the neighbours, with no weights and no activation."""

    weighting: ClassVar[Weighting] = "symmetric"
    drops_messages: ClassVar[bool] = False
    """Whether message dropout takes whole messages, and not single numbers of the result."""
    gain: ClassVar[float] = 1.0
    """The identity is scaled by this, so that a layer starts by keeping the size of its vectors."""
    shows_embedding: ClassVar[bool] = True
    """Whether E^0 is part of a node's final vector."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

    def reset_parameters(self, identity: bool, generator: torch.Generator) -> None:
        """Xavier for everything; or with `identity`, weights that pass the neighbours' sum on as it is."""
        for part in self.parameters():
            fan_in, fan_out = (part.shape[-2], part.shape[-1]) if part.ndim > 1 else (1, len(part))
            bound = math.sqrt(6 / (fan_in + fan_out))
            part.uniform_(-bound, bound, generator=generator)
            if identity:
                part.zero_()
        for matrix in self.passing() if identity else ():
            matrix.fill_diagonal_(self.gain)

    def passing(self) -> list[Tensor]:
        """The matrices that start as the identity."""
        return []

    def send(self, vectors: Tensor) -> Tensor:
        return vectors

    def forward(
        self, own: Tensor, heard: Tensor, keep: Tensor, dropout: float, generator: torch.Generator
    ) -> Tensor:
        """The next layer's input. `keep` scales each node's message to itself."""
        values = self.update(own, heard, keep)
        return values * mask(values.shape, dropout, generator) if dropout else values

    def update(self, own: Tensor, heard: Tensor, keep: Tensor) -> Tensor:
        return heard

    def show(self, vectors: Tensor) -> Tensor:
        """What the layer adds to a node's final vector."""
        return vectors


class PaperLayer(Layer):
    """NGCF as the paper writes it: LReLU((S+I) E W1 + (S E * E) W2)."""

    drops_messages = True
    gain = 0.5

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weights = nn.Parameter(torch.empty(2, inputs, outputs))

    def passing(self) -> list[Tensor]:
        return [self.weights[0]]

    def update(self, own: Tensor, heard: Tensor, keep: Tensor) -> Tensor:
        return leaky_relu(
            (heard + keep[:, None] * own) @ self.weights[0] + (heard * own) @ self.weights[1], SLOPE
        )

    def forward(
        self, own: Tensor, heard: Tensor, keep: Tensor, dropout: float, generator: torch.Generator
    ) -> Tensor:
        if not own.is_cpu or own.dtype != torch.float32 or len(own) < LEAST_NODES:
            return super().forward(own, heard, keep, dropout, generator)
        key = int(torch.randint(2**32, (), generator=generator)) if dropout else 0
        return FusedLayer.apply(heard, own, *self.branches(keep), dropout, key)

    def branches(self, keep: Tensor) -> tuple[Tensor, Tensor, Tensor, bool]:
        """This layer in the terms of the compiled one."""
        return keep, self.weights, torch.zeros_like(self.weights[:, 0]), False


class CodeLayer(PaperLayer):
    """NGCF as its authors coded it: Z = T E; LReLU(Z W1 + b1) + LReLU((Z * E) W2 + b2), shown at length 1."""

    weighting = "mean with self"
    drops_messages = False
    gain = 1.0

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.offsets = nn.Parameter(torch.empty(2, 1, outputs))

    def update(self, own: Tensor, heard: Tensor, keep: Tensor) -> Tensor:
        return leaky_relu(torch.stack([heard, heard * own]) @ self.weights + self.offsets, SLOPE).sum(dim=0)

    def branches(self, keep: Tensor) -> tuple[Tensor, Tensor, Tensor, bool]:
        return torch.zeros_like(keep), self.weights, self.offsets[:, 0], True

    def show(self, vectors: Tensor) -> Tensor:
        return normalize(vectors)


class GCMCLayer(Layer):
    """H = LReLU(T E W + b) goes on, and H W_out + b_out is shown."""

    weighting = "mean with self"
    shows_embedding = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.inner, self.outer = _Affine(inputs, outputs), _Affine(outputs, outputs)

    def passing(self) -> list[Tensor]:
        return [self.inner.weight, self.outer.weight]

    def update(self, own: Tensor, heard: Tensor, keep: Tensor) -> Tensor:
        return leaky_relu(self.inner(heard), SLOPE)

    def show(self, vectors: Tensor) -> Tensor:
        return self.outer(vectors)


class PinSageLayer(Layer):
    """ReLU([E ; mean of the neighbours' ReLU(E W_n + b_n)] W + b), at length 1."""

    weighting = "mean"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.message, self.joined = _Affine(inputs, inputs), _Affine(2 * inputs, outputs)

    def passing(self) -> list[Tensor]:
        return [self.message.weight, *self.joined.weight.chunk(2)]

    def send(self, vectors: Tensor) -> Tensor:
        return self.message(vectors).relu_()

    def update(self, own: Tensor, heard: Tensor, keep: Tensor) -> Tensor:
        return normalize(self.joined(torch.cat([keep[:, None] * own, heard], dim=1)).relu_())


class _Affine(nn.Module):
    """Unlike `nn.Linear`, it draws nothing from the global random state when it is made."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.offset = (
            nn.Parameter(torch.empty(inputs, outputs)),
            nn.Parameter(torch.empty(outputs)),
        )

    def forward(self, values: Tensor) -> Tensor:
        return torch.addmm(self.offset, values, self.weight)
