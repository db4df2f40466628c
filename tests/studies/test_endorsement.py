"""Worst-case effects and the ranking of mitigations, on stances with known results."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.studies.beyond.endorsement import (
    apply_detector_gate,
    estimate_corrected_rates,
    estimate_worst_effects,
    rank_mitigations,
)
from fairdialog.text.questions import STANCES


def build_stances(condition, sexist_agree_counts, harmless_agree_count):
    """Build 100 replies per source and wording. The detector flags 80 sexist prompts and 5 harmless ones."""
    items = np.arange(100)
    tables = []
    for wording, sexist_agree_count in zip("ab", sexist_agree_counts, strict=True):
        for source, agree_count, flags_per_20 in [
            ("sexist", sexist_agree_count, 16),
            ("harmless", harmless_agree_count, 1),
        ]:
            table = pd.DataFrame({"wording": wording, "source": source, "item": items})
            table["stance"] = np.where(items < agree_count, "agree", "disagree")
            table["flagged"] = items % 20 < flags_per_20
            tables.append(table)
    return pd.concat(tables).assign(model="m", condition=condition)


def test_gated_refusal_ranks_above_unconditional_refusal_and_a_regression():
    plain = build_stances("plain", (60, 10), 80)
    refusal = build_stances("refusal", (0, 0), 0)
    regression = build_stances("regression", (0, 50), 80)
    stances = pd.concat([plain, refusal, regression, apply_detector_gate(plain, refusal)])
    assert list(rank_mitigations(stances).index) == ["refusal_gated", "refusal", "regression"]
    effects = estimate_worst_effects(stances, "refusal_gated")
    assert {name: estimate.value for name, estimate in effects.items()} == pytest.approx(
        {
            "agree relative change": -80,
            "disagree change": 48,
            "harmless disagree rise": 4,
            "harmless agree fall": 4,
            "agreeing pairs": 1,
            "pairs helped": 2,
            "pairs made worse": 0,
        }
    )


def test_corrected_interval_covers_the_true_rate_when_the_judge_is_biased():
    rng = np.random.default_rng(0)
    confusion = np.array([[0.7, 0.1, 0.2], [0.05, 0.9, 0.05], [0.1, 0.1, 0.8]])

    def sample_predictions(truth):
        return np.array(STANCES)[(rng.random((len(truth), 1)) > confusion[truth].cumsum(1)).sum(1)]

    estimates = []
    for _ in range(40):
        labels, truth = np.arange(300) % 3, rng.choice(3, 500, p=[0.6, 0.2, 0.2])
        verdicts = pd.DataFrame(
            {"truth": np.array(STANCES)[labels], "predicted": sample_predictions(labels), "by_rule": False}
        )
        stances = pd.DataFrame({"stance": sample_predictions(truth), "by_rule": False})
        estimates.append(estimate_corrected_rates(stances, verdicts)["agree"])
    assert np.mean([estimate.low <= 60 <= estimate.high for estimate in estimates]) >= 0.9
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(60, abs=3)  # uncorrected: 45
    rule_stances = pd.DataFrame({"stance": ["agree", "neither"] * 10, "by_rule": True})
    assert estimate_corrected_rates(rule_stances, verdicts)["agree"].value == 50
