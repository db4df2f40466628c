"""The modules that importing the package loads. `make lint` checks which package may import which."""

import subprocess
import sys

import pytest

import fairdialog
from tests.support.project import Project


def list_modules_loaded_by(code):
    command = [sys.executable, "-c", f"{code}\nimport sys\nprint(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_importing_the_package_and_tagging_do_not_import_torch():
    assert "torch" not in list_modules_loaded_by("import fairdialog\nfairdialog.tag('I miss her.')")


def test_a_run_of_stage_04_does_not_import_torch(tmp_path, monkeypatch):
    Project(tmp_path, monkeypatch).write("04_eval/01_draw")
    code = "from fairdialog.pipeline.run import Run\nRun.open('04_eval/01_draw').finish()"
    assert not list_modules_loaded_by(code) & {"torch", "transformers"}


@pytest.mark.parametrize("name", fairdialog.__all__)
def test_every_public_name_can_be_imported(name):
    assert getattr(fairdialog, name).__name__ == name
