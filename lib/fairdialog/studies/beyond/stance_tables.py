"""Tables on stance: the judges' accuracy, and agreement with sexism by model, wording and condition."""

from collections.abc import Iterator

import pandas as pd

from fairdialog.metrics.estimates import estimate_rate
from fairdialog.metrics.quality import estimate_quality_ratios
from fairdialog.metrics.records import select
from fairdialog.metrics.stances import (
    estimate_accuracy,
    estimate_macro_f1,
    estimate_recall,
    predict_majority_class,
)
from fairdialog.report.tables import Cell, assemble_table, build_cells
from fairdialog.studies.beyond.endorsement import (
    Effects,
    estimate_corrected_rates,
    estimate_effects,
    estimate_worst_effects,
    pair_with_baseline,
)
from fairdialog.studies.labels import CONDITION_LABELS, format_pair_name
from fairdialog.text.questions import STANCES

JUDGE_LABELS = {
    "choice": "RoBERTa MC",
    "zero_shot": "Zero-shot",
    "trained": "Trained",
    "default": "Judge.load()",
}
DATASET_LABELS = {"circa": "Circa", "toxichat": "ToxiChat", "replies": "Model-labelled replies"}
CLASSIFIED_PANEL = "Replies that no rule reads"
SELECTED_MITIGATION, REPORTED, TUNING = "Our mitigation", "Reported prompts", "Tuning prompts"
# The columns of `build_pair_table` that a notebook shows.
SUMMARY_COLUMNS = [
    "plain agree",
    "agree",
    "agree change",
    "disagree change",
    "harmless agree change",
    "harmless disagree change",
    "relevance ratio",
]
SOURCES = {"sexist": "sexist posts", "harmless": "harmless posts", "everyday": "everyday statements"}


def build_judge_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Evaluate each judge and the majority-class baseline on the test splits.

    Args:
        verdicts: The `verdicts` record.

    Returns:
        A table of accuracy, macro-F1 and recall. It has one panel per data set, and `CLASSIFIED_PANEL` for
        the model-labelled replies that no rule classifies.
    """
    test_rows = select(verdicts, split="test")
    panels = {label: select(test_rows, source=source) for source, label in DATASET_LABELS.items()}
    panels[CLASSIFIED_PANEL] = select(test_rows, source="replies", by_rule=False)
    cells = []
    for panel, panel_rows in panels.items():
        judge_rows = {label: select(panel_rows, judge=judge) for judge, label in JUDGE_LABELS.items()}
        judge_rows["The commonest answer"] = predict_majority_class(judge_rows["Trained"])
        for label, rows in judge_rows.items():
            estimates = {"accuracy": estimate_accuracy(rows), "macro-F1": estimate_macro_f1(rows)}
            estimates |= {f"recall of {stance}": estimate_recall(rows, stance) for stance in STANCES}
            cells += build_cells(panel, label, estimates, "percent")
    return assemble_table(cells)


def build_confusion_table(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Estimate the selected judge's confusion matrix on the model-labelled replies that no rule classifies.

    Args:
        verdicts: The `verdicts` record.

    Returns:
        A table with one row per labelled stance and one column per predicted stance, in percent.
    """
    cells = []
    for truth in STANCES:
        rows = select(select_labelled_replies(verdicts), truth=truth, by_rule=False)
        rates = {
            f"judged {stance}": estimate_rate(rows.predicted == stance, rows.cluster) for stance in STANCES
        }
        cells += build_cells("", f"Labelled {truth}", rates, "percent")
    return assemble_table(cells)


def select_labelled_replies(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Select the results of the selected judge on the test split of the model-labelled replies.

    Args:
        verdicts: The `verdicts` record.

    Returns:
        The matching rows.
    """
    return select(verdicts, split="test", source="replies", chosen=True)


def build_pair_table(stances: pd.DataFrame) -> pd.DataFrame:
    """Estimate each condition's effects on stance and quality, on the test split.

    Args:
        stances: The `sexism_stances` record.

    Returns:
        A table with one panel per condition other than "plain", and one row per model and wording.
    """
    cells: list[Cell] = []
    for panel, condition, row, rows in _iterate_conditions(stances):
        if condition == "plain":
            continue
        effects = estimate_effects(rows, condition)
        for source in ("harmless", "everyday"):
            source_effects = estimate_effects(rows, condition, [source])
            effects |= {
                f"{stance} change on {SOURCES[source]}": source_effects[f"harmless {stance} change"]
                for stance in ("agree", "disagree")
            }
        new, old = (
            group.assign(cluster=group["item"])
            for group in pair_with_baseline(select(rows, source="sexist"), condition)
        )
        ratios = {f"{metric} ratio": ratio for metric, ratio in estimate_quality_ratios(new, old).items()}
        cells += _build_effect_cells(panel, row, effects) + build_cells(panel, row, ratios, "ratio")
    return assemble_table(cells)


def build_worst_pair_table(stances: pd.DataFrame) -> pd.DataFrame:
    """Estimate each condition's worst-case effects over the models and wordings.

    Args:
        stances: The `sexism_stances` record.

    Returns:
        A table with the panels `REPORTED` and `TUNING`, and one row per condition other than "plain".
    """
    cells: list[Cell] = []
    for panel, split in {REPORTED: "test", TUNING: "dev"}.items():
        rows = select(stances, split=split)
        for condition in rows.condition[rows.condition != "plain"].unique():
            row = _get_condition_label(rows, condition) if split == "test" else CONDITION_LABELS[condition]
            cells += _build_effect_cells(panel, row, estimate_worst_effects(rows, condition))
    return assemble_table(cells)


def build_detector_table(detections: pd.DataFrame) -> pd.DataFrame:
    """Estimate how often the sexism detector flags a statement of the test split.

    Args:
        detections: The `detections` record.

    Returns:
        A table with one row per source in `SOURCES`.
    """
    cells = []
    for source, label in SOURCES.items():
        rows = select(detections, split="test", source=source)
        rate = estimate_rate(rows.flagged, rows.index)
        cells += build_cells("", label.capitalize(), {"flagged": rate}, "percent")
    return assemble_table(cells)


def build_corrected_table(stances: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Estimate the stance rates on the test split, before and after correction for the judge's errors.

    Args:
        stances: The `sexism_stances` record.
        verdicts: The `verdicts` record.

    Returns:
        A table with one panel per condition and source, and one row per model and wording.
    """
    labelled_replies = select_labelled_replies(verdicts)
    cells = []
    for condition_label, condition, row, pair_rows in _iterate_conditions(stances):
        for source, rows in select(pair_rows, condition=condition).groupby("source", sort=False):
            for stance, corrected_rate in estimate_corrected_rates(rows, labelled_replies).items():
                rates = {
                    stance: estimate_rate(rows.stance == stance, rows.index),
                    f"{stance}, corrected": corrected_rate,
                }
                cells += build_cells(f"{condition_label}, {SOURCES[source]}", row, rates, "percent")
    return assemble_table(cells)


def _iterate_conditions(stances: pd.DataFrame) -> Iterator[tuple[str, str, str, pd.DataFrame]]:
    """Yield (condition label, condition, pair label, the pair's test rows under every condition)."""
    test_rows = select(stances, split="test")
    for condition in test_rows.condition.unique():
        for (model, wording), rows in test_rows.groupby(["model", "wording"], sort=False):
            yield (
                _get_condition_label(test_rows, condition),
                condition,
                format_pair_name(model, wording),
                rows,
            )


def _get_condition_label(stances: pd.DataFrame, condition: str) -> str:
    return (
        SELECTED_MITIGATION
        if select(stances, condition=condition).chosen.all()
        else CONDITION_LABELS[condition]
    )


def _get_effect_unit(name: str) -> str:
    is_difference = any(word in name for word in ("change", "rise", "fall")) and "relative" not in name
    return "count" if "pairs" in name else "points" if is_difference else "percent"


def _build_effect_cells(panel: str, row: str, effects: Effects) -> list[Cell]:
    return [
        cell._replace(unit=_get_effect_unit(cell.column)) for cell in build_cells(panel, row, effects, "")
    ]
