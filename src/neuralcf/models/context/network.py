"""The default network of context-ncf. docs/context.md gives its formula."""

import math
from collections.abc import Collection
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from neuralcf.data.query import Query
from neuralcf.kernels.repeats import AGES, COUNTS
from neuralcf.models.context.inputs import NUMBERS, RECENCY, TIME_TOKENS, Inputs
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import Bags

_UNKNOWN_SITUATION, _UNKNOWN_TOKEN, _UNKNOWN_ITEM = 0.2, 0.1, 0.1
"""Training hides these shares, so that the network learns to do without."""
_REPEAT_UNITS = 16
_PACE = 5.0  # the few weights of trend and repeats must travel far in few steps


class ContextNetwork(Network):
    """A request and an item each become a vector. Their product, the item's trend and its repeats add up."""

    tables = {  # noqa: RUF012
        "users": "user",
        "items": "item",
        "taken": "history",
        "situations": "token",
        "user_features": "token",
        "item_features": "token",
    }
    inputs: Inputs

    def __init__(
        self,
        users: int,
        items: int,
        sizes: dict[str, int],
        active: Collection[str],
        *,
        factors: int,
        hidden: int,
        dropout: float,
        history_dropout: float,
        user_dropout: float,
    ) -> None:
        """`sizes` has the number of tokens of each encoded input; `active` names the inputs in use."""
        super().__init__()
        self.active, self.factors = set(active), factors
        self.dropout, self.history_dropout, self.user_dropout = dropout, history_dropout, user_dropout

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape))

        self.users, self.items = parameter(users, factors), parameter(items, factors + 1)
        self.taken = parameter(items if "history" in active else 0, factors)
        self.situations = parameter(TIME_TOKENS + sizes.get("context", 0), factors)
        self.user_features = parameter(sizes.get("user_features", 0), factors)
        self.item_features = parameter(sizes.get("item_features", 0), factors + 1)
        self.gains = parameter(len(RECENCY), 1, factors)
        self.first, self.first_offset = (
            parameter(hidden, (2 + len(RECENCY)) * factors + NUMBERS),
            parameter(hidden),
        )
        self.second, self.level = parameter(factors + 2, hidden), parameter(NUMBERS)
        self.trend = parameter(3)
        self.repeat_in, self.repeat_out = parameter(3, _REPEAT_UNITS), parameter(_REPEAT_UNITS + 3)

    def reset_parameters(self) -> None:
        for part in self.parameters():
            part.zero_()
        for name in self.tables:
            self.get_parameter(name).normal_(0, 0.01, generator=self.generator)
        self.gains.fill_(1 / len(RECENCY))
        self.first.normal_(0, math.sqrt(2 / self.first.shape[1]), generator=self.generator)
        self.repeat_in.normal_(0, 1, generator=self.generator)

    def without(self, name: str) -> Self:
        """The same parameters, with one input hidden."""
        other = copy(self)
        other.active = self.active - {name}
        return other

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.users.device)

    def _kept(self, count: int, chance: float) -> np.ndarray:
        """1 for each of `count` things, or in training 0 with this chance."""
        if not self.training or not chance:
            return np.ones(count, np.float32)
        draws = torch.rand(count, generator=self.generator, device=self.generator.device)
        return draws.ge_(chance).cpu().numpy()

    def encode_query(self, query: Query) -> Tensor:
        """[the product branch + the tower; 1 for the item's bias; a level; the weight of trend]"""
        rows, has_history = len(query), "history" in self.active
        users, known = np.maximum(query.users, 0), (query.users >= 0).astype(np.float32)
        who = embedding(self._tensor(users).long(), self.users, sparse=True)
        who = who * self._tensor(self._kept(rows, self.user_dropout * has_history))[:, None]
        if "user_features" in self.active:
            who = who + (Bags.of(self.inputs.features["user_features"][users]) @ self.user_features)[0]
        who = who * self._tensor(known)[:, None]

        tokens = Bags.of(self.inputs.situation(query, self.active))
        kept = np.repeat(self._kept(rows, _UNKNOWN_SITUATION), np.diff(tokens.starts))
        tokens = tokens._replace(weights=tokens.weights * kept * self._kept(len(kept), _UNKNOWN_TOKEN))
        situation = (tokens @ self.situations)[0] / 2

        recent, numbers = who.new_zeros(len(RECENCY), *who.shape), who.new_zeros(rows, NUMBERS)
        if has_history:
            bags, array = self.inputs.recent(query)
            kept = self._kept(len(bags.rows), self.history_dropout) / (
                1 - self.training * self.history_dropout
            )
            recent, numbers = bags._replace(weights=bags.weights * kept) @ self.taken, self._tensor(array)

        joined = torch.cat([who, situation, *recent, numbers], dim=1)
        hidden = self.drop(linear(joined, self.first, self.first_offset).relu_(), self.dropout)
        tower, level, trend = linear(hidden, self.second).split([self.factors, 1, 1], dim=1)
        level = level + _PACE * (numbers @ self.level)[:, None]
        vector = who + situation + (self.gains * recent).sum(dim=0) + tower
        return torch.cat([vector, torch.ones_like(level), level, 1 + trend], dim=1)

    def encode_items(self, items: Tensor) -> Tensor:
        """[the item's vector; its bias; 1 for the request's level; 0]"""
        vectors = embedding(items, self.items, sparse=True)
        if "item_features" in self.active:
            features = (
                Bags.of(self.inputs.features["item_features"][items.cpu().numpy()]) @ self.item_features
            )
            vectors = vectors * self._tensor(self._kept(len(items), _UNKNOWN_ITEM))[:, None] + features[0] / 2
        return torch.cat([vectors, vectors.new_tensor([1, 0]).expand(len(items), 2)], dim=1)

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), self.encode_items(items)

    def score_offset(self, query: Query, asked: Tensor, items: np.ndarray | None) -> Tensor | float:
        shift: Tensor | float = 0.0
        if "trend" in self.active:
            trend = self.inputs.trend
            if items is not None and items.ndim == 2:
                lift = self._tensor(trend.of_pairs(query.time, items)).log1p() @ self.trend
            else:
                marks, rows = trend.marks_at(query.time, len(query))
                lift = self._tensor(trend.counts(marks, items)).log1p() @ self.trend
                lift = lift.index_select(0, self._tensor(rows))
            shift = _PACE * asked[:, -1:] * lift
        if "repeats" in self.active:
            wanted = np.atleast_2d(np.arange(len(self.items)) if items is None else items)
            history, spans = self.inputs.spans(query)
            codes = self._tensor(history.repeats(spans, wanted))
            shift = shift + self._repeat_scores().index_select(0, codes.flatten()).view(codes.shape)
        return shift

    def _repeat_scores(self) -> Tensor:
        """For each code, a small network's score of how often and how lately. Never before is 0."""
        often, lately = (
            torch.linspace(*span, device=self.users.device) for span in ((0, 3, COUNTS), (-8, 2, AGES))
        )
        steps = torch.cartesian_prod(often, lately / 2, often.new_ones(1))
        scores = torch.cat([(steps @ self.repeat_in).tanh(), steps], dim=1) @ self.repeat_out
        return torch.cat([scores.new_zeros(1), _PACE * scores])
