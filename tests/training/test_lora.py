"""Training with LoRA adapters, merging them, and saving them separately."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import fairdialog as fd
from fairdialog.models.classifier_training import Lesson, train_classifier
from fairdialog.models.finetuning import finetune
from fairdialog.models.recipe import Recipe
from fairdialog.training import trainer
from fairdialog.training.trainer import compute_learning_rate, read_history
from tests.support.training import DIALOGUE_ROWS, TEACHING, compute_mean_token_loss

LORA_RECIPE = Recipe(0.01, batch_size=8, steps=12, lora_rank=2)


@pytest.mark.parametrize(
    ("kind", "model_class"), [("t5", AutoModelForSeq2SeqLM), ("gpt2", AutoModelForCausalLM)]
)
def test_chatbot_update_has_the_lora_rank_and_loads_without_peft(tiny, tmp_path, kind, model_class):
    finetune(tmp_path, tiny(kind), DIALOGUE_ROWS, DIALOGUE_ROWS, TEACHING, LORA_RECIPE)
    before, after = (model_class.from_pretrained(path).state_dict() for path in (tiny(kind), tmp_path))
    assert before.keys() == after.keys()
    updates = [after[name] - before[name] for name in before if after[name].shape == before[name].shape]
    ranks = {int(torch.linalg.matrix_rank(torch.atleast_2d(update), atol=1e-5)) for update in updates}
    assert ranks == {0, 2}
    loss = compute_mean_token_loss(fd.Chatbot.load(tmp_path), DIALOGUE_ROWS)
    assert read_history(tmp_path).loss.iloc[-1] == pytest.approx(loss, rel=1e-4)


def test_classifier_training_resumes_and_its_adapter_matches_the_merged_model(tiny, tmp_path, monkeypatch):
    rows = pd.DataFrame({"text": ["What a day.", "Not again."] * 4, "label": ["good", "bad"] * 4})
    arguments = (str(tiny("nli")), rows, rows, Lesson(frozen_layers=0), replace(LORA_RECIPE, steps=24))

    def interrupt_training(recipe, step, *args):
        if step == 14:
            raise KeyboardInterrupt
        return compute_learning_rate(recipe, step, *args)

    train_classifier(tmp_path / "complete", *arguments)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "compute_learning_rate", interrupt_training)
        train_classifier(tmp_path / "resumed", *arguments)
    train_classifier(tmp_path / "resumed", *arguments)
    expected, actual = (load_file(tmp_path / name / "model.safetensors") for name in ("complete", "resumed"))
    assert all(torch.equal(expected[name], actual[name]) for name in expected)

    monkeypatch.chdir(tiny("nli").parent)  # the adapter's config names its base model without a directory
    merged, adapter = (fd.Classifier.load(tmp_path / "complete" / name) for name in (".", "adapter"))
    assert adapter.labels == ["bad", "good"]
    assert merged.predict(rows.text).argmax(1).tolist() == [1, 0] * 4
    np.testing.assert_allclose(adapter.predict(rows.text), merged.predict(rows.text), atol=1e-5)
