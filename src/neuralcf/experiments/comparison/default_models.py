"""The models that `compare` runs when none is named."""

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.run_config import RunConfig
from neuralcf.experiments.train import extras
from neuralcf.models.abilities import models_with
from neuralcf.models.registry import model_names
from neuralcf.recommender.fit import resolve_scorer

_DEFAULT_MODELS = {
    "ranking": (
        *("trending", "graph-filter", "itemknn", "ials", "ease"),
        *("bpr", "context-ncf", "neumf", "lightgcn", "ngcf"),
    ),
    "ratings": ("mf", "svdpp", "neumf", "context-ncf", "lightgcn", "gcmc"),
}
"""For each task, the models in the order in which they run: the cheap ones first, as `TimeBudget` needs."""
_MAX_EASE_ITEMS = 25_000  # its time grows with the cube of the catalogue, which no earlier model's time shows
NOT_A_DEFAULT = "not in the default set"


def default_models(data: Interactions, task: str) -> tuple[list[str], dict[str, str]]:
    """Return the default models that suit a log, in order, and why the task's others are left out."""
    suitable = []
    left_out = {}
    for name in _DEFAULT_MODELS[task]:
        if reason := _why_unsuitable(name, data, task):
            left_out[name] = reason
        else:
            suitable.append(name)
    for name in model_names() if task == "ranking" else models_with(task):
        if name not in (*_DEFAULT_MODELS[task], "popular"):
            left_out[name] = NOT_A_DEFAULT
    return suitable, left_out


def _why_unsuitable(name: str, data: Interactions, task: str) -> str | None:
    """Return why a default model should not run on this log, or None if it should."""
    if name == "trending" and not data.has_dates:
        return "the log has no dates"
    if name == "context-ncf" and not extras(data):
        return "the log has no times, context or features"
    try:
        model = RunConfig(name, name, task=task).build()
        resolve_scorer(model.scorer_class, model.requested, data)  # it may refuse, for lack of memory
    except NeuralCFError as error:
        first_sentence = str(error).partition(". ")[0]
        return first_sentence.rstrip(".")
    if name == "ease" and len(data.items) > _MAX_EASE_ITEMS:
        return f"it is slow on more than {_MAX_EASE_ITEMS:,} items"
    return None
