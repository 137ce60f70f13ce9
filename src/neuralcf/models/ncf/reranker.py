"""What ConvNCF and CMN share: they start from BPR-MF's embeddings, whose product draws up a shortlist."""

from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import torch

from neuralcf.core.run import Run
from neuralcf.core.settings import setting
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.validation import Validation
from neuralcf.models.factorization.bpr import BPR
from neuralcf.models.gradient import GradientModel
from neuralcf.models.ncf.family import family_step
from neuralcf.models.scoring import Asked, rows_of
from neuralcf.nn.network import Network
from neuralcf.training.defaults import epochs_for, with_negatives, with_step_sizes
from neuralcf.training.settings import GradientSettings, ranking_only
from neuralcf.training.step import Step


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

    def unused(self) -> dict[str, str]:
        reason = "with init=normal and no pre-training the dot product says nothing, so all items are scored"
        return super().unused() | ({} if self.product_ranks else {"shortlist": reason})


R = TypeVar("R", bound=RerankerSettings)


class Reranker(GradientModel[R]):
    scores_per_sample = 8

    def _resolve(self, settings: R, data: Interactions) -> R:
        settings = settings.filled(
            epochs=epochs_for(data, 1e5, 1, 3) if settings.pretrain else epochs_for(data, 5e6)
        )
        settings = with_negatives(settings, data, per_row=1, temperature=1.0)
        rate, decay = (0.02, 0.0) if settings.pretrain else (0.15, 3.0)
        return with_step_sizes(settings, data, rate=rate, decay=decay, layer_rate=0.001, most_rows=4096)

    def _step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        return family_step(network, settings, run)

    def _start(self, data: Interactions, run: Run, validation: Validation | None) -> Network:
        network = super()._start(data, run, validation)
        if self.settings.pretrain:
            bpr = BPR(factors=self.settings.factors)
            bpr.settings = bpr._resolve(bpr.settings, data)
            mf = self._fresh(bpr._build(*data.shape), data, run)
            try:
                self._train("mf", mf, bpr.settings, data, run, None)
            finally:  # even a run that is interrupted ends with a whole network
                with torch.no_grad():
                    for name, table in mf.state_dict().items():
                        network.get_parameter(name)[:, : self.settings.factors] = table
                self._network = network
                self._refresh()
        return network

    def _rough(self, state: Asked, items: np.ndarray | None) -> np.ndarray:
        return (state.vectors @ rows_of(self._vectors[1], items).T).cpu().numpy()

    @property
    def _shortlist(self) -> int | None:
        return super()._shortlist if self.settings.product_ranks else None
