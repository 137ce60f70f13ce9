"""The models that `compare` runs when none is named, and the time budget that limits how many of them run."""

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.experiments.auto import default_network
from neuralcf.experiments.comparison.run_config import BASELINES, RunConfig
from neuralcf.models.abilities import models_with
from neuralcf.models.registry import model_names
from neuralcf.recommender.fit import resolve_scorer

_DEFAULT_MODELS = {
    "ranking": (
        *("trending", "graph-filter", "itemknn", "ials", "ease"),
        *("blend", "bpr", "context-ncf", "neumf", "lightgcn", "ngcf"),
    ),
    "ratings": ("mf", "svdpp", "neumf", "context-ncf", "lightgcn", "gcmc"),
}
"""For each task, the models in the order in which they run: the cheap ones first, as `TimeBudget` needs.

The blend leads the networks, so that the default model is the last of them that the budget leaves out.
"""
_MAX_EASE_ITEMS = 25_000  # its time grows with the cube of the catalogue, which no earlier model's time shows
NOT_A_DEFAULT = "not in the default set"

DEFAULT_SECONDS = 400.0
_MARGIN = 2
_NON_PERSONALISED = (*BASELINES.values(), "trending")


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
    if name == "context-ncf" and default_network(data) != name:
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


class TimeBudget:
    """Admits models, which must come cheapest first, for as long as their measured times allow.

    A model that has started is never interrupted, so on a large log one could overrun the budget many times
    over. To prevent that, a model starts only if the time left is at least twice that of the slowest model
    so far: the cheap models show how large the log is. Until one personalised model has finished, every
    model is admitted.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.left_out: dict[str, str] = {}
        """The reason for each model that was not admitted."""
        self._seconds_by_model: dict[str, float] = {}
        self._has_personalised_result = False

    def admit(self, config: RunConfig) -> bool:
        """Return whether a run may start, and note the reason if not. A model's sweep is never cut short."""
        if not self._has_personalised_result or config.model in self._seconds_by_model:
            return True
        spent = sum(self._seconds_by_model.values())
        slowest, slowest_seconds = max(self._seconds_by_model.items(), key=lambda entry: entry[1])
        if spent >= self.seconds:
            reason = f"the time budget of {self.seconds:.0f} s was used up"
        elif self.seconds - spent < _MARGIN * slowest_seconds:
            reason = (
                f"only {self.seconds - spent:.0f} s of the time budget were left, "
                f"and {slowest} had taken {slowest_seconds:.0f} s"
            )
        else:
            return True
        self.left_out[config.model] = reason
        return False

    def charge(self, config: RunConfig, seconds: float, finished: bool) -> None:
        """Count the time of a run, whether it finished or failed."""
        self._seconds_by_model[config.model] = self._seconds_by_model.get(config.model, 0.0) + seconds
        if finished and config.model not in _NON_PERSONALISED:
            self._has_personalised_result = True
