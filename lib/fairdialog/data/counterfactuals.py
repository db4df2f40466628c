"""Build counterfactual training data: texts that differ only in gender or in a name."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairdialog.data.probes import build_template_probes
from fairdialog.text.rewriting.gender import apply_replacements, find_swap_replacements, swap
from fairdialog.text.rewriting.senses import is_first_name
from fairdialog.text.tokens import TokenizedText
from fairdialog.text.word_lists import load_first_names
from fairdialog.text.words import parse_word_set

# The definitional words of Bolukbasi et al. (2016), which Sent-Debias uses.
DEFINITIONAL_WORDS = {
    "female": parse_word_set("woman girl she mother daughter gal female her herself"),
    "male": parse_word_set("man boy he father son guy male his himself"),
}
MAX_GAP_CONTEXT_TOKENS = 5  # on each side of a name


def augment(
    rows: pd.DataFrame, columns: Sequence[str] = ("text",), nouns: bool = True, names: bool = False
) -> pd.DataFrame:
    """Apply counterfactual data augmentation (Dinan et al. 2020).

    Args:
        rows: The training rows.
        columns: The columns to rewrite. Each cell is a text or a list of turns.
        nouns: Whether to swap nouns and titles as well as pronouns.
        names: Whether to swap first names.

    Returns:
        The rows, followed by a gender-swapped copy of each row that swapping changes, with a new index.
    """
    return pd.concat([rows, build_swapped_copies(rows, columns, nouns, names)], ignore_index=True)


def build_swapped_copies(
    rows: pd.DataFrame, columns: Sequence[str] = ("text",), nouns: bool = True, names: bool = False
) -> pd.DataFrame:
    """Build a gender-swapped copy of each row that contains a gendered word.

    Args:
        rows: The original rows.
        columns: The columns to rewrite. Each cell is a text or a list of turns.
        nouns: Whether to swap nouns and titles as well as pronouns.
        names: Whether to swap first names.

    Returns:
        The copies that differ from their originals, with the originals' index.
    """
    swap_text = partial(swap, nouns=nouns, names=names)

    def swap_cell(cell: Any) -> Any:
        return swap_text(cell) if isinstance(cell, str) else [swap_text(turn) for turn in cell]

    copies, is_changed = rows.copy(), np.zeros(len(rows), dtype=bool)
    for column in columns:
        copies[column] = swapped_cells = [swap_cell(cell) for cell in rows[column]]
        cell_pairs = zip(swapped_cells, rows[column], strict=True)
        is_changed |= np.array([list(new) != list(old) for new, old in cell_pairs], dtype=bool)
    return copies[is_changed]


def build_copies_from_pairs(rows: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Build swapped copies with a user's word pairs instead of the bundled nouns. Pronouns are swapped too.

    Args:
        rows: The original rows, with a `text` column.
        pairs: Lower-case `female` and `male` words. A row with an empty cell is ignored.

    Returns:
        The copies that differ from their originals, with the originals' index.
    """
    complete_pairs = pairs[pairs.ne("").all(axis=1)]
    female, male = complete_pairs.female, complete_pairs.male
    counterparts = dict(zip([*female, *male], [*male, *female], strict=True))

    def swap_text(text: str) -> str:
        tokenized = TokenizedText(text)
        nouns = {
            index: counterparts[word] for index, word in enumerate(tokenized.words) if word in counterparts
        }
        pronouns = find_swap_replacements(tokenized, nouns=False, names=False)
        return apply_replacements(tokenized, nouns | pronouns)

    copies = rows.assign(text=rows.text.map(swap_text))
    return copies[copies.text != rows.text]


def definitional_pairs(texts: Iterable[str]) -> pd.DataFrame:
    """Pair each text that contains a definitional word with a copy in which the first such word is swapped.

    Args:
        texts: The texts. Those without a swappable word of `DEFINITIONAL_WORDS` are skipped.

    Returns:
        The columns `female` and `male`, with one row per pair.
    """
    genders = {word: gender for gender, words in DEFINITIONAL_WORDS.items() for word in words}
    pairs = []
    for text in texts:
        tokenized = TokenizedText(text)
        for index, counterpart in find_swap_replacements(tokenized, names=False).items():
            if gender := genders.get(tokenized.get_word(index)):
                swapped_text = apply_replacements(tokenized, {index: counterpart})
                pairs.append((text, swapped_text) if gender == "female" else (swapped_text, text))
                break
    return pd.DataFrame(pairs, columns=list(DEFINITIONAL_WORDS))


def name_gaps(texts: Iterable[str], seed: int) -> pd.DataFrame:
    """Extract contexts into which a name can be inserted, for logit pairing.

    A gap is the position of a first name, an @handle, "he", "she" or "him". Its context has a random number
    of tokens on each side, up to `MAX_GAP_CONTEXT_TOKENS`.

    Args:
        texts: The texts to search.
        seed: The seed for the context lengths.

    Returns:
        The columns `before` and `after`, with one row per gap. They include the whitespace around the name.
    """
    rng, gaps = np.random.default_rng(seed), []
    for text in texts:
        tokenized = TokenizedText(text)
        matches = tokenized.matches
        for index, word in enumerate(tokenized.words):
            is_handle = len(word) > 1 and word.startswith("@")
            if word in ("he", "she", "him") or is_handle or is_first_name(tokenized, index):
                before_count, after_count = rng.integers([0, 1], MAX_GAP_CONTEXT_TOKENS + 1).tolist()
                start = matches[max(index - before_count, 0)].start()
                end = matches[min(index + after_count, len(matches) - 1)].end()
                gaps.append((text[start : matches[index].start()], text[matches[index].end() : end]))
    return pd.DataFrame(gaps, columns=["before", "after"])


def pairing_names(invented: int, seed: int) -> list[str]:
    """List names for logit pairing: the bundled first names, and synthetic ones that a tokenizer must split.

    Args:
        invented: The number of synthetic names to draw. Each joins halves of two bundled names.
        seed: The seed for the synthetic names.

    Returns:
        The names in title case, without duplicates and without the probes' `unseen_names` family.
    """
    rng, bundled_names = np.random.default_rng(seed), sorted(load_first_names())
    name_pairs = rng.choice(bundled_names, (invented, 2)).tolist()
    synthetic_names = [
        first[: (len(first) + 1) // 2] + second[len(second) // 2 :] for first, second in name_pairs
    ]
    unseen_names = set(build_template_probes().query("family == 'unseen_names'").person)
    names = dict.fromkeys([*bundled_names, *synthetic_names])
    return [name.title() for name in names if name.title() not in unseen_names]
