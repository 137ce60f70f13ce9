"""The search loop, which runs trials until the budget or the search space is used up."""

import itertools
import math
import time
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.settings import Settings
from neuralcf.core.spelling import embedded
from neuralcf.evaluation.metrics import is_better
from neuralcf.experiments.tuning.objective import Objective
from neuralcf.experiments.tuning.sampler import Sampler
from neuralcf.experiments.tuning.study import Study, Trial


class Search:
    """Adds trials to a study, saves it to `path` around each one, and keeps track of the best."""

    def __init__(self, objective: Objective, study: Study, path: Path | None) -> None:
        self.best: Trial | None = None
        self._objective = objective
        self._space = objective.space
        self._study = study
        self._path = path
        self._sampler = Sampler(self._space, objective.validation.run.seed, is_better(objective.metric, 1, 0))
        self._grid_points = self._space.grid_points()
        self._tried: set[str] = set()
        self._reported_refusals: set[str] = set()
        for trial in study.finished_trials:
            self._record(trial)

    def run(self, max_trials: float, max_seconds: float) -> None:
        """Run trials up to either limit. The trials and the time of a resumed study count too.

        The first trial runs to its end whatever the time.
        """
        study = self._study
        start = time.monotonic() - study.seconds
        # A grid that the budget is sure to cover is run in order, with no sampler.
        use_sampler = not self._space.is_grid or max_trials <= self._space.size or max_seconds < math.inf
        while (finished := len(study.finished_trials)) < max_trials:
            deadline = start + max_seconds if finished else math.inf
            if time.monotonic() >= deadline:
                return
            if len(study.trials) == finished:  # otherwise the last trial was cut short, and is run again
                trial = self._next_trial(use_sampler)
                if trial is None:
                    log.info("No other combination is left to try.")
                    return
                study.trials.append(trial)
            self._run_trial(study.trials[-1], start, deadline)

    def _run_trial(self, trial: Trial, search_start: float, deadline: float) -> None:
        """Run a trial, and save the study before and after, so that a kill loses no other trial."""
        started = time.monotonic()
        trial.state = "running"
        trial.curve = []
        trial.starts += 1
        self._study.save(self._path)
        try:
            self._objective.run(trial, self._sampler.should_prune, deadline)
        finally:
            trial.starts = 0  # a start counts against a trial only if the process died in it
            trial.seconds = time.monotonic() - started
            self._study.seconds = time.monotonic() - search_start
            self._study.save(self._path)
        if trial.is_finished:
            self._record(trial)
        log.info(self._describe(trial))

    def _next_trial(self, use_sampler: bool) -> Trial | None:
        """Return a trial of settings that are valid and untried, or None. Trial 1 has the defaults."""
        space = self._space
        number = len(self._study.trials) + 1
        if number == 1:
            return Trial(number=1, point=space.point_of({}), settings=space.settings_at(None))
        for point in itertools.chain(self._sampler.suggest() if use_sampler else (), self._grid_points):
            try:
                values = space.settings_at(point)
            except NeuralCFError as error:
                if space.is_grid and str(error) not in self._reported_refusals:
                    self._reported_refusals.add(str(error))
                    log.info(f"Left out of the grid: {embedded(error)}")
                continue
            if _settings_key(space.resolve(values)) not in self._tried:
                return Trial(number=number, point=point, settings=values)
        return None

    def _record(self, trial: Trial) -> None:
        """Give a finished trial to the sampler, mark its settings as tried, and update the best."""
        self._sampler.add_trial(trial)
        self._tried.add(_settings_key(self._space.resolve(trial.settings)))
        if trial.state != "complete" or trial.score is None:
            return
        if self.best is None or is_better(self._objective.metric, trial.score, self.best.score or 0):
            self.best = trial

    def _describe(self, trial: Trial) -> str:
        """Return the line that tells the user how a trial went."""
        if trial.state == "failed":
            return f"Trial {trial.number} failed. {embedded(trial.error)}"
        if trial.state == "stopped":
            return f"Trial {trial.number} was stopped, as the time is up."
        note = f", pruned after epoch {len(trial.curve)}" if trial.state == "pruned" else ""
        if trial is self.best:
            note = ", with the defaults" if trial.number == 1 else ", the best so far"
        score = f"{self._objective.metric} {trial.score:.4f}"
        return f"Trial {trial.number}: {score} in {trial.seconds:.1f} s{note}."


def _settings_key(settings: Settings) -> str:
    """Return a key that is equal for settings that differ only in values that have no effect."""
    return settings.model_dump_json(exclude=set(settings.unused()))
