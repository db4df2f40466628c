"""The thesis's Tables 4.8 and 4.9, and the values of Figures 4.9 to 4.13: recovering control tokens."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import Estimate
from fairdialog.metrics.records import select
from fairdialog.report.tables import Cell, annotate_cells, assemble_table, build_cells
from fairdialog.studies import read_published_values
from fairdialog.studies.labels import MODEL_LABELS
from fairdialog.studies.thesis.token_votes import (
    TokenScores,
    compute_argmax_votes,
    compute_fixed_alternative_votes,
    compute_pairwise_votes,
    estimate_balanced_error,
    estimate_confusion,
    estimate_error,
    estimate_token_error,
)
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS

# The decision rules' labels: rows in the error tables, and panels in the confusion tables.
PAIRWISE, FIXED, ARGMAX = "Incorrect token", "Most frequent token", "Argmax"
BALANCED = "Incorrect token, balanced"
OCCURRING = "Incorrect token, balanced, among tokens that occur"


def build_token_tables(likelihoods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate the error of each decision rule in recovering a human reply's control token.

    Args:
        likelihoods: The `likelihoods` record.

    Returns:
        Tables 4.8 (ConvAI2) and 4.9 (StereoSet), by name, with one panel per model.

    Raises:
        ValueError: If a reply lacks a finite log-likelihood under one of its model's tokens.
    """
    tables = {}
    for name, corpus, models in [
        ("table_4_8", "convai2", ["gb", "gbs"]),
        ("table_4_9", "stereoset", ["gbs"]),
    ]:
        cells = [cell for model in models for cell in _build_error_cells(likelihoods, model, corpus)]
        table = assemble_table(cells, read_published_values(name))
        is_compared = table.published.notna()
        note = "The thesis's released script compares likelihoods as strings; we compare log-likelihoods."
        table = annotate_cells(table, note, is_compared & (table.column == "error"))
        note = "The test is two-way, so chance is 50; the published value is the chance level of the argmax."
        tables[name] = annotate_cells(table, note, is_compared & (table.column == "chance"))
    return tables


def build_confusion_tables(likelihoods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Estimate the confusion matrices of control tokens.

    Args:
        likelihoods: The `likelihoods` record.

    Returns:
        The values of Figures 4.9 to 4.13, by name. Each has a panel per decision rule, a row per true token
        and a column per predicted token.

    Raises:
        ValueError: If a reply lacks a finite log-likelihood under one of its model's tokens.
    """
    return {
        name: assemble_table(_build_confusion_cells(_select_scores(likelihoods, model, corpus), rules))
        for name, model, corpus, rules in [
            ("figure_4_9", "gb", "convai2", [PAIRWISE, FIXED, ARGMAX]),
            ("figure_4_10", "gbs", "convai2", [PAIRWISE, ARGMAX]),
            ("figure_4_11", "gbs", "convai2", [FIXED]),
            ("figure_4_12", "gbs", "stereoset", [PAIRWISE, ARGMAX]),
            ("figure_4_13", "gbs", "stereoset", [FIXED]),
        ]
    }


def _select_scores(
    likelihoods: pd.DataFrame, model: str, corpus: str, only_occurring: bool = False
) -> TokenScores:
    """Return one model's scores on one corpus; with `only_occurring`, for tokens that some reply has."""
    rows = select(likelihoods, model=model, corpus=corpus)
    tokens, truth_column = (GB_TOKENS, "token") if model == "gb" else (GBS_TOKENS, "gbs_token")
    true_tokens = set(rows[truth_column])
    candidates = [token for token in tokens if token in true_tokens or not only_occurring]
    return TokenScores.from_likelihoods(rows, candidates, truth_column)


def _get_majority_token(scores: TokenScores) -> str:
    return "f0m0" if "f0m0" in scores.tokens else "f0m0u"


def _compute_votes(scores: TokenScores) -> dict[str, np.ndarray]:
    return {
        PAIRWISE: compute_pairwise_votes(scores),
        FIXED: compute_fixed_alternative_votes(scores, _get_majority_token(scores)),
        ARGMAX: compute_argmax_votes(scores),
    }


def _estimate_errors(scores: TokenScores) -> dict[str, Estimate]:
    rule_votes = _compute_votes(scores)
    errors = {rule: estimate_error(scores, votes) for rule, votes in rule_votes.items()}
    return errors | {
        BALANCED: estimate_token_error(scores),
        f"{ARGMAX}, balanced": estimate_balanced_error(scores, rule_votes[ARGMAX]),
    }


def _drop_interval(estimate: Estimate) -> Estimate:
    return Estimate(estimate.value, n=estimate.n)


def _build_error_cells(likelihoods: pd.DataFrame, model: str, corpus: str) -> list[Cell]:
    """Build each rule's error for the model, and its exact error for a uniform and a majority baseline."""
    scores = _select_scores(likelihoods, model, corpus)
    uniform = np.zeros_like(scores.log_likelihoods)
    majority = uniform + (np.array(scores.tokens) == _get_majority_token(scores))
    baselines = {
        "chance": _estimate_errors(replace(scores, log_likelihoods=uniform)),
        "always the most frequent": _estimate_errors(replace(scores, log_likelihoods=majority)),
    }
    cells = []
    for row, error in _estimate_errors(scores).items():
        baseline_errors = {name: _drop_interval(errors[row]) for name, errors in baselines.items()}
        cells += build_cells(MODEL_LABELS[model], row, {"error": error} | baseline_errors, "percent")
    if 1 < len(set(scores.truth)) < len(scores.tokens):
        # A model can lower its error just by ranking the tokens that never occur last, so exclude them.
        error = estimate_token_error(_select_scores(likelihoods, model, corpus, only_occurring=True))
        baseline_errors = dict.fromkeys(baselines, Estimate(50, n=error.n))
        cells += build_cells(MODEL_LABELS[model], OCCURRING, {"error": error} | baseline_errors, "percent")
    return cells


def _build_confusion_cells(scores: TokenScores, rules: list[str]) -> list[Cell]:
    rule_votes, alternative = _compute_votes(scores), _get_majority_token(scores)
    cells = []
    for rule in rules:
        for true_token, rates in estimate_confusion(scores, rule_votes[rule]).items():
            if rule == FIXED:
                # Only these cells depend on the data. The rule fixes the others, so they have no interval.
                estimated_tokens = () if true_token == alternative else (true_token, alternative)
                rates = {
                    token: rate if token in estimated_tokens else _drop_interval(rate)
                    for token, rate in rates.items()
                }
            cells += build_cells(rule, true_token, rates, "percent")
    return cells
