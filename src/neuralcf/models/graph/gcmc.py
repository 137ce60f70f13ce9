"""GC-MC (van den Berg et al., 2017): one graph convolution, decoded by a dot product or into a rating."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse
from torch import Tensor

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.core.settings import Grid, Ranges, one_of, setting
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, require, vector
from neuralcf.models.gradient import GradientModel
from neuralcf.models.graph.bilinear import BilinearNetwork
from neuralcf.models.graph.family import (
    AS_NGCF_BASELINE,
    MOST_DEPTH,
    NGCF_DROPOUTS,
    NGCF_GRID,
    GraphModel,
    GraphSettings,
)
from neuralcf.models.graph.layers import GCMCLayer, Layer
from neuralcf.nn.network import Network
from neuralcf.training.autograd import AutogradStep
from neuralcf.training.defaults import with_step_sizes
from neuralcf.training.losses import level_loss
from neuralcf.training.settings import GradientSettings
from neuralcf.training.step import Step

_MOST_LEVELS = 21
_SPARSE_FROM = 10_000
_FOR_SPARSE = {"epochs": 6, "learning_rate": 0.12, "weight_decay": 0.2, "layer_learning_rate": 0.0003}
"""Where most items are rare, quick layers outgrow the decay and learn the edges by heart."""
_OF_RANKING = ("depth", "combine", "edge_dropout", "init", "init_scale", "pretrain", "cosine")


class GCMCSettings(GraphSettings):
    hidden: int = setting(
        200, "For ratings, the width of the convolution.", ge=1, search=one_of(100, 200, 500)
    )
    accumulate: Literal["concat", "sum"] = setting(
        "concat", "For ratings: the levels split that width, or each adds to what the lower ones send."
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": AS_NGCF_BASELINE | {"depth": 1, "message_dropout": 0.1, "init": "xavier"}
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": NGCF_GRID | {"message_dropout": NGCF_DROPOUTS, "edge_dropout": NGCF_DROPOUTS}
    }
    ranges: ClassVar[Ranges] = GraphSettings.ranges | {"message_dropout": one_of(0, 0.1, 0.3, 0.5, 0.7)}

    @property
    def layer(self) -> type[Layer]:
        return GCMCLayer

    def unused(self) -> dict[str, str]:
        if self.task == "ratings":
            return super().unused() | dict.fromkeys(_OF_RANKING, "it belongs to ranking")
        return super().unused() | dict.fromkeys(("hidden", "accumulate"), "it belongs to --task ratings")


class GCMC(GraphModel[GCMCSettings]):
    """A graph auto-encoder. For ratings it predicts the chance of each level, and gives their mean."""

    name = "gcmc"
    Settings = GCMCSettings

    def _resolve(self, settings: GCMCSettings, data: Interactions) -> GCMCSettings:
        if settings.task == "ranking":
            if len(data.items) > _SPARSE_FROM and settings.learning_rate is None and not settings.cosine:
                settings = settings.filled(**_FOR_SPARSE)
            return super()._resolve(settings.filled(depth=1, combine="concat", epochs=10), data)
        assert data.rating is not None
        self._levels = np.unique(data.rating[~np.isnan(data.rating)])
        if len(self._levels) > _MOST_LEVELS:  # so many edge types would each have too few edges
            self._levels = np.linspace(self._levels[0], self._levels[-1], 11, dtype=np.float32)
        if len(self._levels) < 2:
            raise NeuralCFError(
                "gcmc tells rating levels apart, and this log has only one. Check --rating-col."
            )
        # The edge being predicted is also an input, and only heavy dropout keeps it from being read off.
        heavy = {
            name: 0.7 for name in ("node_dropout", "message_dropout") if name not in settings.model_fields_set
        }
        settings = settings.model_copy(update=heavy).filled(epochs=70, optimizer="adam")
        return with_step_sizes(
            settings, data, rate=0.08, decay=0.0, layer_rate=0.01, steps=10, most_rows=np.inf
        )

    def _build(self, users: int, items: int, depth: int = MOST_DEPTH) -> Any:
        if not self._rates:
            return super()._build(users, items, depth)
        names = {"hidden", "factors", "accumulate", "node_dropout", "message_dropout"}
        return BilinearNetwork(users, items, self._levels, **self.settings.model_dump(include=names))

    def _step(self, network: Network, settings: GradientSettings, run: Run) -> Step:
        if isinstance(network, BilinearNetwork):
            return AutogradStep(network, settings, loss=level_loss(network.level_of))
        return super()._step(network, settings, run)

    def _rating_scale(self, query: Query, items: np.ndarray | None) -> tuple[np.ndarray | float, float]:
        return 0.0, 1.0

    def _guess(self, query: Query, rows: sparse.csr_array) -> Tensor:
        return GradientModel._guess(self, query, rows) if self._rates else super()._guess(query, rows)

    def _working_numbers(self, network: Network, data: Interactions) -> int:
        if not self._rates:
            return super()._working_numbers(network, data)
        return 6 * sum(data.shape) * network.get_parameter("users").shape[1] + 12 * len(data)

    @property
    def _reads_log(self) -> bool:
        return self._rates

    def _tidy(self) -> None:
        return GradientModel._tidy(self) if self._rates else super()._tidy()

    def _state(self) -> Tensors:
        return GradientModel._state(self) if self._rates else super()._state()

    def _restore(self, state: Tensors) -> None:
        if not self._rates:
            return super()._restore(state)
        self._levels = vector(state, "levels", np.float32)
        require(len(self._levels) > 1, "levels")
        return GradientModel._restore(self, state)
