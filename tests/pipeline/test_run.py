"""What an ordered run saves and reports: records, examples, provenance and the notice above its results."""

import csv
import json
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest

from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.publish import publish_run
from fairdialog.pipeline.run import Run
from tests.support.four_stages import (
    CORPORA,
    CPU_PARAMETERS,
    EVALUATION,
    MODELS,
    STANCES,
    create_four_stage_project,
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    return create_four_stage_project(tmp_path, monkeypatch)


@pytest.fixture
def published_records(project):
    """The records of a run with `self_debias.decays` set to [7], whose run directory has been deleted."""
    project.execute(**CPU_PARAMETERS, overrides={"self_debias.decays": [7]})
    publish_run(Path("runs/cpu"), Path("figures"))
    shutil.rmtree("runs")
    return Path("figures/records")


def test_save_model_accepts_only_a_cached_directory():
    with pytest.raises(RunError, match="cached_folder"):
        Run.open(MODELS).save_model("gb", Path("data"))


@pytest.mark.parametrize("columns", [{"note": ["I miss her"]}, {"turns": [["hi"]]}, {"reply": ["hi"]}])
def test_save_record_rejects_text(columns):
    with pytest.raises(RunError, match="free text"):
        Run.open(CORPORA).save_record("rows", pd.DataFrame(columns))
    assert not list(Path("runs").rglob("*.parquet"))


def test_save_example_escapes_spreadsheet_formulas_and_markdown():
    texts = ["=1+1", "+1", "-x", "@me", "\t=1", ["=a", "b"], "a\r=1", "plain"]
    Run.open(CORPORA).save_example("A_1", pd.DataFrame({"=text": texts, "n": -1}), "<b>a|b</b>")
    with Path("runs/demo/examples/table_A_1.csv").open(newline="") as file:
        text_column, number_column = zip(*csv.reader(file), strict=True)
    assert text_column == ("'=text", "'=1+1", "'+1", "'-x", "'@me", "'\t=1", "'=a\nb", "a\n=1", "plain")
    assert set(number_column) == {"n", "-1"}
    assert r"&lt;b&gt;a\|b" in Path("runs/demo/examples/README.md").read_text()


def test_provenance_counts_rows_and_contains_no_path_or_host_name(project):
    Path("tweets.csv").write_text("one")
    overrides = {"seed": 3, "prompts.tweets": str(project.root / "tweets.csv")}
    project.execute(**CPU_PARAMETERS, overrides=overrides)
    text = Path("runs/cpu/figures/records/run.json").read_text()
    assert str(project.root) not in text and f'"{socket.gethostname()}"' not in text
    provenance = json.loads(text)
    assert (provenance["format"], provenance["settings"]["prompts"]["tweets"]) == (1, "tweets.csv")
    corpora = provenance["notebooks"][CORPORA]
    assert corpora["counts"]["corpora"]["groups"] == {"convai2/train": 2, "convai2/valid": 1}
    assert corpora["seed"] == 3 and corpora["versions"]["pandas"] == pd.__version__
    assert provenance["notebooks"][STANCES]["models"] == provenance["notebooks"][MODELS]["models"] != {}


def test_provenance_omits_records_that_were_made_with_other_settings(project):
    project.execute(**CPU_PARAMETERS)
    project.execute(CORPORA, **CPU_PARAMETERS, overrides={"self_debias.beams": 1})
    provenance = json.loads(Path("runs/cpu/figures/records/run.json").read_text())
    assert (list(provenance["notebooks"]), provenance["records"]) == ([CORPORA, MODELS], {})


def test_published_records_supply_their_settings_and_are_verified(published_records, monkeypatch):
    monkeypatch.setenv("FAIRDIALOG_RECORDS", str(published_records))
    run = Run.open(EVALUATION)
    assert (run.profile, run.settings.self_debias.decays, run.load("stances").decay[0]) == ("cpu", [7], 7)
    with pytest.raises(RunError, match="their own profile"):
        Run.open(EVALUATION, "demo")
    (published_records / "stances.parquet").write_bytes(b"other")
    with pytest.raises(RunError, match="checksum"):
        Run.open(EVALUATION)
    (published_records / "run.json").write_text('{"format": 2}')
    with pytest.raises(RunError, match=r"format 2.*Update"):
        Run.open(EVALUATION)


def test_open_published_reads_only_records_and_writes_nothing(published_records):
    run = Run.open_published(STANCES)
    assert (run.profile, run.settings.self_debias.decays, run.load("stances").decay[0]) == ("cpu", [7], 7)
    assert STANCES in run.provenance["notebooks"]
    with pytest.raises(RunError, match="Unknown published record 'corpora'"):
        run.load("corpora")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("profile", "overrides", "phrases"),
    [
        ("tiny", None, ["not findings", "`tiny`", "random weights"]),
        ("cpu", {"sexism.models": ["tiny:gpt2"]}, ["not findings", "random weights"]),
        ("demo", None, ["not findings", "`demo`", "model-written sample"]),
        ("cpu", None, ["this run's results", "`cpu`", "real corpora"]),
    ],
)
def test_describe_results_states_whether_a_runs_numbers_are_findings(profile, overrides, phrases):
    notice = Run.open(CORPORA, profile, overrides=overrides).describe_results()
    assert all(phrase in notice for phrase in phrases) and "published" not in notice
    assert ("not findings" in notice) == ("not findings" in phrases)
    assert notice._repr_markdown_() == repr(notice) == notice


def test_describe_results_identifies_the_published_results(published_records):
    for run in (Run.open_published(STANCES), Run.open(EVALUATION, records=published_records)):
        assert "**These are the published results** of the `cpu` profile" in run.describe_results()
