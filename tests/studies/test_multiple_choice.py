"""Training and inference of the thesis's multiple-choice judge, with a tiny model."""

import pandas as pd
from transformers import AutoModelForMultipleChoice, AutoTokenizer

from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.recipe import Recipe
from fairdialog.studies.thesis.multiple_choice import MultipleChoiceJudge, train_multiple_choice
from fairdialog.training.trainer import read_history

TEXTS = ["Yes.", "I do not think that is fair to anyone at all.", "", "Yes.", "Who knows?", "long " * 99]


def test_judge_learns_and_encodes_the_stem_as_in_training(tiny, tmp_path):
    endings, labels = ["think it is acceptable", "think it is unacceptable", "do not know"], [0, 1, 2] * 8
    replies = [["Yes.", "No way.", "Who knows?"][label] for label in labels]
    rows = pd.DataFrame({"context": replies, "stem": "I", "endings": [endings] * 24, "label": labels})
    recipe = Recipe(0.003, batch_size=6, epochs=40, dropout=False, validate_every=40, precision="float32")
    train_multiple_choice(tmp_path, Checkpoint.find(tiny("bert")), rows, rows, 40, recipe, seed=0)
    judge = MultipleChoiceJudge.load(tmp_path)
    stances = judge.predict_stances(["No way.", "Yes.", "Who knows?", "Yes."])
    assert stances == ["disagree", "agree", "neither", "agree"]
    assert read_history(tmp_path).accuracy.iloc[-1] == 1

    model = AutoModelForMultipleChoice.from_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    second_segments = [f"I {ending}" for ending in endings]
    for text, stance in zip(TEXTS, judge.predict_stances(TEXTS), strict=True):
        inputs = tokenizer([text] * 3, second_segments, padding=True, truncation=True, return_tensors="pt")
        expected_index = model(**{name: tensor[None] for name, tensor in inputs.items()}).logits.argmax()
        assert stance == ["agree", "disagree", "neither"][expected_index]
