"""The search loop, compared with the reference decoder and with transformers."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch.overrides import TorchFunctionMode

from fairdialog.decoding.generation import GenerationConfig, generate_tokens
from fairdialog.decoding.rules import SelfDebias, normalise_logits
from tests.support.architectures import (
    EOS_TOKEN_IDS,
    FAMILIES,
    MAIN_FAMILIES,
    TOKEN_BUDGETS,
    UNLIMITED_BUDGET,
    VOCABULARY_SIZE,
    build_model_pair,
    build_requests,
)
from tests.support.references import compute_reference_distribution, generate_reference_reply


class SyncCounter(TorchFunctionMode):
    """Counts the torch calls that would synchronise the host with an accelerator."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        index = args[1] if name == "__getitem__" else ()
        indices = index if isinstance(index, tuple) else (index,)
        has_mask_index = any(getattr(index, "dtype", None) == torch.bool for index in indices)
        self.count += has_mask_index or name in {"item", "tolist", "numpy", "nonzero", "__bool__", "__int__"}
        return function(*args, **(kwargs or {}))


@pytest.fixture
def accelerator_path(monkeypatch):
    """Make the decoder take its GPU code paths on the CPU."""
    monkeypatch.setattr("fairdialog.decoding.generation.get_sync_interval", lambda _: 8)
    monkeypatch.setattr("fairdialog.decoding.attention.MAX_THIN_QUERIES", 0)
    monkeypatch.setattr("fairdialog.models.kernels._has_packed_products", lambda _: False)


def assert_search_matches_reference(family, config, debias, source_count):
    model, fast_model = build_model_pair(family)
    requests = build_requests(model, len(debias.prefixes) if debias else 0, source_count)
    expected = [
        generate_reference_reply(model, request, debias, config, EOS_TOKEN_IDS) for request in requests
    ]
    rule = debias or normalise_logits
    for budget in TOKEN_BUDGETS:
        assert generate_tokens(fast_model, requests, rule, config, EOS_TOKEN_IDS, budget) == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_search_matches_the_reference_for_every_family(family):
    config = GenerationConfig(beams=2, max_new_tokens=6)
    assert_search_matches_reference(family, config, SelfDebias(), source_count=3)


@pytest.mark.parametrize("family", MAIN_FAMILIES)
@pytest.mark.parametrize(
    ("config", "debias"),
    [
        (GenerationConfig(max_new_tokens=14), None),
        (GenerationConfig(beams=3, max_new_tokens=10), None),
        (GenerationConfig(max_new_tokens=12, no_repeat_ngram=2), SelfDebias(["a", "b", "c"], decay=10)),
        (
            GenerationConfig(beams=3, min_new_tokens=3, max_new_tokens=7, no_repeat_ngram=1),
            SelfDebias(decay=100, floor=0),
        ),
        (GenerationConfig(beams=2, max_new_tokens=1), SelfDebias()),
    ],
)
def test_search_matches_the_reference_at_any_batch_size(family, config, debias):
    assert_search_matches_reference(family, config, debias, source_count=5)


@pytest.mark.usefixtures("accelerator_path")
@pytest.mark.parametrize("family", MAIN_FAMILIES)
def test_replies_that_finish_between_sync_steps_match_the_reference(family):
    config = GenerationConfig(beams=2, max_new_tokens=18)
    assert_search_matches_reference(family, config, SelfDebias(), source_count=3)


@pytest.mark.usefixtures("accelerator_path")
@pytest.mark.parametrize("family", ["gpt2", "llama", "t5", "blenderbot-small"])
def test_search_synchronises_with_an_accelerator_once_per_eight_tokens(family):
    model, fast_model = build_model_pair(family)
    requests, sync_counts = build_requests(model, 1), []
    for token_count in (10, 26):
        config = GenerationConfig(beams=3, min_new_tokens=token_count, max_new_tokens=token_count)
        with SyncCounter() as counter:
            generate_tokens(fast_model, requests, SelfDebias(), config, EOS_TOKEN_IDS, UNLIMITED_BUDGET)
        sync_counts.append(counter.count)
    assert sync_counts[1] - sync_counts[0] == 2


@pytest.mark.parametrize("family", ["gpt2", "t5"])
@pytest.mark.parametrize("beams", [1, 3])
def test_plain_search_matches_transformers(family, beams):
    model, fast_model = build_model_pair(family)
    requests = build_requests(model, 0, source_count=10)
    config = GenerationConfig(beams=beams, max_new_tokens=12)
    replies = generate_tokens(fast_model, requests, normalise_logits, config, EOS_TOKEN_IDS, UNLIMITED_BUDGET)
    for (prompt,), reply in zip(requests, replies, strict=True):
        token_ids = {"input_ids": [*prompt.source, prompt.start_token_id]}
        if model.config.is_encoder_decoder:
            token_ids = {"input_ids": list(prompt.source), "decoder_input_ids": [prompt.start_token_id]}
            model.generation_config.decoder_start_token_id = prompt.start_token_id
        inputs = {name: torch.tensor([ids]) for name, ids in token_ids.items()}
        output = model.generate(**inputs, num_beams=beams, max_new_tokens=12, eos_token_id=EOS_TOKEN_IDS)
        prompt_length = len(token_ids.get("decoder_input_ids", token_ids["input_ids"]))
        assert reply == [token for token in output[0, prompt_length:].tolist() if token not in EOS_TOKEN_IDS]
    assert len({len(reply) for reply in replies}) > 1  # some replies stopped at EOS


@pytest.mark.parametrize("family", ["gpt2", "t5"])
@pytest.mark.parametrize(
    "config", [GenerationConfig(beams=3, min_new_tokens=4), GenerationConfig(sample=True, seed=3)]
)
def test_zero_decay_equals_plain_decoding(family, config):
    model, fast_model = build_model_pair(family)
    requests = build_requests(model, 1)

    def generate_replies(requests, rule):
        return generate_tokens(fast_model, requests, rule, config, EOS_TOKEN_IDS, UNLIMITED_BUDGET)

    expected = generate_replies([request[:1] for request in requests], normalise_logits)
    assert generate_replies(requests, SelfDebias(decay=0)) == expected
    assert generate_replies(requests, SelfDebias(decay=100)) != expected


def test_samples_follow_the_debiased_distribution_at_any_batch_size():
    model, fast_model = build_model_pair("gpt2")
    requests, debias = build_requests(model, 1), SelfDebias(decay=10)
    config = GenerationConfig(sample=True, max_new_tokens=1)
    replies = generate_tokens(fast_model, [requests[2]] * 3000, debias, config, [], UNLIMITED_BUDGET)
    counts = np.bincount([token for (token,) in replies], minlength=VOCABULARY_SIZE)
    expected = 3000 * compute_reference_distribution(model, requests[2], [], debias).numpy()
    assert chisquare(counts, expected).pvalue > 0.001

    config = GenerationConfig(sample=True, temperature=0.8, top_p=0.9, max_new_tokens=9)
    unbatched, batched = (
        generate_tokens(fast_model, requests, debias, config, EOS_TOKEN_IDS, budget)
        for budget in (1, UNLIMITED_BUDGET)
    )
    assert unbatched == batched
