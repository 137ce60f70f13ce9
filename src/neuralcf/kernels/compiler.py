"""The decorator that compiles a kernel, with a cache that can neither go stale nor stop a command."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

_FAST_MATH = {"contract", "reassoc", "nsz"}
"""Sums may be reordered, so they vectorise, but NaN and infinity keep their meaning."""
_IMPORT = re.compile(r"^ *from (?:neuralcf\.kernels\.)?(\w+) import ", re.MULTILINE)


@cache
def source_digest(file: Path) -> str:
    """Return a hash of a module and of the kernels' modules that it imports.

    Numba's own hash misses the files of called functions.
    """
    source = file.read_text(encoding="utf-8")
    imported = (file.with_name(f"{name}.py") for name in _IMPORT.findall(source))
    parts = [source, *(source_digest(other) for other in imported if other.exists())]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, keyed on `source_digest`. It skips files that it cannot read or write."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = source_digest(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, digest)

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
