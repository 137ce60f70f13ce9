"""Whether this process is one of several workers, as its launcher says. This module needs no PyTorch."""

import math
import os
from numbers import Integral
from typing import NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.resources import usable_cpus
from neuralcf.core.spelling import option

TIMEOUT_VARIABLE = "NEURALCF_TIMEOUT"
_MAX_WORKERS_PER_CPU = 4


class WorkerInfo(NamedTuple):
    """A worker's position among all workers, and among those on its own machine."""

    rank: int
    size: int
    local_rank: int
    local_size: int
    """The number of workers on this machine."""

    def threads(self, requested: int | None) -> int:
        """Return the worker's number of threads: as requested, or an equal part of the machine's CPUs."""
        return max(usable_cpus() // self.local_size, 1) if requested is None else requested


def torchrun_worker() -> WorkerInfo | None:
    """Return this process's position if torchrun has started it as one of several, and otherwise None."""
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys() or int(os.environ["WORLD_SIZE"]) < 2:
        return None
    return WorkerInfo(
        rank=int(os.environ["RANK"]),
        size=int(os.environ["WORLD_SIZE"]),
        local_rank=int(os.environ.get("LOCAL_RANK", 0)),
        local_size=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
    )


def is_main_process() -> bool:
    """Return whether this process is the one that prints and saves."""
    worker = torchrun_worker()
    return worker is None or worker.rank == 0


def was_restarted() -> bool:
    """Return whether torchrun has restarted this worker after a failure."""
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"


def is_distributed(workers: int | None) -> bool:
    """Check the `workers` option, and return whether the job is to be shared among processes."""
    if workers is None:
        return torchrun_worker() is not None
    if torchrun_worker() is not None:
        raise NeuralCFError(f"torchrun has started the workers already. Leave out {option('workers')}.")
    most = _MAX_WORKERS_PER_CPU * usable_cpus()
    if isinstance(workers, bool) or not isinstance(workers, Integral) or not 1 <= workers <= most:
        raise NeuralCFError(
            f"{option('workers')} must be a whole number from 1 to {most} on this machine, not {workers!r}."
        )
    return workers > 1


def timeout_seconds() -> float:
    """Return how long a worker waits for the others."""
    text = os.environ.get(TIMEOUT_VARIABLE, "300")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise NeuralCFError(f"{TIMEOUT_VARIABLE} must be a number of seconds above 0, not {text!r}.")
    return float(text)
