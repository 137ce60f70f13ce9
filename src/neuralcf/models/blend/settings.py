"""The settings of the blend: its members, and those of whichever network the log leads to."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import BeforeValidator, create_model, model_validator

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.settings import Settings, setting
from neuralcf.models.context.settings import ContextSettings
from neuralcf.models.ncf.neumf import NeuMFSettings

NETWORKS = ("context-ncf", "neumf")
MEMBERS = (
    *(*NETWORKS, "sasrec", "popular", "trend", "age", "cooccurrence", "next"),
    *("ease", "graph-filter", "ials", "text", "repeats", "baskets"),
)
DEFAULT_MEMBERS = "auto"
"""Stands, in a list of members, for those that suit the log."""


def _parse_members(value: Any) -> Any:
    """Parse names with commas, plus signs or spaces between. A leading plus adds them to the defaults."""
    if value is None or (isinstance(value, str) and value.strip().lower() == DEFAULT_MEMBERS):
        return None
    if isinstance(value, str):
        value = re.split(
            r"[,+\s]+", value.strip("[]() ").replace("+", f"{DEFAULT_MEMBERS}+", value[:1] == "+")
        )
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


RESOLVED: dict[str, type[Settings]] = {"context-ncf": ContextBlendSettings, "neumf": NeuMFBlendSettings}


def with_members(network: Settings, members: tuple[str, ...]) -> Settings:
    """Return a blend's resolved settings: `members`, and those of its network, the first of them."""
    values: dict[str, Any] = dict(network) | {"members": members}
    return RESOLVED[members[0]].model_construct(**values)


class _Requested(Settings):
    members: Members = _members()

    @model_validator(mode="before")
    @classmethod
    def _parse_as_a_network_would(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Refuse at once what would be refused whichever network the log led to."""
        given = {name: value for name, value in values.items() if value is not None}
        if str(given.get("task")).strip().lower() == "ratings":
            raise ValueError("blend only ranks. For ratings, use context-ncf or neumf")
        errors = []
        for kind in sorted(RESOLVED.values(), key=lambda kind: len(given.keys() - kind.model_fields.keys())):
            try:
                parsed = kind.make(given, optional=given)
            except NeuralCFError as error:
                errors.append(str(error).rstrip("."))
            else:
                return {name: getattr(parsed, name) for name in given}
        raise ValueError(errors[0])


def _network_fields() -> dict[str, Any]:
    """Return each setting of either network, with None for its default."""
    fields: list[tuple[str, Any]] = [
        *ContextSettings.model_fields.items(),
        *NeuMFSettings.model_fields.items(),
    ]
    return {
        name: (
            reduce(or_, [twin.annotation for other, twin in fields if other == name]) | None,
            setting(None, field.description or ""),
        )
        for name, field in dict(fields[::-1]).items()
    }


BlendSettings: type[_Requested] = create_model(
    "BlendSettings",
    __base__=_Requested,
    __module__=__name__,
    __doc__="The requested settings of a blend. A network's setting that is None has that network's default.",
    **dict(reversed(_network_fields().items())),
)
