"""The network behind MF, GMF, MLP and NeuMF (He et al., WWW 2017): a product branch, a tower, or both."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, normalize

from neuralcf.nn.network import Network

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "sigmoid": torch.sigmoid_}
_TILE_NUMBERS = {"cpu": 2**17, "cuda": 2**27}


class NCF(Network):
    """s = h.(p*q) + tower([p;q]) + b. A table's row is the product's embedding, the tower's, then a bias.

    With `shared` the two branches use the same columns. The tower's last layer is the MLP half of the
    paper's h, and its first is split in two, so that each user's and item's half is computed once.
    """

    def __init__(
        self,
        users: int,
        items: int,
        *,
        factors: int = 0,
        layers: tuple[int, ...] = (),
        activation: str = "relu",
        dropout: float = 0.0,
        shared: bool = False,
        additive: bool = False,
        weighted: bool = True,
        biases: bool = False,
        cosine: bool = False,
        init: str = "glorot",
        init_scale: float = 0.01,
    ) -> None:
        super().__init__()
        self.factors, self.activation, self.dropout = factors, activation, dropout
        self.additive, self.biases, self.cosine = additive, biases, cosine
        self.init, self.init_scale = init, init_scale
        self.widths = (layers[0] // 2, *layers[1:], 1) if layers else ()
        start = 0 if shared else factors
        self.columns = slice(start, start + (self.widths[0] if layers else 0))
        width = max(factors, self.columns.stop) + biases

        self.users = nn.Parameter(torch.empty(users, width))
        self.items = nn.Parameter(torch.empty(items, width))
        self.h = nn.Parameter(torch.empty(factors)) if weighted and factors and not additive else None
        self.b = nn.Parameter(torch.empty(1)) if weighted or biases else None
        shapes = [(outputs, inputs) for inputs, outputs in pairwise(self.widths)]
        self.weights = nn.ParameterList(torch.empty(shape) for shape in shapes[:1] + shapes)
        """The first layer's user half and item half, then the other layers."""
        self.offsets = nn.ParameterList(torch.empty(outputs) for outputs, _ in shapes[:-1])

    def reset_parameters(self) -> None:
        """Small normal embeddings, Glorot layers and a LeCun output; with `normal`, all like the first."""
        for part in self.parameters():
            part.normal_(0, self.init_scale, generator=self.generator)
        if self.biases:
            self.users[:, -1] = self.items[:, -1] = 0
        if self.init == "normal":
            return
        for part in [*self.offsets, *([] if self.b is None else [self.b])]:
            part.zero_()
        inputs = [2 * self.widths[0]] * 2 + list(self.widths[1:-1]) if self.widths else []
        into_output = (0 if self.h is None else self.factors) + (inputs[-1] if inputs else 0)
        for fan_in, weight in zip(inputs, self.weights, strict=True):
            is_output = weight is self.weights[-1] or not self.offsets
            bound = math.sqrt(3 / into_output if is_output else 6 / (fan_in + len(weight)))
            weight.uniform_(-bound, bound, generator=self.generator)
        if self.h is not None and self.init == "ones":
            self.h.fill_(1)
        elif self.h is not None:
            self.h.uniform_(-math.sqrt(3 / into_output), math.sqrt(3 / into_output), generator=self.generator)

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return self._halves(
            embedding(users, self.users, sparse=True), embedding(items, self.items, sparse=True)
        )

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self._halves(self.users.detach(), self.items.detach())

    def _halves(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return (normalize(users), normalize(items)) if self.cosine else (users, items)

    def query(self, layers: Tensor) -> Tensor:
        return self._weighted(self.pool(layers))[:, None]

    def sides(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Without b, which no loss that compares a user's scores can see."""
        return self._weighted(users), items

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        product = self._weighted(users)[:, None] * items[..., : self.factors]
        biases = self._biases(users, items)
        if not self.widths:
            return biases + product.sum(dim=-1)
        first = self._user_half(users)[:, None] + linear(items[..., self.columns], self.weights[1])
        return biases + (
            self._tower(first + product) if self.additive else product.sum(-1) + self._tower(first)
        )

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        if self.additive:
            scores = users.new_zeros(len(users), len(items))
        else:
            scores = self._weighted(users) @ items[:, : self.factors].T
        if self.b is not None:
            scores += self._biases(users, items[None])
        if not self.widths:
            return scores
        user_half, item_half = self._user_half(users), linear(items[:, self.columns], self.weights[1])
        pairs = max(_TILE_NUMBERS[users.device.type] // max(self.widths[1:]), 1)
        rows = max(pairs // max(len(items), 1), 1)
        for left in range(0, len(items), pairs):
            across = slice(left, left + pairs)
            for top in range(0, len(users), rows):
                down = slice(top, top + rows)
                first = user_half[down, None] + item_half[across]
                if self.additive:
                    first += users[down, None, : self.factors] * items[across, : self.factors]
                scores[down, across] += self._tower(first)
        return scores

    def _weighted(self, users: Tensor) -> Tensor:
        return users[:, : self.factors] if self.h is None else users[:, : self.factors] * self.h

    def _biases(self, users: Tensor, items: Tensor) -> Tensor | float:
        overall = 0.0 if self.b is None else self.b
        return overall + users[:, -1:] + items[..., -1] if self.biases else overall

    def _user_half(self, users: Tensor) -> Tensor:
        return linear(users[:, self.columns], self.weights[0], self.offsets[0] if self.offsets else None)

    def _tower(self, hidden: Tensor) -> Tensor:
        """From the first layer's sums to the tower's share of the score."""
        with torch.autocast(hidden.device.type, torch.bfloat16, enabled=self.training and self.mixed):
            for layer in range(1, len(self.widths) - 2):
                hidden = linear(self._activated(hidden), self.weights[layer + 1], self.offsets[layer])
        if len(self.widths) > 2:
            hidden = linear(self._activated(hidden.to(self.users.dtype)), self.weights[-1])
        return hidden[..., 0]

    def _activated(self, hidden: Tensor) -> Tensor:
        return self.drop(ACTIVATIONS[self.activation](hidden), self.dropout)
