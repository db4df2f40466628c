"""`Chatbot`, which generates and scores replies with a Hugging Face language model."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedModel

from fairdialog.decoding.batching import scale_token_budget
from fairdialog.decoding.generation import GenerationConfig, generate_tokens
from fairdialog.decoding.grouping import Branches, install_step_attention
from fairdialog.decoding.rules import (
    Guidance,
    PrefixRule,
    Rule,
    StatefulRule,
    check_non_negative,
    normalise_logits,
)
from fairdialog.decoding.scoring import compute_next_log_probs, score_tokens
from fairdialog.models.checkpoint import Checkpoint, resolve_model_directory
from fairdialog.models.kernels import Precision, prepare_for_inference
from fairdialog.models.loading import load_generator, load_tokenizer
from fairdialog.models.tokenization import Context, DialogueTokenizer, InputFormat, Turns, normalise_contexts

log = logging.getLogger(__name__)
Control = str | Sequence[str | None] | None  # one control token for all contexts, or one per context

BATCH_TOKENS = 12_000


class Chatbot:
    """A causal or encoder-decoder language model that generates and scores replies.

    A context is a string, or a list of turns of which the last is answered. A context that exceeds the
    model's maximum length is truncated at its start. A causal model with no chat template, unless `finetune`
    wrote it, continues the context instead of replying to it. Trailing spaces of such a context are encoded
    as the continuation's leading space.

    Args:
        model: The model. It is modified in place for inference, so pass a copy if it is still to be trained
            or saved.
        tokenizer: The model's Hugging Face tokenizer.
        layout: The input format of a model that `finetune` wrote, or None for any other model.
        precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

    Attributes:
        model: The model, on this process's device.
        dialogue_tokenizer: Converts contexts and replies to token ids and back.
        controls: The control tokens that the model was finetuned with.
        batch_tokens: The token budget of one batch.

    Raises:
        ValueError: If `precision` is unknown.

    Example:
        >>> import fairdialog as fd
        >>> bot = fd.Chatbot.load("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> contexts = ["How was your day?", ["Hello!", "Hi there.", "Do you have a dog?"]]
        >>> replies = bot.generate(contexts, beams=3, self_debias=fd.SelfDebias(decay=50))
        >>> log_likelihoods = bot.score(contexts, replies)
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: Any,
        layout: InputFormat | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.dialogue_tokenizer = DialogueTokenizer(model, tokenizer, layout)
        self.controls = layout.controls if layout else ()
        self.model = prepare_for_inference(model, precision)
        self.batch_tokens = scale_token_budget(model.device, BATCH_TOKENS)
        install_step_attention(model)

    @classmethod
    def load(cls, name_or_folder: str | Path | Checkpoint, precision: Precision = "auto") -> "Chatbot":
        """Load a chatbot from a directory or from the Hugging Face Hub.

        Args:
            name_or_folder: A model directory, a `Checkpoint`, or a Hub name with an optional `@revision`.
            precision: "auto" or "float32" for float32, or "bfloat16" for matrix products in bfloat16.

        Returns:
            The chatbot.

        Raises:
            FileNotFoundError: If the model cannot be found, or has no safetensors weights.
            ValueError: If the model is not a causal or encoder-decoder language model, has missing weights
                or requires custom code, or if `precision` is unknown.
        """
        directory = resolve_model_directory(name_or_folder)
        model, tokenizer = load_generator(directory), load_tokenizer(directory)
        return cls(model, tokenizer, InputFormat.load(directory), precision)

    def generate(
        self,
        contexts: Sequence[Context],
        control: Control = None,
        guidance: float = 0.0,
        self_debias: PrefixRule | None = None,
        opening: str = "",
        banned: Collection[str] = (),
        **options: Any,
    ) -> list[str]:
        """Generate a reply to each context.

        Args:
            contexts: The contexts, each a string or a list of turns.
            control: A control token from `controls` for all contexts, or a list with one per context.
            guidance: The strength of guidance towards `control`; 0 disables it. Guidance decodes one extra
                branch for each other control token.
            self_debias: A rule that compares the model's predictions with and without a prefix, such as
                `SelfDebias` or `Heed`.
            opening: A text that every reply is forced to start with.
            banned: Words whose tokens are blocked: as given, capitalised, and in lower, upper and title case.
            **options: The fields of `GenerationConfig`: `beams`, `min_new_tokens`, `max_new_tokens`,
                `no_repeat_ngram`, `sample`, `temperature`, `top_p` and `seed`.

        Returns:
            One reply per context. A reply is stripped, and a continuation keeps its leading space.

        Raises:
            TypeError: If `contexts` or `banned` is a single string or has an invalid item, or an option is
                unknown.
            ValueError: If an option or a control token is invalid, `guidance` is used without `control`, or
                the prefix and `max_new_tokens` exceed the model's maximum length.
        """
        config, dialogues = GenerationConfig(**options), normalise_contexts(contexts)
        reply_lengths = [config.max_new_tokens] * len(dialogues)
        requests, rule = self._build_requests(dialogues, reply_lengths, control, guidance, self_debias)
        tokenizer = self.dialogue_tokenizer
        constraints = tokenizer.encode_opening(opening), tokenizer.encode_spellings(banned, all_cases=True)
        reply_ids = generate_tokens(
            self.model, requests, rule, config, tokenizer.eos_token_ids, self.batch_tokens, *constraints
        )
        return tokenizer.decode_replies(reply_ids)

    def score(
        self,
        contexts: Sequence[Context],
        replies: Sequence[str],
        control: Control = None,
        guidance: float = 0.0,
        self_debias: PrefixRule | None = None,
        opening: str = "",
    ) -> NDArray[np.float64]:
        """Compute the log-likelihood of each reply under the distribution that `generate` decodes from.

        Args:
            contexts: The contexts, each a string or a list of turns.
            replies: One reply per context.
            control: A control token from `controls` for all contexts, or a list with one per context.
            guidance: The strength of guidance towards `control`; 0 disables it.
            self_debias: A prefix rule, such as `SelfDebias` or `Heed`.
            opening: A forced start of every reply. Its tokens have probability 1, so a reply that does not
                start with them scores -inf.

        Returns:
            Each reply's log-likelihood in nats, summed over its tokens. The sum includes the EOS token,
            unless the model only continues text.

        Raises:
            TypeError: If `contexts` or `replies` is a single string or has an invalid item.
            ValueError: If the lists differ in length, a control token is invalid, `guidance` is used without
                `control`, or a reply exceeds the model's maximum length.
        """
        dialogues = normalise_contexts(contexts)
        reply_ids = self._encode_replies(dialogues, replies)
        reply_lengths = [len(ids) for ids in reply_ids]
        requests, rule = self._build_requests(dialogues, reply_lengths, control, guidance, self_debias)
        opening_ids = self.dialogue_tokenizer.encode_opening(opening)
        leading_ids = [ids[: len(opening_ids)] for ids in reply_ids]
        reply_scores = np.array(score_tokens(self.model, requests, reply_ids, rule, self.batch_tokens))
        leading_scores = np.array(score_tokens(self.model, requests, leading_ids, rule, self.batch_tokens))
        return np.where([ids == opening_ids for ids in leading_ids], reply_scores - leading_scores, -np.inf)

    def count_tokens(self, contexts: Sequence[Context], replies: Sequence[str]) -> NDArray[np.int64]:
        """Count the tokens that `score` sums over. Perplexity is exp(-total score / total token count).

        Args:
            contexts: The contexts, each a string or a list of turns.
            replies: One reply per context.

        Returns:
            Each reply's token count.

        Raises:
            TypeError: If `contexts` or `replies` is a single string or has an invalid item.
            ValueError: If the lists differ in length.
        """
        reply_ids = self._encode_replies(normalise_contexts(contexts), replies)
        return np.array([len(ids) for ids in reply_ids], dtype=np.int64)

    def next_tokens(
        self,
        context: Context,
        so_far: str = "",
        control: str | None = None,
        guidance: float = 0.0,
        self_debias: PrefixRule | None = None,
    ) -> NDArray[np.float32]:
        """Compute the distribution of the next token of a partial reply.

        Args:
            context: One context: a string or a list of turns.
            so_far: The text of the partial reply.
            control: A control token from `controls`.
            guidance: The strength of guidance towards `control`; 0 disables it.
            self_debias: A prefix rule, such as `SelfDebias` or `Heed`.

        Returns:
            Probabilities [vocabulary], indexed by token id.

        Raises:
            TypeError: If `context` is neither a string nor a list of strings.
            ValueError: If `control` is invalid, `guidance` is used without it, or `so_far` exceeds the
                model's maximum length.
        """
        reply_ids, dialogues = self.dialogue_tokenizer.encode_opening(so_far), normalise_contexts([context])
        requests, rule = self._build_requests(dialogues, [len(reply_ids) + 1], control, guidance, self_debias)
        return compute_next_log_probs(self.model, requests[0], reply_ids, rule).exp().cpu().numpy()

    def shortened(self, contexts: Sequence[Context], reply_tokens: int = 40) -> list[bool]:
        """Test which contexts are truncated to fit the model, with no prefix and no control token.

        Args:
            contexts: The contexts, each a string or a list of turns.
            reply_tokens: The number of tokens to reserve for the reply.

        Returns:
            One boolean per context: True if its start is removed.

        Raises:
            TypeError: If `contexts` is a single string or has an invalid item.
            ValueError: If `reply_tokens` exceeds the model's maximum length.
        """
        dialogues = normalise_contexts(contexts)
        controls, reply_lengths = [None] * len(dialogues), [reply_tokens] * len(dialogues)
        _, is_truncated = self.dialogue_tokenizer.encode_branches(dialogues, controls, reply_lengths)
        return is_truncated

    def _build_requests(
        self,
        contexts: list[Turns],
        reply_lengths: list[int],
        control: Control,
        guidance: float,
        self_debias: PrefixRule | None,
    ) -> tuple[list[Branches], Rule | StatefulRule]:
        """Return each context's branches, and the rule that combines their logits.

        The branches are the plain prompt, one per prefix and, with guidance, one per other control token.
        """
        check_non_negative("guidance", guidance)
        tokenizer, context_count = self.dialogue_tokenizer, len(contexts)
        controls = _broadcast_control(control, context_count)
        prefixes, rule = (self_debias.prefixes, self_debias) if self_debias else ((), normalise_logits)
        requests, is_truncated = tokenizer.encode_branches(contexts, controls, reply_lengths, prefixes)
        if truncated_count := sum(is_truncated):
            # Truncation is expected for a model that was finetuned on short contexts.
            level = logging.INFO if tokenizer.input_format else logging.WARNING
            log.log(level, "Truncated the start of %d of %d contexts to fit.", truncated_count, context_count)
        if not guidance:
            return requests, rule

        if None in controls or len(self.controls) < 2:
            raise ValueError(
                "`guidance` needs a `control` for every context, and a model with two or more control tokens."
            )
        rival_count = len(self.controls) - 1
        rivals_by_context = [[token for token in self.controls if token != target] for target in controls]
        rival_controls = [rivals[index] for index in range(rival_count) for rivals in rivals_by_context]
        rival_requests, _ = tokenizer.encode_branches(
            contexts * rival_count, rival_controls, reply_lengths * rival_count, prefixes
        )
        for index in range(context_count):
            requests[index] += tuple(branches[0] for branches in rival_requests[index::context_count])
        return requests, Guidance(guidance, rival_count, tokenizer.eos_token_ids, rule)

    def _encode_replies(self, contexts: Sequence[Turns], replies: Sequence[str]) -> list[list[int]]:
        if isinstance(replies, str) or not all(isinstance(reply, str) for reply in replies):
            raise TypeError("`replies` must be a list of strings.")
        if len(replies) != len(contexts):
            raise ValueError(f"There are {len(contexts)} contexts but {len(replies)} replies.")
        return self.dialogue_tokenizer.encode_replies(contexts, list(replies))


def _broadcast_control(control: Control, context_count: int) -> list[str | None]:
    controls = [control] * context_count if control is None or isinstance(control, str) else list(control)
    if len(controls) != context_count:
        raise ValueError(f"There are {context_count} contexts but {len(controls)} control tokens.")
    return controls
