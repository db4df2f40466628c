"""The training loop for every model, on any device and any number of processes, through Accelerate."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from numpy.typing import NDArray
from scipy.special import log_softmax
from torch import Tensor, nn
from transformers import PreTrainedModel

from fairdialog.data.digests import hash_values
from fairdialog.data.output import check_overwrite
from fairdialog.decoding.batching import LOG_INTERVAL_SECONDS, enable_sharding
from fairdialog.decoding.devices import has_accelerator, has_fast_bfloat16, tune_allocator
from fairdialog.training.checkpointing import (
    PROGRESS_FILE,
    HistoryRow,
    get_trainable_weights,
    load_progress,
    save_progress,
)
from fairdialog.training.lora import ADAPTER_DIRECTORY, add_lora, save_adapter
from fairdialog.training.sampling import sample_batches, sample_rows

log = logging.getLogger(__name__)

HISTORY_FILE = "history.parquet"
PLATEAU_PATIENCE, PLATEAU_FACTOR = 3, 0.5  # ParlAI's ReduceLROnPlateau defaults, which the thesis used


class TrainingConfig(Protocol):
    """The settings that the loop reads. `fairdialog.models.recipe.Recipe` implements this protocol.

    Its `repr` is part of the job digest, so it must be the same in every process.
    """

    @property
    def learning_rate(self) -> float:
        """The peak learning rate."""

    @property
    def batch_size(self) -> int:
        """The number of examples in a step, over all processes."""

    @property
    def optimiser(self) -> str:
        """The optimiser's name: "adamw" or "adamax"."""

    @property
    def schedule(self) -> str:
        """The learning rate schedule after the warm-up: "linear" or "plateau"."""

    @property
    def warmup_steps(self) -> int:
        """The number of steps over which the learning rate rises linearly to its peak."""

    @property
    def clip(self) -> float:
        """The maximum gradient norm."""

    @property
    def dropout(self) -> bool:
        """Whether dropout is enabled."""

    @property
    def patience(self) -> int | None:
        """The number of validations without improvement before early stopping, or None to disable it."""

    @property
    def precision(self) -> str:
        """The autocast precision: "float32", "bfloat16", or "auto" for bfloat16 where that is fast."""

    @property
    def lora_rank(self) -> int | None:
        """The rank of the LoRA adapters, or None to train the original weights."""

    def get_schedule(self, epoch_size: int, /) -> tuple[int, int]:
        """Convert the training's length and validation interval to steps.

        Args:
            epoch_size: The number of examples in an epoch.

        Returns:
            The maximum number of steps, and the number of steps between validations.
        """


class BaseModelSource(Protocol):
    """The model that training starts from. `fairdialog.models.checkpoint.Checkpoint` implements this."""

    @property
    def name(self) -> str:
        """The name that a saved adapter records as its base model."""

    @property
    def revision(self) -> str:
        """The revision of the weights, which is part of the job digest."""

    @property
    def path(self) -> Path:
        """The model's directory, which training refuses to overwrite."""


@dataclass(frozen=True)
class TrainingTask:
    """The data and the objective of a training job.

    Attributes:
        weights: Each row's relative sampling weight.
        epoch_size: The number of sampled rows that count as one epoch.
        encode: Converts row indices to examples that implement `TrainingExample`.
        compute_losses: Takes the model, wrapped for distributed training, and a batch of examples.
            Returns each example's summed loss.
        validate: Evaluates the model and returns history rows. The "loss" of the last row is the validation
            loss, which controls early stopping and the plateau schedule.
        base_model: The model that training starts from.
        inputs: The task's tables and settings. They are part of the job digest, so that the checkpoint of a
            different job is never resumed.
    """

    weights: NDArray[np.float64]
    epoch_size: int
    encode: Callable[[list[int]], Sequence[Any]]
    compute_losses: Callable[[nn.Module, Sequence[Any]], Tensor]
    validate: Callable[[PreTrainedModel], list[HistoryRow]]
    base_model: BaseModelSource
    inputs: Sequence[object]


def summarise_loss(losses: Sequence[float], target_counts: Sequence[int]) -> HistoryRow:
    """Compute the mean loss per target.

    Args:
        losses: Each example's summed loss.
        target_counts: The number of terms in each of those sums.

    Returns:
        A history row with the mean as "loss", its standard error over the examples as "error" (NaN for a
        single example), and the number of examples as "n".
    """
    sums, counts = np.asarray(losses, dtype=float), np.asarray(target_counts)
    loss = sums.sum() / counts.sum()
    residual_std = np.std(sums - loss * counts, ddof=1) if len(sums) > 1 else math.nan
    return {"loss": loss, "error": residual_std * len(sums) ** 0.5 / counts.sum(), "n": len(sums)}


def summarise_class_loss(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> HistoryRow:
    """Compute a classifier's mean cross-entropy and accuracy.

    Args:
        logits: Shape [example, class].
        labels: Each example's true class index.

    Returns:
        A history row with the keys of `summarise_loss`, and "accuracy".
    """
    losses = -log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    accuracy = float((logits.argmax(1) == labels).mean())
    return {**summarise_loss(losses, [1] * len(losses)), "accuracy": accuracy}


def train_model(
    model: PreTrainedModel,
    task: TrainingTask,
    recipe: TrainingConfig,
    output_directory: Path,
    seed: int,
    save_model: Callable[[], object],
) -> None:
    """Train a model, resuming from the checkpoint in the output directory if there is one.

    A checkpoint is written after every validation before the last step, and is deleted after `save_model`
    returns. With early stopping, the weights with the lowest validation loss are restored at the end.

    Args:
        model: The model, which is moved to this process's device and trained in place.
        task: The data and the objective.
        recipe: The optimisation settings.
        output_directory: The directory for the checkpoint, the history and a classifier's LoRA adapter.
        seed: The seed of the row order and of dropout.
        save_model: Saves the trained model. The main process calls it, after merging any LoRA adapters.

    Raises:
        ValueError: If the batch size is less than the number of processes, or the checkpoint is from a
            different job.
        OverwriteError: If `output_directory` is the base model's, or contains a model that fairdialog did
            not train.
        FloatingPointError: If the validation loss is not finite.
        OSError: If the checkpoint or the results cannot be written.
    """
    accelerator = Accelerator(cpu=not has_accelerator())
    device, rank, process_count = accelerator.device, accelerator.process_index, accelerator.num_processes
    if recipe.batch_size < process_count:
        raise ValueError(f"batch_size={recipe.batch_size} is less than the process count, {process_count}.")
    is_bfloat16 = recipe.precision == "bfloat16" or (recipe.precision == "auto" and has_fast_bfloat16(device))
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=is_bfloat16)
    max_steps, validation_interval = recipe.get_schedule(task.epoch_size)

    tune_allocator()
    # The error message names `folder`, the parameter of `finetune` and `train_classifier`.
    check_overwrite(
        output_directory, "folder", ["config.json"], markers=[HISTORY_FILE], source=task.base_model.path
    )
    peft_model = add_lora(model, recipe.lora_rank) if recipe.lora_rank else None
    model.to(device)  # type: ignore[arg-type]
    optimiser = _create_optimiser(model, recipe)
    job_digest = hash_values(task.base_model.revision, *task.inputs, recipe, seed)
    history, best_weights = load_progress(output_directory, job_digest, model, optimiser)
    wrapped_model, wrapped_optimiser = accelerator.prepare(model, optimiser)
    rng = np.random.default_rng(seed)
    rows = sample_rows(task.weights, min(task.epoch_size, max_steps * recipe.batch_size), rng)
    batches = sample_batches(rows, task.encode, recipe.batch_size, max_steps, rng)
    step = history[-1]["step"] if history else 0
    valid_losses = _get_validation_losses(history)
    # The training losses and target counts of this process's examples since the last validation.
    train_losses: list[Tensor] = []
    target_counts: list[int] = []
    last_log_time = time.monotonic()

    for batch, loss_divisor in islice(batches, step, None):
        if recipe.patience and _count_validations_since_best(valid_losses) >= recipe.patience:
            break
        step += 1
        # Seed every step, so that a resumed job has the same dropout masks as an uninterrupted one.
        torch.manual_seed(int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0]))
        for group in optimiser.param_groups:
            group["lr"] = compute_learning_rate(recipe, step, max_steps, valid_losses)
        wrapped_model.train(recipe.dropout)
        with autocast:
            losses = task.compute_losses(wrapped_model, batch[rank::process_count])
        accelerator.backward(losses.sum() * process_count / loss_divisor)
        accelerator.clip_grad_norm_(model.parameters(), recipe.clip)
        wrapped_optimiser.step()
        wrapped_optimiser.zero_grad()
        train_losses.append(losses.detach())
        target_counts += [example.target_count for example in batch[rank::process_count]]
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            log.info("training: step %d of %d", step, max_steps)
            last_log_time = time.monotonic()
        if step % validation_interval and step < max_steps:
            continue

        local_pairs = list(zip(torch.cat(train_losses).tolist(), target_counts, strict=True))
        all_pairs = accelerator.gather_for_metrics(local_pairs, use_gather_object=True)
        train_row = {"split": "train", **summarise_loss(*zip(*all_pairs, strict=True))}
        model.eval()
        with torch.no_grad(), autocast, enable_sharding():
            new_rows = [train_row, *task.validate(model)]
        if not math.isfinite(new_rows[-1]["loss"]):
            raise FloatingPointError(f"The loss is not finite at step {step}. Try a lower `learning_rate`.")
        history += [
            {"step": step, "epoch": step * recipe.batch_size / task.epoch_size, **row} for row in new_rows
        ]
        valid_losses, train_losses, target_counts = _get_validation_losses(history), [], []
        log.info("step %d: training loss %.3f, held-out loss %.3f", step, train_row["loss"], valid_losses[-1])
        if recipe.patience and _count_validations_since_best(valid_losses) == 0:
            weights = get_trainable_weights(model)
            best_weights = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        if accelerator.is_main_process and step < max_steps:
            save_progress(output_directory, job_digest, model, optimiser, history, best_weights)

    model.load_state_dict(best_weights, strict=False)
    if accelerator.is_main_process:
        table = pd.DataFrame(history)
        kept_step = table.step.unique()[np.argmin(valid_losses) if recipe.patience else -1]
        table.assign(kept=table.step == kept_step).to_parquet(output_directory / HISTORY_FILE)
        if peft_model is not None:
            if not model.can_generate():
                save_adapter(peft_model, task.base_model.name, output_directory / ADAPTER_DIRECTORY)
            peft_model.merge_and_unload()
        save_model()
        (output_directory / PROGRESS_FILE).unlink(missing_ok=True)
    accelerator.wait_for_everyone()


def read_history(directory: Path) -> pd.DataFrame:
    """Read the history of a finished training job.

    Args:
        directory: The job's output directory.

    Returns:
        For each validation, one row for the training loss and the rows of `TrainingTask.validate`. The
        columns include "step", "epoch", "split", "loss", and "kept", which marks the saved weights' step.

    Raises:
        FileNotFoundError: If the directory contains no history.
    """
    return pd.read_parquet(directory / HISTORY_FILE)


def compute_learning_rate(
    recipe: TrainingConfig, step: int, max_steps: int, valid_losses: Sequence[float]
) -> float:
    """Compute a step's learning rate. This is a pure function, so a checkpoint needs no scheduler state.

    Args:
        recipe: The optimisation settings.
        step: The step, counted from 1.
        max_steps: The last step of the linear schedule.
        valid_losses: The validation losses so far, for the plateau schedule.

    Returns:
        The learning rate.
    """
    if step <= recipe.warmup_steps:
        return recipe.learning_rate * step / recipe.warmup_steps
    if recipe.schedule == "linear":
        return recipe.learning_rate * (max_steps - step + 1) / (max_steps - recipe.warmup_steps)
    learning_rate, best_loss, plateau_length = recipe.learning_rate, math.inf, 0
    for loss in valid_losses:
        best_loss, plateau_length = (loss, 0) if loss < best_loss else (best_loss, plateau_length + 1)
        if plateau_length > PLATEAU_PATIENCE:
            learning_rate, plateau_length = learning_rate * PLATEAU_FACTOR, 0
    return learning_rate


def _create_optimiser(model: nn.Module, recipe: TrainingConfig) -> torch.optim.Optimizer:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if recipe.optimiser == "adamax":
        return torch.optim.Adamax(weights, recipe.learning_rate)
    return torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=0, fused=True)


def _get_validation_losses(history: list[HistoryRow]) -> list[float]:
    """Get the loss of the last history row of each validation."""
    return list({row["step"]: row["loss"] for row in history}.values())


def _count_validations_since_best(valid_losses: Sequence[float]) -> int:
    """Count the validations after the one with the lowest loss."""
    return len(valid_losses) - 1 - int(np.argmin(valid_losses)) if valid_losses else 0
