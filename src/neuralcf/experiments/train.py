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
    # This refuses a setting named preset, which would clash with the argument below.
    scorer.Settings.make(settings, preset)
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
    """Read a log and train a model on it. This is the Python form of `neuralcf train`.

    Args:
        data: The log: a path, a table or anything else that `neuralcf.read` takes, or the result of `read`.
        model: The name of a model that `neuralcf.info()` lists. "auto" is the blend. For ratings or with a
            preset, it is the blend's network alone: context-ncf if the log has times, context or features,
            and otherwise neumf.
        store: A live server's SQLite file or postgresql:// URL. The model also learns the store's items, its
            deletions and its events after the end of `data`. With a store, `data` is optional.
        task: "ranking" (the default) or "ratings".
        preset: The name of a group of settings to start from. "paper" has those of the model's paper.
        settings: The model's settings, by name. A blend passes all but `members` to its network.
        validation: Whether to hold out validation rows first, for early stopping and to score the model.
        validate_by: Which rows to hold out: "time", "last", "random" or "row", as in `neuralcf.split`.
        seed: The random seed. The same seed gives the same model.
        threads: The maximum number of threads. By default, one for each CPU.
        device: Where a network is trained: "cpu", "cuda", "cuda:N", or "auto" for a GPU if one works.
        progress: Whether to show progress on standard error.
        workers: The number of processes on this machine that share the training.
        checkpoint: A file to which a network writes its state after each epoch, and from which it resumes.
        resume: Whether to raise an error, instead of starting over, if the checkpoint is from a different
            run.
        gate: The model in service, or its file. `Rejected` is raised if the new model's log is incomplete
            beside that model's, or if the new model is clearly less accurate.
        **reading: Any option of `neuralcf.read`, such as `user_col`.

    Returns:
        The trained model, a `Recommender`. Call its `save` to write it to a file.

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
