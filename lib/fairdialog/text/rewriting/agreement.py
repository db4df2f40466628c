"""Subject-verb agreement when "he" or "she" is replaced by "they", and the reverse."""

from fairdialog.text.tokens import SENTENCE_ENDS, TokenizedText, can_be_verb, get_base_form
from fairdialog.text.words import parse_word_set

# Auxiliary verbs, with their negative contractions.
PLURALS = {"is": "are", "was": "were", "has": "have", "does": "do"}
PLURALS |= {old + suffix: new + suffix for old, new in PLURALS.items() for suffix in ("n't", "nt")}
SINGULARS = {plural: singular for singular, plural in PLURALS.items()} | {"'re": "'s", "'ve": "'s"}
# Tokens that may stand between a subject and its verb, as adverbs do.
PREVERBAL_WORDS = parse_word_set("himself herself still just also only even always either both then alone ]")
PREVERBAL_PHRASES = parse_word_set(
    "no_longer kind_of sort_of of_course at_least at_last at_first at_times at_once in_fact in_turn for_one "
    "pretty_much more_often most_likely very_much no_doubt"
)
# Words after which an auxiliary precedes its subject, as in "so is she" and "how old is he".
INVERSION_TRIGGERS = parse_word_set("so nor neither and but or hell earth exactly else much old long")
CONJUNCTIONS = parse_word_set("and but or , then & yet")
CLAUSE_STARTS = parse_word_set('; : " “ he she i we they who which')
# Words that are the subject of a preceding auxiliary, as in "and is it".
INVERTED_SUBJECTS = parse_word_set("it that this there he she what why all")
# Participles that follow "has" even with no object. Most others then follow "is", as in "she's tired".
PERFECT_PARTICIPLES = parse_word_set(
    "been got gotten gotta had become come seen said lived grown died won tried decided learned started "
    "stopped helped wanted"
)
# Participles that follow "is" even with an object, as in "she's called Ann".
PASSIVE_PARTICIPLES = parse_word_set(
    "called named considered supposed used married scared worried excited tired pleased surprised convinced "
    "allowed"
)
PARTICLES = ("up", "out", "off", "away")
OBJECT_TAGS = ("DT", "PRP", "PRP$", "CD", "NN", "NNS", "NNP")
MAX_CLAUSE_TOKENS = 40  # the search window for coordinated verbs


def pluralise_verbs(text: TokenizedText, subject_index: int, start_index: int) -> dict[int, str]:
    """Make the verbs of a singular subject pronoun agree with "they".

    Args:
        text: The tokenised text.
        subject_index: The index of the pronoun.
        start_index: The index at which the subject starts, which is earlier for "he or she".

    Returns:
        The plural form by token index, for each verb that changes.
    """
    previous_index, next_index = start_index - 1, subject_index + 1
    ends_question = text.get_word(previous_index) in PLURALS and text.get_word(next_index) == ","
    verb_index = next_index if ends_question else _skip_adverbs(text, next_index)
    if text.get_word(next_index) == "'s":
        contraction = {next_index: pluralise_contraction(text, next_index)}
        return contraction | _pluralise_conjuncts(text, next_index + 1, is_present=True)
    if _is_inverted(text, previous_index, verb_index):
        return {previous_index: PLURALS.get(text.get_word(previous_index), " are")}
    if plural := _get_plural(text, verb_index):
        is_present = not text.get_word(verb_index).startswith("was")
        return {verb_index: plural} | _pluralise_conjuncts(text, verb_index + 1, is_present)
    if text.get_tag(verb_index) in ("VBD", "VBN", "MD"):
        return _pluralise_conjuncts(text, verb_index + 1, is_present=False)
    return {}


def pluralise_contraction(text: TokenizedText, index: int) -> str:
    """Choose the plural of the contraction 's.

    Args:
        text: The tokenised text.
        index: The index of the token that ends in the contraction: "'s", "shes" or "hes".

    Returns:
        "'ve" if the contraction stands for "has", and "'re" if it stands for "is".
    """
    verb_index = _skip_adverbs(text, index + 1)
    verb = text.get_word(verb_index)
    has_object = text.get_tag(verb_index) in ("VBN", "VBD") and text.get_tag(verb_index + 1) in OBJECT_TAGS
    return "'ve" if verb in PERFECT_PARTICIPLES or (has_object and verb not in PASSIVE_PARTICIPLES) else "'re"


def singularise_verb(text: TokenizedText, subject_index: int) -> dict[int, str]:
    """Make the nearest verb of "they" agree with "she".

    Args:
        text: The tokenised text.
        subject_index: The index of "they".

    Returns:
        The verb's singular form by token index. The mapping is empty if no verb changes.
    """
    verb_index = _skip_adverbs(text, subject_index + 1)
    verb, previous_word = text.get_word(verb_index), text.get_word(subject_index - 1)
    if previous_word in SINGULARS and _follows_inversion_trigger(text, subject_index - 1):
        return {subject_index - 1: SINGULARS[previous_word]}
    if verb in SINGULARS:
        return {verb_index: SINGULARS[verb]}
    if text.get_tag(verb_index) not in ("VB", "VBP", "NN", "IN") or not can_be_verb(verb):
        return {}
    if verb.endswith("y") and verb[-2:-1] not in "aeou":
        return {verb_index: verb[:-1] + "ies"}
    return {verb_index: verb + ("es" if verb.endswith(("s", "sh", "ch", "x", "z", "o")) else "s")}


def _get_plural(text: TokenizedText, index: int) -> str | None:
    return PLURALS.get(text.get_word(index)) or get_base_form(text.get_word(index))


def _skip_adverbs(text: TokenizedText, start_index: int) -> int:
    """Return the index of the token after up to three adverbials, or `start_index` if more follow."""
    index = start_index
    for _ in range(4):
        index = text.skip_parenthetical(index)
        if "_".join(text.words[index : index + 2]) in PREVERBAL_PHRASES:
            index += 2
        elif text.get_tag(index) == "RB" or text.get_word(index) in PREVERBAL_WORDS:
            index += 1
        else:
            return index
    return start_index


def _follows_inversion_trigger(text: TokenizedText, index: int) -> bool:
    word, tag = text.get_word(index - 1), text.get_tag(index - 1)
    return tag in (".", "WRB", "WP", "WDT", "UH") or word in INVERSION_TRIGGERS


def _is_inverted(text: TokenizedText, auxiliary_index: int, verb_index: int) -> bool:
    """Check for subject-auxiliary inversion: "is she?" and "where's he?", but not "the thing is he left"."""
    auxiliary, verb, tag = text.get_word(auxiliary_index), text.get_word(verb_index), text.get_tag(verb_index)
    if auxiliary == "'s":
        return text.get_tag(auxiliary_index - 1) in ("WRB", "WP")
    if auxiliary not in PLURALS or verb in PLURALS or tag in ("VBZ", "MD"):
        return False
    has_finite_verb = tag in ("VBD", "VBN") or verb in ("'d", "'ll")
    return _follows_inversion_trigger(text, auxiliary_index) or not has_finite_verb


def _pluralise_conjuncts(text: TokenizedText, start_index: int, is_present: bool) -> dict[int, str]:
    """Pluralise coordinated verbs, as in "she sings and dances", until another subject may start."""
    replacements = {}
    for index in range(start_index, start_index + MAX_CLAUSE_TOKENS):
        word = text.get_word(index)
        if word in SENTENCE_ENDS or word in CLAUSE_STARTS:
            break
        is_conjunct = _follows_conjunction(text, index)
        if not is_conjunct and (word in PLURALS or word == "'s" or text.get_tag(index) == "VBZ"):
            break
        if is_conjunct and (plural := _get_plural(text, index)) and _is_verb(text, index, is_present):
            replacements[index] = plural
    return replacements


def _follows_conjunction(text: TokenizedText, index: int) -> bool:
    """Check whether a conjunction precedes the token, with at most one adverb between them."""
    follows_adverb = text.get_tag(index - 1) == "RB" and text.get_word(index - 1) != "then"
    return text.get_word(index - 2 if follows_adverb else index - 1) in CONJUNCTIONS


def _is_verb(text: TokenizedText, index: int, is_present: bool) -> bool:
    """Check whether a conjunct is a verb: "walks" in "sings and walks", not in "likes books and walks"."""
    word, next_word, next_tag = text.get_word(index), text.get_word(index + 1), text.get_tag(index + 1)
    if word in PLURALS:
        return next_word not in INVERTED_SUBJECTS
    if not is_present or next_tag in ("VBP", "MD") or next_word in ("are", "were", "of"):
        return False
    has_object = next_tag in ("DT", "PRP", "PRP$") or next_word in PARTICLES
    if has_object or text.get_word(index - 3) in ("he", "she"):
        return can_be_verb(get_base_form(word) or "")
    ends_noun_list = text.get_tag(index - 2) == "NNS" and next_tag == "."
    return text.get_tag(index) == "VBZ" and not ends_noun_list
