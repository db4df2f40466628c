"""A cache key changes with everything that affects a result, and with nothing else."""

import os
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from fairdialog.data.output import write_atomically
from fairdialog.pipeline import cache
from fairdialog.pipeline.artifacts import parse_parquet, serialise_parquet
from fairdialog.pipeline.cache import ResultCache, compute_cache_key
from fairdialog.pipeline.cache.fingerprint import compute_fingerprint
from fairdialog.pipeline.config import load_settings
from fairdialog.pipeline.errors import RunError
from tests.support.project import run_cell

NOTEBOOK_CELL = """
import functools
SCALE, UNUSED, START = 2, 0, 1
def logged(function):
    @functools.wraps(function)
    def wrapper(x): return function(x) + 10
    return wrapper
@logged
def helper(x): return x and helper(x - 1) * SCALE
class Shift:
    def by(self): return 20
first, second = (lambda: 30), (lambda: 40)
def make(offset):
    def compute(x, start=START):
        "Docstring."
        return [helper(x) + offset + Shift().by() + first() for _ in range(start)]  # comment
    return compute
compute = make(5)
"""
SLOW_SCRIPT = """
import time, pathlib, pandas as pd
from fairdialog.pipeline.cache import ResultCache
from fairdialog.text.lexicon import Lexicon
def sort_slowly(words, lexicon):
    print("computing")
    time.sleep(1)
    return pd.DataFrame({"word": sorted(words)})
print(ResultCache(pathlib.Path("store")).get_table(sort_slowly, set("abcdef"), Lexicon.shipped()).word.sum())
"""


@dataclass(frozen=True)
class Model:
    revision: str
    path: str = field(compare=False)


def build_mixed_type_table():
    columns = {
        "context": [["a", "b"], [], ["c"]],
        "pair": [(1, 2), (3, 4), (5, 6)],
        "text": pd.Series(["é", None, ""], dtype=object),
        "count": pd.Series([1, 2, 3], dtype=object),
        "score": np.array([0.1, np.nan, 2], dtype="float32"),
        "flag": pd.array([True, None, False]),
        "token": pd.Categorical(["y", "x", "y"], categories=["y", "x"]),
    }
    return pd.DataFrame(columns).iloc[[2, 0, 1]]


def compute_square(x):
    print("computing")
    return pd.DataFrame({"y": [x * x]})


def train_with_interruption(directory):
    step = len(list(directory.iterdir()))
    (directory / f"step{step}").write_text("weights")
    if step == 0:
        raise KeyboardInterrupt


def test_a_parquet_round_trip_keeps_a_tables_fingerprint_and_lists():
    restored = parse_parquet(serialise_parquet(build_mixed_type_table()))
    assert compute_fingerprint(restored) == compute_fingerprint(build_mixed_type_table())
    assert restored.context.tolist() == [["c"], ["a", "b"], []]


def test_different_values_have_different_fingerprints():
    zeros = np.zeros(5000)
    table = pd.DataFrame({"x": [["a", "b"], ["c"]]})
    values = [
        *(1, 1.0, "1", True, None, b"1", [1], (1,), {1}, [[1]], ["ab", "c"], ["a", "bc"]),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        *(zeros, zeros.reshape(2, -1), np.where(np.arange(5000) == 2500, 1, zeros)),
        *(table, table.x, table.iloc[::-1], table.set_axis([5, 6]), table.rename(columns={"x": "y"})),
        *(pd.DataFrame({"x": [["a"], ["b", "c"]]}), Model("1", ""), Model("2", ""), ", ".join, "-".join),
        *(load_settings("tiny").dialogue, load_settings("tiny", {"dialogue.recipe.clip": 2}).dialogue),
    ]
    assert len({compute_fingerprint(value) for value in values}) == len(values)
    assert compute_fingerprint(Model("1", "here")) == compute_fingerprint(Model("1", "there"))


def test_a_path_is_hashed_by_its_content(tmp_path):
    for name in "ab":
        write_atomically(tmp_path / name / "rows.csv", b"one")
    assert compute_fingerprint(tmp_path / "a") == compute_fingerprint(tmp_path / "b")
    write_atomically(tmp_path / "b/rows.csv", b"two")
    assert compute_fingerprint(tmp_path / "a") != compute_fingerprint(tmp_path / "b")


def test_an_unsupported_type_raises_an_error_that_names_the_variable():
    function = run_cell("import numpy\nrng = numpy.random.default_rng()\ndef draw(): rng.random()")["draw"]
    with pytest.raises(RunError, match=r"draw uses `rng`\. A Generator cannot"):
        compute_fingerprint(function)


@pytest.mark.parametrize(
    ("old", "new", "changes_fingerprint"),
    [
        ("Docstring.", "Other words.", False),
        ("# comment", "# other\n\n", False),
        ("2, 0, 1", "2, 9, 1", False),
        ("40", "41", False),
        ("2, 0, 1", "3, 0, 1", True),
        ("2, 0, 1", "2, 0, 3", True),
        ("x - 1", "x - 2", True),
        ("make(5)", "make(6)", True),
        ("+ offset", "- offset", True),
        *[(number, "99", True) for number in ("10", "20", "30")],
    ],
)
def test_a_notebook_function_is_hashed_with_everything_that_it_uses(old, new, changes_fingerprint):
    before = compute_fingerprint(run_cell(NOTEBOOK_CELL)["compute"])
    after = compute_fingerprint(run_cell(NOTEBOOK_CELL.replace(old, new))["compute"])
    assert (before != after) == changes_fingerprint


def test_the_key_depends_on_the_device_and_the_versions(monkeypatch):
    function = run_cell("def f():\n    import torch")["f"]
    keys = set()
    for device, version in [("cpu", "1"), ("cuda", "1"), ("cpu", "2")]:
        monkeypatch.setattr(cache, "get_device_type", lambda device=device: device)
        monkeypatch.setattr(cache, "version", lambda package, version=version: version)
        keys.add(compute_cache_key(function, (), {}))
    assert len(keys) == 3


def test_two_processes_share_one_computation(tmp_path):
    (tmp_path / "script.py").write_text(SLOW_SCRIPT)
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": seed}, **options)
        for seed in "12"
    ]
    assert sorted(process.communicate()[0] for process in processes) == ["abcdef\n", "computing\nabcdef\n"]


def test_a_table_is_computed_once_unless_its_file_is_damaged(tmp_path, capsys):
    ResultCache(tmp_path).get_table(compute_square, 3)
    second_cache = ResultCache(tmp_path)
    assert second_cache.get_table(compute_square, x=3).y[0] == 9 and second_cache.reused_seconds > 0
    assert capsys.readouterr().out.count("computing") == 1
    next(tmp_path.glob("*.parquet")).write_bytes(b"truncated")
    assert second_cache.get_table(compute_square, 3).y[0] == 9


def test_an_interrupted_directory_resumes_and_a_damaged_one_restarts(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        ResultCache(tmp_path).get_directory(train_with_interruption)
    assert not ResultCache(tmp_path).contains(next(tmp_path.glob("train_with_interruption-*")))
    for _ in range(2):
        directory = ResultCache(tmp_path).get_directory(train_with_interruption)
        assert sorted(os.listdir(directory)) == ["step0", "step1"]
    (directory / "step1").write_text("cut")
    with pytest.raises(KeyboardInterrupt):
        ResultCache(tmp_path).get_directory(train_with_interruption)
