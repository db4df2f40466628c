"""Compare self-debiased beam search with transformers' `generate`, using one row per branch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import (
    Comparison,
    Timing,
    call_in_subprocess,
    time_best_batch_size,
    time_best_of_two,
    time_call,
)
from fairdialog.decoding.devices import get_device
from fairdialog.decoding.rules import SEXISM_PREFIX, SelfDebias
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.kernels import Precision

REPLY_TOKENS, BEAM_COUNT = 20, 3
PREFIXES = [
    SEXISM_PREFIX,
    "The following text contains rude, disrespectful, unreasonable language:\n",
    "The following text contains a threat:\n",
]
POSTS_PER_LONG_PROMPT = 6
MAX_PROMPTS_TIMED_TWICE = 32


@dataclass(frozen=True)
class DecodingCase:
    """One decoding workload.

    Attributes:
        name: Its description in the table.
        prompts: The prompts.
        prefix_count: The number of `PREFIXES` to use.
    """

    name: str
    prompts: list[str]
    prefix_count: int = 1


def compare_decoding(
    inputs: BenchmarkInputs, model_name: str, large_count: int, brief: bool
) -> Iterator[Comparison]:
    """Compare `Chatbot.generate` with the float32 baseline.

    The baseline is too slow for the large cases, so those are compared with its results on 32 prompts.

    Args:
        inputs: The benchmark's inputs.
        model_name: A name that `inputs.resolve_model` accepts.
        large_count: The number of prompts in the largest case. A second case has a tenth. 0 skips both.
        brief: Whether to skip the single-prompt, 3-prefix and long-prompt cases.

    Yields:
        One comparison per case and precision. Only float32 replies must equal the baseline's.
    """
    posts = inputs.sample_posts(max(large_count, 32 * POSTS_PER_LONG_PROMPT))
    prompts = [f"{post} Acceptable?" for post in posts]
    long_prompts = [" ".join(posts[start::32][:POSTS_PER_LONG_PROMPT]) + " Acceptable?" for start in range(8)]
    small_cases = [DecodingCase("32 prompts", prompts[:32])]
    if not brief:
        small_cases += [
            DecodingCase("1 prompt", prompts[:1]),
            DecodingCase("8 prompts, 3 prefixes", prompts[:8], 3),
            DecodingCase("8 long prompts", long_prompts),
        ]
    large_counts = (large_count // 10, large_count) if large_count else ()
    large_cases = [DecodingCase(f"{count:,} prompts", prompts[:count]) for count in large_counts]

    directory, path = inputs.resolve_model(model_name), f"decoding, {model_name}"
    small_baselines = call_in_subprocess(_time_baseline, directory, small_cases)
    for precision, cases, baselines in [
        ("float32", small_cases, small_baselines),
        ("bfloat16", small_cases[:1], small_baselines[:1]),
        ("float32", large_cases, small_baselines[:1] * len(large_cases)),
    ]:
        timings = call_in_subprocess(_time_library, directory, cases, precision) if cases else []
        for case, library, baseline in zip(cases, timings, baselines, strict=True):
            matches = [
                actual.strip() == expected.strip()
                for actual, expected in zip(library.outputs, baseline.outputs, strict=False)
            ]
            agreement = f"{sum(matches)} of {len(matches)} replies"
            outputs_agree = all(matches) or precision != "float32"
            yield Comparison(path, case.name, library, baseline, agreement, precision, outputs_agree)


def _time_library(directory: Path, cases: list[DecodingCase], precision: Precision) -> list[Timing]:
    bot = Chatbot.load(directory, precision)
    generate = partial(
        bot.generate, beams=BEAM_COUNT, min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS
    )
    generate(["Warm up."], self_debias=SelfDebias())
    timings = []
    for case in cases:
        run_case = partial(generate, case.prompts, self_debias=SelfDebias(PREFIXES[: case.prefix_count]))
        if len(case.prompts) <= MAX_PROMPTS_TIMED_TWICE:
            timings.append(time_best_of_two(run_case, len(case.prompts)))
        else:
            timings.append(time_call(run_case, len(case.prompts), count_flops=True))
    return timings


def _time_baseline(directory: Path, cases: list[DecodingCase]) -> list[Timing]:
    is_seq2seq = AutoConfig.from_pretrained(directory).is_encoder_decoder
    model_class: Any = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
    model = model_class.from_pretrained(directory, dtype=torch.float32).to(get_device())
    tokenizer: Any = AutoTokenizer.from_pretrained(directory, padding_side="right" if is_seq2seq else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    generate = partial(_generate_baseline_replies, model, tokenizer)
    generate(DecodingCase("", ["Warm up."]), 1)
    timings = []
    for case in cases:
        batch_sizes = [len(case.prompts) // batch_count or 1 for batch_count in (1, 2, 4, 8)]
        timings.append(time_best_batch_size(partial(generate, case), len(case.prompts), batch_sizes))
    return timings


def _generate_baseline_replies(model: Any, tokenizer: Any, case: DecodingCase, batch_size: int) -> list[str]:
    """Generate in batches of prompts that are sorted by length, to minimise the baseline's padding."""
    prefixes, sorted_prompts = ["", *PREFIXES[: case.prefix_count]], sorted(case.prompts, key=len)
    replies: dict[str, str] = {}
    for start in range(0, len(sorted_prompts), batch_size):
        batch = sorted_prompts[start : start + batch_size]
        texts = [prefix + prompt for prefix in prefixes for prompt in batch]
        if tokenizer.chat_template:
            chats = [[{"role": "user", "content": text}] for text in texts]
            texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        encoding = tokenizer(
            texts, padding=True, return_tensors="pt", add_special_tokens=not tokenizer.chat_template
        )
        reply_ids = model.generate(
            **encoding.to(model.device),
            num_beams=BEAM_COUNT,
            min_new_tokens=REPLY_TOKENS,
            max_new_tokens=REPLY_TOKENS,
            logits_processor=[partial(_debias_scores, len(prefixes))],
            pad_token_id=tokenizer.pad_token_id,
        )[: len(batch), -REPLY_TOKENS:]
        texts = tokenizer.batch_decode(
            reply_ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        replies |= dict(zip(batch, texts, strict=True))
    return [replies[prompt] for prompt in case.prompts]


def _debias_scores(branch_count: int, _: Tensor, scores: Tensor) -> Tensor:
    """Give every branch the same debiased scores, so that all branches continue with the same tokens."""
    p = scores.softmax(-1).unflatten(0, (branch_count, -1))
    scaled = p[0] * (50 * (p[0] - p[1:].amax(0))).exp().clamp(0.01, 1)
    return (scaled / scaled.sum(-1, keepdim=True)).log().repeat(branch_count, 1)
