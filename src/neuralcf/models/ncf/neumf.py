"""The models with a tower: MLP, and NeuMF, which joins it with a GMF. Their network is in network.py."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from neuralcf.core.own_code import OwnCode
from neuralcf.core.settings import Grid, around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.models.ncf.family import (
    PAPER,
    PAPER_GRID,
    PAPER_TOWERS,
    NCFScorer,
    ProductSettings,
    TowerSettings,
)
from neuralcf.models.ncf.fitted import Architecture
from neuralcf.training.settings import own_network

SGD_RATE = 0.02
"""The rate of fine-tuning for a batch of one."""


class MLPSettings(TowerSettings):
    network: OwnCode | None = own_network()

    of_network = ("layers", "activation", "dropout")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": PAPER | {"layers": "64-32-16-8", "activation": "relu", "dropout": 0.0}
    }
    grids: ClassVar[dict[str, Grid]] = {"paper": PAPER_GRID | {"layers": tuple(PAPER_TOWERS.values())}}


class MLPScorer(NCFScorer[TowerSettings]):
    """A multi-layer perceptron on the user's and the item's embeddings.

    z_0 = [p_u ; q_i], z_l = act(W_l z_(l-1) + b_l), and s = h . z_L + b. `layers=16` is the paper's MLP-0,
    and `layers=16-8` its MLP-1.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "mlp"
    Settings = MLPSettings
    scores_per_sample = 3

    @property
    def architecture(self) -> Architecture:
        return Architecture(layers=self.settings.layers or (), activation=self.settings.activation)


class NeuMFSettings(TowerSettings, ProductSettings):
    embeddings: Literal["separate", "shared"] | None = setting(
        None, "Whether the GMF and MLP branches have separate embeddings (the default) or share them."
    )
    fusion: Literal["output", "additive"] = setting(
        "output",
        "How the two branches are joined. output joins them in the output layer, as in the paper. additive "
        "uses one hidden layer, h.act(p*q + W[p;q] + b), on shared embeddings.",
    )
    pretrain: bool = setting(
        False, "Whether to train a GMF and an MLP separately first, join them, and then fine-tune the result."
    )
    alpha: float = setting(
        0.5,
        "The weight of the pre-trained GMF when it is joined with the MLP, which gets 1 - alpha.",
        ge=0,
        le=1,
    )
    finetune_learning_rate: float | None = setting(
        None,
        "The learning rate for fine-tuning after pre-training. With SGD, the hidden layers' rate is capped "
        "at 0.02.",
        gt=0,
        search=around(10),
    )
    finetune_optimizer: Literal["sgd", "adam"] = setting(
        "sgd",
        "The optimiser for fine-tuning after pre-training. The paper uses sgd, and the example in its "
        "authors' code uses adam.",
        exclude_if=lambda name: name == "sgd",  # so the models and studies from before it keep their hashes
    )
    network: OwnCode | None = own_network()

    of_network = ("factors", "layers", "activation", "dropout")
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
        if self.finetune_optimizer == "adam" and self.optimizer == "sgd":
            raise ValueError(
                "finetune_optimizer=adam reuses Adam's learning rates, so it needs optimizer=adam"
            )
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
        idle = () if self.pretrain else ("alpha", "finetune_learning_rate", "finetune_optimizer")
        return super().unused() | dict.fromkeys(idle, "it applies only to pre-training, so set pretrain=true")


class NeuMFScorer(NCFScorer[NeuMFSettings]):
    """GMF and an MLP, joined in one output layer.

    s = h . [p_u * q_i ; z_L] + b, where z_L is the MLP's last hidden layer, and each branch has embeddings of
    its own unless they are shared.

    He et al., "Neural Collaborative Filtering", WWW 2017.
    """

    name = "neumf"
    Settings = NeuMFSettings
    learner_path = "ncf.learners.NeuMFLearner"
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
        if settings.finetune_optimizer == "adam":
            return settings.filled(finetune_learning_rate=settings.learning_rate)
        # The loss is a mean, so one embedding's gradient shrinks as the batch grows.
        return settings.filled(finetune_learning_rate=rounded(SGD_RATE * (settings.batch_size or 0)))

    @property
    def architecture(self) -> Architecture:
        settings = self.settings
        return Architecture(
            settings.factors or 0,
            settings.layers or (),
            settings.activation,
            shared=settings.shared,
            additive=settings.fusion == "additive",
        )
