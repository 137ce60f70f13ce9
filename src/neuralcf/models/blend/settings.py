"""The settings of the blend: its members, and those of whichever network the log leads to."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, create_model, model_validator

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.settings import Settings, setting
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.ncf.neumf import NeuMFSettings

NETWORKS = ("context-ncf", "neumf")
MEMBERS = (
    *(*NETWORKS, "sasrec", "popular", "trend", "age", "cooccurrence", "next"),
    *("ease", "graph-filter", "ials", "text", "repeats"),
)
DEFAULT_MEMBERS = "auto"
"""Stands, in a list of members, for those that suit the log."""


def _parse_members(value: Any) -> Any:
    """Parse names with commas, plus signs or spaces between. A leading plus adds them to the defaults."""
    if value is None or (isinstance(value, str) and value.strip().lower() == DEFAULT_MEMBERS):
        return None
    if isinstance(value, str):
        value = re.split(r"[,+\s]+", value.strip("[]() ").replace("+", f"{DEFAULT_MEMBERS}+", value[:1] == "+"))
    if not isinstance(value, Iterable):
        return value
    names = tuple(dict.fromkeys(str(name).strip("'\" ").lower().replace("_", "-") for name in value if name))
    for name in names:
        if name not in (*MEMBERS, DEFAULT_MEMBERS):
            raise ValueError(str(unknown_name("member", name, MEMBERS)))
    if set(NETWORKS) <= set(names):
        raise ValueError("a blend has context-ncf or neumf, not both")
    return names


Members = Annotated[tuple[str, ...] | None, BeforeValidator(_parse_members)]


def _members() -> Any:
    return setting(
        None,
        f"What is blended, from {', '.join(MEMBERS)}. The network is always a member. "
        "auto stands for those that suit the log, as in auto,sasrec.",
    )


class ContextBlendSettings(ContextSettings):
    """The resolved settings of a blend around context-ncf."""

    members: Members = _members()


class NeuMFBlendSettings(NeuMFSettings):
    """The resolved settings of a blend around neumf."""

    members: Members = _members()


ResolvedSettings = ContextBlendSettings | NeuMFBlendSettings
RESOLVED: dict[str, type[ResolvedSettings]] = {"context-ncf": ContextBlendSettings, "neumf": NeuMFBlendSettings}


class _Requested(Settings):
    members: Members = _members()

    def for_network(self) -> dict[str, Any]:
        """Return the settings that were given for the network."""
        return {name: value for name, value in self if value is not None and name != "members"}

    @model_validator(mode="after")
    def _some_network_takes_them(self) -> Self:
        """Refuse at once what would be refused whichever network the log led to."""
        given = self.for_network()
        if given.get("task") == "ratings":
            raise ValueError("blend only ranks. For ratings, use context-ncf or neumf")
        named = [kind for name, kind in RESOLVED.items() if name in (self.members or ())] or RESOLVED.values()
        errors = []
        for kind in sorted(named, key=lambda kind: len(given.keys() - kind.model_fields.keys())):
            try:
                kind.make(given, optional=given)
            except NeuralCFError as error:
                errors.append(error)
            else:
                return self
        raise ValueError(str(errors[0]))


def _network_fields() -> dict[str, Any]:
    fields = NeuMFSettings.model_fields | ContextSettings.model_fields
    return {name: (Any, setting(None, field.description or "")) for name, field in fields.items()}


BlendSettings: type[_Requested] = create_model(
    "BlendSettings",
    __base__=_Requested,
    __module__=__name__,
    __doc__="The requested settings of a blend. A network's setting that is None has that network's default.",
    **_network_fields(),
)
