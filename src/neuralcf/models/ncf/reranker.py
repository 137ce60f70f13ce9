"""What ConvNCF and CMN share: BPR-MF's embeddings, which start them and retrieve their shortlist."""

from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from neuralcf.core.settings import setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.models.ncf.bpr import BPRScorer, BPRSettings
from neuralcf.models.network.gradient import GradientScorer, Pretraining
from neuralcf.models.network.shortlist import rows_of
from neuralcf.nn.network import Network
from neuralcf.ranking.scorer import encode
from neuralcf.training.defaults import epochs_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings, ranking_only


class RerankerSettings(GradientSettings):
    task: Literal["ranking"] = ranking_only()
    factors: int = setting(64, "The width of the embeddings.", ge=1)
    pretrain: bool = setting(True, "Start from the embeddings of a default bpr.")
    init: Literal["product", "normal"] = setting(
        "product", "product starts the network as the dot product, which it then learns to correct."
    )
    shortlist: int = setting(
        100, "For a list, score so many items: the best by the dot product. 0 means all of them.", ge=0
    )

    defaults: ClassVar[dict[str, Any]] = {"loss": "bpr"}

    def lacks_vectors(self) -> str | None:
        return "this model passes each pair through a network"

    @property
    def product_ranks(self) -> bool:
        """Whether anything ties the embeddings' dot product to the score."""
        return self.pretrain or self.init == "product"

    @property
    def starts_as_bpr(self) -> bool:
        """Whether the network scores as a trained `bpr` does before its first step."""
        return self.pretrain and self.init == "product"

    def unused(self) -> dict[str, str]:
        reason = "with init=normal and no pre-training the dot product says nothing, so all items are scored"
        return super().unused() | ({} if self.product_ranks else {"shortlist": reason})


R = TypeVar("R", bound=RerankerSettings)


class RerankerScorer(GradientScorer[R]):
    """A costly pair-scoring network, which re-ranks the best items by the dot product of its embeddings."""

    scores_per_sample = 8

    @classmethod
    def resolve_settings(cls, settings: R, data: Interactions) -> R:
        """Decay a trained `bpr` harder than it was, as growing layers undo some of the embeddings' decay."""
        epochs = epochs_for(data, 2e6, 3, 6) if settings.pretrain else epochs_for(data, 5e6)
        settings = with_negatives(settings.filled(epochs=epochs), data, per_row=2, temperature=1.0)
        rate, decay = (0.04, 8.0) if settings.pretrain else (0.15, 3.0)
        layer_rate = 0.0001 if settings.starts_as_bpr else 0.001
        return with_step_sizes(settings, data, rate=rate, decay=decay, layer_rate=layer_rate, most_rows=4096)

    def fine_tuning_settings(self) -> GradientSettings | None:
        return self.settings if self.settings.starts_as_bpr else None

    def pretraining(self, data: Interactions) -> list[Pretraining]:
        if not self.settings.pretrain:
            return []
        settings = BPRScorer.resolve_settings(BPRSettings.make({"factors": self.settings.factors}), data)
        return [Pretraining("mf", BPRScorer(settings), early_stopping=False)]

    def load_pretrained(self, network: Network, pretrained: list[Network], completed: bool) -> None:
        for name in network.tables:
            network.get_parameter(name)[:, : self.settings.factors] = pretrained[0].get_parameter(name)

    @property
    def shortlist(self) -> int | None:
        return super().shortlist if self.settings.product_ranks else None

    def approximate_scores(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        return (encode(self, query).embeddings @ rows_of(self.item_embeddings, items).T).cpu().numpy()
