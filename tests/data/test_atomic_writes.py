"""A failed atomic write changes nothing."""

import os
from pathlib import Path

import pytest

from fairdialog.data.output import write_atomically


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert list(map(Path.read_bytes, tmp_path.iterdir())) == [b"old"]
