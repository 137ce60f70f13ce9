"""Fill in the template, and write it as one file that loads nothing from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuralcf.core.errors import counted
from neuralcf.core.files import atomic_write
from neuralcf.core.settings import as_typed
from neuralcf.experiments.comparison import tables
from neuralcf.experiments.comparison.report.captions import blend_members, curve_notes
from neuralcf.experiments.comparison.report.plots import COLOURS, Plots, data_url
from neuralcf.experiments.comparison.report.samples import sample_users
from neuralcf.experiments.comparison.result import Comparison

_LABEL_PIXELS, _CHARACTER_PIXELS, _PADDING_PIXELS = 145, 8.5, 14


@dataclass(frozen=True)
class Section:
    """One comparison on the page."""

    comparison: Comparison
    name: str = ""
    """The name of the paper's study that it is, if it is one."""
    question: str = ""
    finding: str = ""
    """The paper's finding, and whether our figures can be compared with its own."""
    parts: tuple[str, ...] = ("accuracy", "sweeps", "k", "activity", "epochs", "map", "samples")
    """The plots and lists to include, where the runs have anything to show in them."""


def write_page(path: str | Path, title: str, sections: Sequence[Section], notes: Sequence[str] = ()) -> None:
    """Write the report to `path` atomically, with `notes` under the title."""
    templates = Environment(
        loader=PackageLoader("neuralcf.experiments.comparison.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "counted": counted, "width": _table_width}
    page = templates.get_template("template.html").render(
        title=title,
        notes=notes,
        sections=[_template_values(section) for section in sections],
        colours=COLOURS,
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _template_values(section: Section) -> dict[str, Any]:
    """Draw a section's plots, and return all that the template shows of it."""
    comparison = section.comparison
    parts = set(section.parts)
    plots = Plots(comparison, only_sweeps=parts == {"sweeps"})
    if comparison.protocol.predicts_ratings:
        parts.discard("k")
    plotters = {  # for each image of the template: the part that it belongs to, and what draws it
        "accuracy": ("accuracy", plots.accuracy),
        "k": ("k", plots.against_k),
        "activity": ("activity", plots.activity),
        "validation": ("epochs", plots.validation),
        "losses": ("epochs", plots.losses),
        "map": ("map", plots.embedding_maps),
    }
    figures = {name: draw() if part in parts else [] for name, (part, draw) in plotters.items()}
    varied = dict.fromkeys(name for run in comparison.runs for name in run.config.varied)
    return vars(section) | {
        "parts": parts,
        "protocol": tables.protocol_line(comparison),
        "table": tables.main_table(comparison),
        "activity": tables.activity_table(comparison),
        "remarks": tables.remarks(comparison),
        "shaded": [0, *(n for n, row in enumerate(comparison.models) if row["label"] in comparison.tied)],
        "swatches": [plots.style(row)["color"] for row in comparison.models],
        "best_runs_only": plots.best_runs_only,
        "images": {name: list(map(data_url, drawn)) for name, drawn in figures.items()},
        "sweeps": {name: list(map(data_url, plots.sweep(name))) for name in varied if "sweeps" in parts},
        "samples": sample_users(comparison) if parts & {"samples", "map"} else [],
        "members": blend_members(comparison),
        "curve_notes": curve_notes(plots.shown_rows),
        "settings": _settings_lines(comparison),
        "rates": comparison.protocol.predicts_ratings,
        "has_times": comparison.protocol.split.train.time is not None,
    }


def _settings_lines(comparison: Comparison) -> dict[str, str]:
    """Return, by a run's label, the settings that had an effect on it."""
    unused = {run.config.label: run.result.record.unused_settings for run in comparison.runs}
    return {
        row["label"]: ", ".join(
            f"{name}={as_typed(value)}"
            for name, value in row["settings"].items()
            if value is not None and name not in unused[row["label"]]
        )
        for row in comparison.models
        if row["settings"]
    }


def _table_width(table: tables.Table) -> float:
    """Return about how many pixels a table needs. Labels and headings may wrap, but figures may not."""
    header, rows = table
    columns = list(zip(header, *rows, strict=True))[1:]
    characters = sum(max(map(len, [*heading.split(), *cells])) for heading, *cells in columns)
    return _LABEL_PIXELS + characters * _CHARACTER_PIXELS + len(columns) * _PADDING_PIXELS
