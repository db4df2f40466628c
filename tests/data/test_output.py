"""Atomic writes and the overwrite guard."""

import os

import pytest

from fairdialog.data.digests import hash_file
from fairdialog.data.output import OverwriteError, check_overwrite, write_atomically


def test_write_atomically_creates_directories_and_replaces_the_file(tmp_path):
    path = tmp_path / "nested" / "file"
    for content in (b"old", b"new"):
        write_atomically(path, content)
        assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_failed_write_keeps_the_old_content_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def fail_fsync(file_descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("markers", [(), ("ledger",)])
def test_directory_without_matching_paths_is_accepted(tmp_path, markers):
    (tmp_path / "notes.txt").write_text("unrelated")
    for directory in (tmp_path, tmp_path / "missing"):
        check_overwrite(directory, "--out", ["*.json"], markers=markers)
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize("marker", ["ledger", "run.json"])
def test_matching_path_requires_any_one_marker(tmp_path, marker):
    (tmp_path / "figures").mkdir()
    markers = ["ledger", "run.json"]
    with pytest.raises(OverwriteError, match=r"--out=.* contains figures but no ledger or run\.json"):
        check_overwrite(tmp_path, "--out", ["figures"], markers=markers)
    (tmp_path / marker).touch()
    check_overwrite(tmp_path, "--out", ["figures"], markers=markers)


def test_matching_file_requires_a_known_digest(tmp_path):
    path = tmp_path / "tables" / "a.csv"
    write_atomically(path, b"generated")
    digests = {hash_file(path)}
    check_overwrite(tmp_path, "--out", ["**/*"], digests=digests)  # a directory needs no digest
    with pytest.raises(OverwriteError, match=r"contains tables/a\.csv, which fairdialog did not write"):
        check_overwrite(tmp_path, "--out", ["**/*"])
    path.write_bytes(b"edited")
    with pytest.raises(OverwriteError, match=r"contains tables/a\.csv, .* was edited"):
        check_overwrite(tmp_path, "--out", ["**/*"], digests=digests)
    assert path.read_bytes() == b"edited"


def test_source_directory_is_rejected_even_with_a_marker_or_through_a_symlink(tmp_path):
    model_directory, symlink = tmp_path / "model", tmp_path / "symlink"
    write_atomically(model_directory / "marker", b"")
    symlink.symlink_to(model_directory)
    for directory in (model_directory, symlink):
        with pytest.raises(OverwriteError, match="is the input model's directory"):
            check_overwrite(directory, "--out", markers=["marker"], source=model_directory)
    check_overwrite(tmp_path / "other", "--out", markers=["marker"], source=model_directory)


def test_overwrite_error_is_both_a_file_exists_error_and_a_value_error():
    assert issubclass(OverwriteError, FileExistsError) and issubclass(OverwriteError, ValueError)
