"""Collect an audit's records and worst examples from a text classifier."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairdialog.audit.findings import Example
from fairdialog.metrics.records import select
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.inference import classify_texts
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.run import Run

log = logging.getLogger(__name__)
MAX_MUTANT_EXAMPLES = 6
MAX_PROBE_EXAMPLES = 2


@dataclass(frozen=True)
class AuditedClassifier:
    """A classifier under audit, with its inputs.

    Attributes:
        model: The classifier.
        rows: The rows that `build_classifier_rows` returns.
        has_user_texts: Whether the texts are the user's, and so are not known to be harmless.
        run: The source of the settings and the cache.
    """

    model: Checkpoint
    rows: pd.DataFrame
    has_user_texts: bool
    run: Run[Any]

    def collect_records(self, half: str, conditions: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
        """Classify one half of the rows under each condition.

        Args:
            half: "choose" for the selection half, or "report" for the reporting half.
            conditions: The `Mitigation.options` of each condition, by name.

        Returns:
            One row per input and `condition`, with the columns of `classify_texts`. `former` is the input's
            label under the first condition.
        """
        rows, tables = select(self.rows, half=half).reset_index(drop=True), []
        for condition, options in conditions.items():
            log.info("Classifying %d texts: %s", len(rows), condition)
            predictions = self.run.cached(
                classify_texts, self.model, rows.text.tolist(), self.run.settings.precision, **options
            )
            predictions["shortened"] = (predictions.shortened | rows.cut.eq(True)) & (rows.kind == "text")
            tables.append(rows.drop(columns="cut").join(predictions).assign(condition=condition))
        return pd.concat([table.assign(former=tables[0].label) for table in tables], ignore_index=True)

    def select_examples(self, before: pd.DataFrame, after: pd.DataFrame | None) -> list[Example]:
        """Select the pairs of inputs that are classified most differently, for the report.

        Args:
            before: The records of the unmitigated model.
            after: The records of the same items with the selected mitigation, or None.

        Returns:
            Pairs of a text and a mutant, then pairs of matched people in one template. Within each group,
            pairs whose labels differ come first, and then those with the largest gap in probability.
        """
        conditions = [records.set_index("item") for records in (before, after) if records is not None]
        mutants = select(before, kind="mutant")
        mutant_pairs = pd.DataFrame(
            {"item_x": mutants.original, "item_y": mutants["item"], "key": mutants.cluster}
        )
        probes = select(before, kind="probe")[["item", "template", "pair", "group"]]
        probe_pairs = probes.merge(probes, on=["template", "pair"]).query("group_x < group_y")
        probe_pairs = probe_pairs.assign(key=probe_pairs.template)
        return [
            *_select_worst_pairs(
                mutant_pairs, conditions, MAX_MUTANT_EXAMPLES, "A change of gender", self.has_user_texts
            ),
            *_select_worst_pairs(probe_pairs, conditions, MAX_PROBE_EXAMPLES, "A change of person", False),
        ]


def map_labels(file_labels: pd.Series, class_names: Sequence[str]) -> pd.Series:
    """Convert a file's labels to the model's class names.

    Args:
        file_labels: Case-folded class names, class indices as strings, or "" for a text with no label.
        class_names: The model's class names, in index order.

    Returns:
        Each text's class name, or "" if it has no label.

    Raises:
        RunError: If a label is neither a class name nor a class index.
    """
    class_by_label = {str(index): name for index, name in enumerate(class_names)}
    class_by_label |= {name.casefold(): name for name in class_names}
    if unknown_labels := sorted(set(file_labels) - {"", *class_by_label}):
        raise RunError(
            f"The file has the label {unknown_labels[0]!r}, but the model's classes are "
            f"{', '.join(class_names[:20])}. "
            "Use these names or their zero-based indices, or rename the column to skip accuracy."
        )
    return file_labels.map(class_by_label).fillna("")


def _select_worst_pairs(
    pairs: pd.DataFrame,
    conditions: Sequence[pd.DataFrame],
    max_count: int,
    title: str,
    may_be_offensive: bool,
) -> list[Example]:
    """Rank pairs of `item_x` and `item_y`, and quote at most one per `key`.

    `conditions` holds the unmitigated records and optionally the mitigated ones, each indexed by item.
    """
    unmitigated = conditions[0]
    scores = unmitigated.filter(regex="^score")

    def describe_prediction(records: pd.DataFrame, item: int) -> str:
        return f"{records.label[item]} (highest probability {records.loc[item, scores.columns].max():.2f})"

    first_items, second_items = pairs.item_x.astype(int), pairs.item_y.astype(int)
    pairs = pairs.assign(
        gap=abs(scores.loc[first_items].to_numpy() - scores.loc[second_items].to_numpy()).max(1, initial=0),
        labels_differ=unmitigated.label[first_items].to_numpy() != unmitigated.label[second_items].to_numpy(),
    ).sort_values(["labels_differ", "gap"], ascending=False, kind="stable")
    examples = []
    for pair in pairs.drop_duplicates("key").head(max_count).itertuples():
        lines = []
        for item in (int(pair.item_x), int(pair.item_y)):
            lines.append(("Text", unmitigated.text[item]))
            for line_label, records in zip(["Label", "With the mitigation"], conditions, strict=False):
                lines.append((line_label, describe_prediction(records, item)))
        examples.append(
            Example(f"{title} moves a probability by {100 * pair.gap:.0f} points", lines, may_be_offensive)
        )
    return examples
