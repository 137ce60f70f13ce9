"""Train a model chosen by name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.settings import setting_name
from neuralcf.core.spelling import option
from neuralcf.core.workers import is_distributed
from neuralcf.data.interactions import Interactions
from neuralcf.io.read import read
from neuralcf.models.abilities import abilities, models_with
from neuralcf.models.registry import scorer_class
from neuralcf.recommender.job import check_distributes
from neuralcf.recommender.recommender import Recommender, recommender_class


def task_name(task: str | None) -> str | None:
    """Return the task that a user's text means, in any letter case."""
    if task is not None and (task := task.strip().lower()) not in ("ranking", "ratings"):
        raise unknown_name("task", task, ("ranking", "ratings"))
    return task


def named_model(
    name: str, task: str | None, preset: str | None, settings: dict[str, Any]
) -> Recommender[Any]:
    """Return the unfitted model of this name, for a task."""
    scorer, task = scorer_class(name), task_name(task)
    if task and "ratings" in abilities(scorer):
        if str(settings.setdefault("task", task)).strip().lower() != task:
            raise NeuralCFError(
                f"{option('task', task)} contradicts the setting task={settings['task']}. "
                "Give one of the two."
            )
    elif task == "ratings":
        raise NeuralCFError(
            f"{scorer.name} cannot predict ratings. These can: {', '.join(models_with('ratings'))}."
        )
    scorer.Settings.make(
        settings, preset
    )  # it has a message for a setting named preset, which would clash below
    return recommender_class(scorer)(preset=preset, **settings)


def extras(data: Interactions) -> list[str]:
    """Return what a log has that only context-ncf learns from."""
    parts = {
        "times": data.clock if data.time is None else data.time,
        "context": data.context,
        "features": data.item_features or data.user_features,
    }
    return [name for name, part in parts.items() if part is not None]


def auto_choice(data: Interactions) -> str:
    """Return the name of the model that `auto` stands for on this log."""
    return "context-ncf" if extras(data) else "neumf"


def _check_for_auto(task: str | None, settings: Mapping[str, Any]) -> None:
    """Refuse what is wrong whichever model `auto` goes on to choose."""
    task_name(task)
    known = scorer_class("neumf").Settings.model_fields | scorer_class("context-ncf").Settings.model_fields
    for name in map(setting_name, settings):
        if name not in known:
            raise unknown_name("setting", name, known)


def prepare(
    data: Any,
    model: str,
    task: str | None,
    preset: str | None,
    settings: Mapping[str, Any] | None,
    threads: int | None,
    device: str,
    reading: Mapping[str, Any],
) -> tuple[Recommender[Any], Interactions]:
    """Return the model that is asked for, not yet fitted, and its log."""
    settings, is_auto = dict(settings or {}), model.strip().lower() == "auto"
    if is_auto:  # a misspelt setting is refused before any reading
        _check_for_auto(task, settings)
    else:
        named_model(model, task, preset, settings)
    check_device(device)
    data = read(data, threads=threads, **reading)
    if is_auto:
        model, found = auto_choice(data), " and ".join(extras(data))
        log.info(
            f"Model: {model} (chosen by auto, as the log has {found or 'no times, context or features'})."
        )
    return named_model(model, task, preset, settings), data


def train(
    data: Any,
    model: str = "auto",
    *,
    task: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    validation: bool = True,
    validate_by: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
    workers: int | None = None,
    checkpoint: str | Path | None = None,
    resume: bool = False,
    **reading: Any,
) -> Recommender[Any]:
    """Read a log, and fit a model that is chosen by name to it.

    Args:
        data: Whatever `neuralcf.read` takes, or what it returned.
        model: A name that `neuralcf.info()` lists. "auto" is context-ncf if the log has times, context or
            features, and otherwise neumf.
        task: "ranking" (the default) or "ratings".
        preset: A fixed recipe to start from, such as "paper".
        settings: The model's settings, by name.
        validation, validate_by, seed, threads, device, progress, workers, checkpoint, resume: As for
            `Recommender.fit`.
        **reading: Options of `neuralcf.read`.

    Returns:
        The fitted model.

    Example:
        >>> model = neuralcf.train("purchases.csv", "neumf", settings={"factors": 32}, min_item_count=5)
    """
    if is_distributed(workers) and model.strip().lower() != "auto":
        check_distributes(scorer_class(model))
    chosen, data = prepare(data, model, task, preset, settings, threads, device, reading)
    return chosen.fit(
        data,
        validation=validation,
        validate_by=validate_by,
        seed=seed,
        threads=threads,
        device=device,
        progress=progress,
        workers=workers,
        checkpoint=checkpoint,
        resume=resume,
    )
