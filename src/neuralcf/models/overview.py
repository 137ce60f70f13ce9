"""The list of all models. It imports no built-in scorer, so that `neuralcf info` answers at once."""

from typing import Any

from neuralcf.models.registry import model_names, scorer_class

_BUILT_IN = {
    "blend": (
        "A network and cheap signals, joined by weights that validation chooses",
        "personalised history context export",
    ),
    "neumf": ("GMF and an MLP, joined in one output layer", "personalised history ratings export"),
    "context-ncf": (
        "NCF with time, context, features, recent history and trend",
        "personalised history ratings context",
    ),
    "sasrec": ("Self-attention over a user's latest items, to predict the next", "personalised history"),
    "gmf": ("A learned weighting of the user-item product", "personalised history ratings export"),
    "mlp": ("A tower of layers on the concatenated user and item", "personalised history ratings export"),
    "mf": ("Matrix factorisation: a plain dot product", "personalised history ratings export"),
    "ngcf": ("Embeddings propagated over the graph by learned layers", "personalised history ratings export"),
    "lightgcn": ("Embeddings averaged over the graph, with no layers", "personalised history ratings export"),
    "gcmc": (
        "A graph auto-encoder, with a bilinear decoder for ratings",
        "personalised history ratings export",
    ),
    "pinsage": ("Layers over the neighbours that random walks find", "personalised history export"),
    "spectralcf": ("Convolution in the graph's spectrum", "personalised history export"),
    "hoprec": ("Factorisation that also learns from random walks", "personalised history export"),
    "convncf": ("Convolutions over the user-item outer product", "personalised history export"),
    "cmn": ("Attention over the other users of an item", "personalised history"),
    "lrml": ("Metric learning, with a learned step from user to item", "personalised history"),
    "fism": ("A user as the sum of their items", "personalised history export"),
    "svdpp": ("A user's own vector, plus the sum of their items", "personalised history ratings export"),
    "bpr": ("Matrix factorisation under the pairwise loss", "personalised history export"),
    "ials": ("Factorisation of all pairs by alternating least squares", "personalised history export"),
    "eals": (
        "Factorisation of all pairs, with popular items as stronger negatives",
        "personalised history export",
    ),
    "ease": ("Each item as a ridge regression on the others", "personalised history"),
    "graph-filter": ("A history smoothed over the graph: ChebyCF, GF-CF", "personalised history"),
    "itemknn": ("Each item's nearest items by cosine", "personalised history"),
    "itemrank": ("Label propagation among items that share users", "personalised history"),
    "popular": ("The items that most users have", ""),
    "trending": ("The items that most users took lately", ""),
}
"""Each built-in model's summary and abilities. A test holds them equal to its scorer's own."""


def overview() -> dict[str, Any]:
    """Return every model's name, summary and abilities."""
    return {"models": [_describe(name) for name in model_names()]}


def _describe(name: str) -> dict[str, Any]:
    if name in _BUILT_IN:
        summary, abilities = _BUILT_IN[name]
        return {"name": name, "summary": summary, "abilities": abilities.split()}
    from neuralcf.models.abilities import describe

    return describe(scorer_class(name))
