"""Stacking: fit the blend's weights to validation rows that no member has learned, and score the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuralcf.core.run import Run
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.sessions import basket_numbers
from neuralcf.evaluation.sessions import basket_targets
from neuralcf.evaluation.targets import Targets
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.models.blend.cold_requests import cold_requests
from neuralcf.models.blend.examples import Collected, distinct_items, repeat_examples, unseen_examples
from neuralcf.models.blend.regression import Examples, fit_seen_weights, fit_weights, rescaled
from neuralcf.models.blend.signals.popularity import LIKE_SHARE
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.pipeline.constants import (
    AMPLE_USERS,
    CAUTION,
    LEAST_PRIOR_SHARE,
    TARGET_PRIOR_SHARE,
    UPDATE_PRIOR_SHARE,
)
from neuralcf.pipeline.pipeline import Pipeline
from neuralcf.pipeline.ranker import WEIGHT_SETS, Ranker
from neuralcf.ranking.protocols import MemberScores
from neuralcf.ranking.scores import Reranked, ScoreFunction, item_rows
from neuralcf.ranking.top_k import top_k

_MOST_COLD_REQUESTS = 1200
_MOST_REPEAT_REQUESTS = 1500
_INDEPENDENT_REQUESTS = 2
_MOST_REFIT_REQUESTS, _USERS_TO_SHOW_SPREAD = 400, 50
_SHARED_SETS = ("every request", "cold 1", "cold 4")
_BASKET_SIZES = (1, 1, 2, 2, 3, 5, 8)
_BASKET_REQUESTS, _MOST_BASKET_DRAWS, _BASKETS_WITH_USER = 2000, 3, 0.3
_STREAM, _BASKET_STREAM = 109, 110


def fit_ranker(
    pipeline: Pipeline, validation: RankingValidation, of_all_events: RankingValidation
) -> tuple[Ranker, MemberScores]:
    """Return the fitted ranker, and how the blend and each member alone score on the validation rows.

    The blend's own score is cross-fitted: each half of the users is ranked by weights from the other half.
    Where only some events are likes, the weights are first fitted to `of_all_events`, which has far more
    targets, and then move from those as far as the likes call for.
    """
    in_first_half = validation.run.generator(_STREAM).random(len(validation.train.users)) < 0.5
    for_unseen, fixed = pipeline.without(Repeats.name), _fixed(pipeline)
    halves, ranker = [for_unseen.ranker] * 2, for_unseen.ranker
    stages = dict.fromkeys([of_all_events, validation])
    for stage in stages:
        examples, members, listed = _examples(for_unseen, stage, _MOST_COLD_REQUESTS // len(stages))
        width, held = _widths(of_all_events) * _spread(stage.targets), fixed
        if stage is not validation:  # whether an item is liked once taken says nothing of whether it is taken
            examples.features[..., np.array(ranker.features) == LIKE_SHARE] = 0
            held = [*fixed, LIKE_SHARE]
        elif stage is not of_all_events:
            width *= TARGET_PRIOR_SHARE
        halves = [
            _fitted(examples.where(in_first_half[examples.users] == side), prior, None, held, width)
            for side, prior in enumerate(halves)
        ]
        ranker = _fitted(examples, ranker, halves[0], held, width)
        del examples
    if validation.train.schema.rating_scale is not None:
        ranker, *halves = (one.plus("every request", {LIKE_SHARE: CAUTION}) for one in (ranker, *halves))

    pipeline = pipeline.with_ranker(ranker)
    ranker = pipeline.ranker
    repeats = [name for signal in pipeline.signals if isinstance(signal, Repeats) for name in signal.features]
    if repeats and (targets := _with_repeats(validation)):
        ranker = fit_seen_weights(repeat_examples(pipeline, targets, validation), ranker, repeats)
    if validation.seen != "exclude":  # the members' lists above hold unseen items alone
        members = {name: validation.metrics(model.scorer) for name, model in pipeline.models.items()}
    of_first, of_second = (
        pipeline.with_ranker(replace(ranker, weights=half.for_features(ranker.features).weights))
        for half in halves
    )
    if listed is not None and validation.seen == "exclude":
        return ranker, MemberScores(
            _metrics_among(listed, in_first_half, of_first, of_second, validation), members
        )
    cross_fitted = _CrossFitted(in_first_half, of_first.for_lists(), of_second.for_lists())
    return ranker, MemberScores(validation.metrics(cross_fitted), members)


def _metrics_among(
    listed: np.ndarray,
    in_first_half: np.ndarray,
    of_first: Pipeline,
    of_second: Pipeline,
    validation: RankingValidation,
) -> dict[str, float]:
    """Return the cross-fitted metrics in a large catalogue, where a list is made of the retrieved items."""
    targets, k, disliked = (
        validation.targets,
        int(validation.metric.partition("@")[2]),
        validation.train.disliked,
    )
    lists, is_first = np.empty((len(targets), k), np.int32), in_first_half[targets.query.users]
    for pipeline, own in ((of_first, np.flatnonzero(is_first)), (of_second, np.flatnonzero(~is_first))):
        for start in range(0, len(own), pipeline.candidate_rows):
            rows = own[start : start + pipeline.candidate_rows]
            query, items = targets.query[rows], distinct_items(listed[rows])
            scores = pipeline.scores_at(pipeline.block(query), np.maximum(items, 0))
            scores[items < 0] = -np.inf
            if disliked is not None:
                scores[contains(disliked, query.users[:, None], items)] = -np.inf
            best = top_k(scores, k, np.nonzero(contains(targets.items, rows[:, None], items)))
            lists[rows] = np.where(best < 0, -1, np.take_along_axis(items, best, axis=1))
    return targets.score_lists(lists, [k]).means


def fit_basket_ranker(pipeline: Pipeline, validation: RankingValidation) -> Ranker:
    """Return the ranker that is fitted to held-out baskets. If there are few, each is asked again."""
    rng, parts, asked = validation.run.generator(_BASKET_STREAM), [], 0
    for _ in range(_MOST_BASKET_DRAWS):
        targets = basket_targets(validation.train, validation.test, _BASKET_SIZES, rng, _BASKETS_WITH_USER)
        targets = targets[np.sort(rng.permutation(len(targets))[: _BASKET_REQUESTS - asked])]
        if len(targets):
            parts.append(unseen_examples(pipeline, targets, validation).examples)
            asked += len(targets)
    if not parts:
        return pipeline.ranker
    return fit_weights(Examples.joined(parts), pipeline.ranker, pipeline.ranker, _fixed(pipeline))


def refit_width(users: int) -> float:
    """Return the share of the prior's width in an update with this many users.

    The prior is scaled by each feature's spread, which a few users show poorly, so it is narrower for them.
    """
    return UPDATE_PRIOR_SHARE * min(users / _USERS_TO_SHOW_SPREAD, 1) ** 0.5


def refit_rankers(
    for_users: Pipeline, for_baskets: Pipeline | None, learned: Interactions, later: Interactions, run: Run
) -> tuple[Ranker, Ranker | None]:
    """Return both pipelines' rankers, moved as far as a sample of an update's rows calls for."""
    targets, rng = Targets.of(learned, later), run.generator(_STREAM)
    targets = targets[np.flatnonzero(np.append(learned.with_neutral.activity, 0)[targets.query.users])]
    split: dict[str, Any] = {"data": learned, "train": learned, "held_out": np.zeros(len(learned), bool)}
    validation = RankingValidation(
        **split, by="time", metric="ndcg@10", run=run, test=later, targets=targets, seen="exclude"
    )

    def refitted(pipeline: Pipeline, requests: Targets) -> Ranker:
        if not len(requests):
            return pipeline.ranker
        requests = requests[np.sort(rng.permutation(len(requests))[:_MOST_REFIT_REQUESTS])]
        for_unseen, width = pipeline.without(Repeats.name), refit_width(len(requests)) * _spread(requests)
        examples, prior = unseen_examples(for_unseen, requests, validation).examples, for_unseen.ranker
        return pipeline.ranker.with_weights_of(fit_weights(examples, prior, prior, _fixed(pipeline), width))

    if for_baskets is None or basket_numbers(later) is None:
        return refitted(for_users, targets), None if for_baskets is None else for_baskets.ranker
    baskets = basket_targets(learned, later, _BASKET_SIZES, rng, _BASKETS_WITH_USER)
    return refitted(for_users, targets), refitted(for_baskets, baskets)


def _fitted(
    examples: Examples, prior: Ranker, start: Ranker | None, fixed: list[str], width: np.ndarray
) -> Ranker:
    prior = rescaled(examples, prior, fixed)
    return fit_weights(examples, prior, start or prior, fixed, width)


def _fixed(pipeline: Pipeline) -> list[str]:
    return [name for signal in pipeline.signals for name in signal.fixed]


def _widths(validation: RankingValidation) -> np.ndarray:
    """Return, for each weight set, the share of the prior's width that the known users are enough for.

    The sets that part known users from cold ones with as long a history narrow fastest. So where the latest
    rows are mostly newcomers', known users get the weights that the newcomers have shown, and differ from
    them by the time since their last event.
    """
    share = min(validation.users / AMPLE_USERS, 1)
    widths = dict.fromkeys(_SHARED_SETS, max(share, LEAST_PRIOR_SHARE)) | {"idle": min(3 * share, 1)}
    return np.array([widths.get(name, share**1.5) for name in WEIGHT_SETS])


def _spread(targets: Targets) -> float:
    """Return the share of the prior's standard deviations that these targets are evidence enough for.

    On a news site, most users of one period take the same few articles. They show what was hot then, and are
    far less evidence than their number suggests. So the prior narrows as more requests share a target.
    """
    lengths = np.diff(targets.items.indptr)
    masses = np.bincount(targets.items.indices, np.repeat(1 / np.maximum(lengths, 1), lengths))
    return float(min(_INDEPENDENT_REQUESTS * masses.sum() / (masses**2).sum(), 1)) if masses.any() else 1.0


def _examples(pipeline: Pipeline, validation: RankingValidation, cold_count: int) -> Collected:
    """Return the examples of known users and, with times, of cold users."""
    known = unseen_examples(pipeline, validation.targets, validation)
    # A session that is its own user has ended, so every request will be of a cold user.
    count = cold_count * (5 if validation.train.schema.sessions_are_users else 1)
    if validation.train.time is None or not (cold := cold_requests(validation, count)):
        return known
    return known._replace(
        examples=Examples.joined([known.examples, unseen_examples(pipeline, cold, validation).examples])
    )


def _with_repeats(validation: RankingValidation) -> Targets | None:
    """Return some known users' held-out items, seen or not, or None if seen items need no weights.

    They need weights if a user took an item again, or if lists can hold items of the history, as they can
    an item that was only viewed.
    """
    train, test = validation.train, validation.test
    lists_history = train.with_neutral.seen.nnz > train.seen.nnz
    if not (lists_history or contains(train.matrix, test.user[test.liked], test.item[test.liked]).any()):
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
