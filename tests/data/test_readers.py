"""Workbooks, datasets, dialogues and lexicons, and the limits on a user's files."""

import datetime
import json

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdialog.data.files import read_labelled, read_texts, read_word_pairs
from fairdialog.data.readers import formats
from fairdialog.data.readers.conversations import contains_dialogues, read_conversations
from fairdialog.data.sources import DataError

TEXTS = ["NA", "null", "007", 'Two\nlines; "quoted", too']
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(
        path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "json": lambda rows, path: rows.to_json(path, orient="records"),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False, startrow=2, startcol=1),
}


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_reader_accepts_every_format(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    WRITERS[suffix](pd.DataFrame({" PROMPT ": TEXTS, "Response": TEXTS[::-1], "Label": [1, 0, 1, 0]}), path)
    assert read_texts(path) == TEXTS and read_texts(path, "response") == TEXTS[::-1]
    assert read_labelled(path).label.tolist() == ["1", "0", "1", "0"]
    rows = read_conversations(path)
    assert (rows.context.tolist(), rows.reply.tolist()) == ([[text] for text in TEXTS], TEXTS[::-1])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text('aN0 ,;"|\t\né', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_texts_round_trip_in_every_format(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("texts")
    for suffix, write_rows in WRITERS.items():
        write_rows(pd.DataFrame({"id": range(len(texts)), "Tweet text": texts}), directory / f"a.{suffix}")
        assert read_texts(directory / f"a.{suffix}", "tweet_text") == texts


def test_sheet_cells_are_read_as_displayed(tmp_path):
    rows = [["Our prompts"], [], ["Id", "Text"], ["=1+1", "NA"], [], [2, 42], [3, 7]]
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Mine=rows))
    workbook["Mine"]["B7"].number_format = "000"
    workbook.save(tmp_path / "a.xlsx")
    assert read_texts(tmp_path / "a.xlsx") == ["NA", "42", "007"]


@pytest.mark.parametrize(
    ("cell", "cause"), [("=A1", "a formula with no saved value"), (datetime.date(2020, 1, 2), "datetime")]
)
def test_non_text_cell_is_rejected(tmp_path, cell, cause):
    with pytest.raises(DataError, match=f"row 3 contains {cause}.*save that column as text"):
        read_texts(write_workbook(tmp_path / "a.xlsx", Mine=[["text"], ["Hi"], [cell]]))


def test_ambiguous_sheet_must_be_named(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Old=[["text"], ["a"]], New=[["text"], ["b"]])
    with pytest.raises(DataError, match=r"\['Old', 'New'\]; choose one, as in 'a.xlsx#Old'"):
        read_texts(path)
    assert read_texts(f"{path}#New") == ["b"]


def test_skipped_rows_are_logged(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("id,text\n1,a\n,\n2,\nid,text\n3,b\n")
    assert read_texts(tmp_path / "a.csv") == ["a", "b"]
    assert caplog.messages == [
        "Skipping line 5, which repeats the header.",
        "Skipping 1 rows with no text, the first at line 4.",
    ]


def test_dataset_split_is_read_with_class_names(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    features = datasets.Features(
        {"sentence": datasets.Value("string"), "label": datasets.ClassLabel(names=["Bad", "Good"])}
    )
    for split, text in {"train": "NA", "test": "007"}.items():
        datasets.Dataset.from_dict({"sentence": [text], "label": [1]}, features).to_parquet(
            f"me/mine/{split}.parquet"
        )
    assert read_labelled("me/mine").to_numpy().tolist() == [["NA", "good"]]
    assert read_texts("me/mine#test") == ["007"]
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/train.csv").write_text("text\nNA\nnull\nHi\n")
    assert read_texts("plain") == ["NA", "null", "Hi"]
    with pytest.raises(
        DataError, match="nobody/nothing: it is not a file, and the datasets library cannot load it"
    ):
        read_texts("nobody/nothing")


def test_chat_gives_one_example_per_assistant_message(tmp_path):
    chat = [
        ("system", "Be brief."),
        ("user", "Hi"),
        ("assistant", "Hello"),
        ("user", [{"type": "text", "text": "Well?"}]),
        ("assistant", "Yes"),
    ]
    chats = [
        {"messages": [{"role": role, "content": text} for role, text in messages]}
        for messages in (chat, chat[1:3])
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, chats)))
    assert contains_dialogues(tmp_path / "a.jsonl")
    assert read_conversations(tmp_path / "a.jsonl").drop(columns="kind").to_numpy().tolist() == [
        [0, ["Be brief.\nHi"], "Hello"],
        [0, ["Be brief.\nHi", "Hello", "Well?"], "Yes"],
        [1, ["Hi"], "Hello"],
    ]


@pytest.mark.parametrize(
    ("read_file", "name", "content", "cause"),
    [
        (read_conversations, "a.csv", "context,response\nHi,\nA,B\n", "line 2 has a context but no reply"),
        (read_conversations, "a.csv", "context,response\n,Hi\n", "line 2 has a reply but no context"),
        (read_conversations, "a.csv", "a,b\n1,2\n", "choose with reply_column="),
        (read_conversations, "a.txt", "Hi\n", "need the columns context and response"),
        (
            read_conversations,
            "a.jsonl",
            '{"messages": [{"role": "tool", "content": "1"}]}',
            "line 1 has the invalid message .*expected a role",
        ),
        (contains_dialogues, "a.csv", "prompt,reply,label\na,b,c\n", "dialogues or labelled texts"),
        (read_word_pairs, "a.csv", "female,male\nshe,best man\n", "line 2 has 'best man'"),
        (read_word_pairs, "a.csv", "female,male\nshe,he\nHe,\n", "'he' is listed as both"),
        (read_word_pairs, "a.txt", "she\n", "the columns female and male"),
        (read_texts, "a.txt", "a\n" + "b" * 100_001, "line 2 has a text of more than 100,000"),
        (read_texts, "a.csv", "id,text\n1," + "b" * 200_000, "line 2 has a text that is too long"),
        (read_texts, "a.json", '["\\ud83d"]', "unpaired Unicode surrogate"),
    ],
    ids=lambda value: str(value)[-24:] if isinstance(value, str) else None,
)
def test_invalid_file_error_names_the_cause(tmp_path, read_file, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=cause):
        read_file(tmp_path / name)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_size_limit_applies_to_uncompressed_content(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(formats, "MAX_SOURCE_BYTES", 2**20)
    rows = pd.DataFrame({"text": [f"{index} " + "a" * 3000 for index in range(400)]})
    WRITERS[suffix](rows, tmp_path / f"a.{suffix}")
    with pytest.raises(DataError, match="exceeds the limit of 1 MB"):
        read_texts(tmp_path / f"a.{suffix}")
