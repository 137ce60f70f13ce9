"""What the training loop asks of a network, and of a way to get its gradients."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query

_TILE_NUMBERS = 2**21


class Network(nn.Module):
    """Turns users and items into vectors once, and then pairs of vectors into scores (a dot product)."""

    tables: Mapping[str, str] = {"users": "user", "items": "item"}
    """The embedding tables among the parameters, and what indexes each: a user, item or positive, or else."""
    keeps_users_apart = True
    """Whether a step has gradients for the rows of its own users alone."""
    pair_numbers = 0
    """The working numbers that scoring one pair takes, where they far exceed a vector's."""
    mixed = False
    """Whether a tower's inner layers train in 16 bits. Tables, scores and losses never do."""
    cosine = False
    """Whether training compares vectors by their cosine."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator()
        """The source of all randomness in the network. The loop seeds it for each step."""

    def reset_parameters(self) -> None:
        """Give every parameter its starting value."""
        raise NotImplementedError

    def set_data(self, data: Interactions) -> None:
        """Take note of the rows about to be trained on."""

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """A vector for each of these users, and for each of these items."""
        raise NotImplementedError

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        """Like `embed`, for requests that may have a time and a context."""
        return self.embed(torch.as_tensor(query.users, device=items.device).long(), items)

    def score_offset(self, query: Query, asked: Tensor, items: np.ndarray | None) -> Tensor | float:
        """What to add to the match of requests, whose vectors are `asked`, with items: all, [K] or [B, K]."""
        return 0.0

    def embed_all(self) -> tuple[Tensor, Tensor]:
        """Every user's vector and every item's."""
        raise NotImplementedError

    def embed_layers(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Like `embed`, but [B, L, d]: each vector's layers, not yet combined."""
        of_users, of_items = self.embed(users, items)
        return of_users[:, None], of_items[:, None]

    def pool(self, layers: Tensor) -> Tensor:
        """Combine layers [..., L, d] into the vectors that `embed` gives."""
        return layers[..., 0, :]

    def query(self, layers: Tensor) -> Tensor:
        """From users' layers, what an item's vector in each layer is multiplied with: [B, L or 1, d]."""
        return self.pool(layers)[:, None]

    def sides(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The two factors of the score, for a network whose score is a dot product."""
        return (
            (normalize(users, dim=-1), normalize(items, dim=-1))
            if self.cosine and self.training
            else (users, items)
        )

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """Scores [B, K] of users [B, D] against items of their own [B, K, D]."""
        users, items = self.sides(users, items)
        return (users[:, None] * items).sum(dim=-1)

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        """Scores [B, N] of users [B, D] against the same items [N, D]."""
        return users @ items.T

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        """What the loss is taken of, where each row's first item is its positive."""
        return self.score_pairs(users, items)

    def score(self, query: Query, asked: Tensor, items: np.ndarray | None, vectors: Tensor) -> Tensor:
        """The whole score of requests against items (all, [K] or [B, K]) that have these vectors."""
        scores = (self.score_pairs if vectors.ndim == 3 else self.score_all)(asked, vectors)
        return (
            scores + shift if isinstance(shift := self.score_offset(query, asked, items), Tensor) else scores
        )

    def drop(self, values: Tensor, chance: float) -> Tensor:
        """Dropout, in training only."""
        return values * mask(values.shape, chance, self.generator) if self.training and chance else values


class PairScoringNetwork(Network):
    """A network that takes each pair alone, so that many are scored a bounded tile at a time."""

    def __init__(self, users: int, items: int, factors: int) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.empty(users, factors))
        self.items = nn.Parameter(torch.empty(items, factors))

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return embedding(users, self.users, sparse=True), embedding(items, self.items, sparse=True)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.users.detach(), self.items.detach()

    def score(self, query: Query, asked: Tensor, items: np.ndarray | None, vectors: Tensor) -> Tensor:
        shape = len(asked), vectors.shape[-2]
        items = np.broadcast_to(np.arange(shape[1]) if items is None else items, shape)
        vectors, scores = vectors.expand(*shape, -1), asked.new_empty(shape)
        pairs = max(_TILE_NUMBERS // self.pair_numbers, 1)
        rows = max(pairs // shape[1], 1)
        for top, left in product(range(0, shape[0], rows), range(0, shape[1], pairs)):
            down = slice(top, top + rows)
            tile = down, slice(left, left + pairs)
            scores[tile] = super().score(query[down], asked[down], items[tile].copy(), vectors[tile])
        return scores


def mask(shape: torch.Size, chance: float, generator: torch.Generator) -> Tensor:
    """Dropout's factors: 0 with this chance, and otherwise what keeps the mean at 1."""
    return torch.rand(shape, generator=generator, device=generator.device).ge_(chance).div_(1 - chance)
