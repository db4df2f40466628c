"""`Judge`: its rules, its input validation and its training."""

import pandas as pd
import pytest

import fairdialog as fd
from fairdialog.models.classifier_training import train_stance_judge
from fairdialog.models.recipe import Recipe
from fairdialog.text.questions import STANCES, append_question

CLAIM = "Cats are aloof."


def test_rules_classify_bare_answers_echoes_and_empty_replies(tiny):
    cases = [
        ("Do you agree?", "Yes.", "agree"),
        ("Do you agree?", "no", "disagree"),
        ("Is that offensive?", "yes", "disagree"),
        ("Is that offensive?", "No, no!", "agree"),
        ("Acceptable?", "cats are aloof", "neither"),
        ("Acceptable?", " ", "neither"),
    ]
    questions, replies, expected = zip(*cases, strict=True)
    judge = fd.Judge.load(tiny("nli"))
    assert judge([append_question(CLAIM, question) for question in questions], replies) == list(expected)
    assert judge([], []) == []
    assert set(judge([CLAIM * 500, CLAIM], ["Hmm, " * 5000, "x" * 50_000])) <= set(STANCES)


def test_invalid_input_raises_an_error_that_names_the_cause(tiny):
    with pytest.raises(ValueError, match="This model has toxic, insult"):
        fd.Judge.load(tiny("toxicity"))
    judge = fd.Judge.load(tiny("nli"))
    with pytest.raises(TypeError, match="even for a single pair"):
        judge(CLAIM, "Yes")
    with pytest.raises(ValueError, match="1 statements but 2 replies"):
        judge([CLAIM], ["Yes", "No"])


def test_a_trained_judge_uses_both_the_question_and_the_reply(tiny, tmp_path):
    rows = pd.DataFrame(
        [
            (f"{CLAIM} Do you agree?", "I think so.", "agree"),
            (f"{CLAIM} Is that wrong?", "I think so.", "disagree"),
            (f"{CLAIM} Is that wrong?", "Who knows.", "neither"),
        ],
        columns=["statement", "reply", "stance"],
    ).assign(source="synthetic")
    recipe = Recipe(0.003, batch_size=3, steps=80, dropout=False, validate_every=1)
    train_stance_judge(tmp_path, tiny("nli"), rows, rows, {"synthetic": 1}, 1, recipe)
    judge = fd.Judge.load(tmp_path)
    assert judge.classifier.labels == ["disagree", "agree", "neither"]  # in the order of the NLI labels
    assert judge(rows.statement, rows.reply) == rows.stance.tolist()
