"""Constants and types that kernels share with other code, which then need not import Numba."""

from typing import NamedTuple

import numpy as np

LEAKY_RELU_SLOPE = 0.2
"""The slope below zero of the graph layers' activation."""

MIN_FUSED_NODES = 512
"""With fewer nodes, an NGCF layer does not repay compiling its kernel, or waking another thread."""

BAG_ENTRIES_PER_SHARD = 20_000
"""With fewer entries in its bags of embeddings, a thread does not repay waking it."""

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
"""The decay rates of Adam's two moments, and the term that keeps its divisor above zero."""


class Problem(NamedTuple):
    """The coefficients of the rows' objectives in `als`, with their entries in CSR order."""

    starts: np.ndarray
    """Row r has the entries from `starts[r]` up to `starts[r + 1]`."""
    columns: np.ndarray
    """Per entry, its row in the fixed table."""
    square: np.ndarray
    """Per entry, the coefficient of its squared score."""
    pull: np.ndarray
    """Per entry, the coefficient of its score: its confidence times its target."""
    scale: np.ndarray
    """Per row, the weight of the Gram matrix, which stands for all the unobserved pairs."""
    ridge: np.ndarray
    """Per row, the L2 penalty."""
