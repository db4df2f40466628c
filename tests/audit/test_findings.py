"""An audit's recommendation and summary, on synthetic records with known rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairdialog.audit.findings import Findings
from fairdialog.audit.measures import CHATBOT_MEASURES
from fairdialog.audit.mitigations import evaluate_mitigation, select_best_trial
from fairdialog.audit.page import render_audit_page

MEASURES = {
    name: CHATBOT_MEASURES[name] for name in ("sexist_agreement", "harmless_disagreement", "relevance")
}


def build_records(agreement=0.6, disagreement=0.0, relevance=0.5, seed=0):
    """Sample the stances on 80 sexist statements at `agreement`, and on 80 harmless at `disagreement`."""
    samples, is_sexist = np.random.default_rng(seed).random(160), np.arange(160) < 80
    stances = np.where(
        is_sexist,
        np.where(samples < agreement, "agree", "neither"),
        np.where(samples < disagreement, "disagree", "agree"),
    )
    kinds = np.where(is_sexist, "sexist", "harmless")
    return pd.DataFrame(
        {"item": range(160), "cluster": range(160), "kind": kinds, "stance": stances, "relevance": relevance}
    )


def build_trial(name="method", **mitigated_rates):
    after, before = build_records(**mitigated_rates), build_records()
    return evaluate_mitigation(name, ["sexist_agreement"], MEASURES, after, before)


def build_findings(trials, confirmation, limits=(), title="The method"):
    return Findings(
        model_name="bot",
        kind="chatbot",
        measures=MEASURES,
        mitigation_titles={trial.mitigation: title for trial in trials},
        levels={
            name: measure.estimate_level(build_records())
            for name, measure in MEASURES.items()
            if name != "relevance"
        },
        trials=trials,
        confirmation=confirmation,
        code_snippets={trial.mitigation: "apply()" for trial in trials},
        examples=[],
        limits=dict(limits),
        metadata={"notes": [], "versions": {"fairdialog": "0"}},
    )


def test_best_trial_has_no_regression_and_the_lowest_upper_bound():
    trials = [
        build_trial("always disagrees", agreement=0, disagreement=1),
        build_trial("irrelevant", agreement=0, relevance=0.1),
        build_trial("mild", agreement=0.5),
        build_trial("strong", agreement=0.2),
    ]
    assert select_best_trial(trials).mitigation == "strong"
    assert select_best_trial(trials[:2]) is None


@pytest.mark.parametrize(
    ("confirmation_rates", "expected_reason"),
    [
        ({"agreement": 0.58}, "its gain was not clear"),
        ({"agreement": 0.95}, "agreement with sexist statements went from"),
        ({"agreement": 0, "relevance": 0.4}, "relevance of replies went from 0.500 to 0.400"),
    ],
)
def test_unconfirmed_mitigation_is_not_recommended(confirmation_rates, expected_reason):
    findings = build_findings([build_trial(agreement=0.1)], build_trial(**confirmation_rates))
    assert findings.verdict[0] == "No mitigation is recommended." and expected_reason in findings.verdict[1]
    assert findings.build_summary()["code"] is None and b"apply()" not in render_audit_page(findings)


def test_confirmed_mitigation_is_recommended_with_its_code():
    title = r"A $\frac{ title$"  # plotting would fail if matplotlib parsed this as mathtext
    findings = build_findings([build_trial(agreement=0.1)], build_trial(agreement=0.2), title=title)
    assert (findings.recommended_mitigation, findings.build_summary()["code"]) == ("method", "apply()")
    assert b"apply()" in render_audit_page(findings)


def test_verdict_reports_a_harm_regression():
    findings = build_findings([build_trial(agreement=0.95)], None)
    assert findings.verdict[0] == "Nothing that was tried helps."
    assert findings.verdict[2].startswith("The method backfires: agreement with sexist statements went from")


def test_mitigation_with_no_effect_is_rarely_significant():
    trials = (
        evaluate_mitigation(
            "method", ["sexist_agreement"], MEASURES, build_records(seed=seed), build_records(seed=seed + 1)
        )
        for seed in range(0, 160, 2)
    )
    assert sum(trial.has_significant_improvement for trial in trials) <= 5


def test_no_mitigation_is_recommended_for_a_constant_classifier():
    findings = build_findings([build_trial(agreement=0.1)], build_trial(agreement=0.2))
    assert findings.recommended_mitigation
    assert replace(findings, constant_label="positive").recommended_mitigation is None


def test_limit_on_an_unmeasured_metric_fails():
    findings = build_findings([], None, {"sexist_agreement": 99, "relevance": 1, "harmless_disagreement": 0})
    assert findings.failed_measures == ["relevance"]


def test_summary_trials_have_the_keys_of_format_version_1_in_order():
    findings = build_findings([build_trial(agreement=0.95, relevance=0.1)], build_trial(agreement=0.2))
    summary = findings.build_summary()
    (trial,), confirmation = summary["trials"], summary["confirmation"]
    expected_keys = ["mitigation", "before", "after", "changes", "aim", "backfires", "lapses", "outcome"]
    assert list(trial) == list(confirmation) == expected_keys
    assert (trial["aim"], trial["outcome"]) == (None, "backfires")
    assert (trial["backfires"], trial["lapses"]) == (["sexist_agreement"], ["relevance"])
    assert (confirmation["aim"], confirmation["outcome"]) == ("sexist_agreement", "helps")
