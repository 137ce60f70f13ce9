"""One run: train a model, score it, and keep all that a table or a report will want of it."""

import timeit
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from neuralcf.core.report import TrainingReport
from neuralcf.core.run import Run, generator
from neuralcf.core.threads import limit_threads
from neuralcf.data.query import Query
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.experiments.evaluate import evaluate
from neuralcf.experiments.comparison.projection import Projection, project
from neuralcf.ranking.lists import ItemFilter, best_items
from neuralcf.recommender.recommender import Recommender

LIST_LENGTH = 10
_CURVE = (*range(1, 11), 15, 20)
_USUAL_KS = (10, 20)
_TIMED_USERS = 256
_SAMPLE_QUANTILES = (0.2, 0.5, 0.8, 0.95)
_STREAM = 107


class Record(BaseModel):
    evaluation: dict[str, Any]
    """An `Evaluation` as plain values, at every k of the curve."""
    settings: dict[str, Any]
    training: TrainingReport
    parameters: int
    list_seconds: float
    threads: int
    lists: dict[str, list[str]]
    """The items that a few users would be served."""
    projection: Projection | None


@dataclass(frozen=True)
class Outcome:
    record: Record
    per_user: pd.DataFrame


def lengths(model: Recommender[Any], contest: Contest) -> tuple[list[int], list[int]]:
    """The ks at which a run is scored, and those at which each user's values are kept.

    Both go beyond what is asked, so that another -k seldom needs another run; but not beyond a shortlist,
    which would grow to match.
    """
    most = max(getattr(model.settings, "shortlist", 0) or _CURVE[-1], *contest.ks)
    scored, kept = ({k for k in usual if k <= most} | set(contest.ks) for usual in (_CURVE, _USUAL_KS))
    return sorted(scored), sorted(kept)


def measure(model: Recommender[Any], contest: Contest, run: Run) -> Outcome:
    parts, (scored, kept) = contest.parts, lengths(model, contest)
    how: dict[str, Any] = {"seed": run.seed, "threads": run.threads, "device": run.device}
    model.fit(parts.train, validate_by=parts.by, progress=run.progress, **how)
    result = evaluate(model, parts.test, scored, seen=contest.seen, sampled=contest.sampled, **how)
    per_user = result.per_user[[m for m in result.per_user if contest.rates or metric_k(str(m)) in kept]]

    users = model.data.users.indices(per_user.index.to_numpy())
    users = users[model._knows(Query(users))]
    users = generator(run.seed, _STREAM).permutation(users)
    allowed, samples = ItemFilter(model.data.seen, contest.seen), _sample_users(model, users)
    lists = best_items(model._scorer, Query(samples), LIST_LENGTH, allowed, threads=run.threads).items
    timed = Query(users[:_TIMED_USERS] if len(users) else np.zeros(1, np.int32))
    serve = partial(best_items, model._scorer, timed, LIST_LENGTH, allowed, threads=run.threads)
    list_seconds = min(timeit.repeat(serve, number=1, repeat=3)) / len(timed)
    with limit_threads(run.threads):
        projection = project(model, samples, run.seed)

    record = Record(
        evaluation=result.to_dict(),
        settings=model.settings.model_dump(mode="json"),
        training=model._report,
        parameters=model._parameter_count(),
        list_seconds=list_seconds,
        threads=run.threads,
        lists={
            model.data.users.ids[user]: model.data.items.ids[items[items >= 0]].tolist()
            for user, items in zip(samples, lists, strict=True)
        },
        projection=projection,
    )
    return Outcome(record, per_user)


def metric_k(metric: str) -> int | None:
    """10 for `ndcg@10`, and None for `rmse`."""
    return int(k) if (k := metric.partition("@")[2]) else None


def _sample_users(model: Recommender[Any], users: np.ndarray) -> np.ndarray:
    """A few of these, from less to more active. Every model of a contest gets the same ones."""
    ordered = users[np.argsort(model.data.activity[users], kind="stable")]
    return ordered[sorted({int(share * len(users)) for share in _SAMPLE_QUANTILES})] if len(users) else users
