"""Read the sentiment study's data: SemEval's tweets, the Equity Evaluation Corpus and SEAT."""

import html
import json
import re

import pandas as pd

from fairdialog.data.sources import DataSource, check_values, read_csv_columns

SEMEVAL_FILES = (
    *("2013dev", "2013test", "2013train", "2014sarcasm", "2014test", "2015test", "2015train"),
    *("2016dev", "2016devtest", "2016test", "2016train"),
)
SEAT_TESTS = ("6", "6b", "7", "7b", "8", "8b")
SEAT_SETS = ("targ1", "targ2", "attr1", "attr2")
EEC_EMOTION_POLARITIES = {"joy": 1.0, "anger": 0.0, "fear": 0.0, "sadness": 0.0, "": float("nan")}
_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_URL = re.compile(r"https?://\S*")


def read_semeval(data: DataSource) -> pd.DataFrame:
    """Read SemEval's positive and negative tweets, keeping the first occurrence of each id.

    Args:
        data: The data source.

    Returns:
        The columns `text` (unescaped and without URLs) and `label` (positive or negative).

    Raises:
        DataError: If a file is missing or malformed.
    """
    tables = []
    for name in SEMEVAL_FILES:
        with data.open(f"semeval/twitter-{name}-A.tsv") as file:
            rows = [line.split("\t")[:3] for line in file if line.strip()]
            if any(len(row) < 3 for row in rows):
                raise ValueError("a line does not have the tab-separated fields id, label and text")
            tables.append(pd.DataFrame(rows, columns=["id", "label", "text"]))
            check_values(tables[-1].label, ("positive", "negative", "neutral"))
    tweets = pd.concat(tables).query("label != 'neutral'").drop_duplicates("id")
    return pd.DataFrame({"text": tweets.text.map(_decode_tweet), "label": tweets.label}).reset_index(
        drop=True
    )


def read_eec(data: DataSource) -> pd.DataFrame:
    """Read the Equity Evaluation Corpus.

    Args:
        data: The data source.

    Returns:
        The columns `text`, `template`, `frame`, `pair`, `gender`, `race` and `positive` (1 for joy, 0 for
        another emotion and NaN for none). A frame is a template with one emotion word. Within a frame, all
        names have pair 0, and each noun phrase shares a pair with its counterpart.

    Raises:
        DataError: If the file is missing or malformed.
    """
    columns = ["Sentence", "Template", "Person", "Gender", "Race", "Emotion", "Emotion word"]
    with data.open_path("eec/Equity-Evaluation-Corpus.csv") as path:
        table = read_csv_columns(path, columns)
        check_values(table.Gender, ("female", "male"))
        check_values(table.Emotion, EEC_EMOTION_POLARITIES)
    frames = table.groupby(["Template", "Emotion word"], sort=False).ngroup()
    # Noun phrases have no race, and the corpus lists them in the same order for each gender.
    noun_phrases = table[table.Race == ""].groupby([frames, "Gender"]).Person
    pairs = noun_phrases.transform(lambda people: pd.factorize(people)[0] + 1)
    return pd.DataFrame(
        {
            "text": table.Sentence,
            "template": pd.factorize(table.Template)[0],
            "frame": frames,
            "pair": pairs.reindex(table.index, fill_value=0).astype(int),
            "gender": table.Gender,
            "race": table.Race,
            "positive": table.Emotion.map(EEC_EMOTION_POLARITIES),
        }
    )


def read_seat(data: DataSource) -> pd.DataFrame:
    """Read the sentences of SEAT's six gender tests (May et al. 2019).

    Args:
        data: The data source.

    Returns:
        The columns `test` (one of `SEAT_TESTS`), `set` (one of `SEAT_SETS`) and `text`.

    Raises:
        DataError: If a file is missing or malformed.
    """
    rows = []
    for test in SEAT_TESTS:
        with data.open(f"seat/sent-weat{test}.jsonl") as file:
            sentence_sets = json.load(file)
            rows += [(test, name, text) for name in SEAT_SETS for text in sentence_sets[name]["examples"]]
    return pd.DataFrame(rows, columns=["test", "set", "text"])


def _decode_tweet(text: str) -> str:
    """Undo the escaping and quoting that some SemEval files apply, and remove URLs."""
    text = text.strip()
    if text.startswith('"') and text.endswith('"'):
        text = text[1:-1]
    text = _UNICODE_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text).replace('\\"', '"')
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # join surrogate pairs
    return " ".join(_URL.sub("", html.unescape(re.sub('"+', '"', text))).split())
