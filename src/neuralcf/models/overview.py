"""The list of all models. It imports no built-in scorer, so that `neuralcf info` answers at once."""

from typing import Any

from neuralcf.models.registry import model_names, scorer_class

_BUILT_IN = {
    "blend": (
        "A network plus signals such as trend and co-occurrence, with learned weights",
        "personalised history context export",
    ),
    "neumf": ("GMF and an MLP, joined in one output layer", "personalised history ratings export"),
    "context-ncf": (
        "NCF with time, context, features, recent history and trend",
        "personalised history ratings context",
    ),
    "sasrec": ("Self-attention over a user's latest items, to predict the next", "personalised history"),
    "gmf": (
        "Generalised matrix factorisation: a dot product with learned weights",
        "personalised history ratings export",
    ),
    "mlp": (
        "A multi-layer perceptron on the user's and the item's embeddings",
        "personalised history ratings export",
    ),
    "mf": ("Matrix factorisation: a plain dot product", "personalised history ratings export"),
    "ngcf": (
        "Embeddings propagated over the user-item graph by learned layers",
        "personalised history ratings export",
    ),
    "lightgcn": (
        "Embeddings averaged over the user-item graph, with no layer weights",
        "personalised history ratings export",
    ),
    "gcmc": (
        "A graph auto-encoder, with a bilinear decoder for ratings",
        "personalised history ratings export",
    ),
    "pinsage": (
        "Graph convolutions over the neighbours that random walks find",
        "personalised history export",
    ),
    "spectralcf": ("Spectral convolutions over the user-item graph", "personalised history export"),
    "hoprec": ("Factorisation that also learns from random walks", "personalised history export"),
    "convncf": ("Convolutions over the user-item outer product", "personalised history export"),
    "cmn": ("Attention over the other users of an item", "personalised history"),
    "lrml": ("Metric learning, with a learned step from user to item", "personalised history"),
    "fism": (
        "Factorisation that represents a user by the sum of their items' embeddings",
        "personalised history export",
    ),
    "svdpp": (
        "Factorisation that adds the embeddings of a user's items to the user's own",
        "personalised history ratings export",
    ),
    "bpr": ("Matrix factorisation under the pairwise loss", "personalised history export"),
    "ials": ("Factorisation of all pairs by alternating least squares", "personalised history export"),
    "eals": (
        "Factorisation of all pairs, with popular items as stronger negatives",
        "personalised history export",
    ),
    "ease": (
        "A ridge regression that predicts each item from the user's other items",
        "personalised history",
    ),
    "graph-filter": (
        "A user's history, smoothed by a filter on the item graph (ChebyCF, GF-CF)",
        "personalised history",
    ),
    "itemknn": ("Item-based nearest neighbours, by cosine similarity", "personalised history"),
    "itemrank": ("Label propagation among items that share users", "personalised history"),
    "popular": ("The items with the most users, which are the same for everyone", ""),
    "trending": ("The items that are popular now, which are the same for everyone", ""),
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
