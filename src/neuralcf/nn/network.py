"""The interface between a recommender's network and the code that trains and saves it.

In shapes, B counts users or requests, K the items that each of them has to itself, and N the items that all
of them share. D is the width of a vector, L the number of its layers, and d the width of one layer.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from neuralcf.core.device import upload
from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import UnsoundTensors

_TILE_ACTIVATIONS = 2**21


class Network(nn.Module):
    """A network that embeds users and items once, and then scores pairs of their vectors.

    A subclass supplies `reset_parameters`, `embed` and `embed_all`. Its score is the vectors' dot product,
    unless it also overrides `score_pairs` and `score_all`. A constructor only allocates, so that it can run
    on the meta device and draws no random numbers.
    """

    tables: Mapping[str, str] = {"users": "user", "items": "item"}
    """The parameters that are embedding tables, each with what indexes its rows.

    That is "user", "item", "positive" (the positive item alone), or any other word for anything else.
    """
    file_names: ClassVar[dict[str, str]] = {}
    """The name in the model file of each attribute that is stored under another name than its own.

    A submodule may have a `file_names` too, for its own attributes.
    """
    has_local_user_gradients = True
    """Whether a training step has gradients only for the table rows of the users in its batch."""
    encodes_queries = False
    """Whether a user's vector depends on the request, and so comes from `encode_query`, not `embed_all`."""
    activations_per_pair = 0
    """How many activations it takes to score one pair, where that far exceeds the width of a vector."""
    mixed_precision = False
    """Whether an MLP's inner layers train in bfloat16. Tables, scores and losses never do."""
    cosine = False
    """Whether training compares vectors by their cosine."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator()
        """The source of all randomness in the network. Training seeds it for each step."""

    def reset_parameters(self) -> None:
        """Initialise every parameter in place. The caller turns gradients off."""
        raise NotImplementedError

    def set_data(self, data: Interactions) -> None:
        """Take what the network needs from the training log, such as its graph."""

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the scores [B] of the pairs with these user indices [B] and item indices [B]."""
        query = Query(users.cpu().numpy())
        user_vectors, item_vectors = self.embed_query(query, items)
        return self.score(query, user_vectors, items.cpu().numpy()[:, None], item_vectors[:, None])[:, 0]

    # From indices to vectors

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors [B, D] of these users and the vectors [N, D] of these items."""
        raise NotImplementedError

    def embed_query(self, query: Query, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return vectors as `embed` does, for requests that may also have a time and a context."""
        return self.embed(upload(query.users, items.device).long(), items)

    def encode_query(self, query: Query) -> Tensor:
        """Return the requests' vectors [B, D], for a network that `encodes_queries`."""
        raise NotImplementedError

    def embed_all(self) -> tuple[Tensor, Tensor]:
        """Return every user's vector and every item's."""
        raise NotImplementedError

    def embed_layers(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the users' layers [B, L, d] and the items' [N, L, d], before they are combined."""
        user_vectors, item_vectors = self.embed(users, items)
        return user_vectors[:, None], item_vectors[:, None]

    def combine_layers(self, layers: Tensor) -> Tensor:
        """Combine layers [..., L, d] into the vectors [..., D] that `embed` returns."""
        return layers[..., 0, :]

    def layer_queries(self, layers: Tensor) -> Tensor:
        """Return the vectors [B, L or 1, d] that multiply an item's layers, given the users' layers."""
        return self.combine_layers(layers)[:, None]

    # From vectors to scores

    def training_factors(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the two factors that a loss compares, for a network whose score is a dot product."""
        if self.cosine and self.training:
            return normalize(users, dim=-1), normalize(items, dim=-1)
        return users, items

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the scores [B, K] of users [B, D], each against items of its own [B, K, D]."""
        users, items = self.training_factors(users, items)
        return (users[:, None] * items).sum(dim=-1)

    def score_all(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the scores [B, N] of users [B, D], all against the same items [N, D]."""
        return users @ items.T

    def training_scores(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the loss's input, for users [B, D] and items [B, K, D] with the positive first."""
        return self.score_pairs(users, items)

    def score_offset(self, query: Query, query_vectors: Tensor, items: np.ndarray | None) -> Tensor | float:
        """Return the part of the score that the two vectors alone do not give, such as an item's trend.

        `items` holds indices, [N] or [B, K], or is None for the whole catalogue.
        """
        return 0.0

    def score(
        self, query: Query, query_vectors: Tensor, items: np.ndarray | None, item_vectors: Tensor
    ) -> Tensor:
        """Return the whole scores, offset included, of requests against items with these vectors.

        `items` holds indices, [N] or [B, K], or is None for the whole catalogue.
        """
        score_vectors = self.score_pairs if item_vectors.ndim == 3 else self.score_all
        scores = score_vectors(query_vectors, item_vectors)
        offset = self.score_offset(query, query_vectors, items)
        return scores + offset if isinstance(offset, Tensor) else scores

    def dot_product_factors(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return two tables whose plain dot product is the score, given what `embed_all` returns.

        The result is None where there are no such tables. That is assumed of any subclass that overrides
        `score_pairs` or `score_offset`.
        """
        return (users, items) if self._scores_like(Network) else None

    def _scores_like(self, base: type["Network"]) -> bool:
        """Return whether this network's class leaves the score as `base` defines it."""
        return type(self).score_pairs is base.score_pairs and type(self).score_offset is base.score_offset

    def apply_dropout(self, values: Tensor, rate: float) -> Tensor:
        """Apply dropout with the network's own generator, in training only."""
        if not self.training or not rate:
            return values
        return values * dropout_mask(values.shape, rate, self.generator)

    # The model file

    def stored_name(self, name: str) -> str:
        """Return the model file's name for the parameter or buffer with this dotted PyTorch name."""
        owner: Any = self
        parts = []
        for attribute in name.split("."):
            parts.append(getattr(owner, "file_names", {}).get(attribute, attribute))
            owner = getattr(owner, attribute)
        return ".".join(parts)

    def to_tensors(self) -> dict[str, np.ndarray]:
        """Return the parameters and buffers under their stored names. On the CPU they are not copied."""
        return {self.stored_name(name): values.cpu().numpy() for name, values in self.state_dict().items()}

    def load_tensors(self, tensors: Mapping[str, np.ndarray]) -> None:
        """Make the arrays that `to_tensors` returned the network's own, without copying them.

        The network may have been built on the meta device, so that nothing is allocated on the word of a
        file's settings. It is left as it was if the tensors are refused.

        Raises:
            UnsoundTensors: A tensor is missing, is not the network's, has the wrong shape or is not float32.
        """
        state = self.state_dict()
        names = {self.stored_name(name): name for name in state}
        if missing := sorted(names.keys() - tensors.keys()):
            raise UnsoundTensors(f"the tensor {missing[0]!r} is missing")
        if extra := sorted(tensors.keys() - names.keys()):
            raise UnsoundTensors(f"the tensor {extra[0]!r} does not belong to this network")
        for stored, name in names.items():
            array, shape = tensors[stored], tuple(state[name].shape)
            if array.dtype != np.float32:
                raise UnsoundTensors(f"the tensor {stored!r} is {array.dtype}, not float32")
            if array.shape != shape:
                raise UnsoundTensors(f"the tensor {stored!r} has the shape {array.shape}, not {shape}")
        loaded = {name: torch.from_numpy(tensors[stored]) for stored, name in names.items()}
        self.load_state_dict(loaded, assign=True)


class PairScoringNetwork(Network):
    """A network that passes each user-item pair through its layers, and so scores many pairs in tiles.

    A subclass sets `activations_per_pair`, which decides the size of a tile.
    """

    def __init__(self, users: int, items: int, factors: int) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.empty(users, factors))
        self.items = nn.Parameter(torch.empty(items, factors))

    def embed(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return embedding(users, self.users, sparse=True), embedding(items, self.items, sparse=True)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        return self.users.detach(), self.items.detach()

    def score(
        self, query: Query, query_vectors: Tensor, items: np.ndarray | None, item_vectors: Tensor
    ) -> Tensor:
        shape = len(query_vectors), item_vectors.shape[-2]
        indices = np.broadcast_to(np.arange(shape[1]) if items is None else items, shape)
        vectors = item_vectors.expand(*shape, -1)
        score_untiled = super().score

        def score_tile(rows: slice, columns: slice) -> Tensor:
            tile = rows, columns
            return score_untiled(query[rows], query_vectors[rows], indices[tile].copy(), vectors[tile])

        max_pairs = _TILE_ACTIVATIONS // self.activations_per_pair
        return add_tile_scores(query_vectors.new_zeros(shape), max_pairs, score_tile)


def with_state(module: nn.Module, state: Mapping[str, Tensor]) -> nn.Module:
    """Copy parameters into a module of `neuralcf.nn`, and return it. One that was edited may refuse them."""
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise changed_definition(module) from error
    return module


def changed_definition(module: nn.Module) -> NeuralCFError:
    """Return the error for a module of `neuralcf.nn` that no longer equals its compiled form."""
    name = f"neuralcf.nn.{type(module).__name__}"
    return NeuralCFError(
        f"{name} has been changed, so the compiled step no longer computes its scores. "
        f"To train it as it now is, give network={name}."
    )


def add_tile_scores(scores: Tensor, max_pairs: int, score_tile: Callable[[slice, slice], Tensor]) -> Tensor:
    """Add `score_tile(rows, columns)` to each tile of `scores` [B, N] in place, and return `scores`.

    A tile holds at most `max_pairs` pairs, and at least one. It spans as many columns as fit. The tiles of
    one span of columns come one after another, so that those items' vectors stay in cache.
    """
    user_count, item_count = scores.shape
    tile_width = max(min(max_pairs, item_count), 1)
    tile_height = max(max_pairs // tile_width, 1)
    for left in range(0, item_count, tile_width):
        columns = slice(left, left + tile_width)
        for top in range(0, user_count, tile_height):
            rows = slice(top, top + tile_height)
            scores[rows, columns].add_(score_tile(rows, columns))
    return scores


def dropout_mask(shape: torch.Size, rate: float, generator: torch.Generator) -> Tensor:
    """Return factors that are 0 with probability `rate` and otherwise 1 / (1 - rate), so their mean is 1."""
    return torch.rand(shape, generator=generator, device=generator.device).ge_(rate).div_(1 - rate)
