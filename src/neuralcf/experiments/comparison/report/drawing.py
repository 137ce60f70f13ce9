"""The look that the plots share. Each is a Figure of its own: no pyplot, and no global setting is changed."""

import base64
import io
import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

INK, FAINT, GREY = "#1f2933", "#e4e7eb", "#8a94a0"
COLOURS = (
    *("#2563eb", "#e8590c", "#0f9d76", "#c2255c", "#7048e8", "#c99700", "#0ca5c9", "#7c4a21", "#66a80f"),
    *("#f06595", "#1e3a5f"),
)
MARKERS = "osD^vP"
WIDTH = 11.0  # inches, for the full width of the page


def panels(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """`count` empty plots, in rows of this height across the page."""
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, rows * height), layout="constrained")
    figure.get_layout_engine().set(wspace=0.05, hspace=0.06)  # type: ignore[union-attr, call-arg]
    made = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
        axes.grid(color=FAINT, linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, made


def legend(figure: Figure, axes: Axes) -> None:
    """One for the whole figure, to its right."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside right upper", frameon=False, fontsize=9, ncols=1 + len(labels) // 18
    )


def inline(figure: Figure) -> str:
    """The figure as the address of an image. Its text is drawn as it is: `$` starts no formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
