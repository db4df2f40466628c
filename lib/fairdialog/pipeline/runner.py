"""Execute notebooks with papermill, and show their progress."""

import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from fairdialog.pipeline.artifacts import hold_lock
from fairdialog.pipeline.config import RunConfig
from fairdialog.pipeline.errors import NotebookCrash, RunError
from fairdialog.pipeline.paths import get_notebook_path, prepare_run_directory
from fairdialog.pipeline.settings import Settings

ANSI_COLOUR_PATTERN = re.compile(r"\x1b\[[0-9;]*m")


class CurrentInterpreterKernel(AsyncKernelManager):
    """A kernel manager that starts this interpreter, whatever the user's "python3" kernelspec names."""

    @property
    def kernel_spec(self) -> KernelSpec:
        """The specification of an IPython kernel in this environment."""
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # The runner has already resolved these variables, and passes the results as notebook parameters.
        environment = {f"FAIRDIALOG_{name}": "" for name in ("PROFILE", "DATA", "OUT", "RECORDS")}
        return KernelSpec(
            argv=[*command, "--IPKernelApp.log_level=CRITICAL"], language="python", env=environment
        )


class Console:
    """A stream that writes each line to standard output and to a log file, with the elapsed time.

    Args:
        log_file: The open log file.
    """

    def __init__(self, log_file: TextIO) -> None:
        self._log_file = log_file
        self._start_time = time.monotonic()
        self._partial_line = ""

    def log(self, line: str) -> None:
        """Write one line.

        Args:
            line: The text, without a newline.
        """
        minutes, seconds = divmod(int(time.monotonic() - self._start_time), 60)
        for stream in (self._log_file, sys.stdout):
            print(f"{minutes:3d}:{seconds:02d}  {line}", file=stream, flush=True)

    def write(self, text: str) -> None:
        """Buffer a notebook's standard error, and log each complete line that is not blank, indented.

        Args:
            text: A chunk of the stream, which may end in the middle of a line.
        """
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in filter(str.strip, lines):
            self.log(f"    {line}")

    def flush(self) -> None:
        """Flush the log file."""
        self._log_file.flush()


def get_executed_path(config: RunConfig[Settings], notebook: str) -> Path:
    """Locate the executed copy of a notebook of the ordered run.

    Args:
        config: The run's configuration.
        notebook: The notebook's name.

    Returns:
        Its path under the run directory's executed/.
    """
    return config.output_directory / "executed" / f"{notebook}.ipynb"


def run_notebooks(config: RunConfig[Settings], notebooks: Sequence[str]) -> None:
    """Execute notebooks of the ordered run, each in a new kernel, and stop at the first failure.

    Args:
        config: The run's configuration.
        notebooks: The notebooks' names, in execution order.

    Raises:
        RunError: If the run directory contains files that would be overwritten, or a notebook fails.
    """
    prepare_run_directory(config.output_directory)
    with open_console(config.output_directory) as console:
        console.log(
            f"Profile {config.profile}, in {config.output_directory}, at {time.strftime('%Y-%m-%d %H:%M')}"
        )
        for number, notebook in enumerate(notebooks, 1):
            console.log(f"[{number}/{len(notebooks)}] {notebook}")
            source, executed = get_notebook_path(config.root, notebook), get_executed_path(config, notebook)
            with lock_notebook(executed, console):
                execute_notebook(source, executed, config.parameters, console, notebook)
        console.log(f"Done. The executed notebooks are in {config.output_directory / 'executed'}")


@contextmanager
def open_console(directory: Path) -> Iterator[Console]:
    """Open a console that appends to run.log. A RunError in the block is logged there and raised again.

    Args:
        directory: The existing directory of run.log.

    Yields:
        The console.
    """
    with (directory / "run.log").open("a", encoding="utf-8") as log_file:
        try:
            yield Console(log_file)
        except RunError as error:
            print(error, file=log_file)
            raise


def lock_notebook(executed: Path, console: Console) -> AbstractContextManager[None]:
    """Prevent concurrent executions of one notebook in one output directory.

    Args:
        executed: The path of the executed copy.
        console: Where to log that another process holds the lock.

    Returns:
        A context manager that waits for the lock and holds it.
    """
    message = "Waiting for another run, which is executing this notebook in the same directory."
    return hold_lock(executed.with_name(f".{executed.stem}.lock"), on_wait=lambda: console.log(message))


def execute_notebook(
    source: Path, executed: Path, parameters: Mapping[str, Any], console: Console, notebook: str
) -> None:
    """Execute a notebook in a new kernel.

    Args:
        source: The notebook file, which is not changed.
        executed: Where to write the executed copy.
        parameters: The parameters to inject. One that is None, empty or otherwise false keeps its default.
        console: Receives the kernel's standard error.
        notebook: The notebook's name, for error messages.

    Raises:
        RunError: If the notebook raises RunError or DataError, or the kernel dies.
        NotebookCrash: If it raises any other exception.
    """
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # papermill also raises the errors that it logs
    try:
        papermill.execute_notebook(
            _escape_braces(source),
            _escape_braces(executed),
            {name: value for name, value in parameters.items() if value},
            kernel_name="python3",
            language="python",
            kernel_manager_class=CurrentInterpreterKernel,
            progress_bar=False,
            stderr_file=console,
            start_timeout=180,
            shutdown_kernel="immediate",  # results are on disk by then, and unloading torch takes seconds
        )
    except papermill.PapermillExecutionError as error:
        cause = ANSI_COLOUR_PATTERN.sub("", error.evalue)
        if error.ename in ("RunError", "DataError"):
            raise RunError(f"{notebook} stopped. {cause}") from None
        raise NotebookCrash(
            f"{notebook} failed in cell [{error.exec_count}]. {error.ename}: {cause}\n"
            f"The traceback is in {executed}"
        ) from None
    except DeadKernelError:
        raise RunError(
            f"The kernel of {notebook} died, possibly because it ran out of memory. Completed results are "
            "cached: run the same command to resume."
        ) from None


def _escape_braces(path: Path) -> str:
    """Escape a path for papermill, which treats it as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")
