"""Notebook metadata and the selection of notebooks."""

import pytest

from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import NotebookMetadata, read_notebook_metadata, select_notebooks
from tests.support.project import Project

THESIS, REPORT, SCORECARD = "01_data/01_thesis", "01_data/02_report", "04_eval/01_scorecard"


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.write(THESIS)
    project.write(REPORT, works=["fairnessnlp"], inputs=["table:a"], outputs=["model:b/*"])
    project.write(SCORECARD, works=["thesis", "fairnessnlp"])
    return project


def test_metadata_is_read_with_defaults(project):
    assert read_notebook_metadata(project.root, THESIS) == NotebookMetadata(("thesis",), (), (), {})
    expected = NotebookMetadata(["fairnessnlp"], ["table:a"], ["model:b/*"])
    assert read_notebook_metadata(project.root, REPORT) == expected


def test_an_unknown_metadata_key_is_an_error(project):
    project.write(THESIS, input=["table:a"])
    with pytest.raises(RunError, match=f"{THESIS}.*'input'. Did you mean 'inputs'"):
        read_notebook_metadata(project.root, THESIS)


def test_a_work_is_a_target(project):
    assert select_notebooks(project.root, ["fairnessnlp"]) == [REPORT, SCORECARD]
    assert select_notebooks(project.root, ["thesis"]) == [THESIS, SCORECARD]


def test_a_path_is_a_target(project, monkeypatch):
    assert select_notebooks(project.root, ["notebooks/01_data/"]) == [THESIS, REPORT]
    monkeypatch.chdir("notebooks/01_data")
    assert select_notebooks(project.root, ["../04_eval", "02_report.ipynb"]) == [REPORT, SCORECARD]
