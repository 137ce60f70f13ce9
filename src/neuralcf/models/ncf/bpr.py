"""BPR-MF: matrix factorisation under the pairwise ranking loss."""

from typing import Any, ClassVar, Literal

from neuralcf.core.settings import Grid, Ranges, setting
from neuralcf.models.graph.family import NGCF_GRID
from neuralcf.models.ncf.family import PAPER, NCFScorer, ProductSettings
from neuralcf.models.ncf.network import NCF
from neuralcf.training.settings import ranking_only


class BPRSettings(ProductSettings):
    task: Literal["ranking"] = ranking_only()
    loss: Literal["bpr"] = setting("bpr", "For other losses, use mf.")

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": PAPER
        | {"factors": 64, "loss": "bpr", "negatives": 1, "batch_size": 1024, "l2": 1e-5, "epochs": 400}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": NGCF_GRID}
    ranges: ClassVar[Ranges] = {"layer_learning_rate": None}

    def unused(self) -> dict[str, str]:
        idle = dict.fromkeys(("init", "layer_learning_rate"), "this model has only embeddings")
        return super().unused() | idle


class BPRScorer(NCFScorer[BPRSettings]):
    """Matrix factorisation under the pairwise loss.

    s = p_u . q_i, trained so that a positive outscores a sampled negative.

    Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.
    """

    name = "bpr"
    Settings = BPRSettings
    scores_per_sample = 20
    decay = 2.0

    def build_network(self, users: int, items: int) -> NCF:
        options = self.settings.model_dump(include={"init", "init_scale"})
        return NCF(users, items, factors=self.settings.factors or 0, weighted=False, **options)

    def stored_factors(self) -> tuple[str, str]:
        return "users", "items"
