"""The decorator that compiles a kernel, with a cache that can neither go stale nor stop a command."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

_FAST_MATH = {"contract", "reassoc", "nsz"}
"""Sums may be reordered, so they vectorise, but NaN and infinity keep their meaning."""


@cache
def source_digest() -> str:
    """Return a hash of every kernel's source, as Numba's own hash misses the files of called functions."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, keyed on all the kernels' source. It skips files that it cannot read or write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `njit` for a cached function that releases the GIL. `options` replace its defaults."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(**{"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"} | options)(function)
        with suppress(RuntimeError):  # there is no writable folder
            compiled._cache = _Cache(function)  # noqa: SLF001  (Numba has no public way to choose a cache)
        return compiled

    return decorate
