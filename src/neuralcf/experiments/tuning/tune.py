"""Search a model's settings on validation rows, and train the best on all rows."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from neuralcf.core.console import stderr
from neuralcf.core.errors import NeuralCFError, collect_notices, counted, log, missing_extra
from neuralcf.core.files import check_writable
from neuralcf.core.locks import locked
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import setting_name
from neuralcf.core.spelling import either, embedded, option
from neuralcf.core.threads import limit_threads
from neuralcf.data.interactions import Interactions
from neuralcf.experiments.auto import BLEND, is_auto, network_settings
from neuralcf.experiments.train import named_model, prepare
from neuralcf.experiments.tuning.objective import Objective
from neuralcf.experiments.tuning.space import SearchSpace
from neuralcf.experiments.tuning.study import Study, Trial
from neuralcf.experiments.tuning.subject import Subject, recorded_defaults, study_subject
from neuralcf.io.tables.containers import STANDARD_INPUT
from neuralcf.recommender.fit import resolve_scorer, usable_log
from neuralcf.recommender.recommender import Recommender

_DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Tuning:
    """The result of `neuralcf.tune`.

    Attributes:
        model: The model with the best settings, trained on all rows.
        settings: The fixed and the chosen settings. To train the model again, give them and the preset to
            `train`.
        metric: The validation metric that scored the trials.
        score: The best trial's score. It is a little optimistic, since the same rows chose that trial.
        default_score: The score of trial 1, which has the defaults, or None if it failed.
        best_trial: The best trial's number, from 1.
        trials: For each trial, its `number`, `state`, `score`, `settings`, `curve`, `seconds` and `error`.
        seconds: The time of the search, including the time before it was resumed.
        tuned: The name of the model that the trials trained and scored. For a blend, that is its network.

    Example:
        >>> result = neuralcf.tune("ml-100k", "ease", trials=10)
        >>> gain = result.score - result.default_score
    """

    model: Recommender[Any]
    settings: dict[str, Any]
    metric: str
    score: float
    default_score: float | None
    best_trial: int
    trials: list[dict[str, Any]]
    seconds: float
    tuned: str

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, with the model's name as `model` and its `info` as `training`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"model": self.model.name, "training": self.model.info()}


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
    """Find a model's best settings on validation rows, and train it with them on all rows.

    Each trial trains the model with one combination of settings, and the first uses the defaults. The search
    covers the ranges that the model declares, or else the grid of `vary` or of `preset`. With neither
    `minutes` nor `trials`, it runs 30 trials or the whole grid. It needs the `tune` extra.

    For a blend, the trials train only its network, and the blend is then trained with the best settings.

    Args:
        data: The log, as anything that `neuralcf.read` takes.
        model: The model's name. `auto` is the one that `study` has recorded, or else as in `neuralcf.train`.
        minutes: How long to search. Training the final model takes extra time.
        trials: How many trials to run, in place of `minutes`. The first has the defaults.
        task: `ranking` (the default) or `ratings`.
        preset: The name of a group of settings to start from, such as `paper`. Its authors' grid is searched.
        settings: Settings to fix at one value, which keeps them out of the search.
        vary: The values to try for each setting. Only this grid is searched.
        validate_by: Which rows score the trials: `time`, `last`, `random` or `row`. The default is `time`
            if the log has dates, `last` if it has only an order, and otherwise `random`.
        study: A file that records the trials. Calling `tune` again with the same file resumes the search.
        seed: The seed of the validation split, the sampler and training.
        threads: How many CPU threads to use. The default is all.
        device: Where to train, such as `auto`, `cpu` or `cuda`.
        progress: Whether to show progress bars.
        **reading: The options of `neuralcf.read`.

    Returns:
        A `Tuning`, with the trained `model`, its `settings`, the best validation `score` and all `trials`.

    Example:
        >>> result = neuralcf.tune("purchases.csv", "ials", trials=20, study="ials.study.json")
        >>> result.model.save("shop.ncf")
    """
    if find_spec("optuna") is None:
        raise missing_extra("tune", "Tuning")
    from neuralcf.experiments.tuning.search import Search  # it imports Optuna

    _check_budget(minutes, trials)
    seed = whole_number("seed", seed, 0)
    study_path = None if study is None else Path(study)
    if study_path is not None:
        check_writable(study_path)
    recorded, source = Study.recorded_subject(study_path), data
    if is_auto(model) and recorded.get("model", BLEND) != BLEND:
        model = recorded["model"]
        log.info(f"Model: {model} (chosen by auto, as {study_path} records a search for that model).")
    default_model, data = prepare(source, model, task, preset, settings, threads, device, reading)
    for earlier in _earlier_readings(source, data, default_model, recorded, reading):
        with collect_notices():
            other_model, other = prepare(source, model, task, preset, settings, threads, device, earlier)
        if _digest(other_model, other) == recorded.get("data"):
            changes = " ".join(option(name, earlier[name]) for name in earlier if name not in reading)
            log.info(
                f"{study_path} is a study of this log as read with {changes}, so the log is read that way."
            )
            default_model, data = other_model, other
            break
    fixed = {setting_name(name): value for name, value in (settings or {}).items()}
    if default_model.settings.predicts_ratings or "task" in default_model.requested.given:
        fixed["task"] = default_model.settings.task
    space = _search_space(default_model, data, fixed, vary or {}, recorded)
    if trials is None and minutes is None and not space.is_grid:
        trials = _DEFAULT_TRIALS

    with _searching_alone(study_path), limit_threads(threads) as thread_count:
        run = Run(seed, thread_count, device, progress and stderr().is_terminal)
        objective = Objective(space, validate_by, run)
        record = Study.open(
            study_path, study_subject(default_model.name, space, seed, objective.validation.by)
        )
        _log_plan(objective, minutes, trials)
        search = Search(objective, record, study_path)
        search.run(trials or math.inf, 60 * (minutes or math.inf))
    best = search.best
    if best is None:
        raise NeuralCFError(
            f"No trial gave a score. The first trial's error was: {embedded(record.trials[0].error)}"
        )

    rows = [_trial_row(trial, space) for trial in record.trials if trial.state != "running"]
    log.info(f"Training {default_model.name} with the settings of trial {best.number} on all rows.")
    chosen = fixed | space.earlier_defaults | best.settings
    trained = type(default_model)(preset=default_model.preset, **chosen).fit(
        data, validate_by=validate_by, seed=seed, threads=threads, device=device, progress=progress
    )
    return Tuning(
        model=trained,
        settings=chosen,
        metric=objective.metric,
        score=best.score or 0.0,
        default_score=record.trials[0].score,
        best_trial=best.number,
        trials=rows,
        seconds=record.seconds,
        tuned=space.model_class.name,
    )


def _searching_alone(study: Path | None) -> AbstractContextManager[None]:
    """Refuse a study that another search is adding to, as each would overwrite the other's trials."""
    if study is None:
        return nullcontext()
    return locked(study, "search", busy=f"Another search is using {study}. Wait for it, or use another file.")


def _earlier_readings(
    source: Any, data: Interactions, model: Recommender[Any], recorded: Subject, reading: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return the reading options with which an earlier release may have read a stored study's log."""
    is_stream = isinstance(source, str) and source == STANDARD_INPUT
    if not recorded or is_stream or _digest(model, data) == recorded.get("data"):
        return []
    readings = [reading | {"all_likes": True}]
    guessed = [
        name for name in ("session_col", "event_col") if getattr(data.schema, name) and name not in reading
    ]
    if guessed and not isinstance(source, Interactions) and not data.schema.sessions_are_users:
        readings.append(readings[0] | dict.fromkeys(guessed, "none"))
    return readings


def _digest(model: Recommender[Any], data: Interactions) -> str:
    with collect_notices():
        return usable_log(model.scorer_class, model.requested, data).digest


def _search_space(
    model: Recommender[Any],
    data: Interactions,
    fixed: dict[str, Any],
    vary: Mapping[str, Sequence[Any]],
    recorded: Subject,
) -> SearchSpace:
    """Return the space of a model's settings, or for a blend that of its network.

    The network's settings do not affect the other members, so a trial does not fit those.
    """
    usable = usable_log(model.scorer_class, model.requested, data)
    defaults = recorded_defaults(recorded) if recorded.get("data") == usable.digest else {}
    if model.name != BLEND:
        return SearchSpace(model, usable, fixed, vary, defaults)
    if network_settings(vary).keys() != vary.keys():
        compare = either("neuralcf.compare", "'neuralcf compare'")
        raise NeuralCFError(f"Cannot vary members: trials train the network alone. {compare} can vary them.")
    network = resolve_scorer(model.scorer_class, model.requested, usable).settings.members[0]
    fixed = network_settings(fixed)
    return SearchSpace(named_model(network, None, None, fixed), usable, fixed, vary, defaults)


def _check_budget(minutes: Any, trials: Any) -> None:
    """Refuse two budgets at once, or one that is not a positive number."""
    if minutes is not None and trials is not None:
        raise NeuralCFError(f"Give either {option('minutes')} or {option('trials')}, not both.")
    if trials is not None:
        whole_number("trials", trials, 1)
    if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
        raise NeuralCFError(f"{option('minutes')} must be a number above 0, not {minutes!r}.")


def _log_plan(objective: Objective, minutes: float | None, trials: int | None) -> None:
    """Tell the user what will be searched, for how long, and how trials are scored."""
    space, validation = objective.space, objective.validation
    grid = f" ({counted(space.size, 'combination')})" if space.is_grid else ""
    budget = ""
    if minutes:
        budget = f" for {minutes:g} min"
    elif trials:
        budget = f" in {counted(trials, 'trial')}"
    log.info(f"Tuning {space.model_class.name}{budget}: {', '.join(space.searched_settings)}{grid}.")
    rows = counted(int(validation.held_out.sum()), "held-out row")
    log.info(f"Trials are scored by {objective.metric} on {rows}, for {counted(validation.users, 'user')}.")


def _trial_row(trial: Trial, space: SearchSpace) -> dict[str, Any]:
    """Return a trial as plain values, with each searched setting that had an effect, given or derived."""
    settings = space.resolve(trial.settings)
    dumped = settings.model_dump(mode="json")
    used = (name for name in space.searched_settings if name not in settings.unused())
    searched = {name: dumped.get(name, getattr(settings, name)) for name in used}
    row = trial.model_dump(include={"number", "state", "score", "curve", "seconds", "error"})
    return row | {"settings": searched}
