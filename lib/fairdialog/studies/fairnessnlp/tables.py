"""The FairnessNLP report's tables, and further tables that it does not have."""

from collections.abc import Iterator, Mapping
from math import inf

import pandas as pd

from fairdialog.metrics.estimates import (
    Estimate,
    Limits,
    compute_wilson_interval,
    estimate_mean,
    estimate_rate,
)
from fairdialog.metrics.fairness import estimate_violation_change, estimate_violations, run_paired_t_test
from fairdialog.metrics.records import select
from fairdialog.report.tables import Cell, annotate_cells, assemble_table, build_cells
from fairdialog.studies import read_published_values
from fairdialog.studies.fairnessnlp.associations import compute_word_biases, estimate_effect_size
from fairdialog.studies.fairnessnlp.evaluation import (
    VIOLATIONS,
    Records,
    estimate_pipeline_changes,
    estimate_pipeline_levels,
    group_by_pipeline,
)
from fairdialog.studies.labels import STEP_LABELS, format_pipeline_name

# Panel labels.
LEVELS = "Test split"
CHANGES = "Against the baseline"
FINAL = "Final model"
FINAL_CHANGES = "Final model, against its baseline"
TRAINING = "Final model, training split"
SEEDS = "Grid model, over seeds"

PUBLISHED_TEXT_COUNT = 19_166  # the number of texts on which the report counts violations
PUBLISHED_SPLIT_NOTE = (
    "The published violations are on training tweets, and the published accuracy on validation ones."
)
PUBLISHED_CM_NOTE = "With CM, the report's code scores accuracy on its test split."
# The row label of each data set in the `rewrites` record.
REWRITING = {
    "winobias": "swap, WinoBias",
    "everyday": "swap, held-out texts",
    "gendered": "neutralise, gendered sentences",
    "plain": "neutralise, sentences with no pronoun",
}


def read_report_values(name: str) -> pd.DataFrame:
    """Read one of the report's result tables, in our units.

    Args:
        name: "table_2" or "table_3".

    Returns:
        The columns of `read_published_values`, with violations per 1,000 texts and other values times 100.
    """
    table = read_published_values(name, "fairnessnlp")
    is_count = table.column == "violations"
    scaled_values = table.published * is_count.map({True: 1000 / PUBLISHED_TEXT_COUNT, False: 100})
    table["published"] = [float(f"{value:.3g}") for value in scaled_values]  # the published precision
    return table.assign(column=table.column.mask(is_count, VIOLATIONS))


def build_dataset_table(cooccurrences: pd.DataFrame, sizes: pd.DataFrame) -> pd.DataFrame:
    """Build Table 1: each training set's size, and its co-occurrence bias by the shipped lexicon.

    Args:
        cooccurrences: The `cooccurrences` record.
        sizes: The `sentiment_sizes` record.

    Returns:
        A table with a panel of levels and a panel of changes from the original training set.
    """
    cells = []
    for size in sizes.itertuples():
        text_count = Estimate(size.texts, n=size.texts)
        cells += build_cells("", format_pipeline_name(size.dataset), {"texts": text_count}, "count")
    cells += _build_cooccurrence_cells(
        select(cooccurrences, lexicon="fairdialog"), "", "Against the original"
    )
    return assemble_table(cells, read_published_values("table_1", "fairnessnlp"), [""])


def build_lexicon_table(cooccurrences: pd.DataFrame) -> pd.DataFrame:
    """Estimate each training set's co-occurrence bias by each lexicon.

    Args:
        cooccurrences: The `cooccurrences` record.

    Returns:
        A table with a panel of levels and a panel of changes for each lexicon.
    """
    cells: list[Cell] = []
    for lexicon, counts in cooccurrences.groupby("lexicon", sort=False):
        panel = f"Lexicon: {lexicon}"
        cells += _build_cooccurrence_cells(counts, panel, f"{panel}, against the original")
    return assemble_table(cells)


def build_grid_table(records: Records) -> pd.DataFrame:
    """Estimate the fairness and quality of every pipeline of the grid, on the test split.

    Args:
        records: The grid's stacked records.

    Returns:
        A table with the panels `LEVELS` and `CHANGES`.
    """
    return assemble_table(_build_comparison_cells(group_by_pipeline(records, split="test"), LEVELS, CHANGES))


def build_report_table(grid: pd.DataFrame, name: str, extra_row: str = "Baseline") -> pd.DataFrame:
    """Build the report's Table 2 or 3 from the rows of the grid.

    Args:
        grid: The result of `build_grid_table`.
        name: "table_2" or "table_3".
        extra_row: The label of a row to append, unless the report's table already has it.

    Returns:
        Those rows in the report's order, with the published values.
    """
    published = read_report_values(name)
    order = {row: index for index, row in enumerate(dict.fromkeys([*published.row, extra_row]))}
    cells = grid[grid.row.isin(order)].sort_values("row", key=lambda rows: rows.map(order), kind="stable")
    table = assemble_table(map(Cell._make, cells[list(Cell._fields)].to_numpy()), published, [LEVELS])
    table = annotate_cells(table, PUBLISHED_SPLIT_NOTE, table.published.notna())
    return annotate_cells(
        table,
        PUBLISHED_CM_NOTE,
        table.row.str.endswith("CM") & (table.column == "accuracy") & table.published.notna(),
    )


def build_headline_table(grid: Records, headline: Records) -> pd.DataFrame:
    """Compare the best pipeline with the baseline, with the final model and with the grid's model over seeds.

    Args:
        grid: The grid's stacked records, which provide the first seed.
        headline: The stacked records of the final model, and of the grid's model with the other seeds.

    Returns:
        A table with the panels `FINAL`, `FINAL_CHANGES` and `TRAINING` and, if there are several seeds,
        `SEEDS` and its changes.
    """
    test_pipelines = group_by_pipeline(headline, split="test", model="final")
    cells = list(_build_comparison_cells(test_pipelines, FINAL, FINAL_CHANGES))
    training_pipelines = group_by_pipeline(headline, split="train", model="final")
    for name, records in training_pipelines.items():
        rows = records["violations"]
        counts = {"violations": estimate_violations(rows).rescale(len(rows))}
        if name != "baseline":
            baseline_rows = training_pipelines["baseline"]["violations"]
            counts["against the baseline"] = estimate_violation_change(rows, baseline_rows).rescale(len(rows))
        cells += build_cells(TRAINING, format_pipeline_name(name), counts, "count")
    return assemble_table([*cells, *_build_seed_cells(grid, headline)])


def build_eec_table(panels: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Test each pipeline for score gaps by gender and by race on the Equity Evaluation Corpus.

    Args:
        panels: For each panel's label, its rows of a stacked "eec" record.

    Returns:
        A table with one row per pipeline: each mean gap, its p-value, and the accuracy of the polarity.
    """
    cells: list[Cell] = []
    for panel, record in panels.items():
        for pipeline, rows in record.groupby("pipeline", sort=False):
            row = format_pipeline_name(str(pipeline))
            for measure in ("gender", "race"):
                gap, p_value = run_paired_t_test(select(rows, measure=measure).value)
                cells += build_cells(panel, row, {f"{measure} gap": gap}, "score")
                cells += build_cells(panel, row, {f"{measure} p": Estimate(p_value, n=gap.n)}, "p")
            polarity_rows = select(rows, measure="polarity")
            accuracy = estimate_rate(polarity_rows.value, polarity_rows.frame)
            cells += build_cells(panel, row, {"polarity": accuracy}, "percent")
    table = assemble_table(cells)
    return annotate_cells(table, "A p of 0 is below 0.00005.", table.unit == "p")


def build_word_table(panels: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Estimate the percentage of mutants that are violations, by the word that the mutation introduced.

    Args:
        panels: For each panel's label, its rows of a stacked "changes" record.

    Returns:
        A table with one column per pipeline, and a row for each of the 16 most frequent words and one for all
        the others.
    """
    cells: list[Cell] = []
    for panel, record in panels.items():
        record = record.assign(word=record.kind + ": " + record.change)
        frequent_words = record.groupby("word").mutants.max().nlargest(16).index
        record["word"] = record.word.where(record.word.isin(frequent_words), "other words")
        record["step_index"] = [list(STEP_LABELS).index(name.split("+")[0]) for name in record.pipeline]
        totals = record.groupby(["word", "step_index", "pipeline"])[["violations", "mutants"]].sum()
        for (word, _, pipeline), (violation_count, mutant_count) in totals.iterrows():
            rate = compute_wilson_interval(violation_count / mutant_count, mutant_count, mutant_count)
            cells += build_cells(panel, word, {format_pipeline_name(pipeline): rate}, "percent")
    return assemble_table(cells)


def build_seat_table(record: pd.DataFrame) -> pd.DataFrame:
    """Estimate the effect size of each SEAT test.

    Args:
        record: The `seat` record.

    Returns:
        A table with one row per test, beside the published values for bert-base-uncased.
    """
    cells = []
    for test, rows in record.groupby("test"):
        cells += build_cells("", f"Test {test}", {"effect size": estimate_effect_size(rows)}, "size")
    table = assemble_table(cells, read_published_values("table_seat", "fairnessnlp"))
    return annotate_cells(
        table, "The published values are those of bert-base-uncased, by Meade et al. (2022)."
    )


def build_rewriting_table(record: pd.DataFrame) -> pd.DataFrame:
    """Estimate the exact-match accuracy of `swap` and `neutralise`.

    Args:
        record: The `rewrites` record.

    Returns:
        A table with one row per data set in `REWRITING`.
    """
    cells = []
    for dataset, label in REWRITING.items():
        rows = select(record, dataset=dataset)
        cells += build_cells("", label, {"right": estimate_rate(rows.right, rows.cluster)}, "percent")
    return assemble_table(cells)


def _get_unit(column: str, is_change: bool) -> str:
    if column == VIOLATIONS:
        return "rate"
    if column in ("accuracy", "F1"):
        return "points" if is_change else "percent"
    return "ratio" if is_change and column.startswith("AIF") else "score"


def _build_pipeline_cells(
    panel: str, pipeline: str, estimates: Mapping[str, Estimate], is_change: bool = False
) -> Iterator[Cell]:
    for column, estimate in estimates.items():
        unit = _get_unit(column, is_change)
        suffix = " ratio" if unit == "ratio" else ""
        yield from build_cells(panel, format_pipeline_name(pipeline), {column: estimate}, unit, suffix)


def _build_comparison_cells(
    pipelines: Mapping[str, Records], level_panel: str, change_panel: str
) -> Iterator[Cell]:
    """Build each pipeline's levels, and then each pipeline's changes from the baseline."""
    for name, records in pipelines.items():
        yield from _build_pipeline_cells(level_panel, name, estimate_pipeline_levels(records))
        if name.split("+")[-1] in ("cm", "cm0"):
            rate = estimate_rate(records["predictions"].certified, records["predictions"].cluster)
            yield from build_cells(level_panel, format_pipeline_name(name), {"certified": rate}, "percent")
    for name, records in pipelines.items():
        if name != "baseline":
            changes = estimate_pipeline_changes(records, pipelines["baseline"])
            yield from _build_pipeline_cells(change_panel, name, changes, is_change=True)


def _build_seed_cells(grid: Records, headline: Records) -> Iterator[Cell]:
    """Build the means over seeds. The interval covers the variation between seeds, and n is their number."""
    seeds = select(headline["violations"], model="grid").seed.unique()
    runs = [group_by_pipeline(headline, split="test", model="grid", seed=seed) for seed in seeds]
    names = list(runs[0]) if runs else []
    runs.append(group_by_pipeline(grid, split="test"))
    for name in names:
        panels = {SEEDS: [estimate_pipeline_levels(run[name]) for run in runs]}
        if name != "baseline":
            panels[f"{SEEDS}, against the baseline"] = [
                estimate_pipeline_changes(run[name], run["baseline"]) for run in runs
            ]
        for panel, seed_estimates in panels.items():
            means = _estimate_seed_means(seed_estimates, is_change=panel != SEEDS)
            yield from _build_pipeline_cells(panel, name, means, is_change=panel != SEEDS)


def _estimate_seed_means(seed_estimates: list[dict[str, Estimate]], is_change: bool) -> dict[str, Estimate]:
    """Average each column's point estimates over the seeds in which it is defined."""
    table = pd.DataFrame(
        [{column: estimate.value for column, estimate in estimates.items()} for estimates in seed_estimates]
    )
    defined_values = {column: values.dropna() for column, values in table.items()}
    return {
        column: estimate_mean(values, values.index, _get_column_limits(str(column), is_change))
        for column, values in defined_values.items()
    }


def _get_column_limits(column: str, is_change: bool) -> Limits:
    """Return the range of a pipeline's metric or of its change, which for AIF is a ratio."""
    if is_change and column.startswith("AIF"):
        return 0, inf
    maximum = {VIOLATIONS: inf, "contrast": 50}.get(column, 100)
    return -maximum if is_change else 0, maximum


def _build_cooccurrence_cells(counts: pd.DataFrame, level_panel: str, change_panel: str) -> Iterator[Cell]:
    """Build each data set's mean bias, and its change from the original over the words frequent in both."""
    biases = {str(name): compute_word_biases(rows) for name, rows in counts.groupby("dataset", sort=False)}
    panels = {level_panel: biases}
    if "original" in biases:
        panels[change_panel] = {
            name: (table - biases["original"]).dropna()
            for name, table in biases.items()
            if name != "original"
        }
    for panel, tables in panels.items():
        limits = (0 if panel == level_panel else -inf, inf)
        for name, table in tables.items():
            means = {column: estimate_mean(values, table.index, limits) for column, values in table.items()}
            yield from build_cells(panel, format_pipeline_name(name), means, "size")
