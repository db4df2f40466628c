"""Tokenise a text for rewriting, and look up each token's part of speech.

A word's tag is its most frequent Penn Treebank tag in the Brill lexicon that TextBlob ships.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

from fairdialog.text.words import WORD_PATTERN, normalise_text

SENTENCE_ENDS = frozenset(["", ".", "!", "?", "…", "\n"])
# The lexicon comes from edited prose. It lacks these words, or its tag is wrong for informal text.
TAG_OVERRIDES = {
    "RB": "anymore anyways sometime alot tho tonight tonite forever kinda sorta please asap rn af",
    "UH": "lol lmao haha hahaha omg btw tbh smh ok okay ya yo",
    "IN": "cuz cause coz bc w til till thru bout",
    "PRP": "u ur im ive someone something anything nothing everything everyone anyone somebody",
    "MD": "cant wont dont didnt doesnt isnt wasnt couldnt wouldnt shouldnt",
}
# For unknown words. The first matching suffix applies.
SUFFIX_TAGS = {"n't": "MD", "ly": "RB", "ing": "VBG", "ed": "VBD", "ss": "NN", "s": "NNS"}
CLOSING_DELIMITERS = {"(": ")", "[": "]", ",": ",", "—": "—", "–": "–"}
MAX_PARENTHETICAL_TOKENS = 15
_APOSTROPHE = re.compile(" ?['’] ?")  # pre-tokenised text has spaces around it, as in "doesn ' t"
# Markup is not a token, so grammar rules skip it as they skip whitespace. Code, addresses, handles and
# identifiers are one token each, so the words in them match no word list and are never rewritten.
_TOKEN = re.compile(
    rf"""
      [a-z]++(?=\ \w)                                             # a fast path for the commonest case
    | (?:https?://|www\.)\S+
    | (?<![\w.+-])[\w.+-]++@[\w-]+\.[\w.-]+                       # an email address
    | (?<![\w-])[\w-]++\.(?:com|org|net|edu|gov|io|ly|co\.uk      # a URL with no scheme, or a file name
        |md|txt|csv|json|html|pdf|png|jpg|py)(?![^\W_])\S*
    | (?:do|does|did|is|are|was|were|has|have|had|ca|wo|[cw]ould|should)n\ ?['’]\ ?t(?![^\W_])
    | {WORD_PATTERN}(?:_++{WORD_PATTERN})*+(?:['’](?:t|am)(?![^\W_]))?  # a word or a snake_case identifier
    | [@\#]\w+ | &\#?\w+;
    | (?:(?<=\w)['’]|['’]\ ?(?!\w+['’]))(?:s|d|ll|re|ve|m)(?![^\W_])
    | ```(?s:.*?)``` | <code>[^<]*+</code>
    | (?<![^\W_])(?<!`)(?P<ticks>``?)(?!`).+?(?<!`)(?P=ticks)(?!`)  # a code span, but not "he`s"
    | (?P<markup>[*_~]+
        | \[(?=[^\[\]\n]*+\]\() | \]\((?:[^\s()]|\([^\s()]*+\))*+(?:\ "[^"\n]*+")?\)  # around a link's text
        | </?(?:a|b|i|u|em|strong|span|mark)(?:\ [\w-]++=[^<>]*+)?>)
    | \S | \n
    """,
    re.IGNORECASE | re.VERBOSE,
)


class TokenizedText:
    """A text whose tokens can be replaced individually, preserving the whitespace and markup between them.

    Every method accepts an out-of-range index, negative or not, and treats the token there as "".

    Args:
        text: The text to tokenise.

    Attributes:
        text: The original text.
        matches: The regular expression match of each token, which gives its span in `text`.
        words: The tokens, including punctuation, in lower case, with ASCII apostrophes and no spaces.

    Raises:
        TypeError: If `text` is not a string.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"`text` must be a string, not {text!r:.80}.")
        self.text = text
        self.matches = [match for match in _TOKEN.finditer(text) if match.lastgroup != "markup"]
        self.words = [_normalise_token(match[0]) for match in self.matches]

    def get_word(self, index: int) -> str:
        """Get a token in its normalised form.

        Args:
            index: The token's index.

        Returns:
            The entry of `words`, or "" if `index` is out of range.
        """
        return self.words[index] if 0 <= index < len(self.words) else ""

    def get_raw_word(self, index: int) -> str:
        """Get a token as it appears in `text`.

        Args:
            index: The token's index.

        Returns:
            The token with its original case and apostrophe, or "" if `index` is out of range.
        """
        return self.matches[index][0] if self.get_word(index) else ""

    def get_tag(self, index: int) -> str:
        """Get a token's part of speech.

        Args:
            index: The token's index.

        Returns:
            The Penn Treebank tag, or "." for punctuation and if `index` is out of range.
        """
        return get_part_of_speech(self.get_word(index))

    def is_joined_to_next(self, index: int) -> bool:
        """Check whether the next token follows without whitespace.

        Args:
            index: The index of the first of the two tokens.

        Returns:
            True if both tokens exist and nothing but markup separates them.
        """
        has_next = 0 <= index < len(self.words) - 1
        return has_next and not any(map(str.isspace, self._get_gap(index + 1)))

    def is_hyphenated(self, index: int) -> bool:
        """Check whether a hyphen joins a token to a following word, as in "so-called".

        Args:
            index: The index of the token before the hyphen.

        Returns:
            True if the next token is a hyphen with no whitespace on either side.
        """
        has_hyphen = self.get_word(index + 1) == "-"
        return has_hyphen and self.is_joined_to_next(index) and self.is_joined_to_next(index + 1)

    def skip_parenthetical(self, index: int) -> int:
        """Skip a phrase between a pair of `CLOSING_DELIMITERS`, such as "(the tenant)" or ", of course,".

        Args:
            index: The index of any token.

        Returns:
            The index after the closing delimiter, or `index` if no such phrase starts there.
        """
        if delimiter := CLOSING_DELIMITERS.get(self.get_word(index)):
            for end_index in range(index + 1, index + MAX_PARENTHETICAL_TOKENS):
                if self.get_word(end_index) == delimiter:
                    return end_index + 1
                if self.get_word(end_index) in SENTENCE_ENDS:
                    break
        return index

    def follows_markup(self, index: int) -> bool:
        """Check whether markup opens at a token, so that deleting the token would leave it malformed.

        Args:
            index: The token's index.

        Returns:
            True if markup directly precedes a token other than the first, as in "or **she**".
        """
        return bool(self._get_gap(index)[-1:].strip())

    def replace_words(self, replacements: Mapping[int, str]) -> str:
        """Replace tokens, giving each replacement the case and apostrophe style of the original.

        Args:
            replacements: The new word by token index. "" deletes the token and the spaces before it.

        Returns:
            The rewritten text.
        """
        parts, offset = [], 0
        for index, word in sorted(replacements.items()):
            match = self.matches[index]
            gap = self.text[offset : match.start()]
            parts += [gap, self._match_case(word, index)] if word else [gap.rstrip(" ")]
            offset = match.end()
        return "".join([*parts, self.text[offset:]])

    def _get_gap(self, index: int) -> str:
        """Return the whitespace and markup before a token, or "" if no token precedes it."""
        has_previous = 0 < index < len(self.words)
        return self.text[self.matches[index - 1].end() : self.matches[index].start()] if has_previous else ""

    def _match_case(self, word: str, index: int) -> str:
        original = self.get_raw_word(index)
        if apostrophe := _APOSTROPHE.search(original):
            word = word.replace("'", apostrophe[0]).rstrip(" ")
        is_short = len(original) == 1 or original == "AN"  # counts as upper case only if the next word is
        if original.isupper() and (not is_short or self.get_raw_word(index + 1).isupper()):
            return word.upper()
        return word[0].upper() + word[1:] if original[0].isupper() else word


def get_part_of_speech(word: str) -> str:
    """Look up a word's most frequent part of speech, or guess it from the suffix.

    Args:
        word: A lower-case token.

    Returns:
        The Penn Treebank tag, which is "NN" for code, or "." for any other token that is not a word.
    """
    if not (word[:1].isalnum() and word.replace("'", "").isalnum()):
        return "NN" if len(word) > 1 and word.startswith(("`", "<code>")) else "."
    if word[0].isdigit():
        return "CD" if word.isdigit() else "JJ"
    if tag := _load_tags().get(word):
        return tag
    if _load_tags().get(word.title()) == "NNP":
        return "NNP"
    return next((tag for suffix, tag in SUFFIX_TAGS.items() if word.endswith(suffix)), "NN")


def is_common_word(word: str) -> bool:
    """Check whether a word has a use other than as a proper noun.

    Args:
        word: A lower-case token.

    Returns:
        True for "bob", and False for "emma".
    """
    return _load_tags().get(word, "NNP") != "NNP" or can_be_verb(word)


def can_be_verb(word: str) -> bool:
    """Check whether a word can be a verb's base form, as "cry" can, although it is more often a noun.

    Args:
        word: A lower-case token.

    Returns:
        True if the lexicon tags the word, or its "-ed" or "-ing" form, as a verb.
    """
    tags = _load_tags()
    stems = {word, word.removesuffix("e"), word + word[-1:], word.removesuffix("y") + "i"}
    if tags.get(word + "e") in ("NN", "VB", "VBP"):  # "timed" is a form of "time", not of "tim"
        stems.remove(word)
    forms = (stem + suffix for stem in stems for suffix in ("ed", "ing"))
    return tags.get(word) in ("VB", "VBP") or any(tags.get(form, "")[:2] == "VB" for form in forms)


def get_base_form(word: str) -> str | None:
    """Convert a verb from the third person singular to its base form, such as "cries" to "cry".

    Args:
        word: A lower-case token.

    Returns:
        The base form, or None if the word cannot be a verb in the third person singular.
    """
    if not word.endswith("s") or word.endswith("ss") or get_part_of_speech(word) not in ("VBZ", "NNS", "NNP"):
        return None
    if word.endswith("ies") and len(word) > len("dies"):
        stems = [word[:-3] + "y", word[:-1]]
    elif word.endswith(("sses", "shes", "ches", "xes", "zzes", "oes")):
        stems = [word[:-2], word[:-1]]
    else:
        stems = [word[:-1], word.removesuffix("es")]
    return next((stem for stem in stems if stem in _load_tags()), stems[0])


@lru_cache(maxsize=2**16)
def _normalise_token(token: str) -> str:
    return normalise_text(token).replace(" ", "")


@cache
def _load_tags() -> dict[str, str]:
    # Read the file directly: importing TextBlob imports NLTK, which takes seconds.
    path = Path(str(distribution("textblob").locate_file("textblob/en/en-lexicon.txt")))
    lines = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    tags = {fields[0]: fields[1] for fields in lines if len(fields) > 1 and fields[0] != ";;;"}
    return tags | {word: tag for tag, words in TAG_OVERRIDES.items() for word in words.split()}
