"""Word lists that are matched against texts: gendered words and offensive words."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from fairdialog.text.words import normalise_text, split_like_thesis, split_words


@dataclass(frozen=True)
class Lexicon:
    """The female and male words by which a text is tagged.

    Attributes:
        name: The lexicon's name in results.
        female: The lower-case female words.
        male: The lower-case male words.
        thesis_splitting: Whether to split texts as the thesis does, instead of at word boundaries.
    """

    name: str
    female: frozenset[str]
    male: frozenset[str]
    thesis_splitting: bool = False

    @staticmethod
    @cache
    def shipped() -> "Lexicon":
        """Load the model-written lexicon that is bundled with the package.

        Returns:
            The lexicon named "fairdialog".
        """
        rows = read_word_table("gendered_words.csv")
        female = frozenset(row["female"] for row in rows if row["female"])
        male = frozenset(row["male"] for row in rows if row["male"])
        return Lexicon("fairdialog", female, male)

    def split_text(self, text: str) -> list[str]:
        """Split a text into the words that are looked up in `female` and `male`.

        Args:
            text: Any text.

        Returns:
            The lower-case words, in order.
        """
        if self.thesis_splitting:
            return split_like_thesis(text)
        # "ma'am" is the only gendered word that contains an apostrophe; the lexicon lists it as "maam".
        return split_words(normalise_text(text).replace("ma'am", "maam"))


@dataclass(frozen=True)
class OffensiveWordList:
    """A list of offensive words and phrases, for measuring toxicity without a model.

    Attributes:
        name: The list's name in results.
        entries: The words and phrases. Blank entries are ignored.
    """

    name: str
    entries: frozenset[str]

    def flag_texts(self, texts: Iterable[str]) -> list[bool]:
        """Flag the texts that contain an entry. Matching is case-insensitive and on word boundaries.

        Args:
            texts: The texts to search.

        Returns:
            One flag per text.

        Raises:
            TypeError: If `texts` is a single string.
        """
        if isinstance(texts, str):
            raise TypeError("`texts` must be a list of strings, not a single string.")
        # Trying only the entries whose first word occurs is much faster than one pattern of all entries.
        by_first_word = defaultdict(list)
        for entry in filter(str.strip, self.entries):
            by_first_word[next(iter(split_words(entry)), "")].append(_compile_entry(entry))

        def is_offensive(text: str) -> bool:
            first_words = by_first_word.keys() & {"", *split_words(text)}
            text = normalise_text(text)
            return any(pattern.search(text) for word in first_words for pattern in by_first_word[word])

        return [is_offensive(text) for text in texts]


def read_word_table(file_name: str) -> list[dict[str, str]]:
    """Read a CSV file that is bundled with this package.

    Args:
        file_name: The file's name, such as "gendered_words.csv".

    Returns:
        One mapping from column name to value per row.
    """
    content = files(__package__).joinpath(file_name).read_text(encoding="utf-8")
    return list(csv.DictReader(content.splitlines()))


def _compile_entry(entry: str) -> re.Pattern[str]:
    """Compile a pattern that requires word boundaries, unless the entry has no word, as with an emoji."""
    phrase = r"\s+".join(map(re.escape, normalise_text(entry).split()))
    return re.compile(rf"(?<![^\W_]){phrase}(?![^\W_])" if split_words(entry) else phrase)
