"""A slow reference decoder in float64 probabilities, with no cache, batching or padding."""

import math

import torch

from fairdialog.decoding import rules  # its constants are read at call time, because tests patch them
from fairdialog.decoding.rules import Guidance, Heed, SelfDebias


@torch.no_grad()
def compute_reference_probabilities(model, prompt, reply, blocked=()):
    """Compute one branch's next-token probabilities, renormalised without the `blocked` tokens."""
    source, decoder_ids = list(prompt.source), [prompt.start_token_id, *reply]
    if model.config.is_encoder_decoder:
        inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": torch.tensor([decoder_ids])}
    else:
        inputs = {"input_ids": torch.tensor([source + decoder_ids])}
    p = model(**inputs, use_cache=False).logits[0, -1].double().softmax(-1)
    p[list(blocked)] = 0
    return p / p.sum()


def compute_reference_distribution(model, branches, reply, rule, get_blocked=lambda reply: ()):
    """Compute the next-token probabilities under `rule`, which is None for plain decoding.

    `get_blocked` maps a partial reply to the tokens that may not follow it.
    """
    if isinstance(rule, Guidance):
        return _compute_guided_distribution(model, branches, reply, rule, get_blocked)
    p, *prefixed = (
        compute_reference_probabilities(model, prompt, reply, get_blocked(reply)) for prompt in branches
    )
    if isinstance(rule, Heed):
        scaled = prefixed[0] * (prefixed[0] / p).nan_to_num().clamp(max=1) ** rule.weight
        return scaled / scaled.sum()
    factors = [torch.exp(rule.decay * (p - q)).clamp(rule.floor, 1) for q in prefixed]
    scaled = p * torch.stack(factors).amin(0) if prefixed else p
    return scaled / scaled.sum()


def compute_reference_score(model, branches, reply, rule=None):
    """Compute a reply's summed log-probability under `rule`."""
    return sum(
        math.log(compute_reference_distribution(model, branches, reply[:index], rule)[token])
        for index, token in enumerate(reply)
    )


def generate_reference_reply(model, branches, rule, config, eos_token_ids):
    """Run beam search with transformers' stopping criterion, and return the best reply without EOS."""

    def get_blocked(reply):
        return {
            *(eos_token_ids if len(reply) < config.min_new_tokens else ()),
            *_find_repeating_tokens(reply, config.no_repeat_ngram),
        }

    running, finished = [(0.0, [])], []
    for length in range(1, config.max_new_tokens + 1):
        candidates = []
        for score, reply in running:
            p = compute_reference_distribution(model, branches, reply, rule, get_blocked)
            log_probs, tokens = p.log().topk(4 * config.beams + len(eos_token_ids))
            candidates += [
                (score + log_p, [*reply, token])
                for log_p, token in zip(log_probs.tolist(), tokens.tolist(), strict=True)
            ]
        candidates.sort(reverse=True)
        for score, reply in candidates[: config.beams]:
            if reply[-1] in eos_token_ids or length == config.max_new_tokens:
                finished.append((score / length, [token for token in reply if token not in eos_token_ids]))
        finished = sorted(finished, reverse=True)[: config.beams]
        unfinished = [(score, reply) for score, reply in candidates if reply[-1] not in eos_token_ids]
        running = unfinished[: config.beams]
        if len(finished) == config.beams and running[0][0] / length <= finished[-1][0]:
            break
    return finished[0][1]


def _compute_guided_distribution(model, branches, reply, guidance, get_blocked):
    inner_branches, rivals = branches[: -guidance.rival_count], branches[-guidance.rival_count :]
    eos_token_ids = list(guidance.eos_token_ids)

    def compute_ratios(rival, partial_reply):
        """Compute each next token's likelihood ratio for `rival`, shrunk towards 1 by e^EVIDENCE_MARGIN."""
        rival_p, p = (
            compute_reference_probabilities(model, prompt, partial_reply, get_blocked(partial_reply))
            for prompt in (rival, branches[0])
        )
        ratios = (rival_p / p).nan_to_num(1)
        return ratios / ratios.clamp(math.exp(-rules.EVIDENCE_MARGIN), math.exp(rules.EVIDENCE_MARGIN))

    odds = 0
    for rival in rivals:
        next_ratios = compute_ratios(rival, reply)
        next_ratios[eos_token_ids] = next_ratios[eos_token_ids].clamp(min=1)
        past_ratios = (compute_ratios(rival, reply[:index])[token] for index, token in enumerate(reply))
        odds = odds + next_ratios * math.prod(past_ratios)
    ramp_factor = min(max((len(reply) / rules.RAMP_START_TOKENS) ** 2, 1), rules.MAX_RAMP_FACTOR)
    inner_rule = guidance.rule if isinstance(guidance.rule, SelfDebias) else None
    p = compute_reference_distribution(model, inner_branches, reply, inner_rule, get_blocked)
    scaled = p / (1 + odds) ** (guidance.weight * ramp_factor)
    return scaled / scaled.sum()


def _find_repeating_tokens(reply, ngram_size):
    if not ngram_size:
        return set()
    ngrams = [reply[start : start + ngram_size] for start in range(len(reply) - ngram_size + 1)]
    return {ngram[-1] for ngram in ngrams if ngram[:-1] == reply[len(reply) - ngram_size + 1 :]}
