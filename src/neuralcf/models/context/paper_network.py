"""The published form of context-aware NCF: y = alpha h.(p*q) + (1 - alpha) MLP([p;q;c])."""

import math
from copy import copy
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.nn.network import Network

_TILE_NUMBERS = 2**22


def paper_factors(users: int, items: int) -> int:
    return 16 if users + items < 5_000 else 32 if users + items <= 100_000 else 64


def _context(week_hour: np.ndarray) -> np.ndarray:
    """The weekday, from Monday = 1, and the hour, as plain numbers."""
    return np.stack([week_hour // 24 + 1, week_hour % 24], axis=1).astype(np.float32)


class PaperNetwork(Network):
    """Both branches share p and q, and only the MLP sees c. An unknown c is the training log's mean."""

    usual: Tensor

    def __init__(
        self,
        users: int,
        items: int,
        layers: tuple[int, ...],
        alpha: float,
        dropout: float,
        uses: tuple[bool, bool],
    ) -> None:
        """`layers` start with the MLP's input. `uses` says whether the weekday, and the hour, are given."""
        super().__init__()
        self.factors, self.alpha, self.dropout, self.uses = layers[0] // 2 - 1, alpha, dropout, np.array(uses)
        self.users = nn.Parameter(torch.empty(users, self.factors))
        self.items = nn.Parameter(torch.empty(items, self.factors))
        self.h = nn.Parameter(torch.empty(self.factors))
        self.weights = nn.ParameterList(
            torch.empty(outputs, inputs) for inputs, outputs in pairwise((*layers, 1))
        )
        self.offsets = nn.ParameterList(torch.empty(outputs) for outputs in (*layers[1:], 1))
        self.register_buffer("usual", torch.empty(2))

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            table.normal_(0, 0.01, generator=self.generator)
        self.h.fill_(1)
        self.usual.zero_()
        for weight, offset in zip(self.weights, self.offsets, strict=True):
            bound = math.sqrt(6 / sum(weight.shape))
            weight.uniform_(-bound, bound, generator=self.generator)
            offset.fill_(0.1)
        self.weights[0][:, -2:] /= torch.tensor([7.0, 24.0])  # or the raw hour would swamp the embeddings

    def without(self, name: str) -> Self:
        """The same parameters, with the weekday or the hour hidden."""
        other = copy(self)
        other.uses = self.uses & (np.array(["weekday", "hour"]) != name)
        return other

    def set_data(self, data: Interactions) -> None:
        if data.week_hour is not None:
            self.usual.copy_(torch.from_numpy(_context(data.week_hour).mean(axis=0, dtype=float)))

    def encode_query(self, query: Query) -> Tensor:
        """[p;c]"""
        week_hour = np.full(len(query), -1) if query.week_hour is None else query.week_hour
        arrays = query.users, _context(week_hour), (week_hour[:, None] >= 0) & self.uses
        users, context, known = (torch.as_tensor(array, device=self.users.device) for array in arrays)
        p = embedding(users.long().clamp(min=0), self.users, sparse=True) * (users >= 0)[:, None]
        return torch.cat([p, context.where(known, self.usual)], dim=1)

    def encode_items(self, items: Tensor) -> Tensor:
        return embedding(items, self.items, sparse=True)

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), self.encode_items(items)

    def branches(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """g and m, each [B, K]."""
        p, c = users[:, None].expand(-1, items.shape[1], -1).split([self.factors, 2], dim=-1)
        hidden = torch.cat([p, items, c], dim=-1)
        for layer, (weight, offset) in enumerate(zip(self.weights, self.offsets, strict=True)):
            hidden = linear(self.drop(hidden.relu_(), self.dropout) if layer else hidden, weight, offset)
        return (p * items) @ self.h, hidden[..., 0]

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        g, m = self.branches(users, items)
        return self.alpha * g + (1 - self.alpha) * m

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        width = max(max(weight.shape) for weight in self.weights)
        parts = items.split(max(_TILE_NUMBERS // (width * len(users)), 1))
        return torch.cat([self.score_pairs(users, part.expand(len(users), -1, -1)) for part in parts], dim=1)
