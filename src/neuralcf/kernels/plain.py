"""Run a plain Python loop as it is, or compiled by Numba, whichever is done sooner.

Importing Numba takes about a second. One list from the command line is quicker without it, while a server and
a training job have it loaded anyway.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

_MOST_INTERPRETED_STEPS = 20_000


def has_numba() -> bool:
    """Return whether Numba has been imported, so that a kernel costs little to load."""
    return "numba" in sys.modules


def quickest(loop: Callable[..., Any], steps: int) -> Callable[..., Any]:
    """Return a function that calls no other kernel, compiled unless it takes only a few steps."""
    return loop if steps < _MOST_INTERPRETED_STEPS and not has_numba() else compiled(loop)


@cache
def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function as a kernel."""
    from neuralcf.kernels.compiler import kernel

    return kernel()(loop)
