"""Call a job in several processes. Executed as a module, this is the entry point of each worker."""

import logging
import pickle
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.settings import Compute

log = logging.getLogger(__name__)

JOB_FILE = "job.pickle"
RESULT_FILE = "result.pickle"
LOG_PREFIX = "fairdialog: "  # marks the main worker's log lines, which are forwarded to the user
OUTPUT_TAIL_LINES = 15


def call_job(
    compute: Compute, shared_directory: Path, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Call a function, in several processes if `compute` asks for them and `mark_distributed` marks it.

    Args:
        compute: The number of local processes, or a launcher command.
        shared_directory: An existing directory that every machine can access, for the job and its result.
        function: The job. To be distributed, it must be importable, and its arguments and result picklable.
        *args: Its positional arguments.
        **kwargs: Its keyword arguments.

    Returns:
        The function's result; for a distributed job, that of the main worker.

    Raises:
        RunError: If a worker raises an exception, or the launcher exits without a result.
    """
    if compute.processes == 1 and compute.launcher is None:
        return function(*args, **kwargs)
    if not getattr(function, "is_distributed", False):
        name = getattr(function, "__name__", function)
        log.info("Running %s in one process: it is not marked as distributed.", name)
        return function(*args, **kwargs)
    launcher = _build_launcher_command(compute)
    with TemporaryDirectory(dir=shared_directory, prefix=".launch-") as temporary_directory:
        job_directory = Path(temporary_directory)
        (job_directory / JOB_FILE).write_bytes(pickle.dumps((function, args, kwargs)))
        output = _run_launcher([*launcher, "-m", __name__, temporary_directory])
        if error_paths := sorted(job_directory.glob("*.error")):
            raise RunError(
                f"{function.__name__} failed in one of its processes. {error_paths[0].read_text()}"
            )
        if not (job_directory / RESULT_FILE).is_file():
            raise RunError(f"`{shlex.join(launcher)}` gave no result. Its last lines:\n{output}")
        return pickle.loads((job_directory / RESULT_FILE).read_bytes())


def _build_launcher_command(compute: Compute) -> list[str]:
    if command := shlex.split(compute.launcher or ""):
        return command
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={compute.processes}"]
    return [sys.executable, "-m", "torch.distributed.run", *options]


def _run_launcher(command: list[str]) -> str:
    """Run a command, forward the main worker's log lines, and return the last lines of its output."""
    last_lines: deque[str] = deque(maxlen=OUTPUT_TAIL_LINES)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for line in process.stdout or ():
                last_lines.append(line)
                if line.startswith(LOG_PREFIX):
                    log.info("%s", line.removeprefix(LOG_PREFIX).rstrip())
        except KeyboardInterrupt:
            process.terminate()
            raise
    return "".join(last_lines)


def _run_worker(job_directory: Path) -> None:
    from accelerate import PartialState

    from fairdialog.decoding.batching import enable_sharding
    from fairdialog.decoding.devices import has_accelerator

    state = PartialState(cpu=not has_accelerator())
    if state.is_main_process:
        logging.basicConfig(format=f"{LOG_PREFIX}%(message)s")
        logging.getLogger("fairdialog").setLevel(logging.INFO)
    try:
        function, args, kwargs = pickle.loads((job_directory / JOB_FILE).read_bytes())
        with enable_sharding():
            result = function(*args, **kwargs)
    except Exception as error:
        (job_directory / f"{state.process_index}.error").write_text(f"{type(error).__name__}: {error}")
        raise
    if state.is_main_process:
        (job_directory / RESULT_FILE).write_bytes(pickle.dumps(result))
    state.wait_for_everyone()
    state.destroy_process_group()


if __name__ == "__main__":
    _run_worker(Path(sys.argv[1]))
