"""A run's state after each epoch, in a safetensors file, so that it can go on after a crash.

A fit is a row of stages, each a function of the data, the settings and the seed. To resume, the fit starts
again, and each stage is handed the state that it had reached.
"""

from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from torch import Tensor

from neuralcf.core.checksummed import read_checksummed, write_checksummed
from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.files import check_writable, remove_leftovers
from neuralcf.core.report import Epoch
from neuralcf.core.workers import restarted
from neuralcf.training.distributed.group import ProcessGroup

_KEY = "neuralcf checkpoint"


class Standing(BaseModel):
    """How far a stage has come."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    records: list[Epoch] = []
    best_epoch: int | None = None
    best_score: float | None = None
    steps: int = 0
    epochs_done: int = 0
    """With those of the stage that this one goes on from."""
    ended: bool = False


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    run: dict[str, Any]
    stages: dict[str, Standing]


class Checkpoint:
    """In a group, the first worker alone reads and writes the file."""

    def __init__(self, path: Path, run: dict[str, Any], resume: bool, group: ProcessGroup | None) -> None:
        """`run` is what must be the same for a run to go on from another."""
        self.path, self.group, self.header = path, group, _Header(run=run, stages={})
        self.saved: dict[str, Standing] = {}
        self.tensors: dict[str, Tensor] = {}
        self.ended: dict[str, Tensor] = {}
        resume = resume or (restarted() if group is None else any(group.all_gather(restarted())))
        if group is None:
            self._open(resume)
            return
        with group.shared_errors():
            if group.rank == 0:
                self._open(resume)
        stages = group.from_main({name: standing.model_dump() for name, standing in self.saved.items()})
        self.saved = {name: Standing(**standing) for name, standing in stages.items()}

    def _open(self, resume: bool) -> None:
        check_writable(self.path)
        remove_leftovers(self.path)
        if not (resume and self.path.exists()):
            if resume:
                log.info(f"There is no {self.path} to resume from, so training starts afresh.")
            elif self.path.exists():
                warn(f"Starting afresh, and soon replacing {self.path}. --resume would go on from it.")
            return
        try:
            text, arrays = read_checksummed(self.path, _KEY)
            header = _Header.model_validate_json(text)
            stage, standing = list(header.stages.items())[-1]
        except (SafetensorError, OSError, ValueError, LookupError, TypeError):
            raise self._refusal("it is damaged") from None
        if changed := [name for name, value in self.header.run.items() if header.run.get(name) != value]:
            raise self._refusal(f"it was made with other {changed[0]}")
        self.saved, self.tensors = header.stages, {name: torch.from_numpy(a) for name, a in arrays.items()}
        log.info(f"Resuming after epoch {len(standing.records)} of the stage {stage!r}.")

    def _refusal(self, reason: str) -> NeuralCFError:
        return NeuralCFError(f"Cannot resume from {self.path}: {reason}. Leave out --resume to start afresh.")

    def fill(self, stage: str, state: dict[str, Tensor]) -> None:
        """Set these tensors to what the stage had saved under their names."""
        for name, values in state.items():
            if self.group is None or self.group.rank == 0:
                if (
                    saved := self.tensors.pop(f"{stage}.{name}", None)
                ) is None or saved.shape != values.shape:
                    raise self._refusal("it was made on another kind of device, or by another release")
                values.detach().copy_(saved)
            if self.group is not None and values.numel():
                self.group.broadcast(values.detach())

    def write(self, stage: str, standing: Standing, state: dict[str, Tensor]) -> None:
        """If it cannot be written, the last one stays and training goes on."""
        if self.group is not None and self.group.rank:
            return
        self.header.stages[stage] = standing
        tensors = self.ended | {f"{stage}.{name}": values for name, values in state.items()}
        arrays = {name: values.detach().cpu().numpy() for name, values in tensors.items()}
        try:
            write_checksummed(self.path, _KEY, self.header.model_dump_json(), arrays)
        except NeuralCFError as error:
            warn(
                f"No checkpoint was saved after epoch {len(standing.records)}, and training goes on. {error}"
            )

    def end(self, stage: str, standing: Standing, state: dict[str, Tensor]) -> None:
        """Later stages' checkpoints will hold what this one ended with, which must not be changed."""
        self.header.stages[stage] = standing.model_copy(update={"ended": True})
        self.ended |= {f"{stage}.{name}": values for name, values in state.items()}
