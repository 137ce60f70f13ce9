"""The progress of training: a bar with the time left on a terminal, and lines of text anywhere else."""

import time
from types import TracebackType
from typing import Self

from neuralcf.core.report import Epoch

_REFRESH_SECONDS = 0.2
_SECONDS_BETWEEN_LINES = 1


class Bar:
    """A context manager that shows the progress of one stage on standard error.

    Args:
        stage: The stage's name.
        epochs: The most epochs that it will run.
        metric: The name of its validation metric, if it has one.
        shown: Whether to show anything.
        done: The number of epochs that ran before, in a run that this one resumes.
    """

    def __init__(self, stage: str, epochs: int, metric: str, shown: bool, done: int = 0) -> None:
        # Imported here, so that a model that is only loaded and asked does not wait for Rich.
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        from neuralcf.core.console import stderr

        self.stage = stage
        self.epochs = epochs
        self.metric = metric
        self._console = stderr()
        self._prints_lines = shown and not self._console.is_terminal
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            disable=not shown or self._prints_lines,
        )
        self._task = self._progress.add_task(stage, total=1)
        self._started_at = self._drawn_at = self._printed_at = time.perf_counter()
        self._fraction = self._first_fraction = done / max(epochs, 1)

    def __enter__(self) -> Self:
        if not self._progress.disable:
            self._progress.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, done: float) -> None:
        """Set the fraction of the stage that is done. The bar is redrawn a few times a second at most."""
        self._fraction = done
        now = time.perf_counter()
        if now > self._drawn_at + _REFRESH_SECONDS:
            self._drawn_at = now
            self._progress.update(self._task, completed=done, refresh=True)

    def finished(self, epoch: Epoch) -> None:
        """Show the result of an epoch. Away from a terminal, that is one line a second at most."""
        text = f"{self.stage} {epoch.epoch}/{self.epochs}  loss {epoch.loss:.4f}"
        if epoch.validation is not None:
            text += f"  validation {self.metric} {epoch.validation:.4f}"
        self._progress.update(self._task, description=text)
        now = time.perf_counter()
        if self._prints_lines and now > self._printed_at + _SECONDS_BETWEEN_LINES:
            self._printed_at = now
            left = (now - self._started_at) * (1 - self._fraction) / (self._fraction - self._first_fraction)
            self._console.print(f"{text}  up to {left:.0f} s left")
