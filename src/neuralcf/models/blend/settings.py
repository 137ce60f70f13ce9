"""The settings of the blend: its members. Any other setting is forwarded to its network."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, PrivateAttr

from neuralcf.core.errors import NeuralCFError, unknown_name
from neuralcf.core.settings import Settings, setting, setting_name
from neuralcf.models.blend.members import BEST_MEMBERS, DEFAULT_MEMBERS, NETWORKS, SIGNALS
from neuralcf.models.registry import is_model, model_names, scorer_class


def _parse_members(value: Any) -> Any:
    """Parse names with commas, plus signs or spaces between. A leading plus adds them to the defaults."""
    if value is None or (isinstance(value, str) and value.strip().lower() == DEFAULT_MEMBERS):
        return None
    if isinstance(value, str):
        text = value.strip("[]() ")
        value = re.split(r"[,+\s]+", DEFAULT_MEMBERS + text if text.startswith("+") else text)
    if not isinstance(value, Iterable):
        return value
    names = tuple(dict.fromkeys(str(name).strip("'\" ").lower().replace("_", "-") for name in value if name))
    for name in names:
        if name == "blend":
            raise ValueError("a blend cannot be a member of itself")
        if name not in (*SIGNALS, DEFAULT_MEMBERS, BEST_MEMBERS) and not is_model(name):
            raise ValueError(str(unknown_name("member", name, dict.fromkeys([*SIGNALS, *model_names()[1:]]))))
    return names


class BlendSettings(Settings):
    """`members`, and the settings of the network, which are attributes too."""

    model_config = ConfigDict(extra="allow")

    members: Annotated[tuple[str, ...] | None, BeforeValidator(_parse_members)] = setting(
        None,
        "The models and signals that are blended, separated by commas. Any model can be a member, and the "
        "signals are popular, trend, age, cooccurrence, next, text, repeats and baskets. The network is "
        "always included. The word auto stands for the members that suit the log, so auto,ngcf adds ngcf to "
        "them. The word best stands for those and slower networks: lightgcn, and sasrec if the log has "
        "times.",
    )
    _automatic: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def names(cls) -> list[str]:
        of_networks = (name for network in NETWORKS for name in scorer_class(network).Settings.names())
        return list(dict.fromkeys([*cls.model_fields, *(name for name in of_networks if name != "network")]))

    @classmethod
    def default(cls, name: str) -> Any:
        return None

    @classmethod
    def make(
        cls, values: Mapping[str, Any], preset: str | None = None, optional: Collection[str] = ()
    ) -> Self:
        """Validate `members`, and refuse at once what would be refused whichever network the log led to."""
        given = {setting_name(name): value for name, value in values.items()}
        own = super().make({"members": given.pop("members", None)}, preset)
        given = {name: value for name, value in given.items() if value is not None}
        if not given:
            return own
        if code := [name for name, value in given.items() if callable(value) or name == "network"]:
            raise NeuralCFError(
                f"blend takes no {code[0]} of your own. Give it to a single model, such as neumf."
            )
        if unknown := [name for name in given if name not in cls.names()]:
            raise cls.unknown(unknown[0])
        if str(given.get("task")).strip().lower() == "ratings":
            raise NeuralCFError("blend only ranks. For ratings, use context-ncf or neumf.")
        errors, kinds = [], [scorer_class(name).Settings for name in NETWORKS]
        for kind in sorted(kinds, key=lambda kind: len(given.keys() - kind.model_fields.keys())):
            try:
                parsed = kind.make(given, optional=given)
            except NeuralCFError as error:
                errors.append(error)
            else:
                return own.model_copy(update={name: getattr(parsed, name) for name in given})
        raise errors[0]

    @classmethod
    def around(cls, network: Settings, automatic: frozenset[str], members: tuple[str, ...]) -> Self:
        """Return the resolved settings of a blend, given its network's and which of those were left open."""
        settings = cls.model_construct(members=members, **network.model_dump())
        settings._automatic = automatic  # noqa: SLF001
        return settings

    @property
    def forwarded(self) -> dict[str, Any]:
        """The settings of the network."""
        return dict(self.model_extra or {})

    @property
    def automatic_in_network(self) -> frozenset[str]:
        """The names of the network's settings that the user left open."""
        return self._automatic
