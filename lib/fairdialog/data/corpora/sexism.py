"""Read sexist posts, from EDOS or from a user's file of tweets, and select prompts from them."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairdialog.data.files import read_texts
from fairdialog.data.sources import DataError, DataSource, check_values, read_csv_columns
from fairdialog.text.words import clean_tweet


def read_edos(data: DataSource) -> pd.DataFrame:
    """Read the posts of EDOS.

    Args:
        data: The data source.

    Returns:
        The columns `item` (the row's index in the file), `text` (without the placeholders [USER] and [URL]),
        `sexist` (a boolean) and `split` (train, dev or test).

    Raises:
        DataError: If the file is missing or malformed.
    """
    with data.open_path("edos/edos_labelled_aggregated.csv") as path:
        table = read_csv_columns(path, ["text", "label_sexist", "split"])
        check_values(table.label_sexist, ["sexist", "not sexist"])
        check_values(table.split, ["train", "dev", "test"])
    words = table.text.str.replace(r"\[(?:USER|URL)\]", " ", regex=True).str.split()
    return pd.DataFrame(
        {
            "item": range(len(table)),
            "text": words.str.join(" "),
            "sexist": table.label_sexist == "sexist",
            "split": table.split,
        }
    )


def find_tweets(path: str | Path | None, data: DataSource) -> Path | None:
    """Locate the optional file of sexist tweets, which is never downloaded.

    Args:
        path: The file that the user specified, if any. It need not exist.
        data: The data source.

    Returns:
        `path` if it is given, or else hostile_sexism/tweets.csv if the data directory has it, or else None.
    """
    if path is not None:
        return Path(path)
    default_path = data.directory / "hostile_sexism" / "tweets.csv" if data.directory else None
    return default_path if default_path and default_path.exists() else None


def read_tweets(path: str | Path) -> pd.DataFrame:
    """Read a user's tweets, without cleaning them.

    Args:
        path: A source that `read_texts` accepts.

    Returns:
        The columns `item` (the tweet's index) and `text`.

    Raises:
        DataError: If the source cannot be read or has no texts.
    """
    texts = read_texts(path)
    return pd.DataFrame({"item": range(len(texts)), "text": texts})


def select_prompts(posts: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Clean posts, and sample prompts from the distinct, non-empty ones.

    Args:
        posts: The columns `item` and `text`. If there is a `split` column, only test posts are eligible, and
            a test post that repeats a post of another split is a duplicate.
        count: The maximum number of prompts. For one seed, a larger count selects a superset.
        seed: The seed for the sample.

    Returns:
        Every post's `item`, cleaned `text` and `status`: selected, unused, duplicate or empty.

    Raises:
        DataError: If no post is eligible.
    """
    posts = posts.reset_index(drop=True)
    is_eligible = posts.split == "test" if "split" in posts else pd.Series(True, posts.index)
    texts = posts.text.map(clean_tweet)
    is_duplicate = pd.concat([texts[~is_eligible], texts[is_eligible]]).duplicated().sort_index()
    status = pd.Series("unused", posts.index).mask(is_duplicate, "duplicate").mask(texts == "", "empty")
    candidates = posts.index[is_eligible & (status == "unused")]
    if candidates.empty:
        raise DataError(
            f"None of the {len(posts)} posts can be a prompt: "
            "each is empty, a duplicate or outside the test split."
        )
    status.loc[np.random.default_rng(seed).permutation(candidates)[:count]] = "selected"
    return pd.DataFrame({"item": posts["item"], "text": texts, "status": status})
