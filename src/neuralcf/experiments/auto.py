"""Choose the model that the name `auto` stands for."""

from collections.abc import Mapping
from typing import Any

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.settings import setting_name
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.models.registry import scorer_class

BLEND = "blend"


def is_auto(name: str) -> bool:
    """Return whether a user's text, in any letter case, leaves the choice of a model to us."""
    return name.strip().lower() == "auto"


def default_network(data: Interactions) -> str:
    """Return the network that this log leads to, alone or in a blend."""
    from neuralcf.models.blend import members  # the baselines do without it

    return members.default_network(data)


def auto_choice(data: Interactions, task: str | None, preset: str | None, settings: Mapping[str, Any]) -> str:
    """Return the blend, or for ratings or under a preset its network alone."""
    return default_network(data) if _needs_network_alone(task, preset, settings) else BLEND


def check_for_auto(task: str | None, preset: str | None, settings: Mapping[str, Any]) -> None:
    """Refuse the settings that would be invalid for any log, before the log is read."""
    known = scorer_class(BLEND).Settings.names()
    for name in map(setting_name, settings):
        if name not in known:
            raise unknown_name("setting", name, known)
        if name == "members" and _needs_network_alone(task, preset, settings):
            raise NeuralCFError(
                f"The setting members would have no effect: for ratings or with {option('preset')}, "
                "auto chooses a network alone."
            )


def network_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a blend that are passed to its network."""
    return {name: value for name, value in settings.items() if setting_name(name) != "members"}


def _needs_network_alone(task: str | None, preset: str | None, settings: Mapping[str, Any]) -> bool:
    tasks = [task, *(value for name, value in settings.items() if setting_name(name) == "task")]
    return preset is not None or any(str(one).strip().lower() == "ratings" for one in tasks)
