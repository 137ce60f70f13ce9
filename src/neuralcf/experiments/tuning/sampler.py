"""Ask Optuna which point to try next, and whether a running trial should be pruned."""

from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from neuralcf.core.run import generator
from neuralcf.experiments.tuning.space import Axis, Point, SearchSpace
from neuralcf.experiments.tuning.study import Trial

_STARTUP_TRIALS = 6  # the defaults and five random draws come before TPE
_TRIALS_BEFORE_PRUNING = 4
_TPE_DRAWS = 5
_MAX_DRAWS = 200
_STREAM = 106


class Sampler:
    """Optuna's TPE sampler and median pruner over a search space.

    Its suggestions depend on the seed and the finished trials alone, so a resumed search takes the same
    course as an uninterrupted one.
    """

    def __init__(self, space: SearchSpace, seed: int, higher_is_better: bool) -> None:
        self._seed = seed
        self._trial_count = 0
        self._warmup_epochs = 0
        self._distributions = {axis.key: _distribution(axis) for axis in space.axes}
        # The learning rate decays over `epochs`, so runs of different lengths cannot be compared by epoch.
        self._can_prune = "epochs" not in self._distributions
        with _quiet_optuna():
            self._study = optuna.create_study(direction="maximize" if higher_is_better else "minimize")

    def add_trial(self, trial: Trial) -> None:
        """Record a finished trial. A failed one counts as pruned with no score, which TPE ranks last."""
        complete = trial.state == "complete"
        distributions = {key: self._distributions[key] for key in trial.point}
        self._study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if complete else TrialState.PRUNED,
                value=trial.score if complete else None,
                params={
                    key: coordinate if isinstance(distributions[key], FloatDistribution) else int(coordinate)
                    for key, coordinate in trial.point.items()
                },
                distributions=distributions,
                intermediate_values={} if trial.state == "failed" else dict(enumerate(trial.curve, 1)),
            )
        )
        self._trial_count += 1
        if complete and not self._warmup_epochs:
            # A high learning rate or weight decay pays off only late, so the first half is never pruned.
            self._warmup_epochs = max(len(trial.curve) // 2, 2)

    def suggest(self) -> Iterator[Point]:
        """Yield points for the next trial, until the caller finds one that is valid and new.

        The first few come from TPE. The rest are random, in case TPE keeps suggesting unusable points.
        """
        rng = generator(self._seed, _STREAM, self._trial_count)
        for draw in range(_MAX_DRAWS):
            seed = int(rng.integers(2**32))
            self._study.sampler = (
                optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
                if draw < _TPE_DRAWS
                else optuna.samplers.RandomSampler(seed)
            )
            with _quiet_optuna():
                suggestion = self._study.ask(self._distributions)
                # Optuna ignores a failed trial. If this point is run, `add_trial` records its result.
                self._study.tell(suggestion, state=TrialState.FAIL)
            yield suggestion.params

    def should_prune(self, curve: list[float]) -> bool:
        """Return whether a trial's best score so far trails the complete trials' median at this epoch."""
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, self._warmup_epochs)
        running = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(curve, 1)))
        return self._can_prune and pruner.prune(self._study, running)


def _distribution(axis: Axis) -> BaseDistribution:
    """Return a log-uniform distribution for a range, or else a distribution over the choices' indices."""
    if not axis.choices:
        return FloatDistribution(axis.low, axis.high, log=True)
    count = len(axis.choices)
    return IntDistribution(0, count - 1) if axis.is_ordinal else CategoricalDistribution(list(range(count)))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """Silence Optuna's log within the block, and then restore its level."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
