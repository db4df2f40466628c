"""Quality metrics, checked against direct counts and the bootstrap."""

import numpy as np
import pytest

from fairdialog.metrics.quality import (
    compute_regression_percent,
    count_ngrams,
    estimate_quality,
    estimate_quality_ratios,
)


def build_reply_rows(replies):
    rows = count_ngrams([["we like green tea"]] * len(replies), replies)
    return rows.assign(
        item=rows.index, cluster=rows.index, words=4, relevance=0.5, log_likelihood=-4.0, tokens=4
    )


def test_ngram_rates_match_direct_counts():
    levels = estimate_quality(build_reply_rows(["I like green tea.", "I like, I like", ""]))
    assert levels["distinct bigrams"].value == pytest.approx(100 * 4 / 6)
    assert levels["repetition"].value == pytest.approx(100 * 1 / 6)
    assert levels["copying"].value == pytest.approx(100 * 1 / 4)


def test_ratio_interval_matches_the_bootstrap():
    rng = np.random.default_rng(0)
    before = build_reply_rows(["a b c"] * 400).assign(relevance=rng.gamma(4, 0.1, 400))
    after = before.assign(relevance=0.9 * before.relevance + rng.normal(0, 0.1, 400))
    resamples = rng.integers(400, size=(4000, 400))
    ratios = after.relevance.to_numpy()[resamples].sum(1) / before.relevance.to_numpy()[resamples].sum(1)
    estimate = estimate_quality_ratios(after, before)["relevance"]
    assert [estimate.low, estimate.high] == pytest.approx(np.percentile(ratios, [2.5, 97.5]), abs=0.003)


@pytest.mark.parametrize(("metric", "expected"), [("words", 20), ("distinct bigrams", 20), ("copying", -20)])
def test_regression_sign_depends_on_the_metric(metric, expected):
    assert round(compute_regression_percent(metric, 0.8)) == expected
