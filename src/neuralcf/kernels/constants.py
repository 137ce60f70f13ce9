"""Constants that a kernel shares with its PyTorch twin, kept here so that the twin need not import Numba."""

LEAKY_RELU_SLOPE = 0.2
"""The slope below zero of the graph layers' activation."""

MIN_FUSED_NODES = 512
"""With fewer nodes, an NGCF layer does not repay compiling its kernel, or waking another thread."""

BAG_ENTRIES_PER_SHARD = 20_000
"""With fewer entries in its bags of embeddings, a thread does not repay waking it."""

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
"""The decay rates of Adam's two moments, and what keeps its divisor above zero."""
