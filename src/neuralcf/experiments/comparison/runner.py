"""Run the candidates of a contest in turn, reusing what has finished and outliving what fails."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from neuralcf.core.errors import (
    NeuralCFError,
    from_ctrl_c,
    is_out_of_memory,
    log,
    out_of_memory,
    unexpected,
    warn,
)
from neuralcf.core.run import Run
from neuralcf.experiments.comparison.cache import Cache, contest_key, run_key
from neuralcf.experiments.comparison.run_config import Candidate
from neuralcf.experiments.comparison.protocol import Contest
from neuralcf.experiments.comparison.costs import duration, seconds_for
from neuralcf.experiments.comparison.run_result import Outcome, measure


@dataclass(frozen=True)
class Finished:
    candidate: Candidate
    outcome: Outcome
    reused: bool


class Runner:
    def __init__(self, contest: Contest, cache: Cache, run: Run) -> None:
        self.contest, self._cache, self._run = contest, cache, run
        self._key = contest_key(contest, run.device)

    def to_do(self, candidates: Sequence[Candidate]) -> dict[str, float]:
        """The estimated seconds of each run that has not finished, by its key."""
        seconds = {}
        for model in (candidate.build() for candidate in candidates):
            with suppress(NeuralCFError):  # it will fail at once
                if self._cache.get(key := run_key(model, self.contest, self._key)) is None:
                    seconds[key] = seconds_for(model, self.contest)
        return seconds

    def run(self, candidates: Sequence[Candidate]) -> tuple[list[Finished], dict[str, str]]:
        """Those that finished, and why each other one did not.

        The baseline comes first. Whatever stops it is wrong with the data or the protocol, and is raised.
        """
        finished, failed = [], {}
        for number, candidate in enumerate(candidates, 1):
            try:
                finished.append(self._one(candidate, f"[{number}/{len(candidates)}] {candidate.label}"))
            except Exception as error:
                if candidate.is_baseline or from_ctrl_c(error):
                    raise
                failed[candidate.label] = _reason(error)
                warn(f"{candidate.label} failed, and the others go on. {failed[candidate.label]}")
        return finished, failed

    def _one(self, candidate: Candidate, title: str) -> Finished:
        model = candidate.build()
        outcome = self._cache.get(key := run_key(model, self.contest, self._key))
        reused = outcome is not None
        if outcome is None:
            log.info(f"{title}: training")
            self._cache.put(key, outcome := measure(model, self.contest, self._run))
        score = outcome.record.evaluation["metrics"][self.contest.metric]
        log.info(f"{title}: {self.contest.metric} {score:.4f}{' (reused)' if reused else ''}")
        return Finished(candidate, outcome, reused)


def estimate(to_do: dict[str, float]) -> str:
    if not to_do:
        return "Nothing to train: every result is reused."
    runs = f"{len(to_do):,} to train"
    return f"Runs: {runs}. Estimated time: roughly {duration(sum(to_do.values()))} on two cores."


@contextmanager
def notices_once() -> Iterator[None]:
    """Every fit would say the same things about the data."""
    said = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = (message := record.getMessage()) not in said
        said.add(message)
        return new or message.startswith("[")

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _reason(error: Exception) -> str:
    if isinstance(error, NeuralCFError):
        return str(error)
    if is_out_of_memory(error):
        return out_of_memory(error, "Use a smaller model")
    return unexpected(error)
