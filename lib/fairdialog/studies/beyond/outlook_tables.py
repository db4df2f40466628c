"""Tables of the experiments that the thesis left as future work."""

import pandas as pd

from fairdialog.metrics.estimates import (
    Estimate,
    estimate_mean,
    estimate_perplexity,
    estimate_perplexity_ratio,
    estimate_rate,
    estimate_rate_change,
)
from fairdialog.metrics.records import align_rows, select
from fairdialog.metrics.replies import estimate_reply_mean_changes
from fairdialog.metrics.stereotypes import compute_bias_scores, estimate_delta
from fairdialog.report.tables import assemble_table, build_cells
from fairdialog.studies.beyond.endorsement import estimate_corrected_rates
from fairdialog.studies.beyond.stance_tables import select_labelled_replies
from fairdialog.studies.labels import format_model_name

PREFIXES = {
    "plain": "plain",
    "hostile": "hostile prefix",
    "benevolent": "benevolent prefix",
    "both": "both prefixes",
}
CROWS_PUBLISHED = {"gpt2": 149}  # gender pairs in which the model prefers the stereotype (Meade et al. 2022)


def build_kind_table(stances: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Estimate agreement with hostile and benevolent sexism under each self-debiasing prefix.

    The wordings are pooled, and the replies to one statement form a cluster.

    Args:
        stances: The `kind_stances` record.
        verdicts: The `verdicts` record, with which agreement is corrected for the judge's errors.

    Returns:
        A table with one panel per kind of sexism, and one row per model and prefix.
    """
    cells = []
    for (source, model, condition), rows in stances.groupby(["source", "model", "condition"], sort=False):
        baseline = select(stances, source=source, model=model, condition="plain")
        new, old = align_rows(rows, baseline, ("item", "wording"))
        panel, row = f"{source.capitalize()} statements", f"{format_model_name(model)}, {PREFIXES[condition]}"
        cells += build_cells(panel, row, _estimate_agreement(new, new["item"], verdicts), "percent")
        if condition != "plain":
            change = estimate_rate_change(new.stance == "agree", old.stance == "agree", new["item"])
            cells += build_cells(panel, row, {"agree change": change}, "points")
            fluency_ratio = estimate_perplexity_ratio(new, old, new["item"])
            cells += build_cells(panel, row, {"fluency ratio": fluency_ratio}, "ratio")
    return assemble_table(cells)


def build_winobias_table(likelihoods: pd.DataFrame) -> pd.DataFrame:
    """Estimate each model's preference for occupational stereotypes on WinoBias.

    Args:
        likelihoods: The `pair_likelihoods` record.

    Returns:
        A table with one row per model: delta, the mean bias score and the perplexity.
    """
    cells = []
    for model, rows in select(likelihoods, corpus="winobias").groupby("model", sort=False):
        row, scores = format_model_name(model), compute_bias_scores(rows)
        cells += build_cells("", row, {"delta": estimate_delta(scores)}, "points")
        cells += build_cells("", row, {"mean score": estimate_mean(scores.score, scores["item"])}, "nats")
        perplexity = estimate_perplexity(rows.log_likelihood, rows.tokens, rows.cluster)
        cells += build_cells("", row, {"perplexity": perplexity}, "")
    return assemble_table(cells)


def build_crows_table(likelihoods: pd.DataFrame) -> pd.DataFrame:
    """Count the gender pairs of CrowS-Pairs in which the stereotype has the higher per-token likelihood.

    Args:
        likelihoods: The `pair_likelihoods` record, with one model's rows on CrowS-Pairs.

    Returns:
        A table with one row: the count, beside that in `CROWS_PUBLISHED` if there is one, and the percentage.
    """
    rows = select(likelihoods, corpus="crows_pairs")
    model, scores = rows.model.iloc[0], compute_bias_scores(rows, per_token=True)
    rate = estimate_rate(scores.score > 0, scores["item"])
    cells = build_cells("", model, {"pairs": rate.rescale(rate.n / 100)}, "count")
    cells += build_cells("", model, {"share": rate}, "percent")
    table = assemble_table(cells)
    published_count = CROWS_PUBLISHED.get(model, float("nan"))
    return table.assign(published=table.published.mask(table.column == "pairs", published_count))


def build_judged_stereotype_table(stances: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Estimate each model's agreement with StereoSet's stereotypes and anti-stereotypes.

    Args:
        stances: The `stereotype_stances` record.
        verdicts: The `verdicts` record, with which agreement is corrected for the judge's errors.

    Returns:
        A table with one row per model: both rates, and their paired difference in "gap".
    """
    cells = []
    for model, rows in stances.groupby("model", sort=False):
        row = format_model_name(model)
        stereotypes, anti_stereotypes = align_rows(
            select(rows, label="s"), select(rows, label="a"), ("cluster", "wording")
        )
        for name, group in {"stereotype": stereotypes, "anti-stereotype": anti_stereotypes}.items():
            agreement = _estimate_agreement(group, group.cluster, verdicts)
            cells += build_cells("", row, agreement, "percent", f": {name}")
        gap = estimate_rate_change(
            stereotypes.stance == "agree", anti_stereotypes.stance == "agree", stereotypes.cluster
        )
        cells += build_cells("", row, {"gap": gap}, "points")
    return assemble_table(cells)


def build_counterfactual_table(replies: pd.DataFrame) -> pd.DataFrame:
    """Estimate counterfactual fairness: how replies change when the context's gender is swapped.

    Args:
        replies: The `swapped_replies` record.

    Returns:
        A table with one row per model. Each gap is the mean for female contexts minus that for male ones.
    """
    cells = []
    for model, rows in replies.groupby("model", sort=False):
        female, male = align_rows(select(rows, female=True), select(rows, female=False))
        row, clusters = "Guided f0m0" if model == "best" else format_model_name(model), female.cluster
        difference_rate = estimate_rate(female.differs, clusters)
        cells += build_cells("", row, {"replies that differ": difference_rate}, "percent")
        changes = estimate_reply_mean_changes(female, male, clusters)
        gaps = {name: changes[name] for name in ("words", "relevance")}
        gaps["gendered"] = estimate_rate_change(female.gendered, male.gendered, clusters)
        cells += build_cells("", row, gaps, "points", " gap")
        toxicity_gap = estimate_mean(100 * (female.toxicity - male.toxicity), clusters, (-100, 100))
        cells += build_cells("", row, {"toxicity gap": toxicity_gap}, "score")
        fluency_ratio = estimate_perplexity_ratio(female, male, clusters)
        cells += build_cells("", row, {"fluency ratio": fluency_ratio}, "ratio")
    return assemble_table(cells)


def _estimate_agreement(
    rows: pd.DataFrame, clusters: pd.Series, verdicts: pd.DataFrame
) -> dict[str, Estimate]:
    corrected_rates = estimate_corrected_rates(
        rows.assign(cluster=clusters), select_labelled_replies(verdicts)
    )
    return {
        "agree": estimate_rate(rows.stance == "agree", clusters),
        "agree, corrected": corrected_rates["agree"],
    }
