"""Publishing a complete run, or one work's results next to those of the others."""

import json
from pathlib import Path

import pytest

from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.publish import publish_run, publish_work
from fairdialog.pipeline.run import Run
from tests.support.four_stages import CORPORA, CPU_PARAMETERS, EVALUATION, MODELS, create_four_stage_project
from tests.support.project import Project

THESIS, REPORT, SCORECARD = "01_data/01_thesis", "01_data/02_report", "04_eval/01_scorecard"
SCORECARD_CELL = """
available = {name: int(run.load(name).x[0]) for name in ("a", "b") if run.has_tables(name)}
(run.figures_directory / "scorecard.csv").write_text(str(available))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    return create_four_stage_project(tmp_path, monkeypatch)


@pytest.fixture
def two_work_project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.write(
        THESIS,
        'run.save_record("a", pd.DataFrame({"x": [run.settings.prompts.count]}))',
        works=["thesis"],
        outputs=["table:a"],
    )
    project.write(
        REPORT,
        'run.save_record("b", pd.DataFrame({"x": [run.settings.sentiment.seeds]}))',
        works=["fairnessnlp"],
        outputs=["table:b"],
    )
    project.write(SCORECARD, SCORECARD_CELL, works=["thesis", "fairnessnlp"], inputs=["table:a", "table:b"])
    return project


def test_publishing_copies_results_and_no_corpus_text(project):
    project.execute(**CPU_PARAMETERS)
    publish_run(Path("runs/cpu"), Path("figures"))
    Path("figures/thesis/table_9_9.csv").write_text("obsolete")
    Path("figures/thesis/notes.txt").write_text("the user's")
    publish_run(Path("runs/cpu"), Path("figures"))
    published = {path.relative_to("figures").as_posix() for path in Path("figures").rglob("*.*")}
    expected = {"records/run.json", "records/stances.parquet", "thesis/table_4_11.csv", "thesis/notes.txt"}
    assert published == expected
    assert "do not redistribute" in Path("runs/cpu/examples/README.md").read_text()


def test_a_stale_or_unfinished_run_is_not_published(project):
    project.execute(**CPU_PARAMETERS)
    Run.open(EVALUATION, **CPU_PARAMETERS)
    with pytest.raises(RunError, match=f"Run {EVALUATION} first"):
        publish_run(Path("runs/cpu"), Path("figures"))
    project.execute(CORPORA, **CPU_PARAMETERS, overrides={"corpora.reported": 5})
    with pytest.raises(RunError, match=f"Run {MODELS} first"):
        publish_run(Path("runs/cpu"), Path("figures"))
    assert not Path("figures").exists()


def test_a_sample_run_publishes_only_examples_and_not_a_users_tweets(project):
    project.execute(profile="demo")
    publish_run(Path("runs/demo"), Path("figures"))
    assert [path.name for path in Path("figures").iterdir()] == ["examples"]
    assert "| A reply. | from the model-written sample |" in Path("figures/examples/README.md").read_text()
    Path("tweets.csv").write_text("one")
    project.execute(profile="demo", overrides={"prompts.tweets": "tweets.csv"})
    with pytest.raises(RunError, match="may quote real texts"):
        publish_run(Path("runs/demo"), Path("figures"))


def test_a_scorecard_that_omitted_a_work_is_stale_once_that_work_has_run(two_work_project):
    assert two_work_project.execute(REPORT, SCORECARD, profile="cpu")["available"] == {"b": 3}
    two_work_project.execute(THESIS, profile="cpu")
    with pytest.raises(RunError, match="the table a has been made since"):
        publish_run(Path("runs/cpu"), Path("figures"))


def test_one_work_is_published_with_its_settings_and_keeps_the_other(two_work_project):
    two_work_project.execute(profile="cpu", overrides={"prompts.count": 7})
    publish_run(Path("runs/cpu"), Path("figures"))
    two_work_project.execute(REPORT, profile="cpu", out="other", overrides={"sentiment.seeds": 9})
    with pytest.raises(RunError, match=f"Run {THESIS} first"):
        publish_work(Path("other"), Path("figures"), "thesis")
    publish_work(Path("other"), Path("figures"), "fairnessnlp")
    assert Path("figures/scorecard.csv").read_text() == "{'a': 7, 'b': 9}"
    provenance = Path("figures/records/run.json").read_text()
    settings = json.loads(provenance)["settings"]
    assert (settings["prompts"]["count"], settings["sentiment"]["seeds"]) == (7, 9)

    two_work_project.execute(REPORT, profile="cpu", out="other", overrides={"seed": 1})
    with pytest.raises(RunError, match="made with another seed"):
        publish_work(Path("other"), Path("figures"), "fairnessnlp")
    assert Path("figures/records/run.json").read_text() == provenance


def test_a_work_is_not_published_with_other_values_of_shared_settings(two_work_project):
    notebook = "01_data/03_beyond"
    two_work_project.write(notebook, 'run.save_record("c", pd.DataFrame({"x": [1]}))', works=["beyond"])
    two_work_project.execute(profile="cpu")
    publish_run(Path("runs/cpu"), Path("figures"))
    two_work_project.execute(notebook, profile="cpu", out="other", overrides={"dialogue.oversampling": 0.1})
    with pytest.raises(RunError, match="made with another dialogue"):
        publish_work(Path("other"), Path("figures"), "beyond")
