"""How far a stage of training has come."""

from pydantic import BaseModel, ConfigDict

from neuralcf.core.report import Epoch


class TrainerState(BaseModel):
    """All that is needed to resume a stage, apart from its tensors. A checkpoint holds it as JSON."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    records: list[Epoch] = []
    """The record of each of the stage's epochs so far."""
    best_epoch: int | None = None
    best_score: float | None = None
    """The top validation score so far, negated for a metric where lower is better."""
    steps: int = 0
    """The optimiser's number of steps, earlier stages of the same trainer included."""
    epochs_done: int = 0
    """The trainer's number of epochs, its earlier stages included."""
    ended: bool = False
