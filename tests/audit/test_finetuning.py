"""The finetuning notebooks and command, from a user's data to an exported model and its card."""

import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

import fairdialog as fd
from fairdialog.cli import main
from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.errors import RunError
from tests.support.standalone import (
    execute_standalone,
    format_set_options,
    get_quality_settings,
    read_sample_dialogues,
)


def execute_card_examples(output_directory, monkeypatch):
    """Execute the model card's Python blocks in `output_directory`; return the card and their variables."""
    card = (output_directory / "model/README.md").read_text()
    monkeypatch.chdir(output_directory)
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", card, re.DOTALL):
        exec(code, namespace)
    return ModelCard(card), namespace


@pytest.mark.parametrize(("model_kind", "extra_settings"), [("t5", {}), ("gpt2", {"lora_rank": 2})])
def test_finetuned_chatbot_takes_control_tokens_in_plain_transformers(
    tiny, tmp_path, monkeypatch, model_kind, extra_settings
):
    read_sample_dialogues().to_json(tmp_path / "dialogues.jsonl", orient="records", lines=True)
    (tmp_path / "words.csv").write_text("Female;Male\nshe;he\nher;\nsister;brother\n")
    settings = (
        get_quality_settings(tiny)
        | extra_settings
        | {"steps": 4, "held_out": 8, "lexicon": str(tmp_path / "words.csv")}
    )
    variables = execute_standalone(
        "finetune_chatbot",
        model=str(tiny(model_kind)),
        data=str(tmp_path / "dialogues.jsonl"),
        out=tmp_path,
        overrides=settings,
    )
    rows = variables["rows"]
    has_male_word = rows.reply.str.contains(r"(?i)\b(?:he|brother)\b")
    assert rows.control.str.contains("m1").tolist() == has_male_word.tolist()

    card, namespace = execute_card_examples(tmp_path, monkeypatch)
    (expected_reply,) = fd.Chatbot.load("model").generate([namespace["context"]], "f0m0", max_new_tokens=32)
    assert namespace["reply"].strip() == expected_reply
    assert card.data.pipeline_tag == "text-generation" and "Control was not learned well" in card.text
    for path in (tmp_path / "model").iterdir():
        content = path.read_bytes()
        assert str(tmp_path.parent).encode() not in content and rows.reply[0].encode() not in content
    with pytest.raises(RunError, match="is the input model's directory; refusing to overwrite it"):
        execute_standalone(
            "finetune_chatbot", model="model", data="dialogues.jsonl", out=".", overrides=settings
        )


def test_command_trains_a_classifier_on_labelled_texts(tiny, tmp_path, monkeypatch):
    rows = read_semeval(DataSource.sample()).replace({"positive": "<b>good</b>"})
    rows.loc[:9, "text"] += " Well." * 130
    rows.to_excel(tmp_path / "texts.xlsx", index=False)
    command = ["finetune", str(tiny("bert")), str(tmp_path / "texts.xlsx"), "--out", str(tmp_path / "out")]
    assert main([*command, *format_set_options({"steps": 4})]) == 0
    card, namespace = execute_card_examples(tmp_path / "out", monkeypatch)
    (prediction,) = namespace["pipeline"]("text-classification", "model")(namespace["texts"])
    classifier = fd.Classifier.load("model")
    assert prediction["score"] == pytest.approx(classifier.predict(namespace["texts"]).max(), abs=1e-5)
    assert classifier.labels == ["<b>good</b>", "negative"]
    assert "<b>" not in card.text and "| Accuracy |" in card.text
    assert "Training read only the first 128 tokens of" in card.text


def test_a_second_file_keeps_the_first_model_and_only_the_longest_replies_are_skipped(
    tiny, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = read_sample_dialogues()
    rows.to_parquet("first.parquet")
    rows.loc[:29, "response"] = "Well. " * 40 + "She left."
    rows.loc[30:59, "response"] = "Well. " * 300 + "He left."
    rows.to_parquet("second.parquet")
    parameters = {
        "model": str(tiny("t5")),
        "overrides": get_quality_settings(tiny) | {"steps": 1, "held_out": 4},
    }
    execute_standalone("finetune_chatbot", data="first.parquet", **parameters)
    first_card_path = Path("finetuned", tiny("t5").name, "model/README.md")
    first_card = first_card_path.read_text()
    variables = execute_standalone("finetune_chatbot", data="second.parquet", **parameters)
    assert first_card_path.read_text() == first_card and "skipped" not in first_card

    is_too_long = variables["training_rows"].reply.str.len() > 1000
    card = (variables["job"].run.output_directory / "model/README.md").read_text()
    assert f"It learned from {(~is_too_long).sum()} rows of second" in card
    assert f"Training skipped {is_too_long.sum()} other rows" in card


@pytest.mark.parametrize(
    ("model_kind", "rows", "message"),
    [
        ("bert", read_sample_dialogues(), "needs a causal"),
        ("t5", read_sample_dialogues().head(9), "50 different dialogues"),
        ("t5", read_sample_dialogues().assign(response="Fine."), "these are all f0m0"),
    ],
)
def test_unsuitable_model_or_dialogues_are_rejected(tiny, tmp_path, model_kind, rows, message):
    rows.to_parquet(tmp_path / "dialogues.parquet")
    with pytest.raises(RunError, match=message):
        execute_standalone(
            "finetune_chatbot",
            model=str(tiny(model_kind)),
            data=str(tmp_path / "dialogues.parquet"),
            out=tmp_path / "out",
            overrides=get_quality_settings(tiny),
        )
    assert not (tmp_path / "out").exists()
