"""An attention implementation for decoding steps, registered with transformers.

Inside `use_step_layout`, slots that share an encoder output attend to one copy of it, and a CPU computes
attention with few queries at memory bandwidth. Outside it, this is transformers' fused SDPA attention.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from fairdialog.decoding.slots import SlotGrid

STEP_ATTENTION = "fairdialog"
MAX_THIN_QUERIES = 16
UNSUPPORTED_ARGUMENTS = ("softcap", "s_aux")  # these change the formula, so they need the fused kernel
_compute_fused_attention = AttentionInterface()["sdpa"]
_step_layout: ContextVar[tuple[SlotGrid, Tensor | None] | None] = ContextVar("step_layout", default=None)


def multiply_thin_matrices(weights: Tensor, table: Tensor) -> Tensor:
    """Compute `weights @ table` for few queries, without copying `table`.

    Each output is a weighted sum of the table's vectors, which is an embedding bag. That kernel reads the
    vectors in place, whereas a batched product would first repack every small matrix. If the strides of
    `table` do not allow this, the batched product is used.

    Args:
        weights: Shape [row, head, query, n].
        table: Shape [row, head, n, m], typically a view of a key-value cache.

    Returns:
        The product, of shape [row, head, query, m].
    """
    shape, strides = table.shape[:3], table.stride()[:3]
    # View the storage as one matrix of vectors, whose pitch is the distance between adjacent vectors.
    pitch = min((stride for size, stride in zip(shape, strides, strict=True) if size > 1), default=0)
    if table.stride(3) != 1 or pitch < table.shape[3] or any(stride % pitch for stride in strides):
        return weights @ table
    vector_strides = tuple(stride // pitch for stride in strides)
    vector_count = 1 + sum((size - 1) * stride for size, stride in zip(shape, vector_strides, strict=True))
    required_bytes = (table.storage_offset() + vector_count * pitch) * table.element_size()
    if required_bytes > table.untyped_storage().nbytes():
        return weights @ table
    sums = nn.functional.embedding_bag(
        _build_bag_indices(weights.shape, vector_strides),
        table.as_strided((vector_count, pitch), (pitch, 1)),
        mode="sum",
        per_sample_weights=weights.reshape(-1, shape[2]),
    )
    return sums.view(*weights.shape[:3], pitch)[..., : table.shape[3]]


@contextmanager
def use_step_layout(grid: SlotGrid, source_mask: Tensor | None = None) -> Iterator[None]:
    """Mark the forward passes inside the block as decoding steps.

    Args:
        grid: The assignment of slots to sources.
        source_mask: The mask that the model passes to its cross-attention layers. An attention call is
            recognised as cross-attention by the identity of this tensor. None for a causal model.
    """
    reset_token = _step_layout.set((grid, source_mask))
    try:
        yield
    finally:
        _step_layout.reset(reset_token)


def set_attention(model: PreTrainedModel, name: str) -> None:
    """Set the attention implementation of a model and its submodels, which may each have their own config.

    Args:
        model: The model, which is modified in place.
        name: An implementation that is registered with transformers, such as "sdpa" or `STEP_ATTENTION`.
    """
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            module.set_attn_implementation(name)


def compute_step_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """Compute attention, with the signature that transformers' `AttentionInterface` requires.

    In cross-attention, all slots of a grid row become queries on that row's single copy of the keys.

    Args:
        module: The calling attention layer.
        query: Shape [batch, head, query, channel].
        key: Shape [batch, key-value head, position, channel]. In cross-attention, the batch is the grid rows.
        value: Shaped like `key`.
        attention_mask: A boolean or additive mask, or None.
        **kwargs: The layer's other arguments, such as `scaling` and `position_bias`.

    Returns:
        The output, of shape [batch, query, head, channel], and None for the attention weights.
    """
    if (layout := _step_layout.get()) is None:
        return _compute_fused_attention(module, query, key, value, attention_mask, **kwargs)
    grid, source_mask = layout
    if source_mask is None or attention_mask is not source_mask:
        return _compute_attention(module, query, key, value, attention_mask, **kwargs), None
    if kwargs.get("position_bias") is not None:  # T5's bias has one row per position, shared by all slots
        kwargs["position_bias"] = kwargs["position_bias"].repeat(1, 1, grid.column_count, 1)
    # [row, head, column * position, channel]
    folded_query = grid.fold_slots(query.transpose(1, 2)).flatten(1, 2).transpose(1, 2)
    output = _compute_attention(module, folded_query, key, value, attention_mask, **kwargs)
    return grid.unfold_slots(output.unflatten(1, (grid.column_count, -1))), None


def _compute_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **kwargs: Any
) -> Tensor:
    """Use two thin products on a CPU with few queries, where they are faster than the fused kernel."""
    row_count, head_count, query_count, channel_count = query.shape
    supports_mask = query_count == 1 if mask is None else mask.is_floating_point()
    supports_arguments = all(kwargs.get(name) is None for name in UNSUPPORTED_ARGUMENTS)
    if not (query.is_cpu and query_count <= MAX_THIN_QUERIES and supports_mask and supports_arguments):
        key = key if key.stride(-1) == 1 else key.contiguous()  # otherwise SDPA uses its slowest kernel
        return _compute_fused_attention(module, query, key, value, mask, **kwargs)[0]
    grouped_shape = (row_count, key.shape[1], -1)  # heads that share their keys become additional queries
    scaling = kwargs.get("scaling") or channel_count**-0.5
    scores = multiply_thin_matrices(query.reshape(*grouped_shape, channel_count), key.mT) * scaling
    scores = scores.view(row_count, head_count, query_count, -1)
    for bias in (kwargs.get("position_bias"), mask):
        if bias is not None:
            scores += bias
    output = multiply_thin_matrices(scores.softmax(-1).view(*grouped_shape, key.shape[2]), value)
    return output.reshape(row_count, head_count, query_count, -1).transpose(1, 2).contiguous()


@lru_cache(maxsize=4)  # every layer of a step uses the same few shapes
def _build_bag_indices(shape: torch.Size, strides: tuple[int, ...]) -> Tensor:
    """Build the indices [row * head * query, n] of the vectors that each embedding bag sums."""
    rows, heads, _, vectors = (torch.arange(size) for size in shape)
    offsets = rows[:, None] * strides[0] + heads * strides[1]
    return (offsets[..., None, None] + vectors * strides[2]).expand(shape).reshape(-1, len(vectors))


AttentionInterface.register(STEP_ATTENTION, compute_step_attention)
AttentionMaskInterface.register(STEP_ATTENTION, AttentionMaskInterface()["sdpa"])
