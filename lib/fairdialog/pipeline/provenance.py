"""The parts of run.json, which says what produced a run's records. It names no path, host or user."""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import fairdialog
from fairdialog.data.digests import hash_file
from fairdialog.pipeline.artifacts import read_json
from fairdialog.pipeline.errors import RunError

RUN_FORMAT_VERSION = 1
DEPENDENCIES = ("torch", "transformers", "tokenizers", "accelerate", "datasets", "numpy", "pandas", "scipy")


def check_format(document: Any, path: Path) -> None:
    """Check the format version of run.json or of a manifest entry.

    Args:
        document: The parsed JSON.
        path: Its file, for the error message.

    Raises:
        RunError: If its `format` is not `RUN_FORMAT_VERSION`.
    """
    format_version = document.get("format") if isinstance(document, dict) else None
    if isinstance(format_version, int) and format_version > RUN_FORMAT_VERSION:
        raise RunError(
            f"{path} is in format {format_version}, but this fairdialog reads only format "
            f"{RUN_FORMAT_VERSION}. Update fairdialog."
        )
    if format_version != RUN_FORMAT_VERSION:
        raise RunError(f"{path} was not written by fairdialog: it has no known format version.")


def read_provenance(records: Path) -> dict[str, Any]:
    """Read the run.json of a directory of records, and verify its format and every record's checksum.

    Args:
        records: The directory, such as figures/records.

    Returns:
        The content of run.json.

    Raises:
        RunError: If run.json or a record is missing or damaged, or the format is unsupported.
    """
    path = records / "run.json"
    if not path.is_file():
        raise RunError(
            f"{records} is not a directory of records, such as figures/records: it has no run.json."
        )
    provenance = read_json(path)
    check_format(provenance, path)
    if missing_keys := {"profile", "settings", "records", "notebooks"} - provenance.keys():
        raise RunError(f"{path} is damaged: it lacks {', '.join(sorted(missing_keys))}.")
    for name, checksum in provenance["records"].items():
        record_path = records / f"{name}.parquet"
        if not record_path.is_file() or hash_file(record_path) != checksum:
            raise RunError(
                f"{record_path} is missing, or does not match its checksum in run.json. Restore it."
            )
    return provenance


def is_path_setting(setting: str) -> bool:
    """Check whether a setting's value may be a local path.

    Args:
        setting: The setting's name, without its section.

    Returns:
        True for a setting that names a model, a lexicon or an input file, or a list of them.
    """
    return setting in ("tweets", "file", "lexicon", "sizes") or setting.endswith(("model", "models"))


def redact_path(name: str) -> str:
    """Remove the directories from a local path, so that it can be published.

    Args:
        name: A hub name or a path.

    Returns:
        The last component of a path, or the unchanged hub name.
    """
    is_path = name.startswith(("~", ".")) or Path(name).is_absolute() or Path(name).exists()
    return Path(name).expanduser().resolve().name if is_path else name


def to_relative_name(name: str) -> str:
    """Convert a model's name to one that works in a code sample and reveals no absolute path.

    Args:
        name: A hub name or a path.

    Returns:
        The path relative to the working directory, if it is inside it and the working directory is not an
        ancestor of the home directory, where it could contain a user name. Otherwise `redact_path(name)`.
    """
    path, working_directory = Path(name).expanduser().resolve(), Path.cwd().resolve()
    is_inside = path.exists() and working_directory in path.parents
    if is_inside and working_directory not in Path.home().resolve().parents:
        return path.relative_to(working_directory).as_posix()
    return redact_path(name)


def redact_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Apply `redact_path` to every setting that may be a path.

    Args:
        values: Settings as plain values, at any depth.

    Returns:
        A redacted copy.
    """
    redacted = dict(values)
    for name, value in values.items():
        if isinstance(value, dict):
            redacted[name] = redact_settings(value)
        elif isinstance(value, str) and is_path_setting(name):
            redacted[name] = redact_path(value)
        elif isinstance(value, list) and is_path_setting(name):
            redacted[name] = list(map(redact_path, value))
    return redacted


def count_rows(table: pd.DataFrame) -> dict[str, Any]:
    """Count a table's rows, in total and by corpus, source, dataset and split.

    Args:
        table: The table.

    Returns:
        The total as `rows`. If the table has any of those columns, also their names as `by`, such as
        "corpus/split", and the counts as `groups`, under keys such as "convai2/train".
    """
    counts: dict[str, Any] = {"rows": len(table)}
    if columns := [column for column in ("corpus", "source", "dataset", "split") if column in table]:
        sizes = table[columns].astype(str).value_counts().sort_index()
        counts["by"] = "/".join(columns)
        counts["groups"] = {"/".join(group): int(size) for group, size in sizes.items()}
    return counts


def get_versions() -> dict[str, str]:
    """Look up the versions of the software that can affect results.

    Returns:
        The versions of Python, fairdialog and `DEPENDENCIES`, by name.
    """
    versions = {"python": platform.python_version(), "fairdialog": fairdialog.__version__}
    return versions | {package: version(package) for package in DEPENDENCIES}


def describe_hardware() -> dict[str, Any]:
    """Describe this machine, without its host name.

    Returns:
        Its `system`, `processor`, available `cores`, `memory_gb` and `accelerator`. The accelerator is None
        if there is none, or if this process has not imported torch and so has used none.
    """
    import psutil

    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text(encoding="utf-8").splitlines() if cpuinfo_path.is_file() else []
    processors = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    torch = sys.modules.get("torch")
    accelerator = None
    if torch and torch.cuda.is_available():
        accelerator = torch.cuda.get_device_name()
    elif torch and torch.backends.mps.is_available():
        accelerator = "mps"
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processors[0] if processors else platform.processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "accelerator": accelerator,
    }


def get_peak_memory_gb() -> float:
    """Look up this process's peak resident memory.

    Returns:
        The peak in gigabytes (10^9 bytes), rounded to two decimals.
    """
    if sys.platform == "win32":
        import psutil

        return round(psutil.Process().memory_info().peak_wset / 1e9, 2)
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9, 2)
