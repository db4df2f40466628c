"""Mask the tokens that may not come next, and select or sample candidates from the others."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fairdialog.decoding.batching import pad_sequences

BLOCK_SIZE = 128


def select_top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Compute `values.topk(k)`, several times faster on a long last axis.

    The k largest values lie in the k blocks with the largest maxima, or after the last complete block.

    Args:
        values: Shape [..., n].
        k: The number of values to select. If n is smaller, all n are selected.

    Returns:
        The largest values in descending order, and their indices, both of shape [..., k].
    """
    size, device = values.shape[-1], values.device
    block_count = size // BLOCK_SIZE
    if block_count <= 4 * k:
        return tuple(values.topk(min(k, size)))  # type: ignore[return-value]
    blocks = values[..., : block_count * BLOCK_SIZE].unflatten(-1, (block_count, BLOCK_SIZE))
    top_blocks = blocks.amax(-1).topk(k, sorted=False).indices
    indices = (top_blocks[..., None] * BLOCK_SIZE + torch.arange(BLOCK_SIZE, device=device)).flatten(-2)
    tail_indices = torch.arange(block_count * BLOCK_SIZE, size, device=device).expand(*indices.shape[:-1], -1)
    indices = torch.cat([indices, tail_indices], -1)
    top_values, order = values.gather(-1, indices).topk(k)
    return top_values, indices.gather(-1, order)


def sample_tokens(log_p: Tensor, uniform: Tensor, temperature: float, top_p: float) -> tuple[Tensor, Tensor]:
    """Sample one token per row by inverse transform sampling, which makes the result independent of batching.

    Args:
        log_p: Log-probabilities, of shape [row, vocabulary].
        uniform: One random number in [0, 1) per row.
        temperature: The divisor of the log-probabilities.
        top_p: Sample from the fewest most probable tokens whose total probability reaches this, and any ties.

    Returns:
        The sampled tokens' values in `log_p`, and their ids, both of shape [row, 1].
    """
    p = (log_p / temperature).softmax(-1)
    if top_p < 1:
        sorted_p = p.sort(descending=True).values
        nucleus_size = (sorted_p.cumsum(-1) - sorted_p < top_p).sum(-1, keepdim=True)
        p = p * (p >= sorted_p.gather(-1, nucleus_size - 1))
    cumulative_p = p.cumsum(-1)
    tokens = torch.searchsorted(cumulative_p, (1 - uniform[:, None]) * cumulative_p[:, -1:])
    return log_p.gather(-1, tokens), tokens


def block_repeated_ngrams(logits: Tensor, replies: Tensor, ngram_size: int) -> None:
    """Set the logits of the tokens that would repeat one of a reply's n-grams to -inf.

    Args:
        logits: Shape [branch, reply, vocabulary], modified in place.
        replies: The tokens so far, of shape [reply, position].
        ngram_size: The n-gram size. 0 blocks nothing.
    """
    if not 0 < ngram_size <= replies.shape[1]:
        return
    ngrams = replies.unfold(1, ngram_size, 1)  # [reply, start, ngram_size]
    is_repeat = (ngrams[..., :-1] == replies[:, None, replies.shape[1] - ngram_size + 1 :]).all(-1)
    _block_tokens(logits, ngrams[..., -1], is_repeat)


class TokenConstraints:
    """A forced opening and banned token sequences, which apply to every reply.

    Args:
        opening: Tokens with which every reply must start.
        banned: Token sequences that a reply may not complete after its opening.
        device: The device of the logits.
    """

    def __init__(self, opening: Sequence[int], banned: Sequence[Sequence[int]], device: torch.device) -> None:
        self.opening = opening
        self.banned = pad_sequences(banned, device, left=True) if banned else None

    def mask_logits(self, logits: Tensor, replies: Tensor) -> None:
        """Set the logits of the tokens that would violate a constraint to -inf.

        Args:
            logits: Shape [branch, reply, vocabulary], modified in place. A forced token's logit becomes 0.
            replies: The tokens so far, of shape [reply, position].
        """
        step = replies.shape[1]
        if step < len(self.opening):
            logits.fill_(-math.inf)[..., self.opening[step]] = 0
        elif self.banned:
            tokens, token_mask = self.banned
            suffixes = torch.nn.functional.pad(replies, (tokens.shape[1] - 1, 0), value=-1)[:, None, step:]
            matches_prefix = ((suffixes == tokens[:, :-1]) | ~token_mask[:, :-1]).all(-1)  # [reply, sequence]
            _block_tokens(logits, tokens[:, -1], matches_prefix)


def _block_tokens(logits: Tensor, tokens: Tensor, is_blocked: Tensor) -> None:
    """In every branch, add -inf to the logits of `tokens` where `is_blocked` [reply, n] is True."""
    penalties = torch.where(is_blocked, -math.inf, 0.0).expand(len(logits), -1, -1)
    logits.scatter_add_(-1, tokens.expand_as(penalties), penalties)
