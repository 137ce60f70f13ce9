"""Run the studies of a paper, and set its published figures beside ours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.run import Run, whole_number
from neuralcf.core.settings import as_typed, setting_name
from neuralcf.core.spelling import Message, option
from neuralcf.core.threads import thread_count
from neuralcf.experiments.comparison.cache import RunCache, cache_folder
from neuralcf.experiments.comparison.protocol import Protocol, named_set, read_split
from neuralcf.experiments.comparison.report import check_report
from neuralcf.experiments.comparison.result import Comparison, summarise
from neuralcf.experiments.comparison.run_config import (
    RunConfig,
    complete_configs,
    lacking_preset,
    preset_notes,
)
from neuralcf.experiments.comparison.runner import Runner, without_repeated_notices, workload_notice
from neuralcf.experiments.comparison.tables import Table, activity_table
from neuralcf.experiments.papers.published import FINDINGS, comparability
from neuralcf.experiments.papers.recipes import PAPERS, Paper, PaperStudy


@dataclass(frozen=True)
class Reproduction:
    """The result of `neuralcf.reproduce`.

    Attributes:
        paper: `ncf` or `ngcf`.
        preset: The preset that the runs started from, or None for our quick recipes.
        notes: How the recipes differ from the paper's.
        questions: The question that each study asks, by the study's name.
        studies: The comparison that answers it, by the study's name.
        findings: The paper's finding, and whether our figures can be compared with its own.

    Example:
        >>> result = neuralcf.reproduce("ncf", "loss")
        >>> print(result.questions["loss"], result.studies["loss"].verdict)
    """

    paper: str
    preset: str | None
    notes: list[str]
    questions: dict[str, str]
    studies: dict[str, Comparison]
    findings: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain values, with the studies as a list."""
        studies = [
            {"study": name, "question": self.questions[name], "finding": self.findings.get(name)}
            | comparison.to_dict()
            for name, comparison in self.studies.items()
        ]
        return {"paper": self.paper, "preset": self.preset, "notes": self.notes, "studies": studies}


def reproduce(
    paper: str,
    study: str | Iterable[str] | None = None,
    *,
    data: Any = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    report: str | Path | None = None,
    cache: bool = True,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    progress: bool = False,
    **reading: Any,
) -> Reproduction:
    """Run studies of the NCF or the NGCF paper, each as a comparison under that paper's protocol.

    Published figures are set beside ours where the data is a named set's official split, read as it is.

    Args:
        paper: `ncf` (He et al., 2017) or `ngcf` (Wang et al., 2019).
        study: One study's name or several. The default is all of the paper's studies.
        data: A log to use in place of each study's own data set, as anything that `neuralcf.read` takes.
        preset: `paper` for the published recipes, which take far longer than our quick ones.
        settings: Settings by name. Each is changed in the runs whose model has it, unless the study varies
            it.
        report: An HTML file to write. It needs the `report` extra.
        cache: Whether to reuse finished runs, and to keep new ones.
        seed: The seed of the split, training and the tests.
        threads: How many CPU threads to use. The default is all.
        device: Where to train, such as `auto`, `cpu` or `cuda`.
        progress: Whether to show progress bars.
        **reading: The options of `neuralcf.read`, for `data`.

    Returns:
        A comparison for each study.

    Example:
        >>> result = neuralcf.reproduce("ncf", ["loss", "activations"])
        >>> print(result.studies["loss"].table)
    """
    paper = paper.strip().lower()
    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    recipe = PAPERS[paper]
    studies = _select_studies(recipe, study)
    if reading and data is None:
        raise NeuralCFError(f"Reading options describe {option('data')}. Give that too, or leave them out.")
    run = Run(whole_number("seed", seed, 0), thread_count(threads), device, progress)
    check_device(device)
    check_report(report)
    preset = None if preset is None else preset.strip().lower()
    if preset not in (None, "paper"):
        raise unknown_name("preset", preset, ["paper"])
    configs = {
        name: complete_configs(studies[name].runs, "ranking", preset, settings or {}) for name in studies
    }
    every_run = [run for study in studies.values() for run in study.runs]
    notes = _recipe_notes(
        [config for runs in configs.values() for config in runs],
        preset,
        _changes(every_run, preset, settings),
    )
    for note in notes:
        log.info(note)

    runners = _runners(recipe, studies, data, RunCache(cache_folder() if cache else None), run, reading)
    uncached = {key for name in studies for key in runners[name].uncached_keys(configs[name])}
    log.info(workload_notice(len(uncached)))
    comparisons, findings = {}, {}
    with without_repeated_notices():
        for name, runner in runners.items():
            split = runner.protocol.split
            log.info(f"Study {name}, on {split.name}.")
            is_comparable = split.source == "official" and not reading
            published = _published_figures(recipe, studies[name], split.name) if is_comparable else {}
            finished, failed = runner.run(configs[name])
            comparisons[name] = summarise(runner.protocol, finished, failed, published=published)
            figures_on = [data_set for data_set, figures in studies[name].published.items() if figures]
            changes = _changes(studies[name].runs, preset, settings)
            own_recipes = lacking_preset(config for config in configs[name] if config.label in published)
            caveat = comparability(
                figures_on, Path(split.name).name, bool(published), preset, changes, own_recipes
            )
            findings[name] = f"The paper finds {FINDINGS[paper][name]} {caveat}"
    questions = {name: studies[name].question for name in studies}
    if report is not None:
        from neuralcf.experiments.comparison.report.page import Section, write_page  # needs the extra

        sections = [
            Section(comparisons[name], name, questions[name], findings[name], studies[name].plots)
            for name in studies
        ]
        write_page(report, f"The studies of “{recipe.title}”", sections, notes)
    return Reproduction(paper, preset, notes, questions, comparisons, findings)


def _select_studies(paper: Paper, typed: str | Iterable[str] | None) -> dict[str, PaperStudy]:
    """Return the named studies of a paper, or all of them, by name."""
    known = {study.name: study for study in paper.studies}
    names = [typed] if isinstance(typed, str) else typed or known
    selected = {}
    for name in names:
        name = name.strip().lower().replace("_", "-")
        if name not in known:
            raise unknown_name("study", name, known)
        selected[name] = known[name]
    return selected


def _changes(runs: list[RunConfig], preset: str | None, settings: Mapping[str, Any] | None) -> str:
    """Return, as `name=value`, those of the user's settings that alter any of these runs.

    A setting alters nothing if the study fixes it, or if the recipe has that value already.
    """
    if not settings:
        return ""
    before, after = (
        [config.build().settings for config in complete_configs(runs, "ranking", preset, given)]
        for given in ({}, settings)
    )
    return ", ".join(
        f"{name}={as_typed(value)}"
        for name, value in settings.items()
        if any(
            getattr(old, setting_name(name), None) != getattr(new, setting_name(name), None)
            for old, new in zip(before, after, strict=True)
        )
    )


def _recipe_notes(configs: list[RunConfig], preset: str | None, changes: str) -> list[str]:
    """Return the notes that say how these runs differ from the paper's."""
    if preset:
        notes = [
            f"These {'start from' if changes else 'are'} the paper's recipes. "
            "Epochs are chosen on validation rows, where the paper used test rows."
        ]
    else:
        notes = [
            "These are our quick recipes, not the paper's. "
            f"{option('preset', 'paper')} uses theirs, and takes far longer."
        ]
    notes += preset_notes(configs, preset)
    if changes:
        notes.append(f"Changed from the recipes: {changes}.")
    return [*map(Message, notes)]


def _runners(
    paper: Paper,
    studies: Mapping[str, PaperStudy],
    data: Any,
    cache: RunCache,
    run: Run,
    reading: Mapping[str, Any],
) -> dict[str, Runner]:
    """Return a runner for each study. Each log is read once, and before any training."""

    def runner_on(source: Any) -> Runner:
        return Runner(_protocol(paper, source, run, reading), cache, run)

    if data is not None:
        return dict.fromkeys(studies, runner_on(data))
    data_sets = dict.fromkeys(study.data for study in studies.values())
    by_data_set = {data_set: runner_on(data_set) for data_set in data_sets}
    return {name: by_data_set[study.data] for name, study in studies.items()}


def _protocol(paper: Paper, data: Any, run: Run, reading: Mapping[str, Any]) -> Protocol:
    """Return the paper's protocol on a log, with the authors' own split and negatives where it has them."""
    data_set = named_set(data)
    by, test_size = (None, None) if data_set and data_set.test else (paper.by, paper.test_size)
    split = read_split(data, None, by, test_size, run.seed, run.threads, {"all_likes": True, **reading})
    sampled = data if paper.negatives and data_set and data_set.negatives else paper.negatives
    return Protocol(split, paper.metrics[0], (paper.k,), sampled=sampled, seed=run.seed, has_fixed_split=True)


def _published_figures(paper: Paper, study: PaperStudy, data_set: str) -> dict[str, dict[str, Any]]:
    """Return the published metrics for a study on a data set, and their source, by a run's label."""
    return {
        label: {"metrics": dict(zip(paper.metrics, figure.values, strict=True)), "source": figure.source}
        for label, figure in study.published.get(data_set, {}).items()
    }


def study_tables(paper: str, study_name: str, comparison: Comparison) -> list[Table]:
    """Return the figures that answer a study's question and that the main table lacks."""
    plots = next(study.plots for study in PAPERS[paper].studies if study.name == study_name)
    tables = []
    if "activity" in plots:
        tables.append(activity_table(comparison))
    if "map" in plots:
        rows = [
            [row["label"], f"{row['embeddings']['closeness']:.3f}"]
            for row in comparison.models
            if row["embeddings"]
        ]
        tables.append((["model", "mean cosine of a user and their items"], rows))
    return tables
