"""Run the studies of a paper, with its figures beside ours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuralcf.core.device import check_device
from neuralcf.core.errors import NeuralCFError, log, unknown_name
from neuralcf.core.run import Run, whole_number
from neuralcf.core.threads import thread_count
from neuralcf.experiments.comparison.cache import Cache, cache_folder
from neuralcf.experiments.comparison.run_config import completed, preset_notes
from neuralcf.experiments.comparison.result import Comparison, conclude
from neuralcf.experiments.comparison.protocol import Contest, named_set, read_parts
from neuralcf.experiments.papers.recipes import PAPERS, Paper, Study
from neuralcf.experiments.comparison.report import check_report
from neuralcf.experiments.comparison.runner import Runner, estimate, notices_once

_QUICK = "These are our quick recipes, not the paper's. --preset paper uses theirs, and takes far longer."
_THEIRS = (
    "These are the paper's recipes. Epochs are chosen on validation rows, where the paper used test rows."
)


@dataclass(frozen=True)
class Reproduction:
    paper: str
    preset: str | None
    notes: list[str]
    questions: dict[str, str]
    studies: dict[str, Comparison]

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values."""
        studies = [
            {"study": name, "question": self.questions[name]} | result.to_dict()
            for name, result in self.studies.items()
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
    """Run the named studies of `ncf` or `ngcf`, or all of them, each on its own data set or on `data`.

    The recipes are our quick ones unless `preset` is "paper". `settings` apply wherever a model has them
    and a study leaves them open. `report` is an HTML file to write.
    """
    if (recipes := PAPERS.get(paper := paper.strip().lower())) is None:
        raise unknown_name("paper", paper, PAPERS)
    chosen = _chosen(recipes, study)
    if reading and data is None:
        raise NeuralCFError("Reading flags describe --data. Give that too, or leave them out.")
    run = Run(whole_number("seed", seed, 0), thread_count(threads), device, progress)
    check_device(device)
    check_report(report)
    preset = None if preset is None else preset.strip().lower()
    runs = {one.name: completed(one.runs, "ranking", preset, settings or {}) for one in chosen}
    notes = [_THEIRS if preset else _QUICK, *preset_notes((r for of in runs.values() for r in of), preset)]
    if settings:
        notes.append(f"Changed from the recipes: {', '.join(f'{k}={v}' for k, v in settings.items())}.")
    for note in notes:
        log.info(note)

    kept = Cache(cache_folder() if cache else None)
    sources = {one.data: one.data for one in chosen} if data is None else {"": data}
    ready = {
        name: Runner(_contest(recipes, source, run, reading), kept, run) for name, source in sources.items()
    }
    runners = {one.name: ready[one.data if data is None else ""] for one in chosen}
    log.info(estimate({k: v for name in runs for k, v in runners[name].to_do(runs[name]).items()}))
    results = {}
    with notices_once():
        for one in chosen:
            contest = (runner := runners[one.name]).contest
            log.info(f"Study {one.name}, on {contest.parts.name}.")
            comparable = contest.parts.source == "official" and not reading
            figures = {
                label: {"metrics": dict(zip(recipes.metrics, values, strict=True)), "source": source}
                for label, (values, source) in one.published.get(contest.parts.name, {}).items()
                if comparable
            }
            results[one.name] = conclude(contest, *runner.run(runs[one.name]), published=figures)
    if report is not None:
        from neuralcf.experiments.comparison.report.page import Section, write_page

        sections = [Section(results[s.name], s.name, s.question, s.plots) for s in chosen]
        write_page(report, f"The studies of “{recipes.title}”", sections, notes)
    return Reproduction(paper, preset, notes, {one.name: one.question for one in chosen}, results)


def _chosen(paper: Paper, studies: str | Iterable[str] | None) -> list[Study]:
    known = {study.name: study for study in paper.studies}
    typed = [studies] if isinstance(studies, str) else studies or known
    names = dict.fromkeys(name.strip().lower().replace("_", "-") for name in typed)
    for name in names:
        if name not in known:
            raise unknown_name("study", name, known)
    return [known[name] for name in names]


def _contest(paper: Paper, data: Any, run: Run, reading: Mapping[str, Any]) -> Contest:
    """The paper's protocol, with the authors' own split and negatives where a set has them."""
    entry = named_set(data)
    by, size = (None, None) if entry and entry.test else (paper.by, paper.test_size)
    parts = read_parts(data, None, by, size, run.seed, run.threads, reading)
    sampled = data if paper.negatives and entry and entry.negatives else paper.negatives
    return Contest(parts, paper.metrics[0], (paper.k,), sampled=sampled, seed=run.seed)
