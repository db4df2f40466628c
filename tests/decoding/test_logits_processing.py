"""Top-k selection, nucleus sampling, banned sequences and forced openings."""

import math

import pytest
import torch

import fairdialog as fd
from fairdialog.decoding.generation import GenerationConfig, generate_tokens
from fairdialog.decoding.logits_processing import sample_tokens, select_top_k
from fairdialog.decoding.rules import normalise_logits
from fairdialog.models.loading import load_generator
from tests.support.architectures import EOS_TOKEN_IDS, build_guided_requests, build_model_pair
from tests.support.references import compute_reference_probabilities


@pytest.mark.parametrize("size", [3, 700, 5001, 32128])
def test_select_top_k_matches_torch(size):
    values = torch.randn(7, size, generator=torch.Generator().manual_seed(size))
    values[0, -1] = 9
    assert all(map(torch.equal, select_top_k(values, 5), values.topk(min(5, size))))


def test_top_p_keeps_the_smallest_set_that_reaches_it():
    log_p = torch.tensor([0.1, 0.5, 0.0, 0.3, 0.1]).log().expand(80, -1)
    _, tokens = sample_tokens(log_p, torch.arange(80) / 80 + 0.001, temperature=1, top_p=0.7)
    assert torch.bincount(tokens[:, 0], minlength=5).tolist() == [0, 50, 0, 30, 0]


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_banned_sequences_match_transformers(family):
    model, fast_model = build_model_pair(family)
    requests = [request[:1] for request in build_guided_requests(prefix_count=0)]
    config = GenerationConfig(max_new_tokens=6)
    unconstrained = generate_tokens(fast_model, requests, normalise_logits, config, EOS_TOKEN_IDS, 400)
    # Ban sequences of 1 to 3 tokens from the unconstrained replies.
    sequences = {tuple(reply[index % 3 : 2 * (index % 3) + 1]) for index, reply in enumerate(unconstrained)}
    banned = sorted(sequences - {()})
    replies = generate_tokens(
        fast_model, requests, normalise_logits, config, EOS_TOKEN_IDS, 400, banned=banned
    )
    assert replies != unconstrained
    is_seq2seq = model.config.is_encoder_decoder
    for (prompt,), reply in zip(requests, replies, strict=True):
        input_ids = torch.tensor([prompt.source if is_seq2seq else [*prompt.source, prompt.start_token_id]])
        expected = model.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            max_new_tokens=6,
            eos_token_id=list(EOS_TOKEN_IDS),
            bad_words_ids=[list(sequence) for sequence in banned],
            **({"decoder_start_token_id": prompt.start_token_id} if is_seq2seq else {}),
        )[0, 1 if is_seq2seq else input_ids.shape[1] :]
        assert reply == [token for token in expected.tolist() if token not in EOS_TOKEN_IDS]


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_opening_is_forced_and_only_the_later_tokens_are_scored(tiny, kind):
    bot, contexts = fd.Chatbot.load(tiny(kind)), ["Well?", "And you?"]
    for beams in (1, 3):
        replies = bot.generate(contexts, opening="I see.", beams=beams, max_new_tokens=8)
        assert all(reply.strip().startswith("I see.") for reply in replies)

    scores = bot.score(contexts, ["I see. Good", "Good"], opening="I see.")
    prompt = bot.dialogue_tokenizer.encode_prompts([("Well?",)], [None], [9])[0]
    reply = bot.dialogue_tokenizer.encode_replies([("Well?",)], ["I see. Good"])[0]
    model, opening_length = load_generator(tiny(kind)), len(bot.dialogue_tokenizer.encode_opening("I see."))
    expected = sum(
        math.log(compute_reference_probabilities(model, prompt, reply[:index])[reply[index]])
        for index in range(opening_length, len(reply))
    )
    assert scores.tolist() == pytest.approx([expected, -math.inf], abs=1e-3)
    with pytest.raises(ValueError, match="more than `max_new_tokens`"):
        bot.generate(contexts, opening="I see. I see. I see.", max_new_tokens=2)
