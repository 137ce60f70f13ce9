"""Optuna's part: which point to try next, and when a trial is not worth finishing."""

from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from neuralcf.core.run import generator
from neuralcf.experiments.tuning.space import Axis, Point, Space
from neuralcf.experiments.tuning.study import Trial

_RANDOM_TRIALS = 6
_PRUNE_AFTER = 4
_GUIDED_DRAWS, _DRAWS = 5, 200
_STREAM = 106


class Adviser:
    """Its advice follows from the seed and the ended trials alone, so a resumed search goes the same way."""

    def __init__(self, space: Space, seed: int, higher_is_better: bool) -> None:
        self.seed, self.trials, self.warm_up = seed, 0, 0
        self.distributions = {axis.key: _distribution(axis) for axis in space.axes}
        # While the rate falls over `epochs`, runs of different lengths cannot be compared epoch by epoch.
        self.prunes = "epochs" not in self.distributions
        with _quiet():
            self.study = optuna.create_study(direction="maximize" if higher_is_better else "minimize")

    def learn(self, trial: Trial) -> None:
        """A failed trial goes in as one pruned with no score, which the sampler ranks last."""
        complete, given = trial.state == "complete", self.distributions
        self.study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if complete else TrialState.PRUNED,
                value=trial.score if complete else None,
                params={
                    key: place if isinstance(given[key], FloatDistribution) else int(place)
                    for key, place in trial.point.items()
                },
                distributions={key: given[key] for key in trial.point},
                intermediate_values={} if trial.state == "failed" else dict(enumerate(trial.curve, 1)),
            )
        )
        self.trials += 1
        if complete and not self.warm_up:  # a high rate or decay pays off only late in a run
            self.warm_up = max(len(trial.curve) // 2, 2)

    def points(self) -> Iterator[Point]:
        """Offers for the next trial: a few by TPE, and then random ones, should it insist on the unusable."""
        rng = generator(self.seed, _STREAM, self.trials)
        for draw in range(_DRAWS):
            seed = int(rng.integers(2**32))
            self.study.sampler = (
                optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
                if draw < _GUIDED_DRAWS
                else optuna.samplers.RandomSampler(seed)
            )
            with _quiet():
                asked = self.study.ask(self.distributions)
                self.study.tell(asked, state=TrialState.FAIL)  # ignored from here on; `learn` adds its result
            yield asked.params

    def is_hopeless(self, curve: list[float]) -> bool:
        """Whether its best score so far trails the median of the complete trials at this epoch."""
        pruner = optuna.pruners.MedianPruner(_PRUNE_AFTER, self.warm_up)
        running = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(curve, 1)))
        return self.prunes and pruner.prune(self.study, running)


def _distribution(axis: Axis) -> BaseDistribution:
    if not axis.choices:
        return FloatDistribution(axis.low, axis.high, log=True)
    count = len(axis.choices)
    return IntDistribution(0, count - 1) if axis.ordered else CategoricalDistribution(list(range(count)))


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
