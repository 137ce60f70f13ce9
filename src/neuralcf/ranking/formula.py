"""Arithmetic that is recorded and not done, so that it can be written out for another runtime."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

Matrix = np.ndarray | sparse.csr_array
Operation = Literal[
    "row", "row_product", "product", "top_mean", "add", "subtract", "multiply", "divide", "maximum", "log"
]


@dataclass(frozen=True, eq=False)
class Formula:
    """How to compute a vector for one known user. Its operators mean what NumPy's do.

    Example:
        >>> scores = user_row(user_factors) @ item_factors.T + item_biases
    """

    operation: Operation
    operands: tuple[Any, ...]

    def __add__(self, other: "Formula | np.ndarray | float") -> "Formula":
        return Formula("add", (self, other))

    def __sub__(self, other: "Formula | np.ndarray | float") -> "Formula":
        return Formula("subtract", (self, other))

    def __mul__(self, other: "Formula | np.ndarray | float") -> "Formula":
        return Formula("multiply", (self, other))

    def __truediv__(self, other: "Formula | np.ndarray | float") -> "Formula":
        return Formula("divide", (self, other))

    def __matmul__(self, matrix: Matrix) -> "Formula":
        return Formula("product", (self, matrix))

    def at_least(self, floor: float) -> "Formula":
        return Formula("maximum", (self, floor))

    def top_mean(self, count: int) -> "Formula":
        """Return the mean of the `count` largest entries."""
        return Formula("top_mean", (self, count))

    def log(self) -> "Formula":
        return Formula("log", (self,))


def user_row(table: Matrix) -> Formula:
    """Return the user's row of a table that has one for each user. That of a vector is a number."""
    return Formula("row", (table,))


def history_product(histories: sparse.csr_array, table: Matrix) -> Formula:
    """Return `user_row(histories) @ table`, reading only the table's rows for the items in the history.

    The rows of a sparse table must be of bounded length, since each is padded to the longest.
    """
    return Formula("row_product", (histories, table))
