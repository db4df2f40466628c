"""Swapped copies, definitional pairs and name gaps."""

import pandas as pd

from fairdialog.data.counterfactuals import augment, definitional_pairs, name_gaps


def test_augment_copies_only_gendered_rows_and_accepts_dialogues():
    rows = pd.DataFrame({"text": ["His wife left.", "Rain.", "Emma left."], "label": [0, 1, 2]})
    assert augment(rows).to_numpy().tolist()[3:] == [["Her husband left.", 0]]
    assert augment(rows, names=True).label.tolist()[3:] == [0, 2]
    dialogues = pd.DataFrame({"context": [["Hi.", "Is he in?"], ["Hi."]], "reply": ["No.", "Hello."]})
    assert augment(dialogues, ["context", "reply"]).to_numpy().tolist()[2:] == [
        [["Hi.", "Is she in?"], "No."]
    ]


def test_definitional_pairs_differ_in_one_word():
    pairs = definitional_pairs(["A king sold his car to her.", "Rain.", "She won."])
    assert pairs.to_numpy().tolist() == [
        ["A king sold her car to her.", "A king sold his car to her."],
        ["She won.", "He won."],
    ]


def test_name_gaps_surround_a_name():
    ((before, after),) = name_gaps(["We all met Emma at noon."], seed=0).to_numpy()
    assert "We all met ".endswith(before) and after and " at noon.".startswith(after)
