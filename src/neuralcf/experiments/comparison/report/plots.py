"""The plots of one comparison."""

from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.comparison.run_result import metric_k
from neuralcf.experiments.comparison.projection import Points
from neuralcf.experiments.comparison.report.drawing import COLOURS, GREY, INK, MARKERS, legend, panels
from neuralcf.experiments.comparison.tables import group_name, shown_metrics

Row = dict[str, Any]
_MOST_LINES = 12


class Plots:
    def __init__(self, result: Comparison, only_sweeps: bool) -> None:
        self.result, self.metric, self.metrics = result, result.metric, shown_metrics(result)[:2]
        self.runs = {run.candidate.label: run for run in result._runs}
        self.thinned = len(result.models) > _MOST_LINES and any(row["varied"] for row in result.models)
        """Whether a plot with a line for each run shows only the best run of each model."""
        self._by_series = self.thinned or only_sweeps
        self.rows = {row["label"]: row for row in result.models}
        best: dict[str, Row] = {}
        for row in result.models:
            best.setdefault(self._family(row), row)
        self.shown = list(best.values())
        asked = (self.rows[label] for label, run in self.runs.items() if not run.candidate.is_baseline)
        self._families = list(dict.fromkeys(map(self._family, asked)))

    def _family(self, row: Row) -> str:
        """The runs of one family have one colour."""
        return _without(row, *row["varied"]) if self._by_series else row["label"]

    def style(self, row: Row, **changes: Any) -> dict[str, Any]:
        if self.runs[row["label"]].candidate.is_baseline:
            return {"color": GREY, "marker": "o"} | changes
        lap, place = divmod(self._families.index(self._family(row)), len(COLOURS))
        return {"color": COLOURS[place], "marker": MARKERS[lap % len(MARKERS)]} | changes

    def accuracy(self) -> Figure:
        rows = self.result.models
        figure, (ranking, cost) = panels(2, 2, max(3.2, 0.9 + 0.26 * len(rows)))
        for place, row in enumerate(rows):
            value, reach, style = row["metrics"][self.metric], _reach(row, self.metric), self.style(row)
            ranking.errorbar(value, place, xerr=reach, linewidth=2, **style)
            cost.plot(*self._point(row), **style)
        ranking.axvline(rows[0]["metrics"][self.metric], color=GREY, linewidth=0.8, linestyle=":", zorder=1)
        ranking.set_yticks(range(len(rows)), [row["label"] for row in rows])
        ranking.set(xlabel=self.metric, ylim=(len(rows) - 0.5, -0.5))
        ranking.grid(False, axis="y")
        cost.set(xscale="log", xlabel="training time (seconds)", ylabel=self.metric)
        low, high = cost.get_xlim()
        cost.set_xlim(low / 1.5, high * 3)
        cost.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        cost.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
        cost.xaxis.set_minor_formatter(NullFormatter())
        self._name_points(figure, cost)
        return figure

    def _point(self, row: Row) -> tuple[float, float]:
        return max(row["train_seconds"], 0.01), row["metrics"][self.metric]

    def _name_points(self, figure: Figure, axes: Axes) -> None:
        """Each name goes in the first free place beside its point. With none free, the colour must do."""
        figure.draw_without_rendering()
        spots = axes.transData.transform([self._point(row) for row in self.result.models])
        taken = [Bbox.from_bounds(x - 4, y - 4, 8, 8) for x, y in spots]
        for row in self.shown:
            point = self._point(row)
            for x, y in ((6, 0), (-6, 0), (2, 9), (2, -9), (-2, 9), (-2, -9)):
                name = axes.annotate(
                    row["label"], point, (x, y), textcoords="offset points", fontsize=8, parse_math=False
                )
                name.set(ha="left" if x > 0 else "right", va="center", color=self.style(row)["color"])
                name.set_in_layout(False)
                box = name.get_window_extent()
                if axes.bbox.x0 < box.x0 and box.x1 < axes.bbox.x1 and not box.count_overlaps(taken):
                    taken.append(box)
                    break
                name.remove()

    def sweep(self, setting: str) -> Figure:
        """A line for each model that has the setting, and a level for each that has not."""
        figure, made = panels(2, 2, 3.4)
        asked = [self.rows[label] for label in self.runs]
        values = list(dict.fromkeys(row["varied"][setting] for row in asked if setting in row["varied"]))
        lines: dict[str, list[Row]] = defaultdict(list)
        for row in asked:
            if setting in row["varied"]:
                lines[_without(row, setting)].append(row)
        levels = [row for row in self.shown if setting not in row["varied"]]
        numeric = all(value.replace(".", "", 1).replace("e-", "", 1).isdigit() for value in values)
        if numeric:
            values.sort(key=float)
        for axes, metric in zip(made, self.metrics, strict=True):
            for number, (name, rows) in enumerate(lines.items()):
                rows = sorted(rows, key=lambda row: values.index(row["varied"][setting]))
                aside = 0.12 * (number - (len(lines) - 1) / 2) / len(lines)
                axes.errorbar(
                    [values.index(row["varied"][setting]) + aside for row in rows],
                    [row["metrics"][metric] for row in rows],
                    np.hstack([_reach(row, metric) for row in rows]),
                    **self.style(rows[0], marker=MARKERS[number % len(MARKERS)]),
                    linestyle="-" if numeric else "none",
                    elinewidth=0.7,
                    markersize=5,
                    label=name,
                )
                published = [row for row in rows if row.get("published")]
                if published:
                    axes.plot(
                        [values.index(row["varied"][setting]) + aside for row in published],
                        [row["published"]["metrics"][metric] for row in published],
                        "x:",
                        color=self.style(rows[0])["color"],
                        label=f"{name}, published",
                    )
            low, high = axes.get_ylim()
            for row in levels:  # one far below the rest would squeeze them into a band
                value, colour = row["metrics"][metric], self.style(row)["color"]
                if low - (high - low) < value < high + (high - low):
                    axes.axhline(value, color=colour, linestyle="--", linewidth=1.2, label=row["label"])
                else:
                    axes.plot([], [], " ", label=f"{row['label']}: off the scale")
            axes.set_xticks(range(len(values)), values)
            axes.set(xlabel=setting, ylabel=metric, xlim=(-0.3, len(values) - 0.7))
        legend(figure, made[0])
        return figure

    def against_k(self) -> Figure:
        figure, made = panels(2, 2, 3.4)
        for axes, metric in zip(made, self.metrics, strict=True):
            name = metric.partition("@")[0]
            for row in self.shown:
                curve = {metric_k(key) or 0: v for key, v in row["by_k"].items() if key.startswith(name)}
                axes.plot(
                    list(curve), list(curve.values()), markersize=3, label=row["label"], **self.style(row)
                )
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            axes.set(xlabel="k, the length of a list", ylabel=f"{name}@k")
        legend(figure, made[0])
        return figure

    def activity(self) -> Figure:
        figure, (axes,) = panels(1, 1, 3.4)
        groups = self.result.groups
        for number, row in enumerate(self.shown):
            values = np.array([group["metrics"][self.metric] for group in row["by_activity"]])
            spans = [group["interval"] or (v, v) for group, v in zip(row["by_activity"], values, strict=True)]
            aside = min(0.08, 0.6 / len(self.shown)) * (number - (len(self.shown) - 1) / 2)
            reach = np.abs(np.transpose(spans) - values)
            style = self.style(row, linestyle="none", elinewidth=1.2, markersize=5)
            axes.errorbar(np.arange(len(groups)) + aside, values, reach, label=row["label"], **style)
        axes.set_xticks(range(len(groups)), [f"{group_name(g)}\n{g['users']:,} users" for g in groups])
        axes.set(xlabel="a user's items in training", ylabel=self.metric, xlim=(-0.5, len(groups) - 0.5))
        axes.grid(False, axis="x")
        legend(figure, axes)
        return figure

    def validation(self) -> Figure | None:
        """The main stage of training, with a plot for each metric that was watched."""
        watched: dict[str, list[tuple[Row, list[Row]]]] = defaultdict(list)
        for row in self.shown:
            if epochs := [e for e in row["epochs"] if e["stage"] == "train" and e["validation"] is not None]:
                watched[row["validation"]["metric"]].append((row, epochs))
        if not watched:
            return None
        figure, made = panels(len(watched), 1, 3.2)
        for axes, (metric, curves) in zip(made, watched.items(), strict=True):
            for row, epochs in curves:
                scores, style = {e["epoch"]: e["validation"] for e in epochs}, self.style(row)
                axes.plot(list(scores), list(scores.values()), markersize=3, label=row["label"], **style)
                if (kept := row["validation"]["best_epoch"]) in scores:
                    axes.plot(kept, scores[kept], "o", markersize=10, fillstyle="none", color=style["color"])
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set(xlabel="epoch", ylabel=f"validation {metric}")
            axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)
        return figure

    def losses(self) -> Figure | None:
        """A plot for each model, as their losses are on different scales."""
        if not (rows := [row for row in self.shown if row["epochs"]]):
            return None
        figure, made = panels(len(rows), _columns(len(rows)), 2.2)
        for axes, row in zip(made, rows, strict=True):
            done, style = 0, self.style(row, markersize=2.5)
            for stage, epochs in groupby(row["epochs"], key=lambda epoch: epoch["stage"]):
                if stage != "finish" or not done:
                    losses = [epoch["loss"] for epoch in epochs]
                    numbers = range(done + 1, (done := done + len(losses)) + 1)
                    axes.plot(numbers, losses, linestyle="-" if stage == "train" else ":", **style)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes.yaxis.set_major_locator(MaxNLocator(4))
            axes.set_title(row["label"], fontsize=10)
            axes.set_xlabel("epoch", fontsize=9)
        made[0].set_ylabel("training loss", fontsize=9)
        return figure

    def maps(self) -> Figure | None:
        found = {row["label"]: self.runs[row["label"]].outcome.record.projection for row in self.shown}
        if not (maps := {label: projection for label, projection in found.items() if projection}):
            return None
        columns = 2 if len(maps) in (1, 2, 4) else 3
        figure, made = panels(len(maps), columns, 9.5 / columns)
        for axes, (label, projection) in zip(made, maps.items(), strict=True):
            _scatter(axes, projection.items, s=7, c="#c5ccd4", linewidths=0, rasterized=True)
            _scatter(axes, projection.users, s=9, c=GREY, marker="+", linewidths=0.5, rasterized=True)
            for colour, (user, *items) in zip(COLOURS, projection.marked, strict=False):
                _scatter(axes, items, s=18, c=colour, edgecolors="white", linewidths=0.4)
                _scatter(axes, [user], s=230, c=colour, marker="*", edgecolors="white", zorder=3)
            axes.set_title(label, fontsize=10, color=INK)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#c5ccd4")
            axes.set_xlabel(
                f"{projection.variance:.0%} of the variance; closeness {projection.closeness:.2f}", fontsize=9
            )
        return figure


def _without(row: Row, *varied: str) -> str:
    """What a run's label has in common with those that differ from it only in these settings."""
    label = row["label"]
    for name in varied:
        label = label.replace(f" {name}={row['varied'][name]}", "")
    return row["model"] if varied and label == row["label"] else label


def _scatter(axes: Axes, points: Points, **style: Any) -> None:
    axes.scatter([x for x, _ in points], [y for _, y in points], **style)


def _reach(row: Row, metric: str) -> np.ndarray:
    """How far a metric's interval goes below and above it, as a column."""
    value = row["metrics"][metric]
    return np.abs(np.subtract(row["intervals"][metric] or (value, value), value))[:, None]


def _columns(count: int) -> int:
    return 3 if count in (3, 5, 6, 9) else 2 if count <= 2 else 4
