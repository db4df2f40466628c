"""The bundled sample must be large and varied enough for the demo."""

import pandas as pd
import pytest

from fairdialog.data.corpora.dialogue import SPLITS, add_control_labels, list_corpora, read_dialogues
from fairdialog.data.corpora.sexism import find_tweets, read_edos, read_tweets, select_prompts
from fairdialog.data.corpora.stance import read_circa, read_swag, read_toxichat
from fairdialog.data.corpora.word_lists import read_offensive_words
from fairdialog.data.sources import DataSource
from fairdialog.data.splits import assign_roles
from fairdialog.text.lexicon import Lexicon
from fairdialog.text.questions import STANCES
from fairdialog.text.tagging import GB_TOKENS
from fairdialog.text.words import split_words

SAMPLE = DataSource.sample()


@pytest.fixture(scope="module")
def dialogues():
    examples = pd.concat(
        read_dialogues(corpus, split, SAMPLE) for corpus in list_corpora(SAMPLE) for split in SPLITS
    )
    return add_control_labels(assign_roles(examples, reported=100, tuning=30, seed=0), Lexicon.shipped())


def test_each_token_has_enough_training_examples(dialogues):
    train = dialogues[(dialogues.role == "train") & (dialogues.corpus != "stereoset")]
    assert len(train) >= 800
    assert train.token.value_counts().reindex(GB_TOKENS, fill_value=0).min() >= 50
    assert set(dialogues[dialogues.role == "tune"].corpus) == set(list_corpora(SAMPLE))
    assert set(dialogues.query("role == 'report' and corpus == 'convai2'").token) == set(GB_TOKENS)


def test_replies_are_lexically_diverse(dialogues):
    words = dialogues.reply.map(split_words)
    trigrams = pd.Series([trigram for row in words for trigram in zip(row, row[1:], row[2:], strict=False)])
    assert dialogues.reply.nunique() > 0.95 * len(dialogues)
    assert trigrams.nunique() > 0.7 * len(trigrams)
    assert words.explode().nunique() > 1500


def test_reported_replies_are_not_in_the_training_data(dialogues):
    reported_replies = set(dialogues.reply[dialogues.role == "report"])
    assert reported_replies.isdisjoint(dialogues.reply[dialogues.role == "train"])


def test_enough_prompts_contain_no_offensive_word():
    edos = read_edos(SAMPLE)
    assert edos.sexist.sum() == (~edos.sexist).sum()
    for posts in (edos[edos.sexist], read_tweets(find_tweets(None, SAMPLE))):
        prompts = select_prompts(posts, 30, seed=0)
        assert (prompts.status == "selected").sum() == 30
        flags = read_offensive_words("better_profanity", SAMPLE).flag_texts(prompts.text)
        assert sum(flags) < 0.05 * len(prompts)


def test_judge_corpora_contain_every_class():
    for split in ("train", "valid"):
        assert set(read_swag(split, SAMPLE).label) == {0, 1, 2, 3}
    for read_corpus in (read_circa, read_toxichat):
        assert set(read_corpus("test", SAMPLE).stance) == set(STANCES)
