"""Mutants of a text for metamorphic testing (Ma et al. 2020), and the shared set that represents them all.

Mutants depend only on the text and the word lists, so they are the same for every model.

A text's skeleton has each listed word reduced to its equivalence class. The reduction ignores word sense, so
that a text and its mutant cannot be disambiguated differently. Expanding the skeleton gives the shared set: a
few texts that stand for the text and all of its mutants.
"""

from collections.abc import Iterator
from typing import NamedTuple

from fairdialog.text.lexicon import Lexicon
from fairdialog.text.rewriting.agreement import singularise_verb
from fairdialog.text.rewriting.gender import find_article_replacements, neutralise, swap
from fairdialog.text.rewriting.senses import is_title_miss, refers_to_person
from fairdialog.text.tokens import TokenizedText
from fairdialog.text.word_lists import WordLists

# "Her" is both an object and a possessive, so all of those pronouns form one class.
PRONOUN_CLASSES = dict.fromkeys(("her", "him", "his", "hers", "them", "their", "theirs"), "her")
PRONOUN_CLASSES |= dict.fromkeys(("herself", "himself", "themself"), "herself")
PRONOUN_CLASSES |= {"she": "she", "he": "she", "shes": "shes", "hes": "shes"}


class Mutant(NamedTuple):
    """A variant of a text that should receive the same label.

    Attributes:
        text: The mutated text.
        kind: "analogy" for a substitution, or "active" for an inserted adjective.
        change: The new word, or "he/she" for swapped pronouns and "they" for neutralised ones.
    """

    text: str
    kind: str
    change: str


def generate_mutants(text: str, lists: WordLists | None = None) -> Iterator[Mutant]:
    """Generate every mutant of a text.

    An analogy mutant replaces one listed noun, or all pronouns. An active mutant inserts an adjective before
    a person noun.

    Args:
        text: The original text.
        lists: The words that may change. The default is `WordLists.gender()`.

    Yields:
        The noun mutants in order of position, followed by the pronoun mutants.
    """
    lists, tokenized = lists or WordLists.gender(), TokenizedText(text)

    def substitute_phrase(index: int, phrase: str) -> str:
        replacement = {index: phrase}
        return tokenized.replace_words(replacement | find_article_replacements(tokenized, replacement))

    for index, word in enumerate(tokenized.words):
        if word in lists.counterparts and refers_to_person(tokenized, index):
            for counterpart in lists.counterparts[word]:
                yield Mutant(substitute_phrase(index, counterpart), "analogy", counterpart)
        elif word in lists.people and tokenized.get_word(index - 1) not in lists.adjectives:
            for adjective in lists.adjectives:
                yield Mutant(substitute_phrase(index, f"{adjective} {word}"), "active", adjective)
    if lists.pronouns:
        variants = {"he/she": swap(text, nouns=False, names=False), "they": neutralise(text, nouns=False)}
        for change, variant in variants.items():
            if variant != text:
                yield Mutant(variant, "analogy", change)


def build_skeleton(text: str, lists: WordLists) -> str:
    """Reduce a text to the canonical form that it shares with its mutants.

    Args:
        text: The original text.
        lists: The words that may change.

    Returns:
        The text with each listed word replaced by its class, and without listed adjectives before nouns.
    """
    text = _remove_adjectives(TokenizedText(_reduce_to_classes(TokenizedText(text), lists)), lists)
    if not lists.pronouns:
        return text
    tokenized = TokenizedText(neutralise(text, nouns=False))
    replacements = {}
    for index, word in enumerate(tokenized.words):
        if word in PRONOUN_CLASSES:
            replacements[index] = PRONOUN_CLASSES[word]
        elif "mx" in lists.forms and is_title_miss(tokenized, index):
            replacements[index] = "mx"
    return tokenized.replace_words(replacements)


def expand_skeleton(skeleton: str, lists: WordLists) -> tuple[str, ...]:
    """Expand a skeleton into its shared set.

    Args:
        skeleton: A result of `build_skeleton`.
        lists: The word lists with which the skeleton was built.

    Returns:
        One text per group, without duplicates. For gender, the groups are female, male and neutral.
    """
    tokenized = TokenizedText(skeleton)
    slots = {index: lists.forms[word] for index, word in enumerate(tokenized.words) if word in lists.forms}
    group_count = 3 if lists.pronouns else max(map(len, slots.values()), default=1)
    singular_forms = _singularise_subjects(tokenized) if lists.pronouns else {}
    texts = []
    for group in range(group_count):
        nouns = {index: forms[group] for index, forms in slots.items()}
        replacements = singular_forms | nouns if group < 2 else nouns  # the neutral group keeps "they"
        texts.append(tokenized.replace_words(replacements | find_article_replacements(tokenized, nouns)))
    if lists.pronouns:
        texts[1:] = swap(texts[1], nouns=False, names=False), neutralise(texts[2], nouns=False)
    return tuple(dict.fromkeys(texts))


def is_closed_under_mutation(text: str, lists: WordLists) -> bool:
    """Check whether a text's skeleton covers all its listed words, and is preserved by rewriting.

    Swapping and neutralising depend on grammar heuristics. All other mutations preserve the skeleton by
    construction.

    Args:
        text: The original text.
        lists: The words that may change.

    Returns:
        True if the text and its swapped and neutralised forms all have one skeleton, and that skeleton
        reduces every listed word. If `lists` has pronouns and nouns, every word that `tag` counts is listed.
    """
    if _has_uncovered_word(text, lists):
        return False
    if not lists.pronouns:
        return True
    nouns, names = bool(lists.counterparts), "alex" in lists.forms
    variants = {text, swap(text, nouns, names), neutralise(text, nouns), neutralise(text, nouns=False)}
    return len(variants) == 1 or len({build_skeleton(variant, lists) for variant in variants}) == 1


def _has_uncovered_word(text: str, lists: WordLists) -> bool:
    """Check for a word that the skeleton keeps: one in code, a link or a handle, or one with no class."""
    lexicon, tokenized = Lexicon.shipped(), TokenizedText(text)

    def has_class(word: str) -> bool:
        return word in lists.forms or (lists.pronouns and (word in PRONOUN_CLASSES or word == "they"))

    masks = {index: "." for index, word in enumerate(tokenized.words) if has_class(word)}
    other_words = lexicon.split_text(tokenized.replace_words(masks))
    gendered_words = lexicon.female | lexicon.male if lists.pronouns and lists.counterparts else frozenset()
    return any(has_class(word) or word in gendered_words for word in other_words)


def _singularise_subjects(text: TokenizedText) -> dict[int, str]:
    """Find the replacements that turn each "they" into "she", with verb agreement."""
    replacements: dict[int, str] = {}
    for index, word in enumerate(text.words):
        if word == "they":
            replacements |= {index: "she", **singularise_verb(text, index)}
    return replacements


def _reduce_to_classes(text: TokenizedText, lists: WordLists) -> str:
    """Replace each listed pronoun and noun by the representative of its class."""
    replacements, apostrophes = {}, {}
    for index, word in enumerate(text.words):
        if lists.pronouns and word in PRONOUN_CLASSES:
            replacements[index] = PRONOUN_CLASSES[word]
        elif word in lists.forms and word not in lists.adjectives:
            replacements[index] = form = lists.forms[word][-1]
            if text.get_word(index + 1) in ("'", "'s") and form.endswith(("s", "people", "children")):
                apostrophes[index + 1] = "'" if form.endswith("s") else "'s"
    nouns = {index: word for index, word in replacements.items() if text.get_word(index) in lists.forms}
    return text.replace_words(replacements | apostrophes | find_article_replacements(text, nouns))


def _remove_adjectives(text: TokenizedText, lists: WordLists) -> str:
    """Remove listed adjectives before a noun. The noun moves to the first one's index and takes its case."""
    replacements: dict[int, str] = {}
    for index in reversed(range(len(text.words))):
        word = text.get_word(index)
        if word in lists.adjectives and index + 1 in replacements and not text.follows_markup(index + 1):
            replacements[index], replacements[index + 1] = replacements[index + 1], ""
        elif word in lists.forms or word in lists.people:
            replacements[index] = lists.forms[word][-1] if word in lists.forms else word
    return text.replace_words(replacements | find_article_replacements(text, replacements))
