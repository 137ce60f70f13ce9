"""How many threads BLAS and PyTorch may use."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from threading import local

from threadpoolctl import ThreadpoolController

from neuralcf.core.resources import usable_cpus
from neuralcf.core.run import whole_number


class _Held(local):
    limits: object = None


_held = _Held()


def thread_count(threads: int | None) -> int:
    """The number of threads to use: as asked, but never more than there are CPUs for."""
    if _held.limits:
        return 1
    cpus = usable_cpus()
    return cpus if threads is None else min(whole_number("threads", threads, 1), cpus)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that limits reach it)

    return ThreadpoolController().select(user_api="blas")


def limit_blas(threads: int) -> AbstractContextManager[object]:
    return _blas().limit(limits=threads)


@contextmanager
def limit_threads(threads: int | None) -> Iterator[int]:
    """Hold BLAS and PyTorch (if it is loaded) to one thread count, and restore them after."""
    count = thread_count(threads)
    if _held.limits:
        yield count
        return
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(limit_blas(count))
        yield count


def hold_threads(count: int) -> None:
    """Set the limits for good, in a thread that answers many small calls.

    From then on its calls start no threads and change no limits, which is slow and would race with other
    threads. Calling this again costs nothing unless the count has changed or PyTorch has been loaded since.
    """
    limit_torch = getattr(sys.modules.get("torch"), "set_num_threads", None)
    if _held.limits != (count, limit_torch):
        _held.limits = count, limit_torch
        limit_blas(count)
        if limit_torch:
            limit_torch(count)
