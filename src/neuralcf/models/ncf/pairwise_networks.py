"""The networks of ConvNCF, CMN and LRML. pairwise.py cites their papers."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from neuralcf.core.device import upload
from neuralcf.core.resources import require_memory
from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.nn.network import PairScoringNetwork


@cache
def _z_order_expansion(depth: int, side: int) -> Tensor:
    """Return the [d, d * d] matrix that copies each number to its cells: much faster than broadcasting."""
    positions = torch.arange(4**depth)
    sources = sum(((positions >> (2 * bit + side)) & 1) << bit for bit in range(depth))
    return (torch.arange(2**depth)[:, None] == sources).float()


class ConvNetwork(PairScoringNetwork):
    """ConvNCF's convolutions over the outer product of two embeddings.

    The map's cells are kept in Z order, so four in a row are a patch and a convolution is one product.
    """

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


class MemoryNetwork(PairScoringNetwork):
    """CMN's attention over an item's other users.

    A user's row is [m ; c]: the memory that attention is computed on, and the one that it reads.
    """

    has_local_user_gradients = False

    def __init__(self, users: int, items: int, factors: int, hops: int, neighbours: int, init: str) -> None:
        super().__init__(0, items, factors)
        self.factors, self.most_neighbours, self.init = factors, neighbours, init
        self.activations_per_pair = 2 * factors * neighbours
        self.users = nn.Parameter(torch.empty(users, 2 * factors))
        self.hops = nn.Parameter(torch.empty(hops - 1, factors, factors + 1))
        self.joined = nn.Parameter(torch.empty(factors + 2, 2 * factors + 1))
        self.w = nn.Parameter(torch.empty(factors + 2))

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            table.normal_(0, 0.1, generator=self.generator)
        for weights in (self.hops, self.joined, self.w):
            weights.normal_(0, math.sqrt(1 / self.factors), generator=self.generator)
        if self.init == "product":  # two units carry the positive and the negative part of m.e
            self.joined[:2] = 0
            self.w.mul_(0.1)[:2] = torch.tensor([1.0, -1.0])
            self.joined[:2, : self.factors] = self.w[:2, None]

    def set_data(self, data: Interactions) -> None:
        """Store each item's users, or always the same random sample of them, padded with -1."""
        by_item = data.by_item
        item = np.repeat(np.arange(len(data.items)), data.popularity)
        order = np.argsort(item + generator(0).random(len(item)))
        position = np.arange(len(item)) - by_item.indptr[item]
        width = min(self.most_neighbours, int(position.max()) + 1)
        require_memory(4 * len(data.items) * width, f"cmn on {len(data.items):,} items", "Lower neighbours.")
        self.neighbours = np.full((len(data.items), width), -1, np.int32)
        sampled = position < self.most_neighbours
        self.neighbours[item[sampled], position[sampled]] = by_item.indices[order[sampled]]

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.users.index_select(0, users)[:, : self.factors], self.items.index_select(0, items)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.users.detach()[:, : self.factors], self.items.detach()

    def attend(self, z: Tensor, neighbours: Tensor) -> Tensor:
        """Return the last hop's output o, for pairs with the state z [P, d] and the neighbours [P, n]."""
        rows = self.users.index_select(0, neighbours.clamp(min=0).flatten()).unflatten(0, neighbours.shape)
        (m, c), absent = rows.split(self.factors, dim=2), neighbours < 0

        def read(z: Tensor) -> Tensor:
            logits = (m * z[:, None]).sum(dim=2).masked_fill(absent, -1e30)
            return ((logits.softmax(dim=1) * ~absent)[..., None] * c).sum(dim=1)

        o = read(z)
        for hop in self.hops:
            z = (linear(z, hop[:, :-1], hop[:, -1]) + o).relu()
            o = read(z)
        return o

    def score_offset(self, query: Query, embeddings: Tensor, items: np.ndarray | None) -> Tensor:
        """Return the score less the m.e that `score_pairs` gives. A user is never their own neighbour."""
        assert items is not None
        neighbours = self.neighbours[items]
        neighbours = np.where(neighbours == query.users[:, None, None], -1, neighbours).reshape(
            items.size, -1
        )
        indices, neighbours = (upload(part, embeddings.device).long() for part in (items.ravel(), neighbours))
        m, e = embeddings.repeat_interleave(items.shape[1], dim=0), self.items.index_select(0, indices)
        hidden = linear(
            torch.cat([m * e, self.attend(m + e, neighbours)], dim=1), self.joined[:, :-1], self.joined[:, -1]
        )
        return (hidden.relu() @ self.w - (m * e).sum(dim=1)).view(items.shape)


class RelationNetwork(PairScoringNetwork):
    """LRML's embeddings in the unit ball, and a memory of relation vectors with a key for each."""

    def __init__(self, users: int, items: int, factors: int, memories: int, as_coded: bool) -> None:
        super().__init__(users, items, factors)
        self.as_coded, self.activations_per_pair = as_coded, 4 * factors + 2 * memories
        self.keys, self.memories = (nn.Parameter(torch.empty(memories, factors)) for _ in range(2))

    def reset_parameters(self) -> None:
        for part, std in ((self.users, 0.01), (self.items, 0.01), (self.keys, 1), (self.memories, 0.01)):
            part.normal_(0, std, generator=self.generator)

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        p, q = super().embed(users, items)
        return _in_unit_ball(p), _in_unit_ball(q)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return _in_unit_ball(self.users.detach()), _in_unit_ball(self.items.detach())

    def distances(self, users: Tensor, items: Tensor, related: Tensor) -> Tensor:
        """Return |p + r - q|^2, where r is the relation between each user and the `related` items."""
        r = ((users[:, None] * related) @ self.keys.T).softmax(dim=-1) @ self.memories
        return (users[:, None] + r - items).square().sum(dim=-1)

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        return -self.distances(users, items, items)

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        if self.as_coded:
            return -(self.distances(users, items, items[:, :1]) + 0.001).sqrt()
        return self.score_pairs(users, items)


def _in_unit_ball(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=1, keepdim=True).clamp(min=1)
