"""How many CPUs and how much memory this process may really use."""

import math
import os
from pathlib import Path

import psutil

from neuralcf.core.errors import NeuralCFError

_CGROUP = Path("/sys/fs/cgroup")


def _container_limit(name: str) -> list[int]:
    """The numbers in a cgroup v2 limit file; empty where there is no such limit."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):  # no such file, or "max"
        return []


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota := _container_limit("cpu.max"):
        cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    return cpus


def usable_memory() -> int:
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse, before allocating, a job that needs `size` bytes where they are not to be had."""
    if size > (free := usable_memory()):
        raise NeuralCFError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
