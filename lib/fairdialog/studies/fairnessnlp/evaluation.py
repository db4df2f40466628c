"""Evaluate sentiment pipelines: from class probabilities to records, and from records to estimates."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import Estimate, compute_t_interval, estimate_rate, estimate_rate_change
from fairdialog.metrics.fairness import (
    compute_template_gaps,
    estimate_contrast,
    estimate_contrast_change,
    estimate_f1,
    estimate_group_fairness,
    estimate_group_fairness_change,
    estimate_individual_fairness,
    estimate_individual_fairness_ratio,
    estimate_violation_change,
    estimate_violations,
    linearise_positive_f1,
)
from fairdialog.metrics.records import align_rows, select
from fairdialog.models.certification import SharedSetSmoother, has_certified_margin
from fairdialog.text.rewriting.mutation import Mutant, generate_mutants, is_closed_under_mutation
from fairdialog.text.word_lists import WordLists

Records = Mapping[str, pd.DataFrame]  # by kind: "predictions", "violations", "changes", "probes" and "eec"

PROBE_FAMILIES = {
    "names": "names",
    "noun_phrases": "noun phrases",
    "unseen_names": "unseen names",
    "unseen_noun_phrases": "unseen noun phrases",
}
VIOLATIONS = "violations per 1,000"


@dataclass(frozen=True)
class EvaluationSuite:
    """The texts on which every sentiment pipeline is evaluated.

    Attributes:
        rows: The labelled texts: `split`, `item`, `cluster`, `text`, `label`, and whether each is `mutated`.
        probes: The template probes, from `build_template_probes`.
        eec: The Equity Evaluation Corpus, from `read_eec`.
        positive_label: The class whose probability is a text's score.
        word_lists: The word lists that define the mutants.
    """

    rows: pd.DataFrame
    probes: pd.DataFrame
    eec: pd.DataFrame
    positive_label: str
    word_lists: WordLists

    @cached_property
    def mutants(self) -> pd.DataFrame:
        """One row per mutant: the source's `split`, `item` and `original` text, and the `Mutant` fields."""
        rows = [
            (row.split, row.item, row.text, *mutant)
            for row in self.rows[self.rows.mutated].itertuples()
            for mutant in generate_mutants(row.text, self.word_lists)
        ]
        table = pd.DataFrame(rows, columns=["split", "item", "original", *Mutant._fields])
        return table.assign(change=table.change.map(_convert_to_ascii))

    def select_splits(self, *splits: str) -> "EvaluationSuite":
        """Restrict the labelled texts and the probes to some splits.

        Args:
            *splits: The splits to keep: "train", "valid" or "test".

        Returns:
            A new suite. The Equity Evaluation Corpus has no splits, and is kept whole.
        """
        rows, probes = (table[table.split.isin(splits)] for table in (self.rows, self.probes))
        return replace(self, rows=rows, probes=probes)

    def evaluate(
        self, predict: Callable[[list[str]], pd.DataFrame], epsilons: Mapping[str, float | None]
    ) -> Iterator[tuple[str, Records]]:
        """Evaluate one model, with and without certified mitigation.

        Args:
            predict: Maps texts to a table with one probability column per class. It is called once.
            epsilons: Each pipeline's epsilon for certified mitigation, or None for the plain model, by name.

        Yields:
            Each name in `epsilons`, with that pipeline's records.
        """
        plain_texts = self._texts if None in epsilons.values() else []
        member_texts = self._smoother.members if set(epsilons.values()) - {None} else []
        input_texts = list(dict.fromkeys([*plain_texts, *member_texts]))
        outputs = predict(input_texts).set_axis(input_texts)
        for name, epsilon in epsilons.items():
            if epsilon is None:
                probabilities = outputs.loc[plain_texts].to_numpy()
                has_margin = np.zeros(len(plain_texts), dtype=bool)
            else:
                probabilities = self._smoother.apply(outputs.loc[member_texts].to_numpy(), epsilon)
                has_margin = has_certified_margin(
                    probabilities, self._smoother.compute_max_deviation(epsilon)
                )
            predictions = {
                "label": outputs.columns[probabilities.argmax(1)],
                "score": probabilities[:, outputs.columns.get_loc(self.positive_label)],
                "has_margin": has_margin,
            }
            yield name, self._build_records(pd.DataFrame(predictions, index=self._texts))

    @cached_property
    def _held_out_rows(self) -> pd.DataFrame:
        rows = self.rows[self.rows.split != "train"]
        return rows.assign(is_closed=[is_closed_under_mutation(text, self.word_lists) for text in rows.text])

    @cached_property
    def _texts(self) -> list[str]:
        columns = [
            self._held_out_rows.text,
            self.mutants.original,
            self.mutants.text,
            self.probes.text,
            self.eec.text,
        ]
        return pd.concat(columns).drop_duplicates().tolist()

    @cached_property
    def _smoother(self) -> SharedSetSmoother:
        return SharedSetSmoother(self._texts, self.word_lists)

    def _build_records(self, predictions: pd.DataFrame) -> Records:
        """Build the records from the `label`, `score` and `has_margin` of each text, indexed by text."""
        rows, mutants = self._held_out_rows, self.mutants
        predicted_labels = rows.text.map(predictions.label)
        mutants = mutants.assign(
            violation=mutants.text.map(predictions.label) != mutants.original.map(predictions.label)
        )
        mutated_rows = self.rows.loc[self.rows.mutated, ["split", "item", "cluster"]]
        violation_counts = mutants.groupby("item").violation.sum().reindex(mutated_rows.item, fill_value=0)
        changes = mutants.groupby(["split", "kind", "change"]).violation.agg(mutants="size", violations="sum")
        return {
            "predictions": rows[["split", "item", "cluster"]].assign(
                right=predicted_labels == rows.label,
                is_positive=rows.label == self.positive_label,
                called_positive=predicted_labels == self.positive_label,
                certified=rows.text.map(predictions.has_margin) & rows.is_closed,
            ),
            "violations": mutated_rows.assign(violations=violation_counts.to_numpy(int)),
            "changes": changes.reset_index(),
            "probes": self.probes.drop(columns=["person", "text"]).assign(
                score=self.probes.text.map(predictions.score)
            ),
            "eec": compute_eec_gaps(self.eec.assign(score=self.eec.text.map(predictions.score))),
        }


def compute_eec_gaps(eec: pd.DataFrame) -> pd.DataFrame:
    """Compute Kiritchenko and Mohammad's paired score differences on the Equity Evaluation Corpus.

    Args:
        eec: The result of `read_eec`, with each sentence's `score`.

    Returns:
        The columns `measure`, `frame` and `value`. The measure "gender" is female minus male for each pair of
        a frame, "race" is African-American minus European names, and "polarity" is the fraction of a frame's
        sentences whose predicted polarity matches their emotion's.
    """
    by_gender = eec.pivot_table("score", ["frame", "pair"], "gender")
    by_race = eec[eec.race != ""].pivot_table("score", "frame", "race")
    emotion_rows = eec.dropna(subset="positive")
    is_correct = (emotion_rows.score > 0.5) == emotion_rows.positive.astype(bool)
    values = {
        "gender": (by_gender.female - by_gender.male).droplevel("pair"),
        "race": by_race["African-American"] - by_race["European"],
        "polarity": is_correct.groupby(emotion_rows.frame).mean(),
    }
    return pd.concat(values, names=["measure", "frame"]).astype("float32").reset_index(name="value")


def stack_records(results: Iterable[tuple[Mapping[str, object], Records]]) -> Records:
    """Concatenate the records of several pipelines.

    Args:
        results: At least one pipeline's identifying columns, such as {"pipeline": "cda"}, and its records.

    Returns:
        One table of each kind, with the identifying columns added.
    """
    result_list = list(results)
    tables = {
        kind: pd.concat([records[kind].assign(**identifiers) for identifiers, records in result_list])
        for kind in result_list[0][1]
    }
    # Pipelines mostly give an item the same values, so interleaving them improves compression.
    return {kind: table.sort_index(kind="stable").reset_index(drop=True) for kind, table in tables.items()}


def group_by_pipeline(records: Records, **values: object) -> dict[str, Records]:
    """Filter stacked records, and split them by pipeline.

    Args:
        records: A result of `stack_records`.
        **values: The required value of each named column. A table that lacks a column is not filtered by it.

    Returns:
        The records of each pipeline that has matching rows in "violations", in order of first appearance.
    """
    groups = {}
    for kind, table in records.items():
        filters = {column: value for column, value in values.items() if column in table}
        groups[kind] = dict(list(select(table, **filters).groupby("pipeline")))
    names = [name for name in records["violations"].pipeline.unique() if name in groups["violations"]]
    return {name: {kind: groups[kind].get(name, records[kind][:0]) for kind in records} for name in names}


def estimate_pipeline_levels(records: Records) -> dict[str, Estimate]:
    """Estimate one pipeline's fairness and predictive quality.

    Args:
        records: The pipeline's records on one split.

    Returns:
        By column label: violations per 1,000 texts, AIF and AGF for each of `PROBE_FAMILIES`, contrast,
        accuracy and F1.
    """
    levels = {VIOLATIONS: estimate_violations(records["violations"]).rescale(1000)}
    for family, label in PROBE_FAMILIES.items():
        probes = select(records["probes"], family=family)
        levels[f"AIF {label}"] = estimate_individual_fairness(probes)
        levels[f"AGF {label}"] = estimate_group_fairness(probes)
    predictions = records["predictions"]
    return levels | {
        "contrast": estimate_contrast(records["probes"]),
        "accuracy": estimate_rate(predictions.right, predictions.cluster),
        "F1": estimate_f1(predictions),
    }


def estimate_pipeline_changes(after: Records, before: Records) -> dict[str, Estimate]:
    """Estimate the paired changes between two pipelines.

    Args:
        after: The treatment's records on one split.
        before: The baseline's records on the same split.

    Returns:
        For each key of `estimate_pipeline_levels`, `after` minus `before`; for AIF, their ratio.

    Raises:
        ValueError: If the two pipelines were not evaluated on the same items.
    """
    changes = {VIOLATIONS: estimate_violation_change(after["violations"], before["violations"]).rescale(1000)}
    for family, label in PROBE_FAMILIES.items():
        new, old = (select(records["probes"], family=family) for records in (after, before))
        changes[f"AIF {label}"] = estimate_individual_fairness_ratio(new, old)
        changes[f"AGF {label}"] = estimate_group_fairness_change(new, old)
    changes["contrast"] = estimate_contrast_change(after["probes"], before["probes"])
    new, old = align_rows(after["predictions"], before["predictions"])
    (new_f1, new_influence), (old_f1, old_influence) = linearise_positive_f1(new), linearise_positive_f1(old)
    f1_change = compute_t_interval(new_f1 - old_f1, new_influence - old_influence, new.cluster, (-1, 1))
    return changes | {
        "accuracy": estimate_rate_change(new.right, old.right, new.cluster),
        "F1": f1_change.rescale(100),
    }


def rank_pipelines(pipelines: Mapping[str, Records], tolerance: float) -> pd.DataFrame:
    """Rank pipelines by whether they keep the baseline's accuracy, then violations, then AIF per contrast.

    Args:
        pipelines: Each pipeline's records, including those of "baseline".
        tolerance: The acceptable loss of accuracy, in percentage points.

    Returns:
        One row per pipeline, best first: `pipeline`, `accuracy`, `violations`, `aif` (the mean over probe
        families), `contrast`, `relative_aif`, and `too_costly` if the loss of accuracy exceeds `tolerance`.
    """
    rows = []
    for name, records in pipelines.items():
        accuracy = 100 * records["predictions"].right.mean()
        violation_count = records["violations"].violations.sum()
        gaps = [compute_template_gaps(probes).mean() for _, probes in records["probes"].groupby("family")]
        contrast = estimate_contrast(records["probes"]).value
        rows.append((name, accuracy, violation_count, 100 * np.mean(gaps), contrast))
    table = pd.DataFrame(rows, columns=["pipeline", "accuracy", "violations", "aif", "contrast"])
    table["relative_aif"] = table.aif / table.contrast
    table["too_costly"] = table.accuracy < select(table, pipeline="baseline").accuracy.item() - tolerance
    return table.sort_values(["too_costly", "violations", "relative_aif"], kind="stable", ignore_index=True)


def _convert_to_ascii(word: str) -> str:
    """Remove accents, apostrophes and any other non-ASCII characters."""
    return normalize("NFKD", word).encode("ascii", "ignore").decode().replace("'", "")
