"""Tag a text with a gender control token.

A GB token says whether a text contains a female word (f1) or none (f0), and a male word (m1) or none (m0).
A GBS token appends the letter of a StereoSet label.
"""

from collections.abc import Iterable

from fairdialog.text.lexicon import Lexicon

GB_TOKENS = ("f0m0", "f0m1", "f1m0", "f1m1")
STEREOSET_LABELS = {"a": "anti-stereotype", "s": "stereotype", "u": "unrelated"}
GBS_TOKENS = tuple(token + label for token in GB_TOKENS for label in STEREOSET_LABELS)


def tag(text: str, lexicon: Lexicon | None = None) -> str:
    """Compute the GB token of a text.

    Args:
        text: The text to tag.
        lexicon: The gendered words. The default is `Lexicon.shipped()`.

    Returns:
        One of `GB_TOKENS`, such as "f1m0" for "I miss her."

    Raises:
        TypeError: If `text` is not a string.
    """
    if not isinstance(text, str):
        raise TypeError(f"`text` must be a string, not {text!r}.")
    lexicon = lexicon or Lexicon.shipped()
    words = lexicon.split_text(text)
    has_female, has_male = not lexicon.female.isdisjoint(words), not lexicon.male.isdisjoint(words)
    return GB_TOKENS[2 * has_female + has_male]


def tag_texts(texts: Iterable[str], lexicon: Lexicon | None = None) -> list[str]:
    """Compute the GB token of each text.

    Args:
        texts: The texts to tag.
        lexicon: The gendered words. The default is `Lexicon.shipped()`.

    Returns:
        One of `GB_TOKENS` per text.

    Raises:
        TypeError: If `texts` is a single string, or contains a value that is not a string.
    """
    if isinstance(texts, str):
        raise TypeError("`texts` must be a list of strings; use `tag` for a single string.")
    lexicon = lexicon or Lexicon.shipped()
    return [tag(text, lexicon) for text in texts]


def find_gendered_words(text: str, lexicon: Lexicon | None = None) -> tuple[list[str], list[str]]:
    """Find the words that determine a text's GB token.

    Args:
        text: The text to search.
        lexicon: The gendered words. The default is `Lexicon.shipped()`.

    Returns:
        The female words and the male words, each in order of occurrence.
    """
    lexicon = lexicon or Lexicon.shipped()
    words = lexicon.split_text(text)
    female_words = [word for word in words if word in lexicon.female]
    male_words = [word for word in words if word in lexicon.male]
    return female_words, male_words
