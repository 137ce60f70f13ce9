"""Find how many CPUs and how much memory this process may really use."""

import math
import os
from pathlib import Path

import psutil

from neuralcf.core.errors import NeuralCFError

_CGROUP = Path("/sys/fs/cgroup")


def _container_limit(name: str) -> list[int]:
    """Return the numbers in a cgroup v2 limit file, or an empty list if there is no such limit."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):  # no such file, or "max"
        return []


def usable_cpus() -> int:
    """Return the number of CPUs that the process's affinity and its container's quota allow."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if limit := _container_limit("cpu.max"):
        quota, period = limit
        cpus = min(cpus, math.ceil(quota / period))
    return cpus


def usable_memory() -> int:
    """Return the bytes of memory that are available, within any container's limit."""
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs `size` bytes, before it allocates them, if they are not available."""
    free = usable_memory()
    if size > free:
        raise NeuralCFError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
