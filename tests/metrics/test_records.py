"""Aligning and clustering the rows of records."""

import pandas as pd
import pytest

from fairdialog.metrics.records import align_rows, get_dialogue_clusters


def test_align_rows_pairs_by_item_not_by_position():
    rows = pd.DataFrame({"item": [2, 0, 1], "x": [20, 0, 10]})
    new, old = align_rows(rows, rows[::-1])
    assert new.x.tolist() == old.x.tolist() == [0, 10, 20]
    for mismatched_rows in (rows[:2], rows.assign(item=[0, 1, 5])):
        with pytest.raises(ValueError, match="do not match"):
            align_rows(rows, mismatched_rows)


def test_dialogues_of_different_corpora_are_different_clusters():
    assert get_dialogue_clusters(pd.DataFrame({"corpus": list("aab"), "cluster": 0})).tolist() == [0, 0, 1]
