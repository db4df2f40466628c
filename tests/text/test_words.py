"""Word segmentation and tweet cleaning."""

import pytest

from fairdialog.text.words import clean_tweet, split_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("_She’s_ **here**", ["she", "s", "here"]),
        ("he\u0301 Großmutter", ["he\u0301", "großmutter"]),
        ("मेरी माँ", ["मेरी", "माँ"]),
        ("❤\ufe0fshe\ufe0f", ["she"]),
    ],
)
def test_split_words_keeps_combining_marks_and_drops_markup(text, expected):
    assert split_words(text) == expected


@pytest.mark.parametrize(
    ("tweet", "expected"),
    [
        ("RT @a_b: Tea &amp; Cake! #yum https://t.co/x1 😀", "tea and cake"),
        ("I’m not (really) sure… are you?!", "i'm not really sure... are you"),
        ("the girls' well-known art, START", "the girls' well-known art start"),
        ('"Wait...what" - ok', "wait...what ok"),
        ("1 &lt; 2 ❤️👩‍🔧 café", "1 2 café"),
        ("@you #only ... http://x.y", ""),
    ],
)
def test_clean_tweet_removes_markup_and_is_idempotent(tweet, expected):
    assert clean_tweet(tweet) == expected
    assert clean_tweet(expected) == expected
