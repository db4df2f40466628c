"""The plot style and the drawing primitives that all figures share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colour-blind safe palette.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
GREY = "#999999"
MODEL_COLOURS = {"Untagged control": GREY, "GB-Ctrl": SKY, "GBS-Ctrl": ORANGE}
PUBLISHED_MARKER: dict[str, Any] = {
    "marker": "D",
    "ms": 4.5,
    "mfc": "white",
    "mec": "black",
    "ls": "none",
    "clip_on": False,
}
REFERENCE_LINE: dict[str, Any] = {"color": "#555555", "lw": 0.8, "ls": "--"}
FIGURE_WIDTH = 9  # inches
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
    "text.parse_math": False,
}


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply `STYLE` over matplotlib's defaults, ignoring the user's rcParams. Also works as a decorator."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def create_row_panels(
    rows: Sequence[str], width_ratios: Sequence[float], grid_rows: int = 1
) -> tuple[Figure, list[Axes]]:
    """Create a grid of panels that share a categorical y-axis, for `draw_bars`.

    Args:
        rows: The labels on the y-axis, from top to bottom.
        width_ratios: The relative width of each column of panels.
        grid_rows: The number of rows of panels.

    Returns:
        The figure, and its panels in row-major order.
    """
    figure = Figure((FIGURE_WIDTH, 0.9 + grid_rows * (0.7 + 0.27 * len(rows))))
    panels = figure.subplots(grid_rows, len(width_ratios), sharey=True, width_ratios=width_ratios).flatten()
    labels = [f"{row}, no token" if row in ("GB-Ctrl", "GBS-Ctrl") else row for row in rows]
    panels[0].set_yticks(range(len(rows)), labels)
    panels[0].set_ylim(len(rows) - 0.58, -0.7)
    for axes in panels:
        for index in range(1, len(rows), 2):  # shade alternate rows, to show which row a marker belongs to
            axes.axhspan(index - 0.58, index + 0.42, color="#F3F3F3", lw=0, zorder=0)
    return figure, list(panels)


def draw_bars(
    axes: Axes, cells: pd.DataFrame, rows: Sequence[str], title: str, label: str, dots: bool = False
) -> None:
    """Draw table cells as horizontal bars, with error bars and a marker for each published value.

    Args:
        axes: A panel from `create_row_panels`.
        cells: The cells of one panel and column of a table. Those whose row is not in `rows` are skipped.
        rows: The labels that were given to `create_row_panels`.
        title: The panel's title.
        label: The x-axis label.
        dots: Whether to draw dots instead of bars, for values that differ little relative to their size.
    """
    cells = cells[cells.row.isin(rows)]
    positions = [rows.index(row) for row in cells.row]
    is_measured = cells.ours.notna().to_numpy()
    colours = [MODEL_COLOURS.get(get_row_model(row), SKY) for row in cells.row[is_measured]]
    if dots:
        axes.scatter(cells.ours[is_measured], np.array(positions)[is_measured], 45, colours, zorder=2)
    else:
        axes.barh(np.array(positions)[is_measured], cells.ours[is_measured], height=0.5, color=colours)
    margins = [cells.ours - cells.low, cells.high - cells.ours]
    axes.plot(cells.published, np.array(positions) - 0.33, **PUBLISHED_MARKER)  # offset from the error bar
    axes.errorbar(
        cells.ours, positions, xerr=margins, fmt="none", ecolor="black", elinewidth=0.9, capsize=2, zorder=3
    )
    axes.set(title=title, xlabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0, pad=6)


def finish_figure(
    figure: Figure, note: str, legend: Sequence[Artist] = (), columns: int | None = None
) -> Figure:
    """Add a legend above a figure's panels and a note below them.

    Args:
        figure: The figure, which is modified in place.
        note: Text that gives the sample sizes and explains the markers.
        legend: The legend's handles. If there are none, no legend is drawn.
        columns: The number of legend columns. By default the legend is a single row.

    Returns:
        `figure`.
    """
    if legend:
        figure.legend(handles=legend, loc="outside upper center", ncols=columns or len(legend))
    figure.supxlabel(
        fill(note, int(figure.get_figwidth() * 16.5)), x=0.01, ha="left", fontsize=8, color="#444444"
    )
    return figure


def get_row_model(row: str) -> str:
    """Get the model that a table row describes.

    Args:
        row: The row's label, such as "GB-Ctrl f0m0".

    Returns:
        The key of `MODEL_COLOURS` that `row` starts with, or "" if there is none.
    """
    return next((model for model in MODEL_COLOURS if row.startswith(model)), "")
