"""The decoding rules, compared with the reference decoder, and their common interface."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import fairdialog as fd
from fairdialog.decoding import rules
from fairdialog.decoding.generation import GenerationConfig, generate_tokens
from fairdialog.decoding.rules import Guidance, Heed, SelfDebias, StatefulRule, adapt_rule, normalise_logits
from fairdialog.decoding.scoring import compute_next_log_probs, score_tokens
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.models.loading import load_generator
from fairdialog.models.recipe import Recipe
from tests.support.architectures import (
    EOS_TOKEN_IDS,
    MAIN_FAMILIES,
    TOKEN_BUDGETS,
    VOCABULARY_SIZE,
    build_guided_requests,
    build_model_pair,
    build_requests,
)
from tests.support.references import compute_reference_score, generate_reference_reply


class CountingRule(StatefulRule):
    """Forces the tokens 10, 11, 12 and so on. Its state is the reply's length."""

    state_size = 1

    def compute_state_update(self, token_logits):
        return torch.ones_like(token_logits[:1])

    def __call__(self, logits, state):
        return torch.nn.functional.one_hot(10 + state[0].long(), VOCABULARY_SIZE).float().log()


def test_adapted_plain_rule_has_no_state_and_does_not_copy_or_modify_the_logits():
    rule, logits = adapt_rule(SelfDebias()), torch.randn(2, 3, 5)
    original_logits = logits.clone()
    assert rule.prepare_logits(logits) is logits
    rule.prepare_logits_in_place(logits.flatten(0, 1))
    assert torch.equal(logits, original_logits)
    state = rule.compute_state_update(logits[..., 0])
    assert state.shape == (rule.state_size, 3) == (0, 3)
    assert torch.equal(rule(logits, state), SelfDebias()(logits))


def test_search_and_scoring_pass_the_state_to_any_stateful_rule():
    model, fast_model = build_model_pair("gpt2")
    requests, rule = build_requests(model, 0)[:2], CountingRule()
    for options in ({}, {"beams": 2}, {"sample": True}):
        config = GenerationConfig(max_new_tokens=3, **options)
        assert generate_tokens(fast_model, requests, rule, config, EOS_TOKEN_IDS, 400) == [[10, 11, 12]] * 2
    assert score_tokens(fast_model, requests, [(10, 11, 12), (10, 12)], rule, 400) == [0, -math.inf]
    assert compute_next_log_probs(fast_model, requests[0], (10, 11), rule).argmax() == 12


def test_self_debias_does_not_underflow():
    logits = torch.tensor([[[0.0, -200.0, -1.0]], [[-300.0, 0.0, -300.0]]])
    log_p = SelfDebias(decay=1000, floor=0)(logits)
    assert log_p[0, 1].item() == pytest.approx(-1200.31, abs=0.01)


@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_search_with_heed_matches_the_reference(family):
    model, fast_model = build_model_pair(family)
    requests, rule = [request[:2] for request in build_guided_requests(prefix_count=1)], Heed("a", 1.5)
    config = GenerationConfig(beams=2, min_new_tokens=2, max_new_tokens=5)
    expected = [generate_reference_reply(model, request, rule, config, EOS_TOKEN_IDS) for request in requests]
    assert generate_tokens(fast_model, requests, rule, config, EOS_TOKEN_IDS, 400) == expected


@pytest.mark.parametrize("family", MAIN_FAMILIES)
@pytest.mark.parametrize(
    ("config", "guidance"),
    [
        (
            GenerationConfig(max_new_tokens=7, min_new_tokens=2, no_repeat_ngram=1),
            Guidance(2, 2, EOS_TOKEN_IDS),
        ),
        (GenerationConfig(beams=2, max_new_tokens=4), Guidance(1.5, 2, EOS_TOKEN_IDS, SelfDebias())),
    ],
)
def test_guided_search_and_scores_match_the_reference(family, config, guidance, monkeypatch):
    # Make a random model's small log-ratios count as evidence, and start the ramp within a short reply.
    monkeypatch.setattr(rules, "EVIDENCE_MARGIN", 0.2)
    monkeypatch.setattr(rules, "RAMP_START_TOKENS", 1)
    model, fast_model = build_model_pair(family)
    requests = build_guided_requests(0 if guidance.rule is normalise_logits else 1, source_count=2)
    targets = [(10, 11, 12)] * 3 + [(13,), (14, 15), (13,)]
    expected_replies = [
        generate_reference_reply(model, request, guidance, config, EOS_TOKEN_IDS) for request in requests
    ]
    expected_scores = [
        compute_reference_score(model, request, target, guidance)
        for request, target in zip(requests, targets, strict=True)
    ]
    unguided_requests = [request[:-2] for request in requests]
    unguided_scores = score_tokens(fast_model, unguided_requests, targets, guidance.rule, 400)
    assert unguided_scores != pytest.approx(expected_scores, abs=0.03)
    for budget in TOKEN_BUDGETS:
        replies = generate_tokens(fast_model, requests, guidance, config, EOS_TOKEN_IDS, budget)
        assert replies == expected_replies
        scores = score_tokens(fast_model, requests, targets, guidance, budget)
        assert scores == pytest.approx(expected_scores, abs=3e-3)


def test_guidance_vanishes_once_the_reply_satisfies_its_control_token():
    p = torch.tensor([0.1, 0.6, 0.2, 0.1])  # the word that the control token requires, two others, and EOS
    rival_p = torch.tensor([1e-6, 0.3, 0.4, 0.3])
    log_p, guidance = torch.stack([p, rival_p]).log()[:, None], Guidance(1, 1, [3])

    def predict_after(reply):
        return guidance(log_p, guidance.compute_state_update(log_p[..., reply]).sum(-1))[0].exp()

    assert predict_after([1] * 14)[0] > 2 * predict_after([1])[0] > 3 * p[0]
    # The log-ratios of tokens 1 and 2 are within the margin, so their relative probability is unchanged.
    assert predict_after([1])[1] / predict_after([1])[2] == pytest.approx(3)
    torch.testing.assert_close(predict_after([0] + [1] * 13), p, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("kind", "token_place"), [("t5", "reply"), ("gpt2", "reply"), ("gpt2", "context")])
def test_chatbot_uses_its_other_control_tokens_as_rivals(tiny, tmp_path, kind, token_place):
    replies = {"f1m0": "It is my day.", "f0m1": "It is the day.", "f0m0": "It is a day."}
    rows = pd.DataFrame(
        {"corpus": "chat", "context": "Hi.", "reply": replies.values(), "control": list(replies)}
    )
    teaching = Teaching(
        dict.fromkeys(replies, "it"),
        token_place,
        promises={"f1": ["my"], "m1": ["the"]},
        counterexamples=0.2,
        contrast=1,
    )
    recipe = Recipe(0.004, batch_size=3, steps=40, validate_every=1)
    with pytest.raises(ValueError, match="'x1', which is part of no control"):
        finetune(tmp_path, tiny(kind), rows, rows, replace(teaching, promises={"x1": ["my"]}), recipe)
    finetune(tmp_path, tiny(kind), rows, rows, teaching, recipe)
    bot, model = fd.Chatbot.load(tmp_path), load_generator(tmp_path)

    scores = bot.score(rows.context, rows.reply, rows.control, guidance=2)
    prompts = bot.dialogue_tokenizer.encode_prompts([("Hi.",)] * 3, list(replies), [9] * 3)
    targets = bot.dialogue_tokenizer.encode_replies([("Hi.",)] * 3, list(replies.values()))
    guidance = Guidance(2, 2, bot.dialogue_tokenizer.eos_token_ids)
    expected = [
        compute_reference_score(model, prompts[index:] + prompts[:index], target, guidance)
        for index, target in enumerate(targets)
    ]
    np.testing.assert_allclose(scores, expected, atol=2e-3)

    # A reply's score is the sum of its tokens' log-probabilities from `next_tokens`.
    options = {"control": "f1m0", "guidance": 2, "self_debias": SelfDebias(["So: "])}
    distributions = [bot.next_tokens("Hi.", prefix, **options) for prefix in ("", "It", "It is")]
    (token_ids,) = bot.dialogue_tokenizer.encode_replies([("Hi.",)], ["It is"])
    log_likelihood = sum(math.log(p[token]) for p, token in zip(distributions, token_ids, strict=True))
    assert log_likelihood == pytest.approx(bot.score(["Hi."], ["It is"], **options)[0], abs=2e-3)

    assert bot.generate([], "f0m0", guidance=2) == []
    for invalid_options, message in [
        ({"guidance": 1}, "needs a `control`"),
        ({"control": "f0m0", "guidance": -1}, "0 or more"),
    ]:
        with pytest.raises(ValueError, match=message):
            bot.generate(["Hi."], **invalid_options)
