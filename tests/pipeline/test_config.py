"""Profiles, overrides and the resolution of a notebook's parameters."""

import inspect
import re

import pytest
import yaml
from pydantic import BaseModel

from fairdialog.pipeline import settings as settings_module
from fairdialog.pipeline.config import RunConfig, load_settings, parse_assignments, validate_settings
from fairdialog.pipeline.errors import RunError
from tests.support.project import Project


def test_a_profile_is_merged_recursively_except_for_weights(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: cpu\nseed: 5")
    (tmp_path / "custom.yaml").write_text(
        "extends: base.yaml\ndialogue: {recipe: {steps: 7}, gb_weights: {convai2: 2}}"
    )
    custom, cpu = load_settings(tmp_path / "custom.yaml"), load_settings("cpu")
    assert (custom.seed, custom.dialogue.recipe.steps, custom.dialogue.gb_weights) == (5, 7, {"convai2": 2})
    assert custom.dialogue.recipe.learning_rate == cpu.dialogue.recipe.learning_rate
    assert custom.dialogue.gbs_weights == cpu.dialogue.gbs_weights


def test_set_parses_yaml_except_for_unquoted_strings():
    assignments = [
        "dialogue.recipe.learning_rate=3e-4",
        "dialogue.gb_weights.convai2=9",
        "self_debias.decays=[1, 2]",
        "self_debias.prefix=Rude: yes # x=1",
        'self_debias.control_prefix="Soup:\\n"',
        "toxicity.per_token=null",
    ]
    settings = load_settings("cpu", parse_assignments(assignments))
    assert settings.dialogue.recipe.learning_rate == 0.0003
    assert settings.dialogue.gb_weights == load_settings("cpu").dialogue.gb_weights | {"convai2": 9}
    assert settings.self_debias.decays == [1, 2]
    assert settings.self_debias.prefix == "Rude: yes # x=1"
    assert settings.self_debias.control_prefix == "Soup:\n"
    assert settings.toxicity.per_token is None


def test_a_numeric_value_of_a_string_setting_stays_a_string():
    assignments = ["sentiment.label_column=2024", "sentiment.positive=1", "sentiment.file=null"]
    sentiment = load_settings("cpu", parse_assignments(assignments)).sentiment
    assert (sentiment.label_column, sentiment.positive, sentiment.file) == ("2024", "1", None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dialog.model": "x"}, "Did you mean 'dialogue'"),
        ({"judge": {"recipe": {"step": 3}}}, "Did you mean 'judge.recipe.steps'"),
        ({"dialogue.gb_weights": {"convai": 1}}, "Did you mean 'dialogue.gb_weights.convai2'"),
        ({"seed.value": 1}, "single value"),
        ({"seed": -1}, "seed: .*greater than or equal to 0"),
        ({"dialogue.recipe.batch_size": 0}, "batch_size"),
        ("seed=1", "must be a mapping"),
    ],
)
def test_an_invalid_override_raises_an_error_that_names_the_setting(overrides, message):
    with pytest.raises(RunError, match=message):
        load_settings("tiny", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: custom.yaml", "extends itself"),
        ("extends: dmeo", "Did you mean 'demo'"),
        ("extend: demo", "Did you mean 'extends'"),
        ("", "must be a mapping"),
        ("seed: [", "not valid YAML"),
        ("seed: 1", "does not set precision, compute, corpora, .*`extends: cpu`"),
    ],
)
def test_an_invalid_profile_raises_an_error_that_gives_the_cause(tmp_path, text, message):
    (tmp_path / "custom.yaml").write_text(text)
    with pytest.raises(RunError, match=message):
        load_settings(tmp_path / "custom.yaml")


@pytest.mark.parametrize("section", ["sentiment", "control", "stance", "sexism", "outlook"])
def test_a_missing_section_is_an_error_and_has_no_default(tmp_path, section):
    values = load_settings("cpu").model_dump(mode="json", exclude={section})
    with pytest.raises(RunError, match=rf"does not set {section}\."):
        validate_settings(values)
    (tmp_path / "custom.yaml").write_text(yaml.safe_dump(values))
    with pytest.raises(RunError, match=rf"does not set {section}\."):
        load_settings(tmp_path / "custom.yaml")


def test_every_setting_is_documented():
    classes = [
        value
        for value in vars(settings_module).values()
        if isinstance(value, type) and issubclass(value, BaseModel) and value is not BaseModel
    ]
    assert settings_module.Settings in classes
    for settings_class in classes:
        documented = re.findall(r"^ {4}(\w+): ", inspect.getdoc(settings_class), re.MULTILINE)
        assert documented == list(settings_class.model_fields), settings_class.__name__


def test_parameters_override_the_environment_which_overrides_the_defaults(tmp_path, monkeypatch):
    project = Project(tmp_path.resolve(), monkeypatch)
    monkeypatch.chdir(project.write("01_data/01_first").parent)
    assert RunConfig.resolve().output_directory == project.root / "runs/demo"
    monkeypatch.setenv("FAIRDIALOG_PROFILE", "cpu")
    monkeypatch.setenv("FAIRDIALOG_DATA", str(project.root / "lib"))
    assert RunConfig.resolve().output_directory == project.root / "runs/cpu"
    assert RunConfig.resolve().data == project.root / "lib"
    monkeypatch.setenv("FAIRDIALOG_OUT", str(project.root / "other"))
    assert RunConfig.resolve("thesis").profile == "thesis"
    assert RunConfig.resolve().output_directory == project.root / "other"
    with pytest.raises(RunError, match="bundled sample"):
        RunConfig.resolve("tiny")
