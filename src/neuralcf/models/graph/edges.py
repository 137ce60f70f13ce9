"""The user-item graph as a sparse matrix, and its product with a table of node vectors."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.nn.sparse import weighted_sums

Weighting = Literal["symmetric", "mean", "mean with self"]
"""D^-1/2 A D^-1/2, D^-1 A, or (D+I)^-1 (A+I)."""


def adjacency(pairs: sparse.csr_array, weighting: Weighting) -> sparse.csr_array:
    """Nodes are the users, then the items. A node with no edges has an empty row, or its loop alone."""
    ones = sparse.csr_array((np.ones(pairs.nnz, np.float32), pairs.indices, pairs.indptr), pairs.shape)
    matrix = sparse.block_array([[None, ones], [ones.T, None]], format="csr")
    if weighting == "mean with self":
        matrix = matrix + sparse.eye_array(matrix.shape[0], dtype=np.float32, format="csr")
    matrix.sort_indices()
    degrees = np.diff(matrix.indptr)
    shares = 1 / np.maximum(degrees, 1).astype(np.float32)
    matrix.data = np.repeat(shares, degrees)
    if weighting == "symmetric":
        matrix.data = np.sqrt(matrix.data * shares[matrix.indices])
    return matrix


class _Rows(NamedTuple):
    starts: Tensor
    senders: Tensor
    weights: Tensor

    def times(self, values: Tensor) -> Tensor:
        return weighted_sums(self.starts, self.senders, self.weights, values)


@dataclass(frozen=True)
class Edges:
    """A sparse matrix, kept beside its transpose for the way back."""

    forth: _Rows
    back: _Rows
    mirror: Tensor
    """For each entry of the transpose, its position in the matrix."""

    @classmethod
    def of(cls, matrix: sparse.csr_array, device: torch.device) -> Self:
        index: Any = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
        places = np.arange(matrix.nnz, dtype=index)
        turned = sparse.csr_array((places, matrix.indices, matrix.indptr), matrix.shape).tocsc()

        def rows(shape: Any, weights: np.ndarray) -> _Rows:
            arrays = shape.indptr.astype(index, copy=False), shape.indices.astype(index, copy=False), weights
            return _Rows(*(torch.as_tensor(array, device=device) for array in arrays))

        mirror = torch.as_tensor(turned.data, device=device)
        return cls(rows(matrix, matrix.data), rows(turned, matrix.data[turned.data]), mirror)

    @property
    def weights(self) -> Tensor:
        return self.forth.weights

    def scaled(self, factors: Tensor) -> Self:
        """The same edges, each weight times its factor. Degrees are not counted again."""
        weights = self.weights * factors
        back = self.back._replace(weights=weights.index_select(0, self.mirror))
        return replace(self, forth=self.forth._replace(weights=weights), back=back)

    def __matmul__(self, values: Tensor) -> Tensor:
        return _Product.apply(values, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, edges: Edges) -> Tensor:
        context.edges = edges
        return edges.forth.times(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.edges.back.times(gradient), None
