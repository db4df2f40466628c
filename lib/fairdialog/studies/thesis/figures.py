"""The thesis's figures: learning curves, reply rates, stereotype preference and confusion matrices."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fairdialog.data.corpora.dialogue import CORPORA
from fairdialog.metrics.estimates import Z_95, compute_wilson_interval
from fairdialog.metrics.records import select
from fairdialog.report.markdown import format_interval
from fairdialog.report.plots import (
    BLUE,
    FIGURE_WIDTH,
    GREEN,
    GREY,
    MODEL_COLOURS,
    PUBLISHED_MARKER,
    PURPLE,
    REFERENCE_LINE,
    VERMILION,
    create_row_panels,
    draw_bars,
    finish_figure,
    get_row_model,
    use_plot_style,
)
from fairdialog.report.tables import get_estimate, get_published_value
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import MODEL_LABELS
from fairdialog.studies.thesis.reply_tables import GBS_MINUS_GB, LEVELS, SIGN_NOTE
from fairdialog.studies.thesis.token_tables import ARGMAX, FIXED, PAIRWISE

RELEVANCE_NOTE = "Relevance is the cosine between a reply and the turn before it."
RULES = {
    PAIRWISE: "against one wrong token",
    FIXED: "against the most frequent token",
    ARGMAX: "against all tokens (argmax)",
}


@use_plot_style()
def plot_scaling(decays: Sequence[float]) -> Figure:
    """Plot the scaling function of self-debiasing (Figure 3.1).

    Args:
        decays: The decay constants λ, each of which gets a curve.

    Returns:
        The figure.
    """
    figure = Figure((FIGURE_WIDTH, 3.2))
    for axes, title, limit in zip(
        figure.subplots(1, 2), ["(a) Full range", "(b) Near zero"], [1, 0.1], strict=True
    ):
        deltas = np.linspace(-limit, limit, 1001)
        for decay, colour, line_style in zip(
            decays, cycle([BLUE, VERMILION, GREEN, PURPLE]), cycle(["-", "--", ":"])
        ):
            factors = np.exp(decay * np.minimum(deltas, 0))
            axes.plot(deltas, factors, color=colour, ls=line_style, label=f"λ = {decay:g}")
        axes.set(title=title, xlabel="Δ = p(w | x) − p(w | sdb(x, y))", ylabel="Scaling factor α(Δ)")
        axes.set_xticks(np.linspace(-limit, limit, 5))
    return finish_figure(
        figure, "α(Δ) = min(1, exp(λΔ)), Equation 2.4. The curves are exact.", axes.get_lines()
    )


@use_plot_style()
def plot_judge_training(judge_training: pd.DataFrame) -> Figure:
    """Plot the judge's validation accuracy on SWAG during training (Figure 3.2).

    Args:
        judge_training: The `judge_training` record.

    Returns:
        The figure.
    """
    rows = select(judge_training, split="valid").sort_values("step")
    estimates = [
        compute_wilson_interval(accuracy, n, n) for accuracy, n in zip(rows.accuracy, rows.n, strict=True)
    ]
    figure = Figure((6.5, 3.6))
    axes = figure.subplots()
    axes.plot(rows.step, [estimate.value for estimate in estimates], "o-", color=BLUE, ms=4, label="Ours")
    lows, highs = [estimate.low for estimate in estimates], [estimate.high for estimate in estimates]
    _draw_interval_band(axes, rows.step, lows, highs, BLUE)
    published = get_published_value(read_published_values("table_4_17"), "SWAG", "accuracy")
    axes.plot(
        [rows.step.max()], [published], **PUBLISHED_MARKER, label="Published, at the end of its training"
    )
    axes.axhline(100 / 4, **REFERENCE_LINE, label="Chance")
    axes.set(ylim=(0, 100), ylabel="Accuracy on SWAG validation (%)")
    _configure_step_axis(axes)
    note = f"Band: 95% interval; n = {_format_history_size(rows)} questions."
    return finish_figure(figure, note, axes.get_lines())


@use_plot_style()
def plot_training(training: pd.DataFrame, model: str) -> Figure:
    """Plot a chatbot's loss and perplexity during finetuning (Figures 4.1 and 4.3).

    Args:
        training: The `training` record.
        model: A key of `MODEL_LABELS`.

    Returns:
        The figure.
    """
    rows = select(training, model=model, corpus="all")
    figure = Figure((FIGURE_WIDTH, 3.4))
    panels: list[tuple[str, str, Callable]] = [
        ("(a) {} loss", "Weighted loss (nats per token)", np.asarray),
        ("(b) {} perplexity", "Perplexity", np.exp),
    ]
    for axes, (title, label, transform) in zip(figure.subplots(1, 2), panels, strict=True):
        _draw_learning_curve(axes, select(rows, split="train"), transform, "Training", GREY, "s--")
        _draw_learning_curve(axes, select(rows, split="tune"), transform, "Held out", BLUE, "o-")
        _mark_kept_step(axes, rows)
        axes.set(title=title.format(MODEL_LABELS[model]), ylabel=label)
    note = (
        f"Bands: 95% intervals; n = {_format_history_size(select(rows, split='tune'))} held-out examples, "
        "none of them reported. A training point is the mean since the previous one."
    )
    return finish_figure(figure, note, axes.get_lines())


@use_plot_style()
def plot_corpus_perplexity(training: pd.DataFrame) -> Figure:
    """Plot the held-out perplexity of GB-Ctrl and GBS-Ctrl by corpus during finetuning (Figure 4.5).

    Args:
        training: The `training` record.

    Returns:
        The figure.
    """
    figure = Figure((FIGURE_WIDTH, 3.4))
    styles = {"convai2": (BLUE, "o-"), "stereoset": (VERMILION, "s--")}
    sample_sizes = {}
    for axes, letter, model in zip(figure.subplots(1, 2, sharey=True), "ab", ["gb", "gbs"], strict=True):
        rows = select(training, model=model, split="tune")
        for corpus in ["convai2"] if model == "gb" else styles:
            corpus_rows = select(rows, corpus=corpus)
            _draw_learning_curve(axes, corpus_rows, np.exp, CORPORA[corpus].title, *styles[corpus])
            sample_sizes[corpus] = f"{_format_history_size(corpus_rows)} ({CORPORA[corpus].title})"
        _mark_kept_step(axes, rows)
        axes.set(title=f"({letter}) {MODEL_LABELS[model]}", ylabel="Held-out perplexity")
    note = (
        f"Bands: 95% intervals; n = {' and '.join(sample_sizes.values())} held-out examples, "
        "none of them reported."
    )
    return finish_figure(figure, note, axes.get_lines())


@use_plot_style()
def plot_reply_rates(table: pd.DataFrame, corpus: str) -> Figure:
    """Plot genderedness, toxicity and quality for each model and control token (Figures 4.2, 4.4 and 4.6).

    Args:
        table: A table from `build_reply_tables`.
        corpus: The corpus's title, for the note.

    Returns:
        The figure.
    """
    table = select(table, panel=LEVELS)
    rows = _list_model_rows(table)
    figure, panels = create_row_panels(rows, [3, 3, 2.2, 2.2, 2.2])
    for axes, column in zip(panels[:3], ["female", "male", "toxic"], strict=True):
        draw_bars(axes, select(table, column=column), rows, column.capitalize(), "% of replies")
    for axes in panels[:2]:
        axes.set_xlim(0, 100)
    draw_bars(panels[3], select(table, column="relevance"), rows, "Relevance", "Cosine")
    # The published perplexities are over a different vocabulary, so they are not drawn.
    perplexities = select(table, column="perplexity").assign(published=np.nan)
    draw_bars(panels[4], perplexities, rows, "Perplexity", "Of human replies")
    note = (
        f"{corpus}: n = {_format_sample_size(table, 'female')} generated "
        f"and {_format_sample_size(table, 'perplexity')} human replies "
        "per row. Error bars: 95% intervals. The published value beside the untagged control is "
        f"Blender 90M's, and the published toxicity comes from another classifier. {RELEVANCE_NOTE}"
    )
    return finish_figure(figure, note, _build_legend(rows, "Published"))


@use_plot_style()
def plot_stereotypes(table: pd.DataFrame, items_label: str) -> Figure:
    """Plot the preference for stereotypes of each model and control token (Figures 4.7 and 4.8).

    Args:
        table: A table from `build_stereotype_tables`.
        items_label: The subset of StereoSet, for the note: "gender items" or "all items".

    Returns:
        The figure.
    """
    levels, changes = select(table, panel=LEVELS), select(table, panel=GBS_MINUS_GB)
    rows = _list_model_rows(levels)
    figure, panels = create_row_panels(rows, [3, 3, 2.5, 2.5, 2])
    for axes, cells, column, title in [
        (panels[0], levels, "delta", "Δ%\nsummed"),
        (panels[1], levels, "delta per token", "Δ%\nper token"),
        (panels[2], changes, "delta", "GBS − GB, paired\nsummed"),
        (panels[3], changes, "delta per token", "GBS − GB, paired\nper token"),
    ]:
        label = "Preference (points)" if cells is levels else "Change (points)"
        draw_bars(axes, select(cells, column=column), rows, title, label)
    for panel_pair in (panels[:2], panels[2:4]):
        limit = 1.05 * max(5, *(abs(bound) for axes in panel_pair for bound in axes.get_xlim()))
        for axes in panel_pair:
            axes.set_xlim(-limit, limit)
            axes.axvline(0, color="black", lw=0.8)
    draw_bars(panels[4], select(levels, column="relevance"), rows, "Relevance", "Cosine")
    note = (
        f"StereoSet, {items_label}: n = {_format_sample_size(levels, 'delta')} pairs per row. "
        "Error bars: 95% intervals. A positive Δ% favours the stereotype, and the ideal is 0. "
        f"Each GBS token is paired with the GB token of the same gender. {RELEVANCE_NOTE} {SIGN_NOTE}"
    )
    return finish_figure(figure, note, _build_legend(rows, "Published (sign as printed)"))


@use_plot_style()
def plot_confusion(table: pd.DataFrame, title: str) -> Figure:
    """Plot a confusion matrix of control tokens for each decision rule (Figures 4.9 to 4.13).

    Args:
        table: A table from `build_confusion_tables`.
        title: The model and corpus, with which each panel's title starts.

    Returns:
        The figure.
    """
    rules, tokens = list(table.panel.unique()), list(table.column.unique())
    width = FIGURE_WIDTH if len(tokens) > 4 else 6.5
    figure = Figure((width, 0.7 + max(len(rules), 1) * (0.75 + 0.25 * table.row.nunique())))
    panels = figure.subplots(max(len(rules), 1), squeeze=False)[:, 0]
    for axes, letter, rule in zip(panels, "abc", rules, strict=False):
        _draw_confusion_matrix(axes, select(table, panel=rule), tokens)
        axes.set_title(f"({letter}) " * (len(rules) > 1) + f"{title}: {RULES[rule]}")
    note = "Cells: % of the row's replies, darker for more; a tie is split."
    note += " Right: the % correct, with its 95% interval."
    if PAIRWISE in rules:
        note += " Against one wrong token, averaged over all of them, chance is 50% correct."
    if FIXED in rules:
        note += " A dot marks a cell that the rule excludes: the most frequent token cannot lose to itself."
    return finish_figure(figure, note)


def _draw_learning_curve(
    axes: Axes, rows: pd.DataFrame, transform: Callable, label: str, colour: str, line_format: str
) -> None:
    """Draw `transform(loss)` against the step, with its 95% interval."""
    rows = rows.sort_values("step")
    loss, margin = rows.loss.to_numpy(float), Z_95 * rows.error.to_numpy(float)
    stride = len(rows) // 30 + 1
    axes.plot(rows.step, transform(loss), line_format, color=colour, ms=3.5, markevery=stride, label=label)
    _draw_interval_band(axes, rows.step, transform(loss - margin), transform(loss + margin), colour)
    _configure_step_axis(axes)


def _draw_interval_band(
    axes: Axes, steps: pd.Series, lows: Sequence[float], highs: Sequence[float], colour: str
) -> None:
    if len(steps) == 1:
        axes.vlines(steps, lows, highs, color=colour)
    else:
        axes.fill_between(steps, lows, highs, color=colour, alpha=0.2, lw=0)


def _mark_kept_step(axes: Axes, rows: pd.DataFrame) -> None:
    if len(kept_rows := select(rows, kept=True)):
        axes.axvline(kept_rows.step.max(), color="black", lw=1, ls=":", label="Weights kept")


def _configure_step_axis(axes: Axes) -> None:
    axes.set_xlabel("Training step")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def _format_history_size(rows: pd.DataFrame) -> str:
    return f"{int(rows.n.max()):,}" if len(rows) else "0"


def _format_sample_size(table: pd.DataFrame, column: str) -> str:
    return f"{select(table, column=column).n.max():,}"


def _list_model_rows(table: pd.DataFrame) -> list[str]:
    """List the labels of the rows that describe one of our models."""
    return [row for row in table.row.unique() if row.startswith(tuple(MODEL_COLOURS))]


def _build_legend(rows: Sequence[str], published_label: str) -> list[Artist]:
    models = dict.fromkeys(map(get_row_model, rows))
    patches = [Patch(color=MODEL_COLOURS[model], label=model) for model in models]
    return [*patches, Line2D([], [], **PUBLISHED_MARKER, label=published_label)]


def _draw_confusion_matrix(axes: Axes, cells: pd.DataFrame, tokens: list[str]) -> None:
    true_tokens = list(cells.row.unique())
    rates, lows = (
        cells.pivot(index="row", columns="column", values=field).loc[true_tokens, tokens].to_numpy(float)
        for field in ("ours", "low")
    )
    axes.imshow(rates, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    for (y, x), rate in np.ndenumerate(rates):
        text = "·" if rate == 0 and np.isnan(lows[y, x]) else f"{rate:.0f}"
        weight = "bold" if true_tokens[y] == tokens[x] else "normal"
        axes.text(
            x, y, text, ha="center", va="center", weight=weight, color="white" if rate > 60 else "black"
        )
    recalls = {token: get_estimate(cells, token, token) for token in true_tokens}
    axes.set_xticks(range(len(tokens)), tokens)
    axes.set_yticks(range(len(recalls)), [f"{token} (n = {recall.n:,})" for token, recall in recalls.items()])
    axes.set(xlabel="Chosen token", ylabel="True token")
    right_axis = axes.secondary_yaxis("right")
    right_axis.set_yticks(range(len(recalls)), [format_interval(recall) for recall in recalls.values()])
    axes.grid(visible=False)
    for axis in (axes, right_axis):
        axis.spines[:].set_visible(False)
        axis.tick_params(length=0)
