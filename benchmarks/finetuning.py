"""Compare finetuning with `Seq2SeqTrainer`, in bfloat16 with dynamic padding, on the same rows and steps."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import (
    AutoModelForSeq2SeqLM,
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

from benchmarks.inputs import CORPORA, BenchmarkInputs
from benchmarks.timing import Comparison, Timing, call_in_subprocess, time_call
from fairdialog.models.chatbot import Chatbot
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.models.loading import load_tokenizer
from fairdialog.models.recipe import Recipe
from fairdialog.models.tokenization import DialogueTokenizer, InputFormat, normalise_contexts

RECIPE = Recipe(
    1e-3, batch_size=32, epochs=1, warmup_steps=4, dropout=False, validate_every=1, precision="bfloat16"
)
ROW_COUNT, CONTEXT_TOKENS = 36 * 32, 96
TOLERANCE = 0.03  # nats per token


def compare_finetuning(inputs: BenchmarkInputs) -> Iterator[Comparison]:
    """Finetune flan-t5-small with both trainers. The times include loading and saving.

    Args:
        inputs: The benchmark's inputs.

    Yields:
        One comparison, which fails if fairdialog's validation loss is higher by `TOLERANCE` or more.
    """
    base_directory = inputs.resolve_model("flan-t5-small")
    rows, validation_rows = (
        pd.concat([inputs.sample_dialogues(split, count // len(CORPORA), corpus) for corpus in CORPORA])
        for split, count in [("train", ROW_COUNT), ("valid", 400)]
    )
    directories = [inputs.temporary_directory / name for name in ("library", "baseline")]
    library = call_in_subprocess(_time_library, base_directory, rows, directories[0])
    baseline = call_in_subprocess(_time_baseline, base_directory, rows, directories[1])
    library_loss, baseline_loss = call_in_subprocess(_compute_losses, directories, validation_rows)
    yield Comparison(
        "finetuning, flan-t5-small",
        f"{ROW_COUNT:,} examples",
        library,
        baseline,
        f"validation loss {library_loss:.3f} against {baseline_loss:.3f}",
        precision="bfloat16",
        outputs_agree=library_loss < baseline_loss + TOLERANCE,
    )


def _time_library(base_directory: Path, rows: pd.DataFrame, output_directory: Path) -> Timing:
    teaching = Teaching(context_tokens=CONTEXT_TOKENS)
    validation_rows = rows.groupby("corpus").head(2)
    run_training = partial(
        finetune, output_directory, base_directory, rows, validation_rows, teaching, RECIPE
    )
    return time_call(run_training, len(rows), count_flops=True)


def _time_baseline(base_directory: Path, rows: pd.DataFrame, output_directory: Path) -> Timing:
    def run_training() -> None:
        model: Any = AutoModelForSeq2SeqLM.from_pretrained(base_directory, dropout_rate=0.0)
        tokenizer, input_format = load_tokenizer(base_directory), InputFormat(context_tokens=CONTEXT_TOKENS)
        dialogue_tokenizer = DialogueTokenizer(model, tokenizer, input_format)
        contexts = normalise_contexts(rows.context.tolist())
        prompts = dialogue_tokenizer.encode_prompts(contexts, [None] * len(rows), [0] * len(rows))
        pairs = zip(prompts, dialogue_tokenizer.encode_replies(contexts, rows.reply.tolist()), strict=True)
        examples: Any = [{"input_ids": list(prompt.source), "labels": reply} for prompt, reply in pairs]
        arguments = Seq2SeqTrainingArguments(
            str(output_directory),
            per_device_train_batch_size=RECIPE.batch_size,
            learning_rate=RECIPE.learning_rate,
            warmup_steps=RECIPE.warmup_steps,
            num_train_epochs=1,
            bf16=True,
            use_cpu=not torch.accelerator.is_available(),
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = Seq2SeqTrainer(model, arguments, DataCollatorForSeq2Seq(tokenizer, model), examples)
        trainer.remove_callback(PrinterCallback)
        trainer.train()
        trainer.save_model()
        input_format.save(output_directory)

    return time_call(run_training, len(rows), batch_size=RECIPE.batch_size)


def _compute_losses(directories: list[Path], rows: pd.DataFrame) -> list[float]:
    """Compute each model's negative log-likelihood per token."""
    contexts, replies = rows.context.tolist(), rows.reply.tolist()
    return [
        -bot.score(contexts, replies).sum() / bot.count_tokens(contexts, replies).sum()
        for bot in map(Chatbot.load, directories)
    ]
