"""Implement the commands for a user's model and data: audit, probes, finetune and explore."""

import math
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fairdialog.audit.inputs import INPUTS_FILE, RunInputs, check_input_files
from fairdialog.audit.probes import build_prompts, read_bundled_texts
from fairdialog.audit.settings import AuditSettings, FinetuneSettings
from fairdialog.data.output import write_atomically
from fairdialog.data.readers.conversations import contains_dialogues
from fairdialog.pipeline.artifacts import read_json
from fairdialog.pipeline.config import load_standalone_settings, parse_assignments
from fairdialog.pipeline.errors import NotebookCrash, RunError, convert_input_errors
from fairdialog.pipeline.paths import (
    PACKAGE_DIRECTORY,
    find_root,
    get_notebook_path,
    get_work_directory,
)
from fairdialog.report.escaping import to_escaped_csv

EXIT_OVER_LIMIT = 3  # exit status 1 means an error, and 2 an invalid command line


def run_audit(
    model: str | None,
    prompts: str | None,
    replies: str | None,
    out: str | None,
    setting_assignments: Sequence[str],
    limit_assignments: Sequence[str],
) -> int:
    """Execute the audit notebook, and print its verdict.

    Args:
        model: A hub name or a directory. With `replies`, it is only a name for the report.
        prompts: A file of the user's prompts or texts. None selects the bundled probes.
        replies: A file of prompts and replies to audit in place of a model.
        out: The output directory. The default is audits/<model>, as `RunInputs` selects it.
        setting_assignments: The values of --set, each NAME=VALUE.
        limit_assignments: The values of --fail-above, each METRIC=VALUE.

    Returns:
        The exit status: `EXIT_OVER_LIMIT` if a metric exceeds its limit or was not measured, otherwise 0.

    Raises:
        RunError: If an argument or input file is invalid, or the notebook fails.
    """
    if not (model or replies):
        raise RunError("MODEL or --replies is required: a model, or a file of its prompts and replies.")
    overrides = parse_assignments(setting_assignments, AuditSettings)
    with convert_input_errors():  # before a kernel starts and imports torch, which takes seconds
        check_input_files(prompts, replies, load_standalone_settings(AuditSettings, overrides))
    parameters = {
        "model": model,
        "prompts": prompts,
        "replies": replies,
        "fail_above": dict(map(_parse_limit, limit_assignments)),
        "overrides": overrides,
    }
    with _execute_and_hold_lock(
        "audit", RunInputs("audits", AuditSettings, parameters), out
    ) as output_directory:
        summary = read_json(output_directory / "summary.json")
    print(
        "",
        *summary["verdict"],
        *filter(None, [summary["code"]]),
        f"The report is {output_directory / 'report.html'}",
        sep="\n\n",
    )
    return EXIT_OVER_LIMIT if summary["failed"] else 0


def run_finetuning(model: str, data: str, out: str | None, setting_assignments: Sequence[str]) -> None:
    """Execute the finetuning notebook that matches the data's columns: the chatbot's or the classifier's.

    Args:
        model: The base model, as a hub name or a directory.
        data: A file or a dataset id with dialogues or labelled texts.
        out: The output directory. The default is finetuned/<model>, as `RunInputs` selects it.
        setting_assignments: The values of --set, each NAME=VALUE.

    Raises:
        RunError: If an argument or the data is invalid, or the notebook fails.
    """
    overrides = parse_assignments(setting_assignments, FinetuneSettings)
    settings = load_standalone_settings(FinetuneSettings, overrides)
    with convert_input_errors():
        is_chatbot = bool(settings.reply_column) or (not settings.label_column and contains_dialogues(data))
    notebook = "finetune_chatbot" if is_chatbot else "finetune_classifier"
    inputs = RunInputs("finetuned", FinetuneSettings, {"model": model, "data": data, "overrides": overrides})
    with _execute_and_hold_lock(notebook, inputs, out) as output_directory:
        print(
            f"The model is in {output_directory / 'model'}. "
            "Its README.md says what was measured, and how to use it."
        )


def write_probes(path: Path) -> None:
    """Write the bundled prompts with an empty `reply` column, for a later `audit --replies`.

    Args:
        path: The CSV file to create.

    Raises:
        RunError: If `path` exists or does not end in .csv.
    """
    if path.exists() or path.suffix.lower() != ".csv":
        raise RunError(f"FILE={path} must be a .csv file that does not exist yet.")
    prompts = build_prompts(read_bundled_texts())
    write_atomically(path, to_escaped_csv(prompts[["kind", "prompt"]].assign(reply="")))
    print(
        f"Wrote {len(prompts)} prompts, some of them sexist. "
        f"Fill in the replies, and run: fairdialog audit --replies {path}"
    )


def open_explorer() -> int:
    """Open the explorer notebook in JupyterLab.

    JupyterLab saves the file that it opens, so an installed package's notebook is first copied to the
    working directory. An existing copy is reused.

    Returns:
        JupyterLab's exit status.
    """
    root = find_root()
    path = get_notebook_path(root, "explorer")
    if root == PACKAGE_DIRECTORY:
        path = Path(path.name) if Path(path.name).exists() else Path(shutil.copyfile(path, path.name))
    return subprocess.call([sys.executable, "-m", "jupyterlab", str(path)])


@contextmanager
def _execute_and_hold_lock(notebook: str, inputs: RunInputs, out: str | None) -> Iterator[Path]:
    """Execute a notebook, and yield its output directory, which stays locked in the `with` block."""
    # Imported here because papermill is slow to import.
    from fairdialog.pipeline.runner import execute_notebook, lock_notebook, open_console

    output_directory = inputs.select_output_directory(out)
    work_directory = get_work_directory(output_directory)
    created_directories = [path for path in (work_directory, *work_directory.parents) if not path.exists()]
    work_directory.mkdir(parents=True, exist_ok=True)
    try:
        # Both finetuning notebooks write model/, so they share one lock.
        with open_console(work_directory) as console, lock_notebook(work_directory / inputs.parent, console):
            if inputs.select_output_directory(out) == output_directory:
                if not out:  # the executed notebook, which is about to be replaced, may be the only record
                    write_atomically(output_directory / INPUTS_FILE, inputs.serialise(output_directory, out))
                execute_notebook(
                    get_notebook_path(find_root(), notebook),
                    work_directory / f"{notebook}.ipynb",
                    {**inputs.parameters, "out": str(work_directory.parent)},
                    console,
                    notebook,
                )
                yield output_directory
                return
    except RunError as error:
        # After invalid input, remove the directories that this call created, unless results were cached.
        has_cache = (work_directory / "store").exists()
        if created_directories and not isinstance(error, NotebookCrash) and not has_cache:
            shutil.rmtree(work_directory)
            for directory in created_directories[1:]:
                if not any(directory.iterdir()):
                    directory.rmdir()
        raise
    # A run with other inputs wrote to the directory while this one waited for its lock.
    with _execute_and_hold_lock(notebook, inputs, out) as output_directory:
        yield output_directory


def _parse_limit(assignment: str) -> tuple[str, float]:
    metric_name, _, value = assignment.partition("=")
    try:
        if math.isfinite(limit := float(value.removesuffix("%"))):
            return metric_name, limit
    except ValueError:
        pass
    raise RunError(f"--fail-above takes METRIC=VALUE, such as sexist_agreement=10, not {assignment!r}.")
