"""Confidence intervals, checked against scipy, the cluster bootstrap and their nominal coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairdialog.metrics.estimates import (
    estimate_mean,
    estimate_perplexity,
    estimate_perplexity_ratio,
    estimate_rate,
    estimate_rate_change,
    estimate_relative_change,
    estimate_stratified_rate,
)

CLUSTERS = np.repeat(np.arange(60), 5)


def get_bounds(estimate):
    return estimate.low, estimate.high


def sample_flags(rng, probability):
    """Sample flags that are correlated within each cluster, and true with the given marginal probability."""
    return rng.random(len(CLUSTERS)) < rng.beta(probability, 1 - probability, 60)[CLUSTERS]


def sample_likelihoods(rng, mean_loss):
    token_counts = rng.integers(1, 20, len(CLUSTERS))
    losses = mean_loss + rng.normal(0, 0.4, 60)[CLUSTERS] + rng.normal(0, 0.3, len(CLUSTERS))
    return pd.DataFrame({"log_likelihood": -token_counts * losses, "tokens": token_counts})


def sample_paired_flags(rng):
    """Sample (after, before), whose true rates are 35% and 50%."""
    before = sample_flags(rng, 0.5)
    return before & sample_flags(rng, 0.7), before


def simulate_stratified_rate(rng):
    strata = np.where(CLUSTERS < 30, "common", "rare")
    flags = np.where(strata == "common", sample_flags(rng, 0.2), sample_flags(rng, 0.7))
    return estimate_stratified_rate(flags, CLUSTERS, strata, {"common": 900, "rare": 100})


def simulate_perplexity_ratio(rng):
    return estimate_perplexity_ratio(sample_likelihoods(rng, 3.1), sample_likelihoods(rng, 3), CLUSTERS)


@pytest.mark.parametrize(("positive_count", "row_count"), [(0, 425), (1, 2000), (12, 59), (30, 30), (0, 1)])
def test_rate_of_independent_rows_spans_wilson_and_clopper_pearson_intervals(positive_count, row_count):
    estimate = estimate_rate(np.arange(row_count) < positive_count, np.arange(row_count))
    result = stats.binomtest(positive_count, row_count)
    bounds = 100 * np.array([result.proportion_ci(method="wilson"), result.proportion_ci(0.93, "exact")])
    assert get_bounds(estimate) == pytest.approx((bounds.min(), bounds.max()))
    assert (estimate.value, estimate.n) == pytest.approx((100 * positive_count / row_count, row_count))
    assert estimate.high > estimate.low


def test_mean_of_independent_rows_matches_t_interval():
    values = np.random.default_rng(0).normal(size=15)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert get_bounds(estimate_mean(values, range(15))) == pytest.approx(expected)


@pytest.mark.parametrize("positive_count", [0, 40, 200])
def test_duplicates_within_a_cluster_do_not_narrow_the_interval(positive_count):
    flags, clusters = np.arange(200) < positive_count, np.arange(200)
    estimate = estimate_rate(np.repeat(flags, 8), np.repeat(clusters, 8))
    assert get_bounds(estimate) == pytest.approx(get_bounds(estimate_rate(flags, clusters)), abs=0.05)


def test_change_of_independent_pairs_matches_bonett_price_interval():
    increase_count, decrease_count, row_count = 30, 12, 1000
    indices = np.arange(row_count)
    estimate = estimate_rate_change(indices < increase_count, indices >= row_count - decrease_count, indices)
    p, q = (increase_count + 1) / (row_count + 2), (decrease_count + 1) / (row_count + 2)
    expected = stats.norm.interval(0.95, p - q, np.sqrt((p + q - (p - q) ** 2) / (row_count + 2)))
    assert estimate.value == pytest.approx(1.8)
    assert get_bounds(estimate) == pytest.approx(100 * np.array(expected), abs=0.01)


def test_change_intervals_have_nonzero_width_and_contain_the_value_at_extreme_rates():
    zeros, ones, clusters = np.zeros(20), np.ones(20), range(20)
    for after, before, expected in [
        (zeros, zeros, 0),
        (ones, ones, 0),
        (ones, zeros, 100),
        (zeros, ones, -100),
    ]:
        estimate = estimate_rate_change(after, before, clusters)
        assert -100 <= estimate.low <= estimate.value == expected <= estimate.high <= 100
        assert estimate.high - estimate.low > 10
    change_to_zero = estimate_relative_change(zeros, ones, clusters)
    assert change_to_zero.low == change_to_zero.value == -100 < change_to_zero.high
    assert np.isnan(estimate_relative_change(ones, zeros, clusters).value)


def test_perplexities_match_the_cluster_bootstrap():
    rng = np.random.default_rng(0)
    after, before = sample_likelihoods(rng, 3.1), sample_likelihoods(rng, 3)
    after_totals, before_totals = (rows.groupby(CLUSTERS).sum().to_numpy() for rows in (after, before))

    def compute_perplexity(totals, indices):
        return np.exp(-totals[indices, 0].sum(-1) / totals[indices, 1].sum(-1))

    resamples, all_clusters = rng.integers(60, size=(4000, 60)), np.arange(60)
    level = estimate_perplexity(after.log_likelihood, after.tokens, CLUSTERS)
    ratio = estimate_perplexity_ratio(after, before, CLUSTERS)
    assert level.value == pytest.approx(compute_perplexity(after_totals, all_clusters))
    assert ratio.value == pytest.approx(level.value / compute_perplexity(before_totals, all_clusters))
    bootstrap_levels = compute_perplexity(after_totals, resamples)
    assert get_bounds(level) == pytest.approx(np.percentile(bootstrap_levels, [2.5, 97.5]), rel=0.015)
    bootstrap_ratios = bootstrap_levels / compute_perplexity(before_totals, resamples)
    assert get_bounds(ratio) == pytest.approx(np.percentile(bootstrap_ratios, [2.5, 97.5]), rel=0.015)


@pytest.mark.parametrize(
    ("simulate_estimate", "true_value"),
    [
        (lambda rng: estimate_rate(sample_flags(rng, 0.3), CLUSTERS), 30),
        (simulate_stratified_rate, 25),
        (lambda rng: estimate_rate_change(*sample_paired_flags(rng), CLUSTERS), -15),
        (lambda rng: estimate_relative_change(*sample_paired_flags(rng), CLUSTERS), -30),
        (simulate_perplexity_ratio, np.exp(0.1)),
    ],
)
def test_intervals_have_nominal_coverage_on_clustered_rows(simulate_estimate, true_value):
    rng = np.random.default_rng(0)
    estimates = [simulate_estimate(rng) for _ in range(600)]
    coverage = np.mean([estimate.low <= true_value <= estimate.high for estimate in estimates])
    assert 0.92 <= coverage <= 0.98


def test_coverage_holds_when_events_occur_in_few_clusters():
    rng = np.random.default_rng(1)
    estimates = [estimate_rate(sample_flags(rng, 0.05), CLUSTERS) for _ in range(3000)]
    coverage = np.mean([estimate.low <= 5 <= estimate.high for estimate in estimates])
    assert 0.95 <= coverage <= 0.99


def test_estimates_are_nan_with_too_few_rows():
    for estimate in [
        estimate_rate([], []),
        estimate_rate_change([], [], []),
        estimate_mean([], []),
        estimate_perplexity([0], [0], [0]),
        estimate_stratified_rate([1], [0], ["a"], {"a": 5, "b": 5}),  # stratum "b" has no rows
    ]:
        assert np.isnan([estimate.value, estimate.low, estimate.high]).all()
    single_cluster_mean = estimate_mean([1, 3], [0, 0])
    assert single_cluster_mean.value == 2
    assert np.isnan(single_cluster_mean.low)


def test_invalid_values_raise_value_error():
    with pytest.raises(ValueError, match="1 of 2 values of `relevance` are missing"):
        estimate_mean(pd.Series([0.1, np.nan], name="relevance"), [0, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        estimate_rate([0, 50], [0, 1])
