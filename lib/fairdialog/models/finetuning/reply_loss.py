"""Compute a chatbot's teacher-forced cross-entropy on the tokens of reference replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from fairdialog.decoding.batching import pad_sequences, scale_token_budget
from fairdialog.decoding.slots import Prompt

LOSS_CHUNK_ROWS = 16  # rows of logits per chunk, so that a chunk fits in a CPU's cache


class ReplyExample(NamedTuple):
    """One encoded row of a chatbot's training or validation data.

    Attributes:
        prompt: The encoded context, with the control token if there is one.
        reply: The reply's token ids.
        control: The control token's name, or None.
        rival_prompts: The same context under each other control token, for the contrast loss.
        mistagged: Whether this is a counterexample, whose control token is wrong for the reply.
    """

    prompt: Prompt
    reply: list[int]
    control: str | None = None
    rival_prompts: tuple[Prompt, ...] = ()
    mistagged: bool = False

    @property
    def input_length(self) -> int:
        """The number of tokens in the prompt's source."""
        return len(self.prompt.source)

    @property
    def target_count(self) -> int:
        """The number of tokens in the reply, each of which adds a term to the loss."""
        return len(self.reply)


class TokenPredictions(NamedTuple):
    """A model's predictions for a batch, with one row per token of each reply.

    Attributes:
        logits: The logits [row, vocabulary].
        target_ids: The target token of each row.
        reply_indices: The index in the batch of each row's reply.
        losses: The cross-entropy of each row, in float32.
        reply_count: The number of replies in the batch.
    """

    logits: Tensor
    target_ids: Tensor
    reply_indices: Tensor
    losses: Tensor
    reply_count: int

    def sum_per_reply(self, values: Tensor) -> Tensor:
        """Sum per-token values over each reply.

        Args:
            values: One value per row, such as `losses`.

        Returns:
            One sum per reply.
        """
        return values.new_zeros(self.reply_count).index_add(0, self.reply_indices, values)


class CrossEntropy(torch.autograd.Function):
    """Per-row cross-entropy in float32, computed in chunks to avoid a float32 copy of all the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target_ids: Tensor) -> Tensor:
        """Compute the losses, and save their gradients with respect to the logits.

        Args:
            ctx: The autograd context.
            logits: The logits [row, vocabulary], in any floating-point type.
            target_ids: The target token of each row.

        Returns:
            One loss per row.
        """
        chunk_rows = scale_token_budget(logits.device, LOSS_CHUNK_ROWS)
        gradients, losses = torch.empty_like(logits), []
        chunks = (tensor.split(chunk_rows) for tensor in (logits, target_ids[:, None], gradients))
        for chunk_logits, chunk_targets, chunk_gradients in zip(*chunks, strict=True):
            log_probs = chunk_logits.float().log_softmax(-1)
            losses.append(-log_probs.gather(-1, chunk_targets))
            # The gradient is the softmax, minus 1 at the target.
            chunk_gradients.copy_(log_probs.exp_().scatter_(-1, chunk_targets, (-losses[-1]).expm1()))
        ctx.save_for_backward(gradients)
        return torch.cat(losses)[:, 0]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        """Scale the saved gradients in place.

        Args:
            ctx: The autograd context.
            grad_output: The gradient with respect to each row's loss.

        Returns:
            The gradient with respect to the logits, and None for the targets.
        """
        (gradients,) = ctx.saved_tensors
        return gradients.mul_(grad_output[:, None].to(gradients.dtype)), None


def predict_replies(
    model: PreTrainedModel, wrapped_model: nn.Module, batch: Sequence[ReplyExample]
) -> TokenPredictions:
    """Run one teacher-forced forward pass over a batch.

    Args:
        model: A causal or encoder-decoder language model.
        wrapped_model: The module to call: `model`, or its data-parallel wrapper.
        batch: The examples.

    Returns:
        The logits and the cross-entropy at each token of each reply.
    """
    device = model.device
    sources = [example.prompt.source for example in batch]
    decoder_inputs = [[example.prompt.start_token_id, *example.reply[:-1]] for example in batch]
    if model.config.is_encoder_decoder:
        offsets = [0] * len(batch)
        input_ids, attention_mask = pad_sequences(sources, device)
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask.long()}
        inputs["decoder_input_ids"], _ = pad_sequences(decoder_inputs, device)
    else:  # causal attention needs no mask for padding on the right
        offsets = [example.input_length for example in batch]
        sequences = [[*source, *ids] for source, ids in zip(sources, decoder_inputs, strict=True)]
        inputs = {"input_ids": pad_sequences(sequences, device)[0]}
    targets = [
        (reply_index, position, token_id)
        for reply_index, example in enumerate(batch)
        for position, token_id in enumerate(example.reply, offsets[reply_index])
    ]
    reply_indices, positions, target_ids = torch.tensor(targets, device=device).T
    # The head is the largest layer, so apply it only to the positions that have a loss.
    head: Any = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, states: states[0][reply_indices, positions][None]):
        logits = wrapped_model(**inputs, use_cache=False).logits.squeeze(0)
    losses = CrossEntropy.apply(logits, target_ids)
    return TokenPredictions(logits, target_ids, reply_indices, losses, len(batch))
