"""From finished runs to the result: a row of figures for each, tests against the best, and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.settings import as_typed
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.experiments.comparison.activity_groups import activity_groups
from neuralcf.experiments.comparison.run_result import metric_k
from neuralcf.experiments.comparison.runner import Finished
from neuralcf.evaluation.significance import LEVEL, Interval, error_shares, holm, mean_interval, paired

_OF_THE_PROTOCOL = (
    *("protocol", "negatives", "seen", "users", "targets", "unknown_targets", "skipped_pairs"),
    *("users_without_targets", "unknown_users"),
)
_MOST_NAMED = 5


@dataclass(frozen=True)
class Comparison:
    """docs/comparing.md describes each part."""

    verdict: str
    metric: str
    best: str
    tied: list[str]
    """The others that cannot be told apart from the best."""
    models: list[dict[str, Any]] = field(repr=False)
    """The best first."""
    data: dict[str, Any] = field(repr=False)
    evaluation: dict[str, Any] = field(repr=False)
    groups: list[dict[str, int]] = field(repr=False)
    failed: dict[str, str]
    left_out: dict[str, str] = field(repr=False)
    notes: list[str]
    seed: int
    _contest: Contest = field(repr=False, compare=False)
    _runs: list[Finished] = field(repr=False, compare=False)
    """In the order that they were asked for."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: its metrics, the interval of the main one, its corrected p, and its costs."""
        rows = [
            row["metrics"]
            | dict(zip(("low", "high"), row["intervals"][self.metric] or (np.nan, np.nan), strict=True))
            | {"p": row["against_best"]["p"] if row["against_best"] else np.nan}
            | {name: row[name] for name in ("parameters", "train_seconds", "list_seconds", "shortlist")}
            for row in self.models
        ]
        return pd.DataFrame(rows, pd.Index([row["label"] for row in self.models], name="model"))

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def conclude(
    contest: Contest,
    runs: list[Finished],
    failed: dict[str, str],
    *,
    left_out: dict[str, str] | None = None,
    notes: Sequence[str] = (),
    published: Mapping[str, Any] | None = None,
) -> Comparison:
    users, metric = _Users(contest, runs[0].outcome.per_user.index), contest.metric
    sign = 1 if contest.rates else -1
    ranked = sorted(runs, key=lambda run: sign * run.outcome.record.evaluation["metrics"][metric])
    rows = [_row(run, contest, users) for run in ranked]
    best = users.values(ranked[0], metric)
    gaps = [paired(users.values(run, metric), best, contest.seed) for run in ranked[1:]]
    for row, gap, p in zip(rows[1:], gaps, holm([gap.p for gap in gaps]) if gaps else [], strict=True):
        row["against_best"] = {"difference": gap.mean, "interval": gap.interval, "p": p}
        row["against_best"] |= {"p_uncorrected": gap.p, "test": gap.test}
    if published is not None:
        for row in rows:
            row["published"] = published.get(row["label"])
    tied = [row["label"] for row in rows[1:] if row["against_best"]["p"] >= LEVEL]
    parts, scored = contest.parts, runs[0].outcome.record.evaluation
    return Comparison(
        verdict=_verdict(rows, tied, metric),
        metric=metric,
        best=rows[0]["label"],
        tied=tied,
        models=rows,
        data={"name": parts.name, "train": parts.train.sizes, "test": parts.test.sizes}
        | {"test_source": parts.source, "by": parts.by, "description": parts.description},
        evaluation={name: scored[name] for name in _OF_THE_PROTOCOL},
        groups=users.bounds(),
        failed=failed,
        left_out=left_out or {},
        notes=[*notes, *_cautions(rows, contest)],
        seed=contest.seed,
        _contest=contest,
        _runs=runs,
    )


class _Users:
    """The scored users, in one order for all the runs."""

    def __init__(self, contest: Contest, ids: pd.Index) -> None:
        train, test = contest.parts.train, contest.parts.test
        self.ids, self.activity = ids, contest.activity[train.users.indices(ids.to_numpy())]
        numbers = activity_groups(self.activity)
        self.groups = [numbers == number for number in np.unique(numbers)]
        self.ratings = None
        if contest.rates and test.rating is not None:
            counts = np.bincount(test.user[~np.isnan(test.rating)], minlength=len(test.users))
            self.ratings = counts[test.users.indices(ids.to_numpy())]

    def values(self, run: Finished, metric: str, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """One for each user. Their mean is the metric."""
        values = run.outcome.per_user[metric].loc[self.ids].to_numpy()[among]
        return values if self.ratings is None else error_shares(metric, values, self.ratings[among])

    def bounds(self) -> list[dict[str, int]]:
        return [
            {"fewest": int(counts.min()), "most": int(counts.max()), "users": len(counts)}
            for counts in (self.activity[group] for group in self.groups)
        ]


def _row(run: Finished, contest: Contest, users: _Users) -> dict[str, Any]:
    candidate, record = run.candidate, run.outcome.record
    every, training = record.evaluation["metrics"], record.training.model_dump(mode="json")
    metrics = {name: value for name, value in every.items() if metric_k(name) in (None, *contest.ks)}
    per_user = [name for name in metrics if name in run.outcome.per_user]

    def interval(name: str, among: np.ndarray | slice = slice(None)) -> Interval | None:
        found = mean_interval(users.values(run, name, among))
        return found if found is None or contest.rates else (found[0], min(found[1], 1.0))

    return {
        "label": candidate.label,
        "model": candidate.model,
        "preset": candidate.preset,
        "varied": {name: as_typed(value) for name, value in candidate.varied.items()},
        "metrics": metrics,
        "intervals": {name: interval(name) for name in per_user},
        "against_best": None,
        "shortlist": record.evaluation["shortlist"],
        "parameters": record.parameters,
        "train_seconds": record.training.seconds,
        "list_seconds": record.list_seconds,
        "threads": record.threads,
        "reused": run.reused,
        "by_k": {} if contest.rates else every,
        "by_activity": [
            {
                "metrics": {name: float(users.values(run, name, group).mean()) for name in per_user},
                "interval": interval(contest.metric, group),
            }
            for group in users.groups
        ],
        "embeddings": record.projection and record.projection.model_dump(include={"variance", "closeness"}),
        "settings": record.settings,
        "validation": training["validation"],
        "epochs": training["epochs"],
    }


def _verdict(rows: list[dict[str, Any]], tied: list[str], metric: str) -> str:
    best, score = rows[0]["label"], f"{rows[0]['metrics'][metric]:.4f}"
    if len(rows) == 1:
        return f"Only {best} was scored ({metric} {score}), so there is nothing to compare it with."
    if not tied:
        second = f"the next is {rows[1]['label']}, with {rows[1]['metrics'][metric]:.4f}"
        return f"{best} wins on {metric}, with {score}, and is clearly ahead: {second}."
    names = [best, *tied]
    if len(names) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    together = f"{', '.join(names[:-1])} and {names[-1]}"
    return f"{together} cannot be told apart on {metric}; the best figure is {score}."


def _cautions(rows: list[dict[str, Any]], contest: Contest) -> list[str]:
    notes = [
        f"{row['label']} re-ranks a shortlist of {row['shortlist']:,} items, and does not score them all."
        for row in rows
        if row["shortlist"]
    ]
    if contest.sampled is not None:
        notes.append("Sampled figures run higher than those of full ranking, and can order models otherwise.")
    train = contest.parts.train
    if train.item_features is not None and len(train.compact(keep_items=False).items) < len(train.items):
        notes.append(
            "Some items have features and no events. Only context-ncf can rank those, so its catalogue, "
            "and any negatives drawn from it, differ from the other models'."
        )
    if len({row["threads"] for row in rows}) > 1:
        notes.append("Reused runs had other --threads, so times are not comparable. --no-cache repeats them.")
    return notes
