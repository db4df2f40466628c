"""nbval on every notebook.

Stages 01 to 03 are executed whole under the tiny profile, and their display cells are compared with the saved
outputs on the published records. Stage 04 is compared on the published records too. The standalone notebooks
are executed with tiny models, because their saved outputs come from real ones.
"""

import os
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.manifest import read_entries
from fairdialog.pipeline.paths import (
    DISPLAY_TAG,
    get_notebook_path,
    is_evaluation,
    list_notebooks,
    read_notebook_metadata,
)
from fairdialog.pipeline.refresh import extract_display_cells
from tests.support.standalone import get_audit_settings, get_quality_settings, read_sample_dialogues

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ROOT / "figures"
NOTEBOOKS = list_notebooks(ROOT)
COMPUTING_NOTEBOOKS = [name for name in NOTEBOOKS if not is_evaluation(name)]
EVALUATION_NOTEBOOKS = [name for name in NOTEBOOKS if is_evaluation(name)]
STANDALONE_NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))

# Python runs sitecustomize.py at start-up. Kernels communicate over ZeroMQ, which raises no audit event.
BLOCK_NETWORK = """
import sys

def block_lookup(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "localhost", "127.0.0.1", "::1"):
        raise RuntimeError(f"The tests use no network, but {arguments[0]} was looked up.")

sys.addaudithook(block_lookup)
"""


class NotebookSession:
    """Executes notebooks in one temporary run directory, each once and after those that precede it."""

    def __init__(self, directory, notebooks=(), **parameters):
        self.run_directory, self.notebooks, self.results = directory / "run", notebooks, {}
        (directory / "sitecustomize.py").write_text(BLOCK_NETWORK)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FAIRDIALOG_", "PYTEST_"))
        }
        self.environment |= {f"FAIRDIALOG_{name.upper()}": str(value) for name, value in parameters.items()}
        self.environment |= {
            "FAIRDIALOG_OUT": str(self.run_directory),
            "HF_HOME": str(directory / "hub"),
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")])),
        }

    def run_command(self, *command):
        return subprocess.run(command, cwd=ROOT, env=self.environment, capture_output=True, text=True)

    def run_nbval(self, path, mode="--nbval-lax"):
        """With --nbval every output is compared, and with --nbval-lax only those of marked cells."""
        options = [mode, "--nbval-current-env", "-x", "-q", "-p", "no:cacheprovider"]
        return self.run_command(sys.executable, "-m", "pytest", *options, path)

    def run_through(self, notebook):
        for name in self.notebooks[: self.notebooks.index(notebook) + 1]:
            if name not in self.results:
                self.results[name] = self.run_nbval(get_notebook_path(ROOT, name))
        return self.results[notebook]


@pytest.fixture(scope="module")
def tiny_session(tmp_path_factory):
    return NotebookSession(tmp_path_factory.mktemp("tiny"), COMPUTING_NOTEBOOKS, profile="tiny")


@pytest.fixture(scope="module")
def published_session(tmp_path_factory):
    directory = tmp_path_factory.mktemp("published")
    return NotebookSession(directory, EVALUATION_NOTEBOOKS, records=FIGURES / "records")


def read_code_cells(name):
    cells = nbformat.read(get_notebook_path(ROOT, name), as_version=4).cells
    return [cell for cell in cells if cell.cell_type == "code"]


def is_display_cell(cell):
    return DISPLAY_TAG in cell.metadata.get("tags", [])


def list_artifacts(figures_directory):
    paths = [path for path in figures_directory.rglob("*") if path.suffix in (".csv", ".png")]
    names = {path.relative_to(figures_directory).as_posix() for path in paths}
    return {name for name in names if not name.startswith("examples/")}


def assert_succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_stage_has_notebooks():
    stages = {name.partition("/")[0] for name in NOTEBOOKS}
    assert stages == {"01_data", "02_finetune", "03_selfdebias", "04_eval"}


@pytest.mark.parametrize("name", NOTEBOOKS + STANDALONE_NOTEBOOKS)
def test_a_notebook_starts_with_parameters_and_has_clean_saved_outputs(name):
    cells = read_code_cells(name)
    assert cells[0].metadata.get("tags") == ["parameters"]
    assert any(cell.outputs for cell in cells), f"no saved output: run `fairdialog refresh {name}`"
    assert '"papermill"' not in get_notebook_path(ROOT, name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_an_ordered_notebook_opens_and_finishes_its_run(name):
    cells = [cell for cell in read_code_cells(name) if not is_display_cell(cell)]
    assert f'"{name}"' in "".join(cell.source for cell in cells if "Run.open(" in cell.source)
    assert cells[-1].source.rstrip().endswith("run.finish()")


@pytest.mark.parametrize("name", COMPUTING_NOTEBOOKS)
def test_stages_01_to_03_save_only_published_results(name):
    cells = [cell for cell in read_code_cells(name) if cell.outputs]
    assert all(map(is_display_cell, cells))
    assert "These are the published results" in str([cell.outputs for cell in cells])


@pytest.mark.parametrize("name", EVALUATION_NOTEBOOKS)
def test_stage_04_marks_outputs_for_comparison(name):
    checked = [cell for cell in read_code_cells(name) if cell.source.startswith("# NBVAL_CHECK_OUTPUT")]
    assert checked and all(cell.outputs for cell in checked), "no output to check: run `make notebooks`"


@pytest.mark.parametrize("name", COMPUTING_NOTEBOOKS)
def test_stages_01_to_03_execute_under_tiny(tiny_session, name):
    assert_succeeded(tiny_session.run_through(name))


def test_stage_04_draws_everything_from_a_tiny_run(tiny_session):
    tiny_session.run_through(COMPUTING_NOTEBOOKS[-1])
    assert_succeeded(tiny_session.run_command(Path(sys.executable).with_name("fairdialog"), "run", "04"))
    assert list_artifacts(tiny_session.run_directory / "figures") == list_artifacts(FIGURES)


def test_the_declared_inputs_and_outputs_are_those_of_a_real_run(tiny_session):
    def find_unmatched(names, patterns):
        return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in patterns)]

    tiny_session.run_through(COMPUTING_NOTEBOOKS[-1])
    entries, earlier_outputs = read_entries(tiny_session.run_directory), set()
    assert set(COMPUTING_NOTEBOOKS) <= set(entries)
    for name in NOTEBOOKS:
        metadata = read_notebook_metadata(ROOT, name)
        assert set(metadata.inputs) <= earlier_outputs, name
        earlier_outputs |= set(metadata.outputs)
        if entry := entries.get(name):
            assert find_unmatched(entry.inputs, metadata.inputs) == [], name
            assert find_unmatched(entry.outputs, metadata.outputs) == [], name


@pytest.mark.parametrize("name", COMPUTING_NOTEBOOKS)
def test_the_display_cells_show_what_the_published_records_give(tmp_path, name):
    nbformat.write(extract_display_cells(ROOT, name), path := tmp_path / "display.ipynb")
    assert_succeeded(NotebookSession(tmp_path).run_nbval(path, "--nbval"))


@pytest.mark.parametrize("name", EVALUATION_NOTEBOOKS)
def test_stage_04_on_the_published_records(published_session, name):
    assert_succeeded(published_session.run_through(name))


def test_the_published_tables_are_what_the_records_give(published_session):
    published_session.run_through(EVALUATION_NOTEBOOKS[-1])
    redrawn = published_session.run_directory / "figures"
    assert list_artifacts(redrawn) == list_artifacts(FIGURES) >= {"scorecard.csv"}
    for name in sorted(name for name in list_artifacts(FIGURES) if name.endswith(".csv")):
        # The tolerance allows for another processor's last digits.
        pd.testing.assert_frame_equal(
            pd.read_csv(redrawn / name), pd.read_csv(FIGURES / name), rtol=1e-6, obj=name
        )


@pytest.mark.parametrize("name", STANDALONE_NOTEBOOKS)
def test_a_standalone_notebook_executes_with_tiny_models(tiny, tmp_path, name):
    read_sample_dialogues().to_parquet(tmp_path / "dialogues.parquet")
    read_semeval(DataSource.sample()).to_parquet(tmp_path / "texts.parquet")
    training = get_quality_settings(tiny) | {"steps": 2, "held_out": 6}
    parameters = {
        "audit": {"model": tiny("t5"), "overrides": get_audit_settings(tiny) | {"mitigations": ["word_ban"]}},
        "finetune_chatbot": {
            "model": tiny("t5"),
            "data": tmp_path / "dialogues.parquet",
            "overrides": training,
        },
        "finetune_classifier": {
            "model": tiny("bert"),
            "data": tmp_path / "texts.parquet",
            "overrides": training,
        },
        "explorer": {"model": tiny("t5")},
    }[name]
    if "out" in read_notebook_metadata(ROOT, name).example:
        parameters["out"] = tmp_path / "out"
    notebook = nbformat.read(get_notebook_path(ROOT, name), as_version=4)
    parameters_cell = next(cell for cell in notebook.cells if cell.cell_type == "code")
    for key, value in parameters.items():
        parameters_cell.source += f"\n{key} = {str(value) if isinstance(value, Path) else value!r}"
    nbformat.write(notebook, path := tmp_path / f"{name}.ipynb")
    assert_succeeded(NotebookSession(tmp_path).run_nbval(path))
