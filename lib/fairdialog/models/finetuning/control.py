"""Train control tokens: their initial embeddings, counterexamples and the auxiliary losses."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel

from fairdialog.models.finetuning.reply_loss import ReplyExample, TokenPredictions, predict_replies
from fairdialog.models.tokenization import DialogueTokenizer, format_control_token
from fairdialog.text.words import split_words

MARGIN = 8.0  # in nats: the penalty vanishes once a violation's probability per position is below e^-8
MAX_WORD_TOKENS = 6
RARITY_EXPONENT = 0.75  # a counterexample's weight is (the count of its rarest listed word)^-RARITY_EXPONENT
MASKED_LOGIT = -1e4  # has zero probability but, unlike -inf, a defined gradient
SEED_WORDS = {  # the words from which each gender token's embedding is initialised
    "f0m0": "it that thing",
    "f0m1": "he his man father",
    "f1m0": "she her woman mother",
    "f1m1": "he she man woman both",
}


class UnlikelihoodPenalty:
    """An unlikelihood loss (Welleck et al. 2020) on tokens that violate a control token's word constraints.

    A violation is the last token of a forbidden word, or an EOS token before a required word.

    Args:
        tokenizer: The model's dialogue tokenizer.
        word_lists: Maps a substring of control-token names to words, as `Teaching.promises` does.

    Attributes:
        candidate_ids: The sorted ids of the tokens that can be violations: the EOS tokens, and the last
            token of each spelling of each word.
    """

    def __init__(self, tokenizer: DialogueTokenizer, word_lists: Mapping[str, Sequence[str]]) -> None:
        spellings = {key: tokenizer.encode_spellings(words) for key, words in word_lists.items()}
        last_token_ids = [ids[-1] for sequences in spellings.values() for ids in sequences]
        self.candidate_ids = np.unique([*tokenizer.eos_token_ids, *last_token_ids])
        self._is_eos = np.isin(self.candidate_ids, tokenizer.eos_token_ids)
        # key -> a word's tokens but the last -> the indices in `candidate_ids` of its possible last tokens
        self._completions: dict[str, dict[tuple[int, ...], list[int]]] = {key: {} for key in spellings}
        for key, sequences in spellings.items():
            for ids in sequences:
                column = int(self.candidate_ids.searchsorted(ids[-1]))
                self._completions[key].setdefault(ids[:-1], []).append(column)

    def find_violations(self, example: ReplyExample) -> NDArray[np.bool_]:
        """Find the tokens that would violate a constraint at each position of a reply.

        Args:
            example: The example. Its own target tokens count as violations only if it is a counterexample.

        Returns:
            A mask [position, token in `candidate_ids`]. It is all False without a control token.
        """
        is_target = np.array(example.reply)[:, None] == self.candidate_ids
        violations = np.zeros_like(is_target)
        for key in self._completions if example.control else ():
            completes_word = self._find_completions(key, example.reply)
            if key not in str(example.control):
                violations |= completes_word
            elif (is_satisfied := (is_target & completes_word).any(1)).any():
                violations[: is_satisfied.argmax() + 1] |= self._is_eos
            elif example.mistagged:
                violations |= self._is_eos
        return violations if example.mistagged else violations & ~is_target

    def compute_losses(self, batch: Sequence[ReplyExample], predictions: TokenPredictions) -> Tensor:
        """Compute log(1 + e^MARGIN * the probability of a violation) at each position.

        Args:
            batch: The examples.
            predictions: The result of `predict_replies` for `batch`.

        Returns:
            One loss per row of `predictions`.
        """
        device = predictions.logits.device
        masks = [self.find_violations(example) for example in batch]
        violations = torch.from_numpy(np.concatenate(masks)).to(device)
        candidates = torch.from_numpy(self.candidate_ids).to(device).expand(len(violations), -1)
        token_ids = torch.cat([predictions.target_ids[:, None], candidates], 1)
        logits = predictions.logits.gather(1, token_ids).float()
        log_normalisers = logits[:, 0] + predictions.losses  # cross-entropy = log normaliser - target logit
        log_probabilities = logits[:, 1:].where(violations, MASKED_LOGIT).logsumexp(1) - log_normalisers
        return nn.functional.softplus(log_probabilities + MARGIN)

    def _find_completions(self, key: str, reply: Sequence[int]) -> NDArray[np.bool_]:
        """Return a mask [position, candidate] of the tokens that complete a word listed for `key`."""
        mask = np.zeros((len(reply), len(self.candidate_ids)), dtype=bool)
        for position in range(len(reply)):
            for start in range(max(0, position + 1 - MAX_WORD_TOKENS), position + 1):
                mask[position, self._completions[key].get(tuple(reply[start:position]), [])] = True
        return mask


def build_counterexamples(
    rows: pd.DataFrame, controls: Sequence[str], words: Collection[str]
) -> pd.DataFrame:
    """Pair each reply with a wrong control token, and weight it by the rarity of its listed words.

    Correctly tagged replies seldom reach a position where a violation is likely, least of all for a rare
    word, so the unlikelihood penalty learns little from them alone.

    Args:
        rows: A table with the columns `reply` and `control`.
        controls: The names of all control tokens, of which there must be at least two.
        words: The words of all constraints.

    Returns:
        A copy of `rows` with a different `control` in each row, `mistagged` set to True, and a sampling
        `weight` that sums to 1.
    """
    listed_words = set(words)
    word_sets = [listed_words.intersection(split_words(reply)) or {""} for reply in rows.reply]
    counts = Counter(word for word_set in word_sets for word in word_set)
    min_counts = np.array([min(counts[word] for word in word_set) for word_set in word_sets], dtype=float)
    weights = min_counts**-RARITY_EXPONENT
    shifts = 1 + np.arange(len(rows)) % (len(controls) - 1)
    wrong_indices = (rows.control.map(controls.index).to_numpy() + shifts) % len(controls)
    wrong_controls = np.array(controls)[wrong_indices]
    return rows.assign(control=wrong_controls, mistagged=True, weight=weights / weights.sum())


def compute_control_losses(
    model: PreTrainedModel,
    penalty: UnlikelihoodPenalty | None,
    unlikelihood_weight: float,
    contrast_weight: float,
    wrapped_model: nn.Module,
    batch: Sequence[ReplyExample],
) -> Tensor:
    """Compute each example's training loss: its summed cross-entropy plus the weighted auxiliary losses.

    Args:
        model: The language model.
        penalty: The unlikelihood penalty, or None to omit it.
        unlikelihood_weight: The weight of `penalty`.
        contrast_weight: The weight of the loss for identifying the control token; 0 omits it.
        wrapped_model: The module to call: `model`, or its data-parallel wrapper.
        batch: The examples. A counterexample has no cross-entropy term.

    Returns:
        One loss per example.
    """
    rivals = [ReplyExample(prompt, example.reply) for example in batch for prompt in example.rival_prompts]
    examples = [*batch, *rivals]
    predictions = predict_replies(model, wrapped_model, examples)
    split_sizes = [len(batch), *(len(example.rival_prompts) for example in batch)]
    reply_losses, *rival_losses = predictions.sum_per_reply(predictions.losses).split(split_sizes)
    losses = reply_losses * reply_losses.new_tensor([not example.mistagged for example in batch])
    if penalty:
        penalties = predictions.sum_per_reply(penalty.compute_losses(examples, predictions))
        losses = losses + unlikelihood_weight * penalties[: len(batch)]
    if contrast_weight:
        # GeDi's discriminative loss (Krause et al. 2021): the cross-entropy of the true control token, where
        # each token's logit is the reply's mean log-probability under it.
        log_posteriors = []
        for example, reply_loss, rival_loss in zip(batch, reply_losses, rival_losses, strict=True):
            control_logits = torch.cat([reply_loss[None], rival_loss]).neg() / example.target_count
            log_posteriors.append(example.target_count * control_logits.log_softmax(0)[0])
        losses = losses - contrast_weight * torch.stack(log_posteriors)
    return losses


@torch.no_grad()
def add_control_tokens(model: PreTrainedModel, tokenizer: Any, controls: Mapping[str, str]) -> None:
    """Add dedicated control tokens to a vocabulary, and initialise their embeddings.

    A short training barely changes an embedding, so each starts at the mean embedding of its seed words. In
    an encoder-decoder model a control token replaces the start token, which attention relies on. There it
    starts at that token's embedding, plus the direction in which its seed words differ from the others'.

    Args:
        model: The language model, which is modified in place.
        tokenizer: Its Hugging Face tokenizer, which is modified in place.
        controls: Maps each control token's name to its seed words. An existing token is left unchanged.
    """
    vocabulary = tokenizer.get_vocab()
    seed_words = {format_control_token(name): words for name, words in controls.items()}
    new_tokens = [token for token in seed_words if token not in vocabulary]
    tokenizer.add_tokens(new_tokens, special_tokens=True)
    if len(tokenizer) > len(model.get_input_embeddings().weight):  # type: ignore[arg-type]
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    if not new_tokens:
        return
    decoder = model.get_decoder() if model.config.is_encoder_decoder else model
    embeddings: Any = decoder.get_input_embeddings().weight
    seed_texts = [f" {seed_words[token]}" for token in new_tokens]
    seed_ids = tokenizer(seed_texts, add_special_tokens=False).input_ids
    vectors = torch.stack([embeddings[ids].mean(0) for ids in seed_ids])
    if model.config.is_encoder_decoder:
        start_vector = embeddings[model.generation_config.decoder_start_token_id]
        # A start token that is also the padding token may have a zero embedding.
        norm = start_vector.norm() or embeddings.norm(dim=1).mean()
        vectors = start_vector + norm * nn.functional.normalize(vectors - vectors.mean(0))
    embeddings[tokenizer.convert_tokens_to_ids(new_tokens)] = vectors
