"""Load and save Hugging Face models, rejecting a wrong architecture, missing weights and custom code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
)
from transformers.activations import NewGELUActivation
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
)
from transformers.utils import logging as transformers_logging

from fairdialog.models.checkpoint import find_base_directory, is_pickle_trusted
from fairdialog.training.lora import merge_adapter

Family = Literal["chatbot", "classifier", "other"]

FAMILY_DESCRIPTIONS = {
    "chatbot": "a causal or encoder-decoder language model",
    "classifier": "a trained text classifier",
}
OTHER_HEAD_SUFFIXES = ("ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice", "EncoderModel")
UNSET_LIMIT = 1_000_000  # a tokenizer with no known maximum length reports a value above this
DEFAULT_LIMIT = 2048


def load_config(directory: Path) -> Any:
    """Load a model's configuration.

    Args:
        directory: The model directory.

    Returns:
        The transformers configuration.

    Raises:
        ValueError: If the model requires custom code, or transformers does not know its type.
    """
    try:
        return AutoConfig.from_pretrained(directory, trust_remote_code=False)
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise ValueError(
            f"The model in {directory} needs code of its own, which fairdialog does not run."
        ) from None


def get_class_names(config: Any) -> list[str]:
    """Return a classifier's class names.

    Args:
        config: The model's transformers configuration.

    Returns:
        The names, in the order of the model's outputs.
    """
    return [name for _, name in sorted((config.id2label or {}).items())]


def detect_family(directory: Path) -> Family:
    """Determine what a model can be used as, from its configuration alone.

    Args:
        directory: The model directory.

    Returns:
        "chatbot" for a causal or encoder-decoder language model, "classifier" for a sequence classifier, and
        "other" for anything else, such as a masked language model.

    Raises:
        ValueError: As in `load_config`.
    """
    config = load_config(directory)
    architecture, model_type = (config.architectures or [""])[0], config.model_type
    if architecture.endswith("ForSequenceClassification"):
        return "classifier"
    if architecture.endswith(OTHER_HEAD_SUFFIXES):
        return "other"
    if config.is_encoder_decoder:
        return "chatbot" if model_type in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES else "other"
    is_masked = model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False)
    return "chatbot" if model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not is_masked else "other"


def require_family(directory: Path, name: str, *allowed_families: Family) -> Family:
    """Check a model's family before any weights are loaded.

    Args:
        directory: The model directory.
        name: The model's name, with which the error message starts.
        *allowed_families: "chatbot", "classifier" or both.

    Returns:
        The model's family.

    Raises:
        ValueError: If the family is not allowed, or as in `load_config`.
    """
    if (family := detect_family(directory)) not in allowed_families:
        config = load_config(directory)
        architecture = (config.architectures or [config.model_type])[0]
        expected = " or ".join(FAMILY_DESCRIPTIONS[allowed] for allowed in allowed_families)
        raise ValueError(
            f"{name} is a {architecture}, and this needs {expected}. "
            "A masked language model, or a model with a head for another task, is not supported."
        )
    return family


def load_model(auto_class: Any, directory: Path, new_head: bool = False, **overrides: Any) -> PreTrainedModel:
    """Load a model in float32, and check that none of its weights is randomly initialised.

    Args:
        auto_class: A transformers class such as `AutoModelForCausalLM`.
        directory: A model directory, or an adapter directory, whose adapter is merged into its base model.
        new_head: Whether weights outside the pretrained body may be missing or have a different shape.
        **overrides: Keyword arguments of `from_pretrained`, such as `id2label`. Ignored for an adapter.

    Returns:
        The model, on the CPU.

    Raises:
        ValueError: If weights are missing, or the model requires custom code.
    """
    if base_directory := find_base_directory(directory):
        model = load_model(auto_class, base_directory, new_head=True, config=load_config(directory))
        return merge_adapter(model, directory).requires_grad_()
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()  # the error below replaces its warning about missing weights
    try:
        model, report = auto_class.from_pretrained(
            directory,
            dtype=torch.float32,
            trust_remote_code=False,
            use_safetensors=None if is_pickle_trusted() else True,
            output_loading_info=True,
            ignore_mismatched_sizes=new_head,
            **overrides,
        )
    finally:
        transformers_logging.set_verbosity(verbosity)
    missing_keys = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    if new_head:
        body_prefix = model.base_model_prefix
        missing_keys = [key for key in missing_keys if key.startswith(body_prefix) and "pooler" not in key]
    if missing_keys:
        raise ValueError(
            f"The model in {directory} is not a trained {type(model).__name__}: "
            f"{len(missing_keys)} weights are missing, such as {missing_keys[0]}."
        )
    # transformers computes the GELU of GPT-2 and T5 in eight operations; torch has it as one kernel.
    replace_layers(model, lambda layer: nn.GELU("tanh") if isinstance(layer, NewGELUActivation) else None)
    return model


def load_generator(directory: Path) -> PreTrainedModel:
    """Load a causal or encoder-decoder language model in float32.

    Args:
        directory: A model or adapter directory.

    Returns:
        The model, on the CPU.

    Raises:
        ValueError: If the model has another architecture, or as in `load_model`.
    """
    require_family(directory, f"The model in {directory}", "chatbot")
    auto_class = AutoModelForSeq2SeqLM if load_config(directory).is_encoder_decoder else AutoModelForCausalLM
    return load_model(auto_class, directory)


def load_tokenizer(directory: Path) -> Any:
    """Load a model's tokenizer.

    Args:
        directory: A model directory, or an adapter directory, for which the base model's tokenizer is loaded.

    Returns:
        The Hugging Face tokenizer.
    """
    return AutoTokenizer.from_pretrained(find_base_directory(directory) or directory, trust_remote_code=False)


def save_model(model: PreTrainedModel, tokenizer: Any, output_directory: Path) -> None:
    """Save a model and its tokenizer in the transformers format.

    Args:
        model: The model, which must not have been prepared for inference.
        tokenizer: Its tokenizer.
        output_directory: The directory, which is created if it does not exist.
    """
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)


def get_position_limit(model: PreTrainedModel, tokenizer: Any) -> int:
    """Return the maximum number of tokens in one input sequence.

    Args:
        model: The model.
        tokenizer: Its tokenizer.

    Returns:
        The smaller of the model's and the tokenizer's limits, or `DEFAULT_LIMIT` if neither has one.
    """
    limits = [getattr(model.config, "max_position_embeddings", None), tokenizer.model_max_length]
    return min((limit for limit in limits if limit and 0 < limit < UNSET_LIMIT), default=DEFAULT_LIMIT)


def replace_layers(model: nn.Module, build_replacement: Callable[[nn.Module], nn.Module | None]) -> None:
    """Replace a model's submodules in place.

    Args:
        model: The model.
        build_replacement: Maps a submodule to its replacement, or to None to keep it.
    """
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if (replacement := build_replacement(layer)) is not None:
                setattr(parent, name, replacement)
