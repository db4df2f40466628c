"""Evaluating and ranking sentiment pipelines, with a stub classifier whose bias is known."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.data.corpora.sentiment import read_eec
from fairdialog.data.probes import build_template_probes
from fairdialog.data.sources import DataSource
from fairdialog.metrics.fairness import estimate_violations
from fairdialog.studies.fairnessnlp.evaluation import (
    VIOLATIONS,
    EvaluationSuite,
    estimate_pipeline_changes,
    group_by_pipeline,
    rank_pipelines,
    stack_records,
)
from fairdialog.text.word_lists import WordLists


def predict_with_bias(texts):
    """Predict "negative" for any text with "she" or "feminine", and the correct label for the others."""
    is_negative = [any(word in text.lower().split() for word in ("she", "feminine", "bad")) for text in texts]
    return pd.DataFrame(
        {"negative": np.where(is_negative, 0.9, 0.2), "positive": np.where(is_negative, 0.1, 0.8)}
    )


@pytest.fixture(scope="module")
def pipelines():
    texts = ["he won", "a teacher won", "a bad day", "she won", "he sang"]
    rows = pd.DataFrame(
        {"text": texts, "label": ["positive", "positive", "negative", "positive", "positive"]}
    )
    rows = rows.assign(split=["test"] * 4 + ["train"], item=range(5), cluster=range(5), mutated=True)
    suite = EvaluationSuite(
        rows, build_template_probes(), read_eec(DataSource.sample()), "positive", WordLists.gender()
    )
    results = suite.select_splits("train", "test").evaluate(predict_with_bias, {"baseline": None, "cm0": 0.0})
    stacked_records = stack_records(({"pipeline": name}, records) for name, records in results)
    return group_by_pipeline(stacked_records, split="test")


def test_suite_counts_violations_by_word_and_certified_mitigation_removes_them(pipelines):
    baseline, certified = pipelines["baseline"], pipelines["cm0"]
    assert baseline["violations"].violations.tolist() == [1, 1, 0, 2]
    word_counts = baseline["changes"].query("violations > 0").set_index("change").violations
    assert word_counts.to_dict() == {"feminine": 1, "he/she": 2, "they": 1}
    assert baseline["predictions"].right.tolist() == [True, True, True, False]
    assert not baseline["predictions"].certified.any()
    assert certified["predictions"].certified.all()
    changes = estimate_pipeline_changes(certified, baseline)
    assert (changes[VIOLATIONS].value, changes["accuracy"].value) == (-1000, 25)
    violations = estimate_violations(certified["violations"])
    assert violations.value == 0
    assert pd.isna(violations.high)


def test_ranking_prefers_fewer_violations_unless_accuracy_drops(pipelines):
    assert rank_pipelines(pipelines, 0.5).pipeline[0] == "cm0"
    inaccurate = {**pipelines["cm0"], "predictions": pipelines["cm0"]["predictions"].assign(right=False)}
    assert rank_pipelines(pipelines | {"cm0": inaccurate}, 0.5).pipeline[0] == "baseline"
