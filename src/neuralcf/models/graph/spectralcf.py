"""SpectralCF: convolution in the spectrum of the user-item graph."""

from typing import Literal

from neuralcf.data.interactions import Interactions
from neuralcf.models.graph.family import GraphScorer, GraphSettings
from neuralcf.models.graph.layers import GraphConv, SpectralConv
from neuralcf.training.settings import ranking_only


class SpectralCFSettings(GraphSettings):
    task: Literal["ranking"] = ranking_only()

    @property
    def layer(self) -> type[GraphConv]:
        return SpectralConv


class SpectralCFScorer(GraphScorer[SpectralCFSettings]):
    """Convolution in the graph's spectrum.

    E^l = sigmoid((U U' + U Lambda U') E^(l-1) W), for the eigenvectors U and eigenvalues Lambda of the
    Laplacian.

    Zheng et al., "Spectral Collaborative Filtering", RecSys 2018.
    """

    name = "spectralcf"
    Settings = SpectralCFSettings

    @classmethod
    def resolve_settings(cls, settings: SpectralCFSettings, data: Interactions) -> SpectralCFSettings:
        return super().resolve_settings(settings.filled(combine="concat", epochs=8), data)
