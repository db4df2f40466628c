"""Reading texts and labelled texts from a user's files."""

import json

import pandas as pd
import pytest

from fairdialog.data.files import read_labelled, read_texts
from fairdialog.data.sources import DataError

TEXTS = ["Tea, café?", "NA"]
LABELLED_ROWS = [["Good, really", "positive"], ["NA", "negative"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffTea,\xa0café?\r\n\r\n NA"),
        ("a.CSV", 'id, Text ,label\n1, "Tea, café?",x\n,,\n2,NA,y\n3,,z\n'),
        ("a.csv", "id;prompt\r\n1;Tea, café?\r\n2;NA\r\n"),
        ("a.csv", "sep=;\nid;prompt\n1;Tea, café?\n2;NA\n"),
        ("a.csv", 'My prompts,\n\nid,text\n1,"Tea, café?"\nid,text\n2,NA\n'),
        ("a.csv", "text\nTea, café?\nNA\n"),
        ("a.csv", 'question\n"Tea, café?"\nNA\n'),
        ("a.csv", ',text\n0,"Tea, café?"\n1,NA\n'),
        ("a.tsv", "id\ttweet\n1\tTea, café?\n2\tNA\n"),
        ("a.jsonl", '{"id": 1, "text": "Tea, café?"}\n\n{"text": null}\n{"text": "NA"}'),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", json.dumps({"id": [1, 2], "prompts": TEXTS})),
        ("a.json", json.dumps({"version": 1, "data": [{"text": text} for text in TEXTS]})),
    ],
)
def test_read_texts_gives_the_same_texts_for_each_layout(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_texts(tmp_path / name) == TEXTS


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_ambiguous_column_must_be_named(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    getattr(pd.DataFrame({"id": [1, 2], "body": TEXTS}), f"to_{suffix}")(path, index=False)
    assert read_texts(str(path), column="body") == TEXTS
    with pytest.raises(DataError, match=r"not clear which column.*'id', 'body'"):
        read_texts(path)
    with pytest.raises(DataError, match="no 'bdy'"):
        read_texts(path, column="bdy")


def test_text_that_equals_a_default_column_name_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text('word\none\ntext\n"two\nlines"\n')
    assert read_texts(tmp_path / "a.csv") == ["one", "text", "two\nlines"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", None, "No such file"),
        ("a.txt", b" \n", "no texts"),
        ("a.txt", "café".encode("cp1252"), "not UTF-8"),
        ("a.txt", "tea".encode("utf-16-le"), "NUL"),
        ("a.xls", b"PK", "must end in"),
        ("a.xlsx", b"PK", "not an Excel workbook"),
        ("a.csv", b"text\n", "no texts"),
        ("a.csv", b"Tea is good.\nSo is cake.\n", "header"),
        ("a.csv", b"text,prompt\na,b\n", "not clear which column"),
        ("a.csv", b"text,text\na,b\n", "repeats"),
        ("a.csv", b"id,text\n1,Tea, please\n", "line 2 has more fields"),
        ("a.csv", b'text\n"open\nb\n', "quotation marks"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b\n', "line 2 is not valid JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"other": "b"}\n', "line 2 has no 'text'"),
        ("a.json", b'["a", 3]', "entry 2 contains 3"),
        ("a.json", b'"a"', "list"),
        ("a.parquet", b"not a table", "Parquet"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{cause}"):
        read_texts(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"Good, really",positive\nNA,negative\n'),
        (
            "a.csv",
            "\ufeffExport\r\n\r\nId;Sentiment ;TEXT\r\n1;Positive;Good, really\r\n;;\r\n2;NEGATIVE ;NA\r\n",
        ),
        ("a.tsv", "review\tlabel\nGood, really\tpositive\nNA\tnegative"),
        (
            "a.jsonl",
            "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in LABELLED_ROWS),
        ),
        ("a.json", json.dumps({"text": ["Good, really", "NA"], "label": ["positive", "negative"]})),
    ],
)
def test_read_labelled_gives_the_same_rows_for_each_layout(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_labelled(tmp_path / name).to_numpy().tolist() == LABELLED_ROWS


def test_numeric_labels_become_strings(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"body": ["a", "b"], "id": ["x", "y"], "stars": [1.0, 0.0]}).to_parquet(path)
    assert read_labelled(path, "body", "Stars").label.tolist() == ["1", "0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nGood,\n", "line 2 has a text but no label"),
        ("text,label\nGood,1\n,0\n", "line 3 has a label but no text"),
        ("text,stars\nGood,5\n", "which column contains the labels"),
    ],
)
def test_invalid_labelled_file_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read_labelled(tmp_path / "a.csv")
