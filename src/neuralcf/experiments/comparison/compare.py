"""Which model is best for this data?"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import setting_name
from neuralcf.core.threads import thread_count
from neuralcf.evaluation.ratings import check_ratings
from neuralcf.experiments.comparison.cache import Cache, cache_folder
from neuralcf.experiments.comparison.run_config import completed, preset_notes, swept
from neuralcf.experiments.comparison.result import Comparison, conclude
from neuralcf.experiments.comparison.protocol import Contest, read_parts
from neuralcf.experiments.evaluate import list_lengths
from neuralcf.experiments.comparison.default_models import lineup
from neuralcf.experiments.comparison.report import check_report
from neuralcf.experiments.comparison.runner import Runner, estimate, notices_once
from neuralcf.experiments.train import auto_choice, task_name
from neuralcf.models.registry import model_class
from neuralcf.ranking.lists import seen_mode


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
    """Train and score the named models, or a set that suits the data, on one split beside a baseline.

    The test rows are `test`, or a named set's official ones, or else are split off as `neuralcf.split`
    does. `settings` and `vary` (a list of values for each setting) apply to the models that have those
    settings. Models are ordered by NDCG at the first `k`, or by RMSE. `report` is an HTML file to write.
    """
    names = [_name(name) for name in ([model] if isinstance(model, str) else model or ())]
    settings = {setting_name(name): value for name, value in (settings or {}).items()}
    task = task_name(task or settings.get("task")) or "ranking"
    ks, seen = list_lengths(k), seen_mode(seen)
    run = Run(whole_number("seed", seed, 0), thread_count(threads), device, progress)
    check_device(device)
    check_report(report)

    parts = read_parts(data, test, by, test_size, run.seed, threads, reading)
    contest = Contest(parts, "rmse" if task == "ratings" else f"ndcg@{ks[0]}", ks, seen, sampled, run.seed)
    if contest.rates:
        check_ratings(parts.train)
    left_out: dict[str, str] = {}
    if not names:
        names, left_out = lineup(contest)
        log.info(f"Models chosen for this log: {', '.join(names)}.")
    names = [auto_choice(parts.train) if name == "auto" else name for name in names]
    candidates = completed(swept(names, vary or {}, settings), task, preset, settings)

    runner = Runner(contest, Cache(cache_folder() if cache else None), run)
    log.info(estimate(runner.to_do(candidates)))
    with notices_once():
        runs, failed = runner.run(candidates)
    result = conclude(contest, runs, failed, left_out=left_out, notes=preset_notes(candidates, preset))
    if report is not None:
        from neuralcf.experiments.comparison.report.page import Section, write_page

        write_page(report, f"Which model is best for {Path(parts.name).name}?", [Section(result)])
    return result


def _name(typed: str) -> str:
    if not isinstance(typed, str):
        raise NeuralCFError(f"Give models by name, such as 'neumf', and their settings apart, not {typed!r}.")
    return "auto" if typed.strip().lower() == "auto" else model_class(typed).name
