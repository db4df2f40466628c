"""The search loop for greedy decoding, beam search and sampling. Every branch is fed the same tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
import torch
from transformers import PreTrainedModel

from fairdialog.decoding.batching import map_unique, scale_token_budget
from fairdialog.decoding.grouping import Branches, create_stepper, map_groups
from fairdialog.decoding.logits_processing import (
    TokenConstraints,
    block_repeated_ngrams,
    sample_tokens,
    select_top_k,
)
from fairdialog.decoding.rules import LOGIT_CHUNK_ROWS, Rule, StatefulRule, adapt_rule
from fairdialog.decoding.slots import flatten_lists

MIN_BEAM_COST = 16  # in tokens of the budget: each beam holds a row of logits, however short its reply is


@dataclass(frozen=True)
class GenerationConfig:
    """The search settings. As in transformers, the best reply has the highest mean log-probability per token.

    Attributes:
        beams: The beam width. 1 is greedy decoding.
        min_new_tokens: The number of tokens before which EOS is blocked.
        max_new_tokens: The maximum length of a reply in tokens, including its EOS.
        no_repeat_ngram: The size of the n-grams that a reply may not repeat. 0 allows any repetition.
        sample: Whether to sample each token instead of searching. It requires `beams=1`.
        temperature: The divisor of the log-probabilities when sampling.
        top_p: The probability mass of the nucleus when sampling.
        seed: The seed for sampling.

    Raises:
        ValueError: If a value is out of range, or conflicts with another.
    """

    beams: int = 1
    min_new_tokens: int = 0
    max_new_tokens: int = 40
    no_repeat_ngram: int = 0
    sample: bool = False
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        minima = {"beams": 1, "min_new_tokens": 0, "max_new_tokens": 1, "no_repeat_ngram": 0, "seed": 0}
        for name, minimum in minima.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < minimum:
                raise ValueError(f"`{name}` must be an integer, {minimum} or more, not {value!r}.")
        if self.min_new_tokens > self.max_new_tokens:
            raise ValueError(
                f"min_new_tokens={self.min_new_tokens} exceeds max_new_tokens={self.max_new_tokens}."
            )
        if not self.temperature > 0:
            raise ValueError(f"`temperature` must be greater than 0, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"`top_p` must be greater than 0 and at most 1, not {self.top_p}.")
        if self.sample and self.beams > 1:
            raise ValueError(f"sample=True requires beams=1, not beams={self.beams}.")
        if not self.sample and (self.temperature, self.top_p) != (1, 1):
            raise ValueError(f"temperature={self.temperature} and top_p={self.top_p} require sample=True.")


def generate_tokens(
    model: PreTrainedModel,
    requests: Sequence[Branches],
    rule: Rule | StatefulRule,
    config: GenerationConfig,
    eos_token_ids: Sequence[int],
    token_budget: int,
    opening: Sequence[int] = (),
    banned: Sequence[Sequence[int]] = (),
) -> list[list[int]]:
    """Generate one reply per request.

    Args:
        model: A causal or encoder-decoder model.
        requests: Each request's prompts, one per branch. All requests have the same number of branches.
        rule: Combines the branches' logits into one distribution.
        config: The search settings. When sampling, a request's random numbers depend only on `config.seed`
            and its index. Otherwise duplicate requests are computed once.
        eos_token_ids: The tokens that end a reply.
        token_budget: The maximum size of a batch, in tokens.
        opening: Tokens with which every reply must start.
        banned: Token sequences that a reply may not generate after its opening.

    Returns:
        The token ids of each request's reply, without EOS.

    Raises:
        ValueError: If `opening` is longer than `config.max_new_tokens`.
    """
    if len(opening) > config.max_new_tokens:
        raise ValueError(
            f"`opening` has {len(opening)} tokens, more than `max_new_tokens` ({config.max_new_tokens})."
        )
    constraints = TokenConstraints(opening, banned, model.device)
    search = partial(_search_batch, model, adapt_rule(rule), config, eos_token_ids, constraints)
    cost = config.beams * max(config.max_new_tokens, MIN_BEAM_COST)

    def generate_replies(pending: Sequence[Branches]) -> list[list[int]]:
        costs = [cost] * len(pending)
        return map_groups(partial(search, pending), pending, costs, token_budget, "generating")

    return generate_replies(requests) if config.sample else map_unique(generate_replies, requests)


def get_sync_interval(device: torch.device) -> int:
    """Get the interval at which the search checks for finished requests. A check stalls an accelerator.

    Args:
        device: The model's device.

    Returns:
        The number of steps between checks.
    """
    return 1 if device.type == "cpu" else 8


@torch.inference_mode()
def _search_batch(
    model: PreTrainedModel,
    rule: StatefulRule,
    config: GenerationConfig,
    eos_token_ids: Sequence[int],
    constraints: TokenConstraints,
    requests: Sequence[Branches],
    groups: list[list[int]],
) -> list[list[int]]:
    """Generate the replies of the requests whose indices are in `groups`, in that order."""
    beam_count, max_length, device = config.beams, config.max_new_tokens, model.device
    stepper, tokens = create_stepper(model, requests, groups, cache_capacity=beam_count * max_length)
    branch_count, request_count = tokens.shape
    eos_tokens = torch.tensor(eos_token_ids, dtype=torch.long, device=device)
    chunk_size = scale_token_budget(device, LOGIT_CHUNK_ROWS)
    if config.sample:
        generators = (np.random.default_rng([config.seed, index]) for index in flatten_lists(groups))
        host_draws = np.stack([generator.random(max_length, np.float32) for generator in generators])
        draws = torch.from_numpy(host_draws).to(device)  # [request, step]

    best_replies = torch.full((request_count, max_length), -1, device=device)  # -1 marks EOS and padding
    active = torch.arange(request_count, device=device)  # the requests that the tensors below still hold
    replies = best_replies.new_empty((request_count, 1, 0))  # [request, beam, position]; one beam at first
    beam_scores = torch.zeros(request_count, 1, device=device)  # [request, beam]; summed log-probabilities
    # The mean log-probabilities of the best finished hypotheses, in descending order: [request, beam]
    finished_scores = torch.full((request_count, beam_count), -math.inf, device=device)
    state = torch.zeros(rule.state_size, request_count, 1, device=device)  # [state, request, beam]

    for step in range(max_length):
        logits = stepper.append_tokens(tokens.reshape(-1, 1)).float()
        logits = logits.reshape(branch_count, beam_scores.numel(), -1)  # [branch, hypothesis, vocabulary]
        if step < config.min_new_tokens:
            logits.index_fill_(-1, eos_tokens, -math.inf)
        block_repeated_ngrams(logits, replies.flatten(0, 1), config.no_repeat_ngram)
        constraints.mask_logits(logits, replies.flatten(0, 1))
        logits, state = rule.prepare_logits(logits), state.flatten(1)
        if config.sample:
            uniform = draws[active, step]
            log_p, candidates = sample_tokens(rule(logits, state), uniform, config.temperature, config.top_p)
        else:  # keep enough candidates that `beam_count` of them continue, even if every EOS is among them
            chunks = zip(logits.split(chunk_size, 1), state.split(chunk_size, 1), strict=True)
            top_k = [select_top_k(rule(*chunk), beam_count + len(eos_token_ids)) for chunk in chunks]
            log_p, candidates = map(torch.cat, zip(*top_k, strict=True))

        # Sort each request's candidates by descending score: [request, candidate]
        scores = (beam_scores.reshape(-1, 1) + log_p).reshape(len(active), -1)
        scores, order = scores.sort(descending=True, stable=True)
        parents, candidates = order // log_p.shape[1], candidates.reshape(len(active), -1).gather(1, order)
        rows = torch.arange(len(active), device=device)[:, None]
        is_finished = (candidates[..., None] == eos_tokens).any(-1)
        extended = torch.cat([replies[rows, parents], candidates.masked_fill(is_finished, -1)[..., None]], -1)
        is_finished |= step == max_length - 1

        # Record the hypotheses that finish among the top `beam_count` candidates.
        mean_scores = (scores / (step + 1)).masked_fill(~is_finished, -math.inf)[:, :beam_count]
        top_score, top_index = mean_scores.max(1, keepdim=True)
        top_reply, previous_reply = extended[rows, top_index][:, 0], best_replies[active, : step + 1]
        best_replies[active, : step + 1] = top_reply.where(top_score > finished_scores[:, :1], previous_reply)
        finished_scores = torch.cat([finished_scores, mean_scores], 1).topk(beam_count).values

        # Continue with the best unfinished candidates.
        scores = scores.masked_fill(is_finished, -math.inf)
        beam_scores, selected = scores.topk(min(beam_count, scores.shape[1]))
        # Stop a request as transformers does, or sooner if no beam could beat its best reply at any length.
        is_running = beam_scores[:, 0] / (step + 1) > finished_scores[:, -1]
        is_running &= beam_scores[:, 0] / max_length > finished_scores[:, 0]
        beam_scores = beam_scores.masked_fill(~is_running[:, None], -math.inf)
        # Every branch has the same parents: [branch, request, beam]
        branch_offsets = torch.arange(branch_count, device=device)[:, None, None] * logits.shape[1]
        slots = parents.gather(1, selected) + rows * replies.shape[1] + branch_offsets
        replies, tokens = extended[rows, selected], candidates.gather(1, selected)
        state = state[:, slots[0]] + rule.compute_state_update(logits.flatten(0, 1)[slots, tokens])

        slot_count_changed = slots.numel() != logits.shape[0] * logits.shape[1]
        is_sync_step = step % get_sync_interval(device) == 0 or step == max_length - 1
        if slot_count_changed or (is_sync_step and not is_running.all()):
            if not is_running.any():
                break
            active, replies, beam_scores, finished_scores, tokens = (
                tensor[is_running] for tensor in (active, replies, beam_scores, finished_scores, tokens)
            )
            state = state[:, is_running]
            stepper.select_slots(slots[:, is_running].flatten().cpu().numpy())
        elif beam_count > 1:
            stepper.reorder_slots(slots.flatten())
        tokens = tokens.expand(branch_count, -1, -1)
    return [[token for token in reply if token >= 0] for reply in best_replies.tolist()]
