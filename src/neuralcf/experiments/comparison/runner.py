"""Carry out the runs of a comparison in turn, reusing cached results and going on past failures."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from neuralcf.core.errors import (
    NeuralCFError,
    collect_notices,
    is_interrupt,
    is_out_of_memory,
    log,
    out_of_memory,
    unexpected,
    warn,
)
from neuralcf.core.run import Run
from neuralcf.core.threads import limit_threads
from neuralcf.data.interactions import Interactions
from neuralcf.experiments.comparison.cache import RunCache, protocol_key, run_key
from neuralcf.experiments.comparison.default_models import TimeBudget
from neuralcf.experiments.comparison.protocol import Protocol
from neuralcf.experiments.comparison.run_config import BASELINES, RunConfig
from neuralcf.experiments.comparison.run_result import RunResult, train_and_evaluate
from neuralcf.recommender.fit import fit_model, for_task, resolve_scorer, validation_for

_REHEARSAL_USERS, _REHEARSAL_ROWS = 60, 1000
_rehearsed: set[tuple[str, str, str]] = set()
"""The models whose start-up this process has paid for, each with its task and device."""


@dataclass(frozen=True)
class FinishedRun:
    """A run's configuration and result, and whether that result came from the cache."""

    config: RunConfig
    result: RunResult
    reused: bool


class Runner:
    """Trains and scores models under one protocol, through a cache."""

    def __init__(self, protocol: Protocol, cache: RunCache, run: Run) -> None:
        self.protocol = protocol
        self._cache = cache
        self._run_options = run
        self._is_warm = False
        self._protocol_key = protocol_key(protocol, run.device)

    def uncached_keys(self, configs: Sequence[RunConfig]) -> set[str]:
        """Return the cache keys of the runs that would need training. Equal runs share a key."""
        keys = set()
        for config in configs:
            with suppress(NeuralCFError):  # such a run will fail at once, with no training
                keys.add(run_key(config.build(), self.protocol, self._protocol_key))
        return {key for key in keys if self._cache.get(key, self.protocol.split.test.users) is None}

    def run(
        self, configs: Sequence[RunConfig], budget: TimeBudget | None = None
    ) -> tuple[list[FinishedRun], dict[str, str]]:
        """Return the runs that finished, and by label the reason for each one that failed.

        Runs that `budget` does not admit are skipped. The baseline must come first. Whatever stops it is a
        fault of the data or the protocol, and is raised.
        """
        finished = []
        failed = {}
        for number, config in enumerate(configs, 1):
            if budget is not None and not budget.admit(config):
                continue
            started = time.perf_counter()
            try:
                run = self._run_or_reuse(config, f"[{number}/{len(configs)}] {config.label}")
            except Exception as error:
                if config.is_baseline or is_interrupt(error):
                    raise
                failed[config.label] = _failure_reason(error)
                warn(f"{config.label} failed, and the others go on. {failed[config.label]}")
                seconds = time.perf_counter() - started
            else:
                finished.append(run)
                seconds = run.result.record.seconds  # even if reused, so that a rerun picks the same models
            if budget is not None:
                budget.charge(config, seconds, finished=config.label not in failed)
        return finished, failed

    def _run_or_reuse(self, config: RunConfig, title: str) -> FinishedRun:
        """Take a run's result from the cache, or else train the model and cache its result."""
        model = config.build()
        key = run_key(model, self.protocol, self._protocol_key)
        result = self._cache.get(key, self.protocol.split.test.users)
        reused = result is not None
        if result is None:
            log.info(f"{title}: training")
            self._warm_up(config)
            result = train_and_evaluate(model, self.protocol, self._run_options)
            self._cache.put(key, result, self.protocol.split.test.users)
        score = result.record.evaluation["metrics"][self.protocol.metric]
        log.info(f"{title}: {self.protocol.metric} {score:.4f}{' (reused)' if reused else ''}")
        return FinishedRun(config, result, reused)

    def _warm_up(self, config: RunConfig) -> None:
        """Do the work that only a first run would do, so that no run's time includes it.

        A fit of the baseline builds the matrices that all runs on the log share. One epoch of the model on a
        few rows imports its code, and starts PyTorch and the device.
        """
        train, device = self.protocol.split.train, self._run_options.device
        if not self._is_warm:
            self._is_warm = True
            self._fit_untimed(RunConfig("", BASELINES[config.task], task=config.task), train)
        if config.is_baseline or (key := (config.model, config.task, device)) in _rehearsed:
            return
        _rehearsed.add(key)
        rows = np.flatnonzero(train.user < _REHEARSAL_USERS)
        few_rows = train.take(rows[:: 1 + len(rows) // _REHEARSAL_ROWS]).compact(keep_items=False)
        try:
            self._fit_untimed(config.for_one_epoch(), few_rows)
        except Exception as error:  # the model may refuse so small a log; the real run reports its own errors
            if is_interrupt(error):
                raise

    def _fit_untimed(self, config: RunConfig, data: Interactions) -> None:
        """Fit a model in silence, and discard it."""
        with _silence(), limit_threads(self._run_options.threads) as threads:
            model, run = config.build(), Run(threads=threads, device=self._run_options.device)
            scorer = for_task(resolve_scorer(model.scorer_class, model.requested, data))
            fit_model(
                model.name, scorer, data, run, validation_for(scorer, data, self.protocol.split.by, run)
            )


def workload_notice(uncached_runs: int, budget: TimeBudget | None = None) -> str:
    """Return the line that tells the user how many runs are to be trained."""
    if not uncached_runs:
        return "Nothing to train: every result is reused."
    if budget is None:
        return f"Runs: {uncached_runs:,} to train."
    return f"Runs: up to {uncached_runs:,} to train, as far as a time budget of {budget.seconds:.0f} s goes."


@contextmanager
def without_repeated_notices() -> Iterator[None]:
    """Log each notice only once within the block, since every fit says the same things about the data."""
    logged = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_repeat = message in logged
        logged.add(message)
        return not is_repeat or message.startswith("[")  # progress lines are always shown

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@contextmanager
def _silence() -> Iterator[None]:
    """Drop the warnings and the log records of this block."""
    was_disabled, log.disabled = log.disabled, True
    try:
        with collect_notices():
            yield
    finally:
        log.disabled = was_disabled


def _failure_reason(error: Exception) -> str:
    if isinstance(error, NeuralCFError):
        return str(error)
    if is_out_of_memory(error):
        return out_of_memory(error, "Use a smaller model")
    return unexpected(error)
