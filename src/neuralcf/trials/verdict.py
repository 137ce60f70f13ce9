"""A trial's verdict: its figures, and one sentence that says what they mean."""

import math
from pathlib import PurePath
from typing import Any

from neuralcf.core.errors import counted
from neuralcf.store.rows import AGAINST, MODEL
from neuralcf.trials import statistics
from neuralcf.trials.design import Trial

_FEWEST_FOR_A_FORECAST = 10


def verdict(trial: Trial, visitors: list[int], successes: list[int], event: str | None) -> dict[str, Any]:
    """Return a trial's winner, lift, interval and sentence.

    Args:
        trial: The design.
        visitors: The number of visitors in each arm of a split, or in all of an interleaving.
        successes: For each arm, the visitors who clicked in a split, or who clicked its picks more.
        event: The type of event that took the place of a click, or None.
    """
    result: dict[str, Any] = dict.fromkeys(("winner", "lift", "interval", "visitors_needed"))
    sizes, name = (visitors[0], visitors[-1]), PurePath(trial.against).name
    if not trial.interleave and not statistics.sizes_fit(sizes, trial.share):
        sentence = (
            f"There is no verdict: {name} answered {sizes[1]:,} of {sum(sizes):,} visitors, which does not "
            f"fit its share of {trial.share * 100:g}%, so look for requests that fail or get lost in one arm."
        )
        return result | {"sizes_fit": False, "verdict": sentence}
    result["sizes_fit"] = True
    action = "clicked" if event is None else f"had an event of type {event!r}"
    preferred = "clicked one arm's picks more" if event is None else f"had more {event!r} events in one arm"
    if not sum(successes) or not all(sizes):
        nobody = f"nobody has {preferred if trial.interleave else action}"
        missing = "one arm has had no visitor" if sum(successes) else nobody
        return result | {
            "verdict": f"There is no winner yet after {counted(sum(visitors), 'visitor')}: {missing}."
        }
    counts = successes[0], successes[1]
    contest = statistics.preference(*counts) if trial.interleave else statistics.split(counts, sizes)
    ratio, low, high = map(float, contest.interval())
    winner = {1: MODEL, -1: AGAINST, 0: None}[int(contest.winner())]
    result |= {"winner": winner, "lift": _lift(ratio), "interval": [_lift(low), _lift(high)]}
    if trial.interleave:
        figures = (
            f"of the {counted(sum(counts), 'visitor')} who {preferred}, {_share(ratio)} favoured the model "
            f"(95% interval {_share(low)} to {_share(high)})"
        )
    else:
        lift = "" if math.isinf(ratio) else f", a lift of {ratio - 1:+.1%}"
        bounds = f"{low - 1:+.1%} or more" if math.isinf(high) else f"{low - 1:+.1%} to {high - 1:+.1%}"
        figures = (
            f"{counts[0] / sizes[0]:.1%} of the model's visitors {action} and {counts[1] / sizes[1]:.1%} of "
            f"{name}'s{lift} (95% interval {'' if lift else 'of the lift '}{bounds})"
        )
    if winner is not None:
        return result | {
            "verdict": f"The model is {'ahead of' if winner == MODEL else 'behind'} {name}: {figures}."
        }
    if sum(counts) < _FEWEST_FOR_A_FORECAST:
        outlook = "it is too early to say how many more visitors are needed"
    elif math.isinf(growth := float(contest.growth_needed())):
        outlook = "the arms are so close that no number of more visitors can be forecast"
    else:
        result["visitors_needed"] = needed = math.ceil(float(f"{(growth - 1) * sum(visitors):.2g}"))
        outlook = f"if that holds, a verdict needs about {counted(needed, 'more visitor')}"
    return result | {"verdict": f"There is no winner yet: {figures}, and {outlook}."}


def _lift(ratio: float) -> float | None:
    return ratio - 1 if math.isfinite(ratio) else None


def _share(odds: float) -> str:
    return f"{1 - 1 / (1 + odds):.1%}"
