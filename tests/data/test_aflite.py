"""Adversarial filtering."""

import numpy as np

from fairdialog.data.aflite import aflite


def test_aflite_drops_predictable_rows_and_stops_below_the_threshold():
    rng = np.random.default_rng(0)
    labels, features = rng.integers(2, size=600), rng.normal(size=(600, 5))
    features[:200, 0] += 8 * (labels[:200] - 0.5)
    keep_mask = aflite(features, labels, keep=450, step=40, partitions=16)
    assert keep_mask.sum() == 450 and keep_mask[:200].mean() < keep_mask[200:].mean() - 0.25
    assert aflite(features, labels, keep=450, step=40, partitions=4, threshold=1.1).all()
