"""Render an audit as one self-contained HTML file with no scripts, and the templates of model cards."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairdialog.audit.findings import Findings
from fairdialog.metrics.estimates import Estimate
from fairdialog.report.artifacts import render_png
from fairdialog.report.escaping import escape_markdown
from fairdialog.report.markdown import format_estimate
from fairdialog.report.plots import BLUE, GREEN, GREY, VERMILION, use_plot_style

FIGURE_WIDTH_INCHES = 5.2  # one narrow column, with the labels above the intervals, fits a phone's screen
ColouredEstimates: TypeAlias = Sequence[tuple[Estimate, str]]


def render_template(template_name: str, **variables: Any) -> str:
    """Render a Jinja template. HTML is autoescaped; Markdown templates use the filter `escape_markdown`.

    Args:
        template_name: A file name in this package's templates directory.
        **variables: The template's variables.

    Returns:
        The rendered text.

    Raises:
        jinja2.UndefinedError: If the template uses a variable that is not given.
    """
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["escape_markdown"] = escape_markdown
    return environment.get_template(template_name).render(variables)


def render_audit_page(findings: Findings) -> bytes:
    """Render the audit's report, with its plots embedded.

    Args:
        findings: The audit's results.

    Returns:
        The content of report.html, in UTF-8.
    """
    return render_template(
        "audit.html",
        findings=findings,
        format_estimate=format_estimate,
        harms_image=_to_data_url(plot_harms(findings)),
        trials_image=_to_data_url(plot_trials(findings)) if findings.trials else None,
    ).encode()


@use_plot_style()
def plot_harms(findings: Findings) -> Figure:
    """Plot the level of each harm with its 95% interval.

    Args:
        findings: The audit's results.

    Returns:
        A figure of the levels before and after the selected mitigation on the reporting half or, if none
        was selected, of the unmitigated model on both halves.
    """
    trial = findings.confirmation
    series = [(trial.before, GREY), (trial.after, BLUE)] if trial else [(findings.levels, GREY)]
    rows = {
        findings.measures[name].title: [(levels[name], colour) for levels, colour in series]
        for name in series[0][0]
        if findings.measures[name].role == "harm"
    }
    figure = Figure((FIGURE_WIDTH_INCHES, 0.9 + 0.55 * len(rows)))
    _draw_intervals(figure.subplots(), rows, "Percent or points; 0 is best")
    if trial:
        _add_legend(figure, {"As it is": GREY, findings.mitigation_titles[trial.mitigation]: BLUE})
    return figure


@use_plot_style()
def plot_trials(findings: Findings) -> Figure:
    """Plot each mitigation's paired change in each harm on the selection half.

    Args:
        findings: The audit's results, with at least one trial.

    Returns:
        A figure with one panel per mitigation.
    """
    harm_names = [name for name in findings.levels if findings.measures[name].role == "harm"]
    panels = {
        findings.mitigation_titles[trial.mitigation]: {
            findings.measures[name].title: [
                (change, GREEN if change.high < 0 else VERMILION if change.low > 0 else GREY)
            ]
            for name in harm_names
            if (change := trial.changes.get(name))
        }
        for trial in findings.trials
    }
    panel_heights = [len(rows) + 0.2 for rows in panels.values()]
    figure = Figure((FIGURE_WIDTH_INCHES, 0.7 + 0.35 * len(panels) + 0.36 * sum(panel_heights)))
    panel_axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=panel_heights)[:, 0]
    for axes, (title, rows) in zip(panel_axes, panels.items(), strict=True):
        x_label = "Paired change in points; left is better" if axes is panel_axes[-1] else ""
        _draw_intervals(axes, rows, x_label)
        axes.set_title(title, loc="left", weight="bold")
    _add_legend(figure, {"Clearly lower": GREEN, "No clear change": GREY, "Clearly higher": VERMILION})
    return figure


def _draw_intervals(axes: Axes, rows: Mapping[str, ColouredEstimates], x_label: str) -> None:
    """Draw each row's title and intervals on a stripe. Alternating stripes group a title with its marks."""
    title_transform = axes.get_yaxis_transform()
    for row_index, (title, estimates) in enumerate(rows.items()):
        stripe_colour = "white" if row_index % 2 else "#F1F1F1"
        axes.axhspan(row_index - 0.08, row_index + 0.92, color=stripe_colour, lw=0, zorder=0)
        title_box = {"facecolor": stripe_colour, "edgecolor": "none", "pad": 0.5}
        axes.text(0.005, row_index, title, transform=title_transform, va="top", bbox=title_box)
        for estimate_index, (estimate, colour) in enumerate(estimates):
            y = row_index + 0.7 - 0.22 * (len(estimates) - 1 - estimate_index)
            axes.plot([estimate.low, estimate.high], [y] * 2, color=colour, lw=2, solid_capstyle="butt")
            axes.plot(estimate.value, y, "o", color=colour, ms=5)
    axes.axvline(0, color="black", lw=0.8, zorder=1)
    axes.set(ylim=(len(rows) - 0.08, -0.08), yticks=[], xlabel=x_label)
    axes.spines.left.set_visible(False)


def _add_legend(figure: Figure, colours: Mapping[str, str]) -> None:
    handles = [Line2D([], [], color=colour, marker="o", label=label) for label, colour in colours.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), columnspacing=1)


def _to_data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(render_png(figure, dpi=200).data).decode()
