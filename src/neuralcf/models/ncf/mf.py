"""MF: matrix factorisation, trained by gradient descent."""

from typing import Any, ClassVar

from neuralcf.core.settings import Grid, Ranges, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.ncf.family import PAPER, PAPER_GRID, PAPER_TOWERS, NCFScorer, ProductSettings
from neuralcf.models.ncf.network import NCF
from neuralcf.training.settings import SOFTMAX


class MFSettings(ProductSettings):
    biases: bool = setting(False, "Add a bias for each user and each item, and one overall.")

    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": PAPER | {"factors": 8}}
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"factors": tuple(PAPER_TOWERS)}}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}

    @property
    def cosine(self) -> bool:
        """Whether the embeddings are normalised, so that the score is their cosine."""
        return self.loss in SOFTMAX and not self.biases

    def lacks_vectors(self) -> str | None:
        return "biases are added to them" if self.biases else None


class MFScorer(NCFScorer[MFSettings]):
    """Matrix factorisation: a plain dot product.

    s = p_u . q_i, with biases if they are asked for. Under the softmax and bsl losses it is a cosine, in
    training and in ranking.

    Koren et al., "Matrix Factorization Techniques for Recommender Systems", IEEE Computer 2009.
    """

    name = "mf"
    Settings = MFSettings
    scores_per_sample = 20
    decay = 3.0

    @classmethod
    def resolve_settings(cls, settings: MFSettings, data: Interactions) -> MFSettings:
        return super().resolve_settings(
            settings.filled(temperature=0.12) if settings.cosine else settings, data
        )

    def build_network(self, users: int, items: int) -> NCF:
        settings = self.settings
        options = settings.model_dump(include={"biases", "init", "init_scale"})
        return NCF(
            users, items, factors=settings.factors or 0, weighted=False, cosine=settings.cosine, **options
        )

    def stored_factors(self) -> tuple[str, str] | None:
        return None if self.settings.biases or self.settings.cosine else ("users", "items")
