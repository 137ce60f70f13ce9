"""The hooks of the training loop, and the callbacks for checkpoints, progress and pruning."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from neuralcf.core.report import Epoch
from neuralcf.training.checkpoint import Checkpoint, Stage, TrainerState
from neuralcf.training.progress import Bar
from neuralcf.training.trainer import StagePlan, Trainer


@dataclass
class StageContext:
    """The state that the loop and its callbacks share while a stage runs."""

    trainer: Trainer
    plan: StagePlan
    state: TrainerState = field(default_factory=TrainerState)
    best_parameters: dict[str, Tensor] = field(default_factory=dict)
    """A copy of the parameters at the best epoch. It is empty until there is one."""

    def save_best(self) -> None:
        """Copy the current parameters into `best_parameters`, reusing its memory."""
        for name, values in self.trainer.parameters.items():
            if name not in self.best_parameters:
                self.best_parameters[name] = torch.empty_like(values)
            self.best_parameters[name].copy_(values.detach())

    def restore_best(self) -> None:
        """Copy `best_parameters`, if there are any, back into the network."""
        for name, values in self.best_parameters.items():
            self.trainer.parameters[name].detach().copy_(values)


class Callback:
    """The points at which something can watch or steer the loop. By default, each does nothing."""

    @contextmanager
    def around_stage(self, context: StageContext) -> Iterator[None]:
        """Set up before the first epoch, and clean up after the last one or after an exception."""
        yield

    def should_stop(self, context: StageContext) -> bool:
        """Return whether the stage should end instead of running another epoch."""
        return False

    def on_step(self, context: StageContext, stage_fraction: float) -> None:
        """Act after an optimiser step, when this fraction of the stage is done."""

    def on_validate(self, context: StageContext, record: Epoch) -> None:
        """Add to an epoch's record before it is stored."""

    def on_epoch_end(self, context: StageContext, record: Epoch) -> None:
        """Act once an epoch's record is complete and stored."""


class Checkpointing(Callback):
    """Resumes a stage that the checkpoint holds, and writes the checkpoint after every epoch."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @contextmanager
    def around_stage(self, context: StageContext) -> Iterator[None]:
        stage = _stage(context)
        if state := self.checkpoint.saved_state(stage):
            self._resume(context, state)
        yield
        final = context.best_parameters or context.trainer.parameters
        self.checkpoint.end_stage(stage, context.state, _prefixed("best", final), _carried_moments(context))

    def on_epoch_end(self, context: StageContext, record: Epoch) -> None:
        context.state.steps = context.trainer.optimizer.steps
        context.state.epochs_done = context.trainer.epochs_done
        self.checkpoint.write(_stage(context), context.state, _training_tensors(context))

    def _resume(self, context: StageContext, state: TrainerState) -> None:
        """Restore a stage's saved state. A finished stage has only the tensors that later stages need."""
        trainer, stage = context.trainer, _stage(context)
        context.state = state
        if state.ended or state.best_epoch is not None:
            context.best_parameters = {name: torch.empty_like(p) for name, p in trainer.parameters.items()}
        if state.ended:
            self.checkpoint.load_into(stage, _prefixed("best", context.best_parameters))
            context.restore_best()
            if self.checkpoint.is_latest(stage):
                self.checkpoint.load_into(stage, _carried_moments(context))
        else:
            self.checkpoint.load_into(stage, _training_tensors(context))
        trainer.optimizer.steps = state.steps
        trainer.epochs_done = state.epochs_done
        trainer.run.epochs.extend(state.records)


def _stage(context: StageContext) -> Stage:
    return Stage(context.trainer.model, context.plan.name)


def _carried_moments(context: StageContext) -> dict[str, Tensor]:
    """Return the optimiser's moments that outlive a stage, since the finishing passes reuse them."""
    return _prefixed("moments", context.trainer.optimizer.moments()) if context.plan.name == "train" else {}


def _training_tensors(context: StageContext) -> dict[str, Tensor]:
    """Return every tensor that a stage needs in order to resume, under its name in the checkpoint."""
    return (
        _prefixed("now", context.trainer.parameters)
        | _prefixed("best", context.best_parameters)
        | _prefixed("moments", context.trainer.optimizer.moments())
    )


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": values for name, values in tensors.items()}


class ProgressReporting(Callback):
    """Shows the stage's progress, if the run asks for that."""

    def __init__(self, metric: str) -> None:
        self.metric = metric

    @contextmanager
    def around_stage(self, context: StageContext) -> Iterator[None]:
        plan, shown = context.plan, context.trainer.run.progress
        self.bar = Bar(plan.name, plan.epochs, self.metric, shown, len(context.state.records))
        with self.bar:
            yield

    def on_step(self, context: StageContext, stage_fraction: float) -> None:
        self.bar.advance(stage_fraction)

    def on_epoch_end(self, context: StageContext, record: Epoch) -> None:
        self.bar.finished(record)


class Pruning(Callback):
    """Reports to `run.callback`, which may raise to end the run, as a tuner does to prune a trial."""

    def on_step(self, context: StageContext, stage_fraction: float) -> None:
        context.trainer.run.callback(None)

    def on_epoch_end(self, context: StageContext, record: Epoch) -> None:
        context.trainer.run.callback(record)
