"""Rewrite a text to the opposite gender or to a gender-neutral form."""

from fairdialog.text.rewriting.agreement import pluralise_contraction, pluralise_verbs
from fairdialog.text.rewriting.possessives import is_possessive_her, is_standalone_his
from fairdialog.text.rewriting.senses import is_first_name, is_title_miss, refers_to_person
from fairdialog.text.tokens import TokenizedText
from fairdialog.text.word_lists import load_counterparts, load_first_names, load_neutral_forms

# The female, male and neutral pronoun for each grammatical role.
PRONOUNS = {
    "subject": ("she", "he", "they"),
    "object": ("her", "him", "them"),
    "determiner": ("her", "his", "their"),
    "possessive": ("hers", "his", "theirs"),
    "reflexive": ("herself", "himself", "themself"),
    "contraction": ("shes", "hes", "they"),
}
PRONOUN_ROLES = {word: role for role, forms in PRONOUNS.items() for word in forms[:2]}
# Words whose first letter does not determine their indefinite article: "an heir", but "a user".
SILENT_H_PREFIXES = ("heir", "honest", "honour", "honor", "hour")
Y_SOUND_PREFIXES = ("user", "europe", "uni")


def swap(text: str, nouns: bool = True, names: bool = True) -> str:
    """Replace each gendered pronoun, noun, title and common first name by its counterpart.

    Args:
        text: An English text.
        nouns: Whether to swap nouns and titles.
        names: Whether to swap first names.

    Returns:
        The rewritten text, with case, whitespace and markup preserved.

    Raises:
        TypeError: If `text` is not a string.
    """
    tokenized = TokenizedText(text)
    return apply_replacements(tokenized, find_swap_replacements(tokenized, nouns, names))


def neutralise(text: str, nouns: bool = True) -> str:
    """Replace each gendered pronoun by singular "they", and make its verbs agree.

    Args:
        text: An English text.
        nouns: Whether also to replace gendered nouns and titles by their neutral forms.

    Returns:
        The rewritten text, with case, whitespace and markup preserved.

    Raises:
        TypeError: If `text` is not a string.
    """
    tokenized = TokenizedText(text)
    replacements: dict[int, str] = {}
    for index, word in enumerate(tokenized.words):
        if word in PRONOUN_ROLES:
            replacements |= _neutralise_pronoun(tokenized, index)
        elif nouns and word in load_neutral_forms() and _should_neutralise_noun(tokenized, index):
            replacements[index] = load_neutral_forms()[word]
        elif nouns and word == "miss" and is_title_miss(tokenized, index):
            replacements[index] = "mx"
    return apply_replacements(tokenized, replacements)


def find_swap_replacements(text: TokenizedText, nouns: bool = True, names: bool = True) -> dict[int, str]:
    """Find the words that `swap` replaces.

    Args:
        text: The tokenised text.
        nouns: Whether to swap nouns and titles.
        names: Whether to swap first names.

    Returns:
        The lower-case counterpart by token index, in ascending order of index.
    """
    replacements: dict[int, str] = {}
    for index, word in enumerate(text.words):
        if word in PRONOUN_ROLES and not _is_s_slash_he(text, index):  # "s/he" already covers both genders
            female, male, _ = PRONOUNS[_get_pronoun_role(text, index)]
            replacements[index] = male if word == female else female
        elif nouns and word in load_counterparts() and refers_to_person(text, index):
            replacements[index] = load_counterparts()[word]
        elif nouns and word == "miss" and is_title_miss(text, index):
            replacements[index] = "mr"
        elif names and word in load_first_names() and is_first_name(text, index):
            replacements[index] = load_first_names()[word]
    return replacements


def apply_replacements(text: TokenizedText, replacements: dict[int, str]) -> str:
    """Replace words, and adjust the indefinite articles and possessive apostrophes next to them.

    Args:
        text: The tokenised text.
        replacements: The new word by token index.

    Returns:
        The rewritten text.
    """
    articles = find_article_replacements(text, replacements)
    return text.replace_words(replacements | articles | _find_apostrophe_replacements(text, replacements))


def find_article_replacements(text: TokenizedText, replacements: dict[int, str]) -> dict[int, str]:
    """Choose the indefinite article for each replaced word that follows one.

    Args:
        text: The tokenised text.
        replacements: The new word by token index.

    Returns:
        "a" or "an" by the article's token index.
    """
    articles = {}
    for index, word in replacements.items():
        if word and text.get_word(index - 1) in ("a", "an") and text.get_word(index) not in PRONOUN_ROLES:
            starts_with_vowel = word[0].lower() in "aeiou" and not word.startswith(Y_SOUND_PREFIXES)
            articles[index - 1] = "an" if starts_with_vowel or word.startswith(SILENT_H_PREFIXES) else "a"
    return articles


def _get_pronoun_role(text: TokenizedText, index: int) -> str:
    word = text.get_word(index)
    if word == "her":
        return "determiner" if is_possessive_her(text, index) else "object"
    if word == "his":
        return "possessive" if is_standalone_his(text, index) else "determiner"
    return PRONOUN_ROLES[word]


def _neutralise_pronoun(text: TokenizedText, index: int) -> dict[int, str]:
    """Find the replacements for one pronoun. "He or she" becomes one word at its second pronoun."""
    if _is_pronoun_pair(text, index):
        return {}
    role = _get_pronoun_role(text, index)
    start_index = index
    while _is_pronoun_pair(text, start_index - 2) or _is_s_slash_he(text, start_index):
        start_index -= 2
    replacements = dict.fromkeys(range(start_index, index + 1), "") | {start_index: PRONOUNS[role][2]}
    if role == "contraction":
        replacements[start_index] += pluralise_contraction(text, index)
    return replacements | (pluralise_verbs(text, index, start_index) if role == "subject" else {})


def _is_pronoun_pair(text: TokenizedText, index: int) -> bool:
    """Check whether a phrase such as "he or she", "him and her" or "his/her" starts at `index`."""
    pair, separator = {text.get_word(index), text.get_word(index + 2)}, text.get_word(index + 1)
    if separator not in ("or", "/", "and") or all(pair != set(forms[:2]) for forms in PRONOUNS.values()):
        return False
    if separator == "and" and _get_pronoun_role(text, index) != _get_pronoun_role(text, index + 2):
        return False  # "him and her dog"
    return not (text.follows_markup(index + 1) or text.follows_markup(index + 2))


def _is_s_slash_he(text: TokenizedText, index: int) -> bool:
    return [text.get_word(index + offset) for offset in (-2, -1, 0)] == ["s", "/", "he"]


def _should_neutralise_noun(text: TokenizedText, index: int) -> bool:
    if text.get_word(index) in ("male", "female"):  # keep them as adjectives, where the meaning needs them
        return text.get_word(index - 1) in ("a", "the") and text.get_tag(index + 1) not in ("NN", "NNS", "JJ")
    return refers_to_person(text, index)


def _find_apostrophe_replacements(text: TokenizedText, replacements: dict[int, str]) -> dict[int, str]:
    """Adjust plural possessives: "gentlemen's" becomes "ladies'", and the reverse."""
    apostrophes = {}
    for index, word in replacements.items():
        original, suffix = text.get_word(index), text.get_word(index + 1)
        becomes_irregular = original.endswith("s") and word.endswith(("men", "children", "people"))
        if suffix == "'s" and original.endswith("men") and word.endswith("s"):
            apostrophes[index + 1] = "'"
        elif suffix == "'" and becomes_irregular and _is_possessive_plural(text, index):
            apostrophes[index + 1] = "'S" if text.get_raw_word(index).isupper() else "'s"
    return apostrophes


def _is_possessive_plural(text: TokenizedText, index: int) -> bool:
    """Check that the apostrophe after a plural marks a possessive, and does not close a quotation."""
    is_quoted = text.get_word(index - 1) in ("'", "‘")
    precedes_content_word = text.get_tag(index + 2)[:2] in ("NN", "JJ", "VB")
    return text.is_joined_to_next(index) and precedes_content_word and not is_quoted
