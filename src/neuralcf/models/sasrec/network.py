"""SASRec's network: blocks of causal self-attention over item embeddings.

In shapes, R counts rows of W tokens each, and D is the width of a vector. A row may hold several sequences.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.sasrec.sequences import START, last_tokens
from neuralcf.nn.losses import MASKED_LOGIT
from neuralcf.nn.network import Network

_EMBEDDING_STD = 0.03
_FEED_FORWARD_FACTOR = 2
_BLOCK_ROWS = 4096
_BLOCK_TOKENS = {"cpu": 4096, "cuda": 2**17}


class Block(nn.Module):
    """The two residual branches of a transformer block, each of which normalises its input."""

    def __init__(self, factors: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(factors)
        self.projection = _linear(factors, 3 * factors, bias=False)
        self.output = _linear(factors, factors, bias=False)
        self.feed_forward_norm = nn.LayerNorm(factors)
        self.expand = _linear(factors, _FEED_FORWARD_FACTOR * factors, bias=True)
        self.contract = _linear(_FEED_FORWARD_FACTOR * factors, factors, bias=False)

    def attend(self, states: Tensor, bias: Tensor) -> Tensor:
        """Return the last Q tokens' attention output, for states [R, W, D] and a bias [R, heads, Q, W]."""
        projected = self.projection(self.attention_norm(states)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        if bias.shape[2] < states.shape[1]:
            queries = queries[:, :, -bias.shape[2] :]
        gathered = scaled_dot_product_attention(queries, keys, values, bias)
        return self.output(gathered.transpose(1, 2).flatten(2))

    def feed_forward(self, states: Tensor) -> Tensor:
        """Return the feed-forward branch's output for each token."""
        return self.contract(self.expand(self.feed_forward_norm(states)).relu())


def _linear(inputs: int, outputs: int, bias: bool) -> nn.Linear:
    """Return a linear layer that is only allocated, so that it draws no global random numbers."""
    return nn.Linear(inputs, outputs, bias, device="meta").to_empty(device=torch.get_default_device())


class SASRecNetwork(Network):
    """Encodes each position of a sequence. The next item's logit is a dot product with its embedding."""

    tables: Mapping[str, str] = {"items": "item"}
    encodes_queries = True

    def __init__(
        self,
        items: int,
        *,
        factors: int,
        depth: int,
        heads: int,
        history_length: int,
        dropout: float,
        recency_bias: bool,
    ) -> None:
        super().__init__()
        self.heads, self.dropout, self.recency_bias = heads, dropout, recency_bias
        self.items = nn.Parameter(torch.empty(items, factors))
        self.start = nn.Parameter(torch.empty(factors))
        self.positions = nn.Parameter(torch.empty(history_length, factors))
        self.blocks = nn.ModuleList(Block(factors, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(factors)

    def reset_parameters(self) -> None:
        for table in (self.items, self.start):
            table.normal_(std=_EMBEDDING_STD, generator=self.generator)
        self.positions.zero_()
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.weight.normal_(std=0.4 / math.sqrt(layer.in_features), generator=self.generator)
                if layer.bias is not None:
                    layer.bias.zero_()

    def set_data(self, data: Interactions) -> None:
        self.data = data

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.items.detach()[:0], self.items.detach()

    def encode_query(self, query: Query) -> Tensor:
        """Encode each row's sequence. Rows that ask about the same events of the log are encoded once."""
        distinct, copies = query, None
        if query.new_events is None and query.target is None and len(query) > 1:
            likes = query.history(self.data).likes
            ends = np.where(likes.lengths > 0, likes.stop, 0)
            _, rows, copies = np.unique(ends, return_index=True, return_inverse=True)
            distinct = query[rows]
        embeddings = self.items.new_empty(len(distinct), len(self.start))
        for start in range(0, len(distinct), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            embeddings[block] = self._encode_rows(distinct[block])
        return embeddings if copies is None else embeddings[copies]

    def _encode_rows(self, query: Query) -> Tensor:
        """Encode rows in groups of about one length, the longest first, so that little is padding."""
        tokens, lengths = last_tokens(query.history(self.data).likes, len(self.positions))
        device, waiting = self.items.device, np.argsort(-lengths, kind="stable")
        embeddings = self.items.new_empty(len(query), len(self.start))
        while len(waiting):
            width = int(lengths[waiting[0]])
            rows, waiting = np.split(waiting, [_BLOCK_TOKENS.get(device.type, _BLOCK_ROWS) // width])
            group = torch.as_tensor(tokens[rows, -width:], device=device)
            # Each token of padding is a sequence of its own, which no other token sees.
            positions = (np.arange(-width, 0) + lengths[rows, None]).clip(0)
            embeddings[rows] = self.encode(
                group, self.items[group], torch.as_tensor(positions, device=device), last_only=True
            )[:, 0]
        return embeddings

    def encode(self, tokens: Tensor, vectors: Tensor, positions: Tensor, last_only: bool = False) -> Tensor:
        """Return the state after each token [R, W, D], or with `last_only` after each row's last [R, 1, D].

        Args:
            tokens: [R, W].
            vectors: The embedding of each token that is an item: [R, W, D].
            positions: Each token's place in its sequence, so 0 where a new one begins: [R, W].
            last_only: Whether to spare the last block the other tokens.
        """
        states = torch.where(tokens[..., None] == START, self.start, vectors)
        states = embedding(positions, self.positions).add(states, alpha=math.sqrt(len(self.start)))
        states, bias = self._dropped(states), self._attention_bias(positions)
        for depth, block in enumerate(self.blocks, 1):
            assert isinstance(block, Block)
            if last_only and depth == len(self.blocks):
                states = states[:, -1:] + block.attend(states, bias[:, :, -1:])
            else:
                states = states + self._dropped(block.attend(states, bias))
            states = states + self._dropped(block.feed_forward(states))
        return self.norm(states)

    def _attention_bias(self, positions: Tensor) -> Tensor:
        """Return [R, heads, W, W], which lets a token see only itself and what precedes it in its sequence.

        With `recency_bias`, each head's logits also fall with distance at a slope of their own, as in ALiBi.
        """
        columns = torch.arange(positions.shape[1], device=positions.device, dtype=torch.float32)
        distances = columns[:, None] - columns
        slopes = 2 ** -(2 + 8 * torch.arange(self.heads, device=positions.device) / self.heads)
        causal = -(self.recency_bias * slopes[:, None, None]) * distances + MASKED_LOGIT * (distances < 0)
        overreach = (distances - positions[..., None].float()).clamp_(0, 1)
        return torch.add(causal, overreach[:, None], alpha=MASKED_LOGIT)

    def _dropped(self, values: Tensor) -> Tensor:
        """Apply dropout in training. One random number decides eight units, as drawing is slow."""
        threshold = min(round(256 * self.dropout), 255)
        if not self.training or not threshold:
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None, generator=self.generator).view(torch.uint8)[: values.numel()]
        return values * draws.float().ge_(threshold).mul_(256 / (256 - threshold)).view(values.shape)
