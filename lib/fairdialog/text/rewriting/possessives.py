"""Disambiguate "her" ("her book" or "saw her") and "his" ("his book" or "it is his")."""

from fairdialog.text.lexicon import Lexicon
from fairdialog.text.rewriting.agreement import PARTICLES
from fairdialog.text.tokens import SENTENCE_ENDS, TokenizedText, can_be_verb
from fairdialog.text.words import parse_word_set

NOUN_TAGS = parse_word_set("NN NNS NNP NNPS FW")
MODIFIER_TAGS = parse_word_set("JJ JJR JJS CD VBN VBD VBG RBR RBS")
# Punctuation and closed word classes, none of which can follow a possessive determiner.
CLOSED_TAGS = parse_word_set(". CC DT PDT EX IN TO MD PRP PRP$ WP WP$ WDT WRB UH RP")
AUXILIARIES = parse_word_set("is was are were be been has have had does do did")
# Verbs whose object may be followed by a second object: "gave her flowers".
DITRANSITIVES = parse_word_set(
    "give gives gave given giving offer offers offered offering buy buys bought buying wish wishes wished "
    "wishing owe owes owed teach teaches taught teaching feed feeds fed feeding hand hands handed handing "
    "lend lends lent cost costs charge charged send sends sent sending bring brings brought bringing serve "
    "served promise promised grant granted deny denied pay pays paid paying show shows showed shown showing "
    "tell tells told telling ask asks asked asking call calls called calling name named "
    "cause caused earn earned"
)
# Verbs whose object may be followed by a bare infinitive: "made her laugh" and "saw her leave".
CAUSATIVES = parse_word_set("let lets letting make makes made making help helps helped helping")
PERCEPTION_VERBS = parse_word_set(
    "see sees saw seen seeing watch watches watched watching hear hears heard hearing have had"
)
# Verbs whose object may be followed by a state: "kept her waiting".
RESULTATIVES = parse_word_set(
    "keep keeps kept keeping find finds found finding leave leaves left leaving get gets got gotten getting "
    "drive drives drove driving catch catches caught want wants wanted consider considered"
)
# Verbs whose object may be followed by an adverbial noun: "took her home" and "took her hours".
MOTION_VERBS = parse_word_set(
    "take takes took taken taking bring brings brought bringing send sends sent drive drove driving walk "
    "walked walking get gets got getting want wants wanted call called calling text texted pay paid win won "
    "have had having give gave put hold held carry carried follow followed welcome welcomed invite invited"
)
# Nouns that can be a second object with no article.
MASS_NOUNS = parse_word_set(
    "money cash advice information permission access credit feedback food water milk tea coffee dinner lunch "
    "breakfast luck help hope space time trouble pain medicine medication directions instructions grief hell "
    "respect peace strength confidence candy chocolate jewelry stuff english math goodbye goodnight hi hello"
)
# Nouns that are not a second object, mostly people and pets: "told her parents" and "paid her bills".
POSSESSED_NOUNS = parse_word_set(
    "friends parents kids children sons daughters brothers sisters students fans followers colleagues dogs "
    "cats pets employees workers teammates supporters readers customers clients bills debts taxes dues "
    "respects feelings condolences regards thanks teeth skills colors colours thoughts"
)
# Words that are more often verbs than nouns after "made her" or "saw her".
ACTION_WORDS = parse_word_set(
    "cry laugh smile look sound work sleep dance talk walk win fall jump scream blush wonder worry change "
    "promise wait move stop fight rest drive study start fly sit stand drink clean hate love shine struggle "
    "escape practice deal cope finish return swim hurt cook fix"
)
# After "her", these start a clause far more often than they are nouns.
CLAUSE_GERUNDS = parse_word_set(
    "being having getting doing going leaving coming taking making saying telling trying looking asking "
    "giving dying cheating using moving staying"
)
# Nouns that make "her" possessive after "call" or "name": "called her boss".
CALL_TARGETS = parse_word_set(
    "name phone number cell office house bluff friend boss doctor lawyer family partner agent vet"
)
UNIT_NOUNS = parse_word_set("years months weeks days hours minutes times dollars bucks")
WEEKDAYS = parse_word_set("monday tuesday wednesday thursday friday saturday sunday")
PERIODS = WEEKDAYS | parse_word_set(
    "night week weekend month year time summer winter spring fall morning day"
)
# Neighbouring words that show "back" to be a noun, or "right" to be an adverb.
BEFORE_NOUN_BACK = parse_word_set(
    "hurt hurts broke turn turns turned injured rub scratch watch has on behind in off and because when if"
)
AFTER_NOUN_BACK = parse_word_set("yard door pain legs pocket is was")
AFTER_ADVERB_RIGHT = parse_word_set("now away after before then there here back in up out")
TIME_ADVERBS = parse_word_set("today tomorrow yesterday everyday daily")
DEGREE_ADVERBS = parse_word_set("very really super pretty most more much less least now once so")
OPENING_MARKS = parse_word_set("\" “ ' ‘ $ £ €")
# Adjectives that are also adverbs. The next word decides: "her daily walk", but "saw her daily".
AMBIGUOUS_MODIFIERS = parse_word_set("hourly daily nightly everyday weekly monthly yearly only early late")
# Words that describe the verb or its object if they end the phrase: "looked at her funny".
PREDICATIVE_WORDS = parse_word_set("one enough alone straight funny weird strange wrong tight close hard")


def is_possessive_her(text: TokenizedText, index: int) -> bool:
    """Decide whether "her" is a possessive determiner or an object.

    Args:
        text: The tokenised text.
        index: The index of "her".

    Returns:
        True for a determiner, as in "her book", and False for an object, as in "saw her".
    """
    verb, next_index = text.get_word(index - 1), _find_phrase_start(text, index + 1)
    word, tag = text.get_word(next_index), text.get_tag(next_index)
    if _is_coordinated(text, index) or word == "own" or (tag != "." and text.is_hyphenated(next_index)):
        return True
    first_pronoun = text.get_word(index - 3 if text.get_word(index - 2) == "(" else index - 2)
    if verb in ("or", "/") and (first_pronoun == "him" or (first_pronoun, word) == ("his", ")")):
        return first_pronoun == "his"  # "his (or her) money", but "give him or her time"
    if (is_possessive := _resolve_ambiguous_word(text, index, next_index)) is not None:
        return is_possessive
    if tag in CLOSED_TAGS or word in AUXILIARIES or word in TIME_ADVERBS:
        return False
    head_index = _find_head_noun(text, next_index)
    if tag == "RB" or word in DEGREE_ADVERBS:
        modifies_adjective = head_index is not None and head_index > next_index + 1
        return modifies_adjective and verb not in DITRANSITIVES | CAUSATIVES
    if verb in SENTENCE_ENDS:
        return True
    if verb in CAUSATIVES | PERCEPTION_VERBS and _is_bare_infinitive(text, verb, next_index):
        return False
    if word in CLAUSE_GERUNDS or (tag in ("VB", "VBG") and text.get_tag(next_index + 1) in ("DT", "PRP$")):
        return False
    if head_index is None:  # "made her happy", but "at her best" and "her drawing"
        return tag in ("JJS", "VB", "VBP", "VBZ") or _is_nominal(text, verb, next_index)
    is_quantity = word == "several" or (verb in MOTION_VERBS and tag != "JJ")
    if is_quantity and text.get_word(head_index) in UNIT_NOUNS:
        return False
    if verb in DITRANSITIVES:
        return not _is_second_object(text, verb, next_index, head_index)
    return not (tag == "VBG" and verb in PERCEPTION_VERBS | RESULTATIVES)


def is_standalone_his(text: TokenizedText, index: int) -> bool:
    """Decide whether "his" is a possessive pronoun or a determiner.

    Args:
        text: The tokenised text.
        index: The index of "his".

    Returns:
        True for a pronoun, as in "it is his", and False for a determiner, as in "his book".
    """
    next_index = _find_phrase_start(text, index + 1)
    word, tag = text.get_word(next_index), text.get_tag(next_index)
    if _is_coordinated(text, index) or (tag != "." and text.is_hyphenated(next_index)):
        return False
    if word in ("every", "will", "might", "back", "past", "inside", "down") or word.startswith(("#", "@")):
        return word == "will" and text.get_tag(next_index + 1) in ("VB", "RB")
    if word == "…" or text.words[next_index : next_index + 3] == ["."] * 3:  # a truncated post
        return text.get_word(index - 1) in AUXILIARIES
    # "A friend of his called". A following VBZ is a mistagged plural noun.
    precedes_past_verb = tag in ("VBD", "VBN") and text.get_tag(next_index + 1) != "VBZ"
    if tag == "RB" or word in TIME_ADVERBS or (precedes_past_verb and text.get_word(index - 1) == "of"):
        return _find_head_noun(text, next_index) is None
    return tag in CLOSED_TAGS or word in AUXILIARIES


def _find_phrase_start(text: TokenizedText, index: int) -> int:
    """Return the index after any bracketed phrase, opening mark and ambiguous modifier at `index`."""
    if text.get_word(index) in ("(", "["):
        index = text.skip_parenthetical(index)
    is_prefix = text.is_joined_to_next(index) and not text.is_joined_to_next(index - 1)
    if is_prefix and text.get_word(index) in OPENING_MARKS:
        index += 1
    is_modifier = text.get_word(index) in AMBIGUOUS_MODIFIERS and not _starts_modifier_list(text, index)
    return index + 1 if is_modifier else index


def _starts_modifier_list(text: TokenizedText, index: int) -> bool:
    """Check whether more of one phrase follows the adjective, as in "late-night" and "late, great"."""
    head_index = _find_head_noun(text, index + 2)
    is_modifier = text.get_tag(index + 2) in ("JJ", "VBN") or head_index not in (None, index + 2)
    return (is_modifier and text.get_word(index + 1) in (",", "and")) or text.is_hyphenated(index)


def _is_coordinated(text: TokenizedText, index: int) -> bool:
    """Check whether the token is the first of two determiners of one noun, as in "his or her book"."""
    first, conjunction, second = (text.get_word(index + offset) for offset in range(3))
    is_pair = conjunction in ("or", "/") or (conjunction == "and" and {first, second} == {"his", "her"})
    is_pair = is_pair and second in {"his", "her", "their"} - {first}  # not "about her or her plans"
    return is_pair and _find_head_noun(text, index + 3) is not None


def _find_head_noun(text: TokenizedText, start_index: int) -> int | None:
    """Find the index of the last noun of the phrase that starts at `start_index`, if it has one."""
    head_index = None
    for index in range(start_index, start_index + 6):
        word, tag = text.get_word(index), text.get_tag(index)
        if word in TIME_ADVERBS or word in AUXILIARIES:
            break
        is_modifier = tag in MODIFIER_TAGS or word in DEGREE_ADVERBS or (tag == "RB" and index == start_index)
        if tag in NOUN_TAGS:
            head_index = index
        elif head_index is not None or not is_modifier:
            break
    return head_index


def _resolve_ambiguous_word(text: TokenizedText, index: int, next_index: int) -> bool | None:
    """Decide whether "her" is possessive before a word that is nominal in one use and adverbial in another.

    The result is None if no rule covers the word at `next_index`.
    """
    verb, word = text.get_word(index - 1), text.get_word(next_index)
    third_word, third_tag = text.get_word(next_index + 1), text.get_tag(next_index + 1)
    follows_preposition = text.get_tag(index - 1) in ("IN", "TO") or verb in SENTENCE_ENDS
    ends_phrase = third_tag in CLOSED_TAGS
    match word:
        case "back":
            is_subject = verb in SENTENCE_ENDS or (third_tag in ("VBD", "VBZ") and verb not in MOTION_VERBS)
            return is_subject or verb in BEFORE_NOUN_BACK or third_word in AFTER_NOUN_BACK
        case "home":
            return verb not in MOTION_VERBS
        case "every":
            return third_word in ("move", "word", "wish", "whim", "need", "step", "thought")
        case "very" if third_word in ("own", "best", "first", "last"):
            return True
        case "last" | "next" if third_word in PERIODS:
            precedes_of = text.get_word(next_index + 2) == "of"
            return precedes_of or (third_word in ("year", "day") and follows_preposition)
        case _ if word in WEEKDAYS and (third_word in PERIODS or third_tag not in NOUN_TAGS | {"JJ", "JJS"}):
            return False
        case "one" | "some" if third_word in PERIODS:
            return False
        case "right":
            return third_word not in AFTER_ADVERB_RIGHT and (follows_preposition or third_tag != ".")
        case "will" | "past" | "might":
            return follows_preposition and third_tag not in ("VB", "RB", "DT")
        case "first" if ends_phrase:
            return verb in AUXILIARIES or verb in ("for", "in", "on")
        case _ if word[:1].isdigit() and word.endswith(("st", "nd", "rd", "th")):
            return True
        case "company" if ends_phrase:
            return not verb.startswith(("keep", "kept"))
        case _ if word in PREDICATIVE_WORDS and ends_phrase and not _starts_modifier_list(text, next_index):
            return False
    return None


def _is_bare_infinitive(text: TokenizedText, verb: str, index: int) -> bool:
    """Check whether the token is an infinitive that complements `verb`, as "laugh" in "made her laugh"."""
    word, next_word, next_tag = text.get_word(index), text.get_word(index + 1), text.get_tag(index + 1)
    if not can_be_verb(word):
        return False
    if next_tag in ("VB", "VBP") and next_word not in AUXILIARIES:  # "let her dog run"
        return False
    if verb in ("have", "had"):
        return text.get_tag(index) == "VB"
    is_phrasal = next_word in PARTICLES and text.get_tag(index + 2) in ("DT", "PRP$", "WP", "WRB", "WDT")
    return (
        text.get_tag(index) in ("VB", "VBP")
        or word in ACTION_WORDS
        or next_tag in ("DT", "PRP", "PRP$")
        or (is_phrasal and not verb.startswith("let"))
        or (verb.startswith("let") and next_word not in ("down", "out", "in", "go"))
    )


def _is_nominal(text: TokenizedText, verb: str, index: int) -> bool:
    """Check whether a participle or an adjective with no following noun is itself the possessed phrase."""
    if verb in CAUSATIVES | PERCEPTION_VERBS | RESULTATIVES | DITRANSITIVES:
        starts_adjective_list = text.get_word(index + 1) == "," and text.get_tag(index + 2) == "JJ"
        return starts_adjective_list and _find_head_noun(text, index + 2) is not None
    tag = text.get_tag(index)
    if tag == "VBG":
        return text.get_tag(index + 1) not in ("DT", "PRP", "PRP$", "RB", "TO", "JJ", "RP")
    return tag not in ("VBD", "VBN", "JJR", "RBR") and text.get_word(index) not in ("much", "dearly")


def _is_second_object(text: TokenizedText, verb: str, start_index: int, head_index: int) -> bool:
    """Check whether the noun phrase after a ditransitive verb and "her" is the verb's second object."""
    noun, next_word = text.get_word(head_index), text.get_word(head_index + 1)
    if next_word == "'s" or noun in POSSESSED_NOUNS or text.get_tag(head_index + 1) in ("DT", "PRP$"):
        return False
    if next_word == "to" and not can_be_verb(text.get_word(head_index + 2)):  # "gave her keys to the valet"
        return False
    if text.get_tag(start_index) == "CD" or verb.startswith("wish"):
        return True
    if verb.startswith(("name", "call")):  # "called her Dot", but "called her mother"
        lexicon = Lexicon.shipped()
        return noun not in CALL_TARGETS and noun not in lexicon.female and noun not in lexicon.male
    return noun in MASS_NOUNS or text.get_tag(head_index) == "NNS"
