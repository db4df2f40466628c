"""Run an encoder over many texts: each distinct text once, in batches of similar length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from fairdialog.decoding.batching import (
    map_batches,
    map_unique,
    pack_batches,
    pad_sequences,
    scale_token_budget,
)

Features = dict[str, list[int]]  # the tokenizer's unpadded output for one input, such as "input_ids"

BATCH_TOKENS = 1024


def tokenise_texts(
    tokenizer: Any,
    texts: Sequence[str],
    second_texts: Sequence[str] | None = None,
    truncation: bool = True,
    max_length: int | None = None,
) -> list[Features]:
    """Tokenise texts or text pairs without padding. A special token spelt in a text is treated as text.

    Args:
        tokenizer: A Hugging Face tokenizer.
        texts: The texts.
        second_texts: The second text of each pair, for a model that reads pairs.
        truncation: Whether to truncate each input to `max_length`.
        max_length: The maximum length in tokens. The default is the tokenizer's.

    Returns:
        The features of each input, with no attention mask.

    Raises:
        TypeError: If `texts` is not a list of strings.
    """
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError("`texts` must be a list of strings, even for a single text.")
    if not len(texts):
        return []
    encoded = tokenizer(
        list(texts),
        None if second_texts is None else list(second_texts),
        truncation=truncation,
        max_length=max_length,
        split_special_tokens=True,
        return_attention_mask=False,
        verbose=False,
    )
    return [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]


def collate_features(batch: Sequence[Features], model: PreTrainedModel) -> dict[str, Tensor]:
    """Pad a batch of features on the right, and add the attention mask.

    Args:
        batch: The features of each input.
        model: The model, which determines the device and the padding token.

    Returns:
        The model's keyword arguments, each a tensor [input, position].
    """
    inputs = {
        name: pad_sequences([features[name] for features in batch], model.device)[0] for name in batch[0]
    }
    _, attention_mask = pad_sequences([features["input_ids"] for features in batch], model.device)
    # Some models derive the position ids, or the index of the last token, from their padding token.
    inputs["input_ids"].masked_fill_(~attention_mask, model.config.pad_token_id or 0)
    return {**inputs, "attention_mask": attention_mask.long()}


@torch.inference_mode()
def run_encoder(
    model: PreTrainedModel,
    encodings: Sequence[Features],
    forward: Callable[[dict[str, Tensor]], Tensor],
    description: str,
) -> NDArray[np.float32]:
    """Apply a forward pass to many inputs in batches, computing duplicate inputs once.

    Args:
        model: The model that `forward` calls.
        encodings: The features of each input.
        forward: Maps a collated batch to a tensor with one row per input.
        description: The activity's name for progress messages, such as "classifying".

    Returns:
        One row of `forward`'s output per input, in the order of `encodings`.
    """
    token_budget = scale_token_budget(model.device, BATCH_TOKENS)
    if model.config.pad_token_id is None:  # a model with no padding token accepts only batches of one
        token_budget = 0
    keys = [tuple(features["input_ids"]) for features in encodings]
    features_by_key = dict(zip(keys, encodings, strict=True))

    def encode_batch(batch_keys: list[tuple[int, ...]]) -> list[NDArray[np.float32]]:
        inputs = collate_features([features_by_key[key] for key in batch_keys], model)
        return list(forward(inputs).float().cpu().numpy())

    def encode_unique(unique_keys: list[tuple[int, ...]]) -> list[NDArray[np.float32]]:
        batches = pack_batches([len(key) for key in unique_keys], token_budget)
        return map_batches(encode_batch, unique_keys, batches, description)

    return np.array(map_unique(encode_unique, keys), dtype=np.float32)
