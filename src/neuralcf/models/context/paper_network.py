"""The published form of context-aware NCF: y = alpha h.(p*q) + (1 - alpha) MLP([p;q;c]).

It extends NeuMF (He et al., WWW 2017). p and q are a user's and an item's embeddings, and the context c is
the weekday and the hour.
"""

import math
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from neuralcf.core.device import upload
from neuralcf.data.clocks import WEEK_PARTS
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.context.fitted import paper_context
from neuralcf.nn.network import Network, add_tile_scores

_CONTEXT = ("weekday", "hour")
_TILE_ACTIVATIONS = 2**22


class PaperNetwork(Network):
    """A GMF branch and an MLP on the same embeddings, of which only the MLP sees the context.

    A part of the context that is unknown or switched off is replaced by its mean in the training log.

    Args:
        users: The number of users.
        items: The number of items.
        layers: The MLP's widths, starting with that of its input [p;q;c].
        alpha: The weight of the GMF branch.
        dropout: The probability of dropping a hidden unit.
        uses: Whether the weekday is used, and whether the hour is.
    """

    file_names: ClassVar[dict[str, str]] = {
        "mlp_weights": "weights",
        "mlp_biases": "offsets",
        "mean_context": "usual",
    }
    encodes_queries = True
    mean_context: Tensor

    def __init__(
        self,
        users: int,
        items: int,
        layers: tuple[int, ...],
        alpha: float,
        dropout: float,
        uses: tuple[bool, bool],
    ) -> None:
        super().__init__()
        self.factors = (layers[0] - len(_CONTEXT)) // 2
        self.alpha, self.dropout = alpha, dropout
        self.uses = np.array(uses)
        self.users = nn.Parameter(torch.empty(users, self.factors))
        self.items = nn.Parameter(torch.empty(items, self.factors))
        self.h = nn.Parameter(torch.empty(self.factors))
        shapes = [(outputs, inputs) for inputs, outputs in pairwise((*layers, 1))]
        self.mlp_weights = nn.ParameterList(torch.empty(shape) for shape in shapes)
        self.mlp_biases = nn.ParameterList(torch.empty(outputs) for outputs, _ in shapes)
        self.register_buffer("mean_context", torch.empty(len(_CONTEXT)))

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            table.normal_(0, 0.01, generator=self.generator)
        self.h.fill_(1)
        self.mean_context.zero_()
        for weight, bias in zip(self.mlp_weights, self.mlp_biases, strict=True):
            bound = math.sqrt(6 / sum(weight.shape))
            weight.uniform_(-bound, bound, generator=self.generator)
            bias.fill_(0.1)
        # Without this, the unscaled weekday and hour would swamp the embeddings.
        self.mlp_weights[0][:, -2:] /= torch.tensor([7.0, 24.0])

    def set_data(self, data: Interactions) -> None:
        if data.week_hour is not None:
            self.mean_context.copy_(torch.from_numpy(paper_context(data.week_hour).mean(axis=0, dtype=float)))

    def encode_query(self, query: Query) -> Tensor:
        """Return the requests' vectors [B, factors + 2], each [p;c]. A cold user's p is zero."""
        device = self.users.device
        users = upload(query.users, device)
        p = embedding(users.long().clamp(min=0), self.users, sparse=True) * (users >= 0)[:, None]

        week_hour = np.full(len(query), -1) if query.week_hour is None else query.week_hour
        is_given = upload((WEEK_PARTS[week_hour] >= 0) & self.uses, device)
        c = upload(paper_context(week_hour), device).where(is_given, self.mean_context)
        return torch.cat([p, c], dim=1)

    def encode_items(self, items: Tensor) -> Tensor:
        """Return the items' embeddings q [N, factors]."""
        return embedding(items, self.items, sparse=True)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.users.new_empty(0, self.factors + len(_CONTEXT)), self.items.detach()

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), self.encode_items(items)

    def branches(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the GMF's and the MLP's scores, each [B, K], of requests [p;c] and items [B, K, factors]."""
        p, c = users[:, None].expand(-1, items.shape[1], -1).split([self.factors, len(_CONTEXT)], dim=-1)
        hidden = torch.cat([p, items, c], dim=-1)
        for layer, (weight, bias) in enumerate(zip(self.mlp_weights, self.mlp_biases, strict=True)):
            if layer:
                hidden = self.apply_dropout(hidden.relu_(), self.dropout)
            hidden = linear(hidden, weight, bias)
        return (p * items) @ self.h, hidden[..., 0]

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        gmf, mlp = self.branches(users, items)
        return self.alpha * gmf + (1 - self.alpha) * mlp

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        pair_items = items.expand(len(users), -1, -1)

        def score_tile(rows: slice, columns: slice) -> Tensor:
            return self.score_pairs(users[rows], pair_items[rows, columns])

        max_pairs = _TILE_ACTIVATIONS // max(max(weight.shape) for weight in self.mlp_weights)
        return add_tile_scores(users.new_zeros(len(users), len(items)), max_pairs, score_tile)
