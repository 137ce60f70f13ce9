"""MLP: a multi-layer perceptron on a user's and an item's embedding."""

from typing import Any, ClassVar

from neuralcf.core.settings import Grid
from neuralcf.models.ncf.family import PAPER, PAPER_GRID, PAPER_TOWERS, NCFScorer, TowerSettings
from neuralcf.models.ncf.network import NCF


class MLPSettings(TowerSettings):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": PAPER | {"layers": "64-32-16-8", "activation": "relu", "dropout": 0.0}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"layers": tuple(PAPER_TOWERS.values())}}


def tower_options(settings: TowerSettings) -> dict[str, Any]:
    """Return the arguments of `NCF` that describe its MLP branch and its initialisation."""
    options = settings.model_dump(include={"activation", "dropout", "init", "init_scale"})
    return options | {"layers": settings.layers or ()}


class MLPScorer(NCFScorer[TowerSettings]):
    """A tower of layers on the concatenated user and item.

    z_0 = [p_u ; q_i], z_l = act(W_l z_(l-1) + b_l), and s = h . z_L + b. `layers=16` is the paper's MLP-0,
    and `layers=16-8` its MLP-1.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "mlp"
    Settings = MLPSettings
    scores_per_sample = 3

    def build_network(self, users: int, items: int) -> NCF:
        return NCF(users, items, **tower_options(self.settings))
