"""The record of a training run, as `info` shows it and the model file keeps it."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Epoch(_Record):
    """One pass over the training examples."""

    stage: str
    """`train`; `gmf` and `mlp` in pre-training; `finish` for the closing passes over all rows; `update`."""
    epoch: int
    loss: float
    validation: float | None = None
    seconds: float | None = None
    exchange_seconds: float | None = None
    """How many of those the main worker spent exchanging gradients, waiting included."""


class ValidationReport(_Record):
    """How the model and the baselines scored on the held-out rows."""

    by: str
    rows: int
    users: int
    """How many users were ranked for: a seeded sample of those with held-out rows."""
    candidates: int | None
    """How many items were ranked, where that was a sample too."""
    metric: str
    """The metric that chose the best epoch."""
    best_epoch: int | None
    metrics: dict[str, float]
    baselines: dict[str, dict[str, float]]
    members: dict[str, dict[str, float]] = {}
    """For a blend, the metrics of each member alone."""


class UpdateReport(_Record):
    """What an update added and removed."""

    number: int = 1
    """How many updates the model has had, with this one."""
    new_events: int
    repeated_events: int
    """Rows that the model held already."""
    new_users: int
    new_items: int
    forgotten_users: int


class TrainingReport(_Record):
    """The whole record of a fit, and of the latest update since."""

    seed: int
    validation: ValidationReport | None = None
    half_life: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """In days, of the `trending` baseline and fallback; None for a log with no times."""
    epochs: list[Epoch] = []
    interrupted: bool = False
    update: UpdateReport | None = None
    """The latest one."""
    seconds: float | None = None

    def for_update(self, update: UpdateReport) -> Self:
        """Return a copy that records another update, without the epochs of the one before."""
        update = update.model_copy(update={"number": 1 + (self.update.number if self.update else 0)})
        epochs = [epoch for epoch in self.epochs if not epoch.stage.endswith("update")]
        return self.model_copy(update={"update": update, "epochs": epochs})
