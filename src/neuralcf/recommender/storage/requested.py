"""Work out which settings a user gave, for a file of format 1, which holds only the resolved ones."""

from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.settings import RequestedSettings
from neuralcf.models.closed_form import ClosedFormScorer, search_directions
from neuralcf.models.popularity import TrendingScorer, half_life_choices, unvalidated_half_life
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import resolve_scorer
from neuralcf.recommender.fitted import FittedModel


def infer_requested(
    kind: type[Scorer[Any]], model: FittedModel, preset: str | None
) -> RequestedSettings[Any]:
    """Return the fewest settings that reproduce the model's resolved settings on its own log."""
    stored = model.settings.model_dump(mode="json")

    def request(names: list[str]) -> RequestedSettings[Any]:
        return RequestedSettings.parse(kind.Settings, {name: stored[name] for name in names}, preset, names)

    def reproduces(names: list[str]) -> bool:
        try:
            scorer = resolve_scorer(kind, request(names), model.data)
        except NeuralCFError:
            return False
        derived = scorer.settings.model_dump(mode="json")
        differing = [name for name in stored if derived[name] != stored[name]]
        return all(_chosen_on_validation(scorer, model, name) for name in differing)

    # One setting's default may follow from another's being given, so go round until none can be left out.
    given, previous = list(stored), None
    while given != previous:
        previous = given
        for name in reversed(previous):
            others = [other for other in given if other != name]
            if reproduces(others):
                given = others
    return request(given)


def _chosen_on_validation(unfitted: Scorer[Any], model: FittedModel, name: str) -> bool:
    """Return whether a fit that left this setting open could have chosen the model's value for it."""
    value = getattr(model.settings, name)
    if name not in unfitted.automatic:
        return False
    if isinstance(unfitted, TrendingScorer):
        return value in (*half_life_choices(model.data), unvalidated_half_life(model.data))
    if isinstance(unfitted, ClosedFormScorer) and model.report.validation is not None:
        directions = search_directions(getattr(unfitted.settings, name))
        return name in unfitted.tuned_settings(model.data) and any(value in values for values in directions)
    return False
