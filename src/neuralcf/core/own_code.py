"""Settings whose value is a class or a function of the user's own.

A file never names code. It records only the word `custom`, and whoever loads it gives the code again.
"""

from collections.abc import Callable
from typing import Annotated, Any, NoReturn

from pydantic import BaseModel, BeforeValidator, PlainSerializer
from pydantic.json_schema import SkipJsonSchema

from neuralcf.core.errors import NeuralCFError

CUSTOM = "custom"


def custom(*arguments: Any) -> NoReturn:
    """Stand in for a loaded model's own network or loss, until the user supplies it."""
    raise NeuralCFError(
        "This model was trained with a network or a loss of your own. Give it to neuralcf.load as the "
        "argument network or loss."
    )


OwnCode = Annotated[
    Callable[..., Any],
    BeforeValidator(lambda value: custom if isinstance(value, str) and value == CUSTOM else value),
    PlainSerializer(lambda code: CUSTOM, when_used="json"),
    SkipJsonSchema(),
]


def own_code(settings: BaseModel) -> dict[str, Any]:
    """Return the classes and functions among some settings, by their setting's name."""
    return {name: value for name, value in settings if callable(value)}


def code_name(code: Any) -> str:
    """Return the name by which tables and messages call a class, a function or a callable object."""
    code = getattr(code, "func", code)  # a partial
    return getattr(code, "__name__", type(code).__name__)


def require_code(settings: BaseModel, job: str, names: tuple[str, ...] = ("network", "loss")) -> None:
    """Refuse a job, such as "Training neumf", for which one of these settings still lacks its code."""
    for name in names:
        if getattr(settings, name, None) is custom:
            kind = "class" if name == "network" else "function"
            raise NeuralCFError(
                f"{job} needs a {name} of your own, and neither a file nor a command line can hold code. "
                f"In Python, give the {kind} as {name}=... to neuralcf.load, or to the model's class."
            )
