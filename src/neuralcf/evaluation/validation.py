"""The rows that a fit holds out, to stop early and to show how good the model is."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from neuralcf.core.errors import counted, log
from neuralcf.core.run import Run
from neuralcf.core.settings import rounded
from neuralcf.data.features.trend import span_days
from neuralcf.data.interactions import Interactions
from neuralcf.data.splits import held_out, split_method
from neuralcf.evaluation.ratings import Biases, Rated, error_metrics
from neuralcf.evaluation.targets import Judgement, Targets
from neuralcf.ranking.baselines import trending
from neuralcf.ranking.lists import ItemFilter, ScoreFunction

FEWEST_ROWS = 100
_SHARE = 0.1
_MOST_ROWS = 50_000  # more would take rows from training without making the score surer
_FEWEST_USERS = 500
_FEWEST_CANDIDATES = 5_000
_HALF_LIFE_SCORES = 1e7
_STREAM = 101


@dataclass
class Validation(ABC):
    by: str
    train: Interactions
    """The rows to learn from, numbered like the whole log."""
    held: np.ndarray
    """A mask of the whole log's events that are not among them."""
    run: Run
    candidates: np.ndarray | None = field(default=None, init=False)

    @property
    @abstractmethod
    def users(self) -> int:
        """How many are scored."""

    def limit(self, scores: float) -> None:  # noqa: B027
        """Keep a seeded sample that takes about this many scores."""

    def at_once(self) -> Self:
        """The same, with only the rows that happened at the very time that is asked about."""
        return self

    @abstractmethod
    def metrics(self, score: ScoreFunction, metric: str) -> dict[str, float]:
        """`metric`, and those that go with it."""

    @abstractmethod
    def merits(self, score: ScoreFunction, metric: str) -> np.ndarray:
        """A value for each user or row, higher where it is better served, for comparing two scorers."""

    @abstractmethod
    def score(self, score: ScoreFunction, metric: str) -> tuple[float, float]:
        """One metric, and its standard error."""


@dataclass
class ListValidation(Validation):
    test: Interactions
    targets: Targets
    seen: str

    @property
    def users(self) -> int:
        return self.targets.users

    def limit(self, scores: float) -> None:
        rng = self.run.generator(_STREAM)
        items = len(self.train.items)
        if (users := max(int(scores / items), _FEWEST_USERS)) < len(self.targets):
            self.targets = self.targets[np.sort(rng.choice(len(self.targets), users, replace=False))]
        if (others := max(int(scores / len(self.targets)), _FEWEST_CANDIDATES)) < items / 2:
            self.candidates = np.union1d(self.targets.items.indices, rng.choice(items, others, replace=False))

    def at_once(self) -> Self:
        if (time := self.test.time) is None:
            return self
        first = np.full(len(self.test.users), time.max())
        np.minimum.at(first, self.test.user, time)
        targets = Targets.of(self.train, self.test.take(time == first[self.test.user]), self.seen)
        kept = np.flatnonzero(np.isin(targets.query.users, self.targets.query.users))
        sharp = copy(self)
        sharp.targets = targets[kept] if len(kept) else self.targets
        return sharp

    def _judge(self, score: ScoreFunction, metric: str) -> Judgement:
        self.run.callback(None)
        allowed = ItemFilter(self.train.seen, self.seen, self.candidates)
        return self.targets.judge(score, allowed, [int(metric.split("@")[1])], self.run.threads)

    def metrics(self, score: ScoreFunction, metric: str) -> dict[str, float]:
        return self._judge(score, metric).means

    def merits(self, score: ScoreFunction, metric: str) -> np.ndarray:
        return self._judge(score, metric).per_user[metric]

    def score(self, score: ScoreFunction, metric: str) -> tuple[float, float]:
        values = self.merits(score, metric)
        return float(values.mean()), float(values.std() / len(values) ** 0.5)


@dataclass
class RatingValidation(Validation):
    rated: Rated
    biases: Biases

    @property
    def users(self) -> int:
        return len(np.unique(self.rated.query.users))

    def metrics(self, score: ScoreFunction, metric: str) -> dict[str, float]:
        return error_metrics(self.rated.errors(score, self.biases, self.run.threads))

    def merits(self, score: ScoreFunction, metric: str) -> np.ndarray:
        return -(self.rated.errors(score, self.biases, self.run.threads) ** 2)

    def score(self, score: ScoreFunction, metric: str) -> tuple[float, float]:
        """The error is that of the gain over the biases: the noise that all models share says nothing."""
        merits = self.merits(score, metric)
        rmse, gains = float(np.sqrt(-merits.mean())), merits - self.merits(self.biases, metric)
        return rmse, float(gains.std() / len(gains) ** 0.5 / (2 * rmse or 1))


def hold_out(
    data: Interactions, by: str | None, run: Run, ratings: bool = False, quiet: bool = False
) -> Validation | None:
    """Hold out rows: the latest where there are times. None, with a notice, if too few can be scored."""
    by = split_method(data, by)
    held = held_out(data, by, max(min(_SHARE, _MOST_ROWS / len(data)), _SHARE / 10), run.seed)
    train, test = data.take(~held), data.take(held)
    has_rows = train.activity > 0
    if ratings:
        rated = Rated.of(train, test)
        rated = rated[np.flatnonzero(has_rows[rated.query.users])]
        if (
            usable := len(rated) if train.rating is not None and not np.isnan(train.rating).all() else 0
        ) >= FEWEST_ROWS:
            return RatingValidation(by, train, held, run, rated, Biases.fit(train, data))
    else:
        seen = "include" if by == "row" else "exclude"
        targets = Targets.of(train, test, seen)
        targets = targets[np.flatnonzero(has_rows[targets.query.users])]
        if (usable := int(targets.counts.sum())) >= FEWEST_ROWS:
            return ListValidation(by, train, held, run, test, targets, seen)
    if not quiet:
        log.info(
            f"No validation: holding out by {by} gives {counted(usable, 'usable row')}, "
            f"fewer than {FEWEST_ROWS}. Training on all rows."
        )
    return None


def best_half_life(data: Interactions, run: Run, validation: Validation | None) -> float:
    """The half-life, in days, with which `trending` does best on validation rows."""
    span = span_days(data)
    if (validation := validation or hold_out(data, "time", run, quiet=True)) is None:
        return max(rounded(span / 4), 7.0)
    sample = replace(validation)
    sample.limit(_HALF_LIFE_SCORES)
    choices = [rounded(span * 2.0**power) for power in range(1, -11, -1)]
    scorers = trending(sample.train, choices)
    return choices[np.argmax([sample.score(score, "ndcg@10")[0] for score in scorers])]
