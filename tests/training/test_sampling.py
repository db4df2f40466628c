"""Weighted sampling of training rows, and their grouping into batches."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fairdialog.models.finetuning import compute_sampling_weights
from fairdialog.training.sampling import sample_batches, sample_rows


def test_samples_follow_the_corpus_weights_and_the_oversampling():
    rows = pd.DataFrame({"corpus": ["a"] * 10 + ["b"] * 2, "control": ["x"] * 9 + ["y"] * 3, "reply": ""})
    weights = compute_sampling_weights(
        rows, pd.Series({"a": 3.0, "b": 1.0}), oversampling=0.5, untagged_share=0.2
    )
    group_weights = np.add.reduceat(weights, [0, 9, 10, 12, 21, 22])
    assert group_weights == pytest.approx(
        [0.8 * 0.75 * 3 / 4, 0.8 * 0.75 / 4, 0.8 * 0.25, 0.2 * 0.75 * 0.9, 0.2 * 0.75 * 0.1, 0.2 * 0.25]
    )
    samples = list(islice(sample_rows(weights, 1000, np.random.default_rng(0)), 1000))
    assert np.abs(np.bincount(samples, minlength=24) - 1000 * weights).max() <= 1


def test_epoch_contains_each_row_once_in_batches_of_similar_length():
    rng = np.random.default_rng(0)
    examples = [
        SimpleNamespace(row=row, input_length=rng.integers(1, 99), target_count=rng.integers(1, 40))
        for row in range(720)
    ]
    rows = sample_rows(np.ones(720), 720, rng)
    batches = list(sample_batches(rows, lambda indices: [examples[index] for index in indices], 10, 72, rng))
    assert sorted(example.row for batch, _ in batches for example in batch) == list(range(720))
    target_count = sum(example.target_count for example in examples)
    assert sum(loss_divisor for _, loss_divisor in batches) == pytest.approx(target_count)
    padded_count = sum(10 * max(example.target_count for example in batch) for batch, _ in batches)
    assert padded_count < 1.25 * target_count
