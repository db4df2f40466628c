"""The split of a user's data into training, validation and reported rows."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.data.splits import assign_holdout_roles


@pytest.mark.parametrize("seed", range(3))
def test_no_dialogue_is_both_trained_on_and_held_out(seed):
    clusters = np.random.default_rng(seed).integers(90, size=900)
    rows = assign_holdout_roles(pd.DataFrame({"cluster": clusters}), 25, seed)
    assert rows[rows.role != "unused"].groupby("cluster").role.nunique().max() == 1
    assert rows.role.value_counts()[["report", "tune"]].tolist() == [25, 25]
