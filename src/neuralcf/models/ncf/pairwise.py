"""ConvNCF, CMN and LRML, which score each pair separately. They need PyTorch even to answer requests."""

from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import model_validator

from neuralcf.core.settings import Grid, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.graph.family import AS_NGCF_BASELINE, NGCF_GRID
from neuralcf.models.network.scorer import NetworkScorer
from neuralcf.ranking.protocols import ExportedTables
from neuralcf.ranking.scorer import encode
from neuralcf.ranking.scores import ScoreFunction
from neuralcf.training.defaults import epochs_for, shortlist_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings, ranking_only, shortlist


class RerankerSettings(GradientSettings):
    task: Literal["ranking"] = ranking_only()
    factors: int = setting(64, "The width of the embeddings.", ge=1)
    pretrain: bool = setting(
        True, "Whether to start from the embeddings of a bpr model, which is trained first with its defaults."
    )
    init: Literal["product", "normal"] = setting(
        "product",
        "How the network is initialised. With product, it starts as the dot product of the embeddings, and "
        "learns to correct that. With normal, it starts at random.",
    )
    shortlist: int = setting(
        100,
        "The number of candidates that the network scores for each list. The dot product of the embeddings "
        "chooses them. 0 scores every item.",
        ge=0,
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "bpr"}

    def lacks_vectors(self) -> str | None:
        return "this model passes each pair through a network"

    @property
    def product_ranks(self) -> bool:
        """Whether the embeddings' dot product approximates the score, so that it can choose a shortlist."""
        return self.pretrain or self.init == "product"

    @property
    def starts_as_bpr(self) -> bool:
        """Whether the network scores as a trained `bpr` does before its first step."""
        return self.pretrain and self.init == "product"

    def unused(self) -> dict[str, str]:
        reason = "with init=normal and no pre-training the dot product says nothing, so all items are scored"
        return super().unused() | ({} if self.product_ranks else {"shortlist": reason})


R = TypeVar("R", bound=RerankerSettings)


class RerankerScorer(NetworkScorer[R]):
    """A costly pair-scoring network, which re-ranks the best items by the dot product of its embeddings."""

    @classmethod
    def resolve_settings(cls, settings: R, data: Interactions) -> R:
        """Use more weight decay than `bpr` does, since growing layers undo some of the embeddings' decay."""
        epochs = epochs_for(data, 2e6, 3, 6) if settings.pretrain else epochs_for(data, 5e6)
        settings = with_negatives(settings.filled(epochs=epochs), data, per_row=2, temperature=1.0)
        rate, decay = (0.04, 8.0) if settings.pretrain else (0.15, 3.0)
        layer_rate = 0.0001 if settings.starts_as_bpr else 0.001
        return with_step_sizes(settings, data, rate=rate, decay=decay, layer_rate=layer_rate, most_rows=4096)

    def for_lists(self) -> ScoreFunction:
        return super().for_lists() if self.settings.product_ranks else self.network.for_lists(self)

    def item_vectors(self) -> np.ndarray | None:
        return super().item_vectors() if self.settings.product_ranks else None

    def _approximate_scores(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return self.network.dot_products(encode(self, query).embeddings, items)


class ConvNCFSettings(RerankerSettings):
    factors: int = setting(
        32, "The width of the embeddings. It must be a power of two.", ge=2, le=512, search=one_of(16, 32, 64)
    )
    channels: int = setting(
        8, "The number of feature maps in each convolution.", ge=2, search=one_of(8, 16, 32)
    )

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        if self.factors & (self.factors - 1):
            raise ValueError(
                f"Each convolution halves the map, so factors must be a power of two, not {self.factors}"
            )
        return self


class ConvNCFScorer(RerankerScorer[ConvNCFSettings]):
    """Convolutions over the user-item outer product.

    2 x 2 convolutions of stride 2 shrink the interaction map to one score.

    He et al., "Outer Product-based Neural Collaborative Filtering", IJCAI 2018.

    It trains a `bpr` first, starts as that dot product unless `init=normal`, and then trains the whole
    network for 3 to 6 epochs. The layers move slowly and have no penalty. The embeddings decay harder, since
    growing layers would otherwise undo that decay. If no epoch validates as well as the start, the start is
    kept.
    """

    name = "convncf"
    Settings = ConvNCFSettings
    learner_path = "ncf.pairwise_learners.ConvNCFLearner"

    def exported_tables(self) -> ExportedTables:
        return self.learner("Exporting").exported_tables()


class CMNSettings(RerankerSettings):
    hops: int = setting(
        2,
        "The number of rounds of attention over the item's other users.",
        ge=1,
        le=16,
        search=one_of(1, 2, 3),
    )
    neighbours: int = setting(
        10, "The maximum number of an item's users that attention reads.", ge=1, search=one_of(10, 25, 50)
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE
        | {"hops": 2, "neighbours": 100, "init": "normal", "shortlist": 1000}
        | {"pretrain": True}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID}


class CMNScorer(RerankerScorer[CMNSettings]):
    """Attention over the other users of an item.

    The product of a user's and an item's embedding is joined with what several hops of attention read from
    the item's other users.

    Ebesu et al., "Collaborative Memory Network for Recommendation Systems", SIGIR 2018.

    Unlike the paper's, it reads a fixed sample of `neighbours` users, never the one asked about, and starts
    from `bpr` and not GMF. It trains as `convncf` does, and `sampler=hard` chooses by the dot product. The
    preset is NGCF's recipe for this baseline on Gowalla, and still re-ranks a shortlist.
    """

    name = "cmn"
    Settings = CMNSettings
    learner_path = "ncf.pairwise_learners.CMNLearner"


class LRMLSettings(GradientSettings):
    task: Literal["ranking"] = ranking_only()
    loss: Literal["hinge"] = setting(
        "hinge", "The loss, which is always the hinge loss max(0, margin + negative score - positive score)."
    )  # type: ignore[assignment]
    factors: int = setting(64, "The width of the embeddings.", ge=1, search=one_of(32, 64, 128))
    memories: int = setting(
        10, "The number of relation vectors in the memory.", ge=1, search=one_of(5, 10, 20, 50)
    )
    margin: float = setting(
        0.75,
        "The margin by which a positive item must be nearer to the user than a negative one.",
        gt=0,
        search=one_of(0.2, 0.5, 0.75, 1),
    )
    equations: Literal["paper", "code"] = setting(
        "paper",
        "Whether to follow the paper or its authors' code. The code trains on distances that are not "
        "squared, and gives a negative the relation vector of the row's positive.",
    )
    shortlist: int | None = shortlist()

    def lacks_vectors(self) -> str | None:
        return "this model's score is a distance"


class LRMLScorer(NetworkScorer[LRMLSettings]):
    """Metric learning, with a learned step from user to item.

    s = -|p_u + r - q_i|^2, where attention over a small memory gives the relation r.

    Tay et al., "Latent Relational Metric Learning via Memory-based Attention for Collaborative Ranking",
    WWW 2018.

    It uses the hinge loss, and scales the embeddings into the unit ball as they are read. `equations=code`
    trains as the authors' code does.
    """

    needs_surrogate = True
    name = "lrml"
    Settings = LRMLSettings
    learner_path = "ncf.pairwise_learners.LRMLLearner"
    scores_per_sample = 2

    @classmethod
    def resolve_settings(cls, settings: LRMLSettings, data: Interactions) -> LRMLSettings:
        settings = settings.filled(epochs=epochs_for(data, 6e6), shortlist=shortlist_for(data))
        settings = with_negatives(settings, data, per_row=2, temperature=1.0)
        return with_step_sizes(settings, data, rate=0.1, decay=3.0, layer_rate=0.002)
