"""LightGCN: graph convolution with no weights and no activation."""

from typing import Any, ClassVar

from neuralcf.core.settings import Grid, Ranges
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.family import PAPER, SOFTMAX_GRID, SOFTMAX_RECIPE, GraphScorer, GraphSettings


class LightGCNSettings(GraphSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": PAPER
        | {
            "epochs": 1000,
            "patience": 100,
            "batch_size": 2048,
            "learning_rate": 0.001,
            "l2": 1e-4,
            "depth": 3,
            "combine": "mean",
            "init": "normal",
            "init_scale": 0.1,
        },
        "softmax": SOFTMAX_RECIPE,
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": {"l2": (1e-6, 1e-5, 1e-4, 1e-3, 0.01), "depth": (1, 2, 3, 4)},
        "softmax": SOFTMAX_GRID,
    }
    ranges: ClassVar[Ranges] = GraphSettings.ranges | {"layer_learning_rate": None}


class LightGCNScorer(GraphScorer[LightGCNSettings]):
    """Embeddings averaged over the graph, with no layers.

    E^l = S E^(l-1), with S the symmetrically normalised adjacency matrix. A node's final embedding is the
    mean of its layers.

    He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.
    """

    name = "lightgcn"
    Settings = LightGCNSettings

    @classmethod
    def resolve_settings(cls, settings: LightGCNSettings, data: Interactions) -> LightGCNSettings:
        return super().resolve_settings(settings.filled(combine="mean"), data)
