"""A run's state after each epoch, in a safetensors file, so that the run can resume after a crash.

A fit is a sequence of stages, each a function of the data, the settings and the seed. To resume, the fit
starts again, and each stage is handed the state that it had reached. A fit may train several models in
turn, so a stage is known by its model's name as well as its own.
"""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from torch import Tensor

from neuralcf.core.access import PRIVATE, Access
from neuralcf.core.checksummed import read_checksummed, write_checksummed
from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.files import CHECKPOINT_KEY, check_replaceable, remove_leftovers
from neuralcf.core.report import Epoch
from neuralcf.core.spelling import embedded
from neuralcf.core.workers import was_restarted
from neuralcf.training.distributed.group import ProcessGroup


class Stage(NamedTuple):
    """Names one stage of one model."""

    model: str
    name: str

    def __str__(self) -> str:
        return f"{self.model}/{self.name}"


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


class _Header(BaseModel):
    """The JSON part of the file: the run's identity, and the state of each stage so far."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    run: dict[str, Any]
    stages: dict[str, TrainerState]


class Checkpoint:
    """The checkpoint file of one run. In a process group, only the main process reads and writes it.

    Args:
        path: Where the file is.
        run_identity: The values that must match for one run to resume another. An error names the key that
            differs.
        resume: Whether a file from a different run is an error, as it is for workers that torchrun has
            restarted. Otherwise the run starts afresh. A file from the same run is always resumed.
        group: The workers that share the run, if any.
        access: Who may read the run's log, and so the file.
    """

    def __init__(
        self,
        path: Path,
        run_identity: dict[str, Any],
        resume: bool,
        group: ProcessGroup | None,
        access: Access = PRIVATE,
    ) -> None:
        self._access = access
        self.path = path
        self.group = group
        self._saved: dict[str, TrainerState] = {}
        """The state of each stage in the file that is being resumed."""
        self._header = _Header(run=run_identity, stages={})
        self._saved_tensors: dict[str, Tensor] = {}
        self._ended_tensors: dict[str, Tensor] = {}
        self._carried_tensors: dict[str, dict[str, Tensor]] = {}
        if group is None:
            self._open(resume or was_restarted())
            return
        resume = resume or any(group.all_gather(was_restarted()))
        with group.shared_errors():
            if self._is_main:
                self._open(resume)
        stages = group.from_main({stage: state.model_dump() for stage, state in self._saved.items()})
        self._saved = {stage: TrainerState(**state) for stage, state in stages.items()}

    @property
    def _is_main(self) -> bool:
        return self.group is None or self.group.rank == 0

    def _open(self, resume: bool) -> None:
        """Check that the file can be written, and read it if this run made it."""
        check_replaceable(self.path, CHECKPOINT_KEY)
        remove_leftovers(self.path)
        if not self.path.exists():
            if resume:
                log.info(f"There is no {self.path} to resume from, so training starts afresh.")
        elif obstacle := self._read():
            if resume:
                raise self._resume_error(obstacle)
            log.info(f"Training starts afresh, and will replace {self.path}: {obstacle}.")

    def _read(self) -> str | None:
        """Load the file's state, or return the reason why this run cannot use it."""
        try:
            text, arrays = read_checksummed(self.path, CHECKPOINT_KEY)
            header = _Header.model_validate_json(text)
            last_stage, last_state = list(header.stages.items())[-1]
        except (SafetensorError, OSError, ValueError, LookupError, TypeError):
            return "it is damaged"
        for name, value in self._header.run.items():
            if header.run.get(name) != value:
                return f"it was made with other {name}"
        self._saved = header.stages
        self._saved_tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        model, _, stage = last_stage.rpartition("/")
        log.info(f"Resuming after epoch {len(last_state.records)} of the stage {stage!r} of {model}.")
        return None

    def _resume_error(self, reason: str) -> NeuralCFError:
        return NeuralCFError(f"Cannot resume from {self.path}: {reason}. Delete it to start afresh.")

    def saved_state(self, stage: Stage) -> TrainerState | None:
        """Return how far a stage had come in the file that is being resumed, if it had begun."""
        return self._saved.get(str(stage))

    def is_latest(self, stage: Stage) -> bool:
        """Return whether the file that is being resumed holds this stage, and no later one of its model."""
        return [key for key in self._saved if key.startswith(f"{stage.model}/")][-1:] == [str(stage)]

    def load_into(self, stage: Stage, tensors: dict[str, Tensor]) -> None:
        """Overwrite these tensors, on every worker, with what the stage had saved under their names."""
        for name, values in tensors.items():
            if self._is_main:
                saved = self._saved_tensors.pop(f"{stage}.{name}", None)
                if saved is None or saved.shape != values.shape:
                    raise self._resume_error("it was made on another kind of device, or by another release")
                values.detach().copy_(saved)
            if self.group is not None and values.numel():
                self.group.broadcast(values.detach())

    def write(self, stage: Stage, state: TrainerState, tensors: dict[str, Tensor]) -> None:
        """Replace the file. If that fails, warn and keep the previous file, so that training continues."""
        if not self._is_main:
            return
        self._header.stages[str(stage)] = state
        self._carried_tensors.pop(stage.model, None)
        tensors = self._ended_tensors | _named(stage, tensors)
        for carried in self._carried_tensors.values():
            tensors |= carried
        arrays = {name: values.detach().cpu().numpy() for name, values in tensors.items()}
        try:
            write_checksummed(self.path, CHECKPOINT_KEY, self._header.model_dump_json(), arrays, self._access)
        except NeuralCFError as error:
            warn(
                f"No checkpoint was saved after epoch {len(state.records)}, but training continues. "
                f"{embedded(error)}"
            )

    def end_stage(
        self, stage: Stage, state: TrainerState, final: dict[str, Tensor], carried: dict[str, Tensor]
    ) -> None:
        """Keep a stage's `final` tensors in all later writes, and `carried` until the model's next stage.

        The tensors are not copied, so they must not change meanwhile.
        """
        self._header.stages[str(stage)] = state.model_copy(update={"ended": True})
        self._ended_tensors |= _named(stage, final)
        self._carried_tensors[stage.model] = _named(stage, carried)


def _named(stage: Stage, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{stage}.{name}": values for name, values in tensors.items()}
