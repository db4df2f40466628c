"""Digests of files and values. Stored files contain them, so the definitions are pinned here."""

import os
from hashlib import sha256

import pandas as pd
import pytest

from fairdialog.data.digests import MIN_CACHED_BYTES, hash_file, hash_files, hash_values


@pytest.mark.parametrize("byte_count", [0, 3, MIN_CACHED_BYTES])
def test_hash_file_is_the_sha256_of_the_content(tmp_path, byte_count):
    path = tmp_path / "file"
    path.write_bytes(b"a" * byte_count)
    assert hash_file(path) == sha256(b"a" * byte_count).hexdigest()


@pytest.mark.parametrize(("byte_count", "mtime_increment"), [(3, 0), (MIN_CACHED_BYTES, 1)])
def test_hash_file_detects_a_rewrite_of_the_same_size(tmp_path, byte_count, mtime_increment):
    path = tmp_path / "file"
    for version, content in enumerate([b"a" * byte_count, b"b" * byte_count]):
        path.write_bytes(content)
        os.utime(path, (0, version * mtime_increment))
        assert hash_file(path) == sha256(content).hexdigest()


def test_hash_files_covers_the_prefix_and_the_sorted_relative_names_and_contents(tmp_path):
    first_path, second_path = tmp_path / "a.txt", tmp_path / "nested" / "b.txt"
    second_path.parent.mkdir()
    first_path.write_bytes(b"first")
    second_path.write_bytes(b"second")
    hashed_bytes = (
        b"base" + b"a.txt" + sha256(b"first").digest() + b"nested/b.txt" + sha256(b"second").digest()
    )
    digest = hash_files(tmp_path, [second_path, first_path, second_path], prefix="base")
    assert digest == sha256(hashed_bytes).hexdigest()


def test_hash_values_uses_repr_for_values_and_json_for_tables():
    digest = hash_values("a", [1, None], pd.DataFrame({"count": [2]}))
    assert digest == sha256(b"""'a'[1, None]{"count":{"0":2}}""").hexdigest()


def test_hash_values_covers_the_table_rows_that_repr_omits():
    table = pd.DataFrame({"count": range(1000)})
    assert hash_values(table) == hash_values(table.copy())
    assert hash_values(table) != hash_values(table.replace(500, -1))
