"""A `Formula` as ONNX nodes. They take one user at a time, so working memory does not grow with a batch."""

from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper
from scipy import sparse

from neuralcf.ranking.formula import Formula, Matrix

_ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "log": "Log",
}
_BAND_RATIO = 1.3


def formula_graph(
    formula: Formula, users: np.ndarray, items: str
) -> tuple[GraphProto, dict[str, np.ndarray]]:
    """Return a graph from a position in `users` to the formula's value, and the tables that it reads.

    `items` names the positions to pick from the value, which the graph around this one must have.
    """
    writer = _Writer(users)
    scores = writer.node("Gather", writer.value(formula), items)
    graph = helper.make_graph(
        writer.nodes,
        "formula",
        [helper.make_tensor_value_info(writer.user, TensorProto.INT64, [])],
        [helper.make_tensor_value_info(scores, TensorProto.FLOAT, ["items"])],
    )
    return graph, writer.tables


class _Writer:
    """Collects nodes and tables. Each method returns the name of its result."""

    user = "formula_user"

    def __init__(self, users: np.ndarray) -> None:
        self.users = users
        self.nodes: list[NodeProto] = []
        self.tables: dict[str, np.ndarray] = {}
        self.value = cache(self._value)  # a part that a formula uses twice is computed once

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input is the name of a result, or else a constant."""
        names = [given if isinstance(given, str) else self._table(np.asarray(given)) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"formula_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _table(self, array: np.ndarray) -> str:
        """Name a constant by its content, so that equal ones are stored once."""
        array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        digest = blake2b(f"{array.dtype}{array.shape}".encode(), digest_size=12)
        digest.update(array.data)
        self.tables.setdefault(name := f"table_{digest.hexdigest()}", array)
        return name

    def _value(self, formula: Formula) -> str:
        operands = [self.value(part) if isinstance(part, Formula) else part for part in formula.operands]
        if kind := _ELEMENTWISE.get(formula.operation):
            return self.node(kind, *(one if isinstance(one, str) else np.float32(one) for one in operands))
        return getattr(self, f"_{formula.operation}")(*operands)

    def _top_mean(self, vector: str, count: int) -> str:
        largest = self.node("TopK", vector, [count])
        self.nodes[-1].output.append(f"{largest}_positions")
        return self.node("ReduceMean", largest)

    def _row(self, table: Matrix) -> str:
        if isinstance(table, np.ndarray):
            return self.node("Gather", table[self.users], self.user)
        return self._scattered(table.shape[1], *self._entries(table))

    def _row_product(self, histories: sparse.csr_array, table: Matrix) -> str:
        items, weights = self._entries(histories)
        if isinstance(table, np.ndarray):
            return self.node("MatMul", weights, self.node("Gather", table, items))
        columns, values = (self.node("Gather", part, items) for part in _padded(table))
        values = self.node("Mul", values, self.node("Unsqueeze", weights, [1]))
        return self._scattered(table.shape[1], *(self._flat(part) for part in (columns, values)))

    def _product(self, vector: str, matrix: Matrix) -> str:
        """Multiply by a matrix. A sparse one is cut into bands of columns with about as many entries.

        Summing the padded rows of each band is several times faster in ONNX Runtime than scattering.
        """
        if isinstance(matrix, np.ndarray):
            return self.node("MatMul", matrix.T, vector)
        by_column = matrix.T.tocsr()
        bands = np.emath.logn(_BAND_RATIO, np.diff(by_column.indptr).clip(1)).astype(int)
        sums = []
        for band in np.unique(bands):
            rows, values = _padded(by_column[bands == band])
            picked = self.node("GatherElements", vector, rows.ravel())
            terms = self.node("Mul", self.node("Reshape", picked, rows.shape), values)
            sums.append(self.node("ReduceSum", terms, [1], keepdims=0))
        positions = np.argsort(np.argsort(bands, kind="stable")).astype(np.int32)
        return self.node("GatherElements", self.node("Concat", *sums, axis=0), positions)

    def _entries(self, table: sparse.csr_array) -> list[str]:
        """Return the columns and the values in the user's row of a sparse table."""
        table = table[self.users]
        starts = table.indptr.astype(np.int64)[:, None]
        span = [self.node("Gather", bounds, self.user) for bounds in (starts[:-1], starts[1:])]
        return [self.node("Slice", part, *span) for part in (table.indices.astype(np.int32), table.data)]

    def _scattered(self, size: int, positions: str, values: str) -> str:
        return self.node("ScatterElements", np.zeros(size), positions, values, reduction="add")

    def _flat(self, matrix: str) -> str:
        return self.node("Reshape", matrix, [-1])


def _padded(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and the values of a sparse matrix's rows, padded with zeros to the longest."""
    lengths = np.diff(matrix.indptr)
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    columns, values = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32)
    columns[filled], values[filled] = matrix.indices, matrix.data
    return columns, values
