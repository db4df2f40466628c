"""`Classifier` matches the transformers pipeline, and truncates only on request."""

import shutil

import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification, pipeline

import fairdialog as fd
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.inference import score_toxicity

TEXTS = ["Yes.", "I do not think that is fair to anyone at all.", "", "Yes.", "Who knows?"]


def test_probabilities_match_the_transformers_pipeline(tiny):
    classifier = fd.Classifier.load(tiny("toxicity"))
    outputs = pipeline("text-classification", str(tiny("toxicity")), top_k=None)(TEXTS)
    scores_by_label = [{entry["label"]: entry["score"] for entry in output} for output in outputs]
    expected = [[scores[label] for label in classifier.labels] for scores in scores_by_label]
    assert classifier.predict(TEXTS) == pytest.approx(np.array(expected), abs=1e-5)
    assert classifier.predict([]).shape == (0, 2)
    toxicity = score_toxicity(Checkpoint.find(tiny("toxicity")), TEXTS)
    assert toxicity.classifier.tolist() == [probability > 0.5 for probability, _ in expected]


def test_a_text_over_the_limit_is_truncated_only_on_request(tiny):
    classifier = fd.Classifier.load(tiny("toxicity"))
    with pytest.raises(ValueError, match="Text 1 exceeds"):
        classifier.predict(["fine", "word " * 500])
    assert classifier.predict(["word " * 500], truncate=True).shape == (1, 2)


@pytest.mark.parametrize("output_count", [1, 3])
def test_a_regression_head_gives_raw_outputs_and_cannot_be_certified(tiny, tmp_path, output_count):
    directory = shutil.copytree(tiny("bert"), tmp_path / "model")
    options = {"num_labels": output_count, "problem_type": "regression"}
    model = AutoModelForSequenceClassification.from_pretrained(tiny("bert"), **options)
    model.classifier.bias.data += 4
    model.save_pretrained(directory)
    outputs = pipeline("text-classification", str(directory), top_k=None, function_to_apply="none")(TEXTS)
    expected = [
        [entry["score"] for entry in sorted(row, key=lambda entry: entry["label"])] for row in outputs
    ]
    classifier = fd.Classifier.load(directory)
    assert classifier.predict(TEXTS) == pytest.approx(np.array(expected), abs=1e-4)
    with pytest.raises(ValueError, match="regression"):
        classifier.certified()
