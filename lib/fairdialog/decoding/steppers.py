"""The implementations of `Stepper`: two for causal models, and one for encoder-decoder models."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, DynamicCache, EncoderDecoderCache, PreTrainedModel

from fairdialog.decoding.attention import STEP_ATTENTION, use_step_layout
from fairdialog.decoding.batching import pack_batches, pad_sequences, scale_token_budget
from fairdialog.decoding.kv_cache import (
    BeamLayer,
    CrossAttentionLayer,
    PreallocatedLayer,
    accepts_argument,
    get_cache_argument,
    has_plain_cache,
    iterate_cache_layers,
)
from fairdialog.decoding.slots import SlotGrid, SlotIndices, Source, flatten_lists

PREFILL_TOKENS = 512  # per forward pass, which limits padding and keeps the activations in a CPU's cache


class TreeStepper:
    """A stepper for causal models that keeps all continuations of a source in one row of the cache.

    The attention mask limits each slot to its own history, so reordering beams only permutes the mask, and
    copies no key or value.

    Args:
        model: A model for which `supports_model` is true.
        branches: The sources of each branch. The constructor prefills them.
        cache_capacity: The number of tokens that may be appended to each row, over all its slots.
    """

    def __init__(
        self, model: PreTrainedModel, branches: Sequence[Sequence[Source]], cache_capacity: int
    ) -> None:
        lengths, device = [len(source) for source in flatten_lists(branches)], model.device
        self.model = model
        self.cache_length = max(lengths)
        self.grid = SlotGrid(np.arange(len(lengths)), len(lengths), device)
        self.positions = torch.tensor(lengths, device=device)  # [slot]: the next token's position id
        max_length = self.cache_length + cache_capacity
        # [slot, cache position]
        self.attention_mask = torch.arange(max_length, device=device) < self.positions[:, None]
        self.layers = [
            PreallocatedLayer(len(lengths), max_length, self.cache_length)
            for _ in DynamicCache(config=model.config).layers
        ]
        self.cache = Cache(layers=list(self.layers))
        first_row = 0
        for sources in branches:
            self._prefill_branch(sources, first_row)
            first_row += len(sources)

    @staticmethod
    def supports_model(model: PreTrainedModel) -> bool:
        """Check whether this stepper can run a model.

        Args:
            model: A causal model.

        Returns:
            Whether it uses transformers' attention interface, accepts position ids and has a plain cache.
        """
        accepts_positions = accepts_argument(model, "position_ids")
        return model.is_backend_compatible() and accepts_positions and has_plain_cache(model)

    def select_slots(self, slots: SlotIndices) -> None:
        """Keep only the given slots, and drop the unused cache rows if there are enough of them.

        Args:
            slots: For each new slot, the index of the slot that it continues.
        """
        self.grid, rows = self.grid.select_slots(slots)
        if rows is not None:
            self.cache.batch_select_indices(rows)
        self.reorder_slots(torch.from_numpy(slots).to(self.model.device))

    def reorder_slots(self, parents: Tensor) -> None:
        """Give each slot its parent's mask and position.

        Args:
            parents: For each slot, the index of the slot that it continues.
        """
        self.attention_mask, self.positions = self.attention_mask[parents], self.positions[parents]

    def append_tokens(self, tokens: Tensor) -> Tensor:
        """Run the model on new tokens, with the tokens of a row's slots concatenated.

        Args:
            tokens: Token ids, of shape [slot, position].

        Returns:
            Logits, of shape [slot, position, vocabulary].
        """
        grid, token_count, start = self.grid, tokens.shape[1], self.cache_length
        offsets = torch.arange(grid.column_count * token_count, device=tokens.device)  # [new token of a row]
        columns = offsets // token_count
        causal_mask = (columns[:, None] == columns) & (offsets[:, None] >= offsets)  # [new token, new token]
        # [row, new token, cache position]
        past_mask = grid.fold_slots(self.attention_mask[:, :start]).repeat_interleave(token_count, 1)
        attention_mask = torch.cat([past_mask, causal_mask.expand(grid.row_count, -1, -1)], -1)
        with use_step_layout(grid):
            logits = self.model(
                input_ids=grid.fold_slots(tokens).flatten(1),
                position_ids=grid.fold_slots(self.positions[:, None] + offsets[:token_count]).flatten(1),
                attention_mask=_to_additive_mask(attention_mask[:, None], self.model.dtype),
                use_cache=True,
                **{get_cache_argument(self.model): self.cache},
            ).logits
        self.cache_length += len(offsets)
        self.attention_mask[:, start : self.cache_length] = grid.cells[:, None] % grid.column_count == columns
        self.positions = self.positions + token_count
        return grid.unfold_slots(logits.unflatten(1, (grid.column_count, token_count)))

    def _prefill_branch(self, sources: Sequence[Source], first_row: int) -> None:
        """Cache one branch's sources. Their common prefix, such as a system turn, is computed only once."""
        model, device, cache_argument = self.model, self.model.device, get_cache_argument(self.model)
        run_model = partial(model.base_model, use_cache=True)
        prefix = _find_common_prefix(sources) if len(sources) > 1 else []
        prefix_cache = DynamicCache(config=model.config)
        if prefix:
            run_model(input_ids=torch.tensor([prefix], device=device), **{cache_argument: prefix_cache})
        sizes = [len(source) - len(prefix) + 1 for source in sources]
        for batch in pack_batches(sizes, scale_token_budget(device, PREFILL_TOKENS)):
            batch_cache = DynamicCache(config=model.config)
            if prefix:
                for index, states in enumerate(iterate_cache_layers(prefix_cache)):
                    keys, values = (state.expand(len(batch), -1, -1, -1) for state in states)
                    batch_cache.update(keys, values, index)
            input_ids, attention_mask = pad_sequences([sources[row][len(prefix) :] for row in batch], device)
            if input_ids.numel():
                # Right padding needs no mask under causal attention. Pad with a token of the input, because a
                # model warns if it receives its pad token without a mask.
                input_ids = input_ids.where(attention_mask, input_ids.max())
                run_model(input_ids=input_ids, **{cache_argument: batch_cache})
            if input_ids.numel() or prefix:
                rows = torch.tensor(batch, device=device) + first_row
                for layer, states in zip(self.layers, iterate_cache_layers(batch_cache), strict=True):
                    layer.write_states(rows, 0, *states)


class RowStepper:
    """The slower stepper that supports any causal model: one left-padded row per slot, in the model's cache.

    Args:
        model: A causal model.
        branches: The sources of each branch. The first `append_tokens` prefills them.
    """

    def __init__(self, model: PreTrainedModel, branches: Sequence[Sequence[Source]]) -> None:
        sources = flatten_lists(branches)
        self.model = model
        self.pending_ids, self.attention_mask = pad_sequences(sources, model.device, left=True)
        self.cache: Any = None

    def select_slots(self, slots: SlotIndices) -> None:
        """Keep only the given slots.

        Args:
            slots: For each new slot, the index of the slot that it continues.
        """
        self.reorder_slots(torch.from_numpy(slots).to(self.model.device))

    def reorder_slots(self, parents: Tensor) -> None:
        """Give each slot a copy of its parent's row.

        Args:
            parents: For each slot, the index of the slot that it continues.
        """
        self.pending_ids, self.attention_mask = self.pending_ids[parents], self.attention_mask[parents]
        if self.cache is not None:
            self.cache.reorder_cache(parents)

    def append_tokens(self, tokens: Tensor) -> Tensor:
        """Run the model on new tokens, preceded by the sources in the first call.

        Args:
            tokens: Token ids, of shape [slot, position].

        Returns:
            Logits, of shape [slot, position, vocabulary].
        """
        input_ids, self.pending_ids = torch.cat([self.pending_ids, tokens], 1), self.pending_ids[:, :0]
        self.attention_mask = torch.cat([self.attention_mask, torch.ones_like(tokens, dtype=torch.bool)], 1)
        position_ids = (self.attention_mask.cumsum(1) - 1).clamp(min=0)[:, -input_ids.shape[1] :]
        optional_inputs = {"position_ids": position_ids, "logits_to_keep": tokens.shape[1]}
        # A recurrent model has no cached positions to mask, and accepts a mask only for its current input.
        is_recurrent = all(getattr(self.cache, "is_linear", [False]))
        output = self.model(
            input_ids=input_ids,
            attention_mask=None if is_recurrent else self.attention_mask.long(),
            use_cache=True,
            **{get_cache_argument(self.model): self.cache},
            **{name: value for name, value in optional_inputs.items() if accepts_argument(self.model, name)},
        )
        self.cache = output[get_cache_argument(self.model)]
        return output.logits[:, -tokens.shape[1] :]


class Seq2SeqStepper:
    """A stepper for encoder-decoder models, which encodes each source once.

    With the step attention, the slots of a source share its encoder states. Otherwise each slot has a copy.

    Args:
        model: An encoder-decoder model.
        branches: The sources of each branch. The constructor encodes them.
    """

    def __init__(self, model: PreTrainedModel, branches: Sequence[Sequence[Source]]) -> None:
        sources, device = flatten_lists(branches), model.device
        self.model = model
        self.shares_sources = model.get_decoder().config._attn_implementation == STEP_ATTENTION
        self.grid = SlotGrid(np.arange(len(sources)), len(sources), device)
        input_ids, self.attention_mask = pad_sequences(sources, device)
        batches = pack_batches(list(map(len, sources)), scale_token_budget(device, PREFILL_TOKENS))
        for batch_index, batch in enumerate(batches):
            index = (batch, slice(len(sources[batch[0]])))  # the first source of a batch is its longest
            batch_mask = self.attention_mask[index].long()
            output = model.get_encoder()(input_ids=input_ids[index], attention_mask=batch_mask)
            states, self.output_type = output.last_hidden_state, type(output)
            if batch_index == 0:  # [row, position, channel]
                self.encoder_states = states.new_zeros((*input_ids.shape, states.shape[-1]))
            self.encoder_states[index] = states
        self.cache: Any = None
        if self.shares_sources:
            caches = (Cache(layer_class_to_replicate=layer) for layer in (BeamLayer, CrossAttentionLayer))
            self.cache = EncoderDecoderCache(*caches)

    def select_slots(self, slots: SlotIndices) -> None:
        """Keep only the given slots, and the encoder states that they need.

        Args:
            slots: For each new slot, the index of the slot that it continues.
        """
        parents = torch.from_numpy(slots).to(self.model.device)
        self.grid, rows = self.grid.select_slots(slots) if self.shares_sources else (self.grid, parents)
        if rows is not None:
            self.encoder_states, self.attention_mask = self.encoder_states[rows], self.attention_mask[rows]
            if self.cache is not None:
                self.cache.cross_attention_cache.reorder_cache(rows)
        self.reorder_slots(parents)

    def reorder_slots(self, parents: Tensor) -> None:
        """Give each slot its parent's self-attention cache.

        Args:
            parents: For each slot, the index of the slot that it continues.
        """
        if self.cache is not None:
            self.cache.self_attention_cache.reorder_cache(parents)

    def append_tokens(self, tokens: Tensor) -> Tensor:
        """Run the decoder on new tokens.

        Args:
            tokens: Token ids, of shape [slot, position].

        Returns:
            Logits, of shape [slot, position, vocabulary].
        """
        if self.shares_sources:
            source_mask = _to_additive_mask(self.attention_mask[:, None, None], self.model.dtype)
        else:
            source_mask = self.attention_mask.long()
        decoder_mask = None
        if self.shares_sources and tokens.shape[1] == 1:
            # Without a decoder mask, BART builds one and synchronises with the device to inspect it.
            decoder_mask = source_mask.new_zeros((1, 1, 1, self.cache.get_seq_length() + 1))
        with use_step_layout(self.grid, source_mask):
            output = self.model(
                decoder_input_ids=tokens,
                encoder_outputs=self.output_type(last_hidden_state=self.encoder_states),
                attention_mask=source_mask,
                decoder_attention_mask=decoder_mask,
                use_cache=True,
                **{get_cache_argument(self.model): self.cache},
            )
        self.cache = output[get_cache_argument(self.model)]
        return output.logits


def _find_common_prefix(sources: Sequence[Source]) -> list[int]:
    """Find the common prefix of all sources, which is that of the lexicographically first and last."""
    pairs = zip(min(sources), max(sources), strict=False)
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _to_additive_mask(attention_mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert a boolean mask to the additive form, which every attention implementation accepts."""
    return torch.zeros_like(attention_mask, dtype=dtype).masked_fill_(~attention_mask, torch.finfo(dtype).min)
