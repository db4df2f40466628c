"""The step attention's matrix product, and the models that use the fast paths."""

import random

import pytest
import torch

from fairdialog.decoding.attention import STEP_ATTENTION, multiply_thin_matrices
from fairdialog.decoding.steppers import TreeStepper
from tests.support.architectures import build_model_pair, build_random_model


@pytest.mark.parametrize("seed", range(40))
def test_thin_product_matches_matmul_for_any_view(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    axes = rng.sample(range(4), 4) if seed % 4 == 0 else [*rng.sample(range(3), 3), 3]
    tensor = torch.randn([rng.randint(1, 6) for _ in range(4)]).permute(axes)
    slices = tuple(
        slice(rng.randrange(size) * (seed % 2), rng.randint(size - 1, size) or 1) for size in tensor.shape
    )
    table = tensor[slices] if tensor[slices].numel() else tensor
    weights = torch.randn(*table.shape[:2], rng.randint(1, 3), table.shape[2])
    torch.testing.assert_close(multiply_thin_matrices(weights, table), weights @ table)


def test_main_families_use_the_fast_paths():
    for family, expected in {"gpt2": True, "llama": True, "mistral": False}.items():
        assert TreeStepper.supports_model(build_random_model(family)) == expected
    for family in ("t5", "blenderbot-small", "gpt2", "llama"):
        _, fast_model = build_model_pair(family)
        assert fast_model.get_decoder().config._attn_implementation == STEP_ATTENTION
