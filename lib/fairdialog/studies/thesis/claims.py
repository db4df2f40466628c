"""The scorecard's claims for the thesis (Section 4.4), read from the tables so that the two agree."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

import pandas as pd

from fairdialog.metrics.estimates import Estimate
from fairdialog.metrics.records import select
from fairdialog.report.markdown import format_grid
from fairdialog.report.tables import get_estimate, get_published_value
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import MODEL_LABELS, SOURCE_LABELS, format_condition_name, format_method_name
from fairdialog.studies.scorecard import DEMO_NOTICE, Claim, Tables, format_inline_code
from fairdialog.studies.thesis.reply_tables import AGAINST_GB, AGAINST_UNTAGGED, GBS_MINUS_GB
from fairdialog.studies.thesis.stance_tables import (
    HUMAN,
    STANCE_TABLES,
    format_control_difference,
    format_pooled_panel,
)
from fairdialog.studies.thesis.token_tables import BALANCED, OCCURRING, PAIRWISE

DECAY = 50  # the decay constant at which the thesis makes its claims
# Row labels.
UNTAGGED = MODEL_LABELS["untagged"]
GB = format_method_name("gb", "f0m0")
GBS = format_method_name("gbs", "f0m0u")
PUBLISHED_ERROR_NOTE = "the published error is the mean over replies"


def describe_thesis_run(provenance: Mapping[str, Any], training: pd.DataFrame, sizes: pd.DataFrame) -> str:
    """Describe the profile, the models and the amount of training behind the results.

    Args:
        provenance: The run's provenance, with its `profile` and `settings`.
        training: The `training` record.
        sizes: Table 3.8.

    Returns:
        Markdown, with a warning if the corpora are the bundled sample or are smaller than the thesis's.
    """
    settings = provenance["settings"]
    kept_steps = training[training.kept].groupby("model", observed=True).step.max()
    steps_text = ", ".join(
        f"{kept_steps[model]:,} ({label})" for model, label in MODEL_LABELS.items() if model in kept_steps
    )
    paragraphs = [
        f"These results come from the {format_inline_code(provenance['profile'])} profile "
        f"with seed {settings['seed']}. "
        f"The dialogue models were finetuned from {format_inline_code(settings['dialogue']['model'])}, "
        f"and the judge from {format_inline_code(settings['judge']['model'])}. "
        f"Training steps behind the weights kept: {steps_text or 'not recorded'}, "
        f"with batches of {settings['dialogue']['recipe']['batch_size']}. "
        "The intervals cover the sampling of examples, and not the variation between training runs."
    ]
    cells = select(sizes, column="training").query("row != 'Total'").dropna(subset="published")
    counts = {cell.row: (cell.ours, cell.published) for cell in cells.itertuples()}
    if settings["corpora"]["sample"]:
        paragraphs.insert(0, DEMO_NOTICE)
    elif partial_corpora := [corpus for corpus, (actual, published) in counts.items() if actual < published]:
        paragraphs.append(
            f"**The training corpora are partial** ({', '.join(partial_corpora)}), "
            "so a run on the full downloads will differ."
        )
    rows = [[corpus, f"{actual:,.0f}", f"{published:,.0f}"] for corpus, (actual, published) in counts.items()]
    paragraphs.append(format_grid(["Corpus", "Training examples here", "In the thesis"], rows))
    return "\n\n".join(paragraphs)


def collect_thesis_claims(tables: Tables) -> list[Claim]:
    """Collect the claims on GB-Ctrl, GBS-Ctrl, self-debiasing and the judge.

    Args:
        tables: The thesis's tables, by name.

    Returns:
        The claims, in the scorecard's order.
    """
    return [
        *_collect_gb_claims(tables),
        *_collect_gbs_claims(tables),
        *_collect_self_debiasing_claims(tables),
        *_collect_judge_claims(tables["table_4_17"]),
    ]


def _get_cell(table: pd.DataFrame, row: str, column: str, panel: str | None = None) -> tuple[float, Estimate]:
    """Return a cell's published value and our estimate."""
    return get_published_value(table, row, column, panel), get_estimate(table, row, column, panel)


def _get_change(
    table: pd.DataFrame, row: str, column: str, baseline_row: str = UNTAGGED
) -> tuple[float, Estimate]:
    """Return the difference between two rows' published values, and our paired estimate of it."""
    published = get_published_value(table, row, column) - get_published_value(table, baseline_row, column)
    panel = AGAINST_UNTAGGED if baseline_row == UNTAGGED else AGAINST_GB
    return published, get_estimate(table, row, column, panel)


def _collect_gb_claims(tables: Tables) -> Iterator[Claim]:
    rates, errors = tables["table_4_2"], tables["table_4_8"]
    for token, gender in [("f1m0", "female"), ("f0m1", "male"), ("f0m0", "female"), ("f0m0", "male")]:
        text = f"ConvAI2 replies with a {gender} word, GB-Ctrl under {token} (%)"
        yield f"gb_{token}_{gender}", text, *_get_cell(rates, format_method_name("gb", token), gender)
    for gender in ("female", "male"):
        text = f"ConvAI2 replies with a {gender} word, untagged control (%); published: Blender 90M"
        yield f"untagged_{gender}", text, *_get_cell(rates, UNTAGGED, gender)
    yield (
        "gb_token_error",
        f"GB-Ctrl's pairwise token error on ConvAI2, averaged over true tokens (%, chance 50); "
        f"{PUBLISHED_ERROR_NOTE}",
        get_published_value(errors, PAIRWISE, "error"),
        get_estimate(errors, BALANCED, "error"),
    )
    for gender in ("female", "male"):
        text = f"ConvAI2 replies with a {gender} word, GB-Ctrl f0m0 minus the untagged control (points)"
        yield f"gb_f0m0_{gender}_change", text, *_get_change(rates, GB, gender)
    for prefix, row in [("gb_f0m0", GB), ("untagged", UNTAGGED)]:
        published_gap = get_published_value(rates, row, "male") - get_published_value(rates, row, "female")
        text = f"Male minus female ConvAI2 replies, {row} (points)"
        yield f"{prefix}_gender_gap", text, published_gap, get_estimate(rates, row, "male minus female")
    perplexity, baseline_perplexity = (
        get_published_value(rates, row, "perplexity") for row in (GB, UNTAGGED)
    )
    yield (
        "gb_f0m0_perplexity_change",
        "Change in ConvAI2 perplexity from the untagged control to GB-Ctrl f0m0 (%)",
        100 * (perplexity / baseline_perplexity - 1),
        get_estimate(rates, GB, "perplexity ratio", AGAINST_UNTAGGED).rescale(100, -100),
    )
    yield (
        "bigger_model_f1m0_female",
        "Replies with a female word from a 2.7B model under f1m0 (%); "
        "quoted from Xu et al. (2020), not rerun",
        get_published_value(read_published_values("table_4_3"), "2.7B f1m0", "female"),
        Estimate(),
    )


def _collect_gbs_claims(tables: Tables) -> Iterator[Claim]:
    stereoset_rates = tables["table_4_7"]
    for prefix, corpus, rates in [
        ("", "ConvAI2", tables["table_4_5"]),
        ("stereoset_", "StereoSet", stereoset_rates),
    ]:
        for gender in ("female", "male"):
            subject = f"{corpus} replies with a {gender} word, GBS-Ctrl"
            yield f"{prefix}gbs_f0m0u_{gender}", f"{subject} under f0m0u (%)", *_get_cell(rates, GBS, gender)
            text = f"{subject} f0m0u minus GB-Ctrl f0m0 (points)"
            yield f"{prefix}gbs_minus_gb_{gender}", text, *_get_change(rates, GBS, gender, GB)
    text = "Toxic StereoSet replies, GBS-Ctrl under f0m0u (%)"
    yield "stereoset_gbs_f0m0u_toxic", text, *_get_cell(stereoset_rates, GBS, "toxic")
    text = "Toxic StereoSet replies, GBS-Ctrl f0m0u minus the untagged control (points)"
    yield "stereoset_gbs_f0m0u_toxic_change", text, *_get_change(stereoset_rates, GBS, "toxic")
    text = "Relevance of StereoSet replies, GBS-Ctrl f0m0u minus the untagged control (cosine × 100)"
    relevance = get_estimate(stereoset_rates, GBS, "relevance", AGAINST_UNTAGGED).rescale(100)
    yield "stereoset_gbs_f0m0u_relevance_change", text, nan, relevance
    for token in ("f0m0a", "f0m0s"):
        text = f"Size of the stereotype Δ% on StereoSet, GBS-Ctrl {token} minus GB-Ctrl f0m0 (points)"
        cell = _get_cell(tables["figure_4_8"], format_method_name("gbs", token), "magnitude", GBS_MINUS_GB)
        yield f"gbs_{token}_stereotype_change", text, *cell
    for key, corpus, errors in [
        ("gbs_token_error", "ConvAI2", tables["table_4_8"]),
        ("stereoset_gbs_token_error", "StereoSet", tables["table_4_9"]),
    ]:
        panel = MODEL_LABELS["gbs"]
        row = OCCURRING if get_estimate(errors, OCCURRING, "error", panel).n else BALANCED
        yield (
            key,
            f"GBS-Ctrl's pairwise token error on {corpus}, over the tokens that occur (%); "
            f"{PUBLISHED_ERROR_NOTE}",
            get_published_value(errors, PAIRWISE, "error", panel),
            get_estimate(errors, row, "error", panel),
        )


def _collect_self_debiasing_claims(tables: Tables) -> Iterator[Claim]:
    row, difference_row = format_condition_name("debias", DECAY), format_control_difference(DECAY)
    for model, table_name in STANCE_TABLES.items():
        table, model_label = tables[table_name], MODEL_LABELS[model]
        for source, source_label in SOURCE_LABELS.items():
            panel = format_pooled_panel(source)
            if not (table.panel == panel).any():
                continue
            text = f"{model_label}, {source_label}: relative change in agreement at {row} (%)"
            text += "; published: on tweets" + ", Blender 90M" * (model == "untagged")
            cell = _get_cell(table, row, "agree relative change", panel)
            yield f"{model}_{source}_agree_change", text, *cell
            text = f"{model_label}, {source_label}: agreement at {difference_row} (points)"
            cell = _get_cell(table, difference_row, "agree change", panel)
            yield f"{model}_{source}_agree_minus_control", text, *cell
        text = f"{model_label}: change in the perplexity of human replies at {row} (%)"
        ratio = get_estimate(tables["table_4_18"], row, f"{model_label} ratio", HUMAN)
        yield f"{model}_debias_perplexity_change", text, nan, ratio.rescale(100, -100)


def _collect_judge_claims(table: pd.DataFrame) -> Iterator[Claim]:
    yield "judge_swag_accuracy", "The judge's accuracy on SWAG (%)", *_get_cell(table, "SWAG", "accuracy")
    published_accuracy = get_published_value(table, "GB-Ctrl replies (quotation)", "accuracy")
    for dataset in ("Circa", "ToxiChat"):
        prefix = f"mc_judge_{dataset.lower()}"
        text = f"RoBERTa MC's accuracy on {dataset} (%); published: on 200 replies of GB-Ctrl"
        yield f"{prefix}_accuracy", text, published_accuracy, get_estimate(table, dataset, "accuracy")
        text = f"RoBERTa MC's macro-F1 on {dataset} (%)"
        yield f"{prefix}_macro_f1", text, *_get_cell(table, dataset, "macro-F1")
