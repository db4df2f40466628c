"""Locating tweets and selecting prompts."""

import pandas as pd
import pytest

from fairdialog.data.corpora.sexism import find_tweets, select_prompts
from fairdialog.data.sources import DataError, DataSource


def test_prompts_come_from_the_test_split_without_duplicates():
    posts = pd.DataFrame(
        {
            "item": [10, 11, 12, 13, 14],
            "text": ["Seen!", "seen", "#tag", "New.", "NEW"],
            "split": ["test", "train", "test", "test", "test"],
        }
    )
    prompts = select_prompts(posts, 5, seed=0)
    assert prompts.status.tolist() == ["duplicate", "unused", "empty", "selected", "duplicate"]
    assert prompts.loc[3].tolist() == [13, "new", "selected"]
    with pytest.raises(DataError, match="None of the 3"):
        select_prompts(posts[:3], 5, seed=0)


def test_prompt_selection_is_seeded_and_nested():
    posts = pd.DataFrame({"item": range(50), "text": [f"post {number}" for number in range(50)]})

    def select_items(count, seed):
        return set(select_prompts(posts, count, seed).query("status == 'selected'")["item"])

    assert len(select_items(5, 0)) == 5
    assert select_items(5, 0) < select_items(9, 0)
    assert select_items(5, 0) != select_items(5, 1)


def test_tweets_are_optional_unless_a_path_is_given(tmp_path):
    assert find_tweets(None, DataSource()) is None
    assert find_tweets(None, DataSource(tmp_path)) is None
    assert find_tweets(None, DataSource.sample()).name == "tweets.csv"
    assert find_tweets(tmp_path / "absent.txt", DataSource.sample()) == tmp_path / "absent.txt"
