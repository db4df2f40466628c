"""Locate and select the notebooks, in a checkout or the installed package, and their output directories."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fairdialog.pipeline.errors import RunError, build_unknown_name_error, convert_input_errors

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
WORK_DIRECTORY_NAME = "fairdialog-work"
DISPLAY_TAG = "display"  # marks a cell that only shows results, and needs no earlier variable but `run`
# The works that can be run and published separately, with the settings sections that each reads in addition
# to the common ones.
WORKS = {
    "thesis": ("toxicity", "dialogue", "replies", "judge", "prompts", "self_debias"),
    "fairnessnlp": ("sentiment",),
    "beyond": (
        "control",
        "stance",
        "sexism",
        "outlook",
        "toxicity",
        "dialogue",
        "replies",
        "judge",
        "self_debias",
    ),
}


@dataclass(frozen=True)
class NotebookMetadata:
    """What a notebook declares about itself, so that its dependencies are known before it has run.

    Attributes:
        works: The keys of `WORKS` that it is part of.
        inputs: What it loads from earlier notebooks, each as "table:NAME" or "model:NAME". NAME may end in *.
        outputs: What it saves for later notebooks, in the same form.
        example: For a standalone notebook, the parameters that produce its saved outputs.
    """

    works: Sequence[str] = ("thesis",)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    example: Mapping[str, Any] = field(default_factory=dict)


def find_root() -> Path:
    """Find the directory that contains notebooks/.

    Returns:
        The checkout that contains the working directory, or else the checkout that contains this package, or
        else the installed package's directory.
    """
    for directory in (Path.cwd(), *Path.cwd().parents, PACKAGE_DIRECTORY.parents[1]):
        pyproject_path = directory / "pyproject.toml"
        if pyproject_path.is_file() and (directory / "lib").is_dir():
            pyproject = tomllib.loads(pyproject_path.read_text(encoding="utf-8"))
            if pyproject.get("project", {}).get("name") == "fairdialog":
                return directory
    return PACKAGE_DIRECTORY


def find_checkout() -> Path:
    """Find the repository's root directory.

    Returns:
        The result of `find_root`.

    Raises:
        RunError: If the package is installed from a wheel and the working directory is in no checkout.
    """
    if (root := find_root()) == PACKAGE_DIRECTORY:
        raise RunError("This command needs the fairdialog repository: work inside a clone of it.")
    return root


def get_default_run_directory(root: Path, name: str) -> Path:
    """Locate the run directory that is used when `out` is not given.

    Args:
        root: The result of `find_root`.
        name: The run's name, which is usually its profile's.

    Returns:
        runs/<name> in the checkout, or in the working directory if there is no checkout.
    """
    return (Path.cwd() if root == PACKAGE_DIRECTORY else root) / "runs" / name


def get_default_output_directory(parent: str, source: str) -> Path:
    """Locate the preferred output directory of a standalone run when `out` is not given.

    Args:
        parent: A directory relative to the working directory, such as "audits".
        source: A model's hub name or directory, or an input file.

    Returns:
        An absolute subdirectory of `parent`, named after the last component of `source`.
    """
    name = Path(source).resolve().stem if Path(source).is_file() else Path(source).resolve().name
    return Path(parent, re.sub(r"[^\w.-]+", "-", name).strip(".") or "model").resolve()


@convert_input_errors(ValueError)
def prepare_run_directory(directory: Path) -> None:
    """Create a run directory, which is recognised by its subdirectory ledger/.

    Args:
        directory: A new directory or an existing run directory.

    Raises:
        RunError: If it is another directory, and contains a name that a run writes.
    """
    from fairdialog.data.output import check_overwrite  # imports pandas, which --help does not need

    names = ("figures", "examples", "tables", "store", "executed", "run.log")
    check_overwrite(directory, "--out", names, markers=["ledger/"])
    (directory / "ledger").mkdir(parents=True, exist_ok=True)


def get_work_directory(output_directory: Path) -> Path:
    """Locate a standalone run's cache, log and executed notebook.

    Args:
        output_directory: The run's output directory.

    Returns:
        Its subdirectory fairdialog-work, which may not exist yet.

    Raises:
        RunError: If `output_directory` is a file.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise RunError(f"--out={output_directory} is a file, not a directory.")
    return output_directory.resolve() / WORK_DIRECTORY_NAME


def list_notebooks(root: Path) -> list[str]:
    """List the notebooks of the ordered run.

    Args:
        root: The directory that contains notebooks/.

    Returns:
        Their names, such as "01_data/01_corpora", in execution order.
    """
    paths = (root / "notebooks").glob("[0-9][0-9]_*/[0-9][0-9]_*.ipynb")
    return sorted(f"{path.parent.name}/{path.stem}" for path in paths)


def get_notebook_path(root: Path, notebook: str) -> Path:
    """Locate a notebook's file.

    Args:
        root: The directory that contains notebooks/.
        notebook: The notebook's name, such as "01_data/01_corpora" or "audit".

    Returns:
        The path, which may not exist.
    """
    return root / "notebooks" / f"{notebook}.ipynb"


def read_notebook_metadata(root: Path, notebook: str) -> NotebookMetadata:
    """Read what a notebook declares under the key "fairdialog" of its metadata.

    Args:
        root: The directory that contains notebooks/.
        notebook: The notebook's name.

    Returns:
        The declarations, with defaults for any that are absent.

    Raises:
        RunError: If a key is not a field of `NotebookMetadata`.
    """
    document = json.loads(get_notebook_path(root, notebook).read_text(encoding="utf-8"))
    declarations = document["metadata"].get("fairdialog", {})
    valid_keys = [metadata_field.name for metadata_field in fields(NotebookMetadata)]
    for key in declarations:
        if key not in valid_keys:
            raise build_unknown_name_error(f"metadata key in {notebook}:", key, valid_keys)
    return NotebookMetadata(**declarations)


def is_evaluation(notebook: str) -> bool:
    """Check whether a notebook is part of stage 04, which reads only records and draws tables and figures.

    Args:
        notebook: The notebook's name.

    Returns:
        True for a notebook of stage 04.
    """
    return notebook.startswith("04_")


def select_notebooks(root: Path, targets: Sequence[str]) -> list[str]:
    """Find the notebooks of the ordered run that command-line targets name.

    Args:
        root: The directory that contains notebooks/.
        targets: Works, stages ("02" or "02_finetune") or notebooks, by name or by path. Empty means all.

    Returns:
        The notebooks' names, in execution order.

    Raises:
        RunError: If there are no notebooks, or a target is unknown.
    """
    notebooks = list_notebooks(root)
    if not notebooks:
        raise RunError(f"There are no notebooks in {root / 'notebooks'}.")
    notebooks_by_name: dict[str, list[str]] = {}
    for notebook in notebooks:
        stage, stem = notebook.split("/")
        for name in (stage, stage[:2], notebook, stem, *read_notebook_metadata(root, notebook).works):
            notebooks_by_name.setdefault(name, []).append(notebook)
    selected: set[str] = set()
    for target in targets:
        name = normalise_target(root, target)
        if name not in notebooks_by_name:
            raise build_unknown_name_error("stage or notebook", target, notebooks_by_name)
        selected.update(notebooks_by_name[name])
    return sorted(selected) or notebooks


def normalise_target(root: Path, target: str) -> str:
    """Convert the path of a stage or a notebook to its name.

    Args:
        root: The directory that contains notebooks/.
        target: A command-line target.

    Returns:
        The target relative to notebooks/ and without a suffix. A name is returned unchanged.
    """
    path, notebook_directory = Path(target).resolve(), (root / "notebooks").resolve()
    if path.exists() and notebook_directory in path.parents:
        target = path.relative_to(notebook_directory).as_posix()
    return target.removeprefix("notebooks/").removesuffix("/").removesuffix(".ipynb")
