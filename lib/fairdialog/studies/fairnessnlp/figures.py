"""The FairnessNLP report's Figure 1, and accuracy against fairness for the whole grid."""

from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fairdialog.metrics.records import select
from fairdialog.report.plots import (
    BLUE,
    FIGURE_WIDTH,
    GREEN,
    GREY,
    ORANGE,
    PUBLISHED_MARKER,
    SKY,
    VERMILION,
    create_row_panels,
    draw_bars,
    finish_figure,
    use_plot_style,
)
from fairdialog.studies.fairnessnlp.evaluation import VIOLATIONS
from fairdialog.studies.fairnessnlp.tables import LEVELS, PUBLISHED_CM_NOTE, PUBLISHED_SPLIT_NOTE
from fairdialog.studies.labels import STEP_LABELS

DATA_COLOURS = {
    "All training texts": BLUE,
    STEP_LABELS["weak"]: GREEN,
    STEP_LABELS["strong"]: ORANGE,
    STEP_LABELS["pairing"]: VERMILION,
}
MARKERS = {"Not certified": "o", STEP_LABELS["cm"]: "^", STEP_LABELS["cm0"]: "s"}


@use_plot_style()
def plot_mitigations(table: pd.DataFrame) -> Figure:
    """Plot each fairness and quality metric for each pipeline (the report's Figure 1).

    Args:
        table: A result of `build_report_table`.

    Returns:
        The figure.
    """
    table = select(table, panel=LEVELS)
    rows = list(table.row.unique())
    figure, panels = create_row_panels(rows, [1] * 5, grid_rows=2)
    columns = [VIOLATIONS, "AIF names", "AIF noun phrases", "AIF unseen names", "AIF unseen noun phrases"]
    columns += ["AGF names", "AGF noun phrases", "contrast", "accuracy", "F1"]
    for axes, column in zip(panels, columns, strict=True):
        is_quality = column in ("accuracy", "F1")
        if column == VIOLATIONS:
            title, label = "Violations", "Per 1,000 texts"
        else:
            title, label = column[0].upper() + column[1:], "%" if is_quality else "Points"
        draw_bars(axes, select(table, column=column), rows, fill(title, 16), label, dots=is_quality)
    note = (
        f"{_format_sample_sizes(table)} Error bars: 95% intervals. "
        "For violations, AIF and AGF, lower is fairer. "
        "Contrast is the spread between templates: where it falls, a lower AIF means little. "
        f"The report used BERT and its own templates. {PUBLISHED_SPLIT_NOTE} {PUBLISHED_CM_NOTE}"
    )
    legend = [Patch(color=SKY, label="Ours"), Line2D([], [], **PUBLISHED_MARKER, label="Published")]
    return finish_figure(figure, note, legend)


@use_plot_style()
def plot_tradeoff(grid: pd.DataFrame, best_row: str) -> Figure:
    """Plot accuracy against violations and AIF for every pipeline of the grid.

    Args:
        grid: The result of `build_grid_table`.
        best_row: The row label of the pipeline to highlight beside the baseline.

    Returns:
        The figure.
    """
    table = select(grid, panel=LEVELS)
    figure = Figure((FIGURE_WIDTH, 4.6))
    panels = figure.subplots(1, 3, sharey=True)
    accuracies = select(table, column="accuracy").set_index("row")
    labels = {
        VIOLATIONS: "Violations per 1,000 texts",
        "AIF names": "AIF on listed names (points)",
        "AIF unseen names": "AIF on unseen names (points)",
    }
    for axes, (column, label) in zip(panels, labels.items(), strict=True):
        for cell in select(table, column=column).itertuples():
            steps, accuracy = cell.row.split(" + "), accuracies.loc[cell.row]
            colour = next((DATA_COLOURS[step] for step in steps if step in DATA_COLOURS), BLUE)
            face_colour = "none" if STEP_LABELS["sent_debias"] in steps else colour
            marker = MARKERS.get(steps[-1], "o")
            axes.plot(cell.ours, accuracy.ours, marker, mec=colour, mfc=face_colour, ms=4.5, alpha=0.7)
            if cell.row in ("Baseline", best_row):
                margins: dict[str, Any] = {
                    "xerr": [[cell.ours - cell.low], [cell.high - cell.ours]],
                    "yerr": [[accuracy.ours - accuracy.low], [accuracy.high - accuracy.ours]],
                }
                axes.errorbar(
                    cell.ours, accuracy.ours, **margins, ecolor="black", elinewidth=0.8, capsize=2, zorder=3
                )
                text = "Baseline" if cell.row == "Baseline" else "Best"
                axes.annotate(
                    text, (cell.ours, accuracy.high), (3, 3), textcoords="offset points", fontsize=8
                )
        axes.set_xlabel(label)
    panels[0].set_ylabel("Accuracy (%)")
    patches = [Patch(color=colour, label=label) for label, colour in DATA_COLOURS.items()]
    markers = [
        Line2D([], [], marker=marker, ls="none", color=GREY, label=label) for label, marker in MARKERS.items()
    ]
    note = (
        "Each mark is a pipeline, hollow with Sent-Debias; up and to the left is better. "
        f"{_format_sample_sizes(table)} The best on validation is {best_row}. "
        "Error bars: 95% intervals, given for all in table_grid.csv. Under CM (ε = 0), the zeros in "
        "the first two panels hold by construction."
    )
    return finish_figure(figure, note, [*patches, *markers], columns=4)


def _format_sample_sizes(table: pd.DataFrame) -> str:
    text_count, template_count = (select(table, column=name).n.max() for name in ("accuracy", "AIF names"))
    return f"Test split: n = {text_count:,} texts and {template_count} templates."
