"""Each model's abilities, read from the protocols that its scorer implements."""

import inspect
from typing import Any, get_args

from neuralcf.models.ratings import Regressor
from neuralcf.models.registry import model_names, scorer_class
from neuralcf.ranking.protocols import Exportable, FoldIn
from neuralcf.ranking.scorer import Scorer


def abilities(scorer: type[Scorer[Any]]) -> list[str]:
    """Return a model's abilities. `history` is fold-in for cold users, and `export` is to ONNX."""
    task = scorer.Settings.model_fields.get("task")
    has = {
        "personalised": scorer.personalised,
        "history": issubclass(scorer, FoldIn),
        "ratings": issubclass(scorer, Regressor)
        and task is not None
        and "ratings" in get_args(task.annotation),
        "context": scorer.uses_context,
        "export": issubclass(scorer, Exportable),
    }
    return [name for name, present in has.items() if present]


def models_with(ability: str) -> list[str]:
    """Return the names of the models that have an ability. It imports every one of them."""
    return [name for name in model_names() if ability in abilities(scorer_class(name))]


def summary(scorer: type[Scorer[Any]]) -> str:
    """Return the first line of a scorer's own docstring, without its full stop."""
    return inspect.cleandoc(scorer.__doc__ or "").partition("\n")[0].rstrip(".")


def describe(scorer: type[Scorer[Any]]) -> dict[str, Any]:
    """Return a model's name, summary and abilities."""
    return {"name": scorer.name, "summary": summary(scorer), "abilities": abilities(scorer)}
