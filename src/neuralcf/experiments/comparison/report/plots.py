"""Draw the plots of one comparison. They use neither pyplot nor Matplotlib's global settings."""

import base64
import io
import math
import textwrap
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from neuralcf.core.errors import counted
from neuralcf.experiments.comparison.projection import Points, Projection
from neuralcf.experiments.comparison.report.captions import network_name, validation_curve
from neuralcf.experiments.comparison.result import Comparison, Row
from neuralcf.experiments.comparison.run_result import metric_k
from neuralcf.experiments.comparison.tables import activity_name, group_name, metric_name, shown_metrics

TEXT_COLOUR = "#1f2933"
GRID_COLOUR = "#e4e7eb"
GREY = "#8a94a0"
COLOURS = (
    *("#2563eb", "#e8590c", "#0f9d76", "#c2255c", "#7048e8", "#c99700", "#0ca5c9", "#7c4a21", "#66a80f"),
    *("#f06595", "#1e3a5f"),
)
MARKERS = "osD^vP"
DASHES = ("-", "--", "-.", ":")
WIDTH = 5.0  # inches: half of the page, or all of a phone's screen, at which its text is still legible
_LEGEND_CHARACTERS, _LEGEND_LINE = 56, 0.21
_LINE_CHARACTERS, _TITLE_CHARACTERS, _TEXT_LINE = 52, 34, 0.17
_AXIS_LABEL_CHARACTERS = 20  # longer labels beside an axis would leave the plot too little of the width
_MAX_LINES = 12
_SMALL_WIDTH = 3.3


def new_figure(height: float, width: float = WIDTH) -> tuple[Figure, Axes]:
    """Return a figure of one empty plot. The page lays figures out, so that they stack on a narrow screen."""
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelcolor=TEXT_COLOUR)
    axes.grid(color=GRID_COLOUR, linewidth=0.8)
    axes.set_axisbelow(True)
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    """Return the figure with a legend below its plot, and taller by as much."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    columns = min(max(_LEGEND_CHARACTERS // (max(map(len, labels)) + 8), 1), 3)
    labels = [_wrapped(label, _LINE_CHARACTERS) for label in labels]
    figure.legend(handles, labels, loc="outside lower center", frameon=False, ncols=columns)
    height = _LEGEND_LINE * math.ceil(len(labels) / columns) + _TEXT_LINE * "".join(labels).count("\n")
    figure.set_figheight(figure.get_figheight() + height)
    return figure


def _wrapped(text: str, characters: int) -> str:
    return textwrap.fill(text, characters, break_on_hyphens=False)


def _set_title(figure: Figure, title: str) -> None:
    """Give a small figure a title, and make it taller for each further line that the title needs."""
    title = _wrapped(title, _TITLE_CHARACTERS)
    figure.suptitle(title, fontsize=10, color=TEXT_COLOUR)
    figure.set_figheight(figure.get_figheight() + _TEXT_LINE * title.count("\n"))


def data_url(figure: Figure) -> str:
    """Return the figure as the data URL of an SVG image. Text is drawn as it is: `$` starts no formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, transparent=True, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


class Plots:
    """Draws the plots of one comparison, in colours that agree across them.

    Runs belong to series, and each series has one colour. Usually each run is a series of its own. With
    `only_sweeps`, or with too many runs to tell apart, a series is the runs that differ only in their first
    varied setting, and plots with a line for each run show only the best run of each series.
    """

    def __init__(self, comparison: Comparison, only_sweeps: bool) -> None:
        rows = comparison.models
        self.best_runs_only = len(rows) > _MAX_LINES and any(row["varied"] for row in rows)
        """Whether there are so many runs that some plots show only the best of each series."""
        self._comparison = comparison
        self._metric = comparison.metric
        self._metrics = shown_metrics(comparison)[:2]
        self._runs = {run.config.label: run for run in comparison.runs}
        self._rows = {row["label"]: row for row in rows}
        self._groups_sweeps = self.best_runs_only or only_sweeps
        best_by_series: dict[str, Row] = {}
        for row in rows:  # the best come first
            best_by_series.setdefault(self._series(row), row)
        self.shown_rows = list(best_by_series.values())
        """The runs that the plots with a line for each run show."""
        coloured = [self._rows[label] for label, run in self._runs.items() if not run.config.is_baseline]
        self._series_order = list(dict.fromkeys(map(self._series, coloured)))

    def _series(self, row: Row) -> str:
        """Return the name of the series that a run belongs to."""
        return _label_without(row, *list(row["varied"])[:1]) if self._groups_sweeps else row["label"]

    def style(self, row: Row, **overrides: Any) -> dict[str, Any]:
        """Return a run's colour and marker. The baseline is grey. Markers change if colours run out."""
        if self._runs[row["label"]].config.is_baseline:
            return {"color": GREY, "marker": "o"} | overrides
        cycle, colour = divmod(self._series_order.index(self._series(row)), len(COLOURS))
        return {"color": COLOURS[colour], "marker": MARKERS[cycle % len(MARKERS)]} | overrides

    def accuracy(self) -> list[Figure]:
        """Plot each run's main metric with its interval, and beside that against its training time."""
        return [self._intervals(), self._costs()]

    def _intervals(self) -> Figure:
        """Plot each run's interval. Short labels stand beside the bars, and long ones above them."""
        rows = self._comparison.models
        labels = [_wrapped(row["label"], _LINE_CHARACTERS) for row in rows]
        is_beside = max(map(len, labels)) <= _AXIS_LABEL_CHARACTERS
        heights = [0.24 if is_beside else 0.24 + _TEXT_LINE * len(label.splitlines()) for label in labels]
        positions = np.cumsum(heights)  # in inches from the top
        figure, axes = new_figure(max(3.0, 0.7 + positions[-1]))
        for row, label, position in zip(rows, labels, positions, strict=True):
            value, error = row["metrics"][self._metric], _error_bar(row, self._metric)
            axes.errorbar(value, position, xerr=error, linewidth=2, **self.style(row))
            if not is_beside:
                at = axes.get_yaxis_transform()
                axes.text(0.01, position - 0.06, label, transform=at, va="bottom", color=TEXT_COLOUR)
        axes.axvline(rows[0]["metrics"][self._metric], color=GREY, linewidth=0.8, linestyle=":", zorder=1)
        axes.set_yticks(positions if is_beside else [], labels if is_beside else [])
        axes.locator_params("x", nbins=4)
        axes.set(xlabel=metric_name(self._metric), ylim=(positions[-1] + 0.12, 0.1))
        axes.grid(False, axis="y")
        return figure

    def _costs(self) -> Figure:
        figure, cost = new_figure(3.0)
        for row in self._comparison.models:
            cost.plot(*self._cost_point(row), **self.style(row))
        cost.set(xscale="log", xlabel="training time (seconds)", ylabel=metric_name(self._metric))
        low, high = cost.get_xlim()
        cost.set_xlim(low / 1.5, high * 3)
        cost.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 100 * low else (1,)))
        cost.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
        cost.xaxis.set_minor_formatter(NullFormatter())
        self._label_points(figure, cost)
        return figure

    def _cost_point(self, row: Row) -> tuple[float, float]:
        """Return a run's training time, kept above 0 for the log scale, and its main metric."""
        return max(row["train_seconds"], 0.01), row["metrics"][self._metric]

    def _label_points(self, figure: Figure, axes: Axes) -> None:
        """Put each run's label in the first free place beside its point. With none free, it has no label."""
        figure.draw_without_rendering()
        pixels = axes.transData.transform([self._cost_point(row) for row in self._comparison.models])
        occupied = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in pixels]
        for row in self.shown_rows:
            point = self._cost_point(row)
            for x, y in ((6, 0), (-6, 0), (2, 9), (2, -9), (-2, 9), (-2, -9)):
                name = axes.annotate(
                    row["label"], point, (x, y), textcoords="offset points", fontsize=9, parse_math=False
                )
                name.set(ha="left" if x > 0 else "right", va="center", color=self.style(row)["color"])
                name.set_in_layout(False)
                box = name.get_window_extent()
                if axes.bbox.x0 < box.x0 and box.x1 < axes.bbox.x1 and not box.count_overlaps(occupied):
                    occupied.append(box)
                    break
                name.remove()

    def sweep(self, setting: str) -> list[Figure]:
        """Plot two metrics against a setting: a line for each model that varies it, or else a level."""
        return [self._sweep_of(setting, metric) for metric in self._metrics]

    def _sweep_of(self, setting: str, metric: str) -> Figure:
        figure, axes = new_figure(3.0)
        swept = [self._rows[label] for label in self._runs if setting in self._rows[label]["varied"]]
        values = list(dict.fromkeys(row["varied"][setting] for row in swept))
        is_numeric = all(value.replace(".", "", 1).replace("e-", "", 1).isdigit() for value in values)
        if is_numeric:
            values.sort(key=float)
        lines: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(swept, key=lambda row: values.index(row["varied"][setting])):
            lines[_label_without(row, setting)].append(row)
        for number, (name, rows) in enumerate(lines.items()):
            offset = 0.12 * (number - (len(lines) - 1) / 2) / len(lines)  # keeps error bars apart
            points = {values.index(row["varied"][setting]) + offset: row for row in rows}
            self._draw_line(axes, name, points, metric, number, is_joined=is_numeric)
        self._draw_levels(axes, [row for row in self.shown_rows if setting not in row["varied"]], metric)
        axes.set_xticks(range(len(values)), [textwrap.fill(v, max(48 // len(values), 6)) for v in values])
        axes.set(xlabel=setting, ylabel=metric_name(metric), xlim=(-0.3, len(values) - 0.7))
        return with_legend(figure)

    def _draw_line(
        self, axes: Axes, name: str, points: dict[float, Row], metric: str, number: int, is_joined: bool
    ) -> None:
        """Draw runs in their colours from the table. The line through runs of several colours is black."""
        colours = {self.style(row)["color"] for row in points.values()}
        colour, marker = colours.pop() if len(colours) == 1 else TEXT_COLOUR, MARKERS[number % len(MARKERS)]
        dashes = DASHES[number % len(DASHES)] if colour == TEXT_COLOUR else "-"
        scores = [row["metrics"][metric] for row in points.values()]
        style: dict[str, Any] = {"color": colour, "marker": marker, "linewidth": 1.2, "markersize": 4}
        axes.plot(list(points), scores, linestyle=dashes if is_joined else "none", label=name, **style)
        for (position, row), score in zip(points.items(), scores, strict=True):
            axes.errorbar(
                position, score, _error_bar(row, metric), elinewidth=0.8, **self.style(row, marker=marker)
            )
        if published := {
            at: row["published"]["metrics"][metric] for at, row in points.items() if row.get("published")
        }:
            axes.plot(
                list(published), list(published.values()), "x:", color=colour, label=f"{name}, published"
            )

    def _draw_levels(self, axes: Axes, rows: list[Row], metric: str) -> None:
        """Draw each run as a horizontal line, unless it is so far off that it would flatten the sweep."""
        low, high = axes.get_ylim()
        for row in rows:
            value = row["metrics"][metric]
            if low - (high - low) < value < high + (high - low):
                colour = self.style(row)["color"]
                axes.axhline(value, color=colour, linestyle="--", linewidth=1.2, label=row["label"])
            else:
                axes.plot([], [], " ", label=f"{row['label']}: {value:.3f}, off the scale")

    def against_k(self) -> list[Figure]:
        """Plot two metrics against the length of a list."""
        figures = []
        for metric in self._metrics:
            (figure, axes), name = new_figure(3.0), metric.partition("@")[0]
            for row in self.shown_rows:
                curve = {metric_k(key) or 0: v for key, v in row["by_k"].items() if key.startswith(name)}
                axes.plot(
                    list(curve), list(curve.values()), markersize=3, label=row["label"], **self.style(row)
                )
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axes.set(xlabel="k, the length of a list", ylabel=f"{name}@k")
            figures.append(with_legend(figure))
        return figures

    def activity(self) -> list[Figure]:
        """Plot the main metric, with its interval, in each activity group."""
        figure, axes = new_figure(3.2)
        groups = self._comparison.groups
        for number, row in enumerate(self.shown_rows):
            values = np.array([group["metrics"][self._metric] for group in row["by_activity"]])
            intervals = [
                group["interval"] or (v, v) for group, v in zip(row["by_activity"], values, strict=True)
            ]
            offset = min(0.12, 0.7 / len(self.shown_rows)) * (number - (len(self.shown_rows) - 1) / 2)
            error_bars = np.abs(np.transpose(intervals) - values)
            style = self.style(row, linestyle="none", elinewidth=1.2, markersize=4)
            axes.errorbar(np.arange(len(groups)) + offset, values, error_bars, label=row["label"], **style)
        axes.set_xticks(
            range(len(groups)), [f"{group_name(g)}\n{counted(g['users'], 'user')}" for g in groups]
        )
        axes.set(xlabel=f"a user's {activity_name(self._comparison)}", ylabel=metric_name(self._metric))
        axes.set_xlim(-0.5, len(groups) - 0.5)
        axes.grid(False, axis="x")
        return [with_legend(figure)]

    def validation(self) -> list[Figure]:
        """Plot the validation curves of the main stage of training, with a plot for each metric."""
        curves_by_metric: dict[str, list[tuple[Row, dict[int, float]]]] = defaultdict(list)
        for row in self.shown_rows:
            if scores := validation_curve(row):
                curves_by_metric[row["validation"]["metric"]].append((row, scores))
        figures = []
        for metric, curves in curves_by_metric.items():
            figure, axes = new_figure(3.0)
            for row, scores in curves:
                style = self.style(row)
                axes.plot(list(scores), list(scores.values()), markersize=3, label=network_name(row), **style)
                best = row["validation"]["best_epoch"]
                if best in scores:
                    axes.plot(best, scores[best], "o", markersize=10, fillstyle="none", color=style["color"])
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set(xlabel="epoch", ylabel=f"validation {metric_name(metric)}")
            figures.append(with_legend(figure))
        return figures

    def losses(self) -> list[Figure]:
        """Plot the training losses, with a plot for each run since their scales differ."""
        return [self._losses_of(row) for row in self.shown_rows if row["epochs"]]

    def _losses_of(self, row: Row) -> Figure:
        figure, axes = new_figure(2.1, _SMALL_WIDTH)
        style, drawn = self.style(row, markersize=2.5), 0
        for stage, epochs in groupby(row["epochs"], key=lambda epoch: epoch["stage"]):
            if (
                not stage.endswith("finish") or not drawn
            ):  # finishing passes show only if they are all there is
                losses = [epoch["loss"] for epoch in epochs]
                numbers = range(drawn + 1, drawn + len(losses) + 1)
                drawn += len(losses)
                axes.plot(numbers, losses, linestyle="-" if stage == "train" else ":", **style)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        _set_title(figure, network_name(row))
        axes.set(xlabel="epoch", ylabel="training loss")
        return figure

    def embedding_maps(self) -> list[Figure]:
        """Plot the projection of each run that has embeddings, with the sample users marked."""
        records = {network_name(row): self._runs[row["label"]].result.record for row in self.shown_rows}
        return [_map(label, record.projection) for label, record in records.items() if record.projection]


def _map(label: str, projection: Projection) -> Figure:
    figure, axes = new_figure(_SMALL_WIDTH, _SMALL_WIDTH)
    _scatter(axes, projection.items, s=7, c="#c5ccd4", linewidths=0, rasterized=True)
    _scatter(axes, projection.users, s=9, c=GREY, marker="+", linewidths=0.5, rasterized=True)
    for colour, (user, *items) in zip(COLOURS, projection.marked, strict=False):
        _scatter(axes, items, s=18, c=colour, edgecolors="white", linewidths=0.4)
        _scatter(axes, [user], s=230, c=colour, marker="*", edgecolors="white", zorder=3)
    _set_title(figure, label)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#c5ccd4")
    axes.set_xlabel(f"{projection.variance:.0%} of the variance; closeness {projection.closeness:.2f}")
    return figure


def _label_without(row: Row, *varied: str) -> str:
    """Return a run's label without these settings, which names the series that varies them."""
    label = row["label"]
    for name in varied:
        label = label.replace(f" {name}={row['varied'][name]}", "")
    return row["model"] if varied and label == row["label"] else label


def _scatter(axes: Axes, points: Points, **style: Any) -> None:
    axes.scatter([x for x, _ in points], [y for _, y in points], **style)


def _error_bar(row: Row, metric: str) -> np.ndarray:
    """Return how far a metric's interval reaches below and above it, as a column."""
    value = row["metrics"][metric]
    return np.abs(np.subtract(row["intervals"][metric] or (value, value), value))[:, None]
