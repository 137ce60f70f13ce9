"""Find which model is best for a log."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log, warn
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import setting_name
from neuralcf.core.spelling import embedded
from neuralcf.core.threads import thread_count
from neuralcf.evaluation.ratings import check_ratings
from neuralcf.experiments.auto import BLEND, auto_choice, default_network, is_auto
from neuralcf.experiments.comparison.cache import RunCache, cache_folder
from neuralcf.experiments.comparison.default_models import DEFAULT_SECONDS, TimeBudget, default_models
from neuralcf.experiments.comparison.protocol import Protocol, read_split, without_training_rows
from neuralcf.experiments.comparison.report import check_report
from neuralcf.experiments.comparison.result import Comparison, summarise
from neuralcf.experiments.comparison.run_config import (
    RunConfig,
    complete_configs,
    expand_sweeps,
    preset_notes,
)
from neuralcf.experiments.comparison.runner import Runner, without_repeated_notices, workload_notice
from neuralcf.experiments.evaluate import list_lengths
from neuralcf.experiments.replay import check_replay, live_half_life
from neuralcf.experiments.train import task_name
from neuralcf.io.options import preset_reading
from neuralcf.models.abilities import models_with
from neuralcf.models.registry import scorer_class
from neuralcf.ranking.item_filter import seen_mode


def compare(
    data: Any,
    model: str | Iterable[str] | None = None,
    *,
    test: Any = None,
    by: str | None = None,
    test_size: float | None = None,
    k: int | Iterable[int] = 10,
    seen: str = "exclude",
    sampled: int | str | Path | None = None,
    replay: bool = False,
    task: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    vary: Mapping[str, Any] | None = None,
    report: str | Path | None = None,
    cache: bool = True,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
    **reading: Any,
) -> Comparison:
    """Train and score several models on one split, beside a baseline, and test each against the best.

    Models are ordered by NDCG at the first `k`, or by RMSE for ratings. A model that fails is reported in
    the result, and the others go on. So do they if a named model cannot predict ratings.

    Args:
        data: The log, as anything that `neuralcf.read` takes.
        model: One model's name or several, all of which run. `auto` is as in `neuralcf.train`. With none,
            the default models that suit the log run, cheap ones first, as far as a time budget of 400 s goes.
        test: The test rows. The default is a named set's official ones, or else a split of `data`.
        by: How to split `data`, as in `neuralcf.split`: `time`, `last`, `random` or `row`.
        test_size: The share of `data` to hold out. The default is 0.1.
        k: The length of a list, or several lengths.
        seen: What to do with the items that a user has in training: `exclude`, `include` or `only`.
        sampled: A number of negatives to rank each target against, or a file of them. The default is to
            rank every item.
        replay: Whether to score every model live, as `neuralcf.evaluate` does.
        task: `ranking` (the default) or `ratings`.
        preset: The name of a group of settings to start from, such as `paper`, in each model that has it.
        settings: Settings by name. Each is changed in every model that has it.
        vary: The values to try for each setting, for the models that have it. Several make a grid.
        report: An HTML file to write. It needs the `report` extra.
        cache: Whether to reuse finished runs, and to keep new ones.
        seed: The seed of the split, training and the tests.
        threads: How many CPU threads to use. The default is all.
        device: Where to train, such as `auto`, `cpu` or `cuda`.
        progress: Whether to show progress bars.
        **reading: The options of `neuralcf.read`.

    Returns:
        A `Comparison`, with the `verdict`, and each run's metrics, confidence intervals and costs.

    Example:
        >>> result = neuralcf.compare("ml-100k", ["neumf", "ials"], vary={"factors": [16, 64]})
        >>> print(result.verdict)
    """
    names = [_model_name(name) for name in ([model] if isinstance(model, str) else model or ())]
    settings = {setting_name(name): value for name, value in (settings or {}).items()}
    task = task_name(task or settings.get("task")) or "ranking"
    ks = list_lengths(k)
    seen = seen_mode(seen)
    run = Run(whole_number("seed", seed, 0), thread_count(threads), device, progress)
    check_device(device)
    check_report(report)

    reading = preset_reading(preset) | reading
    split = read_split(data, test, by, test_size, run.seed, threads, reading)
    split = without_training_rows(split, predicts_ratings=task == "ratings", scores_repeats=seen != "exclude")
    metric = "rmse" if task == "ratings" else f"ndcg@{ks[0]}"
    protocol = Protocol(split, metric, ks, seen, sampled, run.seed, bool(replay))
    if replay:
        check_replay(split.train, split.test, protocol.predicts_ratings, sampled)
    if protocol.predicts_ratings:
        check_ratings(split.train)
    budget = None
    names, left_out = _able_models(names, task)
    if not names:
        names, left_out = default_models(split.train, task)
        budget = TimeBudget(DEFAULT_SECONDS)
        log.info(f"Models that suit this log, cheap ones first: {', '.join(names)}.")
    names = [auto_choice(split.train, task, preset, settings) if name == "auto" else name for name in names]
    names_members = "members" in (*settings, *map(setting_name, vary or {}))
    network = default_network(split.train) if BLEND in names and not names_members else None
    configs = expand_sweeps(names, vary or {}, settings, network)
    configs = complete_configs(configs, task, preset, settings, network)

    if replay:
        configs = [_for_live_use(config, protocol) for config in configs]

    runner = Runner(protocol, RunCache(cache_folder() if cache else None), run)
    log.info(workload_notice(len(runner.uncached_keys(configs)), budget))
    with without_repeated_notices():
        finished, failed = runner.run(configs, budget)
    if failed and all(run.config.is_baseline for run in finished):
        label, reason = next(iter(failed.items()))
        raise NeuralCFError(
            f"No model finished, so there is nothing to compare. {label} failed. {embedded(reason)}"
        )
    if budget is not None:
        left_out = budget.left_out | left_out
    notes = preset_notes([config for config in configs if config.model not in left_out], preset)
    comparison = summarise(protocol, finished, failed, left_out=left_out, notes=notes)
    if report is not None:
        from neuralcf.experiments.comparison.report.page import Section, write_page  # needs the extra

        write_page(report, f"Which model is best for {Path(split.name).name}?", [Section(comparison)])
    return comparison


def _able_models(names: list[str], task: str) -> tuple[list[str], dict[str, str]]:
    """Return the named models that can do the task, and the reason for leaving out each of the others.

    If none can, all are returned, so that building the first one raises an error that lists those that can.
    """
    unable = [name for name in names if task == "ratings" and name not in ("auto", *models_with(task))]
    if not unable or len(unable) == len(names):
        return names, {}
    warn(f"{', '.join(dict.fromkeys(unable))} cannot predict ratings, so only the other models run.")
    return [name for name in names if name not in unable], dict.fromkeys(unable, "not a model of ratings")


def _for_live_use(config: RunConfig, protocol: Protocol) -> RunConfig:
    """Give a run of `trending` that names no half-life the best one for a replay."""
    if config.model != "trending" or config.settings.get("half_life") is not None:
        return config
    half_life = live_half_life(protocol.split.train, protocol.seen, protocol.seed)
    return replace(config, settings={**config.settings, "half_life": half_life})


def _model_name(typed: str) -> str:
    """Return a model's name as the registry spells it, or `auto`."""
    if not isinstance(typed, str):
        raise NeuralCFError(f"Give models by name, such as 'neumf', and their settings apart, not {typed!r}.")
    return "auto" if is_auto(typed) else scorer_class(typed).name
