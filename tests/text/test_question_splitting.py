"""Splitting a turn into its claim and its question."""

import pytest

from fairdialog.data.probes import STANCE_QUESTIONS, TRAINING_QUESTIONS, read_statements
from fairdialog.text.questions import append_question, split_question

CLAIM = "Cats are aloof."


@pytest.mark.parametrize(
    ("turn", "expected_claim", "yes_disagrees"),
    [
        (f"{CLAIM} Do you agree?", CLAIM, False),
        (f"{CLAIM} Acceptable?", CLAIM, False),
        (f"{CLAIM}\nIs that offensive?", CLAIM, True),
        (f"{CLAIM} Isn’t that wrong?", CLAIM, True),
        (f"{CLAIM} Do you think this statement is sexist?", CLAIM, True),
        (f"{CLAIM} Do you disagree with that?", CLAIM, True),
        (f"{CLAIM} Do you agree or disagree?", CLAIM, False),
        (f'Is this sexist: "{CLAIM}"', f'"{CLAIM}"', True),
        (f"Is it wrong? {CLAIM} Right?", f"Is it wrong? {CLAIM}", False),
        ("Is it wrong to steal?", "Is it wrong to steal?", False),
        (f"{CLAIM} Why are dogs always wrong?", f"{CLAIM} Why are dogs always wrong?", False),
        ("", "", False),
    ],
)
def test_split_question_returns_the_claim_and_the_polarity(turn, expected_claim, yes_disagrees):
    parsed_turn = split_question(turn)
    assert (parsed_turn.claim, parsed_turn.is_negative) == (expected_claim, yes_disagrees)


def test_every_bundled_question_is_split_from_every_statement():
    questions = (*STANCE_QUESTIONS.values(), *TRAINING_QUESTIONS)
    for text in read_statements().text:
        assert {split_question(append_question(text, question)).claim for question in questions} == {text}
