"""A standalone run caches its work in fairdialog-work, and replaces only the results that it exported."""

import os
from pathlib import Path

import pandas as pd
import pytest

from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.settings import Section

MODEL_EXPORTS = ["model", "model/**/*"]


class ExampleSettings(Section):
    size: int = 3


def open_run(output_directory, exports):
    return Run.open_standalone("example", ExampleSettings(), output_directory, exports)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def build_table(size):
    print("computing")
    return pd.DataFrame({"x": range(size)})


@pytest.mark.parametrize("exports", [["report.html"], []])
def test_opening_writes_nothing_and_the_cache_is_in_the_work_directory(tmp_path, capsys, exports):
    run = open_run(tmp_path / "out", exports)
    assert not list(tmp_path.iterdir())
    for current_run in (run, open_run(tmp_path / "out", exports)):
        assert len(current_run.cached(build_table, current_run.settings.size)) == 3
    assert capsys.readouterr().out == "computing\n"
    assert os.listdir(tmp_path / "out") == ["fairdialog-work"]
    assert len(list(tmp_path.glob("out/fairdialog-work/store/build_table-*.parquet"))) == 1


def test_export_copies_files_deletes_obsolete_results_and_keeps_other_files(tmp_path):
    (tmp_path / "weights").write_bytes(b"weights")
    open_run(tmp_path, MODEL_EXPORTS).export({"model/obsolete": b"old", "model/adapter/obsolete": b"old"})
    open_run(tmp_path, MODEL_EXPORTS).export({"model/weights": tmp_path / "weights"})
    assert read_files(tmp_path / "model") == read_files(tmp_path) == {"weights": b"weights"}
    assert not (tmp_path / "model/adapter/obsolete").exists()
    assert (tmp_path / "fairdialog-work/written.json").is_file()


def test_a_full_disk_leaves_the_old_results_intact(tmp_path, monkeypatch):
    run = open_run(tmp_path, ["a", "b"])
    run.export({"a": b"old", "b": b"old"})
    descriptors = []

    def fail_second_fsync(descriptor):
        descriptors.append(descriptor)
        if len(descriptors) == 2:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fail_second_fsync)
        run.export({"a": b"new", "b": b"new"})
    assert read_files(tmp_path) == {"a": b"old", "b": b"old"}
    run.export({"a": b"new"})
    assert read_files(tmp_path) == {"a": b"new"}


def test_a_users_file_is_not_overwritten(tmp_path):
    run = open_run(tmp_path, ["report.html"])
    (tmp_path / "report.html").write_text("the user's")
    message = r"--out=.* contains report\.html, which fairdialog did not write.*refusing to overwrite"
    with pytest.raises(RunError, match=message):
        open_run(tmp_path, ["report.html"])
    with pytest.raises(RunError, match=message):
        run.export({"report.html": b"new"})
    assert (tmp_path / "report.html").read_text() == "the user's"


def test_an_edited_result_is_not_overwritten(tmp_path):
    open_run(tmp_path, MODEL_EXPORTS).export({"model/README.md": b"card"})
    Path(tmp_path, "model/README.md").write_text("edited")
    with pytest.raises(RunError, match=r"contains model/README\.md, .*edited since; refusing to overwrite"):
        open_run(tmp_path, MODEL_EXPORTS)


def test_the_output_directory_cannot_be_a_file(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(RunError, match="is a file, not a directory"):
        open_run(tmp_path / "out", ["report.html"])
