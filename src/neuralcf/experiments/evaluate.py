"""How good a model's lists are on rows it has not seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.run import generator, whole_number
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.ratings import Rated, check_ratings, error_metrics
from neuralcf.evaluation.sampled import Cases
from neuralcf.evaluation.targets import Judgement, Targets
from neuralcf.io.negatives import read_negatives
from neuralcf.io.read import read_like
from neuralcf.ranking.lists import ItemFilter, ScoreFunction, seen_mode
from neuralcf.recommender.recommender import Recommender


@dataclass(frozen=True)
class Evaluation:
    model: str
    protocol: str
    """`full` ranking, `sampled`, or `ratings`."""
    negatives: int | None
    """Under the sampled protocol, the most negatives that a target was ranked against."""
    shortlist: int | None
    """If the model re-ranked only so many items for each list."""
    seen: str
    users: int
    """Users that the model knows and who have a target. `metrics` are means over them."""
    targets: int
    unknown_targets: int
    """Targets that are not in the model's catalogue. Each counts as a miss."""
    skipped_pairs: int
    """Liked test pairs that `seen` rules out as targets: by default, those already in training."""
    users_without_targets: int
    metrics: dict[str, float]
    standard_errors: dict[str, float]
    baselines: dict[str, dict[str, float]]
    unknown_users: int
    unknown_user_metrics: dict[str, float]
    """How the fallback did for the users that the model does not know."""
    per_user: pd.DataFrame = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything but `per_user`, as plain values."""
        return {name: value for name, value in vars(self).items() if name != "per_user"}


def protocol_of(result: Mapping[str, Any]) -> str:
    """How an evaluation, given as plain values, was made, and on how much."""
    how, noun = ("Ratings", "rating") if result["protocol"] == "ratings" else ("Full ranking", "target")
    if result["protocol"] == "sampled":
        how = f"Sampled ranking (up to {counted(result['negatives'], 'negative')} per target)"
    elif result.get("shortlist"):
        how += f" (the model re-ranks a shortlist of {result['shortlist']:,})"
    return f"{how}: {counted(result['users'], 'user')}, {counted(result['targets'], noun)}."


def list_lengths(k: int | Iterable[int]) -> tuple[int, ...]:
    lengths = k if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    return tuple(dict.fromkeys(whole_number("k", one, 1) for one in lengths)) or (10,)


def evaluate(
    model: Recommender[Any],
    test: Any,
    k: int | Iterable[int] = 10,
    *,
    seen: str = "exclude",
    sampled: int | str | Path | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    **reading: Any,
) -> Evaluation:
    """Score a model on `test` (whatever `neuralcf.read` takes), at one k or several.

    Every item is ranked, unless `sampled` gives a number of negatives to draw or a file of them. A model of
    ratings is scored by its errors instead.
    """
    ks = sorted(list_lengths(k))
    train, seen = model.data, seen_mode(seen)
    if sampled is not None and seen == "only":
        raise NeuralCFError("Sampled negatives are unseen items, so --sampled cannot go with --seen only.")
    fixed = read_negatives(sampled) if isinstance(sampled, str | Path) else None
    count = None if sampled is None or fixed is not None else whole_number("sampled", sampled, 1)
    rng = generator(seed)
    check_device(device)
    test = read_like(test, train.schema, threads=threads, **reading)
    if model._rates:
        if sampled is not None or seen != "exclude":
            raise NeuralCFError(
                "A model of ratings is scored on every test rating. Leave out --sampled and --seen."
            )
        return _of_ratings(model, test, threads)
    everyone = Targets.of(train, test, seen)
    knows = model._knows(everyone.query)
    known, unknown = everyone[np.flatnonzero(knows)], everyone[np.flatnonzero(~knows)]
    if not len(known):
        raise NeuralCFError(_nothing_to_score(len(unknown), seen))

    def cases_for(targets: Targets) -> Cases | None:
        if fixed is not None:
            return Cases.given(targets, train, fixed)
        return None if count is None else Cases.drawn(targets, train, count, rng)

    def judge(score: ScoreFunction, targets: Targets, cases: Cases | None) -> Judgement:
        if cases is not None:
            return cases.judge(score, ks, threads)
        return targets.judge(score, ItemFilter(train.seen, seen), ks, threads)

    cases = cases_for(known)
    with model._ranking_on(device if cases is None else "cpu", len(known)):
        result = judge(model._scorer, known, cases)
    per_user = pd.DataFrame(result.per_user, index=pd.Index(known.ids[known.firsts], name="user"))
    return Evaluation(
        model=model.name,
        protocol="full" if cases is None else "sampled",
        negatives=None if cases is None else int((cases.items[:, 1:] >= 0).sum(axis=1).max(initial=0)),
        shortlist=max(model._shortlist, *ks) if model._shortlist and cases is None else None,
        seen=seen,
        users=known.users,
        targets=int(known.counts.sum()),
        unknown_targets=int(known.counts.sum()) - known.items.nnz,
        skipped_pairs=int(Targets.of(train, test, "include").counts.sum() - everyone.counts.sum()),
        users_without_targets=int(np.count_nonzero(np.bincount(test.user))) - everyone.users,
        metrics=result.means,
        standard_errors={str(name): float(error) for name, error in per_user.sem().dropna().items()},
        baselines={name: judge(score, known, cases).means for name, score in model._baselines.items()},
        unknown_users=unknown.users,
        unknown_user_metrics=judge(model._scores, unknown, cases_for(unknown)).means if len(unknown) else {},
        per_user=per_user,
    )


def _of_ratings(model: Recommender[Any], test: Interactions, threads: int | None) -> Evaluation:
    """Every test rating counts, those of unknown users and items too."""
    check_ratings(test)
    rated = Rated.of(model.data, test)
    errors, strangers = rated.errors(model._scores, model._biases, threads), ~model._knows(rated.query)
    ids = pd.Index(test.users.ids[test.user[~np.isnan(np.asarray(test.rating))]], name="user")
    rows, metrics = pd.DataFrame({"rmse": errors**2, "mae": np.abs(errors)}, index=ids), error_metrics(errors)
    spread = rows.sem().dropna() / pd.Series({"rmse": 2 * metrics["rmse"] or 1, "mae": 1})
    per_user = rows.groupby("user").mean() ** pd.Series({"rmse": 0.5, "mae": 1})
    return Evaluation(
        model=model.name,
        protocol="ratings",
        negatives=None,
        shortlist=None,
        seen="include",
        users=len(per_user),
        targets=len(rated),
        unknown_targets=int((rated.items < 0).sum()),
        skipped_pairs=0,
        users_without_targets=int(np.count_nonzero(np.bincount(test.user))) - len(per_user),
        metrics=metrics,
        standard_errors={str(name): float(error) for name, error in spread.dropna().items()},
        baselines={
            n: error_metrics(rated.errors(s, model._biases, threads)) for n, s in model._baselines.items()
        },
        unknown_users=ids[strangers].nunique(),
        unknown_user_metrics=error_metrics(errors[strangers]) if strangers.any() else {},
        per_user=per_user,
    )


def _nothing_to_score(unknown_users: int, seen: str) -> str:
    if unknown_users:
        return (
            "Nothing to score: the model knows none of the users with a target. Check --user-col. "
            "If they all came after a split by time, split with --by last instead."
        )
    if seen == "only":
        return "Nothing to score: no test row repeats a pair from training. Leave out --seen only."
    return (
        "Nothing to score: every test row is already in the model, or is not a like. "
        "Train on one part of 'neuralcf split' and evaluate on the other."
    )
