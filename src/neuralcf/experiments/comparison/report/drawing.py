"""The style that the plots share. They use neither pyplot nor Matplotlib's global settings."""

import base64
import io
import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

TEXT_COLOUR = "#1f2933"
GRID_COLOUR = "#e4e7eb"
GREY = "#8a94a0"
COLOURS = (
    *("#2563eb", "#e8590c", "#0f9d76", "#c2255c", "#7048e8", "#c99700", "#0ca5c9", "#7c4a21", "#66a80f"),
    *("#f06595", "#1e3a5f"),
)
MARKERS = "osD^vP"
WIDTH = 11.0  # inches, for the full width of the page


def new_figure(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the page, and its `count` empty plots in rows of `height` inches."""
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, rows * height), layout="constrained")
    figure.get_layout_engine().set(wspace=0.05, hspace=0.06)  # type: ignore[union-attr, call-arg]
    all_axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=TEXT_COLOUR, labelsize=9)
        axes.grid(color=GRID_COLOUR, linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, all_axes


def add_legend(figure: Figure, axes: Axes) -> None:
    """Add one legend for the whole figure, to its right, with the entries of `axes`."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside right upper", frameon=False, fontsize=9, ncols=1 + len(labels) // 18
    )


def data_url(figure: Figure) -> str:
    """Return the figure as the data URL of an SVG image. Text is drawn as it is: `$` starts no formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
