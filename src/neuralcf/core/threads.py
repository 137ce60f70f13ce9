"""Limit the threads that BLAS and PyTorch use, and map work over threads of our own."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from itertools import chain, islice
from pathlib import Path
from threading import local
from typing import TypeVar

import scipy
from threadpoolctl import ThreadpoolController

from neuralcf.core.resources import usable_cpus
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option

_Block = TypeVar("_Block")
_Result = TypeVar("_Result")


class _HeldLimits(local):
    """The limits that `pin_thread_limits` last set in this thread, or None if it has set none."""

    limits: object = None


_held = _HeldLimits()


class _Process:
    torch_is_forked = False
    """Whether PyTorch was imported before a fork. Its OpenMP threads are then gone, and would hang."""


def _after_fork() -> None:
    if torch := sys.modules.get("torch"):
        _Process.torch_is_forked = True
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(threads: int | None) -> int:
    """Return the number of threads to use: as many as asked, but never more than there are CPUs.

    It is 1 in a thread that has called `pin_thread_limits`.
    """
    if _held.limits:
        return 1
    cpus = usable_cpus()
    return cpus if threads is None else min(whole_number(option("threads"), threads, 1), cpus)


def is_pinned() -> bool:
    """Return whether this thread has called `pin_thread_limits`, as a server's threads do."""
    return bool(_held.limits)


def map_blocks(job: Callable[[_Block], _Result], blocks: Iterable[_Block], threads: int) -> Iterator[_Result]:
    """Yield `job(block)` for each block, in order, computing on up to `threads` threads.

    At most `threads` blocks are started beyond those that have been yielded, so large results do not pile up
    ahead of a slow consumer. With one thread or one block, the job runs in the caller's thread. Otherwise
    each call gets a copy of the caller's context variables, so its warnings are collected as the caller's
    are. A job's exception is raised where its result would have been yielded.

    `threads` is used as given (see `thread_count`), and the limits of BLAS and PyTorch are left alone.
    """
    remaining = iter(blocks)
    first_two = list(islice(remaining, 2))
    blocks = chain(first_two, remaining)
    if threads <= 1 or len(first_two) < 2:
        yield from map(job, blocks)
        return
    executor = ThreadPoolExecutor(threads, "neuralcf-block")
    in_flight: deque[Future[_Result]] = deque()
    try:
        for block in blocks:
            in_flight.append(executor.submit(copy_context().run, job, block))
            if len(in_flight) > threads:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def _load_scipy_blas() -> None:
    """Load SciPy's BLAS, which Numba's kernels call, since a limit reaches only libraries that are loaded.

    Importing `scipy.linalg` would do that, but is slow. Opening its BLAS extension as a plain shared library
    loads the BLAS that it is linked to, and runs none of the Python.
    """
    extension = PathFinder.find_spec("cython_blas", [str(Path(scipy.__file__).with_name("linalg"))])
    if extension is not None and extension.origin is not None:
        with suppress(OSError):
            ctypes.CDLL(extension.origin)  # ctypes never unloads a library
            return
    import_module("scipy.linalg")


@cache
def _blas_controller() -> ThreadpoolController:
    _load_scipy_blas()
    return ThreadpoolController().select(user_api="blas")


def limit_blas(threads: int) -> AbstractContextManager[object]:
    """Limit NumPy's and SciPy's BLAS at once. Leaving the returned context restores the old limits."""
    return _blas_controller().limit(limits=threads)


@contextmanager
def limit_threads(threads: int | None) -> Iterator[int]:
    """Limit BLAS and PyTorch (if it is loaded) to one thread count within the block, and yield that count."""
    count = thread_count(threads)
    if _held.limits:
        yield count
        return
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1 if _Process.torch_is_forked else count)
        stack.enter_context(limit_blas(count))
        yield count


def pin_thread_limits(count: int) -> None:
    """Set the thread limits permanently, in a thread that answers many small calls.

    From then on its calls start no threads and change no limits, which is slow and would race with other
    threads. Calling this again costs nothing unless the count has changed or PyTorch has been loaded since.

    OpenBLAS has one limit for the whole process, which threadpoolctl lets only one thread set at a time. So
    this leaves it alone while another thread is within `limit_threads`.
    """
    limit_torch = getattr(sys.modules.get("torch"), "set_num_threads", None)
    if _held.limits != (count, limit_torch):
        _held.limits = count, limit_torch
        limit_blas(count)
        if limit_torch:
            limit_torch(1 if _Process.torch_is_forked else count)
