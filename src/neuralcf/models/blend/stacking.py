"""Stacking: fit the blend's weights to validation rows that no member has learned, and score the result."""

from dataclasses import dataclass

import numpy as np

from neuralcf.data.entries import contains
from neuralcf.data.query import Query
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.cold_requests import cold_requests
from neuralcf.models.blend.examples import joined, repeat_examples, unseen_examples
from neuralcf.models.blend.fusion import Fusion
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.ranking.protocols import MemberScores
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows

_MOST_COLD_REQUESTS = 1500
_MOST_REPEAT_REQUESTS = 1500
_STREAM = 109


def fit_weights(fusion: Fusion, validation: RankingValidation) -> tuple[BlendWeights, MemberScores]:
    """Return the weights, and how the blend and each member alone score on the validation rows.

    The blend's own score is cross-fitted: each half of the users is ranked by weights from the other half.
    """
    examples, members = unseen_examples(fusion, validation.targets, validation)
    # A session that is its own user has ended, so every request will be of a cold user.
    count = _MOST_COLD_REQUESTS * (4 if validation.train.schema.sessions_are_users else 1)
    if validation.train.time is not None and (cold := cold_requests(validation, count)):
        examples = joined([examples, unseen_examples(fusion, cold, validation).examples])
    prior = fusion.default_weights
    in_first_half = validation.run.generator(_STREAM).random(len(validation.train.users)) < 0.5
    halves = [
        prior.fitted_to_unseen(
            examples.of_users(in_first_half[examples.users] == side), prior, fusion.columns
        )
        for side in (False, True)
    ]
    weights = prior.fitted_to_unseen(examples, halves[0], fusion.columns)
    del examples

    if "repeats" in fusion.signals.members and (targets := _with_repeats(validation)):
        weights = weights.fitted_to_repeats(repeat_examples(fusion, weights, targets, validation))
    if validation.seen != "exclude":  # the members' lists above hold unseen items alone
        members = {name: validation.metrics(network) for name, network in fusion.networks.items()}
    of_first, of_second = (fusion.for_lists(BlendWeights(half.by_gate, weights.for_seen)) for half in halves)
    return weights, MemberScores(
        validation.metrics(_CrossFitted(in_first_half, of_first, of_second)), members
    )


def _with_repeats(validation: RankingValidation) -> Targets | None:
    """Return some known users' held-out items, seen or not, or None if none is in its user's history."""
    train, test = validation.train, validation.test
    if not contains(train.matrix, test.user[test.is_target], test.item[test.is_target]).any():
        return None
    targets = Targets.of(train, test, "include")
    rows = np.flatnonzero(train.activity[targets.query.users] > 0)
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
