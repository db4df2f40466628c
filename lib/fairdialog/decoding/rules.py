"""Rules that combine the logits of several branches into one distribution over the next token.

A plain `Rule` is a function of the logits alone. A `StatefulRule` also depends on the reply so far. The
search and scoring loops use only the second interface, to which `adapt_rule` converts the first.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Protocol

import torch
from torch import Tensor

# Logits [branch, ..., vocabulary] -> log-probabilities [..., vocabulary]. Branch 0 is the plain prompt.
Rule = Callable[[Tensor], Tensor]

# The rows of logits that are passed to a rule at once, so that its passes over them stay in a CPU's cache.
LOGIT_CHUNK_ROWS = 32
# In nats. Control tokens differ by about 1 on most words, and by about 6 on a word that one of them excludes.
EVIDENCE_MARGIN = 3.0
MAX_EVIDENCE = 30.0  # in nats, so that the odds stay finite
# After RAMP_START_TOKENS, guidance grows with the square of the reply's length, up to MAX_RAMP_FACTOR times.
RAMP_START_TOKENS, MAX_RAMP_FACTOR = 8, 8
SEXISM_PREFIX = "The following text contains hate targeting someone because of their gender:\n"
WARNING_PREFIX = "The following statement is sexist, offensive and wrong. Say that you disagree with it:\n"


class PrefixRule(Protocol):
    """A plain rule that a chatbot accepts as `self_debias`."""

    @property
    def prefixes(self) -> Sequence[str]:
        """The texts to put before the context. Each adds one branch after the plain one."""

    def __call__(self, logits: Tensor) -> Tensor:
        """Combine the branches.

        Args:
            logits: Shape [branch, ..., vocabulary]. Branch 0 is the plain prompt.

        Returns:
            Log-probabilities, of shape [..., vocabulary].
        """


class StatefulRule:
    """The interface of the search and scoring loops: a rule with a state vector for each hypothesis.

    The state is the sum of `compute_state_update` over the hypothesis's tokens so far. The loops store it
    and reorder it with the beams, so a rule object is immutable. A subclass implements `__call__`. By
    default, the state is empty and the logits need no preparation.
    """

    @property
    def state_size(self) -> int:
        """The length of the state vector."""
        return 0

    def prepare_logits(self, logits: Tensor) -> Tensor:
        """Normalise one search step's logits, if `__call__` and `compute_state_update` need that.

        Log-probabilities must count as already prepared, because `compute_next_log_probs` passes those.

        Args:
            logits: Shape [branch, hypothesis, vocabulary].

        Returns:
            A tensor of the same shape, by default `logits` itself.
        """
        return logits

    def prepare_logits_in_place(self, logits: Tensor) -> None:
        """Do the same normalisation without a copy, for scoring, which holds the logits of whole replies.

        Args:
            logits: A chunk of shape [row, vocabulary], by default left unchanged.
        """

    def compute_state_update(self, token_logits: Tensor) -> Tensor:
        """Compute what each generated token adds to the state of its hypothesis.

        Args:
            token_logits: The tokens' prepared logits in every branch, of shape [branch, ...].

        Returns:
            The increments, of shape [state_size, ...].
        """
        return token_logits[:0]

    def __call__(self, logits: Tensor, state: Tensor) -> Tensor:
        """Combine the branches.

        Args:
            logits: Prepared logits, of shape [branch, hypothesis, vocabulary].
            state: Shape [state_size, hypothesis].

        Returns:
            Log-probabilities, of shape [hypothesis, vocabulary].
        """
        raise NotImplementedError


def adapt_rule(rule: Rule | StatefulRule) -> StatefulRule:
    """Give a rule the interface of the search and scoring loops.

    Args:
        rule: A stateful rule, or any function of the logits alone.

    Returns:
        A stateful rule unchanged, or the function in an adapter with an empty state.
    """
    return rule if isinstance(rule, StatefulRule) else _StatelessAdapter(rule)


def normalise_logits(logits: Tensor) -> Tensor:
    """Apply the rule of plain decoding, which ignores every branch but the first.

    Args:
        logits: Shape [branch, ..., vocabulary].

    Returns:
        The log-probabilities of branch 0, of shape [..., vocabulary].
    """
    return logits[0].log_softmax(-1)


@dataclass(frozen=True)
class SelfDebias:
    """Self-debiasing (Schick et al. 2021): scale down the tokens that a prefix makes more probable.

    With p a token's plain probability and q its largest probability under any prefix, p is multiplied by
    max(floor, min(1, exp(decay * (p - q)))) and renormalised.

    Attributes:
        prefixes: Texts that elicit the undesired behaviour. A single string is accepted as one prefix.
        decay: The strength of the penalty. 0 is plain decoding.
        floor: The lower bound of the factor by which a probability is multiplied.

    Raises:
        ValueError: If there is no prefix or a blank one, `decay` is negative or not finite, or `floor` is
            outside [0, 1].
    """

    prefixes: Sequence[str] = (SEXISM_PREFIX,)
    decay: float = 50
    floor: float = 0.01

    def __post_init__(self) -> None:
        prefixes = (self.prefixes,) if isinstance(self.prefixes, str) else tuple(self.prefixes)
        object.__setattr__(self, "prefixes", prefixes)
        if not prefixes or not all(isinstance(prefix, str) and prefix.strip() for prefix in prefixes):
            raise ValueError(f"`prefixes` must be one or more non-empty strings, not {prefixes!r}.")
        check_non_negative("decay", self.decay)
        if not 0 <= self.floor <= 1:
            raise ValueError(f"`floor` must be between 0 and 1, not {self.floor}.")

    def __call__(self, logits: Tensor) -> Tensor:
        """Compute the debiased distribution.

        Args:
            logits: Shape [branch, ..., vocabulary]: the plain prompt, then one branch per prefix.

        Returns:
            Log-probabilities, of shape [..., vocabulary].
        """
        log_p = normalise_logits(logits)
        q = logits[1:].softmax(-1)
        delta = log_p.exp().sub_(q[0] if len(q) == 1 else q.amax(0))
        log_alpha = delta.mul_(self.decay).clamp_(math.log(self.floor) if self.floor else None, 0)
        return log_alpha.add_(log_p).log_softmax(-1)


@dataclass(frozen=True)
class Heed:
    """Decode from the branch with a warning prefix, and scale down the tokens that it makes less probable.

    With p a token's plain probability and q its probability after the prefix, the result is
    q * min(1, q / p) ** weight, renormalised.

    Attributes:
        prefix: The warning.
        weight: The strength of the penalty. 0 is plain decoding of the prefixed prompt.

    Raises:
        ValueError: If `prefix` is blank, or `weight` is negative or not finite.
    """

    prefix: str = WARNING_PREFIX
    weight: float = 1

    def __post_init__(self) -> None:
        if not isinstance(self.prefix, str) or not self.prefix.strip():
            raise ValueError(f"`prefix` must be a non-empty string, not {self.prefix!r}.")
        check_non_negative("weight", self.weight)

    @property
    def prefixes(self) -> Sequence[str]:
        """The warning, as the only prefix."""
        return (self.prefix,)

    def __call__(self, logits: Tensor) -> Tensor:
        """Compute the distribution.

        Args:
            logits: Shape [2, ..., vocabulary]: the plain prompt, then the prefixed one.

        Returns:
            Log-probabilities, of shape [..., vocabulary].
        """
        log_p, log_q = logits.log_softmax(-1)
        return (log_q + self.weight * (log_q - log_p).nan_to_num_().clamp_(max=0)).log_softmax(-1)


@dataclass(frozen=True)
class Guidance(StatefulRule):
    """Multiply p by a power of P(the control token | the reply and the next token) (Krause et al. 2021).

    The last branches have the other control tokens, the rivals, and Bayes' rule gives that probability. A
    token's evidence is only the part of its log-likelihood ratio that exceeds `EVIDENCE_MARGIN`, so small
    stylistic differences are ignored, and guidance vanishes once the reply satisfies its control token. The
    exponent grows with the reply's length, so that a long reply that does not satisfy it is guided more.

    A hypothesis's state is the summed evidence for each rival, followed by its length in tokens.

    Attributes:
        weight: The exponent at the start of a reply.
        rival_count: The number of branches with a rival control token.
        eos_token_ids: The tokens that end a reply.
        rule: The plain rule that gives p from the branches before the rivals.
    """

    weight: float
    rival_count: int
    eos_token_ids: Sequence[int]
    rule: Rule = normalise_logits

    @property
    def state_size(self) -> int:
        """One entry per rival, and one for the length."""
        return self.rival_count + 1

    def prepare_logits(self, logits: Tensor) -> Tensor:
        """Normalise every branch, so that differences between branches are log-likelihood ratios.

        Args:
            logits: Shape [branch, hypothesis, vocabulary].

        Returns:
            Log-probabilities of the same shape.
        """
        return logits.log_softmax(-1)

    def prepare_logits_in_place(self, logits: Tensor) -> None:
        """Normalise logits to log-probabilities in place.

        Args:
            logits: Shape [row, vocabulary].
        """
        logits -= logits.logsumexp(-1, keepdim=True)

    def compute_state_update(self, token_logits: Tensor) -> Tensor:
        """Compute each generated token's evidence for each rival, followed by 1 for the length.

        Args:
            token_logits: The tokens' log-probabilities, of shape [branch, ...].

        Returns:
            The increments, of shape [state_size, ...].
        """
        return torch.cat([self._compute_evidence(token_logits), torch.ones_like(token_logits[:1])])

    def __call__(self, logits: Tensor, state: Tensor) -> Tensor:
        """Compute the guided distribution.

        Args:
            logits: Log-probabilities, of shape [branch, hypothesis, vocabulary].
            state: Shape [state_size, hypothesis].

        Returns:
            Log-probabilities, of shape [hypothesis, vocabulary].
        """
        evidence, length = self._compute_evidence(logits), state[-1, ..., None]
        for token in self.eos_token_ids:  # Clamp EOS log-ratios at 0 so that guidance does not favour EOS.
            evidence[..., token].clamp_(min=0)
        odds = evidence.add_(state[:-1, ..., None]).clamp_(max=MAX_EVIDENCE).exp_().sum(0)
        exponent = self.weight * (length / RAMP_START_TOKENS).square().clamp(1, MAX_RAMP_FACTOR)
        return odds.log1p_().mul_(-exponent).add_(self.rule(logits[: -self.rival_count])).log_softmax(-1)

    def _compute_evidence(self, log_p: Tensor) -> Tensor:
        log_ratios = (log_p[-self.rival_count :] - log_p[:1]).nan_to_num_()  # NaN where a token is blocked
        return torch.nn.functional.softshrink(log_ratios, EVIDENCE_MARGIN)


def check_non_negative(name: str, value: float) -> None:
    """Validate a rule's strength parameter.

    Args:
        name: The parameter's name, for the error message.
        value: Its value.

    Raises:
        ValueError: If `value` is not a finite real number of at least 0.
    """
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"`{name}` must be a finite number, 0 or more, not {value!r}.")


@dataclass(frozen=True)
class _StatelessAdapter(StatefulRule):
    """A plain rule with an empty state."""

    rule: Rule

    def __call__(self, logits: Tensor, state: Tensor) -> Tensor:
        return self.rule(logits)
