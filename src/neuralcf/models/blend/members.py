"""The members of a blend: which there are, and which suit a log.

A member is one of the blend's own signals, or any model. To add a signal, write its file in signals/ and list
its class in SIGNALS.
"""

from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.data.interactions import Interactions
from neuralcf.models.blend.signals.base import LogSignal
from neuralcf.models.blend.signals.baskets import BasketTables
from neuralcf.models.blend.signals.neighbours import EASE, IALS, Cooccurrence, GraphFilter, Transitions
from neuralcf.models.blend.signals.popularity import Popularity
from neuralcf.models.blend.signals.repeats import Repeats
from neuralcf.models.blend.signals.text import Text
from neuralcf.models.blend.signals.trend import Age, Trending
from neuralcf.models.registry import BUILT_IN, is_model

SIGNALS: dict[str, type[LogSignal]] = {
    kind.name: kind
    for kind in (
        *(Popularity, Trending, Age, Cooccurrence, Transitions),
        *(EASE, GraphFilter, IALS, Text, Repeats, BasketTables),
    )
}
NETWORKS = ("context-ncf", "neumf")
"""The first member is one of these, and takes the blend's other settings."""
DEFAULT_MEMBERS = "auto"
"""Stands, in a list of members, for those that suit the log."""
BEST_MEMBERS = "best"
"""Stands for those, and for the slower networks that suit the log."""


def default_network(data: Interactions) -> str:
    """Return context-ncf for a log with times, context or features, and otherwise neumf."""
    extras = data.time, data.clock, data.context, data.item_features, data.user_features
    return "neumf" if all(extra is None for extra in extras) else "context-ncf"


def slower_networks(data: Interactions) -> tuple[str, ...]:
    """Return the networks that `best` adds: lightgcn, and sasrec if the log's events have an order."""
    return ("lightgcn",) if data.time is None else ("sasrec", "lightgcn")


def choose_members(
    requested: tuple[str, ...] | None, given: dict[str, Any], data: Interactions
) -> tuple[str, ...]:
    """Return a blend's members: its network, any other models, and its signals.

    A member that the log cannot have is refused.
    `given` has the settings for the network. Turning one of its inputs off turns the signal of that name off.
    """
    requested = (DEFAULT_MEMBERS,) if requested is None else requested
    if BEST_MEMBERS in requested:
        others = (name for name in requested if name != BEST_MEMBERS)
        requested = (DEFAULT_MEMBERS, *others, *slower_networks(data))
    signals = {name for name in requested if name in SIGNALS}
    for name in sorted(signals):
        if is_model(name) and name not in BUILT_IN:
            raise NeuralCFError(
                f"The member {name} is both a signal of the blend and a model of your own. "
                "Give your model another name."
            )
        SIGNALS[name].check(data)
    if DEFAULT_MEMBERS in requested:
        suitable = (name for name, kind in SIGNALS.items() if kind.is_possible(data) and kind.suits(data))
        signals |= {name for name in suitable if given.get(name) is not False}
    models = [name for name in requested if name not in (*SIGNALS, DEFAULT_MEMBERS)]
    network = next((name for name in models if name in NETWORKS), default_network(data))
    return tuple(dict.fromkeys([network, *models, *(name for name in SIGNALS if name in signals)]))
