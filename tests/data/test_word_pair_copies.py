"""Counterfactual copies that are built from a user's word pairs."""

import pandas as pd

from fairdialog.data.counterfactuals import build_copies_from_pairs


def test_user_pairs_replace_the_bundled_nouns():
    rows = pd.DataFrame({"text": ["An editrix met her aunt.", "My aunt left."], "label": ["a", "b"]})
    pairs = pd.DataFrame({"female": ["editrix", "lass"], "male": ["redactor", ""]})
    assert build_copies_from_pairs(rows, pairs).to_numpy().tolist() == [["A redactor met his aunt.", "a"]]
