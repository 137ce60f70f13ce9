"""A trained network as NumPy arrays, which is all that answering needs.

In shapes, B counts the rows of a query, K the items that are scored, and D the width of an embedding.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require
from neuralcf.ranking.scores import ScoreFunction

_FEW_ROWS = 16


class EncodedQuery(NamedTuple):
    query: Query
    embeddings: np.ndarray
    """A row for each row of the query."""


class FittedNetwork:
    """Embeds the rows of a query, and scores those embeddings against items.

    As defined here, each user has a stored embedding and the score is a dot product. A subclass follows its
    PyTorch module, which is the definition, and tests hold the two equal.
    """

    tensors: Tensors
    """The module's parameters and buffers, under their names in the model file."""
    buffers: tuple[str, ...] = ()
    """The names of the tensors that are not learned."""
    users: np.ndarray
    """Each user's embedding. It has no rows if an embedding depends on the query."""
    items: np.ndarray
    """Each item's embedding."""

    def encode(self, query: Query) -> np.ndarray:
        """Return the embeddings [B, D] of a query's rows."""
        return self.users[query.users]

    def embed_histories(self, query: Query, histories: sparse.csr_array) -> np.ndarray:
        """Return the part [B, D] of cold users' embeddings that follows from their items without fitting."""
        return np.zeros((len(query), self.users.shape[1]), np.float32)

    def score(self, query: Query, embeddings: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """Return the scores [B, K] of rows with these embeddings. `items` is as for a `ScoreFunction`."""
        return self.dot_products(embeddings, items)

    def gradients(self, query: Query, embedding: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the gradient [K, D] of each item's score with respect to the embedding of one row."""
        return self.items[items]

    def dot_products(self, vectors: np.ndarray, items: np.ndarray | None) -> np.ndarray:
        """Return the dot products [B, K] of any vectors with the items' embeddings."""
        return dot_products(vectors, self.items if items is None else self.items.take(items, axis=0))

    def item_vectors(self) -> np.ndarray:
        """Return the items' vectors for an index, in a network that scores by inner products."""
        return self.items

    def for_lists(self, score: ScoreFunction) -> ScoreFunction:
        """Return a scorer's function as lists should call it. A network on a GPU has them ranked there."""
        return score

    def state(self) -> Tensors:
        """Return every array that the model file holds."""
        return self.tensors


def dot_products(vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Return the products [B, K] of vectors [B, D] with shared items [K, D] or their own items [B, K, D]."""
    if items.ndim == 3:
        return (items @ vectors[..., None])[..., 0]
    if len(vectors) <= _FEW_ROWS:  # BLAS is then much quicker with the long matrix on the left
        return np.ascontiguousarray((items @ vectors.T).T)
    return vectors @ items.T


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Return the rows scaled to length 1. A row of zeros stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def sigmoid(values: np.ndarray) -> np.ndarray:
    """Return the logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def checked(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]]) -> Tensors:
    """Return a file's tensors, or raise `UnsoundTensors` unless they are float32 with just these shapes."""
    for name in sorted(shapes.keys() | tensors.keys()):
        array = tensors.get(name)
        require(array is not None and array.dtype == np.float32 and array.shape == shapes.get(name), name)
    return tensors
