"""Neural matrix factorisation: s = h.[p*q ; z_k] + b, a GMF and an MLP under one output layer."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from neuralcf.core.run import Run
from neuralcf.core.settings import Grid, around, rounded, setting
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.validation import Validation
from neuralcf.models.ncf.family import PAPER_GRID, PAPER_TOWERS, Family, ProductSettings, TowerSettings
from neuralcf.models.ncf.gmf import product_network
from neuralcf.models.ncf.mlp import MLPSettings, tower_network
from neuralcf.models.ncf.network import NCF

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
        return self.embeddings == "shared" or self.fusion == "additive"

    @model_validator(mode="after")
    def _branches_fit(self) -> Self:
        if self.fusion == "additive" and self.embeddings == "separate":
            raise ValueError("fusion=additive needs shared embeddings")
        if self.shared and self.pretrain:
            raise ValueError("Pre-training needs separate embeddings, as each branch learns its own")
        if self.layers and (self.shared or self.fusion == "additive"):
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


class _FineTuning(NeuMFSettings):
    rate_name = "finetune_learning_rate"


class NeuMF(Family[NeuMFSettings]):
    """GMF and an MLP, joined in one output layer (He et al., WWW 2017)."""

    name = "neumf"
    Settings = NeuMFSettings
    scores_per_sample = 4

    def _resolve(self, settings: NeuMFSettings, data: Interactions) -> NeuMFSettings:
        if settings.shared:
            given = settings.layers and settings.layers[0] // 2
            width = settings.factors or given or super()._resolve(settings, data).factors or 0
            layers = (2 * width, width) if settings.fusion == "additive" else (2 * width, 32, 16, 8)
            settings = settings.filled(factors=width, layers=layers, embeddings="shared")
        settings = super()._resolve(settings.filled(embeddings="separate"), data)
        # The loss is a mean, so one embedding's gradient shrinks as the batch grows.
        return settings.filled(
            finetune_learning_rate=rounded(_SGD_RATE * (settings.batch_size or 0))
            if settings.pretrain
            else None
        )

    def _build(self, users: int, items: int) -> NCF:
        s = self.settings
        return tower_network(
            users, items, s, factors=s.factors, shared=s.shared, additive=s.fusion == "additive"
        )

    def _learn(self, data: Interactions, run: Run, validation: Validation | None) -> int | None:
        s = self.settings
        if not s.pretrain:
            return super()._learn(data, run, validation)
        self._check_memory(data, run, validation is not None)
        gmf, mlp, joined = (
            product_network(*data.shape, s),
            tower_network(*data.shape, s),
            self._build(*data.shape),
        )
        for network in (gmf, mlp, joined):
            self._fresh(network, data, run)
        alpha = 1.0
        try:
            self._train("gmf", gmf, s, data, run, validation)
            self._train("mlp", mlp, s, data, run, validation)
            alpha = s.alpha
        finally:  # even a run that is interrupted ends with a whole NeuMF
            joined.load_pretrained(gmf, mlp, alpha)
            self._network = joined
            self._refresh()
        plain = {
            "optimizer": "sgd",
            "learning_rate": s.finetune_learning_rate,
            "layer_learning_rate": min(s.finetune_learning_rate or 0, _SGD_RATE),
        }
        tuning = _FineTuning.model_construct(**dict(s)).model_copy(update=plain | {"weight_decay": 0.0})
        return self._train("train", joined, tuning, data, run, validation, judge_start=True)
