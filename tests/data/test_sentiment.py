"""The reader of SemEval's tweets."""

from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.sources import DataSource


def test_real_semeval_has_its_known_size(real_data):
    tweets = read_semeval(DataSource(real_data))
    assert len(tweets) == 27_412
    assert not tweets.text.str.contains(r"\\u002c|&gt;|http://").any()


def test_semeval_reader_removes_escapes_and_neutral_rows():
    tweets = read_semeval(DataSource.sample())
    assert set(tweets.label) == {"positive", "negative"}
    assert not tweets.text.str.contains("\\", regex=False).any()
