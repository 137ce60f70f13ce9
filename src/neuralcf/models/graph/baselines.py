"""The graph models that NGCF's paper compares itself with: GC-MC, PinSage and SpectralCF."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.settings import Grid, Ranges, one_of, setting
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.graph.edges import BLOCK_WALKS, paths_to
from neuralcf.models.graph.family import (
    AS_NGCF_BASELINE,
    NGCF_DROPOUTS,
    NGCF_GRID,
    GraphScorer,
    GraphSettings,
)
from neuralcf.models.graph.fitted import LayerKind
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.models.ratings import RatingScale
from neuralcf.ranking.biases import BiasScorer
from neuralcf.ranking.protocols import Attribution, ExportedTables
from neuralcf.ranking.scorer import Scorer
from neuralcf.training.defaults import with_step_sizes
from neuralcf.training.settings import SOFTMAX, ranking_only

_MOST_LEVELS = 21
_SPARSE_FROM = 10_000
_FOR_SPARSE = {"learning_rate": 0.12, "weight_decay": 0.2, "layer_learning_rate": 0.0003}
"""The defaults for a large catalogue, where fast layers would memorise the edges of the many rare items."""
_SPARSE_EPOCHS, _SPARSE_EPOCHS_WITH_FEW_NEGATIVES = 6, 20
_OF_RANKING = ("depth", "combine", "edge_dropout", "init", "init_scale", "pretrain", "cosine")
_RATING_DROPOUT = 0.7
"""The dropout for ratings. It is heavy because the predicted edge is also an input, and would leak."""


class GCMCSettings(GraphSettings):
    message_dropout: float | None = setting(  # type: ignore[assignment]
        None,
        "The probability of dropping each unit of a layer's output in training. The default is 0.7 for "
        "ratings, and 0 for ranking.",
        ge=0,
        lt=1,
    )
    node_dropout: float | None = setting(  # type: ignore[assignment]
        None,
        "The probability that a node sends no messages in a layer, in training. The default is 0.7 for "
        "ratings, and 0 for ranking.",
        ge=0,
        lt=1,
    )
    hidden: int = setting(
        200,
        "The width of the graph convolution. It applies only to ratings.",
        ge=1,
        search=one_of(100, 200, 500),
    )
    accumulate: Literal["concat", "sum"] = setting(
        "concat",
        "How the messages of the rating levels are combined. concat gives each level its own part of the "
        "width. sum adds each level's message to those of the lower levels. It applies only to ratings.",
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE | {"depth": 1, "message_dropout": 0.1, "init": "xavier"}
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": NGCF_GRID | {"message_dropout": NGCF_DROPOUTS, "edge_dropout": NGCF_DROPOUTS}
    }
    ranges: ClassVar[Ranges] = GraphSettings.ranges | {"message_dropout": one_of(0, 0.1, 0.3, 0.5, 0.7)}

    @property
    def layer(self) -> LayerKind:
        return "gcmc"

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        for name in ("message_dropout", "node_dropout"):
            if getattr(self, name) == 0:  # asking for none is harmless, though it is not the default here
                unused.pop(name, None)
        if self.predicts_ratings:
            return unused | dict.fromkeys(_OF_RANKING, "it applies only to ranking")
        return unused | dict.fromkeys(
            ("hidden", "accumulate"), f"it applies only to {option('task', 'ratings')}"
        )


class GCMCScorer(GraphScorer[GCMCSettings]):
    """A graph auto-encoder, with a bilinear decoder for ratings.

    For ranking, it is one graph convolution and a dot product, as in NGCF's comparison. For ratings, it has
    an edge type for each rating level, predicts each level's probability, and gives their mean.

    van den Berg et al., "Graph Convolutional Matrix Completion", 2017.

    Above 10,000 items, the defaults for ranking are `epochs=6`, `learning_rate=0.12`,
    `layer_learning_rate=0.0003` and `weight_decay=0.2`, since quicker layers learn rare items' edges by
    heart. A loss with few negatives, such as `bpr`, learns more slowly and gets `epochs=20`. The preset is
    NGCF's recipe for this baseline on Gowalla.

    For ratings, it differs from the paper in using only symmetric normalisation, in training on batches, and
    in not averaging parameters. A fine scale is cut into even levels, and both dropouts are heavy by default.
    """

    name = "gcmc"
    Settings = GCMCSettings

    @classmethod
    def variant(cls, settings: GCMCSettings) -> type[Scorer[GCMCSettings]]:
        return GCMCRatingScorer if settings.predicts_ratings else cls

    @classmethod
    def resolve_settings(cls, settings: GCMCSettings, data: Interactions) -> GCMCSettings:
        if len(data.items) > _SPARSE_FROM and settings.learning_rate is None and not settings.cosine:
            epochs = _SPARSE_EPOCHS if settings.loss in SOFTMAX else _SPARSE_EPOCHS_WITH_FEW_NEGATIVES
            settings = settings.filled(**_FOR_SPARSE, epochs=epochs)
        settings = settings.filled(
            depth=1, combine="concat", epochs=10, node_dropout=0.0, message_dropout=0.0
        )
        return super().resolve_settings(settings, data)


class GCMCRatingScorer(NetworkScorer[GCMCSettings]):
    """GC-MC as published: a classifier over rating levels. It needs PyTorch even to answer requests."""

    name = "gcmc"
    Settings = GCMCSettings
    learner_path = "graph.learners.GCMCRatingLearner"

    @classmethod
    def resolve_settings(cls, settings: GCMCSettings, data: Interactions) -> GCMCSettings:
        if len(rating_levels(data)) < 2:
            raise NeuralCFError(
                "gcmc needs at least two different ratings, and this log has only one. Check "
                f"{option('rating_col')}."
            )
        settings = settings.filled(
            node_dropout=_RATING_DROPOUT, message_dropout=_RATING_DROPOUT, epochs=70, optimizer="adam"
        )
        return with_step_sizes(
            settings, data, rate=0.08, decay=0.0, layer_rate=0.01, steps=10, most_rows=np.inf
        )

    def rating_scale(self, biases: BiasScorer) -> RatingScale:
        return RatingScale(0.0, 1.0)

    def attribute(self, query: Query, item: int) -> Attribution:
        return replace(super().attribute(query, item), paths=paths_to(self.data, query, item))

    def exported_tables(self) -> ExportedTables:
        return self.learner("Exporting").exported_tables()


def rating_levels(data: Interactions) -> np.ndarray:
    """Return the distinct ratings, or eleven even steps if each edge type would have too few edges."""
    assert data.rating is not None
    levels = np.unique(data.rating[~np.isnan(data.rating)])
    if len(levels) > _MOST_LEVELS:
        return np.linspace(levels[0], levels[-1], 11, dtype=np.float32)
    return levels


class PinSageSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()
    neighbours: int = setting(
        20,
        "The number of neighbours of each node, chosen by how often random walks visit them. 0 uses the "
        "node's own edges, equally weighted.",
        ge=0,
        search=one_of(0, 10, 20, 50),
    )
    walks: int = setting(
        64, "The number of random walks, of three steps each, that start at each node.", ge=1, le=BLOCK_WALKS
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE
        | {"depth": 2, "neighbours": 0, "message_dropout": 0.1, "init": "xavier", "combine": "concat"}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID | {"message_dropout": NGCF_DROPOUTS}}

    @property
    def layer(self) -> LayerKind:
        return "pinsage"

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.neighbours else {"walks": "neighbours is 0"})


class PinSageScorer(GraphScorer[PinSageSettings]):
    """Graph convolutions over the neighbours that random walks find.

    A layer joins a node's embedding with a mean of its neighbours', weighted by importance pooling.

    Ying et al., "Graph Convolutional Neural Networks for Web-Scale Recommender Systems", KDD 2018.

    Unlike the paper's, it has id embeddings on the user-item graph and no content features. The embeddings
    are combined with the layers, and no dense network follows. The preset is NGCF's recipe for this baseline
    on Gowalla, and averages a node's own edges.
    """

    name = "pinsage"
    Settings = PinSageSettings
    learner_path = "graph.learners.PinSageLearner"

    @classmethod
    def resolve_settings(cls, settings: PinSageSettings, data: Interactions) -> PinSageSettings:
        return super().resolve_settings(settings.filled(depth=2, combine="mean", epochs=8), data)


class SpectralCFSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()

    @property
    def layer(self) -> LayerKind:
        return "spectral"


class SpectralCFScorer(GraphScorer[SpectralCFSettings]):
    """Spectral convolutions over the user-item graph.

    E^l = sigmoid((U U' + U Lambda U') E^(l-1) W), for the eigenvectors U and eigenvalues Lambda of the
    Laplacian.

    Zheng et al., "Spectral Collaborative Filtering", RecSys 2018.

    With the symmetric Laplacian that operator is `2I - S`, where S is the normalised adjacency matrix, so
    nothing is decomposed.
    """

    name = "spectralcf"
    Settings = SpectralCFSettings

    @classmethod
    def resolve_settings(cls, settings: SpectralCFSettings, data: Interactions) -> SpectralCFSettings:
        return super().resolve_settings(settings.filled(combine="concat", epochs=8), data)
