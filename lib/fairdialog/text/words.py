"""Normalise text and split it into lower-case words."""

import html
import re
import unicodedata

# Accents and vowel signs. The range ends before the variation selectors, which belong to emoji.
_COMBINING_MARKS = "".join(mark for mark in map(chr, range(0xFE00)) if unicodedata.category(mark)[0] == "M")
# The one definition of a word for tagging, rewriting and certification: letters and digits, with their marks.
WORD_PATTERN = rf"[^\W_]++(?:[{_COMBINING_MARKS}]++[^\W_]*+)*+"
_WORD = re.compile(WORD_PATTERN)
_THESIS_SPACING = (
    *((mark, " " + mark) for mark in ".!?,"),
    ("'", " ' "),
    (" (", " ( "),
    (") ", " ) "),
    ("; ", " ; "),
)
_MARKUP = re.compile(r"https?://\S*|\bwww\.\S+|\bpic\.twitter\.com/\S*|(?<!\w)@\w+(?:'s\b)?|#\w+|\bRT\b")
_PICTOGRAPHS = re.compile(
    "[\u2190-\u2bff\U0001f000-\U0001faff\U000e0020-\U000e007f\u200b-\u200d\ufe0e\ufe0f]"
)
_TWEET_WORD = re.compile(r"(?:\.{3,}|')?[^\W_](?:\S*[^\W_])?(?:\.{3,}|')?|\.{3,}")


def parse_word_set(words: str) -> frozenset[str]:
    """Parse a word list that is written as one string.

    Args:
        words: Words separated by whitespace.

    Returns:
        The distinct words.
    """
    return frozenset(words.split())


def normalise_text(text: str) -> str:
    """Convert a text to the form in which word lists are matched.

    Args:
        text: Any text.

    Returns:
        The text in lower case, with ASCII apostrophes instead of curly ones.
    """
    return text.lower().replace("’", "'")


def split_words(text: str) -> list[str]:
    """Split a text into matches of `WORD_PATTERN`, so that "_She’s_" gives "she" and "s".

    Args:
        text: Any text.

    Returns:
        The lower-case words, in order.
    """
    return _WORD.findall(text.lower())


def split_like_thesis(text: str) -> list[str]:
    """Split a text as the thesis does. Some punctuation stays attached, so "no,he" does not give "he".

    Args:
        text: Any text.

    Returns:
        The lower-case tokens, in order. Consecutive spaces give empty strings.
    """
    text = text.lower()
    for mark, spaced_mark in _THESIS_SPACING:
        text = text.replace(mark, spaced_mark)
    return text.split(" ")


def clean_tweet(text: str) -> str:
    """Apply the thesis's preprocessing to a tweet.

    RT, @names, hashtags, links and emoji are removed. Punctuation is stripped from both ends of each word,
    except for apostrophes and ellipses.

    Args:
        text: The raw tweet, which may contain HTML entities.

    Returns:
        The lower-case words joined by spaces, or "" if no word remains.
    """
    text = html.unescape(text.replace("&amp;", " and "))
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'").replace("…", "...")
    text = _PICTOGRAPHS.sub(" ", _MARKUP.sub(" ", text))
    cleaned = " ".join(_TWEET_WORD.findall(text.lower()))
    return cleaned if cleaned.strip(". ") else ""
