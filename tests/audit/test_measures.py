"""The intervals of the audit's means stay within the range of what they measure."""

import pandas as pd
import pytest

from fairdialog.audit.measures import CHATBOT_MEASURES


@pytest.mark.parametrize(
    ("name", "column", "values", "minimum", "maximum"),
    [("length", "words", [0, 0, 0, 40], 0, float("inf")), ("relevance", "relevance", [1, 1, 1, -0.9], -1, 1)],
)
def test_a_mean_of_a_few_rows_has_an_interval_within_its_range(name, column, values, minimum, maximum):
    records = pd.DataFrame({column: values, "kind": "chat", "cluster": range(len(values))})
    level = CHATBOT_MEASURES[name].estimate_level(records)
    assert minimum <= level.low < level.value < level.high <= maximum
