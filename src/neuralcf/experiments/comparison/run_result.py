"""Carry out one run: train a model, score it, and record all that a table or a report needs of it."""

import time
import timeit
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from pydantic import BaseModel

from neuralcf.core.report import TrainingReport
from neuralcf.core.run import Run, generator
from neuralcf.core.threads import limit_threads
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.evaluation.ratings import HeldOutRatings
from neuralcf.evaluation.targets import Targets
from neuralcf.experiments.comparison.projection import Projection, project
from neuralcf.experiments.comparison.protocol import Protocol
from neuralcf.experiments.comparison.run_config import BASELINES
from neuralcf.experiments.evaluate import evaluate, evaluate_by_replay
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.ranking.protocols import Composite
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.later_rows import UNFILTERED
from neuralcf.recommender.recommender import Recommender

SAMPLE_LIST_LENGTH = 10
_CURVE_KS = (*range(1, 11), 15, 20)
_PER_USER_KS = (10, 20)
ABLATION_USERS = 1000
_TIMED_USERS = 256
_SAMPLE_QUANTILES = (0.2, 0.5, 0.8, 0.95)
_STREAM = 107


class SampleRating(NamedTuple):
    """A test rating, and a model's prediction of it."""

    item: str
    given: float
    predicted: float


class RunRecord(BaseModel):
    """The part of a run's result that is stored as JSON."""

    evaluation: dict[str, Any]
    """An `Evaluation` as plain values, at every k of the report's curve."""
    settings: dict[str, Any]
    """The settings that the fit used."""
    unused_settings: list[str]
    """The names of those that had no effect, such as the settings of ranking in a model of ratings."""
    training: TrainingReport
    parameters: int
    seconds: float
    """The time of the whole run, with scoring. It counts against a time budget whenever the run is reused."""
    list_seconds: float
    """The time to make one list, as part of a batch."""
    threads: int
    lists: dict[str, list[str]]
    """The items that a few sample users would be served, by user id."""
    ratings: dict[str, list[SampleRating]]
    """For a model of ratings, some test ratings of the same users."""
    ablations: dict[str, tuple[float, float]]
    """For a blend, the change in NDCG with each member silenced, and its standard error."""
    projection: Projection | None


@dataclass(frozen=True)
class RunResult:
    """All that is kept of a run. The model itself is not."""

    record: RunRecord
    per_user: pd.DataFrame
    """A row for each scored user, or for each request of a replay, and a column for each metric."""


def cutoffs(model: Recommender[Any], protocol: Protocol) -> tuple[list[int], list[int]]:
    """Return the values of k at which a run is scored, and those at which each user's scores are stored.

    Both go beyond what was asked for, so that another k seldom needs another run. Neither goes beyond the
    model's shortlist, which would grow to match.
    """
    largest = max(getattr(model.settings, "shortlist", 0) or _CURVE_KS[-1], *protocol.ks)

    def with_asked(ks: tuple[int, ...]) -> list[int]:
        return sorted({k for k in ks if k <= largest} | set(protocol.ks))

    return with_asked(_CURVE_KS), with_asked(_PER_USER_KS)


def train_and_evaluate(model: Recommender[Any], protocol: Protocol, run: Run) -> RunResult:
    """Fit a model on the protocol's training rows, and measure it on its test rows."""
    started = time.perf_counter()
    split = protocol.split
    scored_ks, per_user_ks = cutoffs(model, protocol)
    options: dict[str, Any] = {"seed": run.seed, "threads": run.threads, "device": run.device}
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):  # loading from Numba's cache holds it too
        model.fit(split.train, validate_by=split.by, progress=run.progress, **options)
    training = model.fitted.report
    training.seconds = max((training.seconds or 0) - sum(compiling), 0)
    if protocol.replay:
        (evaluation,) = evaluate_by_replay(
            [model.fitted], split.test, scored_ks, protocol.seen, run.seed, model.name == BASELINES["ranking"]
        )
    else:
        evaluation = evaluate(
            model,
            split.test,
            scored_ks,
            seen=protocol.seen,
            sampled=protocol.sampled,
            **options,
            **UNFILTERED,
        )
    per_user = evaluation.per_user
    per_user = per_user[[metric for metric in per_user if metric_k(str(metric)) in (None, *per_user_ks)]]

    users = model.fitted.data.users.indices(per_user.index.unique().to_numpy())
    users = users[model.fitted.scores.knows(Query(users))]
    users = generator(run.seed, _STREAM).permutation(users)
    item_filter = ItemFilter.of(model.fitted.data, protocol.seen)
    top_items = partial(best_items, model.fitted.for_lists(), threads=run.threads)

    sample_users = _sample_users(model, protocol, users)
    sample_lists = top_items(Query(sample_users), SAMPLE_LIST_LENGTH, item_filter).items
    batch = Query(users[:_TIMED_USERS] if len(users) else np.zeros(1, np.int32))
    batch_times = timeit.repeat(lambda: top_items(batch, SAMPLE_LIST_LENGTH, item_filter), number=1, repeat=3)
    with limit_threads(run.threads):
        projection = project(model, sample_users, run.seed)

    record = RunRecord(
        evaluation=evaluation.to_dict(),
        settings=model.settings.model_dump(mode="json"),
        unused_settings=list(model.settings.unused()),
        training=training,
        parameters=model.fitted.algorithm.parameter_count,
        seconds=time.perf_counter() - started,
        list_seconds=min(batch_times) / len(batch),
        threads=run.threads,
        lists={
            model.fitted.data.users.ids[user]: model.fitted.data.items.ids[items[items >= 0]].tolist()
            for user, items in zip(sample_users, sample_lists, strict=True)
        },
        ratings=_sample_ratings(model.fitted, split.test, sample_users),
        ablations=_ablations(model.fitted, protocol, run),
        projection=projection,
    )
    return RunResult(record, per_user)


def _sample_ratings(
    model: FittedModel, test: Interactions, users: np.ndarray
) -> dict[str, list[SampleRating]]:
    """Return the first test ratings of each of these users with their predictions, for a model of ratings."""
    if model.biases is None or test.rating is None:
        return {}
    samples = {}
    for user in model.data.users.ids[users]:
        is_own = (test.user == test.users.indices([user])[0]) & ~np.isnan(test.rating)
        rows = test.take(np.flatnonzero(is_own)[:SAMPLE_LIST_LENGTH])
        rated = HeldOutRatings.of(model.data, rows)
        predicted = rated.ratings + rated.errors(model.scores, model.biases, 1)
        samples[user] = list(
            map(SampleRating, rows.items.ids[rows.item], rated.ratings.tolist(), predicted.tolist())
        )
    return samples


def _ablations(model: FittedModel, protocol: Protocol, run: Run) -> dict[str, tuple[float, float]]:
    """Return how a blend's NDCG@10 changes without each member, on a sample of test users, with its error."""
    if not isinstance(model.algorithm, Composite) or protocol.replay:
        return {}
    targets = Targets.of(model.data, protocol.split.test, protocol.seen)
    known = generator(run.seed, _STREAM).permutation(np.flatnonzero(model.scores.knows(targets.query)))
    if len(known) < 2:
        return {}
    targets, allowed = targets[np.sort(known[:ABLATION_USERS])], ItemFilter.of(model.data, protocol.seen)
    ablated = model.algorithm.ablated()
    whole, *others = (
        targets.evaluate(score, allowed, [10], run.threads).per_user["ndcg@10"]
        for score in (model.algorithm.for_lists(), *ablated.values())
    )
    return {
        member: (float((scores - whole).mean()), float((scores - whole).std(ddof=1) / len(whole) ** 0.5))
        for member, scores in zip(ablated, others, strict=True)
    }


def metric_k(metric: str) -> int | None:
    """Return a metric's cutoff: 10 for `ndcg@10`, and None for `rmse`."""
    k = metric.partition("@")[2]
    return int(k) if k else None


def _sample_users(model: Recommender[Any], protocol: Protocol, users: np.ndarray) -> np.ndarray:
    """Return a few of these users, from less to more active. All runs of a comparison get the same ones."""
    if not len(users):
        return users
    activity = protocol.activity[protocol.split.train.users.indices(model.fitted.data.users.ids[users])]
    by_activity = users[np.argsort(activity, kind="stable")]
    return by_activity[sorted({int(quantile * len(users)) for quantile in _SAMPLE_QUANTILES})]
