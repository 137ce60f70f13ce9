"""Find how many CPUs and how much memory this process may really use."""

import math
import os
from functools import cache
from itertools import pairwise, product
from pathlib import Path

import psutil

from neuralcf.core.errors import NeuralCFError

_CGROUP, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
"""For cgroup v2 and v1: the files of the limit and the usage, and the statistic of reclaimable cache."""


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


@cache
def _groups(root: Path, listing: Path, controller: str) -> list[Path]:
    """Return the folders of this process's control group and its ancestors, any of which may set a limit."""
    own = [(root, "/"), (root / controller, "/")]
    for line in _words(listing):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own.append((root / controllers, group))
    folders = (
        top / part
        for top, group in own
        for part in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents)
    )
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def usable_cpus() -> int:
    """Return the number of CPUs that the process's affinity and its control groups' quotas allow."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *_cpu_quotas(_CGROUP, _OWN_GROUPS)])


@cache
def _cpu_quotas(root: Path, listing: Path) -> list[int]:
    """Return the control groups' limits on CPUs. They are read once, since every request asks for them."""
    limits = (
        _words(folder / "cpu.max")
        or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        for folder in _groups(root, listing, "cpu")
    )
    return [
        math.ceil(int(limit[0]) / int(limit[1]))
        for limit in limits
        if len(limit) == 2 and all(map(str.isdecimal, limit))  # no quota is "max" or -1
    ]


def usable_memory() -> int:
    """Return the bytes of available memory, within the unused part of every control group's limit."""
    free = psutil.virtual_memory().available
    for folder, (limit_file, use_file, cached) in product(
        _groups(_CGROUP, _OWN_GROUPS, "memory"), _MEMORY_FILES
    ):
        if (limit := "".join(_words(folder / limit_file))).isdecimal():
            statistics = dict(pairwise(_words(folder / "memory.stat")))
            used = int("".join(_words(folder / use_file)) or 0) - int(statistics.get(cached, 0))
            free = min(free, max(int(limit) - max(used, 0), 0))
    return free


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs `size` bytes, before it allocates them, if they are not available."""
    free = usable_memory()
    if size > free:
        raise NeuralCFError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
