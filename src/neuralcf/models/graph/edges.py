"""The user-item graph: its normalised adjacency matrix, random walks on it, and paths through it."""

from typing import Literal

import numpy as np
from scipy import sparse

from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.ranking.protocols import Paths

BLOCK_WALKS = 2**20
"""The most walks that are advanced together."""
_STEPS = 3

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


def random_neighbours(graph: sparse.csr_array, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a neighbour of each node, drawn uniformly. Every node must have one."""
    starts = graph.indptr[nodes]
    degrees = graph.indptr[nodes + 1] - starts
    choices = (rng.random(nodes.shape) * degrees).astype(np.int64)
    return graph.indices[starts + choices]


def most_visited(
    graph: sparse.csr_array, count: int, walks: int, rng: np.random.Generator
) -> sparse.csr_array:
    """Return each node's `count` most visited nodes on random walks, weighted by their shares of visits."""
    parts, size = [], BLOCK_WALKS // walks
    for first in range(0, graph.shape[0], size):
        degrees = np.diff(graph.indptr[first : first + size + 1])
        rows = np.repeat(np.flatnonzero(degrees), walks)
        nodes, visited = first + rows, np.empty((_STEPS, len(rows)), np.int64)
        for visits in visited:
            nodes = visits[:] = random_neighbours(graph, nodes, rng)
        cells = np.tile(rows, _STEPS), visited.ravel()
        elsewhere = (cells[1] != first + cells[0]).astype(np.float32)
        counts = sparse.csr_array((elsewhere, cells), (len(degrees), graph.shape[1]))
        row = np.repeat(np.arange(len(degrees)), np.diff(counts.indptr))
        order = np.argsort(row + 1 / (2 + counts.data + rng.random(counts.nnz)))
        counts.data[order[np.arange(counts.nnz) - counts.indptr[row] >= count]] = 0
        counts.data /= np.maximum(counts.sum(axis=1), 1)[row]
        counts.eliminate_zeros()
        parts.append(counts)
    return sparse.vstack(parts, format="csr")


def paths_to(data: Interactions, query: Query, item: int) -> Paths:
    """Return every path from a query's one user, through one of their items and another user, to an item.

    A path's weight is the product of its edges' weights, each 1 / sqrt(the product of its ends' degrees).
    """
    history = query.interactions(data.matrix).indices
    neighbours = np.setdiff1d(data.by_item[[item]].indices, query.users[0])
    their_items, via = data.matrix[neighbours], history[history != item]
    rows, columns = their_items[:, via].nonzero()
    ends = np.sqrt(float(len(history)) * data.popularity[item])
    weights = 1 / (ends * data.popularity[via[columns]] * np.diff(their_items.indptr)[rows])
    return Paths(via[columns], neighbours[rows], weights)
