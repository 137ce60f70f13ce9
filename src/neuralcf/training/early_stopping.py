"""Early stopping: validate after every epoch, stop when the score no longer improves, and keep the best."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from neuralcf.core.report import Epoch
from neuralcf.training.callbacks import Callback, StageContext


class EarlyStopping(Callback):
    """Ends a stage `patience` epochs after the best one, and leaves that epoch's parameters in the network.

    The best parameters are restored however the stage ends, Ctrl-C included. Under `schedule=linear` later
    epochs are steadier, so a later one counts as the best unless it is more than a standard error below the
    top score. `patience` and `schedule` come from the trainer's settings.

    Args:
        score: Returns the network's current validation score, and the standard error of that score.
        metric: The score's name. Higher is better for a ranking metric, whose name has an "@", such as
            `ndcg@10`. Lower is better for any other, such as `rmse`.
        include_start: Whether the parameters before any step may be the best, as epoch 0.
    """

    def __init__(
        self, score: Callable[[], tuple[float, float]], metric: str, *, include_start: bool = False
    ) -> None:
        self.score = score
        self.metric = metric
        self.include_start = include_start

    @contextmanager
    def around_stage(self, context: StageContext) -> Iterator[None]:
        try:
            if self.include_start and not context.state.records:
                self._validate(context, epoch=0)
            yield
        finally:
            context.restore_best()

    def should_stop(self, context: StageContext) -> bool:
        state = context.state
        if state.best_epoch is None:
            return False
        return len(state.records) - state.best_epoch >= context.trainer.settings.patience

    def on_validate(self, context: StageContext, record: Epoch) -> None:
        record.validation = self._validate(context, record.epoch)

    def _validate(self, context: StageContext, epoch: int) -> float:
        """Return the network's score, and save its parameters if this epoch is now the best."""
        trainer, state = context.trainer, context.state
        score, standard_error = self.score()
        if trainer.run.group:  # machines may round differently, and all must stop at the same epoch
            score, standard_error = trainer.run.group.from_main([score, standard_error])
        signed_score = score if "@" in self.metric else -score
        top_score = -math.inf if state.best_score is None else state.best_score
        tolerance = standard_error if trainer.settings.schedule == "linear" else 0.0
        if signed_score >= top_score - tolerance:
            state.best_epoch = epoch
            state.best_score = max(top_score, signed_score)
            context.save_best()
        return score
