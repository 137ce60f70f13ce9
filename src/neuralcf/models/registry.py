"""The scorers by name: the built-in ones, and those that other code registers.

A model file holds only a name, which is looked up here, so a file can never choose code to import.
"""

import inspect
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from neuralcf.core.errors import NeuralCFError, unknown_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from neuralcf.data.interactions import Interactions
    from neuralcf.ranking.scorer import Scorer

ENTRY_POINT_GROUP = "neuralcf.scorers"

BUILT_IN = {
    "blend": ("blend.scorer", "Blend"),
    "neumf": ("ncf.neumf", "NeuMF"),
    "context-ncf": ("context.context_ncf", "ContextNCF"),
    "sasrec": ("sasrec.scorer", "SASRec"),
    "gmf": ("ncf.mf", "GMF"),
    "mlp": ("ncf.neumf", "MLP"),
    "mf": ("ncf.mf", "MF"),
    "ngcf": ("graph.ngcf", "NGCF"),
    "lightgcn": ("graph.ngcf", "LightGCN"),
    "gcmc": ("graph.baselines", "GCMC"),
    "pinsage": ("graph.baselines", "PinSage"),
    "spectralcf": ("graph.baselines", "SpectralCF"),
    "hoprec": ("ncf.mf", "HOPRec"),
    "convncf": ("ncf.pairwise", "ConvNCF"),
    "cmn": ("ncf.pairwise", "CMN"),
    "lrml": ("ncf.pairwise", "LRML"),
    "fism": ("factorization.item_sums", "FISM"),
    "svdpp": ("factorization.item_sums", "SVDPP"),
    "bpr": ("ncf.mf", "BPR"),
    "ials": ("factorization.ials", "IALS"),
    "eals": ("factorization.eals", "EALS"),
    "ease": ("item_based.ease", "EASE"),
    "graph-filter": ("item_based.graph_filter", "GraphFilter"),
    "itemknn": ("item_based.itemknn", "ItemKNN"),
    "itemrank": ("item_based.itemrank", "ItemRank"),
    "popular": ("popularity", "Popular"),
    "trending": ("popularity", "Trending"),
}
"""Each model's module (imported on first use), and its public class. Its scorer is `<class>Scorer`."""

_RESERVED = ("auto", "biases", "mean")
_registered: dict[str, "type[Scorer[Any]]"] = {}
T = TypeVar("T", bound="type[Scorer[Any]]")


def register(scorer: T) -> T:
    """Register a model of your own, so that `train`, `compare` and `load` accept its `name`.

    The registration lasts until the process ends. For the command line, declare an entry point in the group
    `neuralcf.scorers` instead.

    Args:
        scorer: A subclass of `neuralcf.Scorer`, whose `name` has lower-case letters, digits and hyphens.

    Returns:
        The same class, so that this can be used as a decorator.

    Example:
        >>> neuralcf.register(Cooccurrence)
        >>> model = neuralcf.train("purchases.csv", "cooccurrence")
    """
    _check(scorer)
    _registered[scorer.name] = scorer
    return scorer


def model_names() -> list[str]:
    """Return the name of every model: the built-in ones first."""
    return list(dict.fromkeys([*BUILT_IN, *_registered, *_entry_points()]))


def is_model(name: str) -> bool:
    """Return whether a model has exactly this name."""
    return name in BUILT_IN or name in _registered or name in _entry_points()


def scorer_class(name: str) -> "type[Scorer[Any]]":
    """Return the scorer of the model that a user named, in any letter case."""
    key = name.strip().lower().replace("_", "-")
    if not is_model(key):
        raise unknown_name("model", name, model_names())
    if key in BUILT_IN:
        module, public_class = BUILT_IN[key]
        return getattr(import_module(f"neuralcf.models.{module}"), f"{public_class}Scorer")
    if key not in _registered:
        _load_plugin(_entry_points()[key])
    return _registered[key]


def resolved_scorer(name: str, given: dict[str, Any], data: "Interactions") -> "Scorer[Any]":
    """Return the unfitted scorer of a model, with its settings resolved against a log."""
    from neuralcf.core.settings import RequestedSettings

    kind = scorer_class(name)
    requested = RequestedSettings.parse(kind.Settings, given)
    kind = kind.variant(requested.values)
    return kind(kind.resolve_settings(requested.values, data), requested.automatic)


def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def _load_plugin(point: "EntryPoint") -> None:
    try:
        scorer = point.load()
    except (ImportError, AttributeError) as error:
        raise NeuralCFError(
            f"The model {point.name!r} is installed as {point.value}, which cannot be imported: {error}."
        ) from error
    if register(scorer).name != point.name:
        raise NeuralCFError(
            f"The entry point {point.name!r} leads to a scorer named {scorer.name!r}. Give both the same "
            "name."
        )


def _check(scorer: object) -> None:
    """Refuse a class that could not be trained by name."""
    from neuralcf.ranking.scorer import Scorer

    if not (isinstance(scorer, type) and issubclass(scorer, Scorer)):
        raise NeuralCFError(f"Cannot register {scorer!r}: give a subclass of neuralcf.Scorer.")
    name = getattr(scorer, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        problem = "give it a name of lower-case letters, digits and hyphens, such as name = 'my-model'"
    elif name in BUILT_IN or name in _RESERVED:
        problem = f"the name {name!r} is taken by a built-in model"
    elif inspect.isabstract(scorer):
        problem = "it must define fit"
    elif scorer.score is Scorer.score and scorer.score_all is Scorer.score_all:
        problem = "it must define score_all"
    else:
        return
    raise NeuralCFError(f"Cannot register {scorer.__name__}: {problem}.")
