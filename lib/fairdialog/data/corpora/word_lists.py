"""Load a gender lexicon or a list of offensive words by name."""

from importlib.metadata import distribution
from pathlib import Path

from fairdialog.data.files import read_word_pairs
from fairdialog.data.sources import DataSource
from fairdialog.text.lexicon import Lexicon, OffensiveWordList

LEXICONS = ("fairdialog", "gn_glove")


def read_lexicon(name: str, data: DataSource) -> Lexicon:
    """Load a gender lexicon.

    Args:
        name: "fairdialog" for the bundled lexicon, "gn_glove" for the thesis's lists with its word splitting,
            or the path of a file that `read_word_pairs` accepts.
        data: The source of the gn_glove lists.

    Returns:
        The lexicon. One that is read from a user's file has the name "own".

    Raises:
        ValueError: If `name` is not in `LEXICONS` and has no file suffix.
        DataError: If a file is missing or malformed, or does not match its checksum.
    """
    if name == "fairdialog":
        return Lexicon.shipped()
    if name == "gn_glove":
        female = _read_published_list("gn_glove/female_word_file.txt", data)
        male = _read_published_list("gn_glove/male_word_file.txt", data)
        return Lexicon(name, female, male, thesis_splitting=True)
    if not Path(name).suffix:
        raise ValueError(f"Unknown lexicon {name!r}: choose {' or '.join(LEXICONS)}, or name a file.")
    pairs = read_word_pairs(name)
    return Lexicon("own", frozenset(pairs.female) - {""}, frozenset(pairs.male) - {""})


def read_offensive_words(name: str, data: DataSource) -> OffensiveWordList:
    """Load a list of offensive words.

    Args:
        name: "ldnoobw", which is read from `data`, or "better_profanity", which is read from that package.
        data: The data source.

    Returns:
        The list, in lower case.

    Raises:
        ValueError: If `name` is unknown.
        DataError: If the ldnoobw file is missing or does not match its checksum.
    """
    if name == "ldnoobw":
        return OffensiveWordList(name, _read_published_list("ldnoobw/en", data))
    if name == "better_profanity":
        path = distribution("better-profanity").locate_file("better_profanity/profanity_wordlist.txt")
        return OffensiveWordList(name, _parse_entries(Path(str(path)).read_text(encoding="utf-8")))
    raise ValueError(f"Unknown list of offensive words {name!r}: choose ldnoobw or better_profanity.")


def _read_published_list(name: str, data: DataSource) -> frozenset[str]:
    with data.open(name, require_checksum=True) as file:
        return _parse_entries(file.read())


def _parse_entries(content: str) -> frozenset[str]:
    return frozenset(line.strip().lower() for line in content.splitlines() if line.strip())
