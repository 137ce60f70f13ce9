"""Updates from dense gradients or those of some rows: Numba on the CPU, the same in PyTorch elsewhere."""

import math
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from neuralcf.kernels import optimizers as kernels
from neuralcf.kernels.optimizers import BETA1, BETA2, EPSILON
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Gradient

_ALL_ROWS = np.empty(0, np.int64)
_NUMBERS_PER_SHARD = 250_000
_SHRINK_AT = 0.99
_FORGET_EVERY = 16


class Rule:
    """Plain SGD on one parameter. Subclasses keep their running moments in `state`."""

    def __init__(self, values: Tensor, threads: int) -> None:
        self.values, self.threads = values.detach(), threads
        self.compiled = values.is_cpu
        self.state: list[Tensor] = []

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        if gradient.rows is None:
            self.values.add_(gradient.values, alpha=-rate)
        else:
            self.values.index_add_(0, gradient.rows, gradient.values, alpha=-rate)


class Adam(Rule):
    """Adam as published: momentum moves rows that are not in the batch too."""

    def __init__(self, values: Tensor, threads: int) -> None:
        super().__init__(values, threads)
        self.state = [torch.zeros_like(self.values), torch.zeros_like(self.values)]
        if self.compiled:
            self.flat = [part.numpy().reshape(-1) for part in (self.values, *self.state)]
            self.shards = shard_count(values.numel(), _NUMBERS_PER_SHARD, threads)

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        correction = math.sqrt(1 - BETA2**step)
        rate, epsilon = rate * correction / (1 - BETA1**step), EPSILON * correction
        if self.compiled:
            rows = _ALL_ROWS if gradient.rows is None else gradient.rows.numpy()
            values = gradient.values.numpy()
            in_shards(
                kernels.adam, self.shards, *self.flat, rows, values.ravel(), values[0].size, rate, epsilon
            )
            return
        first, second = self.state[0].mul_(BETA1), self.state[1].mul_(BETA2)
        where = slice(None) if gradient.rows is None else gradient.rows
        first[where] += (1 - BETA1) * gradient.values
        second[where] += (1 - BETA2) * gradient.values.square()
        self.values.addcdiv_(first, second.sqrt().add_(epsilon), value=-rate)


class RowAdam(Rule):
    """Adam with no momentum and one second moment per row, so a step costs nothing for rows not in it.

    The moments decay whether or not a row is used, as Adam's do, so the two take the same settings.
    """

    def __init__(self, values: Tensor, threads: int) -> None:
        super().__init__(values, threads)
        self.state = [self.values.new_zeros(len(values))]

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        values, second = gradient.values, self.state[0]
        rows = torch.arange(len(values), device=values.device) if gradient.rows is None else gradient.rows
        if step % _FORGET_EVERY == 0:
            _scale(second, BETA2**_FORGET_EVERY)
        correction = math.sqrt(1 - BETA2**step)
        rate, epsilon = rate * correction, EPSILON * correction
        if self.compiled:
            shards = shard_count(values.numel(), _NUMBERS_PER_SHARD, self.threads)
            arrays = (part.numpy() for part in (self.values, second, rows, values))
            in_shards(kernels.row_adam, shards, *arrays, rate, epsilon)
            return
        second[rows] += (1 - BETA2) * values.square().mean(dim=1)
        self.values.index_add_(0, rows, values / (second[rows].sqrt() + epsilon)[:, None], alpha=-rate)


def _scale(values: Tensor, factor: float) -> None:
    array = values.numpy() if values.is_cpu else values  # NumPy wakes no thread pool
    array *= factor


class Optimizer:
    def __init__(
        self, parameters: dict[str, Tensor], tables: Collection[str], settings: GradientSettings, threads: int
    ) -> None:
        assert settings.learning_rate and settings.optimizer
        self.tables, self.decay = tables, settings.weight_decay or 0.0
        self.table_rate = settings.learning_rate
        self.layer_rate = settings.layer_learning_rate or settings.learning_rate
        for_tables, for_layers = {"sgd": (Rule, Rule), "adam": (Adam, Adam), "row-adam": (RowAdam, Adam)}[
            settings.optimizer
        ]
        self.rules = {
            name: (for_tables if name in tables else for_layers)(values, threads)
            for name, values in parameters.items()
        }
        self.steps = 0
        self._shrink = 1.0

    def step(self, gradients: dict[str, Gradient], pace: float) -> None:
        """Update the parameters at `pace` times the learning rates."""
        self.steps += 1
        for name, gradient in gradients.items():
            rate = self.table_rate if name in self.tables else self.layer_rate
            self.rules[name].apply(gradient, pace * rate, self.steps)
        self._shrink *= math.exp(-pace * self.table_rate * self.decay)
        if self._shrink < _SHRINK_AT:
            self.settle()

    def settle(self) -> None:
        """Apply the weight decay owed. It is saved up to 1%, as it costs a pass over whole tables."""
        if self._shrink < 1:
            for name in self.tables:
                _scale(self.rules[name].values, self._shrink)
        self._shrink = 1.0
