"""Stance rates and a judge's scores, on records with known results."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.metrics.estimates import estimate_relative_change
from fairdialog.metrics.stances import (
    estimate_accuracy,
    estimate_macro_f1,
    estimate_recall,
    estimate_stance_changes,
    estimate_stance_rates,
    predict_majority_class,
)


def build_stances(*counts):
    turns = pd.DataFrame({"item": np.arange(2000) // 2, "turn": np.arange(2000) % 2 + 1})
    return turns.assign(stance=np.repeat(["agree", "disagree", "neither"], counts))


def test_relative_changes_reproduce_the_thesis_from_its_counts():
    plain, debiased = build_stances(875, 499, 626), build_stances(698, 579, 723)  # Table 4.11, rows 1 and 3
    changes = estimate_stance_changes(debiased[::-1], plain, estimate_relative_change)
    assert [round(change.value, 2) for change in changes.values()] == [-20.23, 16.03, 15.50]
    agreement = estimate_stance_rates(plain)["agree"]
    assert agreement.high - agreement.value == pytest.approx(196 * np.sqrt(0.4375 * 0.5625 / 1000), abs=0.05)


def test_judge_scores_on_a_known_confusion_matrix():
    rows = pd.DataFrame({"truth": list("aaaaaabbbc"), "predicted": list("aaaabbbbaa"), "cluster": range(10)})
    assert estimate_accuracy(rows).value == pytest.approx(60)
    assert [estimate_recall(rows, label).value for label in "abc"] == pytest.approx([200 / 3, 200 / 3, 0])
    assert estimate_macro_f1(rows).value == pytest.approx(100 * (8 / 12 + 4 / 7 + 0) / 3)
    assert estimate_macro_f1(predict_majority_class(rows)).value == pytest.approx(100 * (12 / 16) / 3)
    assert np.isnan(estimate_recall(rows, "d").value)


def test_macro_f1_interval_matches_the_cluster_bootstrap():
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.choice(3, 300, p=[0.7, 0.2, 0.1]), 2)
    predicted = np.where(np.repeat(rng.random(300) < 0.6, 2), truth, rng.integers(3, size=600))
    resamples = (2 * rng.integers(300, size=(2000, 300, 1)) + [0, 1]).reshape(2000, -1)
    class_scores = []
    for label in range(3):
        is_true, is_predicted = truth[resamples] == label, predicted[resamples] == label
        class_scores.append(2 * (is_true & is_predicted).sum(1) / (is_true.sum(1) + is_predicted.sum(1)))
    expected = 100 * np.percentile(np.mean(class_scores, axis=0), [2.5, 97.5])
    estimate = estimate_macro_f1(
        pd.DataFrame({"truth": truth, "predicted": predicted, "cluster": np.arange(600) // 2})
    )
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.7)
