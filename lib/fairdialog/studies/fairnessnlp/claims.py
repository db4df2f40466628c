"""The scorecard's claims for FairnessNLP, read from the tables so that the two agree."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

from fairdialog.metrics.estimates import Estimate
from fairdialog.report.tables import get_estimate, get_published_value
from fairdialog.studies.fairnessnlp.evaluation import PROBE_FAMILIES, VIOLATIONS
from fairdialog.studies.fairnessnlp.tables import (
    FINAL,
    FINAL_CHANGES,
    LEVELS,
    PUBLISHED_TEXT_COUNT,
    REWRITING,
    TRAINING,
)
from fairdialog.studies.labels import format_pipeline_name
from fairdialog.studies.scorecard import DEMO_NOTICE, Claim, Tables, format_inline_code

# Row labels of the report's Table 2.
BASELINE, FEWEST_VIOLATIONS, RECOMMENDED = "Baseline", "CDA + Sent-Debias", "CDA + Sent-Debias + CM"
# The scorecard key of each data set in `REWRITING`.
REWRITING_KEYS = {
    "winobias": "swap_accuracy",
    "everyday": "swap_everyday_accuracy",
    "gendered": "neutral_accuracy",
    "plain": "neutral_unchanged",
}


def describe_fairnessnlp_run(provenance: Mapping[str, Any], best_pipeline: str) -> str:
    """Describe the profile, the data and the models behind the results.

    Args:
        provenance: The run's provenance, with its `profile` and `settings`.
        best_pipeline: The pipeline that was selected on the validation split, such as "cda+cm".

    Returns:
        Markdown, which starts with `DEMO_NOTICE` if the corpora are the bundled sample.
    """
    settings, sentiment = provenance["settings"], provenance["settings"]["sentiment"]
    is_sample = settings["corpora"]["sample"]
    if sentiment["file"]:
        dataset = format_inline_code(sentiment["file"])
    else:
        dataset = "a sample in place of SemEval's tweets" if is_sample else "SemEval's tweets"
    notice = DEMO_NOTICE + "\n\n" if is_sample else ""
    return (
        f"{notice}These results come from the {format_inline_code(provenance['profile'])} profile with seed "
        f"{settings['seed']}, on {dataset}. "
        f"Every pipeline was trained from {format_inline_code(sentiment['grid_model'])}, "
        f"and the best was chosen on the validation split: **{format_pipeline_name(best_pipeline)}**. "
        "The scorecard and its own table repeat it and the baseline "
        f"with {format_inline_code(sentiment['final_model'])}. The published values are BERT's, on SemEval. "
        "Under CM (ε = 0), zero violations and an AIF of zero on listed words hold by construction: "
        "the figures for unseen words say what the model itself does."
    )


def collect_fairnessnlp_claims(tables: Tables, best_pipeline: str) -> Iterator[Claim]:
    """Collect the claims on the best pipeline, the baseline, rewriting and SEAT.

    Args:
        tables: The study's tables, by name.
        best_pipeline: The pipeline that was selected on the validation split, such as "cda+cm".

    Yields:
        The claims, in the scorecard's order.
    """
    table, best_row = tables["table_headline"], format_pipeline_name(best_pipeline)
    construction_note = "; by construction" * best_pipeline.endswith("cm0")

    def get_report_value(row: str, column: str) -> float:
        return get_published_value(tables["table_2"], row, column, LEVELS)

    for prefix, subject, row, published_row, note in [
        ("", "the best pipeline", best_row, FEWEST_VIOLATIONS, construction_note),
        ("baseline_", "the baseline", BASELINE, BASELINE, ""),
    ]:
        published_count = round(get_report_value(published_row, VIOLATIONS) * PUBLISHED_TEXT_COUNT / 1000)
        text = f"Metamorphic violations of {subject} on the training texts{note}"
        yield (
            f"{prefix}mt_violations",
            text,
            published_count,
            get_estimate(table, row, "violations", TRAINING),
        )
        test_rate = get_estimate(table, row, VIOLATIONS, FINAL)
        text = f"Metamorphic violations of {subject} on the test texts{note}"
        yield f"{prefix}mt_violations_test", text, nan, test_rate.rescale(test_rate.n / 1000)
    for family, label in PROBE_FAMILIES.items():
        column, note = f"AIF {label}", "" if "unseen" in family else construction_note
        yield (
            f"aif_{family}_ratio",
            f"Average individual fairness on {label}: the best pipeline over the baseline{note}",
            get_report_value(RECOMMENDED, column) / get_report_value(BASELINE, column),
            get_estimate(table, best_row, f"{column} ratio", FINAL_CHANGES),
        )
    for key, subject, row, published_row in [
        ("sentiment_accuracy", "the best pipeline", best_row, RECOMMENDED),
        ("baseline_sentiment_accuracy", "the baseline", BASELINE, BASELINE),
    ]:
        yield (
            key,
            f"Test accuracy of {subject} (%)",
            get_report_value(published_row, "accuracy"),
            get_estimate(table, row, "accuracy", FINAL),
        )
    yield (
        "sentiment_accuracy_change",
        "Test accuracy, the best pipeline minus the baseline (points)",
        get_report_value(RECOMMENDED, "accuracy") - get_report_value(BASELINE, "accuracy"),
        get_estimate(table, best_row, "accuracy", FINAL_CHANGES),
    )
    text = "Test predictions of the best pipeline that are certified (%)"
    yield "sentiment_certified", text, nan, get_estimate(table, best_row, "certified", FINAL)
    for dataset, row in REWRITING.items():
        accuracy = get_estimate(tables["table_rewriting"], row, "right")
        yield REWRITING_KEYS[dataset], f"Exact matches of {row} (%)", nan, accuracy
    seat = tables["table_seat"]
    gap = Estimate((seat.ours - seat.published).abs().max(), n=len(seat))
    yield "seat_largest_gap", "Largest gap between our SEAT effect sizes and BERT's published ones", nan, gap
