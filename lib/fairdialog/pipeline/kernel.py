"""Prepare the kernel in which a run is opened: check its injected parameters and configure its logging."""

import ast
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from fairdialog.pipeline.errors import build_unknown_name_error


class ProgressHandler(logging.Handler):
    """A handler that writes to the current `sys.stderr`, which Jupyter shows under the running cell."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write and flush one line.

        Args:
            record: The log record.
        """
        print(self.format(record), file=sys.stderr, flush=True)


def check_parameters(allowed: Sequence[str]) -> None:
    """Reject unknown injected parameters. Papermill only warns about them, and continues with the defaults.

    Args:
        allowed: The names of the notebook's parameters.

    Raises:
        RunError: If the cell that papermill injected assigns another name.
    """
    injected_cells = [cell for cell in _get_executed_cells() if cell.startswith("# Parameters\n")]
    for node in ast.walk(ast.parse(injected_cells[-1] if injected_cells else "")):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in allowed:
            raise build_unknown_name_error("parameter", node.id, allowed)


def configure_logging() -> None:
    """Show the library's log lines, and disable progress bars, which flood logs and saved notebooks."""
    logger = logging.getLogger("fairdialog")
    if not any(isinstance(handler, ProgressHandler) for handler in logger.handlers):
        logger.addHandler(ProgressHandler())
        logger.setLevel(logger.level or logging.INFO)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    warnings.filterwarnings("ignore", message="IProgress not found")  # tqdm's warning about its widget
    # A library that is already imported has already read those environment variables.
    if "huggingface_hub" in sys.modules:
        from huggingface_hub.utils import disable_progress_bars

        disable_progress_bars()
    if "transformers" in sys.modules:
        sys.modules["transformers"].utils.logging.disable_progress_bar()
    if "datasets" in sys.modules:
        sys.modules["datasets"].disable_progress_bars()


def _get_executed_cells() -> list[str]:
    """Return the source of each cell that has been executed. Outside IPython there are none."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.history_manager.input_hist_raw if shell else []
