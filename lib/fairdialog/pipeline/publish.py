"""Copy a run's results into the repository, and redraw the figures from the published records."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairdialog.data.output import check_overwrite, write_atomically
from fairdialog.pipeline.artifacts import (
    EXAMPLE_INDEX_FILE,
    parse_parquet,
    read_example_index,
    read_json,
    write_example_index,
    write_json,
)
from fairdialog.pipeline.config import RunConfig, validate_settings
from fairdialog.pipeline.errors import RunError, convert_input_errors
from fairdialog.pipeline.manifest import RunManifest, read_entries
from fairdialog.pipeline.paths import (
    PACKAGE_DIRECTORY,
    WORKS,
    find_checkout,
    is_evaluation,
    list_notebooks,
    read_notebook_metadata,
    select_notebooks,
)
from fairdialog.pipeline.provenance import read_provenance

# A published file that matches one of these patterns is deleted when a run no longer produces it.
GENERATED_FILE_PATTERNS = ("figure_*", "table_*", "*.parquet")
ADAPTER_MODELS = {"judge": "stance_judge", "detector": "detector"}  # bundled adapter -> the run's model


def publish_run(run_directory: Path, target_directory: Path) -> list[Path]:
    """Copy a run's tables, figures and records. From a run on the sample, copy only its example tables.

    Args:
        run_directory: A run in which every notebook is finished and up to date.
        target_directory: A new or empty directory, or one that contains published results.

    Returns:
        The files that were copied, and run.json if it was written.

    Raises:
        RunError: If a notebook is stale, either directory is invalid, or an example may quote real texts.
    """
    run_directory, target_directory = run_directory.resolve(), target_directory.resolve()
    manifest = _open_manifest(run_directory, target_directory)
    _require_up_to_date(manifest, manifest.notebooks)
    if manifest.config.settings.corpora.sample:
        return _publish_examples(run_directory / "examples", target_directory / "examples")
    provenance, figures_directory = manifest.build_provenance(), run_directory / "figures"
    records = [Path("records", f"{name}.parquet") for name in provenance["records"]]
    written = _sync_files(figures_directory, target_directory, _list_drawn_files(figures_directory) + records)
    provenance_path = target_directory / "records" / "run.json"
    write_json(provenance_path, provenance)
    return [*written, provenance_path]


def publish_work(run_directory: Path, target_directory: Path, work: str) -> list[Path]:
    """Replace one work's published records, and redraw all tables and figures from the records.

    Args:
        run_directory: A run on the real corpora in which the work's notebooks are finished and up to date.
        target_directory: A new or empty directory, or one that contains published results.
        work: A key of `WORKS`.

    Returns:
        The files that were written.

    Raises:
        RunError: If a notebook is stale or fails, either directory is invalid, the run used the sample, or
            the other published works used another profile or other values of shared settings.
    """
    run_directory, records_directory = run_directory.resolve(), target_directory.resolve() / "records"
    manifest = _open_manifest(run_directory, records_directory.parent)
    works_by_notebook = _read_works(manifest.config.root)
    # A notebook of stage 04 that covers several works, such as the scorecard, is only redrawn.
    notebooks = [
        notebook
        for notebook, works in works_by_notebook.items()
        if work in works and (works == [work] or not is_evaluation(notebook))
    ]
    _require_up_to_date(manifest, notebooks)
    if manifest.config.settings.corpora.sample:
        raise RunError("A run on the bundled sample has no results to publish. Omit --work.")
    new = manifest.build_provenance(notebooks)
    old = read_provenance(records_directory) if records_directory.exists() else new
    merged = _merge_provenance(old, new, work, works_by_notebook)
    written = [records_directory / f"{name}.parquet" for name in new["records"]]
    for path in written:
        write_atomically(path, (run_directory / "figures" / "records" / path.name).read_bytes())
    write_json(records_directory / "run.json", merged)
    return [*written, records_directory / "run.json", *redraw_figures(records_directory.parent)]


def publish_adapters(run_directory: Path) -> list[Path]:
    """Replace the package's bundled judge and detector with a run's, including the detector's threshold.

    Args:
        run_directory: A run on the real corpora that trained both models with `lora_rank`.

    Returns:
        The files that were written.

    Raises:
        RunError: If there is no checkout, or a model is stale, has no adapter or was trained on the sample.
    """
    manifest = _open_manifest(run_directory.resolve(), find_checkout() / "figures")
    source_directories = {
        name: run_directory / manifest.require_output(f"model:{model}")["path"] / "adapter"
        for name, model in ADAPTER_MODELS.items()
    }
    if manifest.config.settings.corpora.sample or not all(map(Path.is_dir, source_directories.values())):
        raise RunError(
            "--adapters needs a judge and a detector trained on the real corpora with `lora_rank`."
        )
    adapters_directory = PACKAGE_DIRECTORY / "adapters"
    written = []
    for name, directory in source_directories.items():
        files = [Path(path.name) for path in directory.iterdir()]
        written += _sync_files(directory, adapters_directory / name, files)
    detections_path = run_directory / manifest.require_output("table:detections")["path"]
    threshold = float(parse_parquet(detections_path.read_bytes()).threshold[0])
    config_path = adapters_directory / "detector" / "config.json"
    write_json(config_path, read_json(config_path) | {"threshold": threshold})
    return written


def redraw_figures(figures_directory: Path | None = None) -> list[Path]:
    """Run stage 04 on published records, in runs/published, and replace the published tables and figures.

    Args:
        figures_directory: The directory that contains records/. The default is the repository's figures/.

    Returns:
        The files that were written.

    Raises:
        RunError: If there is no checkout, the records are missing or damaged, or a notebook fails.
    """
    from fairdialog.pipeline.runner import run_notebooks  # papermill is slow to import

    root = find_checkout()
    figures_directory = figures_directory or root / "figures"
    config = RunConfig.resolve(out=root / "runs" / "published", records=figures_directory / "records")
    redrawn_directory = config.output_directory / "figures"
    shutil.rmtree(redrawn_directory, ignore_errors=True)
    works_by_notebook = _read_works(root)
    works = _find_published_works(read_provenance(figures_directory / "records"), works_by_notebook)
    notebooks = [
        name for name in select_notebooks(root, ["04"]) if works.intersection(works_by_notebook[name])
    ]
    run_notebooks(config, notebooks)
    return _sync_files(redrawn_directory, figures_directory, _list_drawn_files(redrawn_directory))


def _open_manifest(run_directory: Path, target_directory: Path) -> RunManifest:
    """Validate both directories, and open the manifest with the parameters of the latest execution."""
    entries = read_entries(run_directory)
    if not entries:
        raise RunError(f"{run_directory} is not a run directory: no notebook has run in it.")
    if target_directory.is_relative_to(run_directory):
        raise RunError(f"--to={target_directory} must be outside the run directory.")
    markers = ["records/run.json", f"examples/{EXAMPLE_INDEX_FILE}"]
    with convert_input_errors():
        check_overwrite(target_directory, "--to", ["[!.]*"], markers=markers)
    parameters = max(entries.values(), key=lambda entry: entry.opened).parameters
    if parameters.get("records"):
        raise RunError(
            f"{run_directory} was drawn from published records. Use `fairdialog figures` to redraw those."
        )
    return RunManifest(RunConfig.resolve(**{**parameters, "out": run_directory}))


def _require_up_to_date(manifest: RunManifest, notebooks: Sequence[str]) -> None:
    stale: dict[str, str] = {}
    for notebook in notebooks:
        stale |= manifest.get_stale_notebooks(notebook)
    if stale:
        raise manifest.build_stale_error("Only a finished, up-to-date run can be published.", stale)


def _read_works(root: Path) -> dict[str, list[str]]:
    return {notebook: list(read_notebook_metadata(root, notebook).works) for notebook in list_notebooks(root)}


def _find_published_works(provenance: dict[str, Any], works_by_notebook: Mapping[str, list[str]]) -> set[str]:
    """Find each work for which run.json lists a notebook of stages 01 to 03 that no other work shares."""
    return {
        works[0]
        for notebook, works in works_by_notebook.items()
        if len(works) == 1 and notebook in provenance["notebooks"] and not is_evaluation(notebook)
    }


def _merge_provenance(
    old: dict[str, Any], new: dict[str, Any], work: str, works_by_notebook: Mapping[str, list[str]]
) -> dict[str, Any]:
    """Merge one work's run.json into the published one. The profile and all shared settings must be equal."""
    work_sections = {section for sections in WORKS.values() for section in sections}
    shared_sections = new["settings"].keys() - {"compute", *work_sections}
    for other_work in _find_published_works(old, works_by_notebook) - {work}:
        shared_sections |= set(WORKS[other_work]) & set(WORKS[work])
    old_settings = validate_settings(old["settings"]).model_dump(mode="json")
    conflicts = sorted(name for name in shared_sections if old_settings[name] != new["settings"][name])
    if old["profile"] != new["profile"]:
        conflicts.append("profile")
    if conflicts:
        raise RunError(
            f"The published results were made with another {' and '.join(conflicts)}. "
            "Publish a complete run, or choose another directory with --to."
        )
    notebooks = old["notebooks"] | new["notebooks"]
    return new | {
        "settings": old["settings"] | {section: new["settings"][section] for section in WORKS[work]},
        "records": old["records"] | new["records"],
        "notebooks": {name: notebooks[name] for name in works_by_notebook if name in notebooks},
    }


def _publish_examples(source_directory: Path, target_directory: Path) -> list[Path]:
    index = read_example_index(source_directory)
    if private_names := [name for name, entry in index.items() if not entry["sample"]]:
        raise RunError(
            f"{', '.join(private_names)} in {source_directory} may quote real texts, so cannot be published."
        )
    written = _sync_files(source_directory, target_directory, [Path(name) for name in index])
    write_example_index(target_directory, index)
    return written


def _list_drawn_files(figures_directory: Path) -> list[Path]:
    """List the relative paths of the files that stage 04 wrote: not records, examples or hidden files."""
    paths = sorted(path for path in figures_directory.rglob("*") if path.is_file())
    return [
        file
        for file in (path.relative_to(figures_directory) for path in paths)
        if file.parts[0] not in ("records", "examples")
        and not any(part.startswith(".") for part in file.parts)
    ]


def _sync_files(source_directory: Path, target_directory: Path, files: Sequence[Path]) -> list[Path]:
    """Copy files by relative path, and delete any other generated file in their target directories."""
    written = [target_directory / file for file in files]
    for file in files:
        write_atomically(target_directory / file, (source_directory / file).read_bytes())
    for directory in {path.parent for path in written}:
        generated = {path for pattern in GENERATED_FILE_PATTERNS for path in directory.glob(pattern)}
        for obsolete_path in generated - set(written):
            obsolete_path.unlink()
    return written
