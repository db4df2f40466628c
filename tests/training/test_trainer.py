"""Resuming, early stopping and the learning rate schedule of the training loop."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import fairdialog as fd
from fairdialog.models.finetuning import finetune
from fairdialog.training import trainer
from fairdialog.training.trainer import compute_learning_rate, read_history
from tests.support.training import DIALOGUE_ROWS, RECIPE, TEACHING, compute_mean_token_loss


@pytest.mark.parametrize("optimiser", ["adamw", "adamax"])
def test_interrupted_training_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch, optimiser):
    complete_directory, resumed_directory = tmp_path / "complete", tmp_path / "resumed"
    recipe = replace(RECIPE, optimiser=optimiser, patience=5)
    executed_steps = []

    def run_training(directory, rows=DIALOGUE_ROWS):
        finetune(directory, tiny("t5"), rows, DIALOGUE_ROWS, TEACHING, recipe)

    def interrupt_once(recipe, step, *args):
        executed_steps.append(step)
        if executed_steps == list(range(1, 9)):
            raise KeyboardInterrupt
        return compute_learning_rate(recipe, step, *args)

    run_training(complete_directory)
    monkeypatch.setattr(trainer, "compute_learning_rate", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run_training(resumed_directory)
    with pytest.raises(ValueError, match="other data or settings"):
        run_training(resumed_directory, DIALOGUE_ROWS.assign(reply="Something else."))
    run_training(resumed_directory)
    assert executed_steps[8:] == list(range(7, 13))
    expected, actual = (
        load_file(directory / "model.safetensors") for directory in (complete_directory, resumed_directory)
    )
    assert all(torch.equal(expected[name], actual[name]) for name in expected)
    pd.testing.assert_frame_equal(read_history(complete_directory), read_history(resumed_directory))


def test_early_stopping_keeps_the_best_weights(tiny, tmp_path):
    validation_rows = DIALOGUE_ROWS.assign(reply="Zebras quietly vex my jukebox")
    recipe = replace(RECIPE, steps=100, validate_every=0.05, patience=2)
    finetune(tmp_path, tiny("gpt2"), DIALOGUE_ROWS, validation_rows, TEACHING, recipe)
    validations = read_history(tmp_path).query("corpus == 'all'")
    assert validations.step.max() == validations.step[validations.kept].item() + 10 < 100
    loss = compute_mean_token_loss(fd.Chatbot.load(tmp_path), validation_rows)
    assert loss == pytest.approx(validations.loss.min(), abs=1e-4)


def test_plateau_schedule_matches_torch():
    losses = [5, 4, 4.5, 4.2, 4.1, 4.3, 4.4, 3, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5]
    recipe = replace(RECIPE, schedule="plateau")
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=3)
    for count, loss in enumerate(losses, 1):
        scheduler.step(loss)
        assert compute_learning_rate(recipe, 1, 99, losses[:count]) == optimiser.param_groups[0]["lr"]
