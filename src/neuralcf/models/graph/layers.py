"""Graph convolutions, each of which makes a node's next vector from its own and its neighbours'.

In formulas, E [nodes, width] holds the nodes' vectors, and * is the element-wise product. With A the
adjacency matrix and D the degrees, S = D^-1/2 A D^-1/2 and T = (D+I)^-1 (A+I).
"""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from neuralcf.kernels.constants import LEAKY_RELU_SLOPE, MIN_FUSED_NODES
from neuralcf.models.graph.edges import Normalization
from neuralcf.nn.network import dropout_mask


class GraphConv(nn.Module):
    """One round of message passing, from vectors of width `inputs` to vectors of width `outputs`.

    `GraphNetwork` calls `message` on every node, sums each node's incoming messages with the weights of the
    adjacency matrix, and passes the sums to `forward`. A subclass supplies `update`.
    """

    normalization: ClassVar[Normalization] = "symmetric"
    """How the adjacency matrix is normalised."""
    drops_whole_messages: ClassVar[bool] = False
    """Whether message dropout removes whole messages, and not single units of the layer's output."""
    identity_gain: ClassVar[float] = 1.0
    """The scale of the identity initialisation, at which the layer keeps the size of its vectors."""
    includes_input: ClassVar[bool] = True
    """Whether the embeddings E^0 are among the layers that make up a node's final vector."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

    def reset_parameters(self, identity: bool, generator: torch.Generator) -> None:
        """Draw every parameter Xavier-uniform, or with `identity` make the layer pass its inputs on.

        The generator advances equally in both cases.
        """
        for parameter in self.parameters():
            fan_in, fan_out = parameter.shape[-2:] if parameter.ndim > 1 else (1, len(parameter))
            bound = math.sqrt(6 / (fan_in + fan_out))
            parameter.uniform_(-bound, bound, generator=generator)
        if identity:
            for parameter in self.parameters():
                parameter.zero_()
            for matrix in self.identity_weights():
                matrix.fill_diagonal_(self.identity_gain)

    def identity_weights(self) -> list[Tensor]:
        """Return the matrices that the identity initialisation sets. It sets everything else to zero."""
        return []

    def message(self, x: Tensor) -> Tensor:
        """Return the messages that nodes with the vectors x [nodes, inputs] send to their neighbours."""
        return x

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        """Return the nodes' next vectors [nodes, outputs].

        Args:
            x: The nodes' vectors, [nodes, inputs].
            aggregated: The weighted sum of each node's incoming messages, [nodes, inputs].
            self_weights: The weight of each node's message to itself, [nodes]. It is 1 but for dropout.
        """
        raise NotImplementedError

    def forward(
        self, x: Tensor, aggregated: Tensor, self_weights: Tensor, dropout: float, generator: torch.Generator
    ) -> Tensor:
        """Return the next layer's input: the result of `update`, after dropout at this rate."""
        updated = self.update(x, aggregated, self_weights)
        return updated * dropout_mask(updated.shape, dropout, generator) if dropout else updated

    def readout(self, x: Tensor) -> Tensor:
        """Return this layer's part of a node's final vector, given its output x."""
        return x


class LightGCNConv(GraphConv):
    """S E, with no weights and no activation (He et al., SIGIR 2020). It is also NGCF's SVD++ layer."""

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        return aggregated


class NGCFConv(GraphConv):
    """LeakyReLU((S+I) E W1 + (S E * E) W2), as NGCF's paper writes it (Wang et al., SIGIR 2019)."""

    drops_whole_messages = True
    identity_gain = 0.5

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weights = nn.Parameter(torch.empty(2, inputs, outputs))

    def identity_weights(self) -> list[Tensor]:
        return [self.weights[0]]

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        sum_term = (aggregated + self_weights[:, None] * x) @ self.weights[0]
        product_term = (aggregated * x) @ self.weights[1]
        return leaky_relu(sum_term + product_term, LEAKY_RELU_SLOPE)

    def forward(
        self, x: Tensor, aggregated: Tensor, self_weights: Tensor, dropout: float, generator: torch.Generator
    ) -> Tensor:
        """Return the next layer's input, by a compiled kernel where there are many nodes on the CPU."""
        if not x.is_cpu or x.dtype != torch.float32 or len(x) < MIN_FUSED_NODES:
            return super().forward(x, aggregated, self_weights, dropout, generator)
        from neuralcf.models.graph.fused import FusedNGCFConv  # it imports Numba, which is slow to load

        key = int(torch.randint(2**32, (), generator=generator)) if dropout else 0
        return FusedNGCFConv.apply(aggregated, x, *self._kernel_arguments(self_weights), dropout, key)

    def _kernel_arguments(self, self_weights: Tensor) -> tuple[Tensor, Tensor, Tensor, bool]:
        """Return the kernel's self weights, weights and biases, and whether it activates each branch."""
        return self_weights, self.weights, torch.zeros_like(self.weights[:, 0]), False


class NGCFCodeConv(NGCFConv):
    """NGCF's layer as its authors coded it: LeakyReLU(Z W1 + b1) + LeakyReLU((Z * E) W2 + b2), Z = T E.

    Its readout is scaled to length 1.
    """

    normalization = "mean with self"
    drops_whole_messages = False
    identity_gain = 1.0
    file_names: ClassVar[dict[str, str]] = {"biases": "offsets"}

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.biases = nn.Parameter(torch.empty(2, 1, outputs))

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        branches = torch.stack([aggregated, aggregated * x]) @ self.weights + self.biases
        return leaky_relu(branches, LEAKY_RELU_SLOPE).sum(dim=0)

    def readout(self, x: Tensor) -> Tensor:
        return normalize(x)

    def _kernel_arguments(self, self_weights: Tensor) -> tuple[Tensor, Tensor, Tensor, bool]:
        return torch.zeros_like(self_weights), self.weights, self.biases[:, 0], True


class GCMCConv(GraphConv):
    """H = LeakyReLU(T E W + b), read out as H W_out + b_out (GC-MC: van den Berg et al., 2017)."""

    normalization = "mean with self"
    includes_input = False
    file_names: ClassVar[dict[str, str]] = {"update_linear": "inner", "readout_linear": "outer"}

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.update_linear = _Linear(inputs, outputs)
        self.readout_linear = _Linear(outputs, outputs)

    def identity_weights(self) -> list[Tensor]:
        return [self.update_linear.weight, self.readout_linear.weight]

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        return leaky_relu(self.update_linear(aggregated), LEAKY_RELU_SLOPE)

    def readout(self, x: Tensor) -> Tensor:
        return self.readout_linear(x)


class PinSageConv(GraphConv):
    """ReLU([E ; D^-1 A ReLU(E W_n + b_n)] W + b), scaled to length 1 (PinSage: Ying et al., KDD 2018)."""

    normalization = "mean"
    file_names: ClassVar[dict[str, str]] = {"message_linear": "message", "update_linear": "joined"}

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.message_linear = _Linear(inputs, inputs)
        self.update_linear = _Linear(2 * inputs, outputs)

    def identity_weights(self) -> list[Tensor]:
        return [self.message_linear.weight, *self.update_linear.weight.chunk(2)]

    def message(self, x: Tensor) -> Tensor:
        return self.message_linear(x).relu_()

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        concatenated = torch.cat([self_weights[:, None] * x, aggregated], dim=1)
        return normalize(self.update_linear(concatenated).relu_())


class SpectralConv(GraphConv):
    """sigmoid((U U' + U Lambda U') E W), the layer of SpectralCF (Zheng et al., RecSys 2018).

    U and Lambda are the eigenvectors and eigenvalues of the Laplacian. For the symmetric Laplacian
    U Lambda U' = I - S, so the operator is 2I - S and nothing has to be decomposed.
    """

    identity_gain = 0.5

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight = nn.Parameter(torch.empty(inputs, outputs))

    def identity_weights(self) -> list[Tensor]:
        return [self.weight]

    def update(self, x: Tensor, aggregated: Tensor, self_weights: Tensor) -> Tensor:
        return ((2 * self_weights[:, None] * x - aggregated) @ self.weight).sigmoid()


class _Linear(nn.Module):
    """x W + b. Unlike `nn.Linear`, it draws nothing from the global random state when it is made."""

    file_names: ClassVar[dict[str, str]] = {"bias": "offset"}

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)
