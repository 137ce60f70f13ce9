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
DASHES = ("-", "--", "-.", ":")
WIDTH = 5.0  # inches: half of the page, or all of a phone's screen, at which its text is still legible
_LEGEND_CHARACTERS, _LEGEND_LINE = 56, 0.21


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
    labels = figure.axes[0].get_legend_handles_labels()[1]
    columns = min(max(_LEGEND_CHARACTERS // (max(map(len, labels)) + 8), 1), 3)
    figure.legend(loc="outside lower center", frameon=False, ncols=columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * math.ceil(len(labels) / columns))
    return figure


def data_url(figure: Figure) -> str:
    """Return the figure as the data URL of an SVG image. Text is drawn as it is: `$` starts no formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
