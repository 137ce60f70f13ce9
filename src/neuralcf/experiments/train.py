"""Train a model chosen by name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.spelling import option
from neuralcf.core.workers import is_distributed
from neuralcf.data.interactions import Interactions
from neuralcf.experiments.auto import (
    BLEND,
    auto_choice,
    check_for_auto,
    default_network,
    is_auto,
    network_settings,
)
from neuralcf.io.options import preset_reading
from neuralcf.io.read import read_log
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


def _auto_model(
    data: Interactions, task: str | None, preset: str | None, settings: dict[str, Any]
) -> Recommender[Any]:
    """Return the unfitted model that `auto` stands for on this log, and say which it is."""
    name, network = auto_choice(data, task, preset, settings), default_network(data)
    if name == BLEND:
        log.info(f"Model: {name} (chosen by auto).")
        if network_settings(settings).keys() == settings.keys():  # `members` may name the other network
            named_model(network, task, preset, dict(settings))  # a bad setting gets the network's own message
    else:
        found = f"{'no ' * (network == 'neumf')}times, context or features"
        log.info(f"Model: {name} (chosen by auto, as the log has {found}).")
    return named_model(name, task, preset, settings)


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
    settings = dict(settings or {})
    if is_auto(model):  # a misspelt setting is refused before any reading
        check_for_auto(task_name(task), preset, settings)
    else:
        named_model(model, task, preset, settings)
    check_device(device)
    data = read_log(data, threads=threads, **preset_reading(preset) | dict(reading))
    if is_auto(model):
        return _auto_model(data, task, preset, settings), data
    return named_model(model, task, preset, settings), data


def train(
    data: Any = None,
    model: str = "auto",
    *,
    store: str | Path | None = None,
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
    gate: str | Path | Recommender[Any] | None = None,
    **reading: Any,
) -> Recommender[Any]:
    """Read a log, and fit a model that is chosen by name to it.

    Args:
        data: Whatever `neuralcf.read` takes, or what it returned.
        model: A name that `neuralcf.info()` lists. "auto" is blend. For ratings or with a preset it is the
            blend's network alone: context-ncf if the log has times, context or features, and otherwise neumf.
        store: A live server's SQLite file or postgresql:// URL. Its items, its deletions and its events after
            the end of `data` are learned too. With it, `data` is optional.
        task: "ranking" (the default) or "ratings".
        preset: A fixed recipe to start from, such as "paper".
        settings: The model's settings, by name. A blend passes all but `members` to its network.
        validation, validate_by, seed, threads, device, progress, workers, checkpoint, resume, gate: As for
            `Recommender.fit`.
        **reading: Options of `neuralcf.read`.

    Returns:
        The fitted model.

    Example:
        >>> model = neuralcf.train("purchases.csv", "neumf", settings={"factors": 32}, min_item_count=5)
    """
    if is_distributed(workers) and not is_auto(model):
        check_distributes(scorer_class(model))
    if data is None and store is None:
        raise NeuralCFError(f"Give a log to train on, or {option('store')}.")
    if store is not None:
        from neuralcf.recommender.store_learning import read_with_store

        data, reading = read_with_store(data, store, threads, preset_reading(preset) | reading), {}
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
        gate=gate,
    )
