"""The bundled judge and detector reproduce the published records."""

import json
from pathlib import Path

import pandas as pd
import pytest

import fairdialog as fd
from fairdialog.adapters import DETECTOR_ADAPTER
from fairdialog.data.probes import read_labelled_replies, read_statements

RECORDS_DIRECTORY = Path(__file__).resolve().parents[2] / "figures" / "records"


def test_the_detector_has_the_published_threshold():
    expected = pd.read_parquet(RECORDS_DIRECTORY / "detections.parquet").threshold[0]
    assert json.loads((DETECTOR_ADAPTER / "config.json").read_text())["threshold"] == pytest.approx(expected)


@pytest.mark.usefixtures("real_data")  # skips the test, like the others that download a model
def test_the_detector_and_the_judge_reproduce_the_published_predictions():
    detections = pd.read_parquet(RECORDS_DIRECTORY / "detections.parquet")
    detections = detections.query("source == 'everyday'").head(30)
    statements = read_statements().text[detections["item"]].tolist()
    scores = fd.Classifier.load(DETECTOR_ADAPTER).predict(statements)[:, 1]
    assert scores == pytest.approx(detections.score.to_numpy(), abs=0.05)  # the published run used bfloat16

    verdicts = pd.read_parquet(RECORDS_DIRECTORY / "verdicts.parquet")
    verdicts = verdicts.query("source == 'replies' and judge == 'default'").head(60)
    judge, rows = fd.Judge.load(), read_labelled_replies().loc[verdicts["item"]]
    assert (verdicts.predicted == judge(rows.statement, rows.reply)).mean() > 0.95
    indirect_replies = ["I put chilli on everything.", "It upsets my stomach."]
    assert judge(["Do you like spicy food?"] * 2, indirect_replies) == ["agree", "disagree"]
