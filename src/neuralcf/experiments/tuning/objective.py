"""One trial: train on the same rows as every other, and score on the same users by the same metric."""

import logging
import math
import time
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import proxy

from neuralcf.core.errors import NeuralCFError, is_out_of_memory, log
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.evaluation.validation import FEWEST_ROWS, best_half_life, hold_out
from neuralcf.experiments.tuning.space import Space
from neuralcf.experiments.tuning.study import Trial
from neuralcf.recommender.recommender import Recommender


class _Pruned(Exception):
    pass


class _OutOfTime(Exception):
    pass


class Bench:
    """Holds the validation rows and the sample of them that `train` would use under the defaults."""

    def __init__(self, space: Space, validate_by: str | None, run: Run) -> None:
        usual, self.space = space.model({}), space
        usual.settings, data = space.defaults, space.data
        if (validation := hold_out(data, validate_by, run, usual._rates, quiet=True)) is None:
            raise NeuralCFError(
                f"Tuning needs {FEWEST_ROWS} usable validation rows, and this log gives fewer. "
                "Try another --validate-by, or use 'neuralcf train'."
            )
        validation.limit(usual._validation_scores(validation.train))
        self.validation, self.metric = validation, usual._validation_metric()
        trends = data.time is not None and not usual._rates
        self.half_life = best_half_life(data, run, validation) if trends else None

    def run(self, trial: Trial, is_hopeless: Callable[[list[float]], bool], deadline: float) -> None:
        """Fill in how the trial went. `deadline` is on the clock of `time.monotonic`."""
        model = self.space.model(trial.settings)
        seen = proxy(model)  # it holds `watch`, and a cycle would keep its memory into later trials

        def watch(epoch: Epoch | None) -> None:
            if epoch is not None and epoch.stage == "train" and epoch.validation is not None:
                trial.curve.append(_finite(epoch.validation))
                if epoch.epoch < seen.settings.epochs and is_hopeless(trial.curve):
                    raise _Pruned
            elif time.monotonic() > deadline:
                raise _OutOfTime

        try:
            trial.score, trial.state = self._score(model, watch), "complete"
        except _Pruned:
            trial.score, trial.state = trial.curve[-1], "pruned"
        except _OutOfTime:
            trial.state = "stopped"
        except Exception as error:
            if not isinstance(error, NeuralCFError) and not is_out_of_memory(error):
                raise
            trial.state = "failed"
            trial.error = str(error) if isinstance(error, NeuralCFError) else "Out of memory."

    def _score(self, model: Recommender[Any], watch: Callable[[Epoch | None], None]) -> float:
        watched = copy(self.validation)
        watched.run = replace(watched.run, trial=True, callback=watch)
        log.addFilter(_unsaid)
        try:
            model._try(self.space.data, watched, self.half_life)
        finally:
            log.removeFilter(_unsaid)
        return _finite(self.validation.score(model._scorer, self.metric)[0])


def _unsaid(record: logging.LogRecord) -> bool:
    """What a trial's model chooses on its way is of no interest: the model is thrown away."""
    return False


def _finite(score: float) -> float:
    if not math.isfinite(score):
        raise NeuralCFError("The validation score is not finite.")
    return score
