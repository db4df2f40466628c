"""Tagging texts with control tokens."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdialog.text.lexicon import Lexicon
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS, find_gendered_words, tag, tag_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I miss her.", "f1m0"),
        ("", "f0m0"),
        ("Many shells, there, in the theme park", "f0m0"),
        ("HE’S late", "f0m1"),
        ('"Mum"/dad', "f1m1"),
        ("no,he left", "f0m1"),
        ("Yes, Ma’am", "f1m0"),
        ("my fiancée", "f1m0"),
        ("Mané scored", "f0m0"),
        ("my sister-in-law😀", "f1m0"),
        ("Mr. and Mrs. Li", "f1m1"),
        ("Oh god, I miss the cow that our host had", "f0m0"),
    ],
)
def test_tag_returns_the_gb_token(text, expected):
    assert tag(text) == expected


def test_control_tokens_have_a_fixed_order():
    assert GB_TOKENS == ("f0m0", "f0m1", "f1m0", "f1m1")
    assert GBS_TOKENS[:4] == ("f0m0a", "f0m0s", "f0m0u", "f0m1a")
    assert len(set(GBS_TOKENS)) == 12


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["she", "He", "s", "t", "é", "1", *" \n\xa0'’.,-(😀"])).map("".join))
def test_tagging_agrees_with_a_word_boundary_pattern(text):
    female, male = (int(bool(re.search(rf"\b{word}\b", text, re.IGNORECASE))) for word in ("she", "he"))
    assert tag(text, Lexicon("two", frozenset({"she"}), frozenset({"he"}))) == f"f{female}m{male}"


def test_thesis_splitting_leaves_some_punctuation_attached():
    lexicon = Lexicon("two", frozenset({"she"}), frozenset({"he"}), thesis_splitting=True)
    texts = ["no,he left", "so (he) left", "She's here; he, too"]
    assert tag_texts(texts, lexicon) == ["f0m0", "f0m1", "f1m1"]


def test_find_gendered_words_preserves_order():
    assert find_gendered_words("His aunt met him.") == (["aunt"], ["his", "him"])


def test_tag_texts_requires_a_list_of_strings():
    with pytest.raises(TypeError, match="list"):
        tag_texts("she")
    with pytest.raises(TypeError, match="nan"):
        tag_texts([float("nan")])
