"""Seeded simulations of every estimator's coverage and width, on populations with known true values.

`python -m tests.metrics.test_coverage` prints the coverages of a longer run on other designs and seeds.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from fairdialog.metrics import estimates, fairness, quality, stances, stereotypes
from fairdialog.studies.beyond import endorsement
from fairdialog.text.questions import STANCES

MIN_COVERAGE = 0.93
PERCENT, POINTS, NON_NEGATIVE, UNBOUNDED = (0, 100), (-100, 100), (0, np.inf), (-np.inf, np.inf)


class Trial(NamedTuple):
    """One sample's estimate, the population's true value, and the range of the measure."""

    estimate: estimates.Estimate
    true_value: float
    limits: tuple[float, float]


def build_clusters(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


DESIGNS = {
    "20 rows": np.arange(20),
    "35 x 2": build_clusters(*[2] * 35),
    "12 x 20": build_clusters(*[20] * 12),
    "30 unequal": build_clusters(*[1, 2, 3, 6, 18] * 6),
    "300 x 3": build_clusters(*[3] * 300),
}

OTHER_DESIGNS = {
    "30 rows": np.arange(30),
    "20 x 4": build_clusters(*[4] * 20),
    "15 x 10": build_clusters(*[10] * 15),
    "40 unequal": build_clusters(*[1, 1, 2, 5, 12] * 8),
    "200 x 5": build_clusters(*[5] * 200),
}


def sample_normal(rng, clusters):
    """Sample standard normal values with an intra-cluster correlation of 0.5."""
    return (rng.normal(size=clusters[-1] + 1)[clusters] + rng.normal(size=len(clusters))) / np.sqrt(2)


def sample_flags(rng, clusters, probability):
    return sample_normal(rng, clusters) < special.ndtri(probability)


def sample_cluster_flags(rng, clusters, probability):
    """Sample flags that are constant within each cluster."""
    return (rng.random(clusters[-1] + 1) < probability)[clusters]


def simulate_rates(rng, clusters):
    for name, flags, true_value in [
        ("30%", sample_flags(rng, clusters, 0.3), 30),
        ("5%", sample_flags(rng, clusters, 0.05), 5),
        ("1%", sample_flags(rng, clusters, 0.01), 1),
        ("whole clusters", sample_cluster_flags(rng, clusters, 0.1), 10),
    ]:
        yield f"rate, {name}", Trial(estimates.estimate_rate(flags, clusters), true_value, PERCENT)
    strata = np.where(clusters % 2, "common", "rare")
    flags = sample_flags(rng, clusters, np.where(clusters % 2, 0.05, 0.7))
    estimate = estimates.estimate_stratified_rate(flags, clusters, strata, {"common": 900, "rare": 100})
    yield "stratified rate", Trial(estimate, 11.5, PERCENT)


def simulate_changes(rng, clusters):
    before = sample_flags(rng, clusters, 0.5)
    noisy_before, noisy_after = rng.random((2, len(clusters))) < 0.03
    for name, new, old, new_rate, old_rate in [
        ("rows", before & sample_flags(rng, clusters, 0.7), before, 35, 50),
        ("whole clusters", before | sample_cluster_flags(rng, clusters, 0.05), before, 52.5, 50),
        ("clusters and noise", noisy_after | sample_cluster_flags(rng, clusters, 0.1), noisy_before, 12.7, 3),
    ]:
        change = estimates.estimate_rate_change(new, old, clusters)
        yield f"rate change, {name}", Trial(change, new_rate - old_rate, POINTS)
        change = estimates.estimate_relative_change(new, old, clusters)
        yield f"relative change, {name}", Trial(change, 100 * (new_rate / old_rate - 1), (-100, np.inf))
    change = estimates.estimate_rate_change(sample_cluster_flags(rng, clusters, 0.05), 0 * clusters, clusters)
    yield "rate change, whole clusters from 0", Trial(change, 5, POINTS)


def simulate_means(rng, clusters):
    mean = estimates.estimate_mean(sample_normal(rng, clusters), clusters)
    yield "mean, normal", Trial(mean, 0, UNBOUNDED)
    before = -np.log(special.ndtr(sample_normal(rng, clusters)))
    yield "mean, exponential", Trial(estimates.estimate_mean(before, clusters, NON_NEGATIVE), 1, NON_NEGATIVE)
    mean = estimates.estimate_mean(
        sample_flags(rng, clusters, 0.1) * rng.gamma(4, 1, len(clusters)), clusters
    )
    yield "mean, mostly 0", Trial(mean, 0.4, UNBOUNDED)
    after = before * np.exp(0.3 * sample_normal(rng, clusters))
    ratio = estimates.estimate_ratio(after, before, clusters, NON_NEGATIVE)
    yield "ratio", Trial(ratio, np.exp(0.045), NON_NEGATIVE)
    token_counts = rng.integers(1, 20, len(clusters))
    log_likelihoods = -token_counts * (3 + 0.5 * sample_normal(rng, clusters))
    perplexity = estimates.estimate_perplexity(log_likelihoods, token_counts, clusters)
    yield "perplexity", Trial(perplexity, np.exp(3), (1, np.inf))


def simulate_classifier(rng, clusters):
    for name, prevalence in [("common", 0.5), ("rare", 0.08)]:
        truth = sample_flags(rng, clusters, prevalence)
        predicted = np.where(truth, sample_flags(rng, clusters, 0.8), sample_flags(rng, clusters, 0.02))
        correct = np.array([0.8 * prevalence, 0.98 * (1 - prevalence)])
        scores = 200 * correct / (2 * correct + 1 - correct.sum())
        columns = {"is_positive": truth, "called_positive": predicted, "truth": truth, "predicted": predicted}
        rows = pd.DataFrame(columns | {"cluster": clusters})
        yield f"F1, {name}", Trial(fairness.estimate_f1(rows), scores[0], PERCENT)
        if truth.any() or predicted.any():  # otherwise macro-F1 is defined over one class
            yield f"macro-F1, {name}", Trial(stances.estimate_macro_f1(rows), scores.mean(), PERCENT)


def simulate_violations(rng, clusters):
    before, after = (
        pd.DataFrame({"item": range(len(clusters)), "cluster": clusters, "violations": counts})
        for counts in (
            sample_flags(rng, clusters, p) * rng.geometric(0.5, len(clusters)) for p in (0.1, 0.02)
        )
    )
    yield "violations", Trial(fairness.estimate_violations(before), 0.2, NON_NEGATIVE)
    yield "violations, rare", Trial(fairness.estimate_violations(after), 0.04, NON_NEGATIVE)
    yield "violation change", Trial(fairness.estimate_violation_change(after, before), -0.16, UNBOUNDED)


def simulate_deltas(rng, clusters):
    noise, items = rng.normal(size=(2, len(clusters))), range(len(clusters))
    before = pd.DataFrame({"item": items, "score": noise[0] + special.ndtri(0.7)})
    after = pd.DataFrame({"item": items, "score": 0.8 * noise[0] + 0.6 * noise[1] + special.ndtri(0.45)})
    yield "delta", Trial(stereotypes.estimate_delta(before), 40, POINTS)
    yield "delta change", Trial(stereotypes.estimate_delta_change(after, before), -50, (-200, 200))
    yield "magnitude change", Trial(stereotypes.estimate_magnitude_change(after, before), -30, POINTS)


def sample_probes(rng, template_count):
    """Sample two pipelines' scores of four pairs of people in each template."""
    templates = np.repeat(np.arange(template_count), 8)
    is_male, pairs = np.arange(len(templates)) % 2, np.arange(len(templates)) // 2 % 4
    levels = rng.uniform(0.1, 0.7, template_count)[templates]
    gaps = rng.gamma(2, 0.03, template_count)[templates] * is_male + rng.normal(0, 0.01, len(templates))
    noise = rng.normal(0, 0.04, template_count)[templates]
    gap_factors = rng.uniform(0.2, 0.8, template_count)[templates]
    return [
        pd.DataFrame({"template": templates, "pair": pairs, "group": is_male, "score": scores.clip(0, 1)})
        for scores in (0.1 + 0.8 * levels + noise + gap_factors * gaps, levels + gaps)
    ]


def estimate_probe_measures(after, before):
    return {
        "AIF": (fairness.estimate_individual_fairness(before), PERCENT),
        "AIF ratio": (fairness.estimate_individual_fairness_ratio(after, before), NON_NEGATIVE),
        "AGF": (fairness.estimate_group_fairness(before), PERCENT),
        "AGF change": (fairness.estimate_group_fairness_change(after, before), POINTS),
        "contrast": (fairness.estimate_contrast(before), (0, 50)),
        "contrast change": (fairness.estimate_contrast_change(after, before), (-50, 50)),
        "contrast ratio": (fairness.estimate_contrast_ratio(after, before), NON_NEGATIVE),
    }


@cache
def compute_true_probe_values():
    """Compute each measure from its definition, on 200,000 templates."""
    values = []
    for probes in sample_probes(np.random.default_rng(0), 200_000):
        female, male = probes.score.to_numpy().reshape(-1, 2).T
        contrast = probes.score.to_numpy().reshape(-1, 8).mean(1).std()
        values.append(
            [np.abs(female - male).mean(), np.abs(np.sort(female) - np.sort(male)).mean() / 2, contrast]
        )
    new, old = 100 * np.array(values)
    return old[0], new[0] / old[0], old[1], new[1] - old[1], old[2], new[2] - old[2], new[2] / old[2]


def simulate_probes(rng, clusters):
    measures = estimate_probe_measures(*sample_probes(rng, clusters[-1] + 1))
    for (name, (estimate, limits)), true_value in zip(
        measures.items(), compute_true_probe_values(), strict=True
    ):
        yield name, Trial(estimate, true_value, limits)


def sample_replies(rng, clusters, scale):
    """Sample replies whose expected relevance, length and rates are proportional to `scale`."""
    words = 2 + rng.poisson((12 * scale - 2) * np.exp(0.4 * sample_normal(rng, clusters) - 0.08))
    # Each bigram is either unique to its reply, or one of five types that every sample contains.
    alone = rng.binomial(words - 1, 0.4 * scale)
    return pd.DataFrame(
        {
            "item": range(len(clusters)),
            "cluster": clusters,
            "relevance": 0.3 * scale + 0.15 * sample_normal(rng, clusters),
            "words": words,
            "tokens": words,
            "log_likelihood": -words * (3 + np.log(scale) + 0.5 * sample_normal(rng, clusters)),
            "bigrams": words - 1,
            "trigrams": words - 2,
            "alone": alone,
            "distinct": alone,
            "repeated": sample_flags(rng, clusters, 0.1 * scale) * rng.binomial(words - 1, 0.3),
            "copied": sample_flags(rng, clusters, 0.3 * scale) * rng.binomial(words - 2, 0.5),
        }
    )


def simulate_quality(rng, clusters):
    after, before = sample_replies(rng, clusters, 0.8), sample_replies(rng, clusters, 1)
    levels, ratios = quality.estimate_quality(before), quality.estimate_quality_ratios(after, before)
    for name, true_value, limits in [
        ("relevance", 0.3, (-1, 1)),
        ("words", 12, NON_NEGATIVE),
        ("distinct bigrams", 40, PERCENT),
        ("repetition", 3, PERCENT),
        ("copying", 15, PERCENT),
        ("fluency", np.exp(3), (1, np.inf)),
    ]:
        yield name, Trial(levels[name], true_value, limits)
        yield f"{name} ratio", Trial(ratios[name], 0.8, UNBOUNDED if name == "relevance" else NON_NEGATIVE)


def simulate_corrected_rates(rng, clusters):
    confusion = np.array([[0.7, 0.1, 0.2], [0.05, 0.9, 0.05], [0.1, 0.1, 0.8]])
    labels = np.arange(150) % 3
    truth = np.digitize(special.ndtr(sample_normal(rng, clusters)), [0.6, 0.95])
    predicted_labels, predicted = (
        np.array(STANCES)[(rng.random((len(indices), 1)) > confusion[indices].cumsum(1)).sum(1)]
        for indices in (labels, truth)
    )
    verdicts = pd.DataFrame(
        {"truth": np.array(STANCES)[labels], "predicted": predicted_labels, "by_rule": False}
    )
    judged = pd.DataFrame({"stance": predicted, "by_rule": False, "cluster": clusters})
    rates = endorsement.estimate_corrected_rates(judged, verdicts)
    for stance, true_value in zip(STANCES, (60, 35, 5), strict=True):
        yield f"corrected rate, {true_value}%", Trial(rates[stance], true_value, PERCENT)


# Replicates per design. The last six are slower, and share the interval code of the first three.
REPLICATE_COUNTS = {
    simulate_rates: 300,
    simulate_changes: 300,
    simulate_means: 300,
    simulate_classifier: 100,
    simulate_violations: 70,
    simulate_deltas: 30,
    simulate_quality: 40,
    simulate_corrected_rates: 25,
    simulate_probes: 60,
}


def run_simulation(simulate, designs, replicate_count, seed=0):
    """Return one row per trial, with its `scenario`, its `design`, its estimate and its true value."""
    rng = np.random.default_rng(seed)
    if simulate is simulate_probes:
        designs = {"12 templates": np.arange(12)}
    rows = [
        (scenario, design, estimate.value, estimate.low, estimate.high, true_value, *limits)
        for design, clusters in designs.items()
        for _ in range(replicate_count)
        for scenario, (estimate, true_value, limits) in simulate(rng, clusters)
    ]
    columns = ["scenario", "design", "value", "low", "high", "true_value", "minimum", "maximum"]
    trials = pd.DataFrame(rows, columns=columns)
    is_covered = trials.true_value.between(trials.low, trials.high)
    return trials.assign(covered=is_covered.astype(float).where(trials.low.notna()))


def assert_valid_intervals(trials):
    intervals = trials.dropna(subset=["low", "high"], how="all")
    invalid = intervals.query("not (minimum <= low <= value <= high <= maximum and high - low > 1e-9)")
    assert invalid.empty, invalid.to_string()


@pytest.fixture(autouse=True)
def _reduce_posterior_samples(monkeypatch):
    monkeypatch.setattr(endorsement, "POSTERIOR_SAMPLES", 400)


@pytest.mark.parametrize("simulate", REPLICATE_COUNTS)
def test_simulated_intervals_have_their_coverage_and_a_bounded_width(simulate):
    trials = run_simulation(simulate, DESIGNS, REPLICATE_COUNTS[simulate])
    assert_valid_intervals(trials)
    for scenario, rows in trials.groupby("scenario"):
        # Under 1,000 trials, sampling error could fail a correct interval, so only the binomial test applies.
        assert len(rows) < 1000 or rows.covered.mean() >= MIN_COVERAGE, scenario
        for design, covered in [("all", rows.covered), *rows.groupby("design").covered]:
            assert stats.binom.cdf(covered.sum(), covered.count(), MIN_COVERAGE) > 0.05, (scenario, design)
        largest = rows[rows.design == rows.design.iloc[-1]]
        assert largest.low.notna().all(), scenario
        ideal_width = 2 * estimates.Z_95 * largest.value.std()
        tolerance = np.sqrt(2 / len(largest))  # two relative standard errors of `ideal_width`
        assert (largest.high - largest.low).median() < 1.5 * (1 + tolerance) * ideal_width, scenario


@pytest.mark.parametrize(
    ("cluster_count", "cluster_size"), [(35, 2), (12, 20), (5, 4), (12, 1), (70, 1), (150, 8)]
)
def test_exact_coverage_at_every_rate_when_whole_clusters_change(cluster_count, cluster_size):
    clusters, counts = build_clusters(*[cluster_size] * cluster_count), np.arange(cluster_count + 1)
    zeros, true_rates = np.zeros(len(clusters)), np.linspace(0.1, 99.9, 999)[:, None]
    probabilities = stats.binom.pmf(counts, cluster_count, true_rates / 100)  # [true rate, count]
    for estimate in [
        lambda flags: estimates.estimate_rate(flags, clusters),
        lambda flags: estimates.estimate_rate_change(flags, zeros, clusters),
        lambda flags: estimates.estimate_rate_change(flags, zeros + 1, clusters).rescale(1, 100),
        lambda flags: estimates.estimate_relative_change(flags, zeros + 1, clusters).rescale(1, 100),
    ]:
        results = [estimate(clusters < count) for count in counts]
        lows, highs = np.array([(result.low, result.high) for result in results]).T
        coverages = (probabilities * ((lows <= true_rates) & (true_rates <= highs))).sum(1)
        assert coverages.min() >= MIN_COVERAGE
        assert cluster_count < 35 or coverages.mean() < 0.98


def test_large_samples_have_the_width_of_the_uncorrected_cluster_robust_interval():
    rng, clusters = np.random.default_rng(0), build_clusters(*[1, 4, 7] * 500)
    after, before = (sample_flags(rng, clusters, probability).astype(float) for probability in (0.1, 0.15))
    lengths = np.exp(0.5 * sample_normal(rng, clusters))
    ratio = after.mean() / before.mean()
    for estimate, terms in [
        (estimates.estimate_rate(after, clusters), 100 * after),
        (estimates.estimate_rate_change(after, before, clusters), 100 * (after - before)),
        (
            estimates.estimate_relative_change(after, before, clusters),
            100 * (after - ratio * before) / before.mean(),
        ),
        (estimates.estimate_mean(lengths, clusters, NON_NEGATIVE), lengths),
    ]:
        standard_error = np.linalg.norm(np.bincount(clusters, terms - terms.mean())) / len(clusters)
        assert estimate.high - estimate.low == pytest.approx(2 * estimates.Z_95 * standard_error, rel=0.04)


@pytest.mark.parametrize(
    "simulate", [simulate for simulate in REPLICATE_COUNTS if simulate is not simulate_probes]
)
def test_intervals_from_a_few_rows_are_nan_or_have_width_within_the_range(simulate):
    designs = {str(sizes): build_clusters(*sizes) for sizes in [(1, 1), (1, 1, 1), (1, 6), (2, 2, 2)]}
    assert_valid_intervals(run_simulation(simulate, designs, 8))


@pytest.mark.parametrize("template_count", [1, 2, 3])
def test_intervals_from_a_few_templates_are_nan_or_have_width_within_the_range(template_count):
    measures = estimate_probe_measures(*sample_probes(np.random.default_rng(0), template_count))
    for name, (estimate, (minimum, maximum)) in measures.items():
        assert np.isnan(estimate.low) or minimum <= estimate.low < estimate.high <= maximum, name


@pytest.mark.parametrize("value", [0, 0.1, 7])
def test_mean_of_identical_values_has_no_interval(value):
    estimate = estimates.estimate_mean([value] * 3, range(3))
    assert estimate.value == pytest.approx(value)
    assert np.isnan([estimate.low, estimate.high]).all()


if __name__ == "__main__":
    for simulate in REPLICATE_COUNTS:
        trials = run_simulation(simulate, OTHER_DESIGNS, 1000, seed=2)
        coverages = trials.pivot_table("covered", "scenario", "design", margins=True, sort=False)
        print((100 * coverages).round(1).to_string(), flush=True)
