"""Stacking: fit the blend's weights to validation rows that no member has learned, and score the result."""

from dataclasses import dataclass

import numpy as np

from neuralcf.data.entries import contains
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.cold_requests import cold_requests
from neuralcf.models.blend.examples import Collected, joined, repeat_examples, unseen_examples
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.ranking.protocols import MemberScores
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows

_MOST_COLD_REQUESTS = 1500
_MOST_REPEAT_REQUESTS = 1500
_SECOND_SPREAD = 0.25  # the share of the prior's standard deviation that is left after a first fit
_INDEPENDENT_REQUESTS = 2
_STREAM = 109


def fit_weights(
    fusion: Fusion, validation: RankingValidation, of_all_events: RankingValidation
) -> tuple[BlendWeights, MemberScores]:
    """Return the weights, and how the blend and each member alone score on the validation rows.

    The blend's own score is cross-fitted: each half of the users is ranked by weights from the other half.
    Where only some types of event are targets, the weights are first fitted to `of_all_events`, which has far
    more, and then move from those as far as the targets call for.
    """
    in_first_half = validation.run.generator(_STREAM).random(len(validation.train.users)) < 0.5
    halves, weights = [fusion.default_weights] * 2, fusion.default_weights
    for stage in dict.fromkeys([of_all_events, validation]):
        examples, members = _examples(fusion, stage)
        spread = _spread(stage.targets) * (1 if stage is of_all_events else _SECOND_SPREAD)
        halves = [
            prior.fitted_to_unseen(
                examples.of_users(in_first_half[examples.users] == side), prior, fusion.columns, spread
            )
            for side, prior in enumerate(halves)
        ]
        weights = weights.fitted_to_unseen(examples, halves[0], fusion.columns, spread)
        del examples

    if "repeats" in fusion.signals.members and (targets := _with_repeats(validation)):
        weights = weights.fitted_to_repeats(repeat_examples(fusion, weights, targets, validation))
    if validation.seen != "exclude":  # the members' lists above hold unseen items alone
        members = {name: validation.metrics(network) for name, network in fusion.networks.items()}
    of_first, of_second = (fusion.for_lists(BlendWeights(half.by_gate, weights.for_seen)) for half in halves)
    return weights, MemberScores(
        validation.metrics(_CrossFitted(in_first_half, of_first, of_second)), members
    )


def _spread(targets: Targets) -> float:
    """Return the share of the prior's standard deviations that these targets are evidence enough for.

    On a news site, most users of one period take the same few articles. They show what was hot then, and are
    far less evidence than their number suggests. So the prior narrows as more requests share a target.
    """
    lengths = np.diff(targets.items.indptr)
    masses = np.bincount(targets.items.indices, np.repeat(1 / np.maximum(lengths, 1), lengths))
    return float(min(_INDEPENDENT_REQUESTS * masses.sum() / (masses**2).sum(), 1)) if masses.any() else 1.0


def _examples(fusion: Fusion, validation: RankingValidation) -> Collected:
    """Return the examples of known users and, with times, of cold users."""
    known = unseen_examples(fusion, validation.targets, validation)
    # A session that is its own user has ended, so every request will be of a cold user.
    count = _MOST_COLD_REQUESTS * (4 if validation.train.schema.sessions_are_users else 1)
    if validation.train.time is None or not (cold := cold_requests(validation, count)):
        return known
    return known._replace(
        examples=joined([known.examples, unseen_examples(fusion, cold, validation).examples])
    )


def _with_repeats(validation: RankingValidation) -> Targets | None:
    """Return some known users' held-out items, seen or not, or None if none is in its user's history."""
    train, test = validation.train, validation.test
    if not contains(train.matrix, test.user[test.liked], test.item[test.liked]).any():
        return None
    targets = Targets.of(train, test, "include")
    rows = np.flatnonzero(train.with_neutral.activity[targets.query.users] > 0)
    return targets[np.sort(validation.run.generator(_STREAM).permutation(rows)[:_MOST_REPEAT_REQUESTS])]


@dataclass(frozen=True)
class _CrossFitted:
    """Ranks each half of the users by a score function of its own."""

    in_first_half: np.ndarray
    of_first: ScoreFunction
    of_second: ScoreFunction

    def __call__(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        first = self.in_first_half[query.users]
        parts = [
            score(query[rows], item_rows(items, rows))
            for score, rows in ((self.of_first, first), (self.of_second, ~first))
        ]
        return np.concatenate(parts)[np.argsort(np.argsort(~first, kind="stable"))]

    def for_lists(self) -> ScoreFunction:
        first, second = self.of_first, self.of_second
        if isinstance(first, Reranked) and isinstance(second, Reranked):
            approximate = _CrossFitted(self.in_first_half, first.approximate, second.approximate)
            return Reranked(self, approximate, first.shortlist)
        return self
