"""The record of a training run, as `info` shows it and the model file keeps it."""

from time import time_ns
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

FEWEST_USERS_TO_COMPARE = 30
"""With fewer scored users than this, no model is said to beat another, whatever the figures."""
ROW_FILTERS = ("where", "min_user_count", "min_item_count")
"""The reading options that a model applies again to the rows of an update or an evaluation."""


def release() -> str:
    """Return the version of neuralcf that is installed."""
    from importlib.metadata import version  # it is slow to import

    return version("neuralcf")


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
    """The seconds that the main worker spent exchanging gradients, waiting included."""


class ReplayReport(_Record):
    """How a blend scored in a replay of the held-out rows, as means over a sample of its requests."""

    requests: int
    live: dict[str, float]
    """The metrics when every earlier held-out row is recorded before a request."""
    frozen: dict[str, float]
    """The metrics on the same requests when no row is recorded."""


class ValidationReport(_Record):
    """How the model and the baselines scored on the held-out rows."""

    by: str
    rows: int
    users: int
    """The number of users who were scored: a seeded sample of those with held-out rows."""
    candidates: int | None
    """The number of items that were ranked, or None if the whole catalogue was."""
    metric: str
    """The metric that chose the best epoch."""
    best_epoch: int | None
    metrics: dict[str, float]
    baselines: dict[str, dict[str, float]]
    members: dict[str, dict[str, float]] = {}
    """For a blend, the metrics of each member alone."""
    replay: ReplayReport | None = None


class UpdateReport(_Record):
    """The counts of the events, users and items that an update added or removed."""

    number: int = 1
    """How many updates the model has had, with this one."""
    new_events: int
    repeated_events: int
    """Rows that the model held already."""
    new_users: int
    new_items: int
    forgotten_users: int


class StoreMark(_Record):
    """How far a model has learned a store's events: up to a position, and up to a time."""

    store_id: str
    position: int = Field(ge=0, lt=2**62)
    time: int | None = Field(default=None, ge=-(2**62), lt=2**62)
    """The last time of the exports that the model has learned, in microseconds since 1970."""

    def with_export(self, span: tuple[int, int] | None) -> Self:
        """Return the mark of a model that also learns an export, given that export's span of time."""
        if span is None:
            return self
        end = min(int(span[1]), time_ns() // 1000)
        return self.model_copy(update={"time": end if self.time is None else max(end, self.time)})


class Origin(_Record):
    """Where a log was read from, and how. The source is only a record, and is never opened again."""

    source: str | None = None
    """The path, name or URL as it was given, with no password. None for a table in memory."""
    options: dict[str, Any] = {}
    """The reading options that were given, such as `where`."""
    store: StoreMark | None = Field(default=None, exclude=True)
    """How much of a store the log holds. A fit moves this to its report."""

    @property
    def row_filters(self) -> dict[str, Any]:
        """The reading options that filter rows, which `ROW_FILTERS` names."""
        return {name: self.options[name] for name in ROW_FILTERS if name in self.options}


class Lineage(_Record):
    """Where a model came from."""

    release: str
    training: Origin
    fit_options: dict[str, Any]
    """`validation` and `validate_by`, as they were given."""
    update: Origin | None = None
    """The origin of the rows of the latest update that brought any rows."""
    updated_from: str | None = None
    """The `model_id` of the model that the latest update started from."""

    @property
    def row_filters(self) -> dict[str, Any]:
        """The filters in force: those of the training, unless an update has replaced them."""
        return self.training.row_filters | (self.update.row_filters if self.update else {})


class Forgotten(_Record):
    """The users who were forgotten, kept so that an update does not learn their old rows again."""

    salt: str
    times: dict[str, int] = {}
    """For the salted hash of each id, when it was forgotten, in microseconds since 1970."""


class TrainingReport(_Record):
    """The whole record of a fit, and of the latest update since."""

    seed: int
    validation: ValidationReport | None = None
    half_life: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The half-life of the `trending` baseline and fallback, in days. It is None for a log with no dates."""
    epochs: list[Epoch] = []
    interrupted: bool = False
    update: UpdateReport | None = None
    """The counts of the latest update."""
    seconds: float | None = None
    lineage: Lineage | None = None
    """None for a model from a file of format 1."""
    forgotten: Forgotten | None = None
    store: StoreMark | None = None

    def for_update(self, update: UpdateReport) -> Self:
        """Return a copy that records another update, without the epochs of the one before."""
        update = update.model_copy(update={"number": 1 + (self.update.number if self.update else 0)})
        epochs = [epoch for epoch in self.epochs if not epoch.stage.endswith("update")]
        return self.model_copy(update={"update": update, "epochs": epochs})
