"""Key-value cache layers that avoid copies while decoding, and helpers for transformers' cache interface.

Keys and values have shape [row, head, position, channel], unless a comment gives another.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, DynamicLayer, PreTrainedModel


def accepts_argument(model: PreTrainedModel, argument: str) -> bool:
    """Check a model's `forward` signature.

    Args:
        model: The model.
        argument: A parameter name.

    Returns:
        Whether `forward` declares that parameter.
    """
    return argument in _get_parameter_names(type(model).forward)


def get_cache_argument(model: PreTrainedModel) -> str:
    """Get the name of the cache in a model's arguments and outputs, which depends on transformers' version.

    Args:
        model: The model.

    Returns:
        "cache" or "past_key_values".
    """
    return "cache" if accepts_argument(model, "cache") else "past_key_values"


def has_plain_cache(model: PreTrainedModel) -> bool:
    """Check whether every layer of a model caches all its keys and values.

    Args:
        model: The model.

    Returns:
        False if any layer has a sliding window or a recurrent state.
    """
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)


def iterate_cache_layers(kv_cache: Cache) -> Iterator[tuple[Any, Any]]:
    """Iterate over the content of a cache.

    Args:
        kv_cache: A cache that a forward pass has filled.

    Returns:
        An iterator over each layer's keys and values.
    """
    return ((layer.keys, layer.values) for layer in kv_cache.layers)  # type: ignore[union-attr]


class PreallocatedLayer(DynamicLayer):
    """A cache layer whose buffers are allocated once, so that a step copies only its new tokens.

    Args:
        row_count: The number of rows.
        capacity: The maximum number of positions in a row.
        length: The number of positions that are reserved for the prefill. `update` appends after them.
    """

    def __init__(self, row_count: int, capacity: int, length: int) -> None:
        super().__init__()
        self.row_count, self.capacity, self.length = row_count, capacity, length
        self.buffers: list[Tensor] = []  # the keys and the values, allocated by the first write

    def write_states(self, rows: Tensor | slice, start: int, keys: Tensor, values: Tensor) -> None:
        """Write keys and values to the buffers, without changing `length`.

        Args:
            rows: The rows to write to.
            start: The first position to write to.
            keys: The keys.
            values: The values.
        """
        if not self.buffers:
            # Zero the buffers: a masked or unwritten position is still multiplied, and must not be NaN.
            buffers = _allocate_buffers(keys, values, self.row_count, self.capacity)
            self.buffers = [buffer.zero_() for buffer in buffers]
        for buffer, states in zip(self.buffers, (keys, values), strict=True):
            buffer[rows, :, start : start + states.shape[2]] = states

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        """Append a step's keys and values.

        Args:
            key_states: The new keys.
            value_states: The new values.

        Returns:
            Views of all keys and values so far.
        """
        self.write_states(slice(None), self.length, key_states, value_states)
        self.length += key_states.shape[2]
        return self.buffers[0][:, :, : self.length], self.buffers[1][:, :, : self.length]

    def get_seq_length(self) -> int:
        """Get the cache's length.

        Returns:
            The number of positions in use.
        """
        return self.length

    def batch_select_indices(self, indices: Tensor) -> None:
        """Keep some rows, moving them to the start of the existing buffers.

        Args:
            indices: The rows to keep, at most `row_count` of them.
        """
        self.row_count = len(indices)
        for buffer in self.buffers:
            buffer[: self.row_count, :, : self.length] = buffer[indices, :, : self.length]
        self.buffers = [buffer[: self.row_count] for buffer in self.buffers]


class CrossAttentionLayer(DynamicLayer):
    """A cache layer for the keys and values of the encoder's output, which are written once."""

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        """Replace the keys and values with copies in the memory layout that is fastest on their device.

        Args:
            key_states: The keys.
            value_states: The values.

        Returns:
            The copies.
        """
        keys, values = _allocate_buffers(key_states, value_states, len(key_states), key_states.shape[2])
        self.keys, self.values, self.is_initialized = keys.copy_(key_states), values.copy_(value_states), True
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Select rows, preserving the memory layout.

        Args:
            beam_idx: The rows to keep.
        """
        if self.keys is not None and self.values is not None:
            self.update(self.keys[beam_idx], self.values[beam_idx])


class BeamLayer(DynamicLayer):
    """A cache layer that defers beam reordering to the next `update`, so that a step makes only one copy."""

    def __init__(self) -> None:
        super().__init__()
        self.buffers: list[Tensor] = []  # the keys and the values: [position, slot, head, channel]
        self.parents: Tensor | None = None  # the pending reordering

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Record a reordering, which the next `update` applies.

        Args:
            beam_idx: For each new slot, the index of its parent slot.
        """
        self.parents = beam_idx if self.parents is None else self.parents[beam_idx]

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        """Apply the pending reordering, and append a step's keys and values.

        Args:
            key_states: The new keys.
            value_states: The new values.

        Returns:
            Views of all keys and values so far.
        """
        buffers = [key_states.permute(2, 0, 1, 3), value_states.permute(2, 0, 1, 3)]
        if self.buffers:
            buffers = list(map(self._concatenate_states, self.buffers, buffers))
        self.buffers, self.parents = buffers, None
        return buffers[0].permute(1, 2, 0, 3), buffers[1].permute(1, 2, 0, 3)

    def get_seq_length(self) -> int:
        """Get the cache's length.

        Returns:
            The number of cached positions.
        """
        return len(self.buffers[0]) if self.buffers else 0

    def _concatenate_states(self, past_states: Tensor, new_states: Tensor) -> Tensor:
        length = len(past_states)
        states = new_states.new_empty((length + len(new_states), *new_states.shape[1:]))
        if self.parents is None:
            states[:length] = past_states
        else:
            torch.index_select(past_states, 1, self.parents, out=states[:length])
        states[length:] = new_states
        return states


def _allocate_buffers(keys: Tensor, values: Tensor, row_count: int, capacity: int) -> list[Tensor]:
    """Allocate uninitialised key and value buffers. Transposed keys multiply faster on a CPU."""
    _, head_count, _, channel_count = keys.shape
    return [
        keys.new_empty((row_count, head_count, channel_count, capacity)).mT
        if keys.is_cpu
        else keys.new_empty((row_count, head_count, capacity, channel_count)),
        values.new_empty((row_count, head_count, capacity, values.shape[3])),
    ]


@cache
def _get_parameter_names(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
