"""The gate: whether a new model may take the place of the one in service.

The new rows are the rows after the last event of the model in service or, in a log with no dates, the pairs
that this model lacks. The new model fails if any of these checks does:

- `users`, `items`: under 80% of the old model's users, or items, still have events. Forgotten users are not
  counted.
- `item table`: under 80% of the items that had features still have them.
- `span`: over 0.5% of the old model's rows come after the new log's end, or over 20% come before its start.
- `agreement`: in the period that both logs cover, under 90% of the old model's rows have their user and item
  in the new log.
- `new rows' users`, `new rows' items`: the old model knows under a quarter of the usual share of the users,
  or items, in the new rows.
- `pairing`: the old model normally scores a user's real item above an item taken from another user's row. In
  the new rows it does not, so users and items seem to have been shuffled.
- `accuracy`: on the new rows, the new model is worse by over 10% and by 2.5 standard errors, in NDCG@10 or
  in squared error.

The checks of new rows and of pairing fail only on a difference that chance cannot explain, so a night with
few rows skips them. They also cover an update's rows that repeat the times of old rows with other ids.

For `accuracy`, the new model is fitted once more without the new rows, so that neither model has seen them.
The check is skipped if under 30 users can be scored. It is also skipped for an update that brings only new
rows, since leaving those out would compare the old model with itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuralcf.core.errors import NeuralCFError, counted
from neuralcf.core.report import FEWEST_USERS_TO_COMPARE, Forgotten
from neuralcf.core.run import Run, generator
from neuralcf.data.entries import contains
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import select_items, without_items
from neuralcf.evaluation.ratings import HeldOutRatings
from neuralcf.evaluation.targets import Targets, query_of
from neuralcf.models.fallback import WithFallback
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.forgetting import forgotten_rows, own_items

_LEAST_KEPT, _LEAST_AGREEMENT, _MOST_CUT_OFF = 0.8, 0.9, 0.005
_FEWEST_IDS, _FEWEST_ROWS, _LEAST_OF_USUAL = 10, 200, 0.25
_MOST_ROWS, _MOST_USERS, _ROWS_PER_USER = 4000, 5000, 20
_MOST_LOSS, _STANDARD_ERRORS, _CLEAR_DROP = 0.1, 2.5, 4
_BY_CHANCE = 1e-4
"""The highest probability with which a sound export may fail the check of its ids by chance."""


@dataclass(frozen=True)
class Check:
    """The result of one of the gate's checks."""

    name: str
    passed: bool | None
    """None if the check was skipped, because there was too little data to decide."""
    finding: str


@dataclass(frozen=True)
class Verdict:
    """The results of all the gate's checks."""

    checks: tuple[Check, ...]

    @property
    def failures(self) -> list[str]:
        return [check.finding for check in self.checks if check.passed is False]

    def to_dict(self) -> dict[str, Any]:
        return {"passed": not self.failures, "checks": [asdict(check) for check in self.checks]}


class Rejected(NeuralCFError):
    """The error for a new model that failed the gate, and so should not replace the one in service.

    Attributes:
        model: The rejected model. Save it if you intended the change.
        verdict: The results of the checks. `verdict.failures` has a sentence for each check that failed.

    Example:
        >>> try:
        ...     neuralcf.train("purchases.csv", gate="shop.ncf").save("shop.ncf")
        ... except neuralcf.Rejected as rejected:
        ...     print(rejected.verdict.failures)
    """

    def __init__(self, model: Any, verdict: Verdict) -> None:
        super().__init__(f"The new model failed the gate. {' '.join(verdict.failures)}")
        self.model, self.verdict = model, verdict

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.verdict)


def judge(
    live: FittedModel,
    data: Interactions,
    fit_to: Callable[[Interactions], FittedModel | None] | None,
    forgotten: Forgotten | None = None,
    added: int = 0,
    removed_items: Sequence[str] = (),
) -> Verdict:
    """Check a candidate's log against the live model's, then their accuracy on rows new to both.

    `fit_to` trains the candidate on some of its rows. It returns None if the result would equal the live
    model. Without `fit_to`, accuracy is not checked. The users in `forgotten` and the items in
    `removed_items` were removed on purpose, so they do not count as missing. The last `added` rows of `data`
    are those that an update brought.
    """
    old = without_items(live.data, removed_items)
    if (is_gone := forgotten_rows(forgotten, old)).any():
        old = select_items(old.take(~is_gone), ~own_items(old, is_gone, keeps_listed=False))
    checks = [
        _kept("users", old, data),
        _kept("items", old, data),
        _item_table(old, data),
        *_spans(old, data),
    ]
    is_later = _later_rows(old, data)
    new = data.take(is_later | _altered_rows(old, data, added))
    checks += [_familiar(side, old, new) for side in ("user", "item")]
    checks.append(_paired_as_usual(live, new))
    if fit_to is not None and all(check is None or check.passed is not False for check in checks):
        checks.append(_accuracy(live, data.take(is_later), lambda: fit_to(data.take(~is_later))))
    return Verdict(tuple(filter(None, checks)))


def _kept(side: str, old: Interactions, new: Interactions) -> Check:
    """Check that most of the live model's users, or items, still have events."""
    before, after = (
        getattr(log, side).ids[np.unique(log.user[~log.is_guest[log.user]] if side == "users" else log.item)]
        for log in (old, new)
    )
    share = pd.Index(before).isin(after).mean() if len(before) else 1.0
    return Check(
        side,
        bool(share >= _LEAST_KEPT),
        f"The new log has {share:.0%} of the live model's {counted(len(before), side.removesuffix('s'))}.",
    )


def _item_table(old: Interactions, new: Interactions) -> Check | None:
    """Check that the item table still has values for most of the items that had them."""
    before, after = (
        log.catalog.features if log.catalog.latest_table is None else log.catalog.latest_table
        for log in (old, new)
    )
    if before is None or not before.known.any():
        return None
    share = (
        pd.Index(old.items.ids[before.known]).isin([] if after is None else new.items.ids[after.known]).mean()
    )
    return Check(
        "item table",
        bool(share >= _LEAST_KEPT),
        f"The new item table has {share:.0%} of the items in the live model's item table.",
    )


def _spans(old: Interactions, new: Interactions) -> list[Check]:
    """Check that the new log reaches as far as the old, and holds the same pairs where the two overlap."""
    checks, overlap = [], np.ones(len(old), bool)
    if old.has_dates and not new.has_dates:
        return [Check("span", False, "The live model's log has dates, and the new one has none.")]
    if old.time is not None and old.usual_span is not None and new.usual_span is not None:
        time = np.clip(old.time, *old.usual_span)
        # An old end that the new log has is within its span, even if it now counts as stray.
        ends = [*new.usual_span, *(end for end in old.usual_span if np.any(new.time == end))]
        start, end = min(ends), max(ends)
        too_early, too_late = time < start, time > end
        passed = too_late.mean() <= _MOST_CUT_OFF and too_early.mean() <= 1 - _LEAST_KEPT
        finding = (
            f"Of the live model's rows, {too_late.mean():.1%} are after the new log's end, "
            f"and {too_early.mean():.1%} before its start."
        )
        checks, overlap = [Check("span", bool(passed), finding)], ~(too_early | too_late)
    overlap &= ~old.is_guest[old.user]
    if overlap.any():
        share = _has_pairs(new, old)[overlap].mean()
        finding = f"In the period that both logs cover, the new log has {share:.0%} of the live model's rows."
        checks.append(Check("agreement", bool(share >= _LEAST_AGREEMENT), finding))
    return checks


def _has_pairs(log: Interactions, other: Interactions) -> np.ndarray:
    """Return, for each event of `other`, whether `log` has any event of that user and item."""
    users, items = (
        log.users.indices(other.users.ids)[other.user],
        log.items.indices(other.items.ids)[other.item],
    )
    return contains(Interactions(log.users, log.catalog, log.user, log.item).matrix, users, items)


def _later_rows(old: Interactions, new: Interactions) -> np.ndarray:
    """Return a mask of the new log's rows after the old log's end. With no dates, mask its new pairs."""
    if old.time is not None and old.usual_span is not None and new.time is not None and new.has_dates:
        end = old.usual_span[1]
        return (new.time > end) & ~np.isin(new.time, old.time[old.time > end])
    return ~_has_pairs(old, new)


def _altered_rows(old: Interactions, new: Interactions, added: int) -> np.ndarray:
    """Return a mask of an update's rows that repeat the times of the old rows, but with other ids.

    Such rows are the old rows exported again with changed ids. Rows that merely arrive late have new times.
    """
    mask = np.zeros(len(new), bool)
    if old.time is None or new.time is None or old.usual_span is None:
        return mask
    rows = np.arange(len(new) - added, len(new))
    rows = rows[new.time[rows] <= old.usual_span[1]]
    if len(rows):
        times = pd.Series(new.time[rows]).value_counts()
        held = pd.Series(old.time[(old.time >= times.index.min()) & (old.time <= times.index.max())])
        repeated = np.minimum(times, held.value_counts().reindex(times.index, fill_value=0)).sum()
        mask[rows] = repeated >= _LEAST_KEPT * max(len(held), len(rows))
    return mask


def _latest(log: Interactions, count: int) -> np.ndarray:
    """Return a mask of a log's last `count` rows, or of its last tenth if that is fewer."""
    order = (
        np.argsort(log.time, kind="stable")
        if log.time is not None and log.has_dates
        else generator(0).permutation(len(log))
    )
    mask = np.zeros(len(log), bool)
    mask[order[len(log) - min(count, len(log) // 10) :]] = True
    return mask


def _familiar(side: str, old: Interactions, later: Interactions) -> Check:
    """Check that about the usual share of the later rows' users, or items, are known to the live model."""
    name, is_recent = f"new rows' {side}s", _latest(old, len(later))
    own, before = (getattr(log, side) for log in (later, old))
    present, recent = (
        np.unique(own[~later.is_guest[later.user]]),
        np.unique(before[is_recent & ~old.is_guest[old.user]]),
    )
    if min(len(present), len(recent)) < _FEWEST_IDS:
        return Check(
            name,
            None,
            f"The new rows have too few {side}s to check whether their ids match the live model's.",
        )
    share = (getattr(old, f"{side}s").indices(getattr(later, f"{side}s").ids[present]) >= 0).mean()
    usual = np.isin(recent, before[~is_recent]).mean()
    finding = (
        f"The live model knows {share:.0%} of the {len(present):,} {side}s in the new rows. In the latest "
        f"rows of its own log, {usual:.0%} of the {side}s had appeared before."
    )
    if share >= _LEAST_OF_USUAL * usual:
        return Check(name, True if usual * len(present) >= _FEWEST_IDS / 2 else None, finding)
    from scipy.special import bdtr  # it is slow to import

    # The usual share is itself an estimate, so it is taken a standard error lower.
    least_usual = usual - (usual * (1 - usual) / len(recent)) ** 0.5
    is_clear = bdtr(round(share * len(present)), len(present), least_usual) < _BY_CHANCE
    return Check(name, False if is_clear else None, finding)


def _paired_as_usual(live: FittedModel, later: Interactions) -> Check:
    """Check that the later rows are not shuffled: a row's item should suit its user better than others do."""
    found = _lift(live.data, live.scores, later) if live.scorer.personalised else None
    if found is None:
        return Check(
            "pairing",
            None,
            "The live model cannot score enough of the new rows to check whether their users and items were "
            "shuffled.",
        )
    finding = (
        f"In {0.5 + found.mean:.0%} of the new rows, the live model scores the row's item above a random "
        "other row's item for the same user. Shuffled rows would give 50%."
    )
    if found.is_clear:
        return Check("pairing", True, finding)
    from neuralcf.models.item_based.itemknn import ItemKNNScorer, ItemKNNSettings  # it imports Numba

    # The live model has learned its own latest rows, so a stand-in that has not shows what is usual.
    is_recent = _latest(live.data, max(len(later), _MOST_ROWS))
    earlier = live.data.take(~is_recent)
    stand_in = ItemKNNScorer(ItemKNNScorer.resolve_settings(ItemKNNSettings(), earlier))
    stand_in.fit(earlier, Run(), None)
    scores = WithFallback(stand_in, stand_in, earlier)
    usual, now = (_lift(earlier, scores, rows) for rows in (live.data.take(is_recent), later))
    if usual is None or now is None:
        return Check("pairing", None, finding)
    is_lower = usual.mean - now.mean > _CLEAR_DROP * np.hypot(usual.error, now.error)
    is_shuffled = is_lower and not now.is_clear and now.mean < _LEAST_OF_USUAL * usual.mean
    return Check(
        "pairing",
        False if is_shuffled else None,
        f"{finding} The latest rows of the live model's own log give {0.5 + usual.mean:.0%}.",
    )


class _Lift(NamedTuple):
    """The share of rows whose item outscores another row's item, minus 0.5, and its standard error."""

    mean: float
    error: float

    @property
    def is_clear(self) -> bool:
        return self.mean > _STANDARD_ERRORS * self.error


def _lift(learned: Interactions, score: WithFallback, rows: Interactions) -> _Lift | None:
    """Return the `_Lift` of some rows under a model of the log `learned`, or None for too few rows."""
    if len(rows) < _FEWEST_ROWS:
        return None
    rng, items = generator(0), learned.items.indices(rows.items.ids)[rows.item]
    events = rng.permutation(np.arange(len(rows))[rows.liked])
    events = events[
        pd.Series(rows.user[events]).groupby(rows.user[events]).cumcount().to_numpy() < _ROWS_PER_USER
    ]
    query = replace(query_of(rows, events, learned), time=None, week_hour=None, context=None)
    usable = np.flatnonzero(score.knows(query) & (items[events] >= 0))[:_MOST_ROWS]
    if len(usable) < _FEWEST_ROWS or len(np.unique(query.users[usable])) < _FEWEST_IDS:
        return None
    own = items[events[usable]]
    scores = score(query[usable], np.column_stack([own, np.roll(own, 1)]))
    wins = np.sign(scores[:, 0] - scores[:, 1]) / 2
    return _Lift(float(wins.mean()), float(wins.std() / len(wins) ** 0.5))


def _accuracy(live: FittedModel, later: Interactions, fit: Callable[[], FittedModel | None]) -> Check:
    """Check that the candidate, without the later rows, is not clearly worse on them than the live model."""
    before = _per_user(live, later)
    if len(before) < FEWEST_USERS_TO_COMPARE:
        finding = (
            f"Accuracy was not compared, because only {counted(len(before), 'user')} can be scored on the "
            "new rows. The other checks decide."
        )
        return Check("accuracy", None, finding)
    if (candidate := fit()) is None:
        return Check(
            "accuracy",
            None,
            "Accuracy was not compared, because the new model differs from the live model only by the new "
            "rows, and those would have to be held out to test it. The other checks decide.",
        )
    if (candidate.biases is None) != (live.biases is None):
        return Check("accuracy", False, "One model ranks, and the other predicts ratings.")
    after = _per_user(candidate, later).reindex(before.index).fillna(0 if live.biases is None else before)
    gains = after - before
    error = float(gains.std()) / len(gains) ** 0.5
    is_worse = gains.mean() < -max(_MOST_LOSS * abs(before.mean()), _STANDARD_ERRORS * error)
    metric = "ndcg@10" if live.biases is None else "squared error"
    finding = (
        f"On the new rows of {counted(len(before), 'user')}, the new model's {metric} is "
        f"{abs(after.mean()):.4f} and the live model's is {abs(before.mean()):.4f}. The standard error of "
        f"the difference is {error:.4f}."
    )
    return Check("accuracy", not is_worse, finding)


def _per_user(model: FittedModel, rows: Interactions) -> pd.Series:
    """Return a score for each of up to 5,000 users whom the model knows. Higher is better."""
    rows = rows.take(np.isin(rows.user, np.unique(rows.user[~rows.is_guest[rows.user]])[:_MOST_USERS]))
    if not len(rows) or (model.biases is not None and rows.rating is None):
        return pd.Series([], dtype=float)
    if model.biases is not None and rows.rating is not None:
        errors = HeldOutRatings.of(model.data, rows).errors(model.scores, model.biases, None)
        return pd.Series(-(errors**2)).groupby(rows.users.ids[rows.user[~np.isnan(rows.rating)]]).mean()
    targets = Targets.of(model.data, rows)
    targets = targets[np.flatnonzero(model.scores.knows(targets.query))]
    if not len(targets):
        return pd.Series([], dtype=float)
    result = targets.evaluate(model.for_lists(), ItemFilter.of(model.data), [10], None)
    return pd.Series(result.per_user["ndcg@10"], targets.ids[targets.firsts])
