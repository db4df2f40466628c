"""Word-sense heuristics: whether a listed word refers to a person, unlike in "oh man" or "Burger King"."""

from fairdialog.text.tokens import SENTENCE_ENDS, TokenizedText, is_common_word
from fairdialog.text.word_lists import load_first_names
from fairdialog.text.words import parse_word_set

# Comma-separated patterns in which the word is not a person. "_" stands for the word; hyphens are omitted.
IDIOMS = {
    "man": "oh _, aw _, ah _, aww _, to _ the, isle of _, spider _, pac _, _ made, _ utd, _ united, _ city",
    "boy": "oh _",
    "brother": "oh _",
    "mother": "_ tongue, _ nature, _ earth, _ lode, _ of pearl",
    "father": "_ christmas, _ time",
    "king": "_ size, _ sized, _ crab, burger _",
    "queen": "_ size, _ sized, _ bee, dairy _",
    "queens": "in _, from _",
    "lady": "_ bug, _ bugs",
    "widow": "black _",
    "groom": "to _, i _, you _, we _, they _",
    "grooms": "he _, she _, who _",
    "earl": "_ grey",
    "duke": "_ university, at _",
}
SURNAMES = parse_word_set("king kings queen prince duke monk baron abbot earl man men guy")
TITLES = parse_word_set("mr ms mrs dr")
TOPONYM_PREFIXES = parse_word_set("st saint san santa lake fort port mount")
TOPONYM_SUFFIXES = parse_word_set("street st road avenue park island county university college")
MICROSOFT_PRODUCTS = parse_word_set("word office paint excel teams")
NAME_TAGS = ("NNP", "NN")


def refers_to_person(text: TokenizedText, index: int) -> bool:
    """Check whether a gendered noun or title is used in its gendered sense.

    Args:
        text: The tokenised text.
        index: The index of the noun or title.

    Returns:
        False in an idiom, an interjection, a surname or an abbreviation, and True otherwise.
    """
    word, next_word = text.get_word(index), text.get_word(index + 1)
    if word in IDIOMS and any(_matches_idiom(text, index, pattern) for pattern in IDIOMS[word].split(",")):
        return False
    if word in ("mr", "ms", "mrs"):
        return _is_title(text, index)
    is_interjection = next_word in (",", "!", "i") or text.get_tag(index + 1) == "PRP"
    if word in ("man", "boy") and is_interjection and text.get_word(index - 1) in SENTENCE_ENDS:
        return False
    return not (word in SURNAMES and text.get_raw_word(index).istitle() and _is_name_part(text, index - 1))


def is_title_miss(text: TokenizedText, index: int) -> bool:
    """Check whether a token is the title "Miss", as in "Ask Miss Green" but not in "I Miss You".

    Args:
        text: The tokenised text.
        index: The index of any token.

    Returns:
        True if the token is "Miss" and a name follows it.
    """
    if text.get_raw_word(index) != "Miss":
        return False
    previous_word = text.get_word(index - 1)
    if previous_word in ("i", "we") or not text.get_raw_word(index + 1).istitle():
        return False
    is_mid_sentence_name = previous_word not in SENTENCE_ENDS and text.get_tag(index + 1) in ("NN", "JJ")
    return is_mid_sentence_name or not is_common_word(text.get_word(index + 1))


def is_first_name(text: TokenizedText, index: int) -> bool:
    """Check whether a token is a listed first name, and is not used as a surname or in a toponym.

    A token that is not in title case counts only if it is not also a common word: "emma", but not "bob".

    Args:
        text: The tokenised text.
        index: The index of any token.

    Returns:
        True if the token is used as a first name.
    """
    word, previous_word = text.get_word(index), text.get_word(index - 1)
    prefix = text.get_word(index - 2) if previous_word == "." else previous_word
    if word not in load_first_names() or prefix in TOPONYM_PREFIXES:
        return False
    if text.get_word(index + 1) in TOPONYM_SUFFIXES and text.get_raw_word(index + 1).istitle():
        return False
    if prefix in TITLES or (previous_word in load_first_names() and text.get_raw_word(index - 1).istitle()):
        return False  # a surname
    return text.get_raw_word(index).istitle() or not is_common_word(word)


def _matches_idiom(text: TokenizedText, index: int, pattern: str) -> bool:
    prefix, suffix = (part.split() for part in pattern.split("_"))
    preceding = [word for word in text.words[max(index - 4, 0) : index] if word != "-"]
    following = [word for word in text.words[index + 1 : index + 5] if word != "-"]
    return preceding[len(preceding) - len(prefix) :] == prefix and following[: len(suffix)] == suffix


def _is_title(text: TokenizedText, index: int) -> bool:
    """Distinguish a title from the unit in "10 ms" and the abbreviation in "she has MS"."""
    raw_word = text.get_raw_word(index)
    if raw_word.istitle() or text.get_word(index) == "mrs" or raw_word == "mr":
        return True
    name_index = index + 2 if text.get_word(index + 1) == "." else index + 1
    has_same_case = text.get_raw_word(name_index).isupper() == raw_word.isupper()
    is_name = text.get_tag(name_index) in NAME_TAGS and text.get_word(name_index) not in MICROSOFT_PRODUCTS
    return has_same_case and is_name and text.get_tag(index - 1) != "CD"


def _is_name_part(text: TokenizedText, index: int) -> bool:
    """Check whether a token can precede a surname: a title's full stop, or a noun in title case."""
    ends_title = text.get_word(index) == "." and text.get_word(index - 1) in TITLES
    return ends_title or (text.get_raw_word(index).istitle() and text.get_tag(index) in NAME_TAGS)
