"""How a fit is run: on which threads and device, by how many workers, and with which checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralcf.core.device import check_device, require_torch
from neuralcf.core.errors import NeuralCFError, collect_notices, counted, log, warn
from neuralcf.core.own_code import own_code
from neuralcf.core.report import Lineage, release
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import RequestedSettings
from neuralcf.core.spelling import option
from neuralcf.core.threads import limit_threads
from neuralcf.core.workers import is_distributed
from neuralcf.data.interactions import Interactions
from neuralcf.ranking.protocols import Composite
from neuralcf.ranking.scorer import Scorer
from neuralcf.recommender.fit import fit_model, for_task, resolve_scorer, validation_for
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.indexing import with_indexes

if TYPE_CHECKING:
    from neuralcf.training.distributed.group import ProcessGroup


def check_distributes(kind: type[Scorer[Any]]) -> None:
    """Refuse workers for a model whose training they cannot share."""
    if not kind.distributes:
        raise NeuralCFError(
            f"{kind.name} is not trained in steps that workers could share. Run it in one process and use "
            f"{option('threads')}, or choose a network such as neumf."
        )


@dataclass(frozen=True)
class FitJob:
    """A model to fit, with the options of a fit and their defaults.

    `Recommender.fit` describes the options. A test checks that `fit`, `train` and the command all match this
    declaration.
    """

    kind: type[Scorer[Any]]
    requested: RequestedSettings[Any]
    validation: bool = True
    validate_by: str | None = None
    seed: int = 0
    threads: int | None = None
    device: str = "auto"
    progress: bool = False
    workers: int | None = None
    checkpoint: str | Path | None = None
    resume: bool = False

    def check(self) -> None:
        """Refuse options that cannot work, before any data is read."""
        if self.validate_by and not self.validation:
            raise NeuralCFError(
                f"Give either {option('validate_by')} or {option('validation', False)}, not both."
            )
        if not self.validation and (idle := self.requested.given & {"patience", "stop_on"}):
            warn(f"With no validation, {' and '.join(sorted(idle))} will have no effect.")
        if self.kind.distributes:
            require_torch(f"Training {self.kind.name}")
        check_device(self.device)
        whole_number("seed", self.seed, 0)
        if is_distributed(self.workers):
            check_distributes(self.kind)
        if code := " or ".join(own_code(self.requested.values)):
            if is_distributed(self.workers):
                raise NeuralCFError(f"A {code} of your own is trained in one process, so leave workers out.")
            if self.checkpoint is not None and not self.resume:
                raise NeuralCFError(
                    f"A checkpoint cannot tell whether your {code} has changed since it was written. "
                    "Give resume=True as well, and delete the file when you change the code."
                )
        if self.resume and self.checkpoint is None:
            raise NeuralCFError("resume needs the path of a checkpoint to resume from.")
        if self.resume and not self.kind.distributes:
            log.info(f"{self.kind.name} keeps no checkpoint, so it starts afresh.")

    def run_quietly(self, data: Interactions) -> FittedModel:
        """Fit the model to part of a log, for the gate, without repeating the warnings of the whole."""
        log.info(
            f"For the gate's accuracy check, training again on the {counted(len(data), 'row')} up to the "
            "end of the live model's log."
        )
        with collect_notices():
            model = self.run(data)
        if model.report.interrupted:
            raise KeyboardInterrupt
        return model

    def run(self, data: Interactions) -> FittedModel:
        """Fit the model, in this process alone or as the main worker of a group."""
        algorithm = resolve_scorer(self.kind, self.requested, data)
        if isinstance(algorithm, Composite) and (members := getattr(algorithm.settings, "members", None)):
            log.info(f"Members of the blend: {', '.join(members)}.")
        if not is_distributed(self.workers):
            return _fit(None, self, algorithm, data)
        from neuralcf.training.distributed.launch import process_group

        # `replace` leaves the log's cached matrices behind, so that they are not sent to each worker.
        for_others = replace(self, progress=False), algorithm, replace(data)
        with process_group(self.workers, self.device, _fit, *for_others) as group:
            return _fit(group, self, algorithm, data)


def _fit(
    group: "ProcessGroup | None", job: FitJob, algorithm: Scorer[Any], data: Interactions
) -> FittedModel:
    """Do one process's part of a job."""
    with limit_threads(job.threads if group is None else group.worker.threads(job.threads)) as threads:
        device = job.device if group is None else str(group.device)
        run = Run(int(job.seed), threads, device, job.progress, group=group)
        if group is not None:
            group.require_same(_identity(job, algorithm, data))
        if job.checkpoint is not None and algorithm.distributes:
            from neuralcf.training.checkpoint import Checkpoint

            identity = _identity(job, algorithm, data)
            checkpoint = Checkpoint(Path(job.checkpoint), identity, job.resume, group, data.access)
            run = replace(run, checkpoint=checkpoint)
        scorer = for_task(algorithm)
        validation = validation_for(scorer, data, job.validate_by, run) if job.validation else None
        model = fit_model(job.kind.name, scorer, data, run, validation)
        if group is None or group.rank == 0:
            del validation
            model = with_indexes(model, run)
    options = {"validation": job.validation, "validate_by": job.validate_by}
    model.report.lineage = Lineage(release=release(), training=data.origin, fit_options=options)
    return model


def _identity(job: FitJob, algorithm: Scorer[Any], data: Interactions) -> dict[str, Any]:
    """Return everything that decides a run's result, keyed by the names that messages use for it."""
    return {
        "data": data.digest,
        "settings": [job.kind.name, algorithm.settings.model_dump(mode="json")],
        "validation options": [job.validation, job.validate_by and job.validate_by.lower()],
        "seed": int(job.seed),
        "code (the release of neuralcf)": release(),
    }
