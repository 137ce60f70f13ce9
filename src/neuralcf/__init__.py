"""Neural collaborative filtering: train a recommender on a log of user-item events, and serve it.

Names are imported on first use, so `import neuralcf` loads neither PyTorch nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning, StoreUnavailable

if TYPE_CHECKING:
    from neuralcf import nn as nn
    from neuralcf.data.interactions import Interactions
    from neuralcf.data.splits import split
    from neuralcf.demonstration import demo
    from neuralcf.experiments.comparison.compare import compare
    from neuralcf.experiments.evaluate import evaluate
    from neuralcf.experiments.papers.reproduce import reproduce
    from neuralcf.experiments.train import train
    from neuralcf.experiments.tuning.tune import tune
    from neuralcf.io.inspection import inspect
    from neuralcf.io.read import read
    from neuralcf.models.registry import register
    from neuralcf.ranking.scorer import Scorer
    from neuralcf.recommender.classes import (
        BPR,
        CMN,
        EALS,
        EASE,
        FISM,
        GCMC,
        GMF,
        IALS,
        LRML,
        MF,
        MLP,
        NGCF,
        SVDPP,
        Blend,
        ContextNCF,
        ConvNCF,
        GraphFilter,
        HOPRec,
        ItemKNN,
        ItemRank,
        LightGCN,
        NeuMF,
        PinSage,
        Popular,
        SASRec,
        SpectralCF,
        Trending,
    )
    from neuralcf.recommender.gate import Rejected
    from neuralcf.recommender.live_recommender import Live
    from neuralcf.recommender.load import info, load
    from neuralcf.recommender.recommender import Recommender
    from neuralcf.serving.results import results
    from neuralcf.serving.server import serve

__all__ = [
    "BPR",
    "CMN",
    "EALS",
    "EASE",
    "FISM",
    "GCMC",
    "GMF",
    "IALS",
    "LRML",
    "MF",
    "MLP",
    "NGCF",
    "SVDPP",
    "Blend",
    "ContextNCF",
    "ConvNCF",
    "GraphFilter",
    "HOPRec",
    "Interactions",
    "ItemKNN",
    "ItemRank",
    "LightGCN",
    "Live",
    "NeuMF",
    "NeuralCFError",
    "NeuralCFWarning",
    "PinSage",
    "Popular",
    "Recommender",
    "Rejected",
    "SASRec",
    "Scorer",
    "SpectralCF",
    "StoreUnavailable",
    "Trending",
    "compare",
    "demo",
    "evaluate",
    "info",
    "inspect",
    "load",
    "read",
    "register",
    "reproduce",
    "results",
    "serve",
    "split",
    "train",
    "tune",
]

_HOMES = {
    "Interactions": "data.interactions",
    "Live": "recommender.live_recommender",
    "Recommender": "recommender.recommender",
    "Rejected": "recommender.gate",
    "StoreUnavailable": "core.errors",
    "Scorer": "ranking.scorer",
    "compare": "experiments.comparison.compare",
    "demo": "demonstration",
    "evaluate": "experiments.evaluate",
    "info": "recommender.load",
    "inspect": "io.inspection",
    "load": "recommender.load",
    "read": "io.read",
    "register": "models.registry",
    "reproduce": "experiments.papers.reproduce",
    "results": "serving.results",
    "serve": "serving.server",
    "split": "data.splits",
    "train": "experiments.train",
    "tune": "experiments.tuning.tune",
}


def __getattr__(name: str) -> Any:
    if name == "nn":  # it is not in __all__, so that `import *` needs no PyTorch
        return import_module("neuralcf.nn")
    if name not in __all__:
        raise AttributeError(f"module 'neuralcf' has no attribute {name!r}")
    return getattr(import_module(f"neuralcf.{_HOMES.get(name, 'recommender.classes')}"), name)


def __dir__() -> list[str]:
    return __all__
