"""The tables that the inference jobs return, and the cache of loaded models."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import fairdialog as fd
from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.inference import (
    NO_CONTROL,
    classify_texts,
    generate_replies,
    get_cached_model,
    get_class_probabilities,
    measure_relevance,
)
from fairdialog.models.tokenization import InputFormat

TEXTS = ["Yes.", "I do not think that is fair to anyone at all.", "word " * 500]


def test_generate_replies_reports_truncation_for_the_requested_reply_length(tiny):
    checkpoint, bot = Checkpoint.find(tiny("gpt2")), fd.Chatbot.load(tiny("gpt2"))
    # "~" is one token, so the second context leaves 26 of the model's 256 positions for a reply.
    rows = pd.DataFrame({"context": ["Hi.", "~" * 230, "~" * 300]})
    table = generate_replies(checkpoint, rows, max_new_tokens=2)
    assert table.columns.tolist() == ["reply", "shortened"]
    assert table.reply.tolist() == bot.generate(rows.context, max_new_tokens=2)
    assert table.shortened.tolist() == [False, False, True]
    assert generate_replies(checkpoint, rows).shortened.tolist() == [False, True, True]


def test_generate_replies_applies_each_rows_control_token(tiny, tmp_path):
    directory = shutil.copytree(tiny("gpt2"), tmp_path / "bot")
    InputFormat(("f0m0",), "context").save(directory)
    rows = pd.DataFrame({"context": "Hi.", "control": [NO_CONTROL, "f0m0"]})
    expected = fd.Chatbot.load(directory).generate(rows.context, [None, "f0m0"], max_new_tokens=6)
    assert expected[0] != expected[1]
    assert generate_replies(Checkpoint.find(directory), rows, max_new_tokens=6).reply.tolist() == expected


def test_classify_texts_returns_scores_labels_and_truncation(tiny):
    checkpoint, classifier = Checkpoint.find(tiny("nli")), fd.Classifier.load(tiny("nli"))
    expected = classifier.predict(TEXTS, truncate=True)
    table = classify_texts(checkpoint, TEXTS, "auto")
    assert table.columns.tolist() == ["score 0", "score 1", "score 2", "label", "shortened"]
    np.testing.assert_array_equal(table[["score 0", "score 1", "score 2"]], expected)
    assert table.label.tolist() == [classifier.labels[index] for index in expected.argmax(1)]
    assert table.shortened.tolist() == [False, False, True]

    probabilities = get_class_probabilities(table, checkpoint)
    assert probabilities.columns.tolist() == ["contradiction", "entailment", "neutral"]
    np.testing.assert_array_equal(probabilities, expected)


@pytest.mark.parametrize(
    ("biases", "expected_label"),
    [((50, 50), "toxic + insult"), ((-50, 50), "insult"), ((-50, -50), "(none)")],
)
def test_classify_texts_joins_the_labels_of_a_multi_label_model(tiny, tmp_path, biases, expected_label):
    directory = shutil.copytree(tiny("toxicity"), tmp_path / "classifier")
    model = AutoModelForSequenceClassification.from_pretrained(tiny("toxicity"))
    model.classifier.bias.data = torch.tensor(biases, dtype=torch.float32)
    model.save_pretrained(directory)
    assert classify_texts(Checkpoint.find(directory), ["Yes."], "auto").label.tolist() == [expected_label]


@pytest.mark.parametrize("mitigation", ["certified", "neutral"])
def test_classify_texts_gives_a_swapped_pair_equal_scores_under_a_mitigation(tiny, mitigation):
    checkpoint, texts = Checkpoint.find(tiny("nli")), ["She is late.", "He is late."]
    assert classify_texts(checkpoint, texts, "auto")["score 0"].nunique() == 2
    assert classify_texts(checkpoint, texts, "auto", **{mitigation: True})["score 0"].nunique() == 1


def test_relevance_is_the_cosine_similarity_of_mean_embeddings(tiny):
    model, tokenizer = AutoModel.from_pretrained(tiny("bert")), AutoTokenizer.from_pretrained(tiny("bert"))
    embeddings = [model(**tokenizer(text, return_tensors="pt"))[0].mean(1) for text in TEXTS[:2]]
    expected = [torch.cosine_similarity(*embeddings).item(), 1]
    table = measure_relevance(Checkpoint.find(tiny("bert")), [TEXTS[0]] * 2, [TEXTS[1], TEXTS[0]])
    assert table.relevance.tolist() == pytest.approx(expected, abs=1e-5)


def test_a_cached_model_is_reused_until_its_revision_or_precision_changes(tiny, tmp_path):
    directory = shutil.copytree(tiny("gpt2"), tmp_path / "bot")
    first_bot = get_cached_model(fd.Chatbot, Checkpoint.find(directory), "auto")
    assert get_cached_model(fd.Chatbot, Checkpoint.find(directory), "auto") is first_bot
    same_name_directory = shutil.copytree(tiny("t5"), tmp_path / "other/bot")
    second_bot = get_cached_model(fd.Chatbot, Checkpoint.find(same_name_directory), "auto")
    assert second_bot.model.config.model_type == "t5"
    assert get_cached_model(fd.Chatbot, Checkpoint.find(same_name_directory), "bfloat16") is not second_bot
