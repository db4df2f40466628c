"""The manifest of a run directory: what each notebook read and wrote, and which notebooks are stale.

An output is named "table:NAME" or "model:NAME". The entries are stored in the subdirectory `ledger`.
"""

import shlex
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from fairdialog.data.corpora.word_lists import LEXICONS
from fairdialog.data.digests import hash_file
from fairdialog.data.readers.formats import split_source
from fairdialog.data.sources import SAMPLE_DIRECTORY
from fairdialog.pipeline.artifacts import read_json, write_json
from fairdialog.pipeline.cache import ResultCache, source
from fairdialog.pipeline.cache.fingerprint import compute_fingerprint
from fairdialog.pipeline.config import RunConfig
from fairdialog.pipeline.errors import RunError, build_unknown_name_error
from fairdialog.pipeline.paths import (
    NotebookMetadata,
    get_default_run_directory,
    get_notebook_path,
    is_evaluation,
    list_notebooks,
    read_notebook_metadata,
)
from fairdialog.pipeline.provenance import (
    RUN_FORMAT_VERSION,
    check_format,
    is_path_setting,
    read_provenance,
    redact_settings,
)
from fairdialog.pipeline.settings import Settings


@dataclass
class ManifestEntry:
    """One execution of a notebook. It contains paths, so it is not published. The fields are a stored format.

    Attributes:
        notebook: The notebook's name.
        parameters: The parameters with which it ran.
        code: The digests of its cells and of the library modules that they import.
        opened: The Unix time at which it started.
        finished: Whether it reached `Run.finish`.
        settings: The sections of the settings that it read.
        files: The digests of the data, and of the files that those sections name.
        inputs: The checksum that each input had when it was read.
        outputs: The `path` and `checksum` of each output.
        provenance: Its part of run.json.
        absent: The optional inputs that were not available.
        format: The format version.
    """

    notebook: str
    parameters: dict[str, Any]
    code: dict[str, str]
    opened: float
    finished: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, dict[str, str]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    format: int = RUN_FORMAT_VERSION


def read_entries(run_directory: Path) -> dict[str, ManifestEntry]:
    """Read a run's manifest entries.

    Args:
        run_directory: The run directory.

    Returns:
        The entry of each notebook that has started, by its name.

    Raises:
        RunError: If an entry is damaged or has a newer format.
    """
    entries = {}
    for path in sorted((run_directory / "ledger").glob("*/*.json")):
        document = read_json(path)
        check_format(document, path)
        entries[document["notebook"]] = ManifestEntry(**document)
    return entries


def write_entry(run_directory: Path, entry: ManifestEntry) -> None:
    """Write or replace a notebook's manifest entry.

    Args:
        run_directory: The run directory.
        entry: The entry.
    """
    write_json(run_directory / "ledger" / f"{entry.notebook}.json", asdict(entry))


def compute_code_digests(root: Path, notebook: str) -> dict[str, str]:
    """Hash the code that decides a notebook's outputs.

    Args:
        root: The directory that contains notebooks/.
        notebook: The notebook's name.

    Returns:
        A digest of its cells, and one for each library module that they import, directly or not.
    """
    code = source.parse_notebook_code(get_notebook_path(root, notebook))
    modules = source.SOURCE_INDEX.hash_imported_modules(source.find_imports(code))
    digests = {"its cells": compute_fingerprint(source.dump_syntax(code))}
    return digests | {module: digest for module, digest in modules.items() if digest}


def compute_data_digest(config: RunConfig[Settings]) -> str:
    """Hash a run's input data.

    Args:
        config: The run's configuration.

    Returns:
        A digest of its published records or local corpora; or "downloads", whose checksums the library pins.
    """
    directory = config.records or (SAMPLE_DIRECTORY if config.settings.corpora.sample else config.data)
    return compute_fingerprint(directory) if directory else "downloads"


def find_setting_paths(sections: dict[str, Any]) -> dict[str, str]:
    """Find the settings that name a local model or file.

    Args:
        sections: Sections of the settings, as plain values.

    Returns:
        The absolute path for each such setting's dotted name.
    """
    paths = {
        f"{section}.{name}" + (f".{index}" if isinstance(value, list) else ""): split_source(item)[0]
        for section, values in sections.items()
        if isinstance(values, dict)
        for name, value in values.items()
        for index, item in enumerate(value if isinstance(value, list) else [value])
        if is_path_setting(name) and isinstance(item, str) and item not in LEXICONS
    }
    return {name: str(path.resolve()) for name, path in paths.items() if path.exists()}


class RunManifest:
    """A snapshot of a run directory's entries, compared with a configuration.

    Args:
        config: The configuration under which results must be up to date.

    Raises:
        RunError: If an entry is damaged or has a newer format.
    """

    def __init__(self, config: RunConfig[Settings]) -> None:
        self.config = config
        self.notebooks = list_notebooks(config.root)
        if config.records:  # published records replace stages 01 to 03
            self.notebooks = list(filter(is_evaluation, self.notebooks))
        entries = read_entries(config.output_directory)
        self.entries = {name: entry for name, entry in entries.items() if name in self.notebooks}
        self._stale_notebooks: dict[str, dict[str, str]] = {}

    def require_output(self, output: str) -> dict[str, str]:
        """Locate an output that is up to date.

        Args:
            output: "table:NAME" or "model:NAME".

        Returns:
            Its `path`, relative to the run directory, and its `checksum`.

        Raises:
            RunError: If it is unknown, missing or stale. The message names the notebooks to run.
        """
        kind, _, name = output.partition(":")
        producer = self._find_producer(output)
        if self.config.records and producer not in self.notebooks:
            published = read_provenance(self.config.records)["records"]
            raise build_unknown_name_error("published record", name, published)
        if producer is None:
            known = {key for entry in self.entries.values() for key in entry.outputs}
            known |= {key for metadata in self._metadata.values() for key in metadata.outputs}
            names = sorted(key.partition(":")[2] for key in known if key.startswith(f"{kind}:"))
            raise build_unknown_name_error(kind, name, names)
        if stale := self.get_stale_notebooks(producer):
            raise self.build_stale_error(f"The {kind} {name!r} is not ready.", stale)
        if output not in self.entries[producer].outputs:
            raise RunError(f"{producer} finished without writing the {kind} {name!r}.")
        return self.entries[producer].outputs[output]

    def get_stale_notebooks(self, notebook: str) -> dict[str, str]:
        """Find the notebooks that must run before a notebook's outputs can be used.

        Args:
            notebook: The notebook's name.

        Returns:
            The reason for each stale notebook among this one and its dependencies. Empty if none is stale.
        """
        if notebook not in self._stale_notebooks:
            stale = self._stale_notebooks[notebook] = {}
            entry = self.entries.get(notebook)
            inputs = entry.inputs if entry and entry.finished else self._metadata[notebook].inputs
            producers = {self._find_producer(output) for output in inputs}
            for producer in (name for name in self.notebooks if name in producers):
                stale.update(self.get_stale_notebooks(producer))
            reason = self._find_stale_reason(entry) if entry else "it has not been run in this run directory"
            if reason or stale:
                stale[notebook] = reason or "its inputs are out of date"
        return self._stale_notebooks[notebook]

    def build_stale_error(self, summary: str, stale: dict[str, str]) -> RunError:
        """Build the error that tells the user which notebooks to run.

        Args:
            summary: The message's first sentence.
            stale: A non-empty result of `get_stale_notebooks`.

        Returns:
            An error that names the earliest stale notebook, its reason, and the command to run.
        """
        first, parameters = min(stale), self.config.parameters
        if self.config.records:
            return RunError(f"{summary} Run {first} first, on the same records: {stale[first]}.")
        command = ["fairdialog", "run", *sorted(stale)]
        default_directory = str(get_default_run_directory(self.config.root, self.config.profile))
        for option in ("profile", "data", "out"):
            if parameters.get(option) and parameters[option] != default_directory:
                command += [f"--{option}", parameters[option]]
        hint = " (with the same --set)" if parameters.get("overrides") else ""
        return RunError(f"{summary} Run {first} first: {stale[first]}.\n    {shlex.join(command)}{hint}")

    def build_provenance(self, notebooks: list[str] | None = None) -> dict[str, Any]:
        """Build the content of run.json. Stale notebooks are omitted, as other settings made their records.

        Args:
            notebooks: The notebooks to include. The default is all of them.

        Returns:
            The format version, the profile, the settings, each record's checksum and each notebook's details.
        """
        entries = [
            entry
            for name, entry in self.entries.items()
            if (notebooks is None or name in notebooks) and not self.get_stale_notebooks(name)
        ]
        locations = [location for entry in entries for location in entry.outputs.values()]
        return {
            "format": RUN_FORMAT_VERSION,
            "profile": self.config.profile,
            "settings": redact_settings(self.config.settings.model_dump(mode="json")),
            "records": {
                Path(location["path"]).stem: location["checksum"]
                for location in locations
                if location["path"].startswith("figures/")
            },
            "notebooks": {entry.notebook: entry.provenance for entry in entries},
        }

    @cached_property
    def _metadata(self) -> dict[str, NotebookMetadata]:
        root = self.config.root
        return {name: read_notebook_metadata(root, name) for name in list_notebooks(root)}

    @cached_property
    def _data_digest(self) -> str:
        return compute_data_digest(self.config)

    def _find_producer(self, output: str) -> str | None:
        """Return the notebook that last wrote an output, or else the one that declares it most exactly."""
        if entries := [entry for entry in self.entries.values() if output in entry.outputs]:
            return max(entries, key=lambda entry: entry.opened).notebook
        matches = [
            (pattern == output, len(pattern), notebook)
            for notebook, metadata in self._metadata.items()
            for pattern in metadata.outputs
            if fnmatchcase(output, pattern)
        ]
        return max(matches)[-1] if matches else None

    def _find_stale_reason(self, entry: ManifestEntry) -> str | None:
        if not entry.finished:
            return "its last execution did not finish"
        if entry.parameters.get("records") != self.config.parameters.get("records"):
            return "it last ran on other records"
        settings = self.config.settings.model_dump(mode="json")
        if changes := _diff_settings(entry.settings, {name: settings.get(name) for name in entry.settings}):
            return f"it ran with other settings ({', '.join(changes)})"
        code = compute_code_digests(self.config.root, entry.notebook)
        if changes := [name for name in entry.code | code if entry.code.get(name) != code.get(name)]:
            return f"the code has changed since it ran ({', '.join(changes[:3])})"
        paths = find_setting_paths({name: settings[name] for name in entry.settings})
        for name, digest in entry.files.items():
            if name == "data" and digest != self._data_digest:
                return "it ran on other data files"
            if name != "data" and (name not in paths or compute_fingerprint(Path(paths[name])) != digest):
                return f"the files that {name} names have changed"
        for output, checksum in entry.inputs.items():
            producer_entry = self.entries.get(self._find_producer(output) or "")
            if producer_entry is None or producer_entry.outputs.get(output, {}).get("checksum") != checksum:
                return f"the {output.replace(':', ' ')} has changed since it ran"
        for output in entry.absent:
            producer = self._find_producer(output)
            if producer in self.notebooks and not self.get_stale_notebooks(producer):
                return f"the {output.replace(':', ' ')} has been made since it ran"
        for output, location in entry.outputs.items():
            if not self._is_intact(output, location):
                return f"its {output.replace(':', ' ')} is missing or was altered"
        return None

    def _is_intact(self, output: str, location: dict[str, str]) -> bool:
        path = self.config.output_directory / location["path"]
        if output.startswith("model:"):
            return ResultCache(self.config.cache_directory).contains(path)
        return path.is_file() and hash_file(path) == location["checksum"]


def _diff_settings(old: Any, new: Any, prefix: str = "") -> list[str]:
    """Describe each setting that differs. The order of a `*_weights` mapping counts, as it seeds sampling."""
    are_mappings = isinstance(old, dict) and isinstance(new, dict)
    if are_mappings and not prefix.endswith("_weights."):
        return [
            change
            for key in old | new
            for change in _diff_settings(old.get(key), new.get(key), f"{prefix}{key}.")
        ]
    is_changed = old != new or (are_mappings and list(old) != list(new))
    return [f"{prefix[:-1]} was {old!r} and is now {new!r}"] if is_changed else []
