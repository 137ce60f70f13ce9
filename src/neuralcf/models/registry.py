"""The models by name. A model's module is imported only when the model is used."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, unknown_name

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


@dataclass(frozen=True)
class Entry:
    module: str
    class_name: str
    summary: str
    abilities: tuple[str, ...] = ("personalised", "history", "ratings", "export")
    """`history`: it answers for a newcomer's items. `export`: it can be written as ONNX."""


_RANKS = ("personalised", "history")
_RANKS_AND_EXPORTS = (*_RANKS, "export")
ENTRIES = {
    "neumf": Entry("models.ncf.neumf", "NeuMF", "GMF and an MLP, joined in one output layer"),
    "context-ncf": Entry(
        "models.context.context_ncf",
        "ContextNCF",
        "NCF with time, context, features, recent history and trend",
        ("personalised", "history", "ratings", "context"),
    ),
    "gmf": Entry("models.ncf.gmf", "GMF", "A learned weighting of the user-item product"),
    "mlp": Entry("models.ncf.mlp", "MLP", "A tower of layers on the concatenated user and item"),
    "mf": Entry("models.ncf.mf", "MF", "Matrix factorisation: a plain dot product"),
    "ngcf": Entry("models.graph.ngcf", "NGCF", "Embeddings propagated over the graph by learned layers"),
    "lightgcn": Entry(
        "models.graph.lightgcn", "LightGCN", "Embeddings averaged over the graph, with no layers"
    ),
    "gcmc": Entry("models.graph.gcmc", "GCMC", "A graph auto-encoder, with a bilinear decoder for ratings"),
    "pinsage": Entry(
        "models.graph.pinsage",
        "PinSage",
        "Layers over the neighbours that random walks find",
        _RANKS_AND_EXPORTS,
    ),
    "spectralcf": Entry(
        "models.graph.spectralcf", "SpectralCF", "Convolution in the graph's spectrum", _RANKS_AND_EXPORTS
    ),
    "hoprec": Entry(
        "models.factorization.hoprec",
        "HOPRec",
        "Factorisation that also learns from random walks",
        _RANKS_AND_EXPORTS,
    ),
    "convncf": Entry(
        "models.ncf.convncf", "ConvNCF", "Convolutions over the user-item outer product", _RANKS_AND_EXPORTS
    ),
    "cmn": Entry("models.ncf.cmn", "CMN", "Attention over the other users of an item", _RANKS),
    "lrml": Entry(
        "models.ncf.lrml", "LRML", "Metric learning, with a learned step from user to item", _RANKS
    ),
    "fism": Entry(
        "models.factorization.fism", "FISM", "A user as the sum of their items", _RANKS_AND_EXPORTS
    ),
    "svdpp": Entry("models.factorization.svdpp", "SVDPP", "A user's own vector, plus the sum of their items"),
    "bpr": Entry(
        "models.factorization.bpr", "BPR", "Matrix factorisation under the pairwise loss", _RANKS_AND_EXPORTS
    ),
    "ials": Entry(
        "models.factorization.ials",
        "IALS",
        "Factorisation of all pairs by alternating least squares",
        _RANKS_AND_EXPORTS,
    ),
    "eals": Entry(
        "models.factorization.eals",
        "EALS",
        "The same, with popular items as stronger negatives",
        _RANKS_AND_EXPORTS,
    ),
    "ease": Entry("models.item_based.ease", "EASE", "Each item as a ridge regression on the others", _RANKS),
    "graph-filter": Entry(
        "models.item_based.graph_filter",
        "GraphFilter",
        "A history smoothed over the graph: ChebyCF, GF-CF",
        _RANKS,
    ),
    "itemknn": Entry("models.item_based.itemknn", "ItemKNN", "Each item's nearest items by cosine", _RANKS),
    "itemrank": Entry(
        "models.item_based.itemrank", "ItemRank", "Label propagation among items that share users", _RANKS
    ),
    "popular": Entry("models.popularity", "Popular", "The items that most users have", ()),
    "trending": Entry("models.trending", "Trending", "The items that most users took lately", ()),
}


def model_class(name: str) -> type[Recommender]:
    key = name.strip().lower().replace("_", "-")
    if key not in ENTRIES:
        raise unknown_name("model", name, ENTRIES)
    return getattr(import_module(f"neuralcf.{ENTRIES[key].module}"), ENTRIES[key].class_name)


def load(path: str | Path) -> Recommender:
    """Open a saved model. It needs nothing but the file, and nothing in the file is run."""
    from neuralcf.recommender import file

    header, data, state = file.read(path)
    if header.model not in ENTRIES:
        raise NeuralCFError(f"{path} holds a model of kind {header.model!r}, unknown here. Upgrade neuralcf.")
    try:
        return model_class(header.model)._from_file(header, data, state)
    except (ValueError, LookupError, TypeError, RuntimeError):
        raise file.invalid(path, "its parameters do not fit its settings") from None


def info(subject: str | Path | None = None) -> dict[str, Any]:
    """Describe all models; one model's settings, given its name; or a saved model, given its path."""
    if subject is None:
        return {"models": [_about(name) for name in ENTRIES]}
    if Path(subject).is_file() or Path(subject).suffix or len(Path(subject).parts) > 1:
        return load(subject).info()
    if str(subject).strip().lower() == "auto":
        raise NeuralCFError(
            "auto is context-ncf if the log has times, context or features, and otherwise neumf. "
            "Ask about one of those."
        )
    model = model_class(str(subject))
    declared = model.Settings.model_json_schema()["properties"]
    settings = [
        {
            "name": name,
            "default": model.Settings.default(name),
            "choices": next((t["enum"] for t in spec.get("anyOf", [spec]) if "enum" in t), None),
            "help": spec["description"],
        }
        for name, spec in declared.items()
    ]
    return _about(model.name) | {"settings": settings, "presets": model.Settings.presets}


def _about(name: str) -> dict[str, Any]:
    return {"name": name, "summary": ENTRIES[name].summary, "abilities": list(ENTRIES[name].abilities)}
