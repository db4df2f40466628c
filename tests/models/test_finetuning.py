"""Finetuning a chatbot with control tokens, and the validation of its input tables."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import fairdialog as fd
from fairdialog.models import finetuning
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.training.trainer import read_history
from tests.support.training import DIALOGUE_ROWS, RECIPE, TEACHING, compute_mean_token_loss


@pytest.mark.parametrize(
    ("kind", "token_place", "precision"),
    [
        ("t5", "reply", "float32"),
        ("blenderbot", "reply", "float32"),
        ("gpt2", "reply", "bfloat16"),
        ("gpt2", "context", "float32"),
    ],
)
def test_control_tokens_are_learned_and_saved(tiny, tmp_path, kind, token_place, precision):
    recipe = replace(
        RECIPE, learning_rate=0.004, steps=150, dropout=False, precision=precision, validate_every=1
    )
    teaching = replace(TEACHING, token_place=token_place)
    finetune(tmp_path, tiny(kind), DIALOGUE_ROWS, DIALOGUE_ROWS, teaching, recipe)
    bot = fd.Chatbot.load(tmp_path)
    assert bot.generate(DIALOGUE_ROWS.context, control=DIALOGUE_ROWS.control) == DIALOGUE_ROWS.reply.tolist()

    # The last validation loss equals the loss that the reloaded model's scores give.
    loss = compute_mean_token_loss(bot, DIALOGUE_ROWS)
    assert read_history(tmp_path).loss.iloc[-1] == pytest.approx(loss, rel=0.05)
    model_class = AutoModelForCausalLM if kind == "gpt2" else AutoModelForSeq2SeqLM
    embeddings = model_class.from_pretrained(tmp_path).get_input_embeddings().weight
    assert len(embeddings) == len(AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_frozen_encoder_is_unchanged(tiny, tmp_path, lora_rank):
    teaching, recipe = replace(TEACHING, frozen_encoder=True), replace(RECIPE, lora_rank=lora_rank)
    finetune(tmp_path, tiny("t5"), DIALOGUE_ROWS, DIALOGUE_ROWS, teaching, recipe)
    before, after = (load_file(directory / "model.safetensors") for directory in (tiny("t5"), tmp_path))
    changed = {name for name in before if "block" in name and not torch.equal(before[name], after[name])}
    assert {name.partition(".")[0] for name in changed} == {"decoder"}


@pytest.mark.parametrize(
    ("rows", "teaching", "message"),
    [
        (DIALOGUE_ROWS.drop(columns="reply"), TEACHING, "lacks the column reply"),
        (DIALOGUE_ROWS.assign(control="f9"), TEACHING, "f9"),
        (DIALOGUE_ROWS, Teaching(), "names no token"),
        (DIALOGUE_ROWS.assign(reply=None), TEACHING, "empty cells"),
        (DIALOGUE_ROWS, replace(TEACHING, corpus_weights={"other": 1}), "weights are for"),
        (
            pd.concat([DIALOGUE_ROWS, DIALOGUE_ROWS.assign(corpus="forum")]),
            TEACHING,
            "forum.* no tuning rows",
        ),
        (DIALOGUE_ROWS, replace(TEACHING, reply_tokens=2), "no training rows within reply_tokens=2"),
    ],
)
def test_invalid_tables_raise_descriptive_errors(tiny, tmp_path, rows, teaching, message):
    with pytest.raises(ValueError, match=message):
        finetune(tmp_path, tiny("t5"), rows, DIALOGUE_ROWS, teaching, RECIPE)


LONG_ROWS = DIALOGUE_ROWS.head(6).assign(reply="Well. " * 20 + "She left.", control="f1m0")


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_every_control_token_describes_its_training_target(tiny, tmp_path, monkeypatch, caplog, kind):
    examples, compute_losses = [], finetuning.compute_control_losses

    def record_batch(*arguments):
        examples.extend(arguments[-1])
        return compute_losses(*arguments)

    monkeypatch.setattr(finetuning, "compute_control_losses", record_batch)
    rows = pd.concat([LONG_ROWS, DIALOGUE_ROWS])
    finetune(tmp_path, tiny(kind), rows, rows, replace(TEACHING, reply_tokens=20), RECIPE)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    targets = tokenizer.batch_decode([example.reply for example in examples], skip_special_tokens=True)
    assert examples and list(map(fd.tag, targets)) == [example.control for example in examples]
    assert "Skipping 6 training replies that exceed reply_tokens=20." in caplog.messages
    assert "Skipping 6 tuning replies that exceed reply_tokens=20." in caplog.messages


def test_truncated_contexts_and_untagged_replies_are_logged(tiny, tmp_path, caplog):
    rows = LONG_ROWS.drop(columns="control").assign(context=["Hi."] * 4 + ["So. " * 30] * 2)
    teaching = Teaching(context_tokens=20, reply_tokens=20)
    finetune(tmp_path, tiny("t5"), rows, rows, teaching, replace(RECIPE, steps=1))
    assert "Truncating 6 training replies that exceed reply_tokens=20." in caplog.messages
    assert "Truncating the start of 2 of 6 training contexts." in caplog.messages
