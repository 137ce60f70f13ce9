"""Learning curves on test rows. The library never looks at those in training, so this uses its internals."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness import official_split

import neuralcf
from neuralcf.core.report import Epoch
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.evaluation.sampled import SampledCases
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.experiments.comparison.protocol import read_split
from neuralcf.io.lists import read_negatives
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.recommender.fit import fit_model, resolve_scorer, validation_for

Metrics = dict[str, float]


class TestSet:
    """A named set's training part and test part if final, else an inner split of its training part."""

    def __init__(self, name: str, final: bool, k: int, sampled: bool, test_size: float = 0.1) -> None:
        train, test = official_split(name, final, test_size)
        self.split = read_split(train, None if final else test, None, None, 0, None, {})
        self.train, self.k = self.split.train, k
        self.targets = Targets.of(self.train, self.split.test)
        self.cases = None
        if sampled and final:
            self.cases = SampledCases.given(self.targets, self.train, read_negatives(name))
        elif sampled:
            self.cases = SampledCases.drawn(self.targets, self.train, 99, Run().generator())

    def metrics(self, scorer: Any) -> Metrics:
        if self.cases:
            return self.cases.evaluate(scorer, [self.k], None).means
        return self.targets.evaluate(scorer.for_lists(), ItemFilter.of(self.train), [self.k], None).means


@dataclass(frozen=True, eq=False, kw_only=True)
class _Watched(RankingValidation):
    """A validation split that also shows each network it scores to `watch`."""

    watch: Callable[[Any], None]

    def score(self, scorer: Any) -> tuple[float, float]:
        self.watch(scorer)
        return super().score(scorer)


@dataclass
class Curve:
    """One fit, with the test rows' metrics along the way."""

    by_stage: dict[str, dict[int, Metrics]] = field(default_factory=dict)
    """The metrics after each epoch of each stage. Epoch 0 is a pre-trained network before any step."""
    chosen_epoch: int | None = None
    """The epoch that validation chose."""
    result: Metrics = field(default_factory=dict)
    """The metrics of the finished model."""
    seconds: float = 0

    def best(self, metric: str, stage: str = "train") -> tuple[int, Metrics]:
        """Return a stage's best epoch on the test rows, and its metrics."""
        return max(self.by_stage[stage].items(), key=lambda pair: pair[1][metric])


def learning_curve(
    model: neuralcf.Recommender,
    test: TestSet,
    on_epoch: Callable[[Epoch, Metrics], None] = lambda epoch, metrics: None,
    most_seconds: float = float("inf"),
) -> Curve:
    """Fit a model as `compare` does, and score the test rows after every epoch, which changes nothing."""
    curve, pending, started = Curve(), list[Metrics](), time.perf_counter()

    def record(epoch: Epoch | None) -> None:
        if epoch is None or not pending:
            return
        first = epoch.epoch + 1 - len(pending)
        curve.by_stage.setdefault(epoch.stage, {}).update(enumerate(pending, first))
        on_epoch(epoch, pending[-1])
        pending.clear()
        if time.perf_counter() - started > most_seconds:
            raise KeyboardInterrupt

    scorer = resolve_scorer(model.scorer_class, model.requested, test.train)
    with limit_threads(None) as threads:
        run = Run(threads=threads, callback=record)
        held_out = vars(validation_for(scorer, test.train, test.split.by, run))
        validation = _Watched(**held_out, watch=lambda snapshot: pending.append(test.metrics(snapshot)))
        report = fit_model(model.name, scorer, test.train, run, validation).report
        curve.result = test.metrics(scorer)
    curve.chosen_epoch = report.validation and report.validation.best_epoch
    curve.seconds = time.perf_counter() - started
    return curve
