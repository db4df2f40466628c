"""Save and restore the state of a training job, so that an interrupted job can resume.

The checkpoint is one safetensors file, so loading it executes no code. It is a stored format: the keys are
"model/<parameter>", "best/<parameter>" and "<parameter index>/<optimiser state>", and the metadata are "job"
and "history".
"""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

log = logging.getLogger(__name__)
HistoryRow = dict[str, Any]
Weights = Mapping[str, Tensor]

PROGRESS_FILE = "progress.safetensors"


def get_trainable_weights(model: nn.Module) -> dict[str, Tensor]:
    """Get the parameters that require gradients.

    Args:
        model: The model.

    Returns:
        The parameters by name, detached but not copied.
    """
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def save_progress(
    directory: Path,
    job_digest: str,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    history: list[HistoryRow],
    best_weights: Weights,
) -> None:
    """Replace the checkpoint atomically.

    Args:
        directory: The job's output directory.
        job_digest: The digest of the job's base model, data and settings.
        model: The model, whose trainable weights are saved.
        optimiser: The optimiser, whose state is saved.
        history: The history so far. Its last row gives the step after which training resumes.
        best_weights: The weights with the lowest validation loss, or an empty mapping without early stopping.

    Raises:
        OSError: If the write fails. The previous checkpoint is then unchanged.
    """
    groups = {"model": get_trainable_weights(model), "best": best_weights, **optimiser.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": tensor.contiguous() for group in groups for name, tensor in groups[group].items()
    }
    rows = pd.DataFrame(history).to_dict("records")  # converts numpy scalars, which JSON cannot serialise
    temporary_path = directory / f"{PROGRESS_FILE}.partial"
    try:
        save_file(tensors, temporary_path, {"job": job_digest, "history": json.dumps(rows)})
        temporary_path.replace(directory / PROGRESS_FILE)
    except SafetensorError as error:
        raise OSError(f"Cannot write the training's progress in {directory}: {error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def load_progress(
    directory: Path, job_digest: str, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[list[HistoryRow], Weights]:
    """Restore a model and its optimiser from the checkpoint, if there is one.

    Args:
        directory: The job's output directory, which is created if it is missing.
        job_digest: The digest of the job's base model, data and settings.
        model: The model, which is modified in place.
        optimiser: The optimiser, which is modified in place.

    Returns:
        The history and the best weights. Both are empty if there is no checkpoint.

    Raises:
        ValueError: If the checkpoint has a different job digest.
    """
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / PROGRESS_FILE
    if not path.is_file():
        return [], {}
    groups: dict[str, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
        if metadata["job"] != job_digest:
            raise ValueError(f"{path} is from a job with other data or settings. Choose another directory.")
        for key in file.keys():  # noqa: SIM118
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    model.load_state_dict(groups.pop("model"), strict=False)
    history, best_weights = json.loads(metadata["history"]), groups.pop("best", {})
    optimiser_state = {int(index): state for index, state in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": optimiser_state})
    log.info("training resumes after step %d", history[-1]["step"])
    return history, best_weights
