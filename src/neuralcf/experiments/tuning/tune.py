"""Search a model's settings on validation rows, and train the best on all rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from neuralcf.core.console import stderr
from neuralcf.core.errors import NeuralCFError, counted, log, missing_extra
from neuralcf.core.files import check_writable
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import setting_name
from neuralcf.core.threads import limit_threads
from neuralcf.experiments.train import prepare
from neuralcf.experiments.tuning.objective import Bench
from neuralcf.experiments.tuning.space import Space
from neuralcf.experiments.tuning.study import Study, Trial
from neuralcf.recommender.recommender import Recommender

_TRIALS = 30


@dataclass(frozen=True)
class Tuning:
    """docs/tuning.md describes the fields."""

    model: Recommender[Any]
    settings: dict[str, Any]
    metric: str
    score: float
    default_score: float | None
    best_trial: int
    trials: list[dict[str, Any]]
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain | {"model": self.model.name, "training": self.model.info()}


def tune(
    data: Any,
    model: str = "auto",
    *,
    minutes: float | None = None,
    trials: int | None = None,
    task: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    validate_by: str | None = None,
    study: str | Path | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
    **reading: Any,
) -> Tuning:
    """Find the named model's best settings for `data`, and train it with them. The rest is as in `train`.

    `settings` are held fixed. The search is over the model's declared ranges, or a grid: `vary`, or that of
    `preset`. It ends after `minutes` or `trials`; by default, 30 trials or the whole grid. `study` names a
    file that keeps the trials, from which the same call resumes.
    """
    if find_spec("optuna") is None:
        raise missing_extra("tune", "Tuning")
    from neuralcf.experiments.tuning.search import Search

    _check_budget(minutes, trials)
    seed, path = whole_number("seed", seed, 0), None if study is None else Path(study)
    if path is not None:
        check_writable(path)
    usual, data = prepare(data, model, task, preset, settings, threads, device, reading)
    fixed = {setting_name(name): value for name, value in (settings or {}).items()}
    if usual._rates or "task" in usual._given:
        fixed["task"] = usual.settings.task
    space = Space(usual, usual._usable(data), fixed, vary or {})
    if trials is None and minutes is None and not space.is_grid:
        trials = _TRIALS
    with limit_threads(threads) as count:
        bench = Bench(space, validate_by, Run(seed, count, device, progress and stderr().is_terminal))
        record = Study.open(path, _subject(bench))
        _announce(bench, minutes, trials)
        search = Search(bench, record, path)
        search.run(trials or math.inf, 60 * (minutes or math.inf))
    if (best := search.best) is None:
        raise NeuralCFError(f"No trial gave a score. The first failed so: {record.trials[0].error}")
    rows = [_row(trial, space) for trial in record.trials if trial.state != "running"]
    log.info(f"Training the settings of trial {best.number} on all rows.")
    trained = space.model(best.settings).fit(
        data, validate_by=validate_by, seed=seed, threads=threads, device=device, progress=progress
    )
    return Tuning(
        model=trained,
        settings=fixed | best.settings,
        metric=bench.metric,
        score=best.score or 0.0,
        default_score=record.trials[0].score,
        best_trial=best.number,
        trials=rows,
        seconds=record.seconds,
    )


def _check_budget(minutes: Any, trials: Any) -> None:
    if minutes is not None and trials is not None:
        raise NeuralCFError("Give either --minutes or --trials, not both.")
    if trials is not None:
        whole_number("trials", trials, 1)
    if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
        raise NeuralCFError(f"minutes must be a number above 0, not {minutes!r}.")


def _subject(bench: Bench) -> dict[str, str]:
    """A cause comes before its effects, since the first difference is the one that is reported."""
    space, validation = bench.space, bench.validation
    return {
        "model": space.kind.name,
        "data": space.data.digest,
        "preset": space.preset or "",
        "seed": str(validation.run.seed),
        "way of validating": validation.by,
        "fixed settings or defaults": f"{sorted(space.fixed)} {space.defaults.model_dump_json()}",
        "grid or ranges": repr(space.axes),
    }


def _announce(bench: Bench, minutes: float | None, trials: int | None) -> None:
    space, validation = bench.space, bench.validation
    names = ", ".join(name for axis in space.axes for name in axis.names)
    grid = f" ({counted(space.size, 'combination')})" if space.is_grid else ""
    budget = f" for {minutes:g} min" if minutes else f" in {counted(trials, 'trial')}" if trials else ""
    log.info(f"Tuning {space.kind.name}{budget}: {names}{grid}.")
    log.info(
        f"Trials are scored by {bench.metric} on {counted(int(validation.held.sum()), 'held-out row')}, "
        f"for {counted(validation.users, 'user')}."
    )
    if dials := [name for name in space.dials(space.defaults) if name not in space.fixed]:
        log.info(f"Trial 1 has the {' and '.join(dials)} from which 'train' would start its own search.")


def _row(trial: Trial, space: Space) -> dict[str, Any]:
    """With a value for each searched setting that had an effect, whether it was given or derived."""
    settings = space.resolved(trial.settings)
    plain, names = settings.model_dump(mode="json"), [name for axis in space.axes for name in axis.names]
    return trial.model_dump(include={"number", "state", "score", "curve", "seconds", "error"}) | {
        "settings": {name: plain[name] for name in names if name not in settings.unused()}
    }
