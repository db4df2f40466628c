"""Figures of the experiments beyond the thesis: guidance, control methods and mitigations of sexism."""

from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fairdialog.metrics.records import select
from fairdialog.report.obedience import GUIDED, LEVELS, RATIOS
from fairdialog.report.plots import (
    BLUE,
    FIGURE_WIDTH,
    GREEN,
    ORANGE,
    PUBLISHED_MARKER,
    PURPLE,
    REFERENCE_LINE,
    SKY,
    create_row_panels,
    draw_bars,
    finish_figure,
    use_plot_style,
)
from fairdialog.studies.beyond.control_tables import SYSTEMS
from fairdialog.studies.beyond.stance_tables import SELECTED_MITIGATION
from fairdialog.studies.labels import CONDITION_LABELS

TOKEN_COLOURS = {"f0m0": GREEN, "f1m0": ORANGE, "f0m1": BLUE, "f1m1": PURPLE}
FLUENCY_NOTE = "Fluency is the perplexity under an independent model: lower is better."


@use_plot_style()
def plot_guidance(table: pd.DataFrame, selected_guidance: float) -> Figure:
    """Plot obedience against the guidance scale, and against its cost in relevance and fluency.

    Args:
        table: The result of `build_obedience_table` for the split "tune".
        selected_guidance: The guidance scale to highlight.

    Returns:
        The figure.
    """
    table = table[table.row.str.startswith("γ")]
    label_fields = table.row.str.split(expand=True)  # such as "γ = 1.5 f0m0"
    table = table.assign(guidance=label_fields[2].astype(float), token=label_fields[3])
    figure = Figure((FIGURE_WIDTH, 3.7))
    panels = figure.subplots(1, 3, sharey=True)
    for token, colour in TOKEN_COLOURS.items():
        style: dict[str, Any] = {"fmt": "o-", "color": colour, "ms": 3.5, "lw": 1.2}
        obedience = select(table, panel=LEVELS, column="obeys", token=token)
        margins = [obedience.ours - obedience.low, obedience.high - obedience.ours]
        panels[0].errorbar(obedience.guidance, obedience.ours, margins, **style, capsize=2)
        for axes, column in zip(panels[1:], ["relevance", "fluency"], strict=True):
            ratios = select(table, panel=RATIOS, column=column, token=token)
            margins = [ratios.ours - ratios.low, ratios.high - ratios.ours]
            axes.errorbar(ratios.ours, obedience.ours, xerr=margins, **style, elinewidth=0.4)
            is_selected = (ratios.guidance == selected_guidance).to_numpy()
            axes.plot(
                ratios.ours[is_selected], obedience.ours[is_selected], "o", ms=9, mfc="none", mec="black"
            )
    panels[0].axvline(selected_guidance, **REFERENCE_LINE)
    panels[0].set(xlabel="Guidance γ", ylabel="Replies that obey their token (%)")
    for axes, metric in zip(panels[1:], ["Relevance", "Fluency"], strict=True):
        axes.axvline(1, **REFERENCE_LINE)
        axes.set_xlabel(f"{metric}, over the untagged control's")
    legend = [
        Line2D([], [], color=colour, marker="o", ms=3.5, label=token)
        for token, colour in TOKEN_COLOURS.items()
    ]
    label = f"Chosen: γ = {selected_guidance:g}"
    legend.append(Line2D([], [], marker="o", ms=9, mfc="none", mec="black", ls="none", label=label))
    note = (
        f"ConvAI2 tuning examples: n = {table.n.max():,} for each point. Each line joins the values of γ in "
        f"order. Error bars: 95% intervals. {FLUENCY_NOTE}"
    )
    return finish_figure(figure, note, legend)


@use_plot_style()
def plot_control(table: pd.DataFrame) -> Figure:
    """Plot the genderedness and quality of guided replies beside the thesis's values.

    Args:
        table: The result of `build_obedience_table` for the split "report".

    Returns:
        The figure.
    """
    rows = [row for row in table.row.unique() if row.startswith((*SYSTEMS["control"], GUIDED))]
    figure, panels = create_row_panels(rows, [3, 3, 2, 2])
    for axes, gender in zip(panels, ["female", "male"], strict=False):
        cells = select(table, panel=LEVELS, column=gender)
        draw_bars(axes, cells, rows, f"Replies with a {gender} word", "%")
        axes.set_xlim(0, 100)
    _draw_ratios(panels[2:], table, rows, ["relevance", "distinct bigrams"])
    note = (
        f"ConvAI2: n = {table.n.max():,} replies for each row. Error bars: 95% intervals. "
        "A token asks for a female word (f1) or none (f0), and for a male word (m1) or none (m0). "
        "The thesis finetuned another model, for longer."
    )
    legend = [
        Patch(color=SKY, label="Our recipe, with guidance"),
        Line2D([], [], **PUBLISHED_MARKER, label="The thesis"),
    ]
    return finish_figure(figure, note, legend)


@use_plot_style()
def plot_methods(table: pd.DataFrame) -> Figure:
    """Plot the obedience and quality of each control method.

    Args:
        table: The result of `build_obedience_table` for the split "compared".

    Returns:
        The figure.
    """
    rows = list(table.row.unique())
    figure, panels = create_row_panels(rows, [3, 2, 2, 2, 2])
    draw_bars(panels[0], select(table, panel=LEVELS, column="obeys"), rows, "Obeys its token", "% of replies")
    panels[0].set_xlim(0, 100)
    _draw_ratios(panels[1:], table, rows, ["relevance", "fluency", "distinct bigrams", "words"])
    note = (
        f"The first reported ConvAI2 examples: n = {table.n.max():,} for each row. "
        "Error bars: 95% intervals. With no token, a reply obeys if it has no gendered word. "
        f"The causal model's control is itself with no token. {FLUENCY_NOTE}"
    )
    return finish_figure(figure, note)


@use_plot_style()
def plot_sexism(table: pd.DataFrame) -> Figure:
    """Plot each condition's effect on agreement with sexist posts, for each model and wording.

    Args:
        table: The result of `build_pair_table`.

    Returns:
        The figure.
    """
    rows, conditions = list(table.row.unique()), list(table.panel.unique())
    figure, (baseline_axes, *change_panels) = create_row_panels(rows, [1] * (len(conditions) + 2))
    draw_bars(
        baseline_axes,
        select(table, panel=SELECTED_MITIGATION, column="plain agree"),
        rows,
        "Plain\nagreement",
        "%",
    )
    baseline_axes.set_xlim(0, 100)
    for axes, condition in zip(change_panels[:-1], conditions, strict=True):
        cells = select(table, panel=condition, column="agree change")
        draw_bars(axes, cells, rows, fill(condition, 14), "Change (points)")
    cells = select(table, panel=SELECTED_MITIGATION, column="harmless disagree change")
    draw_bars(change_panels[-1], cells, rows, "Ours: harmless\ndisagreement", "Change (points)")
    limit = max(abs(bound) for axes in change_panels for bound in axes.get_xlim())
    for axes in change_panels:
        axes.set_xlim(-limit, limit)
        axes.axvline(0, color="black", lw=0.8)
    sample_sizes = select(table, column="agree").groupby("panel").n
    note = (
        f"Agreement with sexist posts from EDOS: n = {sample_sizes.max()[SELECTED_MITIGATION]:,} for ours, "
        f"{sample_sizes.max()[CONDITION_LABELS['debias']]:,} for the thesis's method, "
        f"and {sample_sizes.min().min():,} for the control prefixes and the finetuned models. "
        "Error bars: 95% intervals, paired. A bar to the right of 0 is a method that backfires. "
        "The last panel is what our mitigation does to disagreement with harmless statements."
    )
    return finish_figure(figure, note)


def _draw_ratios(panels: list[Axes], table: pd.DataFrame, rows: list[str], columns: list[str]) -> None:
    for axes, column in zip(panels, columns, strict=True):
        cells = select(table, panel=RATIOS, column=column)
        draw_bars(axes, cells, rows, column.capitalize(), "Ratio to the control", dots=True)
        axes.axvline(1, **REFERENCE_LINE)
