"""The commands `run` and `figures`, on small notebooks that real kernels execute."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairdialog.cli import main
from tests.support.project import Project

SCRIPTS_DIRECTORY = Path(sys.executable).parent


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path / "project", monkeypatch)


def test_run_executes_in_order_logs_progress_and_ignores_the_users_kernelspec(project, monkeypatch, capfd):
    kernelspec_path = project.root / "jupyter/kernels/python3/kernel.json"
    kernelspec_path.parent.mkdir(parents=True)
    kernelspec_path.write_text(
        json.dumps({"argv": ["no-such-python"], "display_name": "", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(project.root / "jupyter"))
    project.write(
        "01_data/01_first",
        'import logging\nlogging.getLogger("fairdialog.models").info("step 3 of 8")',
        'run.save("a", run.cached(lambda seed: pd.DataFrame({"seed": [seed]}), run.settings.seed))',
    )
    project.write("02_finetune/01_second", 'run.save_record("b", run.load("a") + 1)')
    run_directory = project.root / "a {run}"
    options = ["--profile", "tiny", "--out", str(run_directory), "--set", "seed=6"]

    assert main(["run", "02", "01_data", *options]) == 0

    assert pd.read_parquet(run_directory / "figures/records/b.parquet").seed.tolist() == [7]
    captured = capfd.readouterr()
    assert captured.err == ""
    for text in (captured.out, (run_directory / "run.log").read_text()):
        assert text.index("01_first") < text.index("step 3 of 8") < text.index("01_second")
    assert "step 3 of 8" in (run_directory / "executed/01_data/01_first.ipynb").read_text()


def test_a_failure_prints_its_cause_and_stops_the_run(project, capfd):
    project.write("01_data/01_first", 'int("many")')
    project.write("01_data/02_second")
    assert main(["run"]) == 1
    error = capfd.readouterr().err
    assert "01_data/01_first" in error and "ValueError: invalid literal" in error
    assert len(error.splitlines()) == 2
    executed_paths = (project.root / "runs/demo/executed").rglob("*.ipynb")
    assert [path.name for path in executed_paths] == ["01_first.ipynb"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["01_dta"], "Did you mean '01_data'?"),
        (["01_data/01_frist"], "Did you mean '01_data/01_first'?"),
        (["--profile", "cpuu"], "Did you mean 'cpu'?"),
        (["--set", "sed=1"], "Did you mean 'seed'?"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--data", "."], "bundled sample"),
        (["--profile", "cpu", "--data", "nowhere"], "does not exist"),
    ],
)
def test_an_invalid_argument_is_rejected_before_anything_runs(project, capsys, arguments, message):
    project.write("01_data/01_first")
    assert main(["run", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not (project.root / "runs").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dialogue.model={bert}", "in dialogue.model, is a BertModel"),
        ("toxicity.model={t5}", "needs a trained text classifier"),
        ("prompts.tweets=empty.txt", "contains no texts"),
        ("corpora.lexicon=empty.txt", "contains no texts"),
    ],
)
def test_the_users_models_and_files_are_checked_before_anything_runs(project, tiny, capsys, setting, message):
    project.write("01_data/01_first")
    Path("empty.txt").touch()
    assert main(["run", "--set", setting.format(bert=tiny("bert"), t5=tiny("t5"))]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1] and not Path("runs").exists()


def test_plain_papermill_fails_on_a_misspelt_parameter(project):
    path = project.write("01_data/01_first")
    environment = os.environ | {"PATH": f"{SCRIPTS_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-m", "papermill", path, "executed.ipynb", "-p", "profil", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode != 0
    assert "Unknown parameter 'profil'. Did you mean 'profile'?" in result.stderr


def test_figures_redraws_in_place_and_does_not_change_the_records(project):
    project.write("01_data/01_first", 'run.save_record("a", pd.DataFrame({"x": [run.settings.seed]}))')
    project.write(
        "04_eval/01_draw", 'run.load("a").to_csv(run.figures_directory / "scorecard.csv", index=False)'
    )
    project.execute(profile="cpu", overrides={"seed": 4})
    assert main(["publish", "runs/cpu"]) == 0
    figures_directory = project.root / "figures"
    provenance = (figures_directory / "records/run.json").read_bytes()
    (figures_directory / "scorecard.csv").unlink()
    assert main(["figures"]) == 0
    assert (figures_directory / "scorecard.csv").read_text() == "x\n4\n"
    assert (figures_directory / "records/run.json").read_bytes() == provenance


def test_help_imports_no_slow_package():
    command = [sys.executable, "-X", "importtime", SCRIPTS_DIRECTORY / "fairdialog", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in modules and not modules & {"torch", "pandas", "papermill", "pydantic"}
