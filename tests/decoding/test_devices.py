"""The allocator tuning and its switch. Both affect a whole process, so each case runs in a subprocess."""

import json
import os
import platform
import subprocess
import sys

import pytest

from fairdialog.decoding.devices import M_MMAP_THRESHOLD, M_TRIM_THRESHOLD

SWITCH_VARIABLE = "FAIRDIALOG_TUNE_ALLOCATOR"
CACHE_VARIABLES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
SCRIPT = """
import json, os
from unittest import mock
from fairdialog.decoding.devices import tune_allocator

environment = dict(os.environ)
with mock.patch("ctypes.CDLL") as load_library:
    tune_allocator()
print(json.dumps({
    "mallopt_calls": [call.args for call in load_library.return_value.mallopt.call_args_list],
    "changed_variables": dict(os.environ.items() - environment.items()),
}))
"""


def record_allocator_changes(variables):
    environment = {
        name: value for name, value in os.environ.items() if name not in (SWITCH_VARIABLE, *CACHE_VARIABLES)
    }
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("variables", [{}, {SWITCH_VARIABLE: "1"}])
def test_allocator_is_tuned_by_default(variables):
    changes = record_allocator_changes(variables)
    assert changes["changed_variables"] == dict.fromkeys(CACHE_VARIABLES, "64")
    glibc_calls = [[M_TRIM_THRESHOLD, 2**30], [M_MMAP_THRESHOLD, 2**30]]
    assert changes["mallopt_calls"] == (glibc_calls if platform.libc_ver()[0] == "glibc" else [])


def test_environment_variable_disables_all_allocator_tuning():
    assert record_allocator_changes({SWITCH_VARIABLE: "0"}) == {"mallopt_calls": [], "changed_variables": {}}
