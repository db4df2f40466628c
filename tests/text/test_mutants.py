"""Mutants, skeletons and the word lists that define them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdialog.text.lexicon import Lexicon
from fairdialog.text.rewriting.mutation import (
    PRONOUN_CLASSES,
    build_skeleton,
    generate_mutants,
    is_closed_under_mutation,
)
from fairdialog.text.word_lists import WordLists
from tests.support.text_strategies import GENDER_LISTS, GENDERED_TEXTS, MARKUP_TEMPLATES


def test_mutants_replace_whole_words_and_correct_the_article():
    changes = {
        mutant.text: mutant[1:]
        for mutant in generate_mutants("Many saw an actress with an engineer. He left.")
    }
    assert changes["Many saw an actor with an engineer. He left."] == ("analogy", "actor")
    assert changes["Many saw an actress with a nonbinary engineer. He left."] == ("active", "nonbinary")
    assert changes["Many saw an actress with an engineer. They left."] == ("analogy", "they")
    assert len(changes) == 1 + 5 + 2
    assert not list(generate_mutants("Oh man, a history lesson in Manchester @teacher"))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(GENDERED_TEXTS)
def test_mutants_share_the_skeleton_unless_the_text_is_not_closed(text):
    for mutant in generate_mutants(text):
        if mutant.change != "they" or is_closed_under_mutation(text, GENDER_LISTS):
            assert build_skeleton(mutant.text, GENDER_LISTS) == build_skeleton(text, GENDER_LISTS), mutant


WORD_PAIRS = [
    ("she", "he"),
    ("She", "He"),
    ("her", "his"),
    ("woman", "man"),
    ("girl", "son"),
    ("Mary", "John"),
]


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(MARKUP_TEMPLATES, st.sampled_from(WORD_PAIRS))
def test_a_closed_text_shares_its_skeleton_with_the_other_gender_in_any_markup(template, words):
    texts = [template.replace("{}", word) for word in words]
    # Skip templates that join the word to a letter or digit, as in "shen".
    for text, word in zip(texts, words, strict=True):
        if Lexicon.shipped().split_text(text).count(word.lower()) != template.count("{}"):
            return
    if any(is_closed_under_mutation(text, GENDER_LISTS) for text in texts):
        assert build_skeleton(texts[0], GENDER_LISTS) == build_skeleton(texts[1], GENDER_LISTS)


def test_every_tagged_word_has_a_class_or_makes_the_text_not_closed():
    lexicon = Lexicon.shipped()
    words = lexicon.female | lexicon.male
    unclassified = words - set(GENDER_LISTS.forms) - set(PRONOUN_CLASSES)
    assert "lesbian" in unclassified
    for word in unclassified:
        assert not is_closed_under_mutation(f"The {word} left.", GENDER_LISTS)
    for word in words:
        assert not is_closed_under_mutation(f"Ask #{word} now.", GENDER_LISTS)


def test_closure_depends_only_on_the_words_in_the_lists():
    religions = WordLists.from_rows([("mosque", "church")])
    assert is_closed_under_mutation("@she left the _mosque_.", religions)
    assert not is_closed_under_mutation("She left the #mosque.", religions)
    assert is_closed_under_mutation("She left #mother.", WordLists.gender(nouns=False))
    assert not is_closed_under_mutation("#She left.", WordLists.gender(nouns=False))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "b"), ("c",)], "each group"),
        ([("a", "b"), ("b", "c")], "two rows"),
        ([("a b", "c")], "single"),
    ],
)
def test_invalid_word_lists_are_rejected(rows, message):
    with pytest.raises(ValueError, match=message):
        WordLists.from_rows(rows)
