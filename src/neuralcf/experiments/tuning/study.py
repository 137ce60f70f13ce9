"""The record of a search: one JSON file, replaced whole before and after each trial.

The fields of `Trial` and `Study` are the file's keys, so renaming one breaks the files of earlier releases.
"""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from neuralcf.core.errors import NeuralCFError, counted, file_error, log
from neuralcf.core.files import atomic_write
from neuralcf.core.spelling import either
from neuralcf.experiments.tuning.subject import Subject, first_change

_MAX_STARTS = 2


class Trial(BaseModel):
    """One set of settings, and how training with them went."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    number: int
    """Its position in the study, from 1."""
    point: dict[str, float]
    """Its coordinates in the search space."""
    settings: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed", "stopped"] = "running"
    """A trial is `stopped` if the time budget ran out while it was running."""
    score: float | None = None
    curve: list[float] = []
    """The validation score after each epoch."""
    seconds: float = 0.0
    error: str | None = None
    starts: int = 0
    """The number of consecutive starts that never finished, each of which means that the process died."""

    @property
    def is_finished(self) -> bool:
        """Whether the trial need not be run again."""
        return self.state not in ("running", "stopped")


class Study(BaseModel):
    """The trials of a search, the time that it has taken, and its subject: the model and the log."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    subject: Subject
    seconds: float = 0.0
    trials: list[Trial] = []

    @classmethod
    def open(cls, path: Path | None, subject: Subject) -> Self:
        """Return the study saved at `path`, or a new one if there is none.

        A study of another subject is refused, unless it holds no score and so nothing would be lost.
        """
        if path is None or not path.exists():
            return cls(subject=subject)
        remedy = f"Delete it to start afresh, or give another {either('study', 'output')} path."
        try:
            study = cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise file_error("read", path, error) from None
        except ValidationError:
            raise NeuralCFError(f"{path} is not a study that this release can read. {remedy}") from None
        if changed := first_change(study.subject, subject):
            if any(trial.score is not None for trial in study.trials):
                raise NeuralCFError(f"Cannot resume {path}: the {changed} changed. {remedy}")
            log.info(f"Starting afresh: {path} is about another search, and holds no score.")
            return cls(subject=subject)
        last = study.trials[-1] if study.trials else None
        if last is not None and last.state == "running" and last.starts >= _MAX_STARTS:
            last.state = "failed"
            last.error = "The process died twice during this trial, perhaps for lack of memory."
        finished = counted(len(study.finished_trials), "trial")
        log.info(f"Resuming {path} after {finished} and {study.seconds:.0f} s.")
        return study

    @classmethod
    def recorded_subject(cls, path: Path | None) -> Subject:
        """Return the subject of the study at `path`, if it holds a score. `open` refuses a damaged file."""
        if path is None:
            return {}
        try:
            study = cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return {}
        return study.subject if any(trial.score is not None for trial in study.trials) else {}

    @property
    def finished_trials(self) -> list[Trial]:
        """The trials that need not be run again."""
        return [trial for trial in self.trials if trial.is_finished]

    def save(self, path: Path | None) -> None:
        """Replace the file at `path` atomically. With no path, the study lives only in memory."""
        if path is not None:
            with atomic_write(path) as temporary:
                temporary.write_text(self.model_dump_json(), encoding="utf-8")
