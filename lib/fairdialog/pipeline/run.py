"""`Run`, through which a notebook reaches its settings, its inputs, the cache and its output directory."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

import pandas as pd
from filelock import FileLock

from fairdialog.data.output import write_atomically
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.artifacts import (
    check_exports,
    export_files,
    parse_parquet,
    serialise_parquet,
    validate_record,
    write_example,
    write_json,
)
from fairdialog.pipeline.cache import ResultCache
from fairdialog.pipeline.cache.fingerprint import compute_fingerprint
from fairdialog.pipeline.config import PathArgument, RunConfig, SettingsType, read_environment_parameter
from fairdialog.pipeline.distributed import call_job
from fairdialog.pipeline.errors import RunError, build_unknown_name_error, convert_input_errors
from fairdialog.pipeline.kernel import check_parameters, configure_logging
from fairdialog.pipeline.manifest import (
    ManifestEntry,
    RunManifest,
    compute_code_digests,
    compute_data_digest,
    find_setting_paths,
    read_entries,
    write_entry,
)
from fairdialog.pipeline.paths import find_checkout, is_evaluation, list_notebooks, prepare_run_directory
from fairdialog.pipeline.provenance import (
    count_rows,
    describe_hardware,
    get_peak_memory_gb,
    get_versions,
    read_provenance,
    redact_path,
)
from fairdialog.pipeline.settings import TINY_PREFIX, Settings
from fairdialog.report.markdown import Markdown

if TYPE_CHECKING:
    from fairdialog.models.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class Run(Generic[SettingsType]):
    """One execution of a notebook. Create it with `open`, `open_standalone` or `open_published`.

    Every run has settings, a result cache and an output directory. A notebook of the ordered run also passes
    tables and models to later notebooks; the run records what it reads, to detect stale results later.

    Attributes:
        notebook: The notebook's name, such as "01_data/01_corpora" or "audit".
        profile: The profile's name.
        settings: The validated settings.
        output_directory: Where the results go.
        figures_directory: Where an ordered run's records, tables and figures go.
    """

    def __init__(self, notebook: str, config: RunConfig[SettingsType]) -> None:
        self.notebook, self.profile, self.settings = notebook, config.profile, config.settings
        self.output_directory = config.output_directory
        self.figures_directory = config.output_directory / "figures"
        self._config = config
        call = partial(call_job, config.compute, config.cache_directory)
        self._cache = ResultCache(config.cache_directory, call)
        self._entry = ManifestEntry(notebook, config.parameters, code={}, opened=time.time())
        self._model_revisions: dict[str, str] = {}
        self._row_counts: dict[str, Any] = {}

    @staticmethod
    def open(
        notebook: str,
        profile: PathArgument = None,
        data: PathArgument = None,
        out: PathArgument = None,
        overrides: Mapping[str, Any] | None = None,
        records: PathArgument = None,
    ) -> "Run[Settings]":
        """Start a notebook of the ordered run.

        A parameter left at None is read from the variable FAIRDIALOG_<PARAMETER>, or else has its default.

        Args:
            notebook: The calling notebook's name.
            profile: A bundled profile's name, or a YAML file. The default is "demo".
            data: A local copy of the corpora. By default they are downloaded.
            out: The run directory. The default is runs/<profile>.
            overrides: Settings that replace the profile's, with nested or dotted keys.
            records: For stage 04, a directory of published records to read in place of the run's own.

        Returns:
            The run.

        Raises:
            RunError: If a parameter or setting is invalid, or `out` contains files that would be overwritten.
        """
        is_stage_04 = is_evaluation(notebook)
        check_parameters(["profile", "data", "out", "overrides", *(["records"] if is_stage_04 else [])])
        configure_logging()
        if records and not is_stage_04:
            raise RunError(f"records={records} is valid only in stage 04, and {notebook} is not part of it.")
        records = records or (read_environment_parameter("records") if is_stage_04 else None)
        config = RunConfig.resolve(profile, data, out, overrides, records)
        if notebook not in list_notebooks(config.root):
            raise build_unknown_name_error("notebook", notebook, list_notebooks(config.root))

        run = Run(notebook, config)
        run.settings = _track_section_reads(config.settings, run._record_section_read)
        run._entry.code = compute_code_digests(config.root, notebook)
        if config.records:
            run._entry.files["data"] = compute_data_digest(config)
        prepare_run_directory(run.output_directory)
        run.figures_directory.mkdir(parents=True, exist_ok=True)
        # Earlier outputs stay valid until the first new one is saved. Stage 04 writes figures directly, so
        # its entry is invalidated at once.
        previous_entry = read_entries(run.output_directory).get(notebook)
        if not (previous_entry and previous_entry.outputs) or is_stage_04:
            write_entry(run.output_directory, run._entry)
        return run

    @staticmethod
    @convert_input_errors()
    def open_standalone(
        notebook: str, settings: SettingsType, out: str | Path, exports: Sequence[str]
    ) -> "Run[SettingsType]":
        """Start a notebook that is not part of the ordered run, such as the audit. Nothing is written yet.

        Args:
            notebook: The calling notebook's name.
            settings: Its validated settings.
            out: The output directory. The cache is in its subdirectory fairdialog-work.
            exports: Glob patterns, relative to `out`, of the files that `export` will write.

        Returns:
            The run.

        Raises:
            RunError: If `out` is a file, or `export` would overwrite a file that fairdialog did not write.
        """
        configure_logging()
        config = RunConfig.for_standalone(settings, out, exports)
        check_exports(config.output_directory, config.exports)
        return Run(notebook, config)

    @staticmethod
    def open_published(notebook: str) -> "Run[Settings]":
        """Open the repository's published records, for a notebook's display cells. Nothing is written.

        Args:
            notebook: The calling notebook's name.

        Returns:
            A run whose `settings`, `provenance` and `load` give those of figures/records.

        Raises:
            RunError: If there is no checkout, or the records are missing or damaged.
        """
        return Run(notebook, RunConfig.resolve(records=find_checkout() / "figures" / "records"))

    def __repr__(self) -> str:
        return f"Run({self.notebook!r}, profile={self.profile!r})"

    def resolve_model(self, name: str | Path) -> "Checkpoint":
        """Find a pretrained model, downloading it if necessary, and record its revision.

        Args:
            name: A hub name, a directory, or "tiny:KIND" for a random model built from the bundled sample.

        Returns:
            The checkpoint.

        Raises:
            FileNotFoundError: If there is no such model.
        """
        from fairdialog.models.checkpoint import Checkpoint

        if isinstance(name, str) and name.startswith(TINY_PREFIX):
            from fairdialog.pipeline.tiny_models import build_tiny_model, read_sample_turns

            local_cache = ResultCache(self._cache.directory)
            directory = local_cache.get_directory(
                build_tiny_model, name.removeprefix(TINY_PREFIX), read_sample_turns()
            )
            checkpoint = Checkpoint(name, compute_fingerprint(directory)[:40], directory)
        else:
            checkpoint = Checkpoint.find(name)
        self._model_revisions[redact_path(str(name))] = checkpoint.revision
        return checkpoint

    def cached(self, function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Call a function once for each version of its code and arguments, and cache its table.

        Args:
            function: A function that returns a DataFrame.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The function's result, computed now or read from the cache.

        Raises:
            RunError: If an argument's type cannot be part of a cache key.
        """
        return self._cache.get_table(function, *args, **kwargs)

    def cached_folder(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Path:
        """Cache a function that fills a directory, such as a training. An interrupted call can resume.

        Args:
            function: A function that is called as `function(directory, *args, **kwargs)`.
            *args: Its positional arguments, after the directory.
            **kwargs: Its keyword arguments.

        Returns:
            The filled directory, inside the cache.

        Raises:
            RunError: If an argument's type cannot be part of a cache key.
        """
        return self._cache.get_directory(function, *args, **kwargs)

    @convert_input_errors(ValueError)
    def export(self, files: Mapping[str, bytes | Path]) -> None:
        """Replace a standalone run's results in the output directory.

        Args:
            files: For each path relative to the output directory, its content or a file to copy.

        Raises:
            RunError: If a file that fairdialog did not write would be overwritten.
            OSError: If writing fails. The earlier results are then unchanged.
        """
        export_files(self.output_directory, self._config.exports, files)
        log.info("Wrote the results to %s", self.output_directory)

    @property
    def data(self: "Run[Settings]") -> DataSource:
        """The source of the corpora. A run on published records has none, and raises RunError."""
        if self._config.records:
            raise RunError("A run on published records has no corpora.")
        if "data" not in self._entry.files:
            self._entry.files["data"] = compute_data_digest(self._config)
        return DataSource.sample() if self._config.settings.corpora.sample else DataSource(self._config.data)

    @property
    def provenance(self: "Run[Settings]") -> dict[str, Any]:
        """The content of run.json: the published one, or that of this run's up-to-date notebooks."""
        if self._config.records:
            return read_provenance(self._config.records)
        return RunManifest(self._config).build_provenance()

    def save(self: "Run[Settings]", name: str, table: pd.DataFrame) -> None:
        """Save a table for later notebooks. It may contain text, and is never published.

        Args:
            name: The name by which `load` finds it: letters, digits and underscores.
            table: The table.

        Raises:
            RunError: If `name` is invalid or `table` is not a DataFrame.
        """
        self._write_table(name, table, "tables")

    def save_record(self: "Run[Settings]", name: str, table: pd.DataFrame) -> None:
        """Save a table of ids, labels and numbers for later notebooks. It is published with the figures.

        Args:
            name: The name by which `load` finds it: letters, digits and underscores.
            table: The table.

        Raises:
            RunError: If `name` is invalid or `table` contains free text.
        """
        self._write_table(name, validate_record(name, table), "figures/records")

    def save_example(self: "Run[Settings]", number: str, table: pd.DataFrame, caption: str) -> None:
        """Write one of the thesis's example or definition tables to the run's examples directory.

        Args:
            number: The table's number: "3_1" is written as examples/table_3_1.csv.
            table: The table, which may quote a corpus.
            caption: Its caption in the index of examples.

        Raises:
            RunError: If `number` is malformed.
        """
        settings = self._config.settings
        is_sample = settings.corpora.sample and settings.prompts.tweets is None
        write_example(self.output_directory, number, table, caption, self.notebook, is_sample)

    def save_model(self: "Run[Settings]", name: str, directory: Path) -> None:
        """Name a trained model for later notebooks. Nothing is copied.

        Args:
            name: The name by which `load_model` finds it.
            directory: A directory that `cached_folder` returned.

        Raises:
            RunError: If `directory` is not in the cache.
        """
        directory = Path(directory).resolve()
        if not self._cache.contains(directory):
            raise RunError(f"directory={directory} was not returned by run.cached_folder.")
        self._model_revisions[name] = revision = compute_fingerprint(directory)[:40]
        self._record_output(f"model:{name}", directory, revision)

    def load(self: "Run[Settings]", name: str) -> pd.DataFrame:
        """Read a table or record that this notebook or an earlier one saved.

        Args:
            name: The name under which it was saved.

        Returns:
            The table.

        Raises:
            RunError: If it is missing or stale. The message names the notebooks to run.
        """
        if self._config.records and name in self.provenance["records"]:
            return parse_parquet((self._config.records / f"{name}.parquet").read_bytes())
        location = self._require_input(f"table:{name}")
        content = (self.output_directory / location["path"]).read_bytes()
        if hashlib.sha256(content).hexdigest() != location["checksum"]:
            raise RunError(f"Another process rewrote the table {name!r}. Give each run its own --out.")
        return parse_parquet(content)

    def has_tables(self: "Run[Settings]", *names: str) -> bool:
        """Check for optional inputs. If a missing one is produced later, this notebook becomes stale.

        Args:
            *names: Names of tables or records.

        Returns:
            Whether `load` succeeds for all of them.
        """
        for name in names:
            try:
                self.load(name)
            except RunError:
                self._entry.absent.append(f"table:{name}")
                return False
        return True

    def load_model(self: "Run[Settings]", name: str) -> "Checkpoint":
        """Find a model that this notebook or an earlier one saved.

        Args:
            name: The name that was given to `save_model`.

        Returns:
            The checkpoint.

        Raises:
            RunError: If it is missing or stale. The message names the notebooks to run.
        """
        from fairdialog.models.checkpoint import Checkpoint

        location = self._require_input(f"model:{name}")
        self._model_revisions[name] = location["checksum"]
        return Checkpoint(name, location["checksum"], self.output_directory / location["path"])

    def finish(self: "Run[Settings]") -> None:
        """Mark the notebook as complete and write its provenance. Only then can others read its outputs."""
        self._entry.finished = True
        self._entry.provenance = {
            "seed": self._config.settings.seed,
            "versions": get_versions(),
            "models": self._model_revisions,
            "counts": self._row_counts,
            "hardware": describe_hardware(),
            "seconds": round(time.time() - self._entry.opened, 1),
            "reused_seconds": round(self._cache.reused_seconds, 1),
            "peak_memory_gb": get_peak_memory_gb(),
        }
        with FileLock(self.output_directory / ".ledger.lock"):
            write_entry(self.output_directory, self._entry)
            if not self._config.records:
                write_json(self.figures_directory / "records" / "run.json", self.provenance)

    def describe_results(self: "Run[Settings]") -> Markdown:
        """State where the results that a notebook displays come from, and whether they are findings.

        Returns:
            A notice to display above the results.
        """
        settings, profile = self._config.settings, f"`{self.profile}`"
        if f'"{TINY_PREFIX}' in settings.model_dump_json():
            return Markdown(
                f"**These numbers are not findings.** The {profile} profile uses models with random weights, "
                "and only tests the code."
            )
        if settings.corpora.sample:
            return Markdown(
                f"**These numbers are not findings.** The {profile} profile runs briefly on a small, "
                "model-written sample, and only demonstrates the method."
            )
        if self._config.records:
            return Markdown(
                f"**These are the published results** of the {profile} profile on the real corpora, "
                "read from `figures/records`. If you execute this notebook, it shows your own run's results."
            )
        return Markdown(f"**These are this run's results**, under the {profile} profile on the real corpora.")

    def _record_section_read(self, section: str) -> None:
        if section not in self._entry.settings:
            values = self._config.settings.model_dump(mode="json", include={section})
            self._entry.settings |= values
            paths = find_setting_paths(values)
            self._entry.files |= {name: compute_fingerprint(Path(path)) for name, path in paths.items()}

    def _require_input(self: "Run[Settings]", output: str) -> dict[str, str]:
        if output in self._entry.outputs:
            return self._entry.outputs[output]
        location = RunManifest(self._config).require_output(output)
        self._entry.inputs.setdefault(output, location["checksum"])
        return location

    def _write_table(self, name: str, table: pd.DataFrame, subdirectory: str) -> None:
        if not re.fullmatch(r"\w+", name):
            raise RunError(f"name={name!r} must consist of letters, digits and underscores.")
        path, content = self.output_directory / subdirectory / f"{name}.parquet", serialise_parquet(table)
        self._record_output(f"table:{name}", path, hashlib.sha256(content).hexdigest())
        write_atomically(path, content)
        self._row_counts[name] = count_rows(table)

    def _record_output(self, output: str, path: Path, checksum: str) -> None:
        relative_path = path.relative_to(self.output_directory).as_posix()
        self._entry.outputs[output] = {"path": relative_path, "checksum": checksum}
        self._entry.finished = False
        write_entry(self.output_directory, self._entry)


def _track_section_reads(settings: Settings, on_read: Callable[[str], None]) -> Settings:
    """Copy the settings so that reading a section calls `on_read`. Dumping them reads every section."""
    sections = tuple(Settings.model_fields)
    callbacks: list[Callable[[str], None]] = []  # empty during construction, which reads every section

    class TrackedSettings(Settings):
        def __getattribute__(self, name: str) -> Any:
            for section in sections if name == "__dict__" else {name}.intersection(sections):
                for callback in callbacks:
                    callback(section)
            return super().__getattribute__(name)

    tracked = TrackedSettings(**dict(settings))
    callbacks.append(on_read)
    return tracked
