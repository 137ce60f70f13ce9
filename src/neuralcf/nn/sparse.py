"""The differentiable product of a constant sparse matrix and a dense table.

The matrix comes in two forms. `Bags` is made for one batch and uses few of the table's rows, so the table
gets a sparse gradient. `SparseAdjacency` is a whole graph that every step uses, so it keeps its transpose.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from neuralcf import kernels
from neuralcf.core.device import upload
from neuralcf.kernels.constants import BAG_ENTRIES_PER_SHARD
from neuralcf.kernels.shards import in_shards, shard_count


class CSR(NamedTuple):
    """A matrix in compressed sparse row form, as tensors on one device."""

    indptr: Tensor
    indices: Tensor
    weights: Tensor

    def multiply(self, table: Tensor) -> Tensor:
        """Return `self @ table`, with no gradient.

        `embedding_bag` does this several times faster than any sparse product of SciPy's or PyTorch's.
        """
        return embedding_bag(
            self.indices,
            table.detach().contiguous(),
            self.indptr,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )


class Bags(NamedTuple):
    """Bags of a table's rows, to be summed with weights: a CSR matrix that may have several sets of them."""

    starts: np.ndarray
    """[bags + 1]: bag b has the entries from `starts[b]` up to `starts[b + 1]`."""
    rows: np.ndarray
    """[entries]: the table row of each entry."""
    weights: np.ndarray | Tensor
    """[sets, entries], float32."""

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        """Return a bag for each row of the matrix, with its values as the one set of weights."""
        return cls(matrix.indptr, matrix.indices, matrix.data[None])

    def __matmul__(self, table: Tensor) -> Tensor:
        """Return the weighted sums [sets, bags, width] of the rows of a table [rows, width]."""
        return _SparseProduct.apply(table, self)

    def multiply(self, table: Tensor) -> Tensor:
        """Return `self @ table`, with no gradient."""
        return torch.stack([matrix.multiply(table) for matrix in self._matrices(table)])

    def table_gradient(self, gradient: Tensor, shape: torch.Size) -> Tensor:
        """Return the gradient of a table of this shape, as a sparse tensor of the rows that are in a bag."""
        device = gradient.device
        transpose = _transposed_positions(self.starts, self.rows, (len(self.starts) - 1, shape[0]))
        used_rows = np.flatnonzero(np.diff(transpose.indptr))
        by_row = Bags(
            starts=np.append(transpose.indptr[used_rows], transpose.nnz),
            rows=transpose.indices,
            weights=upload(self.weights, device).index_select(1, upload(transpose.data, device)),
        )
        matrices = by_row._matrices(gradient)
        terms = [matrix.multiply(of_set) for matrix, of_set in zip(matrices, gradient, strict=True)]
        indices = upload(used_rows, device)[None]
        values = sum(terms[1:], terms[0])
        return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=True, check_invariants=False)

    def _matrices(self, like: Tensor) -> list[CSR]:
        """Return a matrix for each set of weights, on the device and in the type of `like`."""
        indptr, indices = upload(self.starts, like.device).long(), upload(self.rows, like.device).long()
        weight_sets = upload(self.weights, like.device).to(like.dtype)
        return [CSR(indptr, indices, weights) for weights in weight_sets]


@dataclass(frozen=True)
class SparseAdjacency:
    """A graph's weighted adjacency matrix, kept beside its transpose for the backward pass."""

    matrix: CSR
    transpose: CSR
    permutation: Tensor
    """For each entry of the transpose, its position among the entries of the matrix."""

    @classmethod
    def of(cls, matrix: sparse.csr_array, device: torch.device) -> Self:
        """Return the adjacency whose entry (n, m) weighs the message that node n gets from node m."""
        transpose = _transposed_positions(matrix.indptr, matrix.indices, matrix.shape)
        permutation = transpose.data

        def on_device(pattern: Any, weights: np.ndarray) -> CSR:
            indptr = pattern.indptr.astype(permutation.dtype, copy=False)
            indices = pattern.indices.astype(permutation.dtype, copy=False)
            return CSR(*(torch.as_tensor(array, device=device) for array in (indptr, indices, weights)))

        return cls(
            matrix=on_device(matrix, matrix.data),
            transpose=on_device(transpose, matrix.data[permutation]),
            permutation=torch.as_tensor(permutation, device=device),
        )

    @property
    def weights(self) -> Tensor:
        """The weight of each edge."""
        return self.matrix.weights

    def scaled(self, factors: Tensor) -> Self:
        """Return the same edges with each weight times its factor. Degrees are not counted again."""
        weights = self.weights * factors
        return replace(
            self,
            matrix=self.matrix._replace(weights=weights),
            transpose=self.transpose._replace(weights=weights.index_select(0, self.permutation)),
        )

    def __matmul__(self, table: Tensor) -> Tensor:
        """Return each node's weighted sum of its neighbours' rows of a table [nodes, width]."""
        return _SparseProduct.apply(table, self)

    def multiply(self, table: Tensor) -> Tensor:
        """Return `self @ table`, with no gradient."""
        return self.matrix.multiply(table)

    def table_gradient(self, gradient: Tensor, shape: torch.Size) -> Tensor:
        """Return the table's dense gradient, given the product's."""
        return self.transpose.multiply(gradient)


class _SparseProduct(torch.autograd.Function):
    """`matrix @ table`, differentiable in the table alone."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: Bags | SparseAdjacency) -> Tensor:
        ctx.matrix, ctx.table_shape = matrix, table.shape
        return matrix.multiply(table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.table_gradient(gradient, ctx.table_shape), None


class CompiledBags:
    """`Bags` on the CPU, whose sums and gradient are computed by kernels, with no transpose.

    A bag's sums, one for each set of weights, lie side by side in its row of a matrix that the caller owns.
    """

    def __init__(self, bags: Bags) -> None:
        self.starts, self.rows = (
            bags.starts.astype(np.int64, copy=False),
            bags.rows.astype(np.int32, copy=False),
        )
        self.weights = np.ascontiguousarray(bags.weights, np.float32)

    def add_sums(
        self, table: np.ndarray, out: np.ndarray, first_column: int = 0, first_bag: int = 0, threads: int = 1
    ) -> None:
        """Add to each row of `out` the sums of one bag, from `first_bag` on."""
        bags = self.starts[first_bag : first_bag + len(out) + 1], self.rows, self.weights
        in_shards(kernels.bags.add_sums, self._shards(threads), *bags, table, out, first_column)

    def table_gradient(
        self, gradient: np.ndarray, first_column: int, width: int, slot_of: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the table that are in a bag, in order, and their gradient.

        `gradient` is that of the matrix of sums. `slot_of` is scratch space: a uint32 0 for each row of the
        table, as it is again afterwards.
        """
        used = np.sort(kernels.bags.distinct(self.rows, slot_of))
        slot_of[used], values = np.arange(len(used)), np.zeros((len(used), width), np.float32)
        arguments = self.starts, self.rows, self.weights, slot_of, gradient, first_column, values
        in_shards(kernels.bags.add_gradient, self._shards(threads), *arguments)
        slot_of[used] = 0
        return used, values

    def _shards(self, threads: int) -> int:
        return shard_count(len(self.rows), BAG_ENTRIES_PER_SHARD, threads)


class CompiledSums(torch.autograd.Function):
    """`bags @ table` by `CompiledBags`, for training on a CPU."""

    @staticmethod
    def forward(context: Any, table: Tensor, bags: Bags) -> Tensor:
        context.shape, context.bags = table.shape, CompiledBags(bags)
        sums = table.new_zeros(len(bags.starts) - 1, len(bags.weights), table.shape[1])
        context.bags.add_sums(
            table.detach().numpy(), sums.flatten(1).numpy(), threads=torch.get_num_threads()
        )
        return sums.transpose(0, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (rows, width), of_sums = context.shape, gradient.transpose(0, 1).flatten(1).contiguous().numpy()
        used, values = context.bags.table_gradient(
            of_sums, 0, width, np.zeros(rows, np.uint32), torch.get_num_threads()
        )
        indices, values = torch.from_numpy(used)[None], torch.from_numpy(values)
        return torch.sparse_coo_tensor(
            indices, values, context.shape, is_coalesced=True, check_invariants=False
        ), None


def _transposed_positions(indptr: np.ndarray, indices: np.ndarray, shape: tuple[int, int]) -> Any:
    """Return the CSR arrays of a matrix's transpose, with each entry's position in the matrix as its data.

    They come as a SciPy CSC array. The positions are int32 if every index of the matrix fits that type.
    """
    index_type: Any = np.int32 if max(len(indices), *shape) < 2**31 else np.int64
    positions = np.arange(len(indices), dtype=index_type)
    return sparse.csr_array((positions, indices, indptr), shape).tocsc()
