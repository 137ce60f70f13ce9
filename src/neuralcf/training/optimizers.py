"""Optimisers for dense or row-sparse gradients. They run in Numba on a CPU, and in PyTorch elsewhere."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from neuralcf import kernels
from neuralcf.kernels.constants import BETA1, BETA2, EPSILON
from neuralcf.kernels.shards import in_shards, shard_count
from neuralcf.training.settings import GradientSettings, keeps_momentum, rows_per_batch
from neuralcf.training.step import Gradient

_ALL_ROWS = np.empty(0, np.int64)
_ELEMENTS_PER_SHARD = 250_000
_APPLY_DECAY_BELOW = 0.99
_STEPS_PER_MOMENT_DECAY = 16
_MOST_DEFERRED_STEPS = 1024
_NEGLIGIBLE_DECAY = 1e-10
_ROWS_PER_READ_TO_DEFER = 4
_LONGEST_ROW_STEP = 0.3


class UpdateRule(ABC):
    """Updates one parameter in place. A rule that has running moments holds them in `state`."""

    def __init__(self, values: Tensor, threads: int) -> None:
        self.values = values.detach()
        self.threads = threads
        self.compiled = values.is_cpu
        self.state: list[Tensor] = []

    @abstractmethod
    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        """Take step number `step`, counted from 1, at this learning rate."""

    def flush(self) -> None:  # noqa: B027  (most rules defer nothing)
        """Make any moves that the rule has deferred."""


class SGD(UpdateRule):
    """Stochastic gradient descent, with no momentum."""

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        if gradient.rows is None:
            self.values.add_(gradient.values, alpha=-rate)
        else:
            self.values.index_add_(0, gradient.rows, gradient.values, alpha=-rate)


class ClippedSGD(SGD):
    """SGD on a table, with each row's gradient clipped so that the row moves at most a fixed length."""

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        lengths = rate * gradient.values.norm(dim=1, keepdim=True)
        clipped = gradient.values / (lengths / _LONGEST_ROW_STEP).clamp(min=1)
        super().apply(gradient._replace(values=clipped), rate, step)


class Adam(UpdateRule):
    """Adam as published, so momentum also moves the rows that are not in the batch."""

    def __init__(self, values: Tensor, threads: int) -> None:
        super().__init__(values, threads)
        self.state = [torch.zeros_like(self.values), torch.zeros_like(self.values)]
        if self.compiled:
            self._flat = [tensor.numpy().reshape(-1) for tensor in (self.values, *self.state)]
            self._shards = shard_count(values.numel(), _ELEMENTS_PER_SHARD, threads)

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        rate, epsilon = _bias_corrected(rate, step)
        if self.compiled:
            rows = _ALL_ROWS if gradient.rows is None else gradient.rows.numpy()
            values = gradient.values.numpy()
            width = values[0].size
            in_shards(
                kernels.optimizers.adam, self._shards, *self._flat, rows, values.ravel(), width, rate, epsilon
            )
            return
        first_moment = self.state[0].mul_(BETA1)
        second_moment = self.state[1].mul_(BETA2)
        where = slice(None) if gradient.rows is None else gradient.rows
        first_moment[where] += (1 - BETA1) * gradient.values
        second_moment[where] += (1 - BETA2) * gradient.values.square()
        self.values.addcdiv_(first_moment, second_moment.sqrt().add_(epsilon), value=-rate)


def _bias_corrected(rate: float, step: int) -> tuple[float, float]:
    """Return Adam's learning rate and epsilon at a step, with the bias correction folded into them."""
    correction = math.sqrt(1 - BETA2**step)
    return rate * correction / (1 - BETA1**step), EPSILON * correction


class DeferredAdam(Adam):
    """Adam for a table on the CPU of which a step reads few rows, at a cost that follows only those rows.

    The moves that momentum gives a row outside the batch are summed and made when the row is next read, so
    `catch_up` must be called on a step's rows before it is computed.
    """

    def __init__(self, values: Tensor, threads: int) -> None:
        super().__init__(values, threads)
        self._arrays = [tensor.numpy() for tensor in (self.values, *self.state)]
        self._steps_taken = np.zeros(len(values), np.int32)
        self._rates, self._epsilons = np.empty((2, _MOST_DEFERRED_STEPS), np.float32)
        self._steps = 0
        ratios = np.array([BETA1, BETA2, BETA1 / math.sqrt(BETA2)])[:, None]
        decays = ratios ** np.arange(1, _MOST_DEFERRED_STEPS + 1)
        self._decays = np.where(decays < _NEGLIGIBLE_DECAY, 0, decays).astype(np.float32)

    def catch_up(self, rows: np.ndarray) -> None:
        """Make the deferred moves of these rows, which may repeat."""
        rates = self._rates[: self._steps]
        kernels.optimizers.adam_catch_up(
            *self._arrays, rows, self._steps_taken, rates, self._epsilons, self._decays
        )

    def flush(self) -> None:
        self.catch_up(np.arange(len(self.values), dtype=np.int32))
        self._steps = self._steps_taken[:] = 0

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        assert gradient.rows is not None
        rate, epsilon = _bias_corrected(rate, step)
        rows, values = gradient.rows.numpy(), gradient.values.numpy()
        kernels.optimizers.adam_on_rows(*self._arrays, rows, self._steps_taken, values, rate, epsilon)
        self._rates[self._steps], self._epsilons[self._steps] = rate, epsilon
        self._steps += 1
        if self._steps == _MOST_DEFERRED_STEPS:
            self.flush()


class RowAdam(UpdateRule):
    """Adam with no momentum and one second moment per row, so a step costs nothing for rows not in it.

    The moments decay whether or not a row is used, as Adam's do, so the two take the same settings. That
    decay is applied for several steps at once.
    """

    def __init__(self, values: Tensor, threads: int) -> None:
        super().__init__(values, threads)
        self.state = [self.values.new_zeros(len(values))]

    def apply(self, gradient: Gradient, rate: float, step: int) -> None:
        values, second_moment = gradient.values, self.state[0]
        rows = torch.arange(len(values), device=values.device) if gradient.rows is None else gradient.rows
        if step % _STEPS_PER_MOMENT_DECAY == 0:
            _scale(second_moment, BETA2**_STEPS_PER_MOMENT_DECAY)
        bias_correction = math.sqrt(1 - BETA2**step)
        rate = rate * bias_correction
        epsilon = EPSILON * bias_correction
        if self.compiled:
            shards = shard_count(values.numel(), _ELEMENTS_PER_SHARD, self.threads)
            arrays = (tensor.numpy() for tensor in (self.values, second_moment, rows, values))
            in_shards(kernels.optimizers.row_adam, shards, *arrays, rate, epsilon)
            return
        second_moment[rows] += (1 - BETA2) * values.square().mean(dim=1)
        self.values.index_add_(0, rows, values / (second_moment[rows].sqrt() + epsilon)[:, None], alpha=-rate)


def _scale(values: Tensor, factor: float) -> None:
    """Multiply a tensor in place."""
    array = values.numpy() if values.is_cpu else values  # NumPy wakes no thread pool
    array *= factor


_RULES: dict[str, tuple[type[UpdateRule], type[UpdateRule]]] = {
    "sgd": (SGD, SGD),
    "adam": (Adam, Adam),
    "row-adam": (RowAdam, Adam),
}
"""For each value of the `optimizer` setting, the rule for embedding tables and the rule for other layers."""


def _is_read_sparsely(table: Tensor, settings: GradientSettings) -> bool:
    """Return whether a batch reads so few of a table's rows that deferring Adam's moves saves time."""
    return _ROWS_PER_READ_TO_DEFER * rows_per_batch(settings) * (1 + settings.draws) < len(table)


class Optimizer:
    """Updates all of a network's parameters.

    The embedding tables, which `tables` names, have their own learning rate and a decoupled weight decay.
    `deferrable` names the tables whose updates may be deferred, because the caller passes every row to
    `catch_up` before reading it.
    """

    def __init__(
        self,
        parameters: dict[str, Tensor],
        tables: Collection[str],
        settings: GradientSettings,
        threads: int,
        deferrable: Collection[str] = (),
    ) -> None:
        assert settings.learning_rate and settings.optimizer
        self.tables = tables
        self.weight_decay = settings.weight_decay or 0.0
        self.table_rate = settings.learning_rate
        self.layer_rate = settings.layer_learning_rate or settings.learning_rate
        table_rule, layer_rule = _RULES[settings.optimizer]
        if table_rule is SGD and settings.clips_sgd_steps:
            table_rule = ClippedSGD
        self.deferred = {
            name: DeferredAdam(parameters[name], threads)
            for name in deferrable
            if table_rule is Adam and _is_read_sparsely(parameters[name], settings)
        }
        by_table_rule = [
            name
            for name in tables
            if not (table_rule is RowAdam and keeps_momentum(len(parameters[name]), settings))
        ]
        self.rules = {
            name: self.deferred.get(name)
            or (table_rule if name in by_table_rule else layer_rule)(values, threads)
            for name, values in parameters.items()
        }
        self.steps = 0
        self._pending_decay = 1.0

    def catch_up(self, rows: Mapping[str, np.ndarray]) -> None:
        """Bring the rows that the next step will read up to date. They are given by their table's name."""
        for name, rule in self.deferred.items():
            rule.catch_up(rows[name])

    def step(self, gradients: dict[str, Gradient], lr_scale: float) -> None:
        """Update the parameters at `lr_scale` times the learning rates."""
        self.steps += 1
        for name, gradient in gradients.items():
            rate = self.table_rate if name in self.tables else self.layer_rate
            self.rules[name].apply(gradient, lr_scale * rate, self.steps)
        self._pending_decay *= math.exp(-lr_scale * self.table_rate * self.weight_decay)
        if self._pending_decay < _APPLY_DECAY_BELOW:
            self.flush()

    def flush(self) -> None:
        """Apply the deferred updates that need a pass over whole tables: momentum, and up to 1% of decay."""
        for rule in self.rules.values():
            rule.flush()
        if self._pending_decay < 1:
            for name in self.tables:
                _scale(self.rules[name].values, self._pending_decay)
        self._pending_decay = 1.0

    def moments(self) -> dict[str, Tensor]:
        """Return the running moments themselves, not copies, under names such as `users.0`."""
        return {
            f"{name}.{number}": moment
            for name, rule in self.rules.items()
            for number, moment in enumerate(rule.state)
        }
