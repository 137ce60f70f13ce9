"""Say what a comparison shows, no more strongly than its evidence allows, and what to do about it."""

from collections.abc import Collection
from typing import Any

from neuralcf.core.errors import counted
from neuralcf.core.report import FEWEST_USERS_TO_COMPARE
from neuralcf.core.spelling import option
from neuralcf.experiments.comparison.protocol import Protocol

Row = dict[str, Any]
"""One run's figures as plain values. The package's docstring lists the keys."""
_MAX_NAMES = 5
_CLEAR_P = 0.01


def verdict(rows: list[Row], tied: list[str], metric: str, users: int, failed: Collection[str]) -> str:
    """Return the words that name the winner or the runs that cannot be told apart, and any that failed."""
    best, score = rows[0]["label"], f"{rows[0]['metrics'][metric]:.4f}"
    metric_words = metric if "@" in metric else f"{metric} (lower is better)"
    if len(rows) == 1:
        words = f"Only {best} was scored ({metric} {score}), so there is nothing to compare it with."
    elif tied:
        why = f" with only {counted(users, 'user')} scored" if users < FEWEST_USERS_TO_COMPARE else ""
        names = _listed([best, *tied])
        words = f"{names} cannot be told apart on {metric_words}{why}; the best figure is {score}."
    else:
        p = _weakest_p(rows)
        lead = "is clearly ahead" if p < _CLEAR_P else f"is probably ahead (p = {p:.3f})"
        second = f"the next is {rows[1]['label']}, with {rows[1]['metrics'][metric]:.4f}"
        words = f"{best} wins on {metric_words}, with {score}, and {lead}: {second}."
    return f"{words} {_listed(list(failed))} failed, and took no part." if failed else words


def more_evidence(protocol: Protocol, contenders: list[Row]) -> str:
    """Return a sentence on how to tell close runs apart, which names only options that would have an effect.

    Another seed matters if it draws the test rows or the negatives, or if a contender trains by epochs.
    """
    ways = [protocol.way_to_more_test_rows()]
    if protocol.is_random or any(row["epochs"] for row in contenders):
        ways.append(f"repeat with another {option('seed')}")
    if protocol.has_fixed_split:
        ways.append(f"run the study on another log with {option('data')}")
    return f"For more evidence, {', or '.join(filter(None, ways))}."


def advice(rows: list[Row], tied: list[str], users: int, more: str) -> str:
    """Return which model to use and why. Where the evidence is thin, `more` says how to get more."""
    best = rows[0]
    if len(rows) == 1:
        return ""
    if users < FEWEST_USERS_TO_COMPARE:
        return f"That is too few to choose by. {more}"
    quickest = min(
        (row for row in rows if row is best or row["label"] in tied), key=lambda row: row["train_seconds"]
    )
    if best["train_seconds"] > max(2 * quickest["train_seconds"], quickest["train_seconds"] + 1):
        words = (
            f"If time matters, use {quickest['label']}, "
            f"which trains in {quickest['train_seconds']:,.1f} s against "
            f"{best['train_seconds']:,.1f} s. Otherwise use {best['label']}, which has the best figure. "
            f"{more}"
        )
    elif tied:
        words = f"Use {best['label']}: it has the best figure, and none of the others is much quicker. {more}"
    else:
        words = f"Use {best['label']}." + ("" if _weakest_p(rows) < _CLEAR_P else f" {more}")
    if best["varied"]:
        words += (
            " The best of a sweep was picked on the test rows, so its figure is a little too good; "
            "tune picks on validation rows."
        )
    return words


def _weakest_p(rows: list[Row]) -> float:
    return max(row["against_best"]["p"] for row in rows[1:])


def _listed(names: list[str]) -> str:
    if len(names) > _MAX_NAMES + 1:
        names = [*names[:_MAX_NAMES], f"{len(names) - _MAX_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
