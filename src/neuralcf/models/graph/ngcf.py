"""NGCF, with the layer types that its paper compares, and LightGCN, which is NGCF with no weights."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from neuralcf.core.own_code import OwnCode
from neuralcf.core.settings import Grid, Ranges, parse_widths, setting, setting_name
from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.family import (
    AS_NGCF_BASELINE,
    MOST_DEPTH,
    NGCF_DROPOUTS,
    NGCF_GRID,
    PAPER,
    SOFTMAX_GRID,
    SOFTMAX_RECIPE,
    GraphScorer,
    GraphSettings,
)
from neuralcf.models.graph.fitted import LayerKind
from neuralcf.training.settings import own_network

Widths = Annotated[
    Annotated[tuple[PositiveInt, ...], Field(max_length=MOST_DEPTH)] | None, BeforeValidator(parse_widths)
]


class NGCFSettings(GraphSettings):
    widths: Widths = setting(
        None, "The width of each propagation layer, such as 64-32-16. By default, each equals factors."
    )
    layer_type: Literal["ngcf", "svdpp", "gcmc", "pinsage"] = setting(
        "ngcf", "The kind of propagation layer: NGCF's own, or one of those that its paper compares it with."
    )
    equations: Literal["paper", "code"] = setting(
        "paper",
        "Which version of NGCF's layer to use: the equations in the paper, or the authors' code, which "
        "produced the paper's results.",
    )
    network: OwnCode | None = own_network()

    of_network = ("factors", "depth", "combine", "message_dropout")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE
        | {"equations": "code", "depth": 3, "combine": "concat", "message_dropout": 0.1, "init": "xavier"},
        # The recipe is published for LightGCN. These values adapt it to layers that have weights.
        "softmax": SOFTMAX_RECIPE
        | {"equations": "paper", "layer_learning_rate": 0.0001, "schedule": "linear", "epochs": 14}
        | {"depth": 2, "sampler": "popular", "weight_decay": 1.0},
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": NGCF_GRID | {"message_dropout": NGCF_DROPOUTS, "edge_dropout": NGCF_DROPOUTS},
        "softmax": SOFTMAX_GRID,
    }

    @classmethod
    def make(
        cls, values: Mapping[str, Any], preset: str | None = None, optional: Collection[str] = ()
    ) -> Self:
        """Let a user's `widths` decide the number of layers, in place of the preset's `depth`."""
        given = {setting_name(name): value for name, value in values.items()}
        return super().make(
            ({"depth": None} if parse_widths(given.get("widths")) else {}) | given, preset, optional
        )

    @property
    def all_widths(self) -> tuple[int, ...]:
        return super().all_widths if self.widths is None else (self.factors, *self.widths)

    @property
    def layer(self) -> LayerKind:
        if self.layer_type == "ngcf" and self.equations == "code":
            return "ngcf-code"
        return "lightgcn" if self.layer_type == "svdpp" else self.layer_type

    def without_layers(self) -> Self:
        return super().without_layers().model_copy(update={"widths": None})

    @model_validator(mode="after")
    def _widths_fit(self) -> Self:
        if self.widths is not None and self.depth not in (None, len(self.widths)):
            raise ValueError(
                f"depth={self.depth} does not match the {len(self.widths)} widths. Give one of the two"
            )
        if self.layer_type == "svdpp" and len(set(self.all_widths)) > 1:
            raise ValueError("layer_type=svdpp has no weights, so its widths must equal factors")
        return self

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.layer_type != "ngcf":
            unused["equations"] = "layer_type is not ngcf"
        if self.depth == 0:
            unused["equations"] = unused["layer_type"] = "depth is 0"
        return unused


class NGCFScorer(GraphScorer[NGCFSettings]):
    """Embeddings propagated over the user-item graph by learned layers.

    E^l = LeakyReLU((S + I) E^(l-1) W_1 + (S E^(l-1) * E^(l-1)) W_2), with S the symmetrically normalised
    adjacency matrix.

    Wang et al., "Neural Graph Collaborative Filtering", SIGIR 2019.
    """

    name = "ngcf"
    Settings = NGCFSettings

    @classmethod
    def resolve_settings(cls, settings: NGCFSettings, data: Interactions) -> NGCFSettings:
        usual_depth = 1 if settings.layer == "ngcf" else 3
        depth = usual_depth if settings.widths is None else len(settings.widths)
        combine = "sum" if settings.layer_type == "svdpp" else "mean"
        if len(set(settings.all_widths)) > 1 or settings.network is not None:
            combine = "concat"
        return super().resolve_settings(settings.filled(depth=depth, combine=combine), data)


class LightGCNSettings(GraphSettings):
    network: OwnCode | None = own_network()

    of_network = ("factors", "depth", "combine", "message_dropout")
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
    """Embeddings averaged over the user-item graph, with no layer weights.

    E^l = S E^(l-1), with S the symmetrically normalised adjacency matrix. A node's final embedding is the
    mean of its layers.

    He et al., "LightGCN: Simplifying and Powering Graph Convolution Network for Recommendation", SIGIR 2020.
    """

    name = "lightgcn"
    Settings = LightGCNSettings

    @classmethod
    def resolve_settings(cls, settings: LightGCNSettings, data: Interactions) -> LightGCNSettings:
        return super().resolve_settings(settings.filled(combine="mean"), data)
