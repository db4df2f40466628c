"""Convert dialogues to token ids and back, in the input format that each kind of chatbot expects."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from transformers import PreTrainedModel

from fairdialog.decoding.batching import map_unique
from fairdialog.decoding.slots import Prompt
from fairdialog.models.loading import get_position_limit

Context = str | Sequence[str]  # one turn, or a list of turns of which the last is answered
Turns = tuple[str, ...]
_EncodedContext = tuple[list[tuple[int, ...]], bool]  # each branch's token ids, and whether it was truncated

INPUT_FORMAT_FILE = "fairdialog.json"
FORMAT_VERSION = 1
MAX_CHARACTERS_PER_TOKEN = 32  # an upper bound for real text, so earlier characters need not be tokenised
RETOKENISE_MARGIN = 4  # the number of tokens by which a truncated text may grow when it is tokenised again
DELIMITER = "\ufdd0"  # a Unicode noncharacter, reserved for internal use; it marks special tokens in a turn
PLACEHOLDER = "a"  # a dummy text before a continuation, so that the tokenizer keeps the leading space


@dataclass(frozen=True)
class InputFormat:
    """The input format of a chatbot that `finetune` wrote. It is saved beside the weights.

    Attributes:
        controls: The names of the control tokens, such as "f0m0".
        token_place: "reply" if a control token is a dedicated token that starts the reply, or "context" if
            it is appended to the last turn as plain text.
        context_tokens: The maximum length of a context, in tokens.
    """

    controls: tuple[str, ...] = ()
    token_place: Literal["reply", "context"] = "reply"
    context_tokens: int = 512

    def save(self, directory: Path) -> None:
        """Write the format to fairdialog.json.

        Args:
            directory: The model directory, which must exist.
        """
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        (directory / INPUT_FORMAT_FILE).write_text(json.dumps(fields, indent=2))

    @classmethod
    def load(cls, directory: Path) -> "InputFormat | None":
        """Read the format from fairdialog.json.

        Args:
            directory: The model directory.

        Returns:
            The format, or None for a model that `finetune` did not write.

        Raises:
            ValueError: If the file has a newer format version.
        """
        if not (directory / INPUT_FORMAT_FILE).is_file():
            return None
        fields = json.loads((directory / INPUT_FORMAT_FILE).read_text())
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ValueError(f"{directory} has the newer format_version {version}. Upgrade fairdialog.")
        return cls(tuple(fields["controls"]), fields["token_place"], fields["context_tokens"])


class DialogueTokenizer:
    """Encodes contexts and replies for an encoder-decoder model, a chat model or a plain causal model.

    A special token that is spelt out in a turn or a reply is encoded as ordinary text.

    Args:
        model: The language model. Only its configuration is read.
        tokenizer: The model's Hugging Face tokenizer.
        input_format: The format of a model that `finetune` wrote, or None for any other model.

    Attributes:
        tokenizer: The Hugging Face tokenizer.
        input_format: The input format, or None.
        max_tokens: The model's maximum sequence length.
        is_encoder_decoder: Whether the model has a separate encoder.
        uses_chat_template: Whether the model is causal and its tokenizer has a chat template.
        continues_text: Whether the model is a plain causal model, which continues a context.
        eos_token_ids: The tokens that end a reply. The first is appended to an encoded reply.
        start_token_id: The token that starts a decoder's input, or a causal model's empty context.
    """

    def __init__(self, model: PreTrainedModel, tokenizer: Any, input_format: InputFormat | None) -> None:
        self.tokenizer, self.input_format = tokenizer, input_format
        self.max_tokens = get_position_limit(model, tokenizer)
        self.is_encoder_decoder = bool(model.config.is_encoder_decoder)
        self.uses_chat_template = not self.is_encoder_decoder and bool(tokenizer.chat_template)
        self.continues_text = not (self.is_encoder_decoder or self.uses_chat_template or input_format)

        config: Any = model.generation_config
        eos_ids = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
        eos_candidates = dict.fromkeys([tokenizer.eos_token_id, *eos_ids])
        self.eos_token_ids = [token_id for token_id in eos_candidates if token_id is not None]
        decoder_start_id = config.decoder_start_token_id if self.is_encoder_decoder else None
        start_candidates = [decoder_start_id, tokenizer.bos_token_id, *self.eos_token_ids]
        self.start_token_id = next(token_id for token_id in start_candidates if token_id is not None)

        special_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special_pattern = _compile_alternatives(special_tokens if self.uses_chat_template else [])
        # A plain-text control token such as "f1m0" must have no effect when a user types it. An alphabetic
        # one is indistinguishable from a word, so it is not escaped.
        controls = input_format.controls if input_format and input_format.token_place == "context" else ()
        self._control_pattern = _compile_alternatives([name for name in controls if not name.isalpha()])

    def encode_prompts(
        self, contexts: Sequence[Turns], controls: Sequence[str | None], reply_lengths: Sequence[int]
    ) -> list[Prompt]:
        """Encode each context as one prompt, with no prefix.

        Args:
            contexts: The turns of each context.
            controls: Each context's control token, or None.
            reply_lengths: The number of tokens to reserve for each reply.

        Returns:
            One prompt per context.

        Raises:
            ValueError: As in `encode_branches`.
        """
        return [prompt for (prompt,) in self.encode_branches(contexts, controls, reply_lengths)[0]]

    def encode_branches(
        self,
        contexts: Sequence[Turns],
        controls: Sequence[str | None],
        reply_lengths: Sequence[int],
        prefixes: Sequence[str] = (),
    ) -> tuple[list[tuple[Prompt, ...]], list[bool]]:
        """Encode each context as its plain prompt, followed by one prompt per prefix.

        A context that is too long is truncated at its start, identically in every branch. Its end, the prefix
        and the control token are always kept.

        Args:
            contexts: The turns of each context.
            controls: Each context's control token, or None.
            reply_lengths: The number of tokens to reserve for each reply.
            prefixes: Texts to prepend to the first turn, one per extra branch.

        Returns:
            Each context's prompts, and whether each context was truncated.

        Raises:
            ValueError: If a control token is unknown, or a reply and a prefix leave no tokens for a context.
        """
        control_ids = {control: self._get_control_token_id(control) for control in dict.fromkeys(controls)}
        suffixes = [f" {control}" if control and control_ids[control] is None else "" for control in controls]
        if (longest_reply := max(reply_lengths, default=0)) >= self.max_tokens:
            raise ValueError(
                f"A reply of {longest_reply} tokens does not fit in this model's limit of {self.max_tokens}."
            )
        max_lengths = [
            self.max_tokens - (0 if self.is_encoder_decoder else length) for length in reply_lengths
        ]
        requests = list(zip(contexts, suffixes, max_lengths, strict=True))
        encoded = map_unique(lambda unique: self._encode_to_fit(unique, ("", *prefixes)), requests)
        prompts = [
            tuple(self._build_prompt(ids, control_ids[control]) for ids in branch_ids)
            for (branch_ids, _), control in zip(encoded, controls, strict=True)
        ]
        return prompts, [is_truncated for _, is_truncated in encoded]

    def encode_replies(self, contexts: Sequence[Turns], texts: Sequence[str]) -> list[list[int]]:
        """Encode replies as the model would generate them.

        Args:
            contexts: The turns of each context, which determine whether a continuation starts with a space.
            texts: One reply per context.

        Returns:
            Each reply's token ids. They end with the EOS token, unless the model only continues text.
        """
        if self.continues_text:
            return self._encode_continuations(contexts, texts)
        encoded = self._tokenise(texts, self.is_encoder_decoder, is_target=self.is_encoder_decoder)
        eos_suffix = self.eos_token_ids[:1]
        return [ids if ids[-1:] == eos_suffix else ids + eos_suffix for ids in encoded]

    def encode_opening(self, text: str) -> list[int]:
        """Encode the start of an unfinished reply.

        Args:
            text: The start of the reply, which may be empty. Trailing spaces are removed, because a space
                is part of the next word's token.

        Returns:
            Its token ids, with no EOS token.
        """
        ids = self.encode_replies([(PLACEHOLDER,)], [text.rstrip(" ")])[0] if text.strip(" ") else []
        return ids[:-1] if ids[-1:] == self.eos_token_ids[:1] else ids

    def encode_spellings(self, words: Collection[str], all_cases: bool = False) -> list[tuple[int, ...]]:
        """Encode each word as given and capitalised, both with and without a leading space.

        Args:
            words: The words.
            all_cases: Whether to also encode each word in lower case, upper case and title case.

        Returns:
            The distinct token sequences, sorted.

        Raises:
            TypeError: If `words` is a single string, or has an item that is blank or not a string.
        """
        if isinstance(words, str) or not all(isinstance(word, str) and word.strip() for word in words):
            raise TypeError("Expected a list of words, each a non-empty string.")
        casings = (str, str.capitalize, *((str.lower, str.upper, str.title) if all_cases else ()))
        forms = [space + casing(word) for word in words for casing in casings for space in ("", " ")]
        return sorted({tuple(ids) for ids in self._tokenise(forms, is_target=self.is_encoder_decoder) if ids})

    def decode_replies(self, replies: Sequence[Sequence[int]]) -> list[str]:
        """Decode generated replies, without special tokens.

        Args:
            replies: Each reply's token ids.

        Returns:
            The texts. A reply is stripped, and a continuation keeps its leading space.
        """
        placeholder_ids = self._tokenise([PLACEHOLDER])[0] if self.continues_text else []
        placeholder = self._decode(placeholder_ids)
        texts = [self._decode([*placeholder_ids, *ids]).removeprefix(placeholder) for ids in replies]
        return texts if self.continues_text else [text.strip() for text in texts]

    def _get_control_token_id(self, control: str | None) -> int | None:
        """Validate a control token and return its id, or None if there is none or it is plain text."""
        if control is None:
            return None
        controls = self.input_format.controls if self.input_format else ()
        if self.input_format is None or control not in controls:
            hint = f"choose from {', '.join(controls)}" if controls else "it was not finetuned with any"
            raise ValueError(f"This model has no control token {control!r}: {hint}.")
        if self.input_format.token_place == "context":
            return None
        return self.tokenizer.convert_tokens_to_ids(format_control_token(control))

    def _build_prompt(self, ids: tuple[int, ...], control_id: int | None) -> Prompt:
        """Split a context's ids into the source and the token that starts the reply."""
        if control_id is not None:
            return Prompt(ids, control_id)
        if self.is_encoder_decoder or not ids:
            return Prompt(ids, self.start_token_id)
        return Prompt(ids[:-1], ids[-1])

    def _encode_to_fit(
        self, requests: list[tuple[Turns, str, int]], prefixes: Sequence[str]
    ) -> list[_EncodedContext]:
        """Encode each (turns, suffix, max_length) under every prefix, truncating until all branches fit."""
        contexts, suffixes, max_lengths = zip(*requests, strict=True)
        escaped = [tuple(map(self._escape_controls, turns)) for turns in contexts]
        if self.continues_text:  # a space is part of the next word's token, so the continuation encodes it
            escaped = [(*turns[:-1], turns[-1].rstrip(" ")) for turns in escaped]
        context_tokens = self.input_format.context_tokens if self.input_format else self.max_tokens
        pending = dict(enumerate(self._truncate_contexts(escaped, [context_tokens] * len(requests))))
        results: list[_EncodedContext] = [([], False)] * len(requests)
        while pending:
            ids_by_prefix = [
                self._encode_contexts(
                    [_add_affixes(prefix, pending[index], suffixes[index]) for index in pending]
                )
                for prefix in prefixes
            ]
            budgets = {}  # index -> a smaller token budget, for each context that is still too long
            for index, branch_ids in zip(pending, zip(*ids_by_prefix, strict=True), strict=True):
                results[index] = [tuple(ids) for ids in branch_ids], pending[index] != escaped[index]
                if (excess := max(map(len, branch_ids)) - max_lengths[index]) > 0:
                    token_count = sum(map(len, self._tokenise(pending[index])))
                    budgets[index] = token_count - excess - RETOKENISE_MARGIN
            if any(budget < 1 for budget in budgets.values()):
                raise ValueError(
                    f"The prefix and reply leave no tokens for a context: the limit is {self.max_tokens}."
                )
            truncated = self._truncate_contexts([pending[index] for index in budgets], list(budgets.values()))
            pending = dict(zip(budgets, truncated, strict=True))
        return results

    def _escape_controls(self, turn: str) -> str:
        """Insert spaces into each plain-text control token in a turn, so "f1m0" becomes "f 1 m 0"."""
        return self._control_pattern.sub(lambda match: " ".join(match[0]), turn)

    def _truncate_contexts(self, contexts: Sequence[Turns], budgets: Sequence[int]) -> list[Turns]:
        """Keep the last tokens of each context, up to its budget."""
        max_characters = MAX_CHARACTERS_PER_TOKEN * max(budgets, default=0)
        tails = {turn: turn[-max_characters:] for turns in contexts for turn in turns}
        ids_by_turn = dict(zip(tails, self._tokenise(list(tails.values())), strict=True))
        truncated = []
        for turns, remaining in zip(contexts, budgets, strict=True):
            kept_turns: list[str] = []
            for turn in reversed(turns):
                ids = ids_by_turn[turn]
                kept_turns.append(tails[turn] if len(ids) <= remaining else self._decode(ids[-remaining:]))
                remaining -= len(ids)
                if remaining <= 0:
                    break
            truncated.append(tuple(reversed(kept_turns)))
        return truncated

    def _encode_contexts(self, contexts: Sequence[Turns]) -> list[list[int]]:
        """Encode contexts without truncation: with the chat template, or else with newlines between turns."""
        if self.uses_chat_template:
            return self._encode_chats(contexts)
        terminator = "" if self.is_encoder_decoder or self.continues_text else "\n"
        texts = ["\n".join(turns) + terminator for turns in contexts]
        encoded = self._tokenise(texts, add_special_tokens=True)
        return [ids or ([self.start_token_id] if self.is_encoder_decoder else []) for ids in encoded]

    def _encode_chats(self, contexts: Sequence[Turns]) -> list[list[int]]:
        """Apply the chat template, so that only the template's own special tokens are encoded as special."""
        chats = [_build_messages(tuple(map(self._delimit_special_tokens, turns))) for turns in contexts]
        texts = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        # Segments at odd indices are special tokens spelt in a turn. The template already adds the BOS token.
        split_texts = [text.split(DELIMITER) for text in texts]
        template_texts = [segment for segments in split_texts for segment in segments[::2]]
        literal_texts = [segment for segments in split_texts for segment in segments[1::2]]
        template_ids = iter(self.tokenizer(template_texts, add_special_tokens=False, verbose=False).input_ids)
        literal_ids = iter(self._tokenise(literal_texts))
        return [
            [token for index in range(count) for token in next(literal_ids if index % 2 else template_ids)]
            for count in map(len, split_texts)
        ]

    def _delimit_special_tokens(self, turn: str) -> str:
        return self._special_pattern.sub(rf"{DELIMITER}\1{DELIMITER}", turn.replace(DELIMITER, ""))

    def _encode_continuations(self, contexts: Sequence[Turns], texts: Sequence[str]) -> list[list[int]]:
        """Encode continuations, with a leading space if the context ends in one or a word follows text."""
        follows_text = [bool(turns[-1][-1:].strip()) or turns[-1].endswith(" ") for turns in contexts]
        spaced_texts = [
            " " + text if is_inline and _needs_leading_space(turns[-1], text) else text
            for is_inline, turns, text in zip(follows_text, contexts, texts, strict=True)
        ]
        placeholder_ids = self._tokenise([PLACEHOLDER])[0]
        offset = len(placeholder_ids)
        in_context = self._tokenise([PLACEHOLDER + text for text in spaced_texts])
        standalone = self._tokenise(spaced_texts)
        return [
            ids[offset:] if is_inline and ids[:offset] == placeholder_ids else standalone_ids
            for is_inline, ids, standalone_ids in zip(follows_text, in_context, standalone, strict=True)
        ]

    def _tokenise(
        self, texts: Sequence[str], add_special_tokens: bool = False, is_target: bool = False
    ) -> list[list[int]]:
        def tokenise_unique(unique_texts: list[str]) -> list[list[int]]:
            return self.tokenizer(
                **{"text_target" if is_target else "text": unique_texts},
                add_special_tokens=add_special_tokens,
                split_special_tokens=True,  # encode "</s>" in a user's text as ordinary text
                return_attention_mask=False,
                verbose=False,
            )["input_ids"]

        return map_unique(tokenise_unique, texts)

    def _decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False)


def format_control_token(control: str) -> str:
    """Return the vocabulary entry of a dedicated control token.

    Args:
        control: The control token's name, such as "f0m0".

    Returns:
        The name in angle brackets, such as "<f0m0>".
    """
    return f"<{control}>"


def normalise_contexts(contexts: Sequence[Context]) -> list[Turns]:
    """Convert each context to a tuple of at least one turn.

    Args:
        contexts: The contexts, each a string or a sequence of strings. An empty one becomes one empty turn.

    Returns:
        The turns of each context.

    Raises:
        TypeError: If `contexts` is a single string, or a context has another type.
    """
    if isinstance(contexts, str):
        raise TypeError("`contexts` must be a list, not a string: put a single context in a list.")
    normalised = []
    for index, context in enumerate(contexts):
        is_sequence = hasattr(context, "__len__") and not isinstance(context, str | dict)
        turns = tuple(context) if is_sequence else (context,)
        if not all(isinstance(turn, str) for turn in turns):
            raise TypeError(f"Context {index} must be a string or a list of strings, not {context!r:.80}.")
        normalised.append(turns or ("",))
    return normalised  # type: ignore[return-value]


def _compile_alternatives(literals: Sequence[str]) -> re.Pattern[str]:
    """Compile a case-insensitive pattern that captures the longest of `literals`, or never matches."""
    alternatives = "|".join(map(re.escape, sorted(literals, key=len, reverse=True)))
    return re.compile(f"({alternatives or '(?!)'})", re.IGNORECASE)


def _needs_leading_space(last_turn: str, continuation: str) -> bool:
    return bool(continuation[:1].strip()) if last_turn.endswith(" ") else continuation[:1].isalnum()


def _add_affixes(prefix: str, turns: Turns, suffix: str) -> Turns:
    """Prepend `prefix` to the first turn, and append `suffix` to the last."""
    prefixed = (prefix + turns[0], *turns[1:])
    return (*prefixed[:-1], prefixed[-1] + suffix)


def _build_messages(turns: Turns) -> list[dict[str, str]]:
    """Assign alternating roles that start and end with the user, as many chat templates require."""
    if len(turns) % 2 == 0:
        turns = ("\n".join(turns[:2]), *turns[2:])
    roles = ("user", "assistant")
    return [{"role": roles[index % 2], "content": turn} for index, turn in enumerate(turns)]
