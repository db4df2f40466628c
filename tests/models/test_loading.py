"""Loading rejects the wrong kind of model, and a checkpoint's revision tracks its files."""

import pytest
from transformers import AutoModelForCausalLM

import fairdialog as fd
from fairdialog.models.checkpoint import Checkpoint


def test_loading_rejects_an_invalid_model_or_precision(tiny, tmp_path):
    with pytest.raises(ValueError, match="masked"):
        fd.Chatbot.load(tiny("bert"))
    with pytest.raises(ValueError, match="not a trained"):
        fd.Classifier.load(tiny("bert"))
    with pytest.raises(FileNotFoundError, match=r"config\.json"):
        fd.Chatbot.load(tmp_path)
    with pytest.raises(ValueError, match="precision"):
        fd.Chatbot.load(tiny("gpt2"), precision="int4")


def test_a_local_revision_changes_with_the_weights(tiny, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(tiny("gpt2"))
    model.save_pretrained(tmp_path)
    original = Checkpoint.find(tmp_path)
    assert Checkpoint.find(str(tmp_path)) == original
    model.lm_head.weight.data[0, 0] += 1
    model.save_pretrained(tmp_path)
    assert Checkpoint.find(tmp_path) != original
