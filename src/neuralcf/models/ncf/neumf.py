"""NeuMF: a GMF and an MLP under one output layer. The network itself is `NCF`, in network.py."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from neuralcf.core.settings import Grid, around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.ncf.family import PAPER_GRID, PAPER_TOWERS, NCFScorer, ProductSettings, TowerSettings
from neuralcf.models.ncf.gmf import GMFScorer
from neuralcf.models.ncf.mlp import MLPScorer, MLPSettings, tower_options
from neuralcf.models.ncf.network import NCF
from neuralcf.models.network.gradient import Pretraining
from neuralcf.nn.network import Network
from neuralcf.training.settings import GradientSettings

_SGD_RATE = 0.02


class NeuMFSettings(TowerSettings, ProductSettings):
    embeddings: Literal["separate", "shared"] | None = setting(
        None, "Whether the two branches have their own embeddings (the default) or the same."
    )
    fusion: Literal["output", "additive"] = setting(
        "output", "additive is the one-layer form h.act(p*q + W[p;q] + b), on shared embeddings."
    )
    pretrain: bool = setting(False, "Train a GMF and an MLP first, join them, and fine-tune with plain SGD.")
    alpha: float = setting(0.5, "The GMF's share when the two are joined.", ge=0, le=1)
    finetune_learning_rate: float | None = setting(
        None, "SGD's learning rate after pre-training. The layers' is 0.02 at most.", gt=0, search=around(10)
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": MLPSettings.presets["paper"] | {"factors": 8, "alpha": 0.5, "finetune_learning_rate": 0.001}
    }
    grids: ClassVar[dict[str, Grid]] = {
        "paper": PAPER_GRID | {("factors", "layers"): tuple(PAPER_TOWERS.items())}
    }

    @property
    def shared(self) -> bool:
        """Whether the two branches use the same embeddings."""
        return self.embeddings == "shared" or self.fusion == "additive"

    @model_validator(mode="after")
    def _branches_fit(self) -> Self:
        if self.fusion == "additive" and self.embeddings == "separate":
            raise ValueError("fusion=additive needs shared embeddings")
        if self.shared and self.pretrain:
            raise ValueError("Pre-training needs separate embeddings, as each branch learns its own")
        if self.layers and self.shared:
            width = self.factors or self.layers[0] // 2
            if self.fusion == "additive" and self.layers != (2 * width, width):
                raise ValueError(
                    f"fusion=additive has one layer: set layers={2 * width}-{width}, or layers=auto"
                )
            if self.layers[0] != 2 * width:
                raise ValueError(
                    f"Shared embeddings of {width} factors make the tower's input {2 * width} wide, not "
                    f"{self.layers[0]}: change factors or layers"
                )
        return self

    def unused(self) -> dict[str, str]:
        reason = "it belongs to pre-training, so set pretrain=true"
        return super().unused() | (
            {} if self.pretrain else {"alpha": reason, "finetune_learning_rate": reason}
        )


class _FineTuningSettings(NeuMFSettings):
    rate_name = "finetune_learning_rate"


class NeuMFScorer(NCFScorer[NeuMFSettings]):
    """GMF and an MLP, joined in one output layer.

    s = h . [p_u * q_i ; z_L] + b, where z_L is the MLP's last hidden layer, and each branch has embeddings of
    its own unless they are shared.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "neumf"
    Settings = NeuMFSettings
    scores_per_sample = 4

    @classmethod
    def resolve_settings(cls, settings: NeuMFSettings, data: Interactions) -> NeuMFSettings:
        if settings.shared:
            tower_width = settings.layers and settings.layers[0] // 2
            width = settings.factors or tower_width or super().resolve_settings(settings, data).factors or 0
            layers = (2 * width, width) if settings.fusion == "additive" else (2 * width, 32, 16, 8)
            settings = settings.filled(factors=width, layers=layers, embeddings="shared")
        settings = super().resolve_settings(settings.filled(embeddings="separate"), data)
        if not settings.pretrain:
            return settings
        # The loss is a mean, so one embedding's gradient shrinks as the batch grows.
        return settings.filled(finetune_learning_rate=rounded(_SGD_RATE * (settings.batch_size or 0)))

    def build_network(self, users: int, items: int) -> NCF:
        settings = self.settings
        return NCF(
            users,
            items,
            factors=settings.factors or 0,
            shared=settings.shared,
            additive=settings.fusion == "additive",
            **tower_options(settings),
        )

    # Pre-training, as in section 3.4.1 of the paper

    def pretraining(self, data: Interactions) -> list[Pretraining]:
        if not self.settings.pretrain:
            return []
        return [Pretraining("gmf", GMFScorer(self.settings)), Pretraining("mlp", MLPScorer(self.settings))]

    def load_pretrained(self, network: Network, pretrained: list[Network], completed: bool) -> None:
        gmf, mlp = pretrained
        assert isinstance(network, NCF) and isinstance(gmf, NCF) and isinstance(mlp, NCF)
        network.load_pretrained(gmf, mlp, self.settings.alpha if completed else 1.0)

    def fine_tuning_settings(self) -> GradientSettings | None:
        """Fine-tune with plain SGD, as the joined network has no moments for Adam."""
        if not self.settings.pretrain:
            return None
        rate = self.settings.finetune_learning_rate or 0
        sgd = {"optimizer": "sgd", "learning_rate": rate, "layer_learning_rate": min(rate, _SGD_RATE)}
        settings = _FineTuningSettings.model_construct(**dict(self.settings))
        return settings.model_copy(update=sgd | {"weight_decay": 0.0})
