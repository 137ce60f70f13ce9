"""Running a kernel on several threads, each of which takes one shard of the work.

Kernels are serial and release the GIL. Python's threads sleep while they wait, whereas OpenMP's spin, which
makes a step a hundred times slower when another program takes one of the cores.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "neuralcf")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def shard_count(work: int, least: int, threads: int) -> int:
    """Return a number of shards: one for each thread, so long as each gets `least` of the `work`."""
    return max(min(threads, work // least), 1)


def in_shards(kernel: Callable[..., Any], shards: int, *arguments: object) -> list[Any]:
    """Call `kernel(shard, shards, *arguments)` for all shards at once, and return the results in order."""
    if shards == 1:
        return [kernel(0, 1, *arguments)]
    futures = [_executor().submit(kernel, shard, shards, *arguments) for shard in range(1, shards)]
    try:
        return [kernel(0, shards, *arguments), *(future.result() for future in futures)]
    except BaseException:
        wait(futures)  # nothing may still be writing once Ctrl-C has been passed on
        raise
