"""Loading a model executes neither pickled objects nor the model's custom code."""

import json
import os
import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file

import fairdialog as fd


class DirectoryCreator:
    """An object that creates a directory when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_weights_need_an_opt_in_and_cannot_execute_code(tiny, tmp_path, monkeypatch):
    directory = shutil.copytree(tiny("nli"), tmp_path / "model")
    torch.save(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match="FAIRDIALOG_TRUST_PICKLE=1"):
        fd.Classifier.load(directory)
    monkeypatch.setenv("FAIRDIALOG_TRUST_PICKLE", "1")
    expected = fd.Classifier.load(tiny("nli")).predict(["Hi"])
    assert (fd.Classifier.load(directory).predict(["Hi"]) == expected).all()
    torch.save({"weight": DirectoryCreator(tmp_path / "executed")}, directory / "pytorch_model.bin")
    with pytest.raises(pickle.UnpicklingError):
        fd.Classifier.load(directory)
    assert not (tmp_path / "executed").exists()


def test_a_models_custom_code_is_not_executed_even_if_a_prompt_is_confirmed(tiny, tmp_path, monkeypatch):
    directory = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    (directory / "custom.py").write_text(f"import os\nos.mkdir({str(tmp_path / 'executed')!r})\n")
    config = json.loads((directory / "config.json").read_text())
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (directory / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    with pytest.raises(ValueError, match="needs code of its own, which fairdialog does not run"):
        fd.Chatbot.load(directory)
    assert not (tmp_path / "executed").exists()
