"""The normalised adjacency matrix of the bipartite user-item graph."""

from typing import Literal

import numpy as np
from scipy import sparse

Normalization = Literal["symmetric", "mean", "mean with self"]
"""With A the adjacency matrix and D the degrees: D^-1/2 A D^-1/2, D^-1 A, or (D+I)^-1 (A+I)."""


def adjacency(pairs: sparse.csr_array, normalization: Normalization) -> sparse.csr_array:
    """Return the normalised adjacency matrix [nodes, nodes] of a users x items matrix's stored entries.

    The nodes are the users and then the items. A node with no edges has an empty row, or its self-loop alone.
    """
    ones = sparse.csr_array((np.ones(pairs.nnz, np.float32), pairs.indices, pairs.indptr), pairs.shape)
    matrix = sparse.block_array([[None, ones], [ones.T, None]], format="csr")
    if normalization == "mean with self":
        matrix = matrix + sparse.eye_array(matrix.shape[0], dtype=np.float32, format="csr")
    matrix.sort_indices()
    degrees = np.diff(matrix.indptr)
    inverse_degrees = 1 / np.maximum(degrees, 1).astype(np.float32)
    matrix.data = np.repeat(inverse_degrees, degrees)
    if normalization == "symmetric":
        matrix.data = np.sqrt(matrix.data * inverse_degrees[matrix.indices])
    return matrix
