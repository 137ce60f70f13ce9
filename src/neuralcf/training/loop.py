"""The training loop: one epoch after another, with callbacks around them."""

from contextlib import ExitStack

from neuralcf.core.run import Run
from neuralcf.training.batches import Examples
from neuralcf.training.callbacks import Callback, Checkpointing, ProgressReporting, Pruning, StageContext
from neuralcf.training.early_stopping import EarlyStopping
from neuralcf.training.trainer import EpochOrder, StagePlan, Trainer


def train_stage(
    trainer: Trainer,
    stage: str,
    examples: Examples,
    epochs: int,
    *,
    early_stopping: EarlyStopping | None = None,
    order: EpochOrder | None = None,
    lr_scale: float = 1.0,
) -> int | None:
    """Train for up to `epochs` epochs, and append each one's record to `trainer.run.epochs`.

    Args:
        trainer: The trainer. It may run several stages in turn, and keeps its optimiser's state between them.
        stage: One of `STAGES`. A run with a checkpoint may use each name once for each model.
        examples: The training examples.
        epochs: The most epochs to run, and the length of the learning-rate schedule.
        early_stopping: If given, the stage may end early, and leaves the best epoch's parameters in place.
        order: Chooses each epoch's examples. By default it is `examples.epoch`.
        lr_scale: A factor on the learning rates.

    Returns:
        The number of the best epoch, or None without early stopping.
    """
    plan = StagePlan(stage, examples, epochs, order or examples.epoch, lr_scale)
    context = StageContext(trainer, plan)
    callbacks = _callbacks(trainer.run, early_stopping)

    def on_step(stage_fraction: float) -> None:
        for callback in callbacks:
            callback.on_step(context, stage_fraction)

    with ExitStack() as stack:
        for callback in callbacks:
            stack.enter_context(callback.around_stage(context))
        for epoch in range(len(context.state.records) + 1, plan.epochs + 1):
            if any(callback.should_stop(context) for callback in callbacks):
                break
            record = trainer.train_epoch(plan, epoch, on_step)
            for callback in callbacks:
                callback.on_validate(context, record)
            context.state.records.append(record)
            trainer.run.epochs.append(record)
            for callback in callbacks:
                callback.on_epoch_end(context, record)
    return context.state.best_epoch


def _callbacks(run: Run, early_stopping: EarlyStopping | None) -> list[Callback]:
    """Return a stage's callbacks, in the order in which they are called.

    Checkpointing comes first, so that the others start from the resumed state, and so that an epoch is saved
    before `run.callback` can end the run.
    """
    callbacks: list[Callback] = [Checkpointing(run.checkpoint)] if run.checkpoint else []
    callbacks += [ProgressReporting(early_stopping.metric if early_stopping else ""), Pruning()]
    if early_stopping:
        callbacks.append(early_stopping)
    return callbacks
