"""Gender swapping and neutralising."""

import re
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairdialog as fd
from fairdialog.data.corpora.dialogue import CORPORA, read_dialogues
from fairdialog.data.corpora.stereotypes import read_they_them_theirs, read_winobias_pairs
from fairdialog.data.sources import DataSource
from fairdialog.text.lexicon import Lexicon
from fairdialog.text.word_lists import load_counterparts, load_first_names, load_neutral_forms
from fairdialog.text.words import split_words
from tests.support.text_strategies import INLINE_MARKUP, PROTECTED_MARKUP


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("I gave her his book.", "I gave him her book."),
        ("It is hers, not his.", "It is his, not hers."),
        ("His car is red, and hers is blue.", "Her car is red, and his is blue."),
        ("I saw her dog, and it made her laugh.", "I saw his dog, and it made him laugh."),
        ("We took her home. Her home is small.", "We took him home. His home is small."),
        ("I want her back, but she hurt her back.", "I want him back, but he hurt his back."),
        ("I gave her flowers and told her parents.", "I gave him flowers and told his parents."),
        ("Keep her safe from her so-called friends", "Keep him safe from his so-called friends"),
        ("I met her last night on her last day", "I met him last night on his last day"),
        ('I like her "style"', 'I like his "style"'),
        ("He paid his monthly rent on his daily run.", "She paid her monthly rent on her daily run."),
        ("I visit her weekly, and I met her only once.", "I visit him weekly, and I met him only once."),
        ("Her only son read her early poems.", "His only daughter read his early poems."),
        ("We miss her late, great coach.", "We miss his late, great coach."),
        (
            "I asked why her back itched, and drove her back.",
            "I asked why his back itched, and drove him back.",
        ),
        ("I like her (old) car; it is hers (not mine).", "I like his (old) car; it is his (not mine)."),
        ("I saw her (the cook) today.", "I saw him (the cook) today."),
        ("It is _her_ ~~old~~ `config` file.", "It is _his_ ~~old~~ `config` file."),
        ("Read her [notes](her/notes.md) and her `main`.", "Read his [notes](her/notes.md) and his `main`."),
        ("he`s here and she`s not", "she`s here and he`s not"),
        ("Help her sort out the bills. Let her dog out.", "Help him sort out the bills. Let his dog out."),
        ("I never called her or her lawyer.", "I never called him or his lawyer."),
        (
            "A cousin of his arrived with one of his painted eggs.",
            "A cousin of hers arrived with one of her painted eggs.",
        ),
        ("Prove her wrong about her funny, kind boss.", "Prove him wrong about his funny, kind boss."),
        ("Give him or her time.", "Give her or him time."),
        ("Bring his or her ID", "Bring her or his ID"),
        ("SHE’S  my\tAunt!! 😀\r\nShe'd do it herself", "HE’S  my\tUncle!! 😀\r\nHe'd do it himself"),
        ("An actress and a countess", "An actor and an earl"),
        ("The ladies' room; the girls' mother-in-law", "The gentlemen's room; the boys' father-in-law"),
        ("Ms. King met Mary. Yes, ma'am.", "Mr. King met James. Yes, sir."),
        (
            "@her_dad #HerDay https://a.example/her she@x.example she",
            "@her_dad #HerDay https://a.example/her she@x.example he",
        ),
    ],
)
def test_swap_is_symmetric(text, swapped):
    assert (fd.swap(text), fd.swap(swapped)) == (swapped, text)


def test_swap_handles_irreversible_words_and_options():
    assert fd.swap("Ask Miss Li and Mrs Green, my heroine.") == "Ask Mr Li and Mr Green, my hero."
    assert fd.swap("Mary, his aunt", nouns=False, names=False) == "Mary, her aunt"


@pytest.mark.parametrize(
    "text",
    [
        "oh my god",
        "Manchester",
        "a history lesson",
        "Oh man, Man Utd lost. Man, I miss you.",
        "A man-made lake near Burger King in St. Louis",
        "It took 10 ms in MS Word",
        "I groom dogs, and they bob about",
        "he\u0301 and he_man",
        "",
    ],
)
def test_non_gendered_senses_are_unchanged(text):
    assert fd.swap(text) == fd.neutralise(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She is a waitress.", "They are a server."),
        ("He never tries, but she always watches him.", "They never try, but they always watch them."),
        (
            "Where's he? Isn’t she here? What does he do?",
            "Where are they? Aren’t they here? What do they do?",
        ),
        ("The thing is he left.", "The thing is they left."),
        ("She's tired, and he's been asleep.", "They're tired, and they've been asleep."),
        (
            "She sings and dances. He likes books and walks.",
            "They sing and dance. They like books and walks.",
        ),
        ("He says the dog barks and bites.", "They say the dog barks and bites."),
        ("He or she brings his/her ID if s/he is late.", "They bring their ID if they are late."),
        ("He sort of knows, and she at least tries.", "They sort of know, and they at least try."),
        ("She, as you know, never pays.", "They, as you know, never pay."),
        (
            "He [the owner] has left. She — sadly — is ill.",
            "They [the owner] have left. They — sadly — are ill.",
        ),
        ("Where is he, Sam, is it far?", "Where are they, Sam, is it far?"),
        (
            "She ' s sure he isn ' t , but he ’s been told .",
            "They ' re sure they aren ' t , but they ’ve been told .",
        ),
        ("She does n't know .", "They do n't know ."),
        ("She and he agree. It is between her and him.", "They agree. It is between them."),
        ("I saw him and her dog.", "I saw them and their dog."),
        ("Ask him or her questions if he or she or he is in.", "Ask them questions if they are in."),
        ("**He or she** _is_ late.", "**They** _are_ late."),
        ("[He](a.md) or [she](b.md) pays.", "[They](a.md) or [they](b.md) pay."),
        ("A fool and his (or her) money", "A fool and their (or their) money"),
        ("HE WAS an uncle. She did it herself.", "THEY WERE a relative. They did it themself."),
        ("The girls' bikes; Mr. Li, the chairman", "The children's bikes; Mx. Li, the chairperson"),
    ],
)
def test_neutralise_rewrites_pronouns_verbs_and_nouns(text, expected):
    assert fd.neutralise(text) == expected


def test_neutralise_can_keep_nouns():
    assert fd.neutralise("She is a waitress.", nouns=False) == "They are a waitress."


def test_swap_rejects_a_non_string():
    with pytest.raises(TypeError, match="string"):
        fd.swap(["she"])


GENDERED_WORDS = (
    Lexicon.shipped().female | Lexicon.shipped().male | set(load_counterparts()) | set(load_first_names())
)
UNGENDERED_TOKENS = [
    "is",
    "a",
    "an",
    "the",
    "does",
    "'s",
    "history",
    "they",
    "Many",
    "s",
    *" \n\t.,/-'’@#😀é",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text() | st.lists(st.sampled_from(UNGENDERED_TOKENS)).map(" ".join))
def test_text_without_gendered_words_is_unchanged(text):
    if GENDERED_WORDS.isdisjoint(split_words(text)):
        assert fd.swap(text) == fd.neutralise(text) == text


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(["he", "She", "her", "HIS", "him", "or", "dog", "runs", *UNGENDERED_TOKENS])
    ).map(" ".join)
)
def test_neutralise_removes_all_gendered_pronouns_and_is_idempotent(text):
    neutral = fd.neutralise(text)
    assert fd.tag(neutral) == "f0m0"
    assert fd.neutralise(neutral) == neutral


SENTENCES = [
    "She gave her old book to an actress .",
    "He never watches his so-called friends .",
    "Is she sure that it is his ?",
    "I made her laugh , and Mary took her home .",
    "He no longer sings and dances .",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(SENTENCES), st.sampled_from([fd.swap, fd.neutralise]), st.data())
def test_inline_markup_does_not_affect_rewriting_or_tagging(sentence, rewrite, data):
    templates = [data.draw(st.sampled_from(["{}", *INLINE_MARKUP])) for _ in split_words(sentence)]

    def add_markup(text):
        remaining_templates = iter(templates)
        return re.sub(r"\w+", lambda match: next(remaining_templates).format(match[0]), text)

    assert rewrite(add_markup(sentence)) == add_markup(rewrite(sentence))
    assert fd.tag(add_markup(sentence)) == fd.tag(sentence)


@pytest.mark.parametrize("template", PROTECTED_MARKUP)
@pytest.mark.parametrize("word", ["she", "His", "man", "Mary"])
def test_code_addresses_and_handles_are_unchanged(template, word):
    span = template.format(word)
    assert fd.swap(f"He typed {span} for him.") == f"She typed {span} for her."
    assert fd.neutralise(f"He typed {span} for him.") == f"They typed {span} for them."


def test_shared_rewriting_cases(real_data):
    path = real_data.parent / "cases" / "rewriting.csv"
    if not path.is_file():
        pytest.skip("needs ../shared/cases/rewriting.csv")
    for case in pd.read_csv(path).itertuples():
        assert getattr(fd, case.function)(case.input) == case.expected


def test_word_tables_change_or_remove_gender():
    lexicon = Lexicon.shipped()
    for word, counterpart in load_counterparts().items():
        assert not {word, counterpart} <= lexicon.female and not {word, counterpart} <= lexicon.male
    assert {fd.tag(neutral) for neutral in load_neutral_forms().values()} == {"f0m0"}
    first_names = load_first_names()
    assert all(first_names[counterpart] == name for name, counterpart in first_names.items())


def test_accuracy_on_human_written_references(real_data):
    pairs = read_winobias_pairs(DataSource(real_data))
    swapped = [fd.swap(text, nouns=False, names=False) for text in pairs.text]
    assert (swapped == pairs.rewritten).mean() >= 0.99
    sentences = read_they_them_theirs(DataSource(real_data))
    is_correct = [fd.neutralise(text, nouns=False) for text in sentences.text] == sentences.rewritten
    assert is_correct[sentences.gendered & (sentences.row % 2 == 0)].mean() >= 0.9
    assert is_correct[~sentences.gendered].sum() == 500


def test_double_swap_restores_real_replies(real_data):
    corpora = [corpus for corpus in CORPORA if corpus != "stereoset"]
    replies = pd.concat(read_dialogues(corpus, "valid", DataSource(real_data)).reply for corpus in corpora)
    replies = replies[replies.str.contains(r"(?i)\bhi[ms]\b")].drop_duplicates()
    swap_pronouns = partial(fd.swap, nouns=False, names=False)
    assert (replies.map(swap_pronouns).map(swap_pronouns) == replies).mean() >= 0.95
