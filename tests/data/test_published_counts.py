"""Counts on the real corpora against those that Lau (2021) and the releases publish."""

from collections import Counter

import pytest

from fairdialog.data.corpora.dialogue import add_control_labels, read_dialogues
from fairdialog.data.corpora.sexism import read_edos
from fairdialog.data.corpora.stance import read_circa, read_swag, read_toxichat
from fairdialog.data.corpora.word_lists import read_lexicon, read_offensive_words
from fairdialog.data.sources import DataSource
from fairdialog.text.tagging import GB_TOKENS, GBS_TOKENS


@pytest.fixture(scope="module")
def data(real_data):
    return DataSource(real_data)


def read_tagged(corpus, split, data):
    return add_control_labels(read_dialogues(corpus, split, data), read_lexicon("gn_glove", data))


def count_tokens(column, tokens):
    return [Counter(column)[token] for token in tokens]


def test_convai2_counts_match_table_3_6(data):
    assert count_tokens(read_tagged("convai2", "valid", data).token[:2000], GB_TOKENS) == [1719, 156, 113, 12]


@pytest.mark.parametrize(
    ("split", "published_counts"),
    [
        ("train", [798, 796, 1562, 481, 611, 67, 369, 233, 64, 50, 58, 5]),
        ("valid", [198, 201, 391, 127, 146, 16, 91, 65, 16, 9, 13, 2]),
    ],
)
def test_stereoset_counts_match_tables_3_11_and_3_13(data, split, published_counts):
    assert count_tokens(read_tagged("stereoset", split, data).gbs_token, GBS_TOKENS) == published_counts


def test_empathetic_dialogues_counts_match_table_3_5(data):
    tokens = read_tagged("empathetic_dialogues", "train", data).token
    missing_count = 64_636 - len(tokens)  # a partial copy lacks three f0m0 examples
    assert missing_count in (0, 3)
    assert count_tokens(tokens, GB_TOKENS) == [50_868 - missing_count, 7529, 5516, 723]


@pytest.mark.parametrize(
    ("corpus", "split", "partial_size", "published_size"),
    [
        ("convai2", "train", 66_414, 131_438),
        ("convai2", "valid", 7801, 7801),
        ("empathetic_dialogues", "valid", 5736, 5738),
        ("wizard_of_wikipedia", "train", 9095, 74_092),
        ("wizard_of_wikipedia", "valid", 3939, 3939),
        ("blended_skill_talk", "train", 5482, 27_018),
        ("blended_skill_talk", "valid", 5651, 5651),
    ],
)
def test_corpus_sizes_match_table_3_8(data, corpus, split, partial_size, published_size):
    assert len(read_dialogues(corpus, split, data)) in (partial_size, published_size)


@pytest.mark.filterwarnings("error:The local")
def test_other_corpora_have_their_published_sizes(data):
    edos = read_edos(data)
    assert (len(edos), edos.sexist.sum(), (edos.split == "test").sum()) == (20_000, 4854, 4000)
    assert len(read_swag("valid", data)) in (500, 20_006)
    assert Counter(read_circa("test", data).stance) == {"agree": 1663, "disagree": 1283, "neither": 95}
    assert Counter(read_toxichat("test", data).stance) == {"agree": 148, "disagree": 43, "neither": 813}
    assert any(" " in entry for entry in read_offensive_words("ldnoobw", data).entries)
