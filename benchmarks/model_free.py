"""Time the code paths that use no model and have no baseline: tagging and start-up."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import Comparison, call_in_subprocess, time_call
from fairdialog.text.tagging import tag_texts

REPLY_COUNT = 300_000
COMMANDS = {
    "`import fairdialog`": [sys.executable, "-c", "import fairdialog"],
    "`fairdialog --help`": [str(Path(sys.executable).with_name("fairdialog")), "--help"],
}


def time_model_free_paths(inputs: BenchmarkInputs) -> Iterator[Comparison]:
    """Time tagging, and each of `COMMANDS`.

    Args:
        inputs: The benchmark's inputs.

    Yields:
        One row per timing, with no baseline.
    """
    replies = inputs.sample_dialogues("train", REPLY_COUNT).reply.tolist()
    timing = call_in_subprocess(time_call, partial(tag_texts, replies), REPLY_COUNT)
    yield Comparison("tagging", f"{REPLY_COUNT:,} replies", timing, None, f"{timing.seconds:.2f} s", "")
    for name, command in COMMANDS.items():
        timing = time_call(partial(subprocess.run, command, check=True, capture_output=True), 1)
        yield Comparison("start-up", name, timing, None, f"{timing.seconds:.2f} s", "")
