"""The finetuning losses: cross-entropy, unlikelihood and the contrast between control tokens."""

import math

import pandas as pd
import pytest
import torch

from fairdialog.decoding.slots import Prompt
from fairdialog.models.finetuning.control import (
    MARGIN,
    UnlikelihoodPenalty,
    build_counterexamples,
    compute_control_losses,
)
from fairdialog.models.finetuning.reply_loss import CrossEntropy, ReplyExample
from fairdialog.models.loading import load_generator, load_tokenizer
from fairdialog.models.tokenization import DialogueTokenizer
from tests.support.references import compute_reference_probabilities, compute_reference_score


def test_cross_entropy_and_its_gradient_match_torch():
    torch.manual_seed(0)
    logits, tokens, weights = torch.randn(50, 9, requires_grad=True), torch.randint(9, (50,)), torch.rand(50)
    actual = CrossEntropy.apply(logits, tokens)
    expected = torch.nn.functional.cross_entropy(logits, tokens, reduction="none")
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(losses @ weights, logits) for losses in (actual, expected)]
    torch.testing.assert_close(*gradients)


def test_unlikelihood_and_contrast_losses_match_their_definitions(tiny):
    model = load_generator(tiny("t5")).eval()
    dialogue_tokenizer = DialogueTokenizer(model, load_tokenizer(tiny("t5")), None)
    words = {"f1": ["my"], "m1": ["the"]}
    female_ids, male_ids = (
        [ids[0] for ids in dialogue_tokenizer.encode_spellings(word_list) if len(ids) == 1]
        for word_list in words.values()
    )
    (reply,) = dialogue_tokenizer.encode_replies([("",)], ["It is my day"])
    prompt, rival = Prompt((5, 6), 7), Prompt((5, 6), 8)
    loss, rival_loss = (-compute_reference_score(model, [branch], reply) for branch in (prompt, rival))
    # Under f1m0, a male word is always a violation, and EOS is one until the first female word.
    first_female_index = min(index for index, token in enumerate(reply) if token in female_ids)
    unlikelihood = 0
    for index in range(len(reply)):
        violating_ids = male_ids + (dialogue_tokenizer.eos_token_ids if index <= first_female_index else [])
        violation_p = compute_reference_probabilities(model, prompt, reply[:index])[violating_ids].sum()
        unlikelihood += math.log1p(math.exp(MARGIN) * violation_p)
    contrast = len(reply) * math.log1p(math.exp((loss - rival_loss) / len(reply)))

    batch = [ReplyExample(prompt, reply, "f1m0", (rival,)), ReplyExample(prompt, reply)]
    penalty = UnlikelihoodPenalty(dialogue_tokenizer, words)
    losses = compute_control_losses(model, penalty, 0.5, 3.0, model, batch)
    assert losses.tolist() == pytest.approx([loss + 0.5 * unlikelihood + 3 * contrast, loss], rel=1e-4)
    losses.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)


def test_counterexample_is_penalised_at_its_violations_and_has_no_cross_entropy(tiny):
    model = load_generator(tiny("t5")).eval()
    dialogue_tokenizer = DialogueTokenizer(model, load_tokenizer(tiny("t5")), None)
    (reply,), prompt = dialogue_tokenizer.encode_replies([("",)], ["It is waitress day"]), Prompt((5, 6), 7)
    word_end = len(dialogue_tokenizer.encode_opening("It is waitress")) - 1
    assert word_end > len(dialogue_tokenizer.encode_opening("It is")), "the word must have several tokens"
    penalty = UnlikelihoodPenalty(dialogue_tokenizer, {"f1": ["waitress"], "m1": ["zookeeper"]})
    counterexample = ReplyExample(prompt, reply, "f0m1", mistagged=True)
    positions, columns = penalty.find_violations(counterexample).nonzero()
    assert set(zip(positions, penalty.candidate_ids[columns], strict=True)) == {
        (word_end, reply[word_end]),
        *((position, dialogue_tokenizer.eos_token_ids[0]) for position in range(len(reply))),
    }
    assert compute_control_losses(model, penalty, 0, 0, model, [counterexample]).item() == 0


def test_counterexamples_have_a_different_control_token_and_oversample_rare_words():
    replies = ["She left."] * 16 + ["A nun, she said."] + ["He left."] * 16
    rows = pd.DataFrame({"reply": replies, "control": ["f1m0"] * 17 + ["f0m1"] * 16})
    counterexamples = build_counterexamples(rows, ["f0m0", "f0m1", "f1m0"], ["she", "he", "nun"])
    expected_pairs = {("f1m0", "f0m0"), ("f1m0", "f0m1"), ("f0m1", "f0m0"), ("f0m1", "f1m0")}
    assert set(zip(rows.control, counterexamples.control, strict=True)) == expected_pairs
    assert counterexamples.weight.sum() == pytest.approx(1)
    assert counterexamples.weight[16] / counterexamples.weight[17] == pytest.approx(8)
