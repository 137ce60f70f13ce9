"""Seed, threads and device: they belong to a run, not to a model's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import Epoch


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise NeuralCFError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def generator(seed: int, *stream: int) -> np.random.Generator:
    """An independent random stream for each (seed, stream...). Nothing global is seeded."""
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream))


@dataclass(frozen=True)
class Run:
    seed: int = 0
    threads: int = 1
    device: str = "auto"
    progress: bool = False
    trial: bool = False
    """Whether it only scores settings: the validation sample is given, and the held-out rows stay out."""
    callback: Callable[[Epoch | None], None] = lambda epoch: None
    """Called often, and with each epoch of the gradient loop as it ends. It may raise to end the run."""
    group: Any = None
    """The `ProcessGroup` that shares the run, if any."""
    checkpoint: Any = None
    """The `Checkpoint` that is kept of it, if any."""
    epochs: list[Epoch] = field(default_factory=list)
    """The record of every epoch so far. Whatever trains in epochs appends to it."""

    def generator(self, *stream: int) -> np.random.Generator:
        return generator(self.seed, *stream)
