"""The default network of context-ncf: NeuMF's two branches (He et al., WWW 2017), fused on the query's side.

    v     = user + situation + gains * history + MLP([user ; situation ; history ; history statistics])
    score = v.item + the item's bias + the query's bias + w(query) trend + f(repeats)

No pair passes through the MLP, so a whole catalogue is scored by one matrix product. The package's
docstring describes the inputs.
"""

import math
from collections.abc import Collection
from copy import copy
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from neuralcf.core.device import upload
from neuralcf.data.query import Query
from neuralcf.models.context.fitted import REPEAT_GRID, REPEAT_UNITS, SCALAR_GAIN
from neuralcf.models.context.inputs import NUMBERS, RECENCY, TIME_TOKENS, Inputs, repeat_codes
from neuralcf.nn.network import Network
from neuralcf.nn.sparse import Bags, CompiledSums

# Training hides a whole situation, one of its tokens, and an item's id at these rates, so that the network
# learns to do without them.
SITUATION_DROPOUT = 0.2
TOKEN_DROPOUT = 0.1
ITEM_DROPOUT = 0.1


class ContextNetwork(Network):
    """A two-tower network over a request's user, situation and history, and an item's id and features.

    A situation is the request's weekday, hour and context columns, as a bag of tokens. The owner sets
    `inputs` before the network is used.

    Args:
        users: The number of users.
        items: The number of items.
        sizes: The number of tokens of each encoded input.
        active: The names of the inputs in use.
        factors: The width of the embeddings. A vector is 3 wider.
        hidden: The width of the MLP's hidden layer.
        dropout: The probability of dropping a hidden unit.
        history_dropout: The probability of hiding an item of a history.
        user_dropout: The probability of hiding a user's embedding, if there is a history to use instead.
    """

    tables = {  # noqa: RUF012
        "users": "user",
        "items": "item",
        "taken": "history",
        "situations": "token",
        "user_features": "token",
        "item_features": "token",
    }
    file_names: ClassVar[dict[str, str]] = {
        "history_gains": "gains",
        "hidden_weight": "first",
        "hidden_bias": "first_offset",
        "output_weight": "second",
        "statistics_weight": "level",
        "trend_weight": "trend",
        "repeat_hidden_weight": "repeat_in",
        "repeat_output_weight": "repeat_out",
    }
    encodes_queries = True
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
        super().__init__()
        self.active, self.factors = set(active), factors
        self.dropout, self.history_dropout, self.user_dropout = dropout, history_dropout, user_dropout

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape))

        # The embedding tables. Those on the item's side end in a column for its bias.
        self.users = parameter(users, factors)
        self.items = parameter(items, factors + 1)
        self.taken = parameter(items if "history" in active else 0, factors)
        """Each item's embedding as a member of a history."""
        self.situations = parameter(TIME_TOKENS + sizes.get("context", 0), factors)
        self.user_features = parameter(sizes.get("user_features", 0), factors)
        self.item_features = parameter(sizes.get("item_features", 0), factors + 1)

        # The query's tower. A history is summed once for each half-life in RECENCY.
        self.history_gains = parameter(len(RECENCY), 1, factors)
        self.hidden_weight = parameter(hidden, (2 + len(RECENCY)) * factors + NUMBERS)
        self.hidden_bias = parameter(hidden)
        self.output_weight = parameter(factors + 2, hidden)
        self.statistics_weight = parameter(NUMBERS)
        """A linear path from the history's statistics to the query's bias."""

        # The score's offset: a weight for each of trend's three half-lives, and a small MLP for repeats.
        self.trend_weight = parameter(3)
        self.repeat_hidden_weight = parameter(3, REPEAT_UNITS)
        self.repeat_output_weight = parameter(REPEAT_UNITS + 3)

    def reset_parameters(self) -> None:
        """Draw the embeddings and the hidden layers. Output layers start at zero, and so add nothing."""
        for parameter in self.parameters():
            parameter.zero_()
        for name in self.tables:
            self.get_parameter(name).normal_(0, 0.01, generator=self.generator)
        self.history_gains.fill_(1 / len(RECENCY))
        self.hidden_weight.normal_(0, math.sqrt(2 / self.hidden_weight.shape[1]), generator=self.generator)
        self.repeat_hidden_weight.normal_(0, 1, generator=self.generator)

    def without(self, name: str) -> Self:
        """Return a network that shares these parameters, with one input switched off."""
        ablated = copy(self)
        ablated.active = self.active - {name}
        return ablated

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.encode_query(query), self.encode_items(items)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        items = self.encode_items(torch.arange(len(self.items), device=self.items.device))
        return items[:0], items

    def encode_query(self, query: Query) -> Tensor:
        """Return the requests' vectors [B, factors + 3], each [v ; 1 ; its bias ; its weight for trend]."""
        user = self._encode_user(query)
        situation = self._encode_situation(query)
        history, statistics = self._encode_history(query)

        mlp_input = torch.cat([user, situation, *history, statistics], dim=1)
        hidden = self.apply_dropout(
            linear(mlp_input, self.hidden_weight, self.hidden_bias).relu_(), self.dropout
        )
        mlp_output, bias, trend_gate = linear(hidden, self.output_weight).split([self.factors, 1, 1], dim=1)
        bias = bias + SCALAR_GAIN * (statistics @ self.statistics_weight)[:, None]
        v = user + situation + (self.history_gains * history).sum(dim=0) + mlp_output
        return torch.cat([v, torch.ones_like(bias), bias, 1 + trend_gate], dim=1)

    def encode_items(self, items: Tensor) -> Tensor:
        """Return the items' vectors [N, factors + 3], each [its embedding ; its bias ; 1 ; 0]."""
        vectors = embedding(items, self.items, sparse=True)
        if "item_features" in self.active:
            tokens = Bags.of(self.inputs.features["item_features"][items.cpu().numpy()])
            features = self._sum_bags(tokens, self.item_features)[0]
            id_mask = self._keep_mask(len(items), ITEM_DROPOUT)
            vectors = vectors * id_mask[:, None] + features / 2
        return torch.cat([vectors, vectors.new_ones(len(items), 1), vectors.new_zeros(len(items), 1)], dim=1)

    def _encode_user(self, query: Query) -> Tensor:
        """Return each user's embedding plus their features' [B, factors]. A cold user gets zeros."""
        users = np.maximum(query.users, 0)
        vectors = embedding(self._tensor(users).long(), self.users, sparse=True)
        id_mask = self._keep_mask(len(query), self.user_dropout if "history" in self.active else 0.0)
        vectors = vectors * id_mask[:, None]
        if "user_features" in self.active:
            tokens = Bags.of(self.inputs.features["user_features"][users])
            vectors = vectors + self._sum_bags(tokens, self.user_features)[0]
        is_known = (query.users >= 0).astype(np.float32)
        return vectors * self._tensor(is_known)[:, None]

    def _encode_situation(self, query: Query) -> Tensor:
        """Return half the sum of the embeddings of each request's time and context tokens [B, factors]."""
        if query.week_hour is None and query.context is None and not self.training:
            return self.situations.new_zeros(len(query), self.factors)
        tokens = Bags.of(self.inputs.situation(query, self.active))
        requests = self._tensor(np.repeat(np.arange(len(query)), np.diff(tokens.starts)))
        request_mask = self._keep_mask(len(query), SITUATION_DROPOUT).index_select(0, requests)
        token_mask = self._keep_mask(len(requests), TOKEN_DROPOUT)
        tokens = tokens._replace(weights=self._tensor(tokens.weights) * request_mask * token_mask)
        return self._sum_bags(tokens, self.situations)[0] / 2

    def _encode_history(self, query: Query) -> tuple[Tensor, Tensor]:
        """Return the histories' decayed sums [half-lives, B, factors] and their statistics [B, NUMBERS]."""
        if "history" not in self.active:
            zeros = self.users.new_zeros
            return zeros(len(RECENCY), len(query), self.factors), zeros(len(query), NUMBERS)
        recent = self.inputs.recent(query, torch.get_num_threads() if self.training else None)
        rate = self.history_dropout if self.training else 0.0
        item_mask = self._keep_mask(len(recent.items), rate) / (1 - rate)
        bags = Bags(recent.starts, recent.items, self._tensor(recent.weights) * item_mask)
        return self._sum_bags(bags, self.taken), self._tensor(recent.numbers)

    def _sum_bags(self, bags: Bags, table: Tensor) -> Tensor:
        """Return `bags @ table`, by compiled kernels when training on a CPU."""
        if not torch.is_grad_enabled():
            return bags.multiply(table)
        is_compiled = self.training and table.is_cpu and table.dtype == torch.float32
        return CompiledSums.apply(table, bags) if is_compiled else bags @ table

    def score_offset(self, query: Query, query_vectors: Tensor, items: np.ndarray | None) -> Tensor | float:
        """Return the terms of trend and of repeats."""
        offset: Tensor | float = 0.0
        if "trend" in self.active:
            offset = self.trend_gates(query_vectors) * self._trend_scores(query, items)
        if "repeats" in self.active:
            offset = offset + self._repeat_scores(query, items)
        return offset

    def trend_gates(self, query_vectors: Tensor) -> Tensor:
        """Return each request's factor on the items' trends [B, 1]."""
        return SCALAR_GAIN * query_vectors[:, -1:]

    def weigh_trends(self, counts: np.ndarray) -> Tensor:
        """Return a weighted sum of the logs of decayed counts [..., half-lives]."""
        return self._tensor(counts).log1p() @ self.trend_weight

    def _trend_scores(self, query: Query, items: np.ndarray | None) -> Tensor:
        """Return each item's trend at each request's time."""
        trend = self.inputs.trend
        if items is not None and items.ndim == 2:
            return self.weigh_trends(trend.of_pairs(query.time, items))
        snapshots, snapshot_of_request = trend.marks_at(query.time, len(query))
        by_snapshot = self.weigh_trends(trend.counts(snapshots, items))
        return by_snapshot.index_select(0, self._tensor(snapshot_of_request))

    def _repeat_scores(self, query: Query, items: np.ndarray | None) -> Tensor:
        """Return a score for how often and how recently each request's user took each item before."""
        item_rows = np.atleast_2d(np.arange(len(self.items)) if items is None else items)
        codes = self._tensor(repeat_codes(self.inputs.likes(query), item_rows))
        return self.repeat_code_scores().index_select(0, codes.flatten()).view(codes.shape)

    def repeat_code_scores(self) -> Tensor:
        """Return a small MLP's score for every code of `kernels.repeats`. Code 0, never taken, scores 0."""
        grid = self._tensor(REPEAT_GRID).to(self.users.dtype)
        hidden = (grid @ self.repeat_hidden_weight).tanh()
        scores = torch.cat([hidden, grid], dim=1) @ self.repeat_output_weight
        return torch.cat([scores.new_zeros(1), SCALAR_GAIN * scores])

    def _tensor(self, array: np.ndarray | Tensor) -> Tensor:
        return upload(array, self.users.device)

    def _keep_mask(self, count: int, rate: float) -> Tensor:
        """Return `count` ones. In training each is 0 with probability `rate`; the rest are not rescaled."""
        if not self.training or not rate:
            return torch.ones(count, device=self.users.device)
        draws = torch.rand(count, generator=self.generator, device=self.generator.device)
        return draws.ge_(rate)
