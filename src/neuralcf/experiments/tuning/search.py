"""Trial after trial, until the budget or the space is used up."""

import itertools
import math
import time
from collections.abc import Iterable
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.settings import Settings
from neuralcf.evaluation.metrics import is_better
from neuralcf.experiments.tuning.sampler import Adviser
from neuralcf.experiments.tuning.objective import Bench
from neuralcf.experiments.tuning.space import Point
from neuralcf.experiments.tuning.study import Study, Trial


class Search:
    def __init__(self, bench: Bench, study: Study, path: Path | None) -> None:
        self.bench, self.space, self.study, self.path = bench, bench.space, study, path
        self.adviser = Adviser(self.space, bench.validation.run.seed, is_better(bench.metric, 1, 0))
        self.in_order = self.space.points()
        self.tried: set[str] = set()
        self.refusals: set[str] = set()
        self.best: Trial | None = None
        for trial in study.ended:
            self._note(trial)

    def run(self, trials: float, seconds: float) -> None:
        """Both limits count the earlier sittings too. The first trial is run whatever the time."""
        study, start = self.study, time.monotonic() - self.study.seconds
        guided = not self.space.is_grid or trials <= self.space.size or seconds < math.inf
        while (done := len(study.ended)) < trials and (not done or time.monotonic() < start + seconds):
            if len(study.trials) == done:
                if (found := self._next(guided)) is None:
                    log.info("No other combination is left to try.")
                    return
                study.trials.append(found)
            trial, started = study.trials[-1], time.monotonic()
            trial.state, trial.curve, trial.starts = "running", [], trial.starts + 1
            study.save(self.path)
            try:
                self.bench.run(trial, self.adviser.is_hopeless, start + seconds if done else math.inf)
            finally:  # a start counts against a trial only if the process died in it
                trial.starts, trial.seconds = 0, time.monotonic() - started
                study.seconds = time.monotonic() - start
                study.save(self.path)
            if len(study.ended) > done:
                self._note(trial)
            log.info(self._line(trial))

    def _next(self, guided: bool) -> Trial | None:
        number = len(self.study.trials) + 1
        if number == 1:
            return Trial(number=1, point=self.space.origin(), settings=self.space.values(None))
        offers: Iterable[Point] = itertools.chain(self.adviser.points() if guided else (), self.in_order)
        for point in offers:
            try:
                values = self.space.values(point)
            except NeuralCFError as error:
                if self.space.is_grid and str(error) not in self.refusals:
                    self.refusals.add(str(error))
                    log.info(f"Left out of the grid: {error}")
                continue
            if _key(self.space.resolved(values)) not in self.tried:
                return Trial(number=number, point=point, settings=values)
        return None

    def _note(self, trial: Trial) -> None:
        self.adviser.learn(trial)
        self.tried.add(_key(self.space.resolved(trial.settings)))
        if trial.state != "complete" or trial.score is None:
            return
        if self.best is None or is_better(self.bench.metric, trial.score, self.best.score or 0):
            self.best = trial

    def _line(self, trial: Trial) -> str:
        if trial.state == "failed":
            return f"Trial {trial.number} failed. {trial.error}"
        if trial.state == "stopped":
            return f"Trial {trial.number} was stopped, as the time is up."
        note = f", pruned after epoch {len(trial.curve)}" if trial.state == "pruned" else ""
        if trial is self.best:
            note = ", with the defaults" if trial.number == 1 else ", the best so far"
        return f"Trial {trial.number}: {self.bench.metric} {trial.score:.4f} in {trial.seconds:.1f} s{note}."


def _key(settings: Settings) -> str:
    return settings.model_dump_json(exclude=set(settings.unused()))
