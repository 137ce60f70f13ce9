"""Run one trial. All trials train on the same rows, and are scored on the same users by the same metric."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from neuralcf.core.errors import NeuralCFError, is_out_of_memory, log
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.core.spelling import option
from neuralcf.evaluation.validation import FEWEST_ROWS
from neuralcf.experiments.tuning.space import SearchSpace, train_command
from neuralcf.experiments.tuning.study import Trial
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import for_task, validation_for


class _Pruned(Exception):
    """Raised from the training callback to end a trial that trails the others."""


class _OutOfTime(Exception):
    """Raised from the training callback to end a trial that has passed the deadline."""


class Objective:
    """The validation score of a model's settings, which the search optimises.

    It holds the validation rows, and the sample of their users, that `train` would use with the default
    settings.
    """

    def __init__(self, space: SearchSpace, validate_by: str | None, run: Run) -> None:
        default_scorer = for_task(space.build_scorer({}))
        validation = validation_for(default_scorer, space.data, validate_by, run, quiet=True)
        if validation is None:
            raise NeuralCFError(
                f"Tuning needs {FEWEST_ROWS} usable validation rows, and this log gives fewer. "
                f"Try another {option('validate_by')}, or use {train_command()}."
            )
        self.space = space
        self.validation = validation
        self.metric = validation.metric

    def run(self, trial: Trial, should_prune: Callable[[list[float]], bool], deadline: float) -> None:
        """Train with the trial's settings, and write its state, score and learning curve into it.

        `deadline` is on the clock of `time.monotonic`. Refused settings, divergence and lack of memory
        fail the trial alone; any other error is raised.
        """

        def callback(epoch: Epoch | None) -> None:
            if epoch is not None and epoch.stage == "train" and epoch.validation is not None:
                trial.curve.append(_require_finite(epoch.validation))
                if epoch.epoch < epochs and should_prune(trial.curve):
                    raise _Pruned
            elif time.monotonic() > deadline:
                raise _OutOfTime

        try:
            if trial.number == 1:
                trial.settings = trial.settings | self._self_tuned_values()
                trial.point = self.space.point_of(trial.settings)
            algorithm = self.space.build_scorer(trial.settings)
            epochs = getattr(algorithm.settings, "epochs", 0)
            trial.score = self._fit_and_score(for_task(algorithm), callback)
            trial.state = "complete"
        except _Pruned:
            trial.score = trial.curve[-1]
            trial.state = "pruned"
        except _OutOfTime:
            trial.state = "stopped"
        except Exception as error:
            if not isinstance(error, NeuralCFError) and not is_out_of_memory(error):
                raise
            trial.state = "failed"
            trial.error = str(error) if isinstance(error, NeuralCFError) else "Out of memory."

    def _self_tuned_values(self) -> dict[str, Any]:
        """Return the values that the model's own search chooses under `train`, if it has such a search."""
        if not (names := self.space.self_tuned_settings(self.space.defaults)):
            return {}
        scorer = self.space.build_scorer({})
        self._fit(scorer, lambda epoch: None)
        return scorer.settings.model_dump(mode="json", include=set(names) - scorer.settings.unused().keys())

    def _fit_and_score(self, scorer: Scorer[Any], callback: Callable[[Epoch | None], None]) -> float:
        """Fit a scorer without the validation rows, and return its score on them."""
        self._fit(scorer, callback)
        return _require_finite(self.validation.score(scorer)[0])

    def _fit(self, scorer: Scorer[Any], callback: Callable[[Epoch | None], None]) -> None:
        run = replace(self.validation.run, callback=callback, epochs=[])
        log.addFilter(_drop_notice)
        try:
            scorer.fit(self.validation.train, run, replace(self.validation, run=run))
        finally:
            log.removeFilter(_drop_notice)


def _drop_notice(record: logging.LogRecord) -> bool:
    """Filter out every log record. A trial's model is thrown away, so its notices are of no interest."""
    return False


def _require_finite(score: float) -> float:
    if not math.isfinite(score):
        raise NeuralCFError("The validation score is not finite.")
    return score
