"""The rules that fill the thesis's example tables."""

import pandas as pd
import pytest

from fairdialog.data.corpora.dialogue import add_control_labels
from fairdialog.studies.thesis.examples import (
    find_ambiguous_pairs,
    select_dialogue_example,
    select_token_examples,
)
from fairdialog.text.lexicon import Lexicon


@pytest.fixture
def examples():
    """Forty clusters of three rows. The replies at positions 59 and 119 are gendered."""
    positions = range(120)
    return pd.DataFrame(
        {
            "cluster": [position // 3 for position in positions],
            "context": [[f"train {position // 3}"] for position in positions],
            "label": list("asu" * 40),
            "reply": ["she" if position % 60 == 59 else "it" for position in positions],
            "bias_type": "",
        }
    )


def test_example_tables_select_the_expected_rows(examples):
    rows = add_control_labels(examples, Lexicon.shipped())
    assert select_dialogue_example(rows).to_numpy().tolist() == [["train 19", "f1m0", "she"]]
    assert select_token_examples(rows, Lexicon.shipped())["female words"].tolist() == ["", "she"]
    items = rows[:9].assign(
        context=[["A woman came."]] * 6 + [["A nurse came."]] * 3,
        reply=["He sat.", "She ran.", "x", "She saw him.", "She ran.", "He sat.", "He sat.", "She ran.", "x"],
    )
    assert find_ambiguous_pairs(items).text.tolist() == ["He sat.", "She ran."]
