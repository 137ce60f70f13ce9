"""The shared settings of the graph models, their defaults for a log, and their base scorer."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import model_validator

from neuralcf.core.settings import Grid, Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors
from neuralcf.models.graph.edges import paths_to
from neuralcf.models.graph.fitted import FittedGraph, LayerKind
from neuralcf.models.network.custom import scorer_for
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.ranking.protocols import Attribution, ExportedTables
from neuralcf.ranking.scorer import Scorer
from neuralcf.training.defaults import SGDRecipe, with_negatives, with_step_sizes
from neuralcf.training.settings import BY_LAYER, GradientSettings

MOST_DEPTH = 16
_RATE, _DECAY, _LAYER_RATE = 0.15, 4.5, 0.0001
_SGD = SGDRecipe(rate=0.05, decay=0.6, layer_rate=0.003)

PAPER = {
    "factors": 64,
    "optimizer": "adam",
    "schedule": "constant",
    "weight_decay": 0.0,
    "loss": "bpr",
    "sampler": "unconsumed",
    "negatives": 1,
    "positives": "users",
    "stop_on": "recall@20",
}
AS_NGCF_BASELINE = PAPER | {
    "epochs": 400,
    "patience": 50,
    "batch_size": 1024,
    "learning_rate": 0.0001,
    "l2": 1e-5,
}
"""The settings with which the NGCF paper trained NGCF and its baselines on Gowalla."""
SOFTMAX_RECIPE = {
    "factors": 64,
    "depth": 1,
    "combine": "mean",
    "loss": "softmax",
    "cosine": True,
    "temperature": 0.12,
    "logq": False,
    "sampler": "in-batch",
    "shared_negatives": True,
    "negatives": 1024,
    "init": "identity",
    "init_scale": 0.01,
    "optimizer": "adam",
    "batch_size": 8192,
    "learning_rate": 0.002,
    "schedule": "constant",
    "weight_decay": 0.0,
    "epochs": 40,
    "stop_on": "recall@20",
}
"""The softmax baseline of Wu et al., ICDE 2024, for Gowalla: four times their batch, twice their rate."""
SOFTMAX_GRID: Grid = {"temperature": (0.08, 0.12, 0.15, 0.2, 0.3), "depth": (1, 2, 3)}
NGCF_GRID: Grid = {
    "learning_rate": (0.0001, 0.0005, 0.001, 0.005),
    "l2": (1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0),
}
"""The grid that NGCF's paper searched for every model. A model with dropout adds NGCF_DROPOUTS."""
NGCF_DROPOUTS = tuple(tenths / 10 for tenths in range(9))


class GraphSettings(GradientSettings):
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128, 256))
    depth: int | None = setting(
        None, "The number of propagation layers.", ge=0, le=MOST_DEPTH, search=one_of(1, 2, 3, 4)
    )
    combine: Literal["concat", "mean", "sum", "weighted", "max", "lstm"] | None = setting(
        None,
        "How a node's vectors from all layers are combined into one. weighted is an average with learned "
        "weights.",
    )
    message_dropout: float = setting(
        0.0,
        "The probability of dropping each message, or each unit of a layer's output, in training.",
        ge=0,
        lt=1,
        search=one_of(0, 0.1, 0.3),
    )
    node_dropout: float = setting(
        0.0, "The probability that a node sends no messages in a layer, in training.", ge=0, lt=1
    )
    edge_dropout: float = setting(
        0.0,
        "The probability of dropping each edge for one training step. NGCF's code calls this node dropout.",
        ge=0,
        lt=1,
    )
    init: Literal["identity", "normal", "xavier"] = setting(
        "identity",
        "How the parameters are initialised. xavier draws them all from a Xavier-uniform distribution. "
        "normal draws the embeddings from a normal one, with the standard deviation init_scale. identity is "
        "like normal, but each layer starts as a plain sum of its inputs.",
    )
    init_scale: float = setting(0.1, "The standard deviation of the initial embeddings.", gt=0)
    pretrain: bool = setting(
        False,
        "Whether to start from the embeddings of a matrix factorisation, which is trained first with the "
        "same settings.",
    )

    cosine: bool | None = setting(
        None, "Whether training compares vectors by their cosine. Ranking always uses their dot product."
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "softmax"}
    ranges: ClassVar[Ranges] = {"loss": one_of("softmax", "bsl", "bpr")}
    of_built_in_network = (
        *("node_dropout", "edge_dropout", "init", "init_scale", "pretrain", "cosine"),
        *("widths", "layer_type", "equations"),
    )
    clips_sgd_steps = True  # a rate that moves a node of few edges would throw a hub out of range

    @property
    def all_widths(self) -> tuple[int, ...]:
        """The width of the embeddings, and then of each layer."""
        return (self.factors,) * (1 + (self.depth or 0))

    @property
    def layer(self) -> LayerKind:
        """The kind of propagation layer."""
        return "lightgcn"

    def without_layers(self) -> Self:
        """Return these settings for plain matrix factorisation."""
        return self.model_copy(update={"depth": 0, "combine": "concat"})

    @model_validator(mode="after")
    def _layers_can_be_combined(self) -> Self:
        if len(set(self.all_widths)) > 1:
            unequal = f"needs layers of one width, and these have {'-'.join(map(str, self.all_widths))}"
            if self.combine not in (None, "concat"):
                raise ValueError(f"combine={self.combine} {unequal}. Use combine=concat, or equal widths")
            if self.sampler in BY_LAYER:
                raise ValueError(f"sampler={self.sampler} {unequal}. Use sampler=hard, or equal widths")
        return self

    def unused(self) -> dict[str, str]:
        unused = super().unused() | ({"init_scale": "init is xavier"} if self.init == "xavier" else {})
        if self.depth == 0:
            unused |= {f"{kind}_dropout": "depth is 0" for kind in ("message", "node", "edge")}
        return unused


F = TypeVar("F", bound=GraphSettings)


class GraphScorer(NetworkScorer[F]):
    """Propagates embeddings over the user-item graph, and scores by the dot product of the final ones."""

    scores_per_sample = 20
    learner_path = "graph.learners.GraphLearner"

    @classmethod
    def variant(cls, settings: F) -> type[Scorer[F]]:
        return scorer_for(cls, settings)

    @classmethod
    def resolve_settings(cls, settings: F, data: Interactions) -> F:
        """Fix the number of steps in an epoch. Each passes over the graph, so time is linear in the edges."""
        epochs = min(max(round(math.sqrt(data.matrix.nnz) / 45), 10), 20)
        is_cosine = settings.loss == "bsl" and not settings.lacks_vectors()
        settings = settings.filled(depth=3, epochs=epochs, optimizer="adam", cosine=is_cosine)
        settings = with_negatives(settings, data, per_row=8, temperature=0.15 if settings.cosine else 1.0)
        averaged = 1 + (settings.depth or 0) if settings.combine in ("mean", "weighted") else 1
        rate, decay, layer_rate = _RATE * averaged, _DECAY / averaged, _LAYER_RATE
        if settings.layer != "lightgcn":  # learned layers fit the noise sooner
            decay *= 1.3
        if settings.combine == "lstm" or settings.layer == "gcmc":  # no path goes round the weights
            rate, decay, layer_rate = 3 * _RATE, _DECAY / 8, 30 * _LAYER_RATE
        if settings.cosine:  # it cannot see the embeddings' norms
            rate, decay = _RATE, 0.0
        # Averaging the layers shrinks both an embedding's gradient and the effect of its step.
        sgd = _SGD._replace(rate=_SGD.rate * averaged**2)
        return with_step_sizes(
            settings,
            data,
            rate=rate,
            decay=decay,
            layer_rate=layer_rate,
            steps=25,
            most_rows=math.inf,
            sgd=sgd,
        )

    def read_network(self, state: Tensors, data: Interactions) -> FittedGraph:
        settings = self.settings
        return FittedGraph(state, data, settings.all_widths, settings.layer, settings.combine or "concat")

    def attribute(self, query: Query, item: int) -> Attribution:
        return replace(super().attribute(query, item), paths=paths_to(self.data, query, item))

    def exported_tables(self) -> ExportedTables:
        return ExportedTables(self.network.users, self.network.items)
