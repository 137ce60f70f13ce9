"""GMF: generalised matrix factorisation."""

from typing import Any, ClassVar

from neuralcf.core.settings import Grid
from neuralcf.models.ncf.family import PAPER, PAPER_GRID, PAPER_TOWERS, NCFScorer, ProductSettings
from neuralcf.models.ncf.network import NCF


class GMFSettings(ProductSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {"paper": PAPER | {"factors": 8}}
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"factors": tuple(PAPER_TOWERS)}}


class GMFScorer(NCFScorer[ProductSettings]):
    """A learned weighting of the user-item product.

    s = h . (p_u * q_i) + b. With h fixed at 1, this would be plain matrix factorisation.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "gmf"
    Settings = GMFSettings
    scores_per_sample = 20

    def build_network(self, users: int, items: int) -> NCF:
        settings = self.settings
        return NCF(
            users, items, factors=settings.factors or 0, init=settings.init, init_scale=settings.init_scale
        )
