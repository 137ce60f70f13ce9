"""Neural collaborative filtering: from a log of who did what to recommendations.

Names are imported on first use, so `import neuralcf` loads neither PyTorch nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, NeuralCFWarning

if TYPE_CHECKING:
    from neuralcf.data.interactions import Interactions
    from neuralcf.data.splits import split
    from neuralcf.experiments.comparison.compare import compare
    from neuralcf.experiments.demo import demo
    from neuralcf.experiments.evaluate import evaluate
    from neuralcf.experiments.papers.reproduce import reproduce
    from neuralcf.experiments.train import train
    from neuralcf.experiments.tuning.tune import tune
    from neuralcf.io.read import read
    from neuralcf.models.context.context_ncf import ContextNCF
    from neuralcf.models.factorization.bpr import BPR
    from neuralcf.models.factorization.eals import EALS
    from neuralcf.models.factorization.fism import FISM
    from neuralcf.models.factorization.hoprec import HOPRec
    from neuralcf.models.factorization.ials import IALS
    from neuralcf.models.factorization.svdpp import SVDPP
    from neuralcf.models.graph.gcmc import GCMC
    from neuralcf.models.graph.lightgcn import LightGCN
    from neuralcf.models.graph.ngcf import NGCF
    from neuralcf.models.graph.pinsage import PinSage
    from neuralcf.models.graph.spectralcf import SpectralCF
    from neuralcf.models.item_based.ease import EASE
    from neuralcf.models.item_based.graph_filter import GraphFilter
    from neuralcf.models.item_based.itemknn import ItemKNN
    from neuralcf.models.item_based.itemrank import ItemRank
    from neuralcf.models.ncf.cmn import CMN
    from neuralcf.models.ncf.convncf import ConvNCF
    from neuralcf.models.ncf.gmf import GMF
    from neuralcf.models.ncf.lrml import LRML
    from neuralcf.models.ncf.mf import MF
    from neuralcf.models.ncf.mlp import MLP
    from neuralcf.models.ncf.neumf import NeuMF
    from neuralcf.models.popularity import Popular
    from neuralcf.models.registry import info, load
    from neuralcf.models.trending import Trending
    from neuralcf.recommender.recommender import Recommender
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
    "ContextNCF",
    "ConvNCF",
    "GraphFilter",
    "HOPRec",
    "Interactions",
    "ItemKNN",
    "ItemRank",
    "LightGCN",
    "NeuMF",
    "NeuralCFError",
    "NeuralCFWarning",
    "PinSage",
    "Popular",
    "Recommender",
    "SpectralCF",
    "Trending",
    "compare",
    "demo",
    "evaluate",
    "info",
    "load",
    "read",
    "reproduce",
    "serve",
    "split",
    "train",
    "tune",
]

_HOMES = {
    "Interactions": "data.interactions",
    "Recommender": "recommender.recommender",
    "compare": "experiments.comparison.compare",
    "demo": "experiments.demo",
    "evaluate": "experiments.evaluate",
    "info": "models.registry",
    "load": "models.registry",
    "read": "io.read",
    "reproduce": "experiments.papers.reproduce",
    "serve": "serving.server",
    "split": "data.splits",
    "train": "experiments.train",
    "tune": "experiments.tuning.tune",
}


def __getattr__(name: str) -> Any:
    from neuralcf.models.registry import ENTRIES

    homes = _HOMES | {entry.class_name: entry.module for entry in ENTRIES.values()}
    if name not in homes:
        raise AttributeError(f"module 'neuralcf' has no attribute {name!r}")
    return getattr(import_module(f"neuralcf.{homes[name]}"), name)


def __dir__() -> list[str]:
    return __all__
