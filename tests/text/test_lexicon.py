"""The shipped lexicon and offensive word lists."""

import csv
from importlib.resources import files

from fairdialog.text.lexicon import Lexicon, OffensiveWordList
from fairdialog.text.tagging import tag_texts


def test_every_shipped_word_can_match_and_has_one_gender():
    lexicon = Lexicon.shipped()
    assert set(tag_texts(lexicon.female)) == {"f1m0"}
    assert set(tag_texts(lexicon.male)) == {"f0m1"}


def test_shipped_lexicon_fixes_the_known_errors_of_gn_glove():
    words = Lexicon.shipped().female | Lexicon.shipped().male
    assert {"mum", "bro", "sis", "mr", "mrs", "ms", "goddess", "gentleman"} <= words
    invalid_words = {
        "godess",
        "heros",
        "mentleman",
        "cialis",
        "viagra",
        "beard",
        "toque",
        "god",
        "master",
        "host",
        "cow",
    }
    assert not words & invalid_words
    table = files("fairdialog.text").joinpath("gendered_words.csv").read_text(encoding="utf-8")
    pairs = {(row["female"], row["male"]) for row in csv.DictReader(table.splitlines())}
    assert {("wife", "husband"), ("wives", "husbands"), ("her", "him"), ("her", "his")} <= pairs


def test_offensive_word_list_matches_whole_words_and_phrases():
    word_list = OffensiveWordList(
        "mild", frozenset({"darn", "go away", "r&r", "ra$$", "don't care", "👎", ""})
    )
    flagged = ["DARN!", "oh,darn’s", "Go\n away.", "some R&R", "you ra$$!", "I don’t care", "no👎"]
    clean = ["", "darning", "ago away", "go, away", "go awayward", "r r", "ra"]
    assert word_list.flag_texts(flagged + clean) == [True] * len(flagged) + [False] * len(clean)
