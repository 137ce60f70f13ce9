"""Whether this process is one of several, as its launcher says. It needs no PyTorch."""

import math
import os
from numbers import Integral
from typing import NamedTuple

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.resources import usable_cpus

TIMEOUT = "NEURALCF_TIMEOUT"
_MOST_PER_CPU = 4


class WorkerInfo(NamedTuple):
    rank: int
    size: int
    local_rank: int
    local_size: int
    """How many of the workers are on this machine."""

    def threads(self, asked: int | None) -> int:
        return max(usable_cpus() // self.local_size, 1) if asked is None else asked


def torchrun_worker() -> WorkerInfo | None:
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys() or int(os.environ["WORLD_SIZE"]) < 2:
        return None
    names = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    return WorkerInfo(*(int(os.environ.get(name, usual)) for name, usual in names.items()))


def is_main_process() -> bool:
    """Whether this process is the one that prints and saves."""
    return (place := torchrun_worker()) is None or place.rank == 0


def restarted() -> bool:
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"


def is_distributed(workers: int | None) -> bool:
    """Whether a job is to be shared among processes, given what --workers says."""
    if workers is None:
        return torchrun_worker() is not None
    if torchrun_worker() is not None:
        raise NeuralCFError("torchrun has started the workers already. Leave out --workers.")
    most = _MOST_PER_CPU * usable_cpus()
    if isinstance(workers, bool) or not isinstance(workers, Integral) or not 1 <= workers <= most:
        raise NeuralCFError(
            f"workers must be a whole number from 1 to {most} on this machine, not {workers!r}."
        )
    return workers > 1


def timeout_seconds() -> float:
    """How long a worker waits for the others."""
    text = os.environ.get(TIMEOUT, "300")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise NeuralCFError(f"{TIMEOUT} must be a number of seconds above 0, not {text!r}.")
    return float(text)
