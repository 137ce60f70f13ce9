"""Random walks on the user-item graph, all advanced together."""

import numpy as np
from scipy import sparse


def random_neighbours(graph: sparse.csr_array, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a neighbour of each node, drawn uniformly. Every node must have one."""
    starts = graph.indptr[nodes]
    degrees = graph.indptr[nodes + 1] - starts
    choices = (rng.random(nodes.shape) * degrees).astype(np.int64)
    return graph.indices[starts + choices]
