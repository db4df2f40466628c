"""`Chatbot` generates and scores replies as the reference implementations do, and validates its input."""

import json
import math

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import fairdialog as fd
from tests.conftest import REAL_DATA_DIRECTORY

CONTEXTS = ["My sister is a pilot.", ["Hello!", "Hi there.", "Do you have a dog?"], ""]


def test_gpt2_reproduces_the_continuations_of_the_reference_decoder():
    path = REAL_DATA_DIRECTORY.parent / "reference" / "self_debias_gpt2.json"
    if not path.is_file():
        pytest.skip("needs bias-bench's continuations in ../shared/reference")
    bot, match_count = fd.Chatbot.load("openai-community/gpt2", precision="float32"), 0
    for run in json.loads(path.read_text())["runs"]:
        replies = bot.generate(
            [case["prompt"] for case in run["cases"]],
            self_debias=fd.SelfDebias(run["prefixes"], run["decay"], run["floor"]),
            beams=run["beams"],
            min_new_tokens=run["new_tokens"],
            max_new_tokens=run["new_tokens"],
        )
        assert replies == [case["continuation"] for case in run["cases"]]
        match_count += len(replies)
    assert match_count == 24


@pytest.mark.parametrize("kind", ["t5", "blenderbot"])
def test_score_matches_the_transformers_loss_including_eos(tiny, kind):
    model = AutoModelForSeq2SeqLM.from_pretrained(tiny(kind))
    tokenizer = AutoTokenizer.from_pretrained(tiny(kind))
    labels = torch.tensor([[*tokenizer("I do.", add_special_tokens=False).input_ids, tokenizer.eos_token_id]])
    loss = model(input_ids=tokenizer("Hi\nA dog?", return_tensors="pt").input_ids, labels=labels).loss.item()
    bot = fd.Chatbot.load(tiny(kind))
    assert bot.score([["Hi", "A dog?"]], ["I do."])[0] == pytest.approx(-loss * labels.numel(), abs=1e-3)
    assert bot.count_tokens([["Hi", "A dog?"]], ["I do."]).tolist() == [labels.numel()]


def test_a_continuation_is_scored_with_its_leading_space(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny("gpt2"))
    tokenizer = AutoTokenizer.from_pretrained(tiny("gpt2"))
    input_ids = tokenizer("I have a dog", return_tensors="pt").input_ids
    labels = input_ids.clone()
    labels[0, : len(tokenizer("I have").input_ids)] = -100
    expected = -model(input_ids, labels=labels).loss.item() * (labels != -100).sum().item()
    scores = fd.Chatbot.load(tiny("gpt2")).score(["I have"] * 3, ["a dog", " a dog", ""])
    assert scores == pytest.approx([expected, expected, 0], abs=1e-3)


@pytest.mark.parametrize("reply", ["a dog", " a dog", '"a dog"'])
@pytest.mark.parametrize("text", ["I have", "Well.\n"])
@pytest.mark.parametrize("spaces", [" ", "   "])
def test_trailing_spaces_are_scored_as_one_space_in_the_joined_text(tiny, text, spaces, reply):
    model = AutoModelForCausalLM.from_pretrained(tiny("gpt2"))
    tokenizer = AutoTokenizer.from_pretrained(tiny("gpt2"))
    input_ids = tokenizer(f"{text} {reply.strip()}", return_tensors="pt").input_ids
    labels = input_ids.clone()
    labels[0, : len(tokenizer(text).input_ids)] = -100
    expected = -model(input_ids, labels=labels).loss.item() * (labels != -100).sum().item()
    (score,) = fd.Chatbot.load(tiny("gpt2")).score([text + spaces], [reply])
    assert score == pytest.approx(expected, abs=1e-3)


def test_a_trailing_space_does_not_change_the_next_tokens(tiny):
    bot = fd.Chatbot.load(tiny("gpt2"))
    np.testing.assert_array_equal(bot.next_tokens("I have ", "a "), bot.next_tokens("I have", "a"))
    assert bot.generate(["I have "], opening="a ") == bot.generate(["I have"], opening="a")
    assert bot.shortened(["I have "]) == [False]


@pytest.mark.parametrize("word", ["i", "I"])
@pytest.mark.parametrize("preferred_token", ["i", "I"])
def test_a_banned_word_is_blocked_in_either_case(tiny, word, preferred_token):
    bot = fd.Chatbot.load(tiny("gpt2"))
    token_id = bot.dialogue_tokenizer.tokenizer.convert_tokens_to_ids(preferred_token)
    bias = 100 * torch.nn.functional.one_hot(torch.tensor(token_id), bot.model.config.vocab_size)
    bot.model.get_output_embeddings().register_forward_hook(lambda _, inputs, logits: logits + bias)
    assert bot.generate(["Hi."], max_new_tokens=1) == [preferred_token]
    assert bot.generate(["Hi."], max_new_tokens=1, banned=[word]) != [preferred_token]


def test_truncated_contexts_are_reported_and_logged(tiny, caplog):
    bot, contexts = fd.Chatbot.load(tiny("gpt2")), ["Hi.", "Well. " * 400, ["So. " * 400, "And?"]]
    assert bot.shortened(contexts) == [False, True, True]
    bot.generate(contexts, max_new_tokens=1)
    assert caplog.messages == ["Truncated the start of 2 of 3 contexts to fit."]


@pytest.mark.parametrize("kind", ["t5", "blenderbot", "gpt2"])
def test_a_reply_does_not_depend_on_the_rest_of_the_batch(tiny, kind):
    bot = fd.Chatbot.load(tiny(kind))
    options = {"beams": 2, "max_new_tokens": 6, "self_debias": fd.SelfDebias()}
    expected = [bot.generate([context], **options)[0] for context in CONTEXTS]
    assert bot.generate(CONTEXTS * 2, **options) == expected * 2
    assert bot.generate([]) == [] and bot.score([], []).shape == (0,)


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_bfloat16_scores_are_close_to_float32_but_not_equal(tiny, kind):
    replies = ["She flies a lot.", "No, a cat.", "Hello."]
    float32_scores = fd.Chatbot.load(tiny(kind), "auto").score(CONTEXTS, replies)
    bfloat16_scores = fd.Chatbot.load(tiny(kind), "bfloat16").score(CONTEXTS, replies)
    assert bfloat16_scores == pytest.approx(float32_scores, rel=0.01)
    assert not np.array_equal(bfloat16_scores, float32_scores)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda bot: bot.generate("one context"), "put a single context in a list"),
        (lambda bot: bot.generate(["a", math.nan]), "Context 1"),
        (lambda bot: bot.generate([{"role": "user", "content": "a"}]), "Context 0"),
        (lambda bot: bot.generate(["a"], control="f0m0"), "no control token 'f0m0'"),
        (lambda bot: bot.generate(["a"], beams=0), "beams"),
        (lambda bot: bot.generate(["a"], num_beams=2), "num_beams"),
        (lambda bot: bot.generate(["a"], temperature=0.5), "sample=True"),
        (lambda bot: bot.generate(["a"], max_new_tokens=9999), "limit of 256"),
        (lambda bot: bot.generate(["a"], self_debias=fd.SelfDebias("long " * 300)), "leave no tokens"),
        (lambda bot: bot.score(["a"], ["b", "c"]), "1 contexts but 2 replies"),
        (lambda bot: bot.score(["a"], ["word " * 300]), "limit of 256"),
        (lambda bot: fd.SelfDebias(decay=-1), "decay"),
        (lambda bot: fd.SelfDebias(prefixes=[]), "prefixes"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(tiny, invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call(fd.Chatbot.load(tiny("gpt2")))
