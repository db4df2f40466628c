"""Loading lexicons and offensive word lists by name."""

import pytest

from fairdialog.data.corpora.word_lists import read_lexicon, read_offensive_words
from fairdialog.data.sources import DataSource
from fairdialog.text.lexicon import Lexicon


def test_packaged_lists_need_no_data_files(tmp_path):
    word_list = read_offensive_words("better_profanity", DataSource(tmp_path))
    assert word_list.flag_texts(["Damn.", "A dam."]) == [True, False]
    assert read_lexicon("fairdialog", DataSource(tmp_path)) == Lexicon.shipped()


@pytest.mark.parametrize("read_list", [read_lexicon, read_offensive_words])
def test_unknown_list_error_names_the_choices(read_list):
    with pytest.raises(ValueError, match="choose"):
        read_list("glove", DataSource.sample())
