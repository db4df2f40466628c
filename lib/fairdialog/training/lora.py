"""Low-rank adaptation (LoRA; Hu et al. 2022) through peft, which is imported lazily because that is slow."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

ADAPTER_DIRECTORY = "adapter"  # inside the directory of a finetuned classifier


def add_lora(model: PreTrainedModel, rank: int) -> Any:
    """Add adapters to the linear layers that are not frozen, and then freeze the original weights.

    A classifier's head stays fully trainable.

    Args:
        model: The model, which is modified in place.
        rank: The adapters' rank. LoRA's alpha is twice this.

    Returns:
        The `PeftModel` that wraps `model`.
    """
    from peft import LoraConfig, get_peft_model

    layers = ((name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Linear | Conv1D))
    config = LoraConfig(
        task_type=None if model.can_generate() else "SEQ_CLS",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=[name for name, layer in layers if not layer.weight.requires_grad] or None,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
    )
    return get_peft_model(model, config)


@torch.no_grad()
def save_adapter(peft_model: Any, base_name: str, directory: Path) -> None:
    """Save a model's adapter in float16, in peft's format.

    The trainable weights in memory are rounded to float16 too, so that the merged model and the saved adapter
    give the same outputs.

    Args:
        peft_model: The result of `add_lora`, which is modified in place.
        base_name: The base model's name, which is recorded in the adapter's config.
        directory: The adapter's directory, which is created if it is missing.
    """
    from peft import get_peft_model_state_dict

    for weight in peft_model.parameters():
        if weight.requires_grad:
            weight.copy_(weight.half())
    config = peft_model.peft_config["default"]
    config.base_model_name_or_path, config.target_modules = base_name, sorted(config.target_modules)
    config.exclude_modules = config.exclude_modules and sorted(config.exclude_modules)
    config.save_pretrained(directory)
    peft_model.config.save_pretrained(directory)
    weights = get_peft_model_state_dict(peft_model, save_embedding_layers=False)
    half_weights = {name: weight.half() for name, weight in weights.items()}
    save_file(half_weights, directory / "adapter_model.safetensors")


def merge_adapter(model: PreTrainedModel, directory: Path) -> PreTrainedModel:
    """Load an adapter and merge it into its base model's weights.

    Args:
        model: The base model, which is modified in place.
        directory: The adapter's directory.

    Returns:
        The merged model, without peft's wrappers.
    """
    from peft import PeftModel

    return PeftModel.from_pretrained(model, directory).merge_and_unload()
