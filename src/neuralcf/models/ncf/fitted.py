"""The scores of a trained `NCF`, and their gradients, in NumPy.

The tower's first layer is W[p;q] = W_user p + W_item q, so each user's term and each item's is computed once.
Its activations are laid out as [rows, width, items], so that every operation runs along the items.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.network.fitted import FittedNetwork, checked, dot_products, sigmoid, unit_rows

_TILE_ACTIVATIONS = 2**17
_Function = Callable[[np.ndarray], np.ndarray]
_ACTIVATIONS: dict[str, tuple[_Function, _Function]] = {
    "relu": (lambda x: x.clip(0, np.inf, out=x), lambda y: y > 0),  # three times as fast as np.maximum
    "tanh": (lambda x: np.tanh(x, out=x), lambda y: 1 - y * y),
    "sigmoid": (sigmoid, lambda y: y * (1 - y)),
}
"""Each activation, which may overwrite its argument, and its derivative as a function of its output."""


class Architecture(NamedTuple):
    """The arguments of `NCF` that decide its scores. That class describes them."""

    factors: int = 0
    layers: tuple[int, ...] = ()
    activation: str = "relu"
    shared: bool = False
    additive: bool = False
    weighted: bool = True
    biases: bool = False
    cosine: bool = False


class Tower(NamedTuple):
    """An MLP on some columns of a user's embedding and of an item's. Its last layer gives one number."""

    user_columns: slice
    item_columns: slice
    weights: list[np.ndarray]
    """The first layer's user half, its item half, and then each later layer, all [outputs, inputs]."""
    biases: list[np.ndarray]
    """One for each layer."""
    activation: str = "relu"
    adds_product: bool = False
    """Whether the two embeddings' element-wise product is added to the first layer."""

    def user_terms(self, users: np.ndarray) -> np.ndarray:
        """Return the first layer's terms [B, width, 1] for users [B, D], with that layer's bias."""
        return (users[:, self.user_columns] @ self.weights[0].T + self.biases[0])[..., None]

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        """Return the first layer's terms [..., width, K] for items [..., K, D]."""
        return self.weights[1] @ items[..., self.item_columns].mT

    def layers(self, first: np.ndarray) -> list[np.ndarray]:
        """Return each layer's output [..., width, K], given the first layer's before its activation."""
        outputs, activate = [first], _ACTIVATIONS[self.activation][0]
        for weight, bias in zip(self.weights[2:], self.biases[1:], strict=True):
            outputs[-1] = activate(outputs[-1])
            outputs.append(weight @ outputs[-1])
            outputs[-1] += bias[:, None]
        return outputs

    def first_layer_gradients(self, first: np.ndarray) -> np.ndarray:
        """Return the output's gradient [width, K] with respect to the first layer before its activation."""
        *hidden, output = self.layers(first)
        gradients, slope = np.ones_like(output), _ACTIVATIONS[self.activation][1]
        for weight, activations in zip(self.weights[:1:-1], hidden[::-1], strict=True):
            gradients = (weight.T @ gradients) * slope(activations)
        return gradients


class FittedNCF(FittedNetwork):
    """s = h.(p*q) + tower(p, q) + b, where h covers the first columns of the embeddings."""

    def __init__(
        self, tensors: Tensors, users: np.ndarray, items: np.ndarray, h: np.ndarray, tower: Tower | None
    ) -> None:
        self.tensors, self.users, self.items, self._h, self._tower = tensors, users, items, h, tower

    def score(self, query: Query, embeddings: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        vectors, factors = self.items if items is None else self.items.take(items, axis=0), len(self._h)
        scores = dot_products(embeddings[:, :factors] * self._h, vectors[..., :factors])
        if self._tower is not None:
            item_terms = self._all_item_terms if items is None else self._tower.item_terms(vectors)
            _add_tower_scores(scores, self._tower, embeddings, vectors, item_terms)
        elif "b" in self.tensors:
            scores += self.tensors["b"]
        return scores

    def gradients(self, query: Query, embedding: np.ndarray, items: np.ndarray) -> np.ndarray:
        vectors, factors, tower = self.items[items], len(self._h), self._tower
        gradients = np.zeros((len(items), len(embedding)), np.float32)
        gradients[:, :factors] = self._h * vectors[:, :factors]
        if tower is not None:
            first = tower.user_terms(embedding[None])[0] + tower.item_terms(vectors)
            if tower.adds_product:
                first += (embedding * vectors).T
            of_first = tower.first_layer_gradients(first).T
            gradients[:, tower.user_columns] += of_first @ tower.weights[0]
            if tower.adds_product:
                gradients += of_first * vectors
        return gradients

    @cached_property
    def _all_item_terms(self) -> np.ndarray:
        assert self._tower is not None
        return self._tower.item_terms(self.items)


def _add_tower_scores(
    scores: np.ndarray, tower: Tower, users: np.ndarray, items: np.ndarray, item_terms: np.ndarray
) -> None:
    """Add the tower's output to scores [B, K], in tiles whose activations stay in the cache."""
    pairs = max(_TILE_ACTIVATIONS // max(map(len, tower.weights)), 1)
    width = max(min(pairs, scores.shape[1]), 1)
    height, user_terms = pairs // width, tower.user_terms(users)
    for left in range(0, scores.shape[1], width):
        columns = slice(left, left + width)
        for top in range(0, len(scores), height):
            rows = slice(top, top + height)
            own = rows if items.ndim == 3 else slice(None)
            first = user_terms[rows] + item_terms[own][..., columns]
            if tower.adds_product:
                first += users[rows, :, None] * items[own][..., columns, :].mT
            scores[rows, columns] += tower.layers(first)[-1][:, 0]


def read_ncf(tensors: Tensors, architecture: Architecture, users: int, items: int) -> FittedNCF:
    """Return the network that an `NCF` of this architecture has stored."""
    factors, layers = architecture.factors, architecture.layers
    mlp_start = 0 if architecture.shared else factors
    mlp_columns = slice(mlp_start, mlp_start + (layers[0] // 2 if layers else 0))
    width = max(factors, mlp_columns.stop) + architecture.biases
    matrices = [
        (outputs, inputs) for inputs, outputs in pairwise((layers[0] // 2, *layers[1:], 1) if layers else ())
    ]
    weights = {f"weights.{number}": shape for number, shape in enumerate(matrices[:1] + matrices)}
    biases = {f"offsets.{number}": shape[:1] for number, shape in enumerate(matrices[:-1])}
    shapes: dict[str, tuple[int, ...]] = {
        "users": (users, width),
        "items": (items, width),
        **weights,
        **biases,
    }
    if architecture.weighted and factors and not architecture.additive:
        shapes["h"] = (factors,)
    if architecture.weighted or architecture.biases:
        shapes["b"] = (1,)
    checked(tensors, shapes)

    tower = None
    if layers:
        parameters = [tensors[name] for name in weights], [tensors[name] for name in (*biases, "b")]
        tower = Tower(mlp_columns, mlp_columns, *parameters, architecture.activation, architecture.additive)
    elif architecture.biases:  # a tower of no hidden layer, which adds up the two last columns and b
        last, one = slice(width - 1, width), np.ones((1, 1), np.float32)
        tower = Tower(last, last, [one, one], [tensors["b"]])
    p, q = (unit_rows(tensors[name]) if architecture.cosine else tensors[name] for name in ("users", "items"))
    h = tensors.get("h", np.ones(0 if architecture.additive else factors, np.float32))
    return FittedNCF(tensors, p, q, h, tower)
