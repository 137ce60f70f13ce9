"""Fill the template, and write it as one file that loads nothing from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuralcf.core.files import atomic_write
from neuralcf.core.settings import as_typed
from neuralcf.experiments.comparison import tables
from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.report.drawing import COLOURS, inline
from neuralcf.experiments.comparison.report.plots import Plots
from neuralcf.experiments.comparison.report.samples import samples


@dataclass(frozen=True)
class Section:
    result: Comparison
    name: str = ""
    question: str = ""
    parts: tuple[str, ...] = ("accuracy", "sweeps", "k", "activity", "epochs", "map", "samples")


def write_page(path: str | Path, title: str, sections: Sequence[Section], notes: Sequence[str] = ()) -> None:
    templates = Environment(
        loader=PackageLoader("neuralcf.experiments.comparison.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "typed": as_typed}
    page = templates.get_template("template.html").render(
        title=title, notes=notes, sections=[_content(section) for section in sections], colours=COLOURS
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _content(section: Section) -> dict[str, Any]:
    result, parts = section.result, set(section.parts)
    plots = Plots(result, only_sweeps=parts == {"sweeps"})
    if result._contest.rates:
        parts.discard("k")
    drawers = {
        "accuracy": ("accuracy", plots.accuracy),
        "k": ("k", plots.against_k),
        "activity": ("activity", plots.activity),
        "validation": ("epochs", plots.validation),
        "losses": ("epochs", plots.losses),
        "map": ("map", plots.maps),
    }
    figures = {name: draw() if part in parts else None for name, (part, draw) in drawers.items()}
    varied = dict.fromkeys(name for run in result._runs for name in run.candidate.varied if "sweeps" in parts)
    return vars(section) | {
        "parts": parts,
        "protocol": tables.protocol_line(result),
        "table": tables.main_table(result),
        "activity": tables.activity_table(result),
        "remarks": tables.remarks(result),
        "swatches": [plots.style(row)["color"] for row in result.models],
        "thinned": plots.thinned,
        "images": {name: figure and inline(figure) for name, figure in figures.items()},
        "sweeps": {name: inline(plots.sweep(name)) for name in varied},
        "samples": samples(result) if parts & {"samples", "map"} else [],
        "timed": result._contest.parts.train.time is not None,
    }
