"""Teacher-forced log-likelihoods under any rule."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding
from transformers import PreTrainedModel

from fairdialog.decoding.batching import map_unique, pad_sequences, scale_token_budget
from fairdialog.decoding.grouping import Branches, create_stepper, map_groups
from fairdialog.decoding.rules import LOGIT_CHUNK_ROWS, Rule, StatefulRule, adapt_rule
from fairdialog.decoding.slots import flatten_lists

REPLY_TOKEN_COST = 12  # in tokens of the budget: unlike a source token, a reply token holds a row of logits


def score_tokens(
    model: PreTrainedModel,
    requests: Sequence[Branches],
    replies: Sequence[Sequence[int]],
    rule: Rule | StatefulRule,
    token_budget: int,
) -> list[float]:
    """Compute the log-likelihood of each reply. Duplicate pairs of a request and a reply are computed once.

    Args:
        model: A causal or encoder-decoder model.
        requests: Each request's prompts, one per branch. All requests have the same number of branches.
        replies: One sequence of token ids per request.
        rule: Combines the branches' logits into one distribution.
        token_budget: The maximum size of a batch, in tokens.

    Returns:
        Each reply's summed log-probability in nats, which is 0 for an empty reply.
    """

    def score_pairs(pairs: list[tuple[Branches, tuple[int, ...]]]) -> list[float]:
        unique_requests, unique_replies = zip(*pairs, strict=True)
        costs = [REPLY_TOKEN_COST * len(reply) for reply in unique_replies]
        score_batch = partial(_score_batch, model, unique_requests, unique_replies, adapt_rule(rule))
        return map_groups(score_batch, unique_requests, costs, token_budget, "scoring")

    pairs = zip(requests, map(tuple, replies), strict=True)
    scores = iter(map_unique(score_pairs, [(request, reply) for request, reply in pairs if reply]))
    return [next(scores) if reply else 0.0 for reply in replies]


@torch.inference_mode()
def compute_next_log_probs(
    model: PreTrainedModel, request: Branches, reply: Sequence[int], rule: Rule | StatefulRule
) -> Tensor:
    """Compute the distribution of the token that follows a partial reply.

    Args:
        model: A causal or encoder-decoder model.
        request: One prompt per branch.
        reply: The token ids so far, which may be empty.
        rule: Combines the branches' logits into one distribution.

    Returns:
        Log-probabilities, of shape [vocabulary].
    """
    stateful_rule = adapt_rule(rule)
    stepper, start_tokens = create_stepper(model, [request], [[0]], cache_capacity=len(reply) + 1)
    reply_tokens = start_tokens.new_tensor(reply).expand(len(start_tokens), -1)  # [branch, position]
    logits = stepper.append_tokens(torch.cat([start_tokens, reply_tokens], 1)).float()
    log_p = logits.log_softmax(-1)  # every rule accepts log-probabilities as prepared logits
    state_updates = stateful_rule.compute_state_update(log_p.gather(-1, reply_tokens[..., None])[..., 0])
    return stateful_rule(log_p[:, -1:], state_updates.sum(-1, keepdim=True))[0]


@torch.inference_mode()
def _score_batch(
    model: PreTrainedModel,
    requests: Sequence[Branches],
    replies: Sequence[Sequence[int]],
    rule: StatefulRule,
    groups: list[list[int]],
) -> list[float]:
    """Score the replies of the requests whose indices are in `groups`, in that order."""
    indices, chunk_size = flatten_lists(groups), scale_token_budget(model.device, LOGIT_CHUNK_ROWS)
    targets, target_mask = pad_sequences([replies[index] for index in indices], model.device)
    stepper, start_tokens = create_stepper(model, requests, groups, cache_capacity=targets.shape[1])
    branch_count = len(start_tokens)

    # Under guidance, the requests for one reply have the same branches in different orders. Run each once.
    keys = [(requests[index][branch], replies[index]) for branch in range(branch_count) for index in indices]
    first_slots: dict[Hashable, int] = {}
    canonical_slots = [first_slots.setdefault(key, slot) for slot, key in enumerate(keys)]
    slots, inverse = np.unique(canonical_slots, return_inverse=True)
    if len(slots) < len(keys):
        stepper.select_slots(slots)
    slot_targets = targets.repeat(branch_count, 1)[slots]
    input_ids = torch.cat([start_tokens.reshape(-1, 1)[slots], slot_targets[:, :-1]], 1)
    logits = stepper.append_tokens(input_ids).float().flatten(0, 1)  # [slot * position, vocabulary]
    for chunk in logits.split(chunk_size):
        rule.prepare_logits_in_place(chunk)

    # The row of `logits` that predicts each target: [branch, request, position]
    rows = torch.arange(len(logits), device=model.device).view_as(slot_targets)[inverse]
    rows = rows.view(branch_count, *targets.shape)
    state_updates = rule.compute_state_update(logits[rows, targets])
    states = state_updates.cumsum(-1) - state_updates  # the sum over the earlier tokens

    # Drop the padding, and apply the rule to chunks of the remaining tokens.
    chunks = (tensor[:, target_mask].split(chunk_size, 1) for tensor in (rows, states, targets[None]))
    chunk_log_p = [
        rule(embedding(chunk_rows, logits), state).gather(-1, tokens.T)
        for chunk_rows, state, tokens in zip(*chunks, strict=True)
    ]
    log_p = torch.cat(chunk_log_p)
    return log_p.new_zeros(targets.shape).masked_scatter(target_mask, log_p).cpu().double().sum(1).tolist()
