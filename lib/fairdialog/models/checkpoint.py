"""Resolve a model's name or path to a local directory and a revision."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from fairdialog.data.digests import hash_files

CONFIG_AND_TOKENIZER_PATTERNS = ["*.json", "*.txt", "*.model", "*.spm", "*.jinja"]
SAFETENSORS_PATTERN = "model*.safetensors"
PICKLE_PATTERN = "pytorch_model*.bin"
ADAPTER_WEIGHTS_FILE = "adapter_model.safetensors"
TRUST_PICKLE_VARIABLE = "FAIRDIALOG_TRUST_PICKLE"


@dataclass(frozen=True)
class Checkpoint:
    """A model at one revision. Two checkpoints are equal if their names and revisions are.

    Attributes:
        name: The Hub name as it was given, or the last component of a local directory's path.
        revision: The commit on the Hugging Face Hub, or a digest of a local directory's files.
        path: The local directory that contains the model.
    """

    name: str
    revision: str
    path: Path = field(compare=False)

    @classmethod
    def find(cls, model: "str | Path | Checkpoint") -> "Checkpoint":
        """Locate a model and determine its revision, downloading it if necessary.

        Args:
            model: A model directory, a Hub name with an optional `@revision`, or a `Checkpoint`, which is
                returned unchanged.

        Returns:
            The checkpoint.

        Raises:
            FileNotFoundError: If the model cannot be found, or has no weights in a trusted format.
        """
        if isinstance(model, Checkpoint):
            return model
        directory = resolve_model_directory(model)
        if _is_local(model):
            return cls(directory.resolve().name, _compute_revision(directory), directory.resolve())
        return cls(str(model), directory.name, directory)


def resolve_model_directory(model: str | Path | Checkpoint) -> Path:
    """Return the local directory of a model, downloading it if necessary.

    Args:
        model: A model directory, a `Checkpoint`, or a Hub name with an optional `@revision`.

    Returns:
        A directory that contains the model's weights, or an adapter's.

    Raises:
        FileNotFoundError: If a local directory has no config.json, the download fails, or there are no
            weights in a trusted format.
    """
    if isinstance(model, Checkpoint):
        return model.path
    path, is_local = Path(model).expanduser(), _is_local(model)
    if is_local and not (path / "config.json").is_file():
        raise FileNotFoundError(f"{path} is not a model directory: it has no config.json.")
    for pattern in (SAFETENSORS_PATTERN, PICKLE_PATTERN) if is_pickle_trusted() else (SAFETENSORS_PATTERN,):
        directory = path if is_local else _download(str(model), pattern)
        if any(directory.glob(pattern)) or (directory / ADAPTER_WEIGHTS_FILE).is_file():
            return directory
    raise FileNotFoundError(
        f"{str(model)!r} has no safetensors weights. Weights in .bin files are pickles, which can execute "
        f"code when loaded: set {TRUST_PICKLE_VARIABLE}=1 to load them from a model that you trust."
    )


def is_pickle_trusted() -> bool:
    """Return whether FAIRDIALOG_TRUST_PICKLE=1 is set, which allows loading pickled weights."""
    return os.environ.get(TRUST_PICKLE_VARIABLE) == "1"


def find_base_directory(directory: Path) -> Path | None:
    """Locate the base model of an adapter, downloading it if necessary.

    Args:
        directory: A model directory.

    Returns:
        The base model's directory if `directory` contains only an adapter, or else None.

    Raises:
        FileNotFoundError: If the adapter's configuration or its base model cannot be found.
    """
    if any(directory.glob(SAFETENSORS_PATTERN)) or not (directory / ADAPTER_WEIGHTS_FILE).is_file():
        return None
    adapter_config = json.loads((directory / "adapter_config.json").read_bytes())
    return resolve_model_directory(adapter_config["base_model_name_or_path"])


def _is_local(model: str | Path) -> bool:
    """Return whether `model` names a local directory. A `Path` is never interpreted as a Hub name."""
    return isinstance(model, Path) or Path(model).expanduser().is_dir()


def _download(model: str, weights_pattern: str) -> Path:
    """Download a Hub model's top-level configuration, tokenizer and matching weights into the Hub's cache."""
    name, _, revision = model.partition("@")
    patterns = [*CONFIG_AND_TOKENIZER_PATTERNS, weights_pattern]
    try:
        return Path(
            snapshot_download(name, revision=revision or None, allow_patterns=patterns, ignore_patterns="*/*")
        )
    except (OSError, HfHubHTTPError, HFValidationError) as error:
        cause = str(error).strip().splitlines()[0]
        raise FileNotFoundError(
            f"{model!r} is not a directory, and downloading it from the Hugging Face Hub failed: {cause}"
        ) from error


def _compute_revision(directory: Path) -> str:
    """Hash a local model's files, and the revision of its base model if it is an adapter."""
    base_directory = find_base_directory(directory)
    patterns = (*CONFIG_AND_TOKENIZER_PATTERNS, SAFETENSORS_PATTERN, PICKLE_PATTERN, ADAPTER_WEIGHTS_FILE)
    paths = (path for pattern in patterns for path in directory.glob(pattern))
    return hash_files(directory, paths, Checkpoint.find(base_directory).revision if base_directory else "")
