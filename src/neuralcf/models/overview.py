"""The list of all models. It imports no built-in scorer, so that `neuralcf info` answers at once."""

import json
from pathlib import Path
from typing import Any

from neuralcf.models.registry import model_names, scorer_class

DESCRIPTIONS = Path(__file__).with_suffix(".json")
"""What `abilities.describe` reads from each built-in scorer. tests/promises.py writes it."""


def overview() -> dict[str, Any]:
    """Return every model's name, summary and abilities."""
    built_in = {model["name"]: model for model in json.loads(DESCRIPTIONS.read_bytes())}
    return {"models": [built_in.get(name) or _describe(name) for name in model_names()]}


def _describe(name: str) -> dict[str, Any]:
    from neuralcf.models.abilities import describe

    return describe(scorer_class(name))
