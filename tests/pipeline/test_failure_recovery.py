"""Killed processes, full disks, concurrent runs and users' files cause no loss or corruption."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairdialog.cli import main
from fairdialog.data.output import OverwriteError
from fairdialog.models.finetuning import finetune
from tests.support.project import Project
from tests.support.standalone import execute_standalone, get_quality_settings, read_sample_dialogues
from tests.support.training import DIALOGUE_ROWS, RECIPE, TEACHING

ROOT = Path(__file__).resolve().parents[2]
# Executes a notebook, and sends itself SIGKILL at a given call of a function.
KILLED_SCRIPT = """
import json, os, pkgutil, signal, sys
from tests.support.standalone import execute_standalone

owner_name, function_name, fatal_call_number, parameters = json.loads(sys.argv[1])
owner, call_count = pkgutil.resolve_name(owner_name), 0
original = getattr(owner, function_name)

def call_or_kill(*args, **kwargs):
    global call_count
    # Of the calls of Path.replace, count only those that move an exported file out of the staging directory.
    if function_name != "replace" or ("drafts" in args[0].parts and "drafts" not in args[1].parts):
        call_count += 1
    if call_count == fatal_call_number:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*args, **kwargs)

setattr(owner, function_name, call_or_kill)
execute_standalone("finetune_chatbot", **parameters)
"""
# Fails if another process executes the same cell at the same time.
EXCLUSIVE_CELL = """
import time
(run.output_directory / "busy").mkdir()
time.sleep(3)
(run.output_directory / "busy").rmdir()
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_in_training_decoding_and_export_equals_an_uninterrupted_run(tiny, tmp_path):
    read_sample_dialogues().to_parquet(tmp_path / "a.parquet")
    settings = get_quality_settings(tiny) | {"steps": 6, "held_out": 6}
    parameters = {"model": str(tiny("t5")), "data": str(tmp_path / "a.parquet"), "overrides": settings}
    execute_standalone("finetune_chatbot", **parameters, out=tmp_path / "uninterrupted")
    parameters["out"] = str(tmp_path / "killed")
    logs = []
    for kill_point in [
        ("fairdialog.training.trainer", "compute_learning_rate", 5),
        ("fairdialog.decoding.generation", "block_repeated_ngrams", 6),
        ("pathlib:Path", "replace", 3),
    ]:
        command = [sys.executable, "-c", KILLED_SCRIPT, json.dumps([*kill_point, parameters])]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert result.returncode == -signal.SIGKILL, result.stderr
        logs.append(result.stderr)
    assert "training resumes after step 4" in logs[1] and "step" not in logs[2]
    assert len(read_files(tmp_path / "killed/model")) == 2
    execute_standalone("finetune_chatbot", **parameters)
    assert read_files(tmp_path / "killed/model") == read_files(tmp_path / "uninterrupted/model")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_training_that_cannot_write_raises_an_error_and_resumes_later(tiny, tmp_path):
    import resource

    job = (tiny("t5"), DIALOGUE_ROWS, DIALOGUE_ROWS, TEACHING, RECIPE)
    finetune(tmp_path / "uninterrupted", *job)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, hard_limit))
    try:
        with pytest.raises(OSError, match="Cannot write the training's progress"):
            finetune(tmp_path / "interrupted", *job)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    finetune(tmp_path / "interrupted", *job)
    assert read_files(tmp_path / "interrupted") == read_files(tmp_path / "uninterrupted")


def test_two_runs_in_one_directory_execute_a_notebook_sequentially(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    project.write("01_data/01_first", EXCLUSIVE_CELL, 'run.save("a", pd.DataFrame({"x": [1]}))')
    command = [Path(sys.executable).with_name("fairdialog"), "run"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sum("Waiting for another run" in process.communicate()[0] for process in processes) == 1
    assert [process.returncode for process in processes] == [0, 0]
    assert pd.read_parquet(tmp_path / "runs/demo/tables/a.parquet").x.tolist() == [1]


def test_run_and_publish_do_not_overwrite_other_files(tmp_path, monkeypatch, capsys):
    project = Project(tmp_path, monkeypatch)
    project.write("01_data/01_first", 'run.save_record("a", pd.DataFrame({"x": [1]}))')
    project.execute(profile="cpu")
    for name in ("figures/README.md", "notes/README.md"):
        Path(name).parent.mkdir()
        Path(name).write_text("the user's")
    assert main(["run", "--out", "."]) == 1
    assert "contains figures but no ledger/; refusing to overwrite" in capsys.readouterr().err
    assert main(["publish", "runs/cpu", "--to", "notes"]) == 1
    assert "contains README.md but no records/run.json" in capsys.readouterr().err
    assert read_files(Path("figures")) == read_files(Path("notes")) == {"README.md": b"the user's"}


def test_finetuning_does_not_overwrite_another_model(tiny, tmp_path):
    directory = shutil.copytree(tiny("t5"), tmp_path / "base")
    with pytest.raises(OverwriteError, match="refusing to overwrite"):
        finetune(directory, tiny("gpt2"), DIALOGUE_ROWS, DIALOGUE_ROWS, TEACHING, RECIPE)
    assert read_files(directory) == read_files(tiny("t5"))
