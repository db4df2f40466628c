"""A notebook can load an earlier notebook's outputs only while they are up to date."""

import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from fairdialog.pipeline.cache import source
from fairdialog.pipeline.cache.source import SourceIndex
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import DISPLAY_TAG, PACKAGE_DIRECTORY
from fairdialog.pipeline.publish import publish_run
from fairdialog.pipeline.run import Run
from tests.support.four_stages import (
    CELLS,
    CORPORA,
    CPU_PARAMETERS,
    EVALUATION,
    METADATA,
    MODELS,
    STANCES,
    create_four_stage_project,
)

IMPORT_PLOTS = "def draw():\n    import fairdialog.report.plots"


@pytest.fixture
def project(tmp_path, monkeypatch):
    return create_four_stage_project(tmp_path, monkeypatch)


@pytest.fixture
def finished_project(project):
    project.execute(**CPU_PARAMETERS)
    return project


@pytest.fixture
def edit_library(tmp_path, monkeypatch):
    """A function that edits a file in a copy of the library, from which code digests are then computed."""
    library = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "library")
    monkeypatch.setattr(source, "SOURCE_INDEX", SourceIndex(library))

    def edit_file(file):
        (library / file).write_bytes((library / file).read_bytes() + b"\nCHANGED = 1\n")
        monkeypatch.setattr(source, "SOURCE_INDEX", SourceIndex(library))

    return edit_file


def assert_stale(notebook, reason, **parameters):
    with pytest.raises(RunError, match=f"Run {notebook} first: .*{reason}"):
        Run.open(EVALUATION, **CPU_PARAMETERS | parameters).load("stances")


def assert_up_to_date(**parameters):
    assert len(Run.open(EVALUATION, **CPU_PARAMETERS | parameters).load("stances")) == 3


def test_loading_out_of_order_names_the_earliest_missing_notebook(project):
    for notebook in (CORPORA, MODELS, STANCES):
        assert_stale(notebook, "has not been run")
        project.execute(notebook, **CPU_PARAMETERS)
    run = Run.open(EVALUATION, **CPU_PARAMETERS)
    assert run.load("stances").decay.tolist() == [10, 50, 100]
    assert (run.load_model("gb").path / "weights").read_text() == f"6000 {run.settings.dialogue.recipe.steps}"
    with pytest.raises(RunError, match="Did you mean 'stances'"):
        run.load("stance")


def test_before_a_notebook_runs_its_dependencies_come_from_its_metadata_and_not_its_code(project):
    with pytest.raises(RunError, match=f"fairdialog run {CORPORA} {MODELS} {STANCES} --profile cpu"):
        Run.open(EVALUATION, **CPU_PARAMETERS).load("stances")
    project.write(STANCES, CELLS[STANCES], outputs=["table:stances"])
    assert_stale(STANCES, "has not been run")
    project.write(STANCES, CELLS[STANCES])
    with pytest.raises(RunError, match="Unknown table 'stances'"):
        Run.open(EVALUATION, **CPU_PARAMETERS).load("stances")


def test_after_a_notebook_runs_its_dependencies_are_what_it_loaded(project):
    project.write(STANCES, CELLS[STANCES])
    project.execute(**CPU_PARAMETERS)
    assert_up_to_date()
    assert_stale(MODELS, "dialogue.recipe.steps", overrides={"dialogue.recipe.steps": 5})


@pytest.mark.parametrize(
    ("name", "producer"), [("grid/a", MODELS), ("grid/final/a", STANCES), ("grid/", CORPORA)]
)
def test_the_most_specific_declaration_identifies_the_producer(project, name, producer):
    project.write(CORPORA, outputs=["model:grid/"])
    project.write(MODELS, outputs=["model:grid/*"])
    project.write(STANCES, outputs=["model:grid/final/*"])
    with pytest.raises(RunError, match=f"Run {producer} first"):
        Run.open(EVALUATION).load_model(name)


def test_a_declared_output_that_was_not_written_is_an_error(project):
    project.write(CORPORA, **METADATA[CORPORA])
    project.execute(CORPORA)
    with pytest.raises(RunError, match=f"{CORPORA} finished without writing the table 'corpora'"):
        Run.open(MODELS).load("corpora")


def test_only_the_settings_that_a_notebook_read_make_it_stale(finished_project):
    assert_stale(
        MODELS, "dialogue.recipe.steps was [0-9]+ and is now 5", overrides={"dialogue.recipe.steps": 5}
    )
    assert_stale(STANCES, "self_debias.beams", overrides={"self_debias.beams": 1})
    run = Run.open(STANCES, **CPU_PARAMETERS, overrides={"self_debias.beams": 1})
    assert run.load_model("gb").name == "gb"
    assert_up_to_date(overrides={"judge.max_tokens": 5})
    finished_project.write(STANCES, CELLS[STANCES], "run.settings.model_dump()", **METADATA[STANCES])
    finished_project.execute(STANCES, **CPU_PARAMETERS)
    assert_stale(STANCES, "judge.max_tokens", overrides={"judge.max_tokens": 5})


def test_changed_data_is_stale_but_moved_data_is_not(finished_project):
    shutil.copytree("data", "moved")
    assert_up_to_date(data="moved")
    assert_stale(CORPORA, "other data", data=None)
    Path("data/rows.txt").write_text("a corpus wor")
    assert_stale(CORPORA, "other data")
    finished_project.execute(CORPORA, **CPU_PARAMETERS)
    assert_stale(MODELS, "table corpora has changed")


def test_a_file_that_a_setting_names_is_compared_by_content(project):
    Path("tweets.csv").write_text("one")
    overrides = {"prompts.tweets": "tweets.csv"}
    project.execute(**CPU_PARAMETERS, overrides=overrides)
    Path("tweets.csv").write_text("two")
    assert_stale(STANCES, "prompts.tweets", overrides=overrides)


def test_changed_cells_are_stale_but_comments_and_an_identical_rerun_are_not(finished_project):
    finished_project.write(MODELS, CELLS[MODELS] + "# a comment", **METADATA[MODELS])
    finished_project.execute(CORPORA, **CPU_PARAMETERS)
    Run.open(MODELS, **CPU_PARAMETERS)
    assert_up_to_date()
    finished_project.write(MODELS, CELLS[MODELS].replace("sum", "max"), **METADATA[MODELS])
    assert_stale(MODELS, "its cells")


def test_only_the_display_cells_that_end_a_notebook_can_be_edited_freely(finished_project):
    for display_cells in (['run.load("corpora")'], ["run.describe_results()", IMPORT_PLOTS]):
        path = finished_project.write(MODELS, CELLS[MODELS], display_cells=display_cells, **METADATA[MODELS])
        assert_up_to_date()
    # An earlier display cell can change the variables of the cells that compute the outputs.
    document = nbformat.read(path, 4)
    document.cells.insert(2, nbformat.v4.new_code_cell("x = 1", metadata={"tags": [DISPLAY_TAG]}))
    nbformat.write(document, path)
    assert_stale(MODELS, "its cells")


def test_what_trailing_display_cells_read_is_not_a_dependency(project):
    display_cells = ["run.describe_results()", "run.settings.judge"]
    project.write(MODELS, CELLS[MODELS], display_cells=display_cells, **METADATA[MODELS])
    project.execute(**CPU_PARAMETERS)
    assert_up_to_date(overrides={"judge.max_tokens": 5})


def test_changed_library_code_is_stale_unless_only_display_cells_import_it(project, edit_library):
    project.write(CORPORA, CELLS[CORPORA], display_cells=[IMPORT_PLOTS], **METADATA[CORPORA])
    project.execute(**CPU_PARAMETERS)
    edit_library("report/plots.py")
    edit_library("pipeline/cache/__init__.py")
    assert_up_to_date()
    edit_library("text/tagging.py")
    assert_stale(CORPORA, "fairdialog.text.tagging")

    project.write(CORPORA, CELLS[CORPORA], IMPORT_PLOTS, **METADATA[CORPORA])
    project.execute(**CPU_PARAMETERS)
    edit_library("report/plots.py")
    assert_stale(CORPORA, "fairdialog.report.plots")


def test_unfinished_altered_and_deleted_outputs_are_stale(finished_project):
    Path("runs/cpu/figures/records/stances.parquet").write_bytes(b"other")
    assert_stale(STANCES, "altered")
    next(Path("runs/cpu/store").glob("train-*/weights")).unlink()
    assert_stale(MODELS, "model gb is missing")
    Run.open(CORPORA, **CPU_PARAMETERS).save("corpora", pd.DataFrame({"n": [1]}))
    assert_stale(CORPORA, "did not finish")


def test_stage_04_passes_on_tables_only_from_the_same_published_records(finished_project):
    def load_table(name):
        return Run.open("04_eval/02_scorecard", records="figures/records").load(name)

    publish_run(Path("runs/cpu"), Path("figures"))
    finished_project.write(
        EVALUATION,
        'run.save("means", run.load("stances").head(1))',
        inputs=["table:stances"],
        outputs=["table:means"],
    )
    finished_project.write("04_eval/02_scorecard")
    with pytest.raises(RunError, match=f"Run {EVALUATION} first"):
        load_table("means")
    with pytest.raises(RunError, match="Unknown published record 'corpora'"):
        load_table("corpora")
    finished_project.execute(EVALUATION, records="figures/records")
    assert load_table("means").decay.tolist() == [10]
    finished_project.execute(**CPU_PARAMETERS, overrides={"self_debias.decays": [7]})
    publish_run(Path("runs/cpu"), Path("figures"))
    with pytest.raises(RunError, match=f"Run {EVALUATION} first.*other data"):
        load_table("means")
