"""The options of one run, such as its seed, threads and device. They are not settings of a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import Epoch


def whole_number(name: str, value: object, least: int) -> int:
    """Return `value` as an int, or refuse it if it is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise NeuralCFError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Return an independent random generator for each (seed, stream...). Nothing global is seeded."""
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream))


def _ignore(epoch: Epoch | None) -> None:
    """Do nothing, as the callback of a run that nobody watches."""


@dataclass(frozen=True)
class Run:
    """The options of one fit that are not settings of the model, such as the seed and the device."""

    seed: int = 0
    threads: int = 1
    device: str = "auto"
    progress: bool = False
    callback: Callable[[Epoch | None], None] = _ignore
    """Called often with None, and with each epoch of the gradient loop. It may raise to end the run."""
    group: Any = None
    """The `ProcessGroup` that shares the run, if there is one."""
    checkpoint: Any = None
    """The `Checkpoint` that is written after each epoch, if there is one."""
    epochs: list[Epoch] = field(default_factory=list)
    """The record of every epoch so far. Each training loop appends to it."""

    def generator(self, *stream: int) -> np.random.Generator:
        """Return this run's random generator for one numbered purpose."""
        return generator(self.seed, *stream)
