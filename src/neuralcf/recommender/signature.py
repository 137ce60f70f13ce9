"""A model's settings as the signature and the docstring of its public class."""

import inspect
import textwrap
from functools import reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from neuralcf.ranking.scorer import Scorer

_WIDTH = 100


def settings_signature(scorer: type[Scorer[Any]]) -> inspect.Signature:
    """Return the signature of a model's constructor: `preset`, and a keyword for each setting."""
    keywords = {"preset": (str | None, None)} | {
        name: (_plain_type(field.annotation), scorer.Settings.default(name))
        for name, field in scorer.Settings.model_fields.items()
    }
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default) in keywords.items()
    ]
    if _forwards(scorer):
        parameters.append(
            inspect.Parameter("network_settings", inspect.Parameter.VAR_KEYWORD, annotation=Any)
        )
    return inspect.Signature(parameters)


def _forwards(scorer: type[Scorer[Any]]) -> bool:
    """Return whether a model hands the settings that it lacks to its network."""
    return scorer.Settings.model_config.get("extra") == "allow"


def settings_docstring(scorer: type[Scorer[Any]], class_name: str) -> str:
    """Return the scorer's own docstring, followed by its settings and an example."""
    presets = ", ".join(map(repr, scorer.Settings.presets))
    meanings = {
        "preset": f"The name of a group of settings to start from: {presets}."
        if presets
        else "This model has no presets."
    }
    meanings |= {name: field.description or "" for name, field in scorer.Settings.model_fields.items()}
    if _forwards(scorer):
        meanings["**network_settings"] = "Settings of the blend's network, a `ContextNCF` or a `NeuMF`."
    arguments = [
        textwrap.fill(f"{name}: {meaning}", _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, meaning in meanings.items()
    ]
    return "\n".join(
        [
            inspect.cleandoc(scorer.__doc__ or ""),
            "",
            "If a setting is left at None, `fit` chooses its value from the data.",
            "",
            "Args:",
            *arguments,
            "",
            "Example:",
            f'    >>> model = neuralcf.{class_name}().fit("purchases.csv")',
            '    >>> model.recommend("12347", k=5)',
        ]
    )


def _plain_type(annotation: Any) -> Any:
    """Return a type without Pydantic's validators, which mean nothing to a reader."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain_type(arguments[0])
    if origin in (Union, UnionType):
        return reduce(or_, map(_plain_type, arguments))
    return tuple[tuple(map(_plain_type, arguments))] if origin is tuple else annotation  # type: ignore[misc]
