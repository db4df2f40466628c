"""The wheel, installed in a new environment outside the checkout that reuses this one's dependencies."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.standalone import format_set_options, get_audit_settings, read_audit_results

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="assumes the layout of a POSIX environment")


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(command, cwd=ROOT, check=True)
    (path,) = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory, wheel_path):
    """A directory whose subdirectory env/ is an environment with the wheel installed."""
    directory = tmp_path_factory.mktemp("install")
    venv.create(directory / "env")
    pip = [sys.executable, "-m", "pip", "--python", directory / "env/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel_path], check=True)
    # Python ignores the .pth files in a directory that a .pth file adds, so the checkout stays off sys.path.
    site_packages = next(directory.glob("env/lib/*/site-packages"))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory


def run_cli(install_directory, *arguments):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("FAIRDIALOG_", "PYTHONPATH"))
    }
    environment["HF_HUB_OFFLINE"] = "1"
    command = [install_directory / "env/bin/fairdialog", *map(str, arguments)]
    return subprocess.run(command, cwd=install_directory, env=environment, capture_output=True, text=True)


def test_the_wheel_contains_every_file_of_the_package_and_every_notebook(wheel_path):
    sources = {"fairdialog": ROOT / "lib/fairdialog", "fairdialog/notebooks": ROOT / "notebooks"}
    names = {
        f"{prefix}/{path.relative_to(directory).as_posix()}"
        for prefix, directory in sources.items()
        for path in directory.rglob("*.*")
        if path.is_file()
    }
    expected = {name for name in names if "/." not in name and "__pycache__" not in name}
    assert expected - set(ZipFile(wheel_path).namelist()) == set()


def test_run_and_audit_use_the_kernel_of_the_installed_environment(install_directory, tiny):
    result = run_cli(install_directory, "run", "01_corpora", "--profile", "tiny")
    assert result.returncode == 0, result.stderr
    executed = (install_directory / "runs/tiny/executed/01_data/01_corpora.ipynb").read_text()
    assert f"{install_directory}/env/lib" in executed and str(ROOT / "notebooks") not in executed

    (install_directory / "prompts.txt").write_text("How is my sister?\nWho cooks?\n")
    options = format_set_options(
        get_audit_settings(tiny) | {"mitigations": "[word_ban]", "max_new_tokens": 3}
    )
    result = run_cli(install_directory, "audit", tiny("t5"), "--prompts", "prompts.txt", *options)
    assert result.returncode == 0, result.stderr
    assert read_audit_results(install_directory / "audits" / tiny("t5").name)[0]["kind"] == "chatbot"
    assert "work inside a clone" in run_cli(install_directory, "figures").stderr
