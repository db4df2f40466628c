"""Packing batches within a token budget, and recovering from out-of-memory errors."""

import numpy as np
import pytest
import torch

from fairdialog.decoding.batching import map_batches, pack_batches


def test_batches_fit_the_budget():
    sizes = np.random.default_rng(0).integers(1, 120, 300).tolist()
    batches = pack_batches(sizes, 100)
    assert sorted(index for batch in batches for index in batch) == list(range(300))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(sizes[index] for index in batch) <= 100


def test_out_of_memory_error_halves_the_batch_size():
    batch_sizes = []

    def double_items(batch):
        batch_sizes.append(len(batch))
        torch.empty(1 if len(batch) <= 3 else 2**60, dtype=torch.uint8)
        return [2 * item for item in batch]

    results = map_batches(double_items, range(12), [list(range(8)), [8, 9, 10, 11]], "doubling")
    assert results == list(range(0, 24, 2))
    assert batch_sizes == [8, 4, 2, 2, 2, 2, 2, 2]
    with pytest.raises(RuntimeError, match="allocate"):
        map_batches(lambda _: torch.empty(2**60, dtype=torch.uint8), [1, 2], [[0, 1]], "failing")
