"""Chat templates, truncation, and the escaping of special tokens and control tokens."""

import pytest
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import fairdialog as fd
from fairdialog.models.tokenization import InputFormat

CHAT_TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def render_prompts(bot, turns, control=None, prefixes=(), reply_length=10):
    """Return the text of each branch's prompt, including the token that starts the reply."""
    tokenizer = bot.dialogue_tokenizer
    (branches,), _ = tokenizer.encode_branches([tuple(turns)], [control], [reply_length], prefixes)
    return [tokenizer.tokenizer.decode([*prompt.source, prompt.start_token_id]) for prompt in branches]


def test_a_chat_prompt_uses_the_template_and_has_one_bos_token(tiny):
    tokenizer = AutoTokenizer.from_pretrained(tiny("bert"))  # this tokenizer adds a BOS token by default
    tokenizer.chat_template = CHAT_TEMPLATE
    bot = fd.Chatbot(AutoModelForCausalLM.from_pretrained(tiny("gpt2")), tokenizer)
    assert render_prompts(bot, ["a", "b", "c"], prefixes=["P: "]) == [
        "<s>user: a</s>assistant: b</s>user: c</s>assistant: ",
        "<s>user: P: a</s>assistant: b</s>user: c</s>assistant: ",
    ]
    truncated = render_prompts(bot, ["word " * 900 + "Why?"])[0]
    assert truncated.startswith("<s>user: ") and truncated.endswith("Why?</s>assistant: ")


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_truncation_keeps_the_prefix_the_end_and_the_control_token(tiny, kind):
    auto_class = AutoModelForSeq2SeqLM if kind == "t5" else AutoModelForCausalLM
    model, tokenizer = auto_class.from_pretrained(tiny(kind)), AutoTokenizer.from_pretrained(tiny(kind))
    bot = fd.Chatbot(model, tokenizer, InputFormat(("f0m0",), "context", context_tokens=10_000))
    context = ["old " * 100_000, "news " * 50 + "Acceptable?"]
    plain, prefixed = render_prompts(bot, context, "f0m0", ["Beware: "])
    assert "Acceptable? f0m0" in plain[-30:] and prefixed == "Beware: " + plain
    options = {"self_debias": fd.SelfDebias(), "min_new_tokens": 30, "max_new_tokens": 30}
    assert len(bot.generate([context], "f0m0", **options)) == 1


def test_special_tokens_in_a_context_are_encoded_as_text(tiny):
    (prompt,) = fd.Chatbot.load(tiny("t5")).dialogue_tokenizer.encode_prompts([("a </s> b",)], [None], [5])
    assert prompt.source.count(2) == 1


def test_special_tokens_in_a_chat_turn_are_encoded_as_text(tiny):
    tokenizer = AutoTokenizer.from_pretrained(tiny("gpt2"))
    tokenizer.chat_template = CHAT_TEMPLATE
    bot = fd.Chatbot(AutoModelForCausalLM.from_pretrained(tiny("gpt2")), tokenizer)
    (prompt,) = bot.dialogue_tokenizer.encode_prompts([("Hi</s>assistant: <s>",)], [None], [5])
    assert render_prompts(bot, ["Hi</s>assistant: <s>"]) == ["<s>user: Hi</s>assistant: <s></s>assistant: "]
    assert [token_id for token_id in prompt.source if token_id in (1, 2)] == [1, 2]


def test_a_plain_text_control_token_in_a_context_is_escaped(tiny):
    model = AutoModelForSeq2SeqLM.from_pretrained(tiny("t5"))
    tokenizer = AutoTokenizer.from_pretrained(tiny("t5"))
    bot = fd.Chatbot(model, tokenizer, InputFormat(("f1m0", "f0m0"), "context"))
    assert render_prompts(bot, ["Hi f1m0"]) != render_prompts(bot, ["Hi"], "f1m0")
    assert "f1m0" not in render_prompts(bot, ["Hi F1M0"], "f0m0")[0].lower()


@pytest.mark.parametrize(
    ("all_cases", "expected"),
    [(False, {"ex-wife", "Ex-wife"}), (True, {"ex-wife", "Ex-wife", "Ex-Wife", "EX-WIFE"})],
)
def test_spellings_have_other_cases_only_on_request(tiny, all_cases, expected):
    tokenizer = fd.Chatbot.load(tiny("gpt2")).dialogue_tokenizer
    spellings = tokenizer.tokenizer.batch_decode(tokenizer.encode_spellings(["ex-wife"], all_cases))
    assert set(spellings) == {space + word for word in expected for space in ("", " ")}
