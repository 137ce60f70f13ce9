"""Loops compiled by Numba. Each is tested against a slow, plain version of the same formula.

Numba is slow to import. `constants`, `shards`, `plain`, `histories` and `repeats` can be imported without it,
and the others cannot. So `kernels.NAME` imports a module on first use, for code that may not need its kernel.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def __getattr__(name: str) -> Any:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
