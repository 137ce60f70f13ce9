"""Measure a model's accuracy on test rows that it was not trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuralcf.core import html
from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, counted, some, unknown_name
from neuralcf.core.run import generator, whole_number
from neuralcf.core.spelling import either, option
from neuralcf.data.catalog import Catalog
from neuralcf.data.features.profiles import item_profiles
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.schema import Schema
from neuralcf.evaluation.learned import without_learned_rows
from neuralcf.evaluation.metrics import intra_list_diversity, novelty
from neuralcf.evaluation.ratings import HeldOutRatings, check_ratings, error_metrics
from neuralcf.evaluation.sampled import SampledCases
from neuralcf.evaluation.sessions import basket_targets, next_event_targets
from neuralcf.evaluation.targets import ListMetrics, Targets
from neuralcf.experiments.against import differences, without_unshared_targets
from neuralcf.experiments.replay import MOST_REQUESTS, Requests, check_replay, scores_by_user, serve
from neuralcf.io.checks import check_later_log
from neuralcf.io.lists import GivenLists, holds_table, read_lists, read_negatives
from neuralcf.io.read import read_for_model, read_log
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.item_filter import ItemFilter, seen_mode
from neuralcf.ranking.protocols import FollowsEvents
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.later_rows import read_test_rows
from neuralcf.recommender.load import load
from neuralcf.recommender.recommender import Recommender

ASKED = {"user": "user", "basket": "basket", "next": "event"}
"""The kinds of prediction that can be evaluated, each with the noun for one request."""
_ANY_LOG = Schema(session_col="session", event_col="event", rating_col="rating")
"""The reading options for a test of ready-made lists. These columns are found by name, if they exist."""
_GIVEN_OF_BASKET = 2
_VARIETY_LISTS = 20_000


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`: a model's metrics on a test log, and how they were measured."""

    model: str
    """The model's name."""
    protocol: str
    """One of `full`, `sampled`, `replay`, `ratings`, or `lists` for the lists of another system."""
    negatives: int | None
    """Under the sampled protocol, the most negatives that a target was ranked against."""
    shortlist: int | None
    """The size of the shortlist, if the model re-ranked one for each list."""
    seen: str
    """What was done with the items that a user already had."""
    users: int
    """The number of known users with a target, or of requests in a replay. `metrics` are means over them."""
    targets: int
    """How many targets those users have."""
    unknown_targets: int
    """The number of targets that are not in the model's catalogue. Each counts as a miss."""
    skipped_pairs: int
    """The number of liked test pairs that `seen` rules out as targets: by default, those seen in training."""
    users_without_targets: int
    """How many test users were left with no target."""
    metrics: dict[str, float]
    """The mean of each metric, by a key such as `ndcg@10`."""
    standard_errors: dict[str, float]
    """The standard error of each mean."""
    baselines: dict[str, dict[str, float]]
    """Each baseline's metrics, on the same users and targets."""
    unknown_users: int
    """How many users with targets the model does not know."""
    unknown_user_metrics: dict[str, float]
    """The metrics of the fallback, for the users whom the model does not know."""
    per_user: pd.DataFrame = field(repr=False, compare=False)
    """Each user's value of each metric. A replay has a row for each request."""
    ask: str = "user"
    """The kind of prediction. For `basket` and `next`, each request counts as one of `users`."""
    variety: dict[str, dict[str, float]] = field(default_factory=dict)
    """For the model and each baseline, how varied and how novel the lists are, under full ranking."""
    against: dict[str, Any] | None = None
    """The other model's name, id and metrics, and the paired `differences` of each metric from it."""
    learned_rows: int = 0
    """The number of test rows that were left out because either model was trained on them."""
    unasked_requests: int = 0
    """In a replay, the number of requests with a target that were left out of the sample."""
    half_life: float | None = None
    """The half-life of the baseline `trending`, in days."""

    def to_dict(self) -> dict[str, Any]:
        """Return everything but `per_user`, as plain values."""
        return {name: value for name, value in vars(self).items() if name != "per_user"}

    def _repr_html_(self) -> str:
        others = dict(self.baselines)
        if self.against:
            others[f"against: {self.against['model']}"] = self.against["metrics"]
        rows = [
            (name, value, self.standard_errors.get(name), *(other.get(name) for other in others.values()))
            for name, value in self.metrics.items()
        ]
        header = ["metric", self.model, "standard error", *others]
        return html.paragraph(protocol_of(self.to_dict())) + html.table(header, rows)


def protocol_of(result: Mapping[str, Any]) -> str:
    """Return a sentence with an evaluation's protocol and its numbers of users and targets."""
    how, noun = ("Ratings", "rating") if result["protocol"] == "ratings" else ("Full ranking", "target")
    if result["protocol"] == "replay":
        total = result["users"] + result["unasked_requests"]
        sample = f" (a sample of {total:,})" if result["unasked_requests"] else ""
        return (
            f"Live replay: {counted(result['users'], 'request')}{sample}, {counted(result['targets'], noun)}."
        )
    if result["protocol"] == "sampled":
        how = f"Sampled ranking (up to {counted(result['negatives'], 'negative')} per target)"
    elif result.get("shortlist"):
        how += f" (the model re-ranks a shortlist of {result['shortlist']:,})"
    elif result["protocol"] == "lists":
        how = "Given lists"
    asked = counted(result["users"], ASKED[result.get("ask", "user")])
    return f"{how}: {asked}, {counted(result['targets'], noun)}."


def half_life_words(days: float) -> str:
    """Return a half-life in minutes, hours or days, such as `4 hours`."""
    if days >= 3:
        return counted(round(days), "day")
    return counted(round(24 * days), "hour") if 24 * days > 0.99 else counted(round(1440 * days), "minute")


def list_lengths(k: int | Iterable[int]) -> tuple[int, ...]:
    """Return one k or several as distinct whole numbers, in the order given."""
    lengths = k if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    return tuple(dict.fromkeys(whole_number("k", one, 1) for one in lengths)) or (10,)


def evaluate(
    model: Any,
    test: Any,
    k: int | Iterable[int] = 10,
    *,
    against: Any = None,
    ask: str = "user",
    seen: str = "exclude",
    sampled: int | str | Path | None = None,
    replay: bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    **reading: Any,
) -> Evaluation:
    """Measure a model's accuracy on test rows, beside simple baselines.

    A ranking model is scored by NDCG, recall and other metrics of its top k items. A model that predicts
    ratings is scored by RMSE and MAE. Test rows that the model was trained on are left out.

    Args:
        model: A trained model, or the path of its file. It may also be a table or a file of lists from
            another system, with the columns user, item and rank.
        test: The test rows: anything that `neuralcf.read` takes, or its result. They are read with the column
            names, `where` and minimum counts that the model was trained with.
        k: The list length for the metrics, as in NDCG@10, or several lengths.
        against: Another model, or its file. It is scored on the same users, and the difference is tested.
        ask: What is predicted: a user's later items ("user"), the rest of a session from two of its items
            ("basket"), or each event of a session from the earlier ones ("next").
        seen: Whether the items in a user's training history are left out of the ranking ("exclude"), ranked
            with the rest ("include"), or ranked alone ("only").
        sampled: The number of random items to rank each test item against, or a file of such negatives. By
            default, the whole catalogue is ranked.
        replay: Whether to score the model and the baselines as live servers. The test rows are taken in time
            order: a list is made before each event, and the event is then recorded, as by `neuralcf.Live`.
        seed: The random seed for sampling negatives or requests.
        threads: The maximum number of threads. By default, one for each CPU.
        device: Where to rank: "cpu", "cuda", "cuda:N" or "auto".
        **reading: Any option of `neuralcf.read`, such as `user_col`.

    Returns:
        An `Evaluation`. Its `metrics` and `standard_errors` are dicts with keys such as "ndcg@10",
        `baselines` has each baseline's metrics, and `per_user` is a table of each user's values.

    Example:
        >>> train, test = neuralcf.split(neuralcf.read("purchases.csv"))
        >>> neuralcf.evaluate(neuralcf.train(train), test, k=[10, 20]).metrics["ndcg@10"]
    """
    ks = sorted(list_lengths(k))
    seen, ask = seen_mode(seen), str(ask).strip().lower()
    if ask not in ASKED:
        raise unknown_name(f"choice for {option('ask')}", ask, ASKED)
    if isinstance(model, str | Path) and not holds_table(model):
        model = load(model)
    if not isinstance(model, Recommender):
        if (ask, seen, sampled, against) != ("user", "exclude", None, None) or replay:
            raise NeuralCFError(
                f"Given lists are scored as they are. Leave out {option('ask')}, "
                f"{option('seen')}, {option('sampled')}, {option('replay')} and {option('against')}."
            )
        lists = read_lists(model, threads)
        if isinstance(test, Interactions):  # With no model, the log keeps its own rule for likes.
            return _evaluate_lists(lists, read_log(test, threads=threads, **reading), ks)
        return _evaluate_lists(lists, read_for_model(test, _ANY_LOG, threads=threads, **reading), ks)
    models = [model]
    if against is not None:
        models.append(against if isinstance(against, Recommender) else load(against))
    check_device(device)
    logs, predicts_ratings = [one.fitted.data for one in models], model.fitted.biases is not None
    given = read_test_rows(model.fitted, test, threads, reading)
    for train in logs:
        check_later_log(given, train)
    scores_repeats = seen != "exclude" or ask == "basket"
    test = without_learned_rows(given, logs, predicts_ratings=predicts_ratings, scores_repeats=scores_repeats)
    for one in models if replay else ():
        check_replay(one.fitted.data, test, one.fitted.biases is not None, sampled, ask)
    if against is not None and not scores_repeats and not predicts_ratings:
        test = without_unshared_targets(test, *logs)
    if replay:
        own, *others = evaluate_by_replay([one.fitted for one in models], test, ks, seen, seed)
    else:
        own, *others = (
            evaluate_held_out(
                one, test, ks, ask=ask, seen=seen, sampled=sampled, seed=seed, threads=threads, device=device
            )
            for one in models
        )
    own = replace(own, learned_rows=len(given) - len(test))
    if not others:
        return own
    about = {"model": others[0].model, "model_id": models[1].fitted.model_id, "metrics": others[0].metrics}
    first, second = (scores_by_user(one.per_user) if replay else one.per_user for one in (own, others[0]))
    return replace(own, against=about | differences(first, second, seed))


def _check_protocol(fitted: FittedModel, ask: str, seen: str, sampled: int | str | Path | None) -> None:
    """Refuse options that do not go together, or do not suit the model."""
    if ask != "user" and (sampled is not None or fitted.biases is not None):
        raise NeuralCFError(f"{option('ask', ask)} needs a model that ranks, and no {option('sampled')}.")
    if ask == "basket" and seen != "exclude":
        raise NeuralCFError(
            f"A basket is scored without a user's history, so {option('seen')} would have no effect."
        )
    if sampled is not None and seen == "only":
        raise NeuralCFError(
            f"Sampled negatives are unseen items, so "
            f"{option('sampled')} cannot go with {option('seen', 'only')}."
        )
    if fitted.biases is not None and (sampled is not None or seen != "exclude"):
        raise NeuralCFError(
            "A model of ratings is scored on every test rating. "
            f"Leave out {option('sampled')} and {option('seen')}."
        )


def evaluate_held_out(
    model: Recommender[Any],
    test: Interactions,
    ks: list[int],
    *,
    ask: str = "user",
    seen: str,
    sampled: int | str | Path | None,
    seed: int,
    threads: int | None,
    device: str,
) -> Evaluation:
    """Evaluate a model on test rows that are known to be held out, without checking that they are."""
    fitted, train = model.fitted, model.fitted.data
    _check_protocol(fitted, ask, seen, sampled)
    fixed = read_negatives(sampled) if isinstance(sampled, str | Path) else None
    count = None if sampled is None or fixed is not None else whole_number("sampled", sampled, 1)
    rng = generator(seed)
    if fitted.biases is not None:
        return _evaluate_ratings(fitted, fitted.biases, test, threads)
    if ask == "basket":
        everyone = with_repeats = basket_targets(train, test, [_GIVEN_OF_BASKET], rng)
    elif ask == "next":
        everyone, with_repeats = (next_event_targets(train, test, mode) for mode in (seen, "include"))
    else:
        test = test if train.schema.sessions_are_users else test.take(~test.is_guest[test.user])
        everyone, with_repeats = (Targets.of(train, test, mode) for mode in (seen, "include"))
    # Within a session every request counts, as what a model cannot read is its own shortfall.
    knows = fitted.scores.knows(everyone.query) | (ask != "user")
    known, unknown = everyone[np.flatnonzero(knows)], everyone[np.flatnonzero(~knows)]
    if not len(known):
        raise NeuralCFError(_nothing_to_score(len(unknown), seen, ask, train.schema.sessions_are_users))

    def cases_for(targets: Targets) -> SampledCases | None:
        if fixed is not None:
            return SampledCases.given(targets, train, fixed)
        return None if count is None else SampledCases.drawn(targets, train, count, rng)

    def measure(score: ScoreFunction, targets: Targets, cases: SampledCases | None) -> ListMetrics:
        if cases is not None:
            return cases.evaluate(score, ks, threads)
        return targets.evaluate(score, ItemFilter.of(train, seen), ks, threads)

    cases = cases_for(known)
    result = measure(
        fitted.for_lists(device if cases is None and ask == "user" else "cpu", len(known)), known, cases
    )
    baselines = {name: measure(score, known, cases) for name, score in fitted.baselines.items()}
    per_user = pd.DataFrame(result.per_user, index=pd.Index(known.ids[known.firsts], name=ASKED[ask]))
    return Evaluation(
        model=model.name,
        protocol="full" if cases is None else "sampled",
        negatives=None if cases is None else int((cases.items[:, 1:] >= 0).sum(axis=1).max(initial=0)),
        shortlist=max(fitted.shortlist, *ks) if fitted.shortlist and cases is None else None,
        seen=seen,
        users=known.users,
        targets=int(known.counts.sum()),
        unknown_targets=int(known.counts.sum()) - known.items.nnz,
        skipped_pairs=int(with_repeats.counts.sum() - everyone.counts.sum()),
        users_without_targets=int(np.count_nonzero(np.bincount(test.user))) - everyone.users
        if ask == "user"
        else 0,
        metrics=result.means,
        standard_errors={str(name): float(error) for name, error in per_user.sem().dropna().items()},
        baselines={name: baseline.means for name, baseline in baselines.items()},
        unknown_users=unknown.users,
        unknown_user_metrics=measure(fitted.scores, unknown, cases_for(unknown)).means
        if len(unknown)
        else {},
        per_user=per_user,
        ask=ask,
        half_life=fitted.report.half_life,
        variety={
            name: _variety(one.lists, train, ks)
            for name, one in (baselines | {model.name: result}).items()
            if one.lists is not None
        },
    )


def evaluate_by_replay(
    models: list[FittedModel],
    test: Interactions,
    ks: list[int],
    seen: str,
    seed: int,
    with_baselines: bool = True,
) -> list[Evaluation]:
    """Evaluate live models on the same requests of rows that pass `check_replay`.

    Only the first is given baselines.
    """
    each = Requests.of([one.data for one in models], test, seen, seed, MOST_REQUESTS)
    if not len(each[0].asked):
        wanted = {
            "exclude": " that is new to its user",
            "include": "",
            "only": " that its user has had before",
        }
        raise NeuralCFError(f"Nothing to score: no test row after the training rows is a like{wanted[seen]}.")
    return [
        _evaluate_requests(one, requests, ks, seed, with_baselines and one is models[0])
        for one, requests in zip(models, each, strict=True)
    ]


def _evaluate_requests(
    fitted: FittedModel, requests: Requests, ks: list[int], seed: int, with_baselines: bool
) -> Evaluation:
    served, every, targets = (
        serve(fitted, requests, ks, seed, with_baselines),
        requests.every,
        requests.targets,
    )
    per_request = pd.DataFrame(served.model.per_user, index=pd.Index(every.ids[requests.asked], name="user"))
    strangers = per_request[~fitted.scores.knows(Query(targets.query.users))]
    return Evaluation(
        model=fitted.name,
        protocol="replay",
        negatives=None,
        shortlist=None if isinstance(fitted.scorer, FollowsEvents) else fitted.shortlist,
        seen=requests.seen,
        users=len(targets),
        targets=int(targets.counts.sum()),
        unknown_targets=served.unlisted,
        skipped_pairs=int(requests.replay.targets(seen="include").counts.sum() - every.counts.sum()),
        users_without_targets=len(set(every.ids) - set(every.ids[every.counts > 0])),
        metrics=served.model.means,
        standard_errors={
            str(name): float(error) for name, error in scores_by_user(per_request).sem().dropna().items()
        },
        baselines={name: baseline.means for name, baseline in served.baselines.items()},
        unknown_users=len(strangers),
        unknown_user_metrics={str(name): float(mean) for name, mean in strangers.mean().dropna().items()},
        per_user=per_request,
        variety={
            name: _variety(one.lists, requests.replay.data, ks)
            for name, one in {**served.baselines, fitted.name: served.model}.items()
            if one.lists is not None
        },
        unasked_requests=int(np.count_nonzero(every.counts)) - len(targets),
        half_life=served.half_life,
    )


def _variety(lists: np.ndarray, data: Interactions, ks: list[int]) -> dict[str, float]:
    """Return the lists' intra-list diversity and novelty, as measured on a log."""
    lists, users = lists[:: len(lists) // _VARIETY_LISTS + 1], int(np.count_nonzero(data.activity))
    variety = {f"diversity@{k}": intra_list_diversity(lists, item_profiles(data), k) for k in ks}
    return variety | {f"novelty@{k}": novelty(lists, data.popularity, users, k) for k in ks}


def _evaluate_lists(given: GivenLists, test: Interactions, ks: list[int]) -> Evaluation:
    """Score lists that were made elsewhere. A test user with no list counts as a miss."""
    test = test.take(~test.is_guest[test.user])
    test = replace(test, catalog=test.catalog.extended(Catalog(given.items)), context=None, clock=None)
    everyone = Targets.of(test, test, "include")
    rows = given.users.indices(everyone.ids)
    if not (listed := everyone[np.flatnonzero(rows >= 0)].users):
        raise NeuralCFError(
            f"Nothing to score: the lists are for {some(given.users.ids)}, "
            f"and the test rows are of {some(everyone.ids)}."
        )
    lists = np.append(test.items.indices(given.items.ids), -1)[given.top(rows, max(ks))]
    lists[rows < 0] = -1
    result = everyone.score_lists(lists, ks)
    per_user = pd.DataFrame(result.per_user, index=pd.Index(everyone.ids, name="user"))
    return Evaluation(
        model="lists",
        protocol="lists",
        negatives=None,
        shortlist=None,
        seen="include",
        users=everyone.users,
        targets=int(everyone.counts.sum()),
        unknown_targets=0,
        skipped_pairs=0,
        users_without_targets=len(given.users) - listed,
        metrics=result.means,
        standard_errors={str(name): float(error) for name, error in per_user.sem().dropna().items()},
        baselines={},
        unknown_users=everyone.users - listed,
        unknown_user_metrics={},
        per_user=per_user,
        variety={"lists": _variety(lists[rows >= 0], test, ks)},
    )


def _evaluate_ratings(
    model: FittedModel, biases: BiasScorer, test: Interactions, threads: int | None
) -> Evaluation:
    """Score every test rating, including those of unknown users and items."""
    check_ratings(test)
    rated = HeldOutRatings.of(model.data, test)
    errors, cold = rated.errors(model.scores, biases, threads), ~model.scores.knows(rated.query)
    ids = pd.Index(test.users.ids[test.user[~np.isnan(np.asarray(test.rating))]], name="user")
    rows, metrics = pd.DataFrame({"rmse": errors**2, "mae": np.abs(errors)}, index=ids), error_metrics(errors)
    standard_errors = rows.sem().dropna() / pd.Series({"rmse": 2 * metrics["rmse"] or 1, "mae": 1})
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
        standard_errors={str(name): float(error) for name, error in standard_errors.dropna().items()},
        baselines={n: error_metrics(rated.errors(s, biases, threads)) for n, s in model.baselines.items()},
        unknown_users=ids[cold].nunique(),
        unknown_user_metrics=error_metrics(errors[cold]) if cold.any() else {},
        per_user=per_user,
    )


def _nothing_to_score(unknown_users: int, seen: str, ask: str, sessions_are_users: bool) -> str:
    if ask != "user":
        wanted = (
            "two items that the model knows"
            if ask == "basket"
            else f"a later event that {option('seen')} allows"
        )
        return f"Nothing to score: no test session has {wanted}. Check {option('session_col')}."
    if unknown_users and sessions_are_users:
        return (
            "Nothing to score: the model has learned none of these sessions. "
            f"Give {option('ask', 'next')} or {option('ask', 'basket')}."
        )
    if unknown_users:
        return (
            "Nothing to score: the model knows none of the users with a target. "
            f"Check {option('user_col')}. If they all came after a split by time, "
            f"split with {option('by', 'last')} instead."
        )
    if seen == "only":
        return (
            f"Nothing to score: no test row repeats a pair from training. Leave out {option('seen', 'only')}."
        )
    split = either("neuralcf.split", "'neuralcf split'")
    return (
        "Nothing to score: every test row is already in the model, or is not a like. "
        f"Train on one part of {split} and evaluate on the other."
    )
