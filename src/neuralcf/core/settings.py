"""A setting is declared once: its type, bounds, help and search range."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.own_code import code_name
from neuralcf.core.spelling import either, option

Ranges = dict[str, dict[str, Any] | None]
Grid = dict[str | tuple[str, ...], Sequence[Any]]
"""The values to try for each setting. Settings that move together share a key, and take tuples."""

OF_THE_RUN = ("seed", "threads", "device")
_SYNONYMS = {
    "lr": "learning_rate",
    "layers": "depth",
    "depth": "layers",
    "factors": "layers",
    "dropout": "message_dropout",
}
"""The setting to suggest for a name that a model lacks, where the nearest spelling would mislead."""


def setting(default: Any, help: str, *, search: dict[str, Any] | None = None, **bounds: Any) -> Any:
    """Declare a setting. A default of None means that the value is derived from the data."""
    return Field(default, description=help, json_schema_extra=search and {"search": search}, **bounds)


def log_range(low: float, high: float) -> dict[str, Any]:
    """Return a search range that is sampled uniformly on a log scale."""
    return {"low": low, "high": high, "log": True}


def around(factor: float) -> dict[str, Any]:
    """Return a search range from 1/`factor` to `factor` times the setting's derived default."""
    return log_range(1 / factor, factor) | {"relative": True}


def one_of(*choices: object) -> dict[str, Any]:
    """Return a search range of fixed choices."""
    return {"choices": list(choices)}


def rounded(value: float) -> float:
    """Round to two significant digits, as a derived setting is shown and stored."""
    return float(f"{value:.2g}")


def setting_name(typed: str) -> str:
    """Return the name of a setting, whatever its letter case and hyphens."""
    return typed.strip().lower().replace("-", "_")


def as_typed(value: object) -> str:
    """Return a value as it would be typed after -s."""
    if isinstance(value, list | tuple):
        return ("," if all(isinstance(part, str) for part in value) else "-").join(map(str, value))
    if callable(value):
        return code_name(value)
    if isinstance(value, dict):
        return ",".join(value)
    if isinstance(value, float):
        return f"{value:g}"
    return "auto" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def varied_values(name: str, values: Any) -> list[Any]:
    """Return the values to try for one setting, from text with commas or from any collection."""
    if isinstance(values, str):
        values = [value.strip().lower() for value in values.split(",")]
    values = list(values) if isinstance(values, Iterable) else [values]
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]  # NumPy's
    texts = [as_typed(value) for value in values]
    if not texts or "" in texts or len(set(texts)) < len(texts):
        raise NeuralCFError(
            f"{option('vary')} {name} needs distinct values with commas between, as in factors=8,16,32."
        )
    return values


def parse_widths(value: Any) -> Any:
    """Parse layer widths as they are typed, such as 64-32-16."""
    if isinstance(value, str):
        return None if value.strip().lower() == "auto" else re.split(r"[-,\s]+", value.strip("[]() "))
    return [value] if isinstance(value, int) else value


class Settings(BaseModel):
    """The base class of every model's settings. Each is a Pydantic field with a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    defaults: ClassVar[dict[str, Any]] = {}
    """A model's own defaults for settings that a base class declares."""
    ranges: ClassVar[Ranges] = {}
    """A model's own search ranges for inherited settings. None keeps a setting out of the search."""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    grids: ClassVar[dict[str, Grid]] = {}
    """For each preset, the grid of values that its authors searched."""

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = value.strip().lower()
        return None if text == "auto" else text

    @classmethod
    def make(
        cls, values: Mapping[str, Any], preset: str | None = None, optional: Collection[str] = ()
    ) -> Self:
        """Validate a user's values, on top of a preset. The `optional` settings may have no effect."""
        if preset is not None and preset.lower() not in cls.presets:
            none = "" if cls.presets else "This model has no presets."
            raise unknown_name("preset", preset, cls.presets, none)
        given = {setting_name(name): value for name, value in values.items()}
        for name, value in given.items():
            if name not in cls.model_fields:
                raise cls.unknown(name)
            if str(value).strip().lower() == "auto" and cls.model_fields[name].default is not None:
                given[name] = cls.default(name)
        try:
            made = cls(**cls.defaults | (cls.presets[preset.lower()] if preset else {}) | given)
        except ValidationError as error:
            raise NeuralCFError(explain(error, given)) from None
        for name, reason in made.unused().items():
            if name in optional or name not in given:
                continue
            if not _is_harmless(given[name], getattr(made, name), cls.default(name)):
                raise NeuralCFError(f"The setting {name} would have no effect: {reason}.")
        return made

    @classmethod
    def unknown(cls, name: str) -> NeuralCFError:
        """Return the error for a setting that this model lacks."""
        if name in OF_THE_RUN:
            remedy = (
                "It is an option of the run, not a setting of the model: give "
                f"{either(f'fit({name}=...)', option(name))}."
            )
        elif name == "preset":
            remedy = f"Give {option('preset')}."
        elif not cls.model_fields:
            remedy = "This model has no settings."
        elif _SYNONYMS.get(name) in cls.names():
            remedy = f"Did you mean {_SYNONYMS[name]!r}?"
        else:
            listed = f"{info_command()} lists a model's settings."
            return unknown_name("setting", name, cls.names(), listed)
        return unknown_name("setting", name, (), remedy)

    @classmethod
    def names(cls) -> list[str]:
        """Return the name of every setting that `make` takes."""
        return list(cls.model_fields)

    @classmethod
    def default(cls, name: str) -> Any:
        return cls.defaults.get(name, cls.model_fields[name].default)

    @classmethod
    def search_ranges(cls) -> dict[str, dict[str, Any]]:
        extras: dict[str, Any] = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        declared = {name: extra and extra["search"] for name, extra in extras.items()} | cls.ranges
        return {name: search for name, search in declared.items() if search}

    @property
    def predicts_ratings(self) -> bool:
        """Whether the task is to predict ratings, and not to rank."""
        return getattr(self, "task", None) == "ratings"

    def unused(self) -> dict[str, str]:
        """Return the settings that the other settings leave with no effect, each with the reason."""
        return {}

    def filled(self, **derived: Any) -> Self:
        """Return a copy in which each setting that is None takes its value from `derived`."""
        return self.model_copy(update={k: v for k, v in derived.items() if getattr(self, k) is None})


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class RequestedSettings(Generic[S]):
    """The settings that a user gave. Each fit resolves them against its own log, into a plain `Settings`."""

    values: S
    """Every setting. Those that are to be derived from the data are None."""
    preset: str | None
    given: frozenset[str]
    """The names of the settings that the user gave, on top of the preset and the defaults."""

    @classmethod
    def parse(
        cls,
        kind: type[S],
        given: Mapping[str, Any],
        preset: str | None = None,
        optional: Collection[str] = (),
    ) -> Self:
        """Validate a user's settings, as `Settings.make` does."""
        values = kind.make(given, preset, optional)
        return cls(values, preset and preset.lower(), frozenset(map(setting_name, given)))

    @property
    def automatic(self) -> frozenset[str]:
        """The names of the settings that are to be derived from the data."""
        return frozenset(name for name, value in self.values if value is None)

    def given_values(self) -> dict[str, Any]:
        """Return the settings that the user gave, as JSON values."""
        return self.values.model_dump(mode="json", include=set(self.given))


def info_command() -> str:
    """Return the call, or on the command line the command, that lists a model's settings."""
    return either("neuralcf.info(NAME)", "'neuralcf info NAME'")


def _is_harmless(given: object, taken: object, default: object) -> bool:
    """Return whether an unused setting may be given: its value is the default, or is in force anyway."""
    text = str(given).strip().lower()
    return text in ("none", "auto", str(default).lower()) or given == default or (text == "squared" == taken)


def explain(error: ValidationError, given: Mapping[str, Any]) -> str:
    """Return Pydantic's first complaint as one line, with the value as it was given."""
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ").partition(", unable to")[0].rstrip(".")
    if not first["loc"]:
        return f"{reason}."
    name = str(first["loc"][0])
    value = given.get(name, first["input"])
    shown = code_name(value) if callable(value) else value
    return f"Bad setting {name}={shown}: {reason[0].lower()}{reason[1:]}."
