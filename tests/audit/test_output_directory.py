"""Different inputs never share a default output directory, and the same inputs reuse theirs."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from fairdialog.audit.inputs import INPUTS_FILE, RunInputs
from fairdialog.audit.settings import AuditSettings
from fairdialog.cli import main
from fairdialog.pipeline import runner
from fairdialog.pipeline.artifacts import export_files
from fairdialog.pipeline.errors import RunError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts.txt").write_text("She left.\nHe won.\n")


def select_directory(**parameters):
    return RunInputs("audits", AuditSettings, parameters).select_output_directory(None)


def export_report(out=None, **parameters):
    """Export a report as an audit with these parameters would, and return its directory."""
    inputs = RunInputs("audits", AuditSettings, parameters)
    directory = inputs.select_output_directory(out)
    files = {"report.html": b"report", INPUTS_FILE: inputs.serialise(directory, out)}
    export_files(directory, ["report.html"], files)
    return directory


def test_each_set_of_inputs_has_its_own_directory():
    parameter_sets = [
        {"model": "A/model"},
        {"model": "B/model"},
        {"model": "A/model", "prompts": "texts.txt"},
        {"model": "A/model", "replies": "texts.txt"},
        {"model": "A/model", "overrides": {"seed": 1}},
        {"model": "A/model", "overrides": {"lexicon": "texts.txt"}},
    ]
    directories = [export_report(**parameters) for parameters in parameter_sets]
    assert directories[0] == Path("audits/model").resolve() and len(set(directories)) == len(parameter_sets)
    assert [export_report(**parameters) for parameters in parameter_sets] == directories
    shutil.rmtree(directories[0])
    assert select_directory(model="B/model") == directories[1]


def test_equivalent_paths_default_values_and_limits_are_the_same_inputs():
    directory = export_report(model="A/model", prompts="texts.txt")
    options = {"overrides": {"seed": 0}, "fail_above": {"toxicity": 1}}
    assert select_directory(model="A/model", prompts=str(Path("texts.txt").resolve()), **options) == directory


def test_a_local_model_differs_from_the_hub_model_of_that_name():
    directory = export_report(model="A/model")
    Path("A/model").mkdir(parents=True)
    assert select_directory(model="A/model") != directory


def test_results_that_out_wrote_to_the_default_directory_are_kept():
    directory = export_report(model="A/model")
    export_report("audits/model", model="B/model")
    assert select_directory(model="B/model") == directory != select_directory(model="A/model")
    export_report(select_directory(model="A/model"), model="C/model")
    with pytest.raises(RunError, match="contain results of other inputs"):
        select_directory(model="A/model")


def test_an_unfinished_run_leaves_the_name_free():
    Path("audits/model/fairdialog-work/store").mkdir(parents=True)
    assert select_directory(model="A/model").name == "model"


@pytest.mark.parametrize("exception", [None, True])
def test_results_with_no_inputs_file_are_identified_by_a_finished_notebook(exception):
    directory = export_report(model="A/model")
    (directory / INPUTS_FILE).unlink()
    assert select_directory(model="A/model") != directory
    execution = {"parameters": {"model": "A/model"}, "end_time": "12:00", "exception": exception}
    (directory / "fairdialog-work/audit.ipynb").write_text(json.dumps({"metadata": {"papermill": execution}}))
    assert (select_directory(model="A/model") == directory) == (exception is None)
    assert select_directory(model="B/model") != directory


def test_a_notebook_does_not_replace_results_that_appeared_while_it_ran():
    inputs = RunInputs("audits", AuditSettings, {"model": "A/model"})
    directory = inputs.select_output_directory(None)
    export_report(model="B/model")
    with pytest.raises(RunError, match="A run with other inputs wrote to"):
        inputs.serialise(directory, None)


def test_command_moves_to_another_directory_if_its_own_is_taken_while_it_waits(tiny, monkeypatch, capfd):
    shutil.copytree(tiny("detector"), "B/model")
    lock_notebook = runner.lock_notebook

    @contextmanager
    def lock_after_another_run(*arguments):
        export_report(model="A/model")
        with lock_notebook(*arguments):
            yield

    monkeypatch.setattr(runner, "lock_notebook", lock_after_another_run)
    assert main(["audit", "B/model", "--prompts", "texts.txt", "--set", "mitigations=[]"]) == 0
    (directory,) = Path("audits").resolve().glob("model-*")
    assert f"The report is {directory / 'report.html'}" in capfd.readouterr().out
    assert Path("audits/model/report.html").read_text() == "report"
    parameters = {"model": "B/model", "prompts": "texts.txt", "overrides": {"mitigations": []}}
    assert select_directory(**parameters) == directory
    (directory / INPUTS_FILE).unlink()
    assert select_directory(**parameters) == directory
