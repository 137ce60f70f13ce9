"""Summarise finished runs: a row of figures for each, significance tests against the best, and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core import html
from neuralcf.core.report import FEWEST_USERS_TO_COMPARE
from neuralcf.core.settings import as_typed
from neuralcf.core.spelling import Message, option
from neuralcf.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    Interval,
    holm_correction,
    linearised_errors,
    mean_interval,
    paired_test,
)
from neuralcf.experiments.comparison.protocol import Protocol
from neuralcf.experiments.comparison.run_result import metric_k
from neuralcf.experiments.comparison.runner import FinishedRun
from neuralcf.experiments.comparison.verdict import Row, advice, more_evidence, verdict
from neuralcf.experiments.evaluate import half_life_words
from neuralcf.experiments.replay import scores_by_user

_SHARED_EVALUATION_KEYS = (
    *("protocol", "negatives", "seen", "users", "targets", "unknown_targets", "skipped_pairs"),
    *("users_without_targets", "unknown_users", "unasked_requests"),
)
_NOTABLE_SHARE = 0.1

_GROUP_COUNT = 4


@dataclass(frozen=True)
class Comparison:
    """The result of `neuralcf.compare`, or of one study of `neuralcf.reproduce`.

    The docstring of `neuralcf.experiments.comparison` lists the keys of the nested values.

    Attributes:
        verdict: A sentence that names the winner, or the runs that cannot be told apart.
        metric: The metric that orders the runs.
        best: The label of the best run.
        tied: The labels of the other runs that cannot be told apart from the best.
        models: A row of figures for each run, the best first.
        data: The log's name, the sizes of its two parts, and how it was split.
        evaluation: The protocol, and the counts of users and targets.
        groups: For each activity group, its number of users and their fewest and most training items.
        failed: The reason for each run that failed, by label.
        left_out: With no model named, the reason for each model that did not run.
        notes: Cautions about the figures.
        seed: The seed of the split, training and the tests.
        protocol: For tables and the report, the data and the rules of scoring. It may change in any release.
        runs: For the report, the finished runs in the order asked for. They may change in any release.
        advice: Which model to use and why, or how to get more evidence.

    Example:
        >>> result = neuralcf.compare("ml-100k", ["ease", "itemknn"])
        >>> score = result.table.loc[result.best, result.metric]
    """

    verdict: str
    metric: str
    best: str
    tied: list[str]
    models: list[Row] = field(repr=False)
    data: dict[str, Any] = field(repr=False)
    evaluation: dict[str, Any] = field(repr=False)
    groups: list[dict[str, int]] = field(repr=False)
    failed: dict[str, str]
    left_out: dict[str, str] = field(repr=False)
    notes: list[str]
    seed: int
    protocol: Protocol = field(repr=False, compare=False)
    runs: list[FinishedRun] = field(repr=False, compare=False)
    advice: str = ""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each run: its metrics, the main one's interval, its corrected p-value and its costs."""
        rows = []
        for row in self.models:
            low, high = row["intervals"][self.metric] or (np.nan, np.nan)
            p = row["against_best"]["p"] if row["against_best"] else np.nan
            costs = {name: row[name] for name in ("parameters", "train_seconds", "list_seconds", "shortlist")}
            rows.append(row["metrics"] | {"low": low, "high": high, "p": p} | costs)
        return pd.DataFrame(rows, pd.Index([row["label"] for row in self.models], name="model"))

    def to_dict(self) -> dict[str, Any]:
        """Return everything but `protocol` and `runs`, as plain values."""
        return {name: value for name, value in vars(self).items() if name not in ("protocol", "runs")}

    def _repr_html_(self) -> str:
        table = self.table
        metrics = [self.metric, *(name for name in self.models[0]["intervals"] if name != self.metric)]
        rows = [
            (
                label,
                *(row[name] for name in metrics),
                None if np.isnan(row["low"]) else f"{row['low']:.4f} to {row['high']:.4f}",
                None if np.isnan(row["p"]) else f"{row['p']:.2g}",
                f"{row['parameters']:,.0f}",
                f"{row['train_seconds']:,.1f} s",
            )
            for label, row in table.iterrows()
        ]
        header = ["model", *metrics, f"95% interval of {self.metric}", "p", "parameters", "training"]
        failures = (f"{label} failed. {reason}" for label, reason in self.failed.items())
        notes = "".join(map(html.paragraph, [*failures, *self.notes, self.advice]))
        return html.paragraph(self.verdict) + html.table(header, rows) + notes


def summarise(
    protocol: Protocol,
    runs: list[FinishedRun],
    failed: dict[str, str],
    *,
    left_out: dict[str, str] | None = None,
    notes: Sequence[str] = (),
    published: Mapping[str, Any] | None = None,
) -> Comparison:
    """Rank the runs, and test each against the best. `published` holds others' figures, by a run's label."""
    metric, split = protocol.metric, protocol.split
    users = _ScoredUsers(protocol, runs[0].result.per_user.index)
    higher_is_better = not protocol.predicts_ratings
    ranked = sorted(
        runs, key=lambda run: run.result.record.evaluation["metrics"][metric], reverse=higher_is_better
    )
    rows = [_row(run, protocol, users) for run in ranked]
    for row, test in zip(rows[1:], _tests_against_best(ranked, protocol, users), strict=True):
        row["against_best"] = test
    if published is not None:
        for row in rows:
            row["published"] = published.get(row["label"])
    baseline_evaluation = runs[0].result.record.evaluation
    too_few = baseline_evaluation["users"] < FEWEST_USERS_TO_COMPARE
    tied = [row["label"] for row in rows[1:] if too_few or row["against_best"]["p"] >= SIGNIFICANCE_LEVEL]
    more = more_evidence(protocol, rows[:2] + [row for row in rows[2:] if row["label"] in tied])
    return Comparison(
        verdict=verdict(rows, tied, metric, baseline_evaluation["users"], failed),
        advice=Message(advice(rows, tied, baseline_evaluation["users"], more)),
        metric=metric,
        best=rows[0]["label"],
        tied=tied,
        models=rows,
        data={
            "name": split.name,
            "train": protocol.learned.sizes,
            "test": split.test.sizes,
            "test_source": split.source,
            "by": split.by,
            "description": split.description,
        },
        evaluation={key: baseline_evaluation[key] for key in _SHARED_EVALUATION_KEYS},
        groups=users.describe_groups(),
        failed=failed,
        left_out=left_out or {},
        notes=[
            *_live_counts(baseline_evaluation, metric),
            *map(Message, [*notes, *_cautions(rows, protocol)]),
        ],
        seed=protocol.seed,
        protocol=protocol,
        runs=runs,
    )


class _ScoredUsers:
    """The scored users in one order for all runs, so that their scores can be paired, and their groups."""

    def __init__(self, protocol: Protocol, ids: pd.Index) -> None:
        train, test = protocol.split.train, protocol.split.test
        ids = self._ids = ids.unique()
        self._is_replay = protocol.replay
        self._activity = protocol.activity[train.users.indices(ids.to_numpy())]
        groups = activity_groups(self._activity)
        self.group_masks = [groups == group for group in np.unique(groups)]
        self._rating_counts = None
        if protocol.predicts_ratings and test.rating is not None:
            counts = np.bincount(test.user[~np.isnan(test.rating)], minlength=len(test.users))
            self._rating_counts = counts[test.users.indices(ids.to_numpy())]

    def scores(self, run: FinishedRun, metric: str, subset: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a score for each user of the subset, such that their mean is the subset's metric."""
        if self._is_replay:
            requests = run.result.per_user[[metric]]
            return scores_by_user(requests[requests.index.isin(self._ids[subset])])[metric].to_numpy()
        scores = run.result.per_user[metric].loc[self._ids].to_numpy()[subset]
        if self._rating_counts is None:
            return scores
        return linearised_errors(metric, scores, self._rating_counts[subset])

    def describe_groups(self) -> list[dict[str, int]]:
        """Return each activity group's number of users, and the fewest and most items that one has."""
        return [
            {"fewest": int(counts.min()), "most": int(counts.max()), "users": len(counts)}
            for counts in (self._activity[mask] for mask in self.group_masks)
        ]


def _tests_against_best(
    ranked: list[FinishedRun], protocol: Protocol, users: _ScoredUsers
) -> list[dict[str, Any]]:
    """Return the paired test of each later run against the first, with Holm's correction over them all."""
    best, *others = (users.scores(run, protocol.metric) for run in ranked)
    tests = [paired_test(scores, best, protocol.seed) for scores in others]
    corrected = holm_correction([test.p for test in tests]) if tests else []
    return [
        {
            "difference": test.mean,
            "interval": test.interval,
            "p": p,
            "p_uncorrected": test.p,
            "test": test.test,
        }
        for test, p in zip(tests, corrected, strict=True)
    ]


def _row(run: FinishedRun, protocol: Protocol, users: _ScoredUsers) -> Row:
    """Return the figures of one run that do not depend on the others."""
    config, record = run.config, run.result.record
    training = record.training.model_dump(mode="json")
    all_metrics = record.evaluation["metrics"]
    metrics = {name: value for name, value in all_metrics.items() if metric_k(name) in (None, *protocol.ks)}
    per_user_metrics = [name for name in metrics if name in run.result.per_user]  # so not coverage

    def interval(metric: str, subset: np.ndarray | slice = slice(None)) -> Interval | None:
        bounds = mean_interval(users.scores(run, metric, subset))
        if bounds is None or protocol.predicts_ratings:
            return bounds
        return bounds[0], min(bounds[1], 1.0)  # no ranking metric exceeds 1

    return {
        "label": config.label,
        "model": config.model,
        "preset": config.preset,
        "varied": {name: as_typed(value) for name, value in config.varied.items()},
        "metrics": metrics,
        "intervals": {name: interval(name) for name in per_user_metrics},
        "against_best": None,
        "shortlist": record.evaluation["shortlist"],
        "parameters": record.parameters,
        "train_seconds": record.training.seconds,
        "list_seconds": record.list_seconds,
        "threads": record.threads,
        "reused": run.reused,
        "by_k": {} if protocol.predicts_ratings else all_metrics,
        "by_activity": [
            {
                "metrics": {name: float(users.scores(run, name, mask).mean()) for name in per_user_metrics},
                "interval": interval(protocol.metric, mask),
            }
            for mask in users.group_masks
        ],
        "embeddings": record.projection and record.projection.model_dump(include={"variance", "closeness"}),
        "ablations": {
            member: {"difference": difference, "standard_error": error}
            for member, (difference, error) in record.ablations.items()
        },
        "settings": record.settings,
        "validation": training["validation"],
        "epochs": training["epochs"],
    }


def _live_counts(evaluation: dict[str, Any], metric: str) -> list[str]:
    """Return a note on how the live baselines did, if the evaluation is a replay."""
    if evaluation["protocol"] != "replay":
        return []
    newest, trending = (evaluation["baselines"][name][metric] for name in ("newest", "trending"))
    return [
        f"On the same requests, newest first has {metric} {newest:.4f}, and live trending has {trending:.4f} "
        f"at a half-life of {half_life_words(evaluation['half_life'])}."
    ]


def _cautions(rows: list[Row], protocol: Protocol) -> list[str]:
    """Return a note on each thing that makes the rows less comparable than they look."""
    notes = [
        f"{row['label']} re-ranks a shortlist of {row['shortlist']:,} items, and does not score them all."
        for row in rows
        if row["shortlist"]
    ]
    if protocol.sampled is not None:
        notes.append("Sampled figures run higher than those of full ranking, and can order models otherwise.")
    train, test = protocol.split.train, protocol.split.test
    if protocol.predicts_ratings and test.rating is not None:
        is_unknown = ~np.isin(train.users.indices(test.users.ids)[test.user], train.user)
        if (share := is_unknown[~np.isnan(test.rating)].mean()) >= _NOTABLE_SHARE:
            is_given = protocol.split.source == "given"
            remedy = "leave the others out of the test rows" if is_given else f"use {option('by', 'random')}"
            notes.append(
                f"{share:.0%} of the test ratings are by users with nothing in training, about whom every "
                f"model can only guess. To compare the models on known users, {remedy}."
            )
    elif train.describes_items and len(train.compact(keep_items=False).items) < len(train.items):
        notes.append(
            "Some items have features and no events. Only blend and context-ncf can rank those, so their "
            "catalogue is larger than the other models'."
        )
    if len({row["threads"] for row in rows}) > 1:
        notes.append(
            f"Reused runs had other {option('threads')}, so times are not comparable. "
            f"{option('cache', False)} repeats them."
        )
    return notes


def activity_groups(counts: np.ndarray) -> np.ndarray:
    """Return each user's group, from 0 for the least active, given their numbers of training interactions.

    Each group holds about a quarter of the interactions. Users with equal counts stay together, so there
    may be fewer than four groups.
    """
    distinct_counts, users_per_count = np.unique(counts, return_counts=True)
    cumulative = np.cumsum(distinct_counts * users_per_count)
    quartiles = cumulative[-1] * np.arange(1, _GROUP_COUNT) / _GROUP_COUNT
    nearest = np.abs(cumulative[:, None] - quartiles).argmin(axis=0)
    upper_bounds = np.unique(distinct_counts[nearest])
    return np.searchsorted(upper_bounds, counts)
