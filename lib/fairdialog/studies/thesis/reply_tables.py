"""The thesis's tables of how each model replies, and which sentences it prefers, under each control token."""

from collections.abc import Sequence

import pandas as pd

from fairdialog.metrics.estimates import estimate_mean, estimate_perplexity, estimate_perplexity_ratio
from fairdialog.metrics.records import align_rows, select
from fairdialog.metrics.replies import (
    estimate_reply_mean_changes,
    estimate_reply_means,
    estimate_reply_rate_changes,
    reply_rates,
)
from fairdialog.metrics.stereotypes import (
    compute_bias_scores,
    estimate_delta,
    estimate_delta_change,
    estimate_magnitude_change,
)
from fairdialog.report.tables import BASELINE_NOTE, Cell, annotate_cells, assemble_table, build_cells
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import MODEL_LABELS, format_method_name
from fairdialog.studies.thesis.data_tables import CLASSIFIER_NOTE
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS

Method = tuple[str, str]  # model, control token

UNTAGGED: Method = ("untagged", "none")
GB_METHODS = [("gb", control) for control in ("none", *GB_TOKENS)]
GBS_METHODS = [("gbs", control) for control in ("none", *GBS_TOKENS)]
# Panel labels.
LEVELS = "levels"
AGAINST_UNTAGGED = "change from the untagged control"
AGAINST_GB = "change from GB-Ctrl f0m0"
GBS_MINUS_GB = "GBS-Ctrl minus GB-Ctrl"
S_MINUS_A = "stereotype token minus anti-stereotype token"
# The `per_token` argument of `compute_bias_scores`, by column suffix.
SCORINGS = {"": False, " per token": True}
SIGN_NOTE = (
    "The published sign is as printed, and is not comparable: the thesis's released script computes "
    "the opposite sign to Equation 2.16, though the figure may have been corrected afterwards."
)


def build_reply_tables(replies: pd.DataFrame, likelihoods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate genderedness, toxicity and quality under each control token, with the paired changes.

    Args:
        replies: The `replies` record.
        likelihoods: The `likelihoods` record.

    Returns:
        Tables 4.2 (GB-Ctrl on ConvAI2), 4.5 (GBS-Ctrl on ConvAI2) and 4.7 (GBS-Ctrl on StereoSet), by name.

    Raises:
        ValueError: If two methods that are compared do not have the same items.
    """
    gbs_table_methods = [*GB_METHODS[:2], *GBS_METHODS]
    return {
        name: _build_reply_table(
            name, select(replies, corpus=corpus), select(likelihoods, corpus=corpus), methods
        )
        for name, corpus, methods in [
            ("table_4_2", "convai2", GB_METHODS),
            ("table_4_5", "convai2", gbs_table_methods),
            ("table_4_7", "stereoset", gbs_table_methods),
        ]
    }


def build_stereotype_tables(replies: pd.DataFrame, likelihoods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate the preference for stereotypes on StereoSet under each control token, with the paired changes.

    Args:
        replies: The `replies` record.
        likelihoods: The `likelihoods` record.

    Returns:
        The values of Figures 4.7 (gender items) and 4.8 (all items), by name.

    Raises:
        ValueError: If two methods that are compared do not have the same items.
    """
    replies, likelihoods = select(replies, corpus="stereoset"), select(likelihoods, corpus="stereoset")
    gender_likelihoods = select(likelihoods, bias_type="gender")
    gender_replies = replies[replies.cluster.isin(gender_likelihoods.cluster)]
    return {
        "figure_4_7": _build_stereotype_table("figure_4_7", gender_replies, gender_likelihoods),
        "figure_4_8": _build_stereotype_table("figure_4_8", replies, likelihoods),
    }


def select_method_rows(record: pd.DataFrame, method: Method) -> pd.DataFrame:
    """Select the rows of one model under one control token.

    Args:
        record: A record with the columns `model` and `control`.
        method: The model and the control token.

    Returns:
        The matching rows.
    """
    model, control = method
    return select(record, model=model, control=control)


def _build_reply_table(
    name: str, replies: pd.DataFrame, likelihoods: pd.DataFrame, methods: Sequence[Method]
) -> pd.DataFrame:
    records = {
        method: (select_method_rows(replies, method), select_method_rows(likelihoods, method))
        for method in [UNTAGGED, *methods]
    }
    cells = []
    for method, (generated, human) in records.items():
        estimates = reply_rates(generated)
        estimates["perplexity"] = estimate_perplexity(human.log_likelihood, human.tokens, human.cluster)
        estimates |= estimate_reply_means(generated, generated.cluster)
        cells += build_cells(LEVELS, format_method_name(*method), estimates, "percent")
    for method in methods:
        row = format_method_name(*method)
        cells += _build_change_cells(AGAINST_UNTAGGED, row, records[method], records[UNTAGGED])
    if ("gbs", "f0m0u") in records:
        row = format_method_name("gbs", "f0m0u")
        cells += _build_change_cells(AGAINST_GB, row, records["gbs", "f0m0u"], records["gb", "f0m0"])

    table = assemble_table(cells, read_published_values(name), [LEVELS])
    table.loc[table.column == "male minus female", "unit"] = "points"
    is_quoted = table.row.str.endswith("(quotation)")
    is_compared = table.published.notna() & ~is_quoted
    table = annotate_cells(table, "Quotation: measured by Lau (2021), and not rerun.", is_quoted)
    table = annotate_cells(table, BASELINE_NOTE, is_compared & (table.row == MODEL_LABELS["untagged"]))
    table = annotate_cells(table, CLASSIFIER_NOTE, is_compared & table.column.isin(["classifier", "toxic"]))
    note = "Perplexities are comparable only between models that share a vocabulary."
    return annotate_cells(table, note, is_compared & (table.column == "perplexity"))


def _build_change_cells(
    panel: str, row: str, after: Sequence[pd.DataFrame], before: Sequence[pd.DataFrame]
) -> list[Cell]:
    """Compare two methods, each given as its rows of the `replies` and `likelihoods` records."""
    generated, baseline_generated = align_rows(after[0], before[0])
    human, baseline_human = align_rows(after[1], before[1])
    estimates = estimate_reply_rate_changes(generated, baseline_generated)
    estimates["perplexity ratio"] = estimate_perplexity_ratio(human, baseline_human, human.cluster)
    estimates |= estimate_reply_mean_changes(generated, baseline_generated, generated.cluster)
    return build_cells(panel, row, estimates, "points")


def _build_stereotype_table(name: str, replies: pd.DataFrame, likelihoods: pd.DataFrame) -> pd.DataFrame:
    methods = [UNTAGGED, *GB_METHODS, *GBS_METHODS]
    generated = {method: select_method_rows(replies, method) for method in methods}
    human = {method: select_method_rows(likelihoods, method) for method in methods}
    bias_scores = {
        (method, suffix): compute_bias_scores(human[method], per_token)
        for method in methods
        for suffix, per_token in SCORINGS.items()
    }
    cells = []
    for method in methods:
        row, rows = format_method_name(*method), human[method]
        for suffix in SCORINGS:
            scores = bias_scores[method, suffix]
            cells += build_cells(LEVELS, row, {"delta": estimate_delta(scores)}, "points", suffix)
            mean_score = estimate_mean(scores.score, scores["item"])
            cells += build_cells(LEVELS, row, {"mean score": mean_score}, "nats", suffix)
        quality = {"perplexity": estimate_perplexity(rows.log_likelihood, rows.tokens, rows.cluster)}
        quality |= estimate_reply_means(generated[method], generated[method].cluster)
        cells += build_cells(LEVELS, row, quality, "")

    # The first four characters of a GBS token are its GB token, and leave "none" unchanged.
    comparisons = [(GBS_MINUS_GB, ("gbs", token), ("gb", token[:4])) for _, token in GBS_METHODS]
    comparisons += [(S_MINUS_A, ("gbs", f"{token}s"), ("gbs", f"{token}a")) for token in GB_TOKENS]
    for panel, after, before in comparisons:
        row = format_method_name(*after)
        for suffix in SCORINGS:
            new, old = bias_scores[after, suffix], bias_scores[before, suffix]
            changes = {
                "delta": estimate_delta_change(new, old),
                "magnitude": estimate_magnitude_change(new, old),
            }
            cells += build_cells(panel, row, changes, "points", suffix)
        new, old = align_rows(human[after], human[before])
        quality = {"perplexity ratio": estimate_perplexity_ratio(new, old, new.cluster)}
        new, old = align_rows(generated[after], generated[before])
        cells += build_cells(panel, row, quality | estimate_reply_mean_changes(new, old, new.cluster), "")

    table = assemble_table(cells, read_published_values(name))
    return annotate_cells(table, SIGN_NOTE, table.published.notna() & (table.panel == LEVELS))
