"""The command `refresh`, on small notebooks that real kernels execute."""

import ast
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_output

from fairdialog.cli import main
from fairdialog.data.sources import SAMPLE_DIRECTORY
from fairdialog.pipeline.cache.source import dump_syntax
from fairdialog.pipeline.paths import PACKAGE_DIRECTORY
from fairdialog.pipeline.refresh import extract_display_cells
from tests.support.project import Project

FIRST = "01_data/01_first"
SAVE_SEED = 'run.save_record("a", pd.DataFrame({"x": [run.settings.seed]}))'
SHOW_SEED = 'int(run.load("a").x[0])'
LOG_AND_PRINT = """
import logging
print("one", flush=True)
logging.getLogger("fairdialog").warning("busy")
print("two")
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path.resolve() / "project", monkeypatch)


def publish_seed(project, seed):
    project.execute(profile="cpu", overrides={"seed": seed})
    assert main(["publish", "runs/cpu"]) == 0


def read_outputs(path):
    """Return the text of each saved output, for each cell."""
    return [
        [output.text if "text" in output else output.data["text/plain"] for output in cell.outputs]
        for cell in nbformat.read(path, 4).cells
    ]


def test_stages_01_to_03_save_only_the_display_cells_on_the_published_records(project, monkeypatch):
    display_cells = ["run.describe_results()", SHOW_SEED, LOG_AND_PRINT]
    path = project.write(FIRST, SAVE_SEED, 'open("executed", "w").close()', display_cells=display_cells)
    publish_seed(project, 4)
    Path("executed").unlink()
    document = nbformat.read(path, 4)
    document.cells[2].update(execution_count=3, outputs=[new_output("stream", text="obsolete")])
    nbformat.write(document, path)
    project.execute(profile="cpu", overrides={"seed": 5})  # a newer run that is not published
    Path("executed").unlink()
    monkeypatch.setenv("FAIRDIALOG_PROFILE", "tiny")

    assert main(["refresh"]) == 0

    *other_outputs, (notice,), seed_outputs, printed_outputs = read_outputs(path)
    assert other_outputs == [[]] * 5 and not Path("executed").exists()
    assert "These are the published results" in notice
    assert (seed_outputs, printed_outputs) == (["4"], ["one\ntwo\n"])
    assert [cell.execution_count for cell in nbformat.read(path, 4).cells] == [None] * 5 + [1, 2, 3]
    assert "papermill" not in path.read_text() and str(project.root) not in path.read_text()


def test_nbval_compares_the_display_cells_with_the_published_records(project):
    def run_nbval():
        nbformat.write(extract_display_cells(project.root, FIRST), "display.ipynb")
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "display.ipynb"]
        return subprocess.run(command, capture_output=True).returncode

    project.write(FIRST, SAVE_SEED, display_cells=[SHOW_SEED])
    publish_seed(project, 4)
    assert main(["refresh"]) == 0
    assert run_nbval() == 0
    publish_seed(project, 5)
    assert run_nbval() == 1


def test_the_library_does_not_detect_nbval():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        assert "nbval" not in dump_syntax(ast.parse(path.read_bytes())).lower(), path


def test_progress_is_logged_under_nbval_as_under_any_kernel(project):
    source = """
import contextlib, io, logging
with contextlib.redirect_stderr(io.StringIO()) as stderr:
    logging.getLogger("fairdialog").info("busy")
assert stderr.getvalue() == "busy\\n"
"""
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env"]
    result = subprocess.run([*command, project.write(FIRST, source)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_an_output_that_shows_a_local_path_is_not_saved(project, capsys):
    path = project.write(FIRST, SAVE_SEED, display_cells=["import os\nos.getcwd()"])
    publish_seed(project, 4)
    content = path.read_bytes()
    assert main(["refresh"]) == 1
    assert "Cell [1] of 01_first.ipynb shows a local path" in capsys.readouterr().err
    assert path.read_bytes() == content


def test_a_notebook_of_stage_04_is_refreshed_after_those_that_precede_it(project):
    project.write(FIRST, SAVE_SEED)
    draw_path = project.write("04_eval/01_draw", 'run.save("drawn", run.load("a"))', "1")
    scorecard_path = project.write("04_eval/02_scorecard", 'run.has_tables("drawn")')
    publish_seed(project, 4)
    assert main(["refresh", "04_eval/02_scorecard"]) == 0
    assert read_outputs(scorecard_path) == [[], [], ["True"], []]
    assert not any(read_outputs(draw_path))


def test_a_standalone_notebook_is_refreshed_from_its_example_only_when_it_is_named(project):
    ordered_path = project.write(FIRST, SAVE_SEED, display_cells=[SHOW_SEED])
    source = """
import os, pandas as pd
print(model, os.path.relpath(out), list(pd.read_json(data, lines=True)))
"""
    example = {"model": "a-model", "data": "blended_skill_talk.jsonl", "out": "result"}
    path = project.write_standalone("tune", ["model", "data", "out"], source, example=example)
    publish_seed(project, 4)

    assert main(["refresh", "notebooks/tune.ipynb", "--data", str(SAMPLE_DIRECTORY)]) == 0
    assert read_outputs(path) == [[], ["a-model runs/examples/result ['context', 'reply']\n"]]
    assert "papermill" not in path.read_text() and not any(read_outputs(ordered_path))

    project.write_standalone("tune", [], '"refreshed"')
    assert main(["refresh"]) == 0
    assert read_outputs(ordered_path)[-1] == ["4"] and not any(read_outputs(path))
    assert main(["refresh", "tune"]) == 0
    assert read_outputs(path) == [[], ["'refreshed'"]]


def test_an_unknown_example_data_file_is_an_error(project, capsys):
    project.write_standalone("tune", ["data"], example={"data": "semeval.json"})
    assert main(["refresh", "tune"]) == 1
    assert "Did you mean 'semeval.jsonl'?" in capsys.readouterr().err
