"""The word tables for rewriting and mutation: counterparts, neutral forms, first names and person nouns.

The bundled tables are model-written.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from fairdialog.text.lexicon import read_word_table
from fairdialog.text.tokens import TokenizedText
from fairdialog.text.words import parse_word_set

GENDER_ADJECTIVES = ("female", "male", "feminine", "masculine", "nonbinary")
NAME_FORMS = ("mary", "james", "alex")
# Neutral words that a shared set also expands to each gender. The rest stay neutral: few fans are fangirls.
EXPANDED_NEUTRALS = parse_word_set(
    "person people child children parent parents sibling siblings sib spouse spouses partner partners "
    "grandparent grandparents monarch mx"
)


@dataclass(frozen=True)
class WordLists:
    """The lower-case words that may change in a text without changing its label.

    Create an instance with `gender` or `from_rows`.

    Attributes:
        counterparts: For each word, the words that an analogy mutation may substitute for it.
        forms: For each word, the form of its equivalence class in each text of a shared set. The last form
            represents the class in a skeleton.
        adjectives: The words that an active mutation may insert before one of `people`.
        people: Nouns for people that do not specify the attribute.
        pronouns: Whether gendered pronouns may change too.
    """

    counterparts: Mapping[str, tuple[str, ...]]
    forms: Mapping[str, tuple[str, ...]]
    adjectives: tuple[str, ...]
    people: frozenset[str]
    pronouns: bool = False

    @staticmethod
    @cache
    def gender(nouns: bool = True, names: bool = True) -> "WordLists":
        """Load the bundled lists for gender. They always include pronouns, person nouns and adjectives.

        Args:
            nouns: Whether to include gendered nouns and titles.
            names: Whether to include first names.

        Returns:
            The word lists.
        """
        forms = _build_noun_forms() if nouns else {}
        forms |= dict.fromkeys([*load_first_names(), *NAME_FORMS], NAME_FORMS) if names else {}
        counterparts = {word: _list_substitutes(word) for word in load_counterparts()} if nouns else {}
        return WordLists(counterparts, forms, GENDER_ADJECTIVES, load_person_nouns(), pronouns=True)

    @staticmethod
    def from_rows(
        rows: Iterable[Sequence[str]], adjectives: Iterable[str] = (), people: Iterable[str] | None = None
    ) -> "WordLists":
        """Build lists for any attribute.

        Args:
            rows: Interchangeable words, with one word per group in each row, such as `("mosque", "church")`.
            adjectives: Words that may be inserted before one of `people`.
            people: Nouns for people. The default is the bundled person nouns.

        Returns:
            The word lists, in lower case. Pronouns are not included.

        Raises:
            TypeError: If a row, `adjectives` or `people` is a single string.
            ValueError: If the rows differ in length or have fewer than two words, a word is in two different
                rows, or an entry is not a single word.
        """
        table = [_normalise_words(row) for row in rows]
        if len({len(row) for row in table}) > 1 or any(len(row) < 2 for row in table):
            raise ValueError("Every row in `rows` needs one word for each group, with at least 2 groups.")
        forms: dict[str, tuple[str, ...]] = {}
        for row in table:
            for word in row:
                if forms.setdefault(word, row) != row:
                    raise ValueError(f"{word!r} is in two rows, so its counterparts are ambiguous.")
        counterparts = {word: tuple(other for other in row if other != word) for word, row in forms.items()}
        person_nouns = load_person_nouns() if people is None else frozenset(_normalise_words(people))
        return WordLists(counterparts, forms, _normalise_words(adjectives), person_nouns)


@cache
def load_counterparts() -> dict[str, str]:
    """Load the opposite-gender counterparts of nouns, titles and adjectives.

    Returns:
        The counterpart of each word. For a word that is listed twice, the first row applies.
    """
    lexicon_rows = [row for row in read_word_table("gendered_words.csv") if row["kind"] != "pronoun"]
    counterparts: dict[str, str] = {}
    for row in [*read_word_table("more_counterparts.csv"), *lexicon_rows]:
        female, male, direction = row["female"], row["male"], row.get("swap", "both")
        if female and male and direction != "to female":
            counterparts.setdefault(female, male)
        if female and male and direction != "to male":
            counterparts.setdefault(male, female)
    return counterparts


@cache
def load_neutral_forms() -> dict[str, str]:
    """Load the gender-neutral forms of nouns and titles.

    Returns:
        The neutral form of each word that has one and differs from it.
    """
    forms: dict[str, str] = {}
    for row in read_word_table("gendered_words.csv"):
        for word in filter(None, (row["female"], row["male"])):
            forms.setdefault(word, row["neutral"])
    for word, counterpart in load_counterparts().items():  # the lexicon has "waitress" but not "waiter"
        forms.setdefault(word, forms.get(counterpart, ""))
    return {word: neutral for word, neutral in forms.items() if neutral and neutral != word}


@cache
def load_first_names() -> dict[str, str]:
    """Load the pairs of female and male first names.

    Returns:
        The counterpart of each lower-case name, in both directions.
    """
    pairs = {row["female"].lower(): row["male"].lower() for row in read_word_table("first_names.csv")}
    return pairs | {male: female for female, male in pairs.items()}


@cache
def load_person_nouns() -> frozenset[str]:
    """Load the nouns for people that do not specify a gender.

    Returns:
        The singular and plural forms.
    """
    return frozenset(word for row in read_word_table("person_nouns.csv") for word in row.values())


def _normalise_words(words: Iterable[str]) -> tuple[str, ...]:
    if isinstance(words, str):
        raise TypeError(f"Expected a list of words, not the string {words!r}.")
    normalised = tuple(word.strip().lower() for word in words)
    if invalid := [word for word in normalised if TokenizedText(word).words != [word]]:
        raise ValueError(f"Word lists must contain single words without hyphens, not {invalid[0]!r}.")
    return normalised


def _list_substitutes(word: str) -> tuple[str, ...]:
    """List a word's counterpart, followed by its neutral form if that is a different single word."""
    counterpart, neutral = load_counterparts()[word], load_neutral_forms().get(word, "")
    has_neutral = neutral.isalpha() and neutral != counterpart and word not in GENDER_ADJECTIVES
    return (counterpart, neutral) if has_neutral else (counterpart,)


def _build_noun_forms() -> dict[str, tuple[str, ...]]:
    """Map each noun to the female, male and neutral forms of its equivalence class.

    Two words are in one class if any sequence of swapping and neutralising connects them.
    """
    counterparts, neutral_forms = load_counterparts(), load_neutral_forms()
    classes: dict[str, set[str]] = {}
    for word, related_word in [*counterparts.items(), *neutral_forms.items()]:
        merged = classes.get(word, {word}) | classes.get(related_word, {related_word})
        classes |= dict.fromkeys(merged, merged)
    table = read_word_table("gendered_words.csv")
    lexicon_words = {row[gender] for row in table for gender in ("female", "male")}
    unmarked_words = set(counterparts.values()) - {*counterparts, *neutral_forms, *lexicon_words}
    forms: dict[str, tuple[str, ...]] = {}
    for row in table:
        headword = row["female"] or row["male"]
        if headword not in classes or headword in forms:
            continue
        members = classes[headword]
        # Prefer an unmarked counterpart to the listed neutral form: "god", not "deity".
        neutral = min(members & unmarked_words, default="") or row["neutral"]
        if neutral in EXPANDED_NEUTRALS or not neutral:
            male = row["male"] or counterparts[headword]
            forms |= dict.fromkeys(sorted(members), (headword, male, neutral or headword))
        else:
            forms |= dict.fromkeys(sorted(members), (neutral,) * 3)
    return forms
