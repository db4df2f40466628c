"""Group the requests that share their sources, and set up a model's stepper for a batch of groups."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from fairdialog.decoding.attention import STEP_ATTENTION, set_attention
from fairdialog.decoding.batching import Result, map_batches, pack_batches
from fairdialog.decoding.kv_cache import has_plain_cache
from fairdialog.decoding.slots import Prompt, Source, Stepper, flatten_lists
from fairdialog.decoding.steppers import RowStepper, Seq2SeqStepper, TreeStepper

Branches = tuple[Prompt, ...]  # a request: the plain prompt, then the prompts that a rule compares it with

MAX_GROUP_SIZE = 16  # the cost of attention within a cache row is quadratic in its slot count


def map_groups(
    function: Callable[[list[list[int]]], Sequence[Result]],
    requests: Sequence[Branches],
    costs: Sequence[int],
    token_budget: int,
    description: str,
) -> list[Result]:
    """Group the requests that have the same sources and cost, and call a function on batches of groups.

    Args:
        function: Takes a batch of groups, each a list of request indices, and returns a flat sequence with
            one result per index.
        requests: Each request's prompts, one per branch.
        costs: For each request, the tokens that each of its branches takes from the budget, in addition to
            the tokens of its source.
        token_budget: The maximum size of a batch.
        description: The activity, such as "generating", for log messages.

    Returns:
        One result per request, in the order of `requests`.
    """
    indices_by_key: dict[Hashable, list[int]] = {}
    for index, (request, cost) in enumerate(zip(requests, costs, strict=True)):
        indices_by_key.setdefault((_get_sources(request), cost), []).append(index)
    groups = [
        indices[start : start + MAX_GROUP_SIZE]
        for indices in indices_by_key.values()
        for start in range(0, len(indices), MAX_GROUP_SIZE)
    ]
    source_lengths = [sum(map(len, set(_get_sources(requests[group[0]])))) for group in groups]
    shapes = [(len(group), costs[group[0]], source_lengths[index]) for index, group in enumerate(groups)]
    sizes = [group_size * cost * len(requests[0]) + length for group_size, cost, length in shapes]
    order = sorted(range(len(groups)), key=shapes.__getitem__, reverse=True)

    def process_batch(batch: list[list[int]]) -> list[list[Result]]:
        results = iter(function(batch))
        return [[next(results) for _ in group] for group in batch]

    group_results = map_batches(process_batch, groups, pack_batches(sizes, token_budget, order), description)
    results_by_index = dict(zip(flatten_lists(groups), flatten_lists(group_results), strict=True))
    return [results_by_index[index] for index in range(len(requests))]


def create_stepper(
    model: PreTrainedModel, requests: Sequence[Branches], groups: list[list[int]], cache_capacity: int
) -> tuple[Stepper, Tensor]:
    """Create the fastest stepper that supports a model, for one batch of groups.

    Args:
        model: A causal or encoder-decoder model.
        requests: Each request's prompts, one per branch.
        groups: Lists of indices into `requests`. The requests of a group have the same sources.
        cache_capacity: The number of tokens that may be appended to each branch of a request, over all beams.

    Returns:
        The stepper, with its slots in the order [branch, request], and the slots' start tokens in that shape.
    """
    branches = list(zip(*(_get_sources(requests[group[0]]) for group in groups), strict=True))
    group_sizes = [len(group) for group in groups]
    # Branches that differ only in their start tokens share their cache rows.
    unique_branches = list(dict.fromkeys(branches))
    max_slots_per_row = max(group_sizes) * max(map(branches.count, unique_branches))
    stepper = _build_stepper(model, unique_branches, cache_capacity * max_slots_per_row)
    rows = [unique_branches.index(branch) * len(groups) + np.arange(len(groups)) for branch in branches]
    stepper.select_slots(np.repeat(np.concatenate(rows), group_sizes * len(branches)))
    start_tokens = [[prompt.start_token_id for prompt in requests[index]] for index in flatten_lists(groups)]
    return stepper, torch.tensor(start_tokens, device=model.device).T


def install_step_attention(model: PreTrainedModel) -> None:
    """Switch a model from SDPA to the step attention, if both give the same logits on a test input.

    The test is needed because no model declares whether its layers assume one source per continuation.

    Args:
        model: The model, which is modified in place. An unsupported model keeps its implementation.
    """
    supports_model = has_plain_cache if model.config.is_encoder_decoder else TreeStepper.supports_model
    if not supports_model(model) or model.config._attn_implementation != "sdpa":
        return
    expected = _compute_test_logits(model)
    set_attention(model, STEP_ATTENTION)
    with suppress(RuntimeError):
        # The tolerance allows for bfloat16 rounding.
        if (_compute_test_logits(model) - expected).abs().max() < 0.02 * expected.abs().max():
            return
    set_attention(model, "sdpa")


@torch.inference_mode()
def _compute_test_logits(model: PreTrainedModel) -> Tensor:
    """Run one step with three slots on two sources of different lengths."""
    stepper = _build_stepper(model, [[(5, 6, 7, 8, 9), (10, 11)]], cache_capacity=2)
    stepper.select_slots(np.array([1, 0, 1]))
    return stepper.append_tokens(torch.tensor([[12], [13], [14]], device=model.device))


def _build_stepper(
    model: PreTrainedModel, branches: Sequence[Sequence[Source]], cache_capacity: int
) -> Stepper:
    if model.config.is_encoder_decoder:
        return Seq2SeqStepper(model, branches)
    if TreeStepper.supports_model(model):
        return TreeStepper(model, branches, cache_capacity)
    return RowStepper(model, branches)


def _get_sources(request: Branches) -> tuple[Source, ...]:
    return tuple(prompt.source for prompt in request)
