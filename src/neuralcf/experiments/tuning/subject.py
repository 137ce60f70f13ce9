"""The subject of a study: everything that must stay the same for its trials' scores to be comparable.

The keys and texts below are part of the study file's format, and are compared with what earlier releases
wrote. They follow no class or attribute name, and must not change with one.
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from neuralcf.experiments.tuning.space import Axis, SearchSpace

Subject = dict[str, str]
"""A text for each part of the subject, under the name by which a message reports a change in it."""
_SETTINGS = "fixed settings or defaults"


def study_subject(model: str, space: SearchSpace, seed: int, validate_by: str) -> Subject:
    """Return the subject of a search, at whose end `model` is trained.

    Only the first changed part is reported, so a part comes before those that depend on it.
    """
    defaults = to_json(space.defaults.model_dump(mode="json")).decode()
    return {
        "model": model,
        "data": space.data.digest,
        "preset": space.preset or "",
        "seed": str(seed),
        "way of validating": validate_by,
        _SETTINGS: f"{sorted(space.fixed)} {defaults}",
        "grid or ranges": f"[{', '.join(map(_axis_text, space.axes))}]",
    }


def first_change(recorded: Mapping[str, str], current: Mapping[str, str]) -> str | None:
    """Return the name of the first part in which a recorded subject differs from the current one, if any."""
    for name, text in current.items():
        recorded_text = recorded.get(name, "")
        if recorded_text != text and not (name == _SETTINGS and _same_settings(recorded_text, text)):
            return name
    return None


def recorded_defaults(subject: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings that a subject's first trial had."""
    try:
        defaults = json.loads(subject.get(_SETTINGS, "").partition("] ")[2])
    except json.JSONDecodeError:
        return {}
    return defaults if isinstance(defaults, dict) else {}


def _axis_text(axis: Axis) -> str:
    """Return the text that stands for an axis. The values in it are plain numbers, strings and sequences."""
    return (
        f"Axis(names={axis.names!r}, choices={axis.choices!r}, "
        f"low={axis.low!r}, high={axis.high!r}, relative={axis.relative!r})"
    )


def _same_settings(recorded: str, current: str) -> bool:
    """Compare two texts of settings by value, so that the order of keys and the form of numbers are free."""
    recorded_fixed, _, recorded_defaults = recorded.partition("] ")
    current_fixed, _, current_defaults = current.partition("] ")
    try:
        return recorded_fixed == current_fixed and json.loads(recorded_defaults) == json.loads(
            current_defaults
        )
    except json.JSONDecodeError:
        return False
