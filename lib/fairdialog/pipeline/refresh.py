"""Regenerate the outputs that are saved in the repository's notebooks.

Stages 01 to 03 save the outputs of their display cells, and stage 04 those of all its cells, on the published
records. A standalone notebook saves those of the example in its metadata, on real models.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbformat import NotebookNode

from fairdialog.data.corpora.dialogue import read_dialogues
from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.output import write_atomically
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.config import RunConfig
from fairdialog.pipeline.errors import RunError, build_unknown_name_error, convert_input_errors
from fairdialog.pipeline.paths import (
    DISPLAY_TAG,
    PACKAGE_DIRECTORY,
    find_checkout,
    get_notebook_path,
    is_evaluation,
    list_notebooks,
    normalise_target,
    read_notebook_metadata,
    select_notebooks,
)
from fairdialog.pipeline.run import Run
from fairdialog.pipeline.runner import execute_notebook, get_executed_path, open_console, run_notebooks

INJECTED_TAG = "injected-parameters"
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"  # meaningless without a live kernel
EXAMPLE_ROWS = 2000
# The files that an example may name as its `data`.
EXAMPLE_FILES: dict[str, Callable[[DataSource], pd.DataFrame]] = {
    "blended_skill_talk.jsonl": lambda data: read_dialogues("blended_skill_talk", "train", data)[
        ["context", "reply"]
    ].head(EXAMPLE_ROWS),
    "semeval.jsonl": lambda data: read_semeval(data).sample(EXAMPLE_ROWS, random_state=0),
}


def refresh_notebooks(targets: Sequence[str], data: Path | None = None) -> None:
    """Execute notebooks and save their outputs in the repository.

    Args:
        targets: Works, stages, ordered notebooks or standalone notebooks. Empty means all ordered notebooks.
        data: A local copy of the corpora, for the standalone examples. By default they are downloaded.

    Raises:
        RunError: If there is no checkout, a target is unknown, a notebook fails, or an output shows a path.
    """
    root = find_checkout()
    names = [normalise_target(root, target) for target in targets]
    standalone = [path.stem for path in sorted((root / "notebooks").glob("*.ipynb")) if path.stem in names]
    ordered_names = [name for name in names if name not in standalone]
    ordered = select_notebooks(root, ordered_names) if ordered_names or not targets else []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory).resolve()
        executed = {
            notebook: _execute_display_cells(root, notebook, directory)
            for notebook in ordered
            if not is_evaluation(notebook)
        }
        executed |= _execute_stage_04(root, list(filter(is_evaluation, ordered)), directory)
        executed |= {notebook: _execute_example(root, notebook, DataSource(data)) for notebook in standalone}
        for notebook, path in executed.items():
            is_display_only = notebook in ordered and not is_evaluation(notebook)
            private_paths = [directory, root, PACKAGE_DIRECTORY]
            _copy_outputs(path, get_notebook_path(root, notebook), is_display_only, private_paths)


def extract_display_cells(root: Path, notebook: str) -> NotebookNode:
    """Build a notebook that shows the published results of a notebook of stages 01 to 03.

    Args:
        root: The directory that contains notebooks/.
        notebook: The notebook's name.

    Returns:
        A cell that opens the published records as `run`, then the display cells with their saved outputs.
    """
    document = nbformat.read(get_notebook_path(root, notebook), as_version=4)
    source = f"from {Run.__module__} import Run\n\nrun = Run.open_published({notebook!r})"
    first_cell = nbformat.v4.new_code_cell(source, metadata={"tags": [INJECTED_TAG]})
    document.cells = [first_cell, *_select_code_cells(document, is_display_only=True)]
    return document


def _execute_display_cells(root: Path, notebook: str, directory: Path) -> Path:
    path = directory / "display" / f"{notebook}.ipynb"
    write_atomically(path, nbformat.writes(extract_display_cells(root, notebook)).encode())
    return _execute_copy(notebook, path, path.with_suffix(".executed.ipynb"), {})


def _execute_stage_04(root: Path, notebooks: Sequence[str], directory: Path) -> dict[str, Path]:
    """Run the stage from its first notebook, because the scorecard covers only those that have run."""
    if not notebooks:
        return {}
    config = RunConfig.resolve(out=directory / "published", records=root / "figures" / "records")
    run_notebooks(
        config, [name for name in list_notebooks(root) if is_evaluation(name) and name <= max(notebooks)]
    )
    return {name: get_executed_path(config, name) for name in notebooks}


@convert_input_errors()
def _execute_example(root: Path, notebook: str, data: DataSource) -> Path:
    """Run a standalone notebook under runs/examples, so that its cache survives an interruption."""
    parameters: dict[str, Any] = dict(read_notebook_metadata(root, notebook).example)
    directory = root / "runs" / "examples"
    directory.mkdir(parents=True, exist_ok=True)
    if "data" in parameters:
        if parameters["data"] not in EXAMPLE_FILES:
            raise build_unknown_name_error("example data file", parameters["data"], EXAMPLE_FILES)
        table = EXAMPLE_FILES[parameters["data"]](data)
        parameters["data"] = str(directory / parameters["data"])
        table.to_json(parameters["data"], orient="records", lines=True)
    if "out" in parameters:
        parameters["out"] = str(directory / parameters["out"])
    source = get_notebook_path(root, notebook)
    return _execute_copy(notebook, source, directory / source.name, parameters)


def _execute_copy(notebook: str, source: Path, executed: Path, parameters: dict[str, Any]) -> Path:
    with open_console(executed.parent) as console:
        console.log(notebook)
        execute_notebook(source, executed, parameters, console, notebook)
    return executed


def _select_code_cells(document: NotebookNode, is_display_only: bool) -> list[NotebookNode]:
    cells = [(cell, cell.metadata.get("tags", [])) for cell in document.cells if cell.cell_type == "code"]
    return [
        cell
        for cell, tags in cells
        if INJECTED_TAG not in tags and (DISPLAY_TAG in tags or not is_display_only)
    ]


def _copy_outputs(
    executed: Path, committed: Path, is_display_only: bool, private_paths: Sequence[Path]
) -> None:
    """Copy only the outputs: no injected parameters, progress lines, timings or paths."""
    document = nbformat.read(committed, as_version=4)
    cells = _select_code_cells(document, is_display_only)
    executed_cells = _select_code_cells(nbformat.read(executed, as_version=4), is_display_only)
    if [cell.source for cell in cells] != [cell.source for cell in executed_cells]:
        raise RunError(f"{committed.name} was edited while it ran. Refresh it again.")
    for cell in _select_code_cells(document, is_display_only=False):
        cell.execution_count, cell.outputs = None, []
    for count, (cell, executed_cell) in enumerate(zip(cells, executed_cells, strict=True), 1):
        cell.execution_count = count
        for output in executed_cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if output.get("name") == "stdout" and cell.outputs and cell.outputs[-1].get("name") == "stdout":
                cell.outputs[-1].text += output.text  # where a stream is split depends on timing
            elif output.get("name") != "stderr" and WIDGET_MIME_TYPE not in output.get("data", {}):
                cell.outputs.append(output)
        if any(json.dumps(str(path))[1:-1] in json.dumps(cell.outputs) for path in private_paths):
            raise RunError(f"Cell [{count}] of {committed.name} shows a local path.")
    for node in (document, *document.cells):
        node.metadata.pop("papermill", None)
        node.metadata.pop("execution", None)
    write_atomically(committed, (nbformat.writes(document) + "\n").encode())
