"""Constants that a kernel shares with its network, kept here so that the network need not import Numba."""

LEAKY_RELU_SLOPE = 0.2
"""The slope below zero of the graph layers' activation."""

MIN_FUSED_NODES = 512
"""With fewer nodes, an NGCF layer does not repay compiling its kernel, or waking another thread."""
