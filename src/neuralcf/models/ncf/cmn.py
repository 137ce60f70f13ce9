"""CMN: the collaborative memory network."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from neuralcf.core.device import upload
from neuralcf.core.resources import require_memory
from neuralcf.core.run import generator
from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.graph.family import AS_NGCF_BASELINE, NGCF_GRID
from neuralcf.models.ncf.reranker import RerankerScorer, RerankerSettings
from neuralcf.nn.network import PairScoringNetwork


class MemoryNetwork(PairScoringNetwork):
    """A user's row is [m ; c]: the memory that attention is computed on, and the one that it reads."""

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


class CMNSettings(RerankerSettings):
    hops: int = setting(
        2, "How many times the neighbours are attended to.", ge=1, le=16, search=one_of(1, 2, 3)
    )
    neighbours: int = setting(10, "The most users of an item that are read.", ge=1, search=one_of(10, 25, 50))

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE
        | {"hops": 2, "neighbours": 100, "init": "normal", "shortlist": 1000}
        | {"pretrain": True}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID}


class CMNScorer(RerankerScorer[CMNSettings]):
    """Attention over the other users of an item.

    The product of a user's and an item's embedding is joined with what several hops of attention read from
    the item's other users.

    Ebesu et al., "Collaborative Memory Network for Recommendation Systems", SIGIR 2018.
    """

    name = "cmn"
    Settings = CMNSettings
    reads_log = True

    def build_network(self, users: int, items: int) -> MemoryNetwork:
        settings = self.settings
        return MemoryNetwork(
            users, items, settings.factors, settings.hops, settings.neighbours, settings.init
        )
