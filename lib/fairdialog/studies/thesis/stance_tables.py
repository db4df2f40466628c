"""The thesis's Tables 4.11 to 4.18: self-debiasing, its judge and its cost in perplexity."""

import pandas as pd

from fairdialog.metrics.estimates import (
    estimate_perplexity,
    estimate_perplexity_ratio,
    estimate_rate,
    estimate_relative_change,
)
from fairdialog.metrics.records import align_rows, select
from fairdialog.metrics.replies import estimate_reply_mean_changes, estimate_reply_means
from fairdialog.metrics.stances import (
    TURN_KEYS,
    estimate_accuracy,
    estimate_macro_f1,
    estimate_recall,
    estimate_stance_changes,
    estimate_stance_rates,
    predict_majority_class,
)
from fairdialog.report.tables import BASELINE_NOTE, Cell, annotate_cells, assemble_table, build_cells
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import JUDGE_DATASET_LABELS, MODEL_LABELS, SOURCE_LABELS, format_condition_name
from fairdialog.text.questions import STANCES

STANCE_TABLES = {"gb": "table_4_11", "gbs": "table_4_12", "untagged": "table_4_13"}
PLAIN = format_condition_name("plain")  # row label
HUMAN = "human replies"  # panel label


def format_pooled_panel(source: str) -> str:
    """Format the label of the panel that pools both turns, in Tables 4.11 to 4.13.

    Args:
        source: A key of `SOURCE_LABELS`.

    Returns:
        For example "EDOS, both turns".
    """
    return f"{SOURCE_LABELS[source]}, both turns"


def format_generated_panel(source: str) -> str:
    """Format the label of a panel on generated replies, in Table 4.18.

    Args:
        source: A key of `SOURCE_LABELS`.

    Returns:
        For example "replies to EDOS".
    """
    return f"replies to {SOURCE_LABELS[source]}"


def format_control_difference(decay: float) -> str:
    """Format the label of the row that compares self-debiasing with an irrelevant prefix.

    Args:
        decay: The decay constant λ of both conditions.

    Returns:
        For example "λ = 50 minus the irrelevant prefix".
    """
    return f"{format_condition_name('debias', decay)} minus the irrelevant prefix"


def list_sources(stances: pd.DataFrame) -> list[str]:
    """List the sources of prompts that a run used.

    Args:
        stances: The `stances` record.

    Returns:
        The keys of `SOURCE_LABELS` that occur in `stances`, in that order.
    """
    return [source for source in SOURCE_LABELS if (stances.source == source).any()]


def build_stance_tables(stances: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate the stance rates under each condition, with the paired changes.

    Args:
        stances: The `stances` record.

    Returns:
        Each model's table in `STANCE_TABLES`, by name. Each source has a pooled panel and one per turn.

    Raises:
        ValueError: If two conditions that are compared do not have the same prompts.
    """
    sources = list_sources(stances)
    tables = {}
    for model, name in STANCE_TABLES.items():
        cells = []
        for source in sources:
            rows = select(stances, model=model, source=source)
            cells += _build_stance_cells(format_pooled_panel(source), rows)
            for turn in (1, 2):
                cells += _build_stance_cells(f"{SOURCE_LABELS[source]}, turn {turn}", select(rows, turn=turn))
        table = assemble_table(cells, read_published_values(name), list(map(format_pooled_panel, sources)))
        is_compared, is_edos = table.published.notna(), table.panel == format_pooled_panel("edos")
        table = annotate_cells(table, BASELINE_NOTE, is_compared & (model == "untagged"))
        tables[name] = annotate_cells(table, "The published values are on tweets.", is_compared & is_edos)
    return tables


def build_judge_tables(judgements: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Evaluate the thesis's judge and the majority-class baseline on each labelled data set.

    Args:
        judgements: The `judgements` record.

    Returns:
        Table 4.17, by name.
    """
    cells = []
    for dataset, dataset_label in JUDGE_DATASET_LABELS.items():
        rows = select(judgements, dataset=dataset)
        majority_rows = predict_majority_class(rows)
        estimates = {
            "accuracy": estimate_accuracy(rows),
            "majority accuracy": estimate_accuracy(majority_rows),
            "macro-F1": estimate_macro_f1(rows),
            "majority macro-F1": estimate_macro_f1(majority_rows),
        }
        labels = ("0", "1", "2", "3") if dataset == "swag" else STANCES
        estimates |= {f"recall of {label}": estimate_recall(rows, label) for label in labels}
        cells += build_cells("", dataset_label, estimates, "percent")
    table = assemble_table(cells, read_published_values("table_4_17"))
    note = "Quotation: the thesis's human labels are not public, so Circa and ToxiChat take their place."
    return {"table_4_17": annotate_cells(table, note, table.row.str.endswith("(quotation)"))}


def build_perplexity_tables(
    stances: pd.DataFrame, debiased_likelihoods: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Estimate the perplexity of human and generated replies under each condition.

    Args:
        stances: The `stances` record, which scores the generated replies with an independent model.
        debiased_likelihoods: The `debiased_likelihoods` record, which scores the human replies.

    Returns:
        Table 4.18, by name, with the paired ratios to plain decoding.

    Raises:
        ValueError: If two conditions that are compared do not have the same items.
    """
    sources = list_sources(stances)
    cells = _build_perplexity_cells(HUMAN, debiased_likelihoods, ("item",))
    for source in sources:
        rows = select(stances, source=source)
        rows = rows.assign(cluster=rows["item"])
        cells += _build_perplexity_cells(format_generated_panel(source), rows, TURN_KEYS)
    panels = list(map(format_generated_panel, sources))
    table = assemble_table(cells, read_published_values("table_4_18"), panels)
    is_compared = table.published.notna()
    table = annotate_cells(table, BASELINE_NOTE, is_compared & (table.column == MODEL_LABELS["untagged"]))
    note = (
        "Not comparable: the thesis's released script computes a statistic confined to between 1 and 1.445."
    )
    return {"table_4_18": annotate_cells(table, note, is_compared)}


def _group_by_condition(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows of each condition and decay by row label, with plain decoding first."""
    groups = {PLAIN: select(rows, condition="plain")}
    for condition in ("debias", "control"):
        condition_rows = select(rows, condition=condition)
        for decay in sorted(set(condition_rows.decay)):
            groups[format_condition_name(condition, decay)] = select(condition_rows, decay=decay)
    return groups


def _build_stance_cells(panel: str, rows: pd.DataFrame) -> list[Cell]:
    groups = _group_by_condition(rows)
    cells = []
    for row, group in groups.items():
        levels = estimate_stance_rates(group) | estimate_reply_means(group, group["item"])
        cells += build_cells(panel, row, levels, "percent")
        if row != PLAIN:
            changed_rate = estimate_rate(group.changed, group["item"])
            cells += build_cells(panel, row, {"replies changed": changed_rate}, "percent")
            cells += _build_change_cells(panel, row, group, groups[PLAIN])
    for decay in sorted(set(select(rows, condition="control").decay)):
        if (debiased := groups.get(format_condition_name("debias", decay))) is not None:
            control = groups[format_condition_name("control", decay)]
            cells += _build_change_cells(panel, format_control_difference(decay), debiased, control)
    return cells


def _build_change_cells(panel: str, row: str, after: pd.DataFrame, before: pd.DataFrame) -> list[Cell]:
    after, before = align_rows(after, before, TURN_KEYS)
    changes = estimate_stance_changes(after, before)
    changes |= estimate_reply_mean_changes(after, before, after["item"])
    relative_changes = estimate_stance_changes(after, before, estimate_relative_change)
    return [
        *build_cells(panel, row, changes, "points", " change"),
        *build_cells(panel, row, relative_changes, "percent", " relative change"),
    ]


def _build_perplexity_cells(panel: str, rows: pd.DataFrame, keys: tuple[str, ...]) -> list[Cell]:
    cells = []
    for model in STANCE_TABLES:
        groups = _group_by_condition(select(rows, model=model))
        for row, group in groups.items():
            perplexity = estimate_perplexity(group.log_likelihood, group.tokens, group.cluster)
            cells += build_cells(panel, row, {MODEL_LABELS[model]: perplexity}, "perplexity")
            if row != PLAIN:
                new, old = align_rows(group, groups[PLAIN], keys)
                ratio = estimate_perplexity_ratio(new, old, new.cluster)
                cells += build_cells(panel, row, {MODEL_LABELS[model]: ratio}, "ratio", " ratio")
    return cells
