"""Which models to compare when none is named."""

from neuralcf.core.errors import NeuralCFError
from neuralcf.experiments.comparison.run_config import Candidate
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.experiments.comparison.costs import duration, seconds_for
from neuralcf.experiments.train import extras
from neuralcf.models.registry import ENTRIES

_BUDGET = 400.0  # seconds on two cores
_FOR_RANKING = (
    *("trending", "graph-filter", "itemknn", "ials", "context-ncf", "ease", "lightgcn", "neumf", "bpr"),
    "ngcf",
)
_FOR_RATINGS = ("mf", "context-ncf", "svdpp", "neumf", "gcmc", "lightgcn")
"""Both in the order in which they get a share of the time."""
OUTSIDE = "not in the default set"


def lineup(contest: Contest) -> tuple[list[str], dict[str, str]]:
    """The models that suit the data and fit the time, and for each other one why it is left out.

    However large the log, one personalised model is kept.
    """
    task, usual = ("ratings", _FOR_RATINGS) if contest.rates else ("ranking", _FOR_RANKING)
    data, left = contest.parts.train, _BUDGET
    chosen: list[str] = []
    left_out = {}
    for name in usual:
        if name == "trending" and data.time is None:
            left_out[name] = "the log has no dates"
        elif name == "context-ncf" and not extras(data):
            left_out[name] = "the log has no times, context or features"
        else:
            try:
                seconds = seconds_for(Candidate(name, name, task=task).build(), contest)
            except NeuralCFError as error:
                left_out[name] = str(error).partition(". ")[0].rstrip(".")
                continue
            if seconds > left and set(chosen) - {"trending"}:
                left_out[name] = f"it would add about {duration(seconds)}"
            else:
                chosen.append(name)
                left -= seconds
    able = [name for name, entry in ENTRIES.items() if task == "ranking" or task in entry.abilities]
    return chosen, left_out | {name: OUTSIDE for name in able if name not in (*usual, "popular")}
