"""SpectralCF (Zheng et al., RecSys 2018): E^l = sig((U U' + U Lam U') E^(l-1) W)."""

from typing import Literal

from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.family import GraphModel, GraphSettings
from neuralcf.models.graph.layers import GraphConv, SpectralConv
from neuralcf.training.settings import ranking_only


class SpectralCFSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()

    @property
    def layer(self) -> type[GraphConv]:
        return SpectralConv


class SpectralCF(GraphModel[SpectralCFSettings]):
    """Convolution in the spectrum of the user-item graph."""

    name = "spectralcf"
    Settings = SpectralCFSettings

    def _resolve(self, settings: SpectralCFSettings, data: Interactions) -> SpectralCFSettings:
        return super()._resolve(settings.filled(combine="concat", epochs=8), data)
