"""The rows that a fit holds out, for early stopping and to report how good the model is."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuralcf.core.errors import counted, log
from neuralcf.core.run import Run
from neuralcf.data.interactions import Interactions
from neuralcf.data.splits import held_out, split_method
from neuralcf.evaluation.ratings import HeldOutRatings, error_metrics
from neuralcf.evaluation.targets import ListMetrics, Targets
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.ranking.validation import MakesLists, Validation

FEWEST_ROWS = 100
_SHARE = 0.1
_MOST_ROWS = 50_000  # more would take rows from training without making the score surer
_FEWEST_USERS = 500
_FEWEST_CANDIDATES = 5_000
_STREAM = 101


@dataclass(frozen=True, eq=False, kw_only=True)
class RankingValidation(Validation):
    """Scores each user's list against their held-out items."""

    test: Interactions
    targets: Targets
    seen: str

    @property
    def users(self) -> int:
        return self.targets.users

    def sampled(self, budget: float) -> Self:
        """Sample the users first, and then, if the catalogue is still too large, the items to rank."""
        rng, catalog_size = self.run.generator(_STREAM), len(self.train.items)
        targets, candidates = self.targets, None
        rows = max(int(budget / catalog_size), _FEWEST_USERS)
        if rows < len(targets):
            targets = targets[np.sort(rng.choice(len(targets), rows, replace=False))]
        negatives = max(int(budget / len(targets)), _FEWEST_CANDIDATES)
        if negatives < catalog_size / 2:
            candidates = np.union1d(targets.items.indices, rng.choice(catalog_size, negatives, replace=False))
        return replace(self, targets=targets, candidates=candidates)

    def first_instants(self) -> Self:
        time = self.test.time
        if time is None:
            return self
        first = np.full(len(self.test.users), time.max())
        np.minimum.at(first, self.test.user, time)
        targets = Targets.of(self.train, self.test.take(time == first[self.test.user]), self.seen)
        sampled = np.flatnonzero(np.isin(targets.query.users, self.targets.query.users))
        return replace(self, targets=targets[sampled]) if len(sampled) else self

    def with_neutral(self) -> Self:
        """Return this split with the neutral events as likes too, which gives it many more targets."""
        if self.data.with_neutral is self.data:
            return self
        data, train, test = (part.with_neutral for part in (self.data, self.train, self.test))
        targets = Targets.of(train, test, self.seen)
        targets = targets[np.flatnonzero(train.activity[targets.query.users] > 0)]
        if not len(targets):
            return self
        return replace(self, data=data, train=train, test=test, targets=targets, candidates=None)

    def metrics(self, scorer: MakesLists) -> dict[str, float]:
        return self._evaluate(scorer).means

    def per_user_scores(self, scorer: MakesLists) -> np.ndarray:
        return self._evaluate(scorer).per_user[self.metric]

    def score(self, scorer: MakesLists) -> tuple[float, float]:
        values = self.per_user_scores(scorer)
        return float(values.mean()), float(values.std() / len(values) ** 0.5)

    def _evaluate(self, scorer: MakesLists) -> ListMetrics:
        self.run.callback(None)
        allowed, k = ItemFilter.of(self.train, self.seen, self.candidates), int(self.metric.split("@")[1])
        return self.targets.evaluate(self.score_function(scorer), allowed, [k], self.run.threads)


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingValidation(Validation):
    """Scores predicted ratings by their errors."""

    ratings: HeldOutRatings
    biases: BiasScorer

    @property
    def users(self) -> int:
        return len(np.unique(self.ratings.query.users))

    def metrics(self, scorer: MakesLists) -> dict[str, float]:
        return error_metrics(self._errors(self.score_function(scorer)))

    def per_user_scores(self, scorer: MakesLists) -> np.ndarray:
        return -(self._errors(self.score_function(scorer)) ** 2)

    def score(self, scorer: MakesLists) -> tuple[float, float]:
        """Return the RMSE, and the standard error of its gain over the biases.

        The noise that all models share says nothing about which is better, so it is left out.
        """
        values = self.per_user_scores(scorer)
        rmse, gains = float(np.sqrt(-values.mean())), values + self._errors(self.biases) ** 2
        return rmse, float(gains.std() / len(gains) ** 0.5 / (2 * rmse or 1))

    def _errors(self, score: ScoreFunction) -> np.ndarray:
        return self.ratings.errors(score, self.biases, self.run.threads)


def hold_out(
    data: Interactions, by: str | None, run: Run, metric: str = "ndcg@10", quiet: bool = False
) -> Validation | None:
    """Hold out rows of a log for validation: by default the latest, where there are times.

    Only users who have training rows are scored. Returns None, with a notice unless `quiet`, if that leaves
    too few rows.
    """
    by = split_method(data, by)
    share = max(min(_SHARE, _MOST_ROWS / len(data)), _SHARE / 10)
    if data.schema.sessions_are_users:
        by, mask = _ends_of_sessions(data, by, share, run.seed)
    else:
        mask = held_out(data, by, share, run.seed)
    train, test = data.take(~mask), data.take(mask)
    is_known = train.with_neutral.activity > 0
    if metric == "rmse":
        is_known = np.bincount(train.user, minlength=len(train.users)) > 0
    split: dict[str, Any] = {"by": by, "data": data, "train": train, "held_out": mask}

    if metric == "rmse":
        ratings = HeldOutRatings.of(train, test)
        ratings = ratings[np.flatnonzero(is_known[ratings.query.users])]
        usable = 0 if train.rating is None or np.isnan(train.rating).all() else len(ratings)
        if usable >= FEWEST_ROWS:
            biases = BiasScorer()
            biases.solve(train, data)
            return RatingValidation(**split, metric=metric, run=run, ratings=ratings, biases=biases)
    else:
        seen = "include" if by == "row" else "exclude"
        targets = Targets.of(train, test, seen)
        targets = targets[np.flatnonzero(is_known[targets.query.users])]
        validation = RankingValidation(**split, metric=metric, run=run, test=test, targets=targets, seen=seen)
        usable = int(validation.with_neutral().targets.counts.sum()) if len(targets) else 0
        if usable >= FEWEST_ROWS:
            return validation
    if not quiet:
        log.info(
            f"No validation: holding out by {by} gives {counted(usable, 'usable row')}, "
            f"fewer than {FEWEST_ROWS}. Training on all rows."
        )
    return None


def _ends_of_sessions(data: Interactions, by: str, share: float, seed: int) -> tuple[str, np.ndarray]:
    """Hold out part of some sessions, in a log whose sessions are its users. Return how, and the mask.

    A whole session would be of a user whom the model knows nothing of. So the sessions that `by` picks give
    their last events or, if each is of one instant, some of their items.
    """
    uncut = replace(data, sessions=None, session=None).with_schema(session_col=None)
    if data.time is None or not (ends := held_out(uncut, "last")).any():
        return "random", held_out(uncut, "random", share, seed)
    share_of_sessions = share * len(data) / ends.sum()
    if by == "last" or share_of_sessions >= 1:
        return "last", ends
    return "last", ends & held_out(data, by, share_of_sessions, seed)
