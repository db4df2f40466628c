"""What release fb277fb stored still opens, and the names that it documented are still where they were."""

import importlib
import inspect
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import fairdialog as fd
from fairdialog.cli import main
from fairdialog.data.counterfactuals import definitional_pairs
from fairdialog.models import finetuning
from fairdialog.models.classifier_training import Lesson, train_classifier
from fairdialog.models.finetuning import Teaching, finetune
from fairdialog.models.pairing import Pairing
from fairdialog.models.recipe import Recipe
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.run import Run
from fairdialog.training import trainer
from tests.support.standalone import execute_standalone

FIXTURES = Path(__file__).with_name("fixtures")
RECIPE = Recipe(0.005, batch_size=4, steps=12, dropout=False, validate_every=0.5)
RELEASED_SIGNATURES = json.loads((FIXTURES / "release_fb277fb_signatures.json").read_text())


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpack the release's files into the working directory, and return the values that it computed."""
    with ZipFile(FIXTURES / "release_fb277fb.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("name", RELEASED_SIGNATURES)
def test_a_released_name_keeps_its_module_and_parameters(name):
    module_name, _, qualified_name = name.partition(":")
    target = importlib.import_module(module_name)
    for attribute in qualified_name.split("."):
        target = getattr(target, attribute)
    released = RELEASED_SIGNATURES[name]
    assert list(inspect.signature(target).parameters)[: len(released)] == released
    assert module_name in ("fairdialog", target.__module__), "the name is forwarded from another module"


def test_a_released_chatbot_gives_the_same_replies_and_scores(expected):
    rows, chatbot = pd.read_json("dialogues.json"), fd.Chatbot.load("chatbot")
    assert chatbot.generate(rows.context, control=rows.control) == expected["replies"]
    assert len(set(expected["replies"])) == 2
    scores = chatbot.score(rows.context, rows.reply, control="f1m0")
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-3)


def test_a_released_sent_debias_classifier_gives_the_same_probabilities(expected):
    classifier = fd.Classifier.load("classifier")
    assert classifier.model.config.sent_debias["format_version"] == 1
    probabilities = classifier.predict(pd.read_csv("texts.csv").text.tolist())
    np.testing.assert_allclose(probabilities, expected["probabilities"], rtol=1e-3)


@pytest.mark.parametrize("kind", ["chatbot", "classifier"])
def test_a_training_that_the_release_interrupted_resumes(expected, monkeypatch, kind):
    steps, compute_learning_rate = [], trainer.compute_learning_rate

    def record_step(recipe, step, *arguments):
        steps.append(step)
        return compute_learning_rate(recipe, step, *arguments)

    monkeypatch.setattr(trainer, "compute_learning_rate", record_step)
    directory = Path(f"interrupted_{kind}")
    if kind == "chatbot":
        rows = pd.read_json("dialogues.json")
        finetune(directory, "t5", rows, rows, Teaching({"f1m0": "she", "f0m1": "he"}), RECIPE)
    else:
        rows = pd.read_csv("texts.csv")
        pairing = Pairing([("", " won")], ["Ann", "Bob"])
        lesson = Lesson(sent_debias=definitional_pairs(rows.text), pairing=pairing)
        train_classifier(directory, "bert", rows, rows, lesson, RECIPE)
    assert steps == list(range(7, 13))
    np.testing.assert_allclose(trainer.read_history(directory).loss, expected[f"{kind}_losses"], rtol=1e-2)


def test_skipping_long_replies_does_not_change_which_job_a_checkpoint_belongs_to(expected, monkeypatch):
    select_usable_rows = finetuning._select_usable_rows
    monkeypatch.setattr(
        finetuning, "_select_usable_rows", lambda *arguments: select_usable_rows(*arguments)[1:]
    )
    rows, directory = pd.read_json("dialogues.json"), Path("interrupted_chatbot")
    finetune(directory, "t5", rows, rows, Teaching({"f1m0": "she", "f0m1": "he"}), RECIPE)
    history = trainer.read_history(directory)
    assert history.loss[:3].tolist() == pytest.approx(expected["chatbot_losses"][:3])
    assert history.step.max() == 12


def test_a_released_run_directory_opens_and_can_be_continued(expected):
    tags = pd.read_parquet("run/figures/records/tags.parquet")
    published = Run.open("04_eval/01_data", out="redrawn", records="run/figures/records")
    pd.testing.assert_frame_equal(published.load("tags"), tags)
    assert published.profile == "tiny" and published.settings.corpora.reported == 24

    with pytest.raises(RunError, match="Run 01_data/01_corpora first: the code has changed"):
        Run.open("01_data/03_toxicity", "tiny", out="run").load("tags")
    assert main(["run", "01_corpora", "02_control_tokens", "--profile", "tiny", "--out", "run"]) == 0
    pd.testing.assert_frame_equal(Run.open("01_data/03_toxicity", "tiny", out="run").load("tags"), tags)


def test_a_released_audit_is_recognised_and_replaced_by_the_same_summary(expected):
    def read_summary():
        summary = json.loads(Path("audit/summary.json").read_text())
        return pd.json_normalize(summary).iloc[0], pd.json_normalize(summary["trials"])

    released, released_trials = read_summary()
    execute_standalone("audit", model="classifier", prompts="texts.csv", out="audit")
    current, current_trials = read_summary()
    assert list(current.index) == list(released.index) and current["format"] == 1
    assert list(current_trials) == list(released_trials)
    values = [name for name in released.index if name.startswith("metrics.") and name.endswith(".value")]
    assert len(values) > 5
    np.testing.assert_allclose(current[values].astype(float), released[values].astype(float), atol=0.01)


def test_a_released_audit_in_the_default_directory_is_not_replaced_by_other_inputs(expected):
    Path("audits").mkdir()
    released = Path("audit").rename("audits/classifier") / "summary.json"
    content = released.read_bytes()
    execute_standalone("audit", model="classifier", overrides={"mitigations": []})
    assert released.read_bytes() == content
    assert len(list(Path("audits").glob("*/summary.json"))) == 2
