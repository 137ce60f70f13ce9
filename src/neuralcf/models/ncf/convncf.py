"""ConvNCF: a convolutional network over the outer product of two embeddings."""

import math
from functools import cache
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from neuralcf.core.settings import one_of, setting
from neuralcf.models.ncf.reranker import RerankerScorer, RerankerSettings
from neuralcf.models.network.scorer import network_tables
from neuralcf.nn.network import PairScoringNetwork
from neuralcf.ranking.protocols import ExportedTables


@cache
def _z_order_expansion(depth: int, side: int) -> Tensor:
    """Return the [d, d * d] matrix that copies each number to its cells: much faster than broadcasting."""
    positions = torch.arange(4**depth)
    sources = sum(((positions >> (2 * bit + side)) & 1) << bit for bit in range(depth))
    return (torch.arange(2**depth)[:, None] == sources).float()


class ConvNetwork(PairScoringNetwork):
    """The map's cells are kept in Z order, so four in a row are a patch and a convolution is one product."""

    def __init__(self, users: int, items: int, factors: int, channels: int, init: str) -> None:
        super().__init__(users, items, factors)
        self.init, self.activations_per_pair = init, factors**2 * (channels + 2) // 2
        inputs = [1] + [channels] * (factors.bit_length() - 2)
        self.kernels = nn.ParameterList(torch.empty(4, count, channels) for count in inputs)
        self.offsets = nn.ParameterList(torch.empty(channels) for _ in inputs)
        self.w, self.b = nn.Parameter(torch.empty(channels)), nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            table.normal_(0, 0.1, generator=self.generator)
        for kernel, offset in zip(self.kernels, self.offsets, strict=True):
            kernel.normal_(0, math.sqrt(0.5 / kernel.shape[1]), generator=self.generator)
            offset.zero_()
        self.w.normal_(0, 0.1, generator=self.generator)
        self.b.zero_()
        if self.init == "product":  # two channels carry the trace's positive and negative parts
            signs = torch.tensor([1.0, -1.0])
            for kernel in self.kernels:
                kernel[..., :2] = 0
                kernel[::3, :2, :2] = (signs[:, None] * signs)[: kernel.shape[1]]
            self.w.mul_(0.1)[:2] = signs

    def outer(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [B, K, d * d], with p_a q_b at the position that interleaves the bits of a and b."""
        of_users, of_items = (_z_order_expansion(len(self.kernels), side).to(users) for side in (1, 0))
        return (users @ of_users)[:, None] * (items @ of_items)

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        cells = self.outer(users, items)
        for kernel, offset in zip(self.kernels, self.offsets, strict=True):
            cells = torch.addmm(offset, cells.reshape(-1, 4 * kernel.shape[1]), kernel.flatten(0, 1)).relu_()
        return (cells @ self.w + self.b).view(items.shape[:2])


class ConvNCFSettings(RerankerSettings):
    factors: int = setting(
        32, "The width of the embeddings: a power of two.", ge=2, le=512, search=one_of(16, 32, 64)
    )
    channels: int = setting(8, "Feature maps in each convolution.", ge=2, search=one_of(8, 16, 32))

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        if self.factors & (self.factors - 1):
            raise ValueError(
                f"Each convolution halves the map, so factors must be a power of two, not {self.factors}"
            )
        return self


class ConvNCFScorer(RerankerScorer[ConvNCFSettings]):
    """Convolutions over the user-item outer product.

    2 x 2 convolutions of stride 2 shrink the interaction map to one score.

    He et al., "Outer Product-based Neural Collaborative Filtering", IJCAI 2018.
    """

    name = "convncf"
    Settings = ConvNCFSettings

    def build_network(self, users: int, items: int) -> ConvNetwork:
        return ConvNetwork(users, items, self.settings.factors, self.settings.channels, self.settings.init)

    def exported_tables(self) -> ExportedTables:
        return network_tables(self)
