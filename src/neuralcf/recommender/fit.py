"""One fit as it was asked for: alone or by a group of workers, and with or without a checkpoint."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.core.workers import is_distributed
from neuralcf.data.interactions import Interactions
from neuralcf.evaluation.validation import hold_out

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender
    from neuralcf.training.distributed.group import ProcessGroup


def check_distributes(model: type[Recommender[Any]]) -> None:
    if not model.distributes:
        raise NeuralCFError(
            f"{model.name} is not trained in steps that workers could share. "
            "Run it in one process, where --threads sets its cores, or choose a network such as neumf."
        )


@dataclass(frozen=True)
class Job:
    validation: bool
    validate_by: str | None
    seed: int
    threads: int | None
    device: str
    progress: bool
    checkpoint: str | Path | None
    resume: bool

    def check(self, model: Recommender[Any], workers: int | None) -> None:
        if is_distributed(workers):
            check_distributes(type(model))
        if self.resume and self.checkpoint is None:
            raise NeuralCFError("resume needs the path of a checkpoint to resume from.")
        if self.resume and not model.distributes:
            log.info(f"{model.name} keeps no checkpoint, so it starts afresh.")

    def run(self, model: Recommender[Any], data: Interactions, workers: int | None) -> None:
        model.settings = model._resolve(model._asked, data)
        if not is_distributed(workers):
            return self._work(None, model, data)
        from neuralcf.training.distributed.launch import process_group

        others = replace(self, progress=False), type(model), model._asked, replace(data)
        with process_group(workers, self.device, _follow, *others) as group:
            return self._work(group, model, data)

    def _work(self, group: ProcessGroup | None, model: Recommender[Any], data: Interactions) -> None:
        with limit_threads(self.threads if group is None else group.worker.threads(self.threads)) as threads:
            run = Run(
                self.seed,
                threads,
                self.device if group is None else str(group.device),
                self.progress,
                group=group,
            )
            if group is not None:
                group.require_same(self._identity(model, data))
            if self.checkpoint is not None and model.distributes:
                from neuralcf.training.checkpoint import Checkpoint

                kept = Checkpoint(Path(self.checkpoint), self._identity(model, data), self.resume, group)
                run = replace(run, checkpoint=kept)
            model._run(
                data, run, hold_out(data, self.validate_by, run, model._rates) if self.validation else None
            )

    def _identity(self, model: Recommender[Any], data: Interactions) -> dict[str, Any]:
        """All that decides what a run learns, under the names by which a difference is reported."""
        return {
            "data": data.digest,
            "settings": [model.name, model.settings.model_dump(mode="json")],
            "validation options": [self.validation, self.validate_by and self.validate_by.lower()],
            "random numbers (--seed)": self.seed,
            "code (the release of neuralcf)": version("neuralcf"),
        }


def _follow(
    group: ProcessGroup, job: Job, kind: type[Recommender[Any]], settings: Any, data: Interactions
) -> None:
    model = kind()
    model._asked, model.settings = settings, model._resolve(settings, data)
    job._work(group, model, data)
