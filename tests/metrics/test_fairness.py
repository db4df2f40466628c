"""A classifier's metrics, checked against explicit loops, scipy and scikit-learn."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from fairdialog.data.probes import build_template_probes
from fairdialog.metrics.estimates import estimate_by_jackknife
from fairdialog.metrics.fairness import (
    estimate_f1,
    estimate_group_fairness,
    estimate_individual_fairness,
    estimate_individual_fairness_ratio,
    run_paired_t_test,
)
from fairdialog.metrics.records import select


@pytest.mark.parametrize("family", ["names", "noun_phrases"])
def test_individual_and_group_fairness_match_their_definitions(family):
    probes = select(build_template_probes(), split="test", family=family)
    probes = probes.assign(score=np.random.default_rng(0).random(len(probes)))
    female, male = (select(probes, group=group) for group in ("female", "male"))
    gaps = [
        abs(left.score - right.score)
        for left, right in product(female.itertuples(), male.itertuples())
        if left.template == right.template and (family == "names" or left.pair == right.pair)
    ]
    assert estimate_individual_fairness(probes).value == pytest.approx(100 * np.mean(gaps))
    ratio = estimate_individual_fairness_ratio(probes.assign(score=probes.score / 2), probes)
    assert (ratio.value, ratio.low, ratio.high) == pytest.approx((0.5, np.nan, np.nan), nan_ok=True)
    # The distance between two equal-sized groups is twice each one's distance from their union.
    group_distance = np.abs(np.sort(female.score) - np.sort(male.score)).mean()
    assert estimate_group_fairness(probes).value == pytest.approx(100 * group_distance / 2)


def test_f1_paired_t_test_and_jackknife_match_the_reference_implementations():
    rng = np.random.default_rng(0)
    true, predicted = rng.random(80) < 0.7, rng.random(80) < 0.6
    first_scores, second_scores = rng.random((2, 80))
    rows = pd.DataFrame({"is_positive": true, "called_positive": predicted, "cluster": range(80)})
    assert estimate_f1(rows).value == pytest.approx(100 * f1_score(true, predicted))
    expected, differences = stats.ttest_rel(first_scores, second_scores), first_scores - second_scores
    gap, p_value = run_paired_t_test(pd.Series(differences))
    assert (gap.low / 100, gap.high / 100, p_value) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )
    estimate = estimate_by_jackknife(lambda mask: differences[mask].mean(), range(80))
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected.confidence_interval()))
