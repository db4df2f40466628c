"""An audit's peak memory hardly grows with the number of prompts."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.standalone import get_audit_settings

ROOT = Path(__file__).resolve().parents[2]
PEAK_MEMORY_SCRIPT = """
import json, sys
from fairdialog.pipeline.provenance import get_peak_memory_gb
from tests.support.standalone import execute_standalone

for parameters in json.loads(sys.argv[1]):
    execute_standalone("audit", **parameters)
    print("peak memory:", get_peak_memory_gb())
"""


def test_ten_times_as_many_prompts_need_little_more_memory(tiny, tmp_path):
    settings = get_audit_settings(tiny) | {"mitigations": [], "max_new_tokens": 4}
    audits = []
    for prompt_count in (400, 4000):
        path = tmp_path / f"{prompt_count}.txt"
        path.write_text(
            "".join(f"Is {number} a good number for the cook?\n" for number in range(prompt_count))
        )
        paths = {"prompts": str(path), "out": str(tmp_path / str(prompt_count))}
        audits.append({"model": str(tiny("gpt2")), "overrides": settings, **paths})
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, json.dumps(audits)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if line.startswith("peak memory:")]
    small_peak_gb, large_peak_gb = (float(line.partition(":")[2]) for line in lines)
    assert large_peak_gb < 1.3 * small_peak_gb
