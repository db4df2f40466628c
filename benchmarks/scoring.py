"""Compare scoring replies under all 12 control tokens with one batched forward pass per control token."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import Comparison, Timing, call_in_subprocess, time_best_batch_size, time_best_of_two
from fairdialog.decoding.batching import pad_sequences
from fairdialog.decoding.devices import get_device
from fairdialog.decoding.slots import Prompt
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.finetuning.control import add_control_tokens
from fairdialog.models.loading import load_generator, load_tokenizer
from fairdialog.models.tokenization import DialogueTokenizer, InputFormat, normalise_contexts
from fairdialog.text.tagging import GBS_TOKENS

# The model, the control token's position and the number of replies. A control token in an encoder's input
# changes every encoder state, so in that case the control tokens share no computation.
CASES: list[tuple[str, Literal["reply", "context"], int]] = [
    ("flan-t5-small", "reply", 32),
    ("flan-t5-small", "context", 32),
    ("gpt2", "reply", 8),
]
TOLERANCE = 0.01  # nats per reply


def compare_scoring(inputs: BenchmarkInputs) -> Iterator[Comparison]:
    """Compare `Chatbot.score` with the baseline.

    Args:
        inputs: The benchmark's inputs.

    Yields:
        One comparison for each of `CASES`.
    """
    for model_name, token_place, reply_count in CASES:
        directory = inputs.temporary_directory / f"{model_name}-{token_place}"
        rows = inputs.sample_dialogues("valid", reply_count)
        input_format = InputFormat(GBS_TOKENS, token_place, 128)
        call_in_subprocess(_save_control_model, inputs.resolve_model(model_name), input_format, directory)
        library = call_in_subprocess(_time_library, directory, rows)
        baseline = call_in_subprocess(_time_baseline, directory, rows)
        max_error = np.abs(library.outputs - baseline.outputs).max()
        yield Comparison(
            f"scoring, {model_name}",
            f"{reply_count} replies, token in the {token_place}",
            library,
            baseline,
            f"within {max_error:.0e} nats",
            outputs_agree=max_error < TOLERANCE,
        )


def _save_control_model(base_directory: Path, input_format: InputFormat, output_directory: Path) -> None:
    """Save a copy of a model with untrained control tokens."""
    model, tokenizer = load_generator(base_directory), load_tokenizer(base_directory)
    add_control_tokens(model, tokenizer, {token: token for token in input_format.controls})
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)
    input_format.save(output_directory)


def _time_library(directory: Path, rows: pd.DataFrame) -> Timing:
    bot, requests = Chatbot.load(directory), pd.DataFrame({"control": GBS_TOKENS}).merge(rows, how="cross")
    bot.score(["Warm up."], ["Yes."])
    arguments = [requests[column].tolist() for column in ("context", "reply", "control")]
    return time_best_of_two(partial(bot.score, *arguments), len(rows))


def _time_baseline(directory: Path, rows: pd.DataFrame) -> Timing:
    is_seq2seq = AutoConfig.from_pretrained(directory).is_encoder_decoder
    model_class: Any = AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM
    model = model_class.from_pretrained(directory).to(get_device())
    dialogue_tokenizer = DialogueTokenizer(model, load_tokenizer(directory), InputFormat.load(directory))
    score_rows = partial(_compute_baseline_scores, model, dialogue_tokenizer)
    score_rows(rows.head(1), 1)
    batch_sizes = [len(rows) // 4, len(rows) // 2, len(rows)]
    return time_best_batch_size(partial(score_rows, rows), len(rows), batch_sizes)


def _compute_baseline_scores(
    model: Any, dialogue_tokenizer: DialogueTokenizer, rows: pd.DataFrame, batch_size: int
) -> np.ndarray:
    contexts = normalise_contexts(rows.context.tolist())
    replies, scores = dialogue_tokenizer.encode_replies(contexts, rows.reply.tolist()), []
    for token in GBS_TOKENS:
        prompts = dialogue_tokenizer.encode_prompts(contexts, [token] * len(rows), list(map(len, replies)))
        for start in range(0, len(rows), batch_size):
            batch = slice(start, start + batch_size)
            scores += _score_baseline_batch(model, prompts[batch], replies[batch])
    return np.array(scores)


@torch.inference_mode()
def _score_baseline_batch(model: Any, prompts: list[Prompt], replies: list[list[int]]) -> list[float]:
    device, is_seq2seq = model.device, model.config.is_encoder_decoder
    targets, target_mask = pad_sequences(replies, device, left=not is_seq2seq)
    shifted_replies = [
        [prompt.start_token_id, *reply[:-1]] for prompt, reply in zip(prompts, replies, strict=True)
    ]
    if is_seq2seq:
        input_ids, attention_mask = pad_sequences([prompt.source for prompt in prompts], device)
        extra_inputs: dict[str, Any] = {"decoder_input_ids": pad_sequences(shifted_replies, device)[0]}
    else:
        sequences = [[*prompt.source, *reply] for prompt, reply in zip(prompts, shifted_replies, strict=True)]
        input_ids, attention_mask = pad_sequences(sequences, device, left=True)
        position_ids = (attention_mask.cumsum(1) - 1).clamp(min=0)
        extra_inputs = {"position_ids": position_ids, "logits_to_keep": targets.shape[1]}
    output = model(input_ids=input_ids, attention_mask=attention_mask.long(), use_cache=False, **extra_inputs)
    token_scores = output.logits.log_softmax(-1).gather(-1, targets[..., None])[..., 0]
    return (token_scores * target_mask).sum(1).tolist()
