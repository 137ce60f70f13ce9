"""Weighted sums of a table's rows, with a gradient for the rows used alone."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


def weighted_sums(starts: Tensor, rows: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    """A CSR matrix times a table: several times faster than any sparse product of SciPy's or PyTorch's."""
    table = table.detach().contiguous()
    return embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class Bags(NamedTuple):
    """A CSR matrix that may have several sets of weights."""

    starts: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    """float32 [sets, entries]"""

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        return cls(matrix.indptr, matrix.indices, matrix.data[None])

    def __matmul__(self, table: Tensor) -> Tensor:
        """[sets, bags, width]"""
        return _Sums.apply(table, self)


def _tensors(bags: Bags, like: Tensor) -> list[Tensor]:
    kinds = torch.int64, torch.int64, like.dtype
    return [
        torch.as_tensor(part, dtype=kind, device=like.device) for part, kind in zip(bags, kinds, strict=True)
    ]


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, bags: Bags) -> Tensor:
        context.bags, context.shape = bags, table.shape
        starts, rows, weights = _tensors(bags, table)
        return torch.stack([weighted_sums(starts, rows, one, table) for one in weights])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        bags, shape = context.bags, (len(context.bags.starts) - 1, context.shape[0])
        turned = sparse.csr_array((np.arange(len(bags.rows)), bags.rows, bags.starts), shape).tocsc()
        used = np.flatnonzero(np.diff(turned.indptr))
        back = Bags(
            np.append(turned.indptr[used], turned.nnz), turned.indices, bags.weights.take(turned.data, axis=1)
        )
        starts, rows, weights = _tensors(back, gradient)
        first, *others = (weighted_sums(starts, rows, *pair) for pair in zip(weights, gradient, strict=True))
        values = sum(others, first)
        where = torch.as_tensor(used, device=gradient.device)[None]
        return torch.sparse_coo_tensor(
            where, values, context.shape, is_coalesced=True, check_invariants=False
        ), None
