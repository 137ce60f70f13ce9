"""Dropout decided by a hash of a counter, which vectorises and does not depend on the number of threads."""

from numba import uint32

from neuralcf.kernels.compiler import kernel


@kernel(inline="always")
def survives(counter: int, threshold: int) -> bool:
    """Return whether the unit with this counter is kept. `threshold` is the dropout rate times 2^32."""
    bits = uint32(uint32(counter) * uint32(0x9E3779B1))
    bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x85EBCA6B))
    return uint32(uint32(bits ^ (bits >> uint32(13))) * uint32(0xC2B2AE35)) >= threshold
