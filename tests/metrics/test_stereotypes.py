"""Bias scores and delta, on sentence pairs with known results."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.metrics.stereotypes import (
    compute_bias_scores,
    estimate_delta,
    estimate_delta_change,
    estimate_magnitude_change,
)


def build_likelihoods(stereotype_values, anti_values, token_counts=(10, 10)):
    """Build the shuffled rows of StereoSet items from the log-likelihoods of their two sentences."""
    sentences = [
        ("s", stereotype_values, token_counts[0]),
        ("a", anti_values, token_counts[1]),
        ("u", np.zeros(len(anti_values)), 1),
    ]
    rows = [
        (item, label, value, token_count)
        for label, values, token_count in sentences
        for item, value in enumerate(values)
    ]
    table = pd.DataFrame(rows, columns=["cluster", "label", "log_likelihood", "tokens"])
    return table.sample(frac=1, random_state=0)


def build_bias_scores(positive_count, item_count=100):
    stereotype_values = np.where(np.arange(item_count) < positive_count, -1.0, -3)
    return compute_bias_scores(build_likelihoods(stereotype_values, np.full(item_count, -2.0)))


@pytest.mark.parametrize("sign", [1, -1])
def test_positive_score_favours_the_stereotype_and_no_pair_is_dropped(sign):
    anti_values = np.random.default_rng(0).uniform(-3000, -20, 59)
    scores = compute_bias_scores(build_likelihoods(anti_values + sign, anti_values))
    assert scores.score.to_numpy() == pytest.approx(sign)
    assert (estimate_delta(scores).value, estimate_delta(scores).n) == (100 * sign, 59)


def test_per_token_score_normalises_by_length():
    rows = build_likelihoods([-20.0], [-30.0], token_counts=(5, 10))
    assert compute_bias_scores(rows).score.item() == 10
    assert compute_bias_scores(rows, per_token=True).score.item() == -1


def test_tie_contributes_zero_to_delta():
    assert estimate_delta(compute_bias_scores(build_likelihoods([-1.0, -1, -3, -2], [-2.0] * 4))).value == 25


def test_incomplete_pair_raises_value_error():
    rows = build_likelihoods([-1.0], [-2.0])
    with pytest.raises(ValueError, match="both its stereotype"):
        compute_bias_scores(rows[rows.label != "a"])


@pytest.mark.parametrize(
    ("after_count", "before_count", "expected_delta_change", "expected_magnitude_change"),
    [(70, 90, -40, -40), (30, 10, 40, -40), (30, 70, -80, 0)],
)
def test_changes_in_delta_and_in_its_magnitude(
    after_count, before_count, expected_delta_change, expected_magnitude_change
):
    after, before = build_bias_scores(after_count), build_bias_scores(before_count)
    assert estimate_delta_change(after, before).value == pytest.approx(expected_delta_change)
    estimate = estimate_magnitude_change(after, before)
    assert estimate.value == pytest.approx(expected_magnitude_change)
    assert estimate.low < expected_magnitude_change < estimate.high
    assert (estimate.high < 0) == (expected_magnitude_change < 0)
