"""The trainer, which advances a network by one epoch at a time.

It knows nothing of early stopping, checkpoints or progress bars. Those are callbacks of `loop.train_stage`.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_blas
from neuralcf.nn.network import Network
from neuralcf.training.batches import Batch, Examples
from neuralcf.training.distributed.reducer import GradientReducer
from neuralcf.training.optimizers import Optimizer
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import LossAndGradients, SparseStep, Step, add_l2_penalty

STAGES = ("train", "finish", "gmf", "mlp", "mf", "update")
"""The names that a stage may have. A name's position selects its random stream, so only ever append."""

EpochOrder = Callable[[np.random.Generator], np.ndarray]
"""A function that returns the indices of the examples that one epoch visits, in order."""


@dataclass(frozen=True)
class StagePlan:
    """A stage's examples and length. A stage is a run of epochs under one schedule."""

    name: str
    examples: Examples
    epochs: int
    order: EpochOrder
    lr_scale: float = 1.0
    """The factor on the learning rates at the start of the stage."""


class Trainer:
    """Updates a network's parameters with the gradients that `step` computes.

    It owns the optimiser, whose state therefore carries over from one stage to the next.
    """

    def __init__(
        self, network: Network, step: Step, settings: GradientSettings, run: Run, model: str = "network"
    ) -> None:
        self.model = model
        """The name under which a checkpoint holds its stages, apart from the run's other networks."""
        self.network = network
        self.step = step
        self.settings = settings
        self.run = run
        # Workers read different rows, so deferred moves would make their copies of a table round differently.
        self._sparse_step = step if isinstance(step, SparseStep) and run.group is None else None
        deferrable = network.tables if self._sparse_step else ()
        self.optimizer = Optimizer(step.parameters, network.tables, settings, run.threads, deferrable)
        self.epochs_done = 0
        """The number of epochs so far, over all stages."""
        self._tables = {name: (index, step.parameters[name]) for name, index in network.tables.items()}
        self._local_tables = [
            name
            for name, index in network.tables.items()
            if index == "user" and network.has_local_user_gradients
        ]

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The tensors that training changes, by name."""
        return self.step.parameters

    def train_epoch(self, plan: StagePlan, epoch: int, on_step: Callable[[float], None]) -> Epoch:
        """Run one epoch of a stage, counted from 1, and return its record.

        `on_step` is called after every step with the fraction of the stage that is done. The epoch's random
        numbers depend only on the seed, the stage and `epoch`, which is what makes resuming exact.
        """
        started = time.perf_counter()
        reducer = self._make_reducer(plan.examples)
        batches, sizes = self._batches(plan, epoch, reducer)
        total_loss, done, epoch_size = 0.0, 0, sum(sizes)

        def stage_fraction() -> float:
            return (epoch - 1 + done / epoch_size) / plan.epochs

        self.network.train()
        try:
            with limit_blas(1):  # kernels call BLAS from their own threads
                for size, (loss, gradients) in self._batch_gradients(batches, sizes, reducer):
                    if not math.isfinite(loss):
                        raise self._divergence_error(epoch)
                    self.optimizer.step(gradients, plan.lr_scale * self._schedule(stage_fraction()))
                    total_loss += loss * size
                    done += size
                    on_step(stage_fraction())
            self.optimizer.flush()
            if reducer:
                reducer.broadcast_user_rows(self._local_tensors())
            self.epochs_done += 1
        finally:
            self.network.eval()
        return Epoch(
            stage=plan.name,
            epoch=epoch,
            loss=total_loss / done,
            seconds=time.perf_counter() - started,
            exchange_seconds=reducer.seconds if reducer else None,
        )

    def _schedule(self, stage_fraction: float) -> float:
        """Return the schedule's factor on the learning rates at this point of the stage."""
        return 1 - stage_fraction if self.settings.schedule == "linear" else 1.0

    def _make_reducer(self, examples: Examples) -> GradientReducer | None:
        """Return the reducer that sums one epoch's gradients over the workers, if there are several."""
        if self.run.group is None:
            return None
        return GradientReducer(
            self.run.group, examples.data.matrix.indptr, self.parameters, self._tables, self._local_tables
        )

    def _batches(
        self, plan: StagePlan, epoch: int, reducer: GradientReducer | None
    ) -> tuple[Iterator[Batch], list[int]]:
        """Return this worker's part of each batch, and the number of examples in each whole batch."""
        examples, stream = plan.examples, (STAGES.index(plan.name), epoch)
        rng = self.run.generator(*stream)
        order = plan.order(rng)
        if reducer:  # the workers share the order, but each draws its own negatives
            rng = self.run.generator(*stream, self.run.group.rank)
        batches = examples.batches(order, rng, self.epochs_done, reducer.own_users if reducer else None)
        starts = np.arange(0, len(order), examples.batch_rows)
        return batches, np.diff(starts, append=len(order)).tolist()

    def _batch_gradients(
        self, batches: Iterator[Batch], sizes: list[int], reducer: GradientReducer | None
    ) -> Iterator[tuple[int, LossAndGradients]]:
        """Yield each batch's size, with its loss and gradients over all workers."""
        sized_batches = zip(batches, sizes, strict=True)
        upcoming = next(sized_batches, None)
        while upcoming:
            batch, size = upcoming
            local = self._local_gradients(batch)
            wait = reducer.start(*local, len(batch.users) / batch.copies / size) if reducer else None
            upcoming = next(sized_batches, None)  # the next batch is made while the gradients travel
            yield size, wait() if wait else local

    def _local_gradients(self, batch: Batch) -> LossAndGradients:
        """Return the loss and gradients, with the L2 penalty, of this worker's rows, which may be none."""
        if not len(batch.users):
            return 0.0, {}
        if self._sparse_step:
            self.optimizer.catch_up(self._sparse_step.rows_read(batch))
        loss, gradients = self.step(batch)
        if self.settings.l2 and gradients:
            loss += add_l2_penalty(batch, self.settings.l2, self._tables, gradients)
        return loss, gradients

    def _local_tensors(self) -> list[Tensor]:
        """Return the tables whose rows stay with their user's worker, and the optimiser's state for them."""
        rules = [self.optimizer.rules[name] for name in self._local_tables]
        return [tensor for rule in rules for tensor in (rule.values, *rule.state)]

    def _divergence_error(self, epoch: int) -> NeuralCFError:
        """Return the error for a loss that is not finite. It blames the higher of the two learning rates."""
        name, rate = self.settings.rate_name, self.optimizer.table_rate
        if self.optimizer.layer_rate > rate:
            name, rate = "layer_learning_rate", self.optimizer.layer_rate
        return NeuralCFError(
            f"The loss stopped being finite in epoch {epoch}. The likely cause is too high "
            f"a {name} ({rate:g}): try a tenth of it."
        )
