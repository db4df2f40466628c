"""A cache of expensive results, each under a key of its arguments and of the code that computes it."""

import hashlib
import inspect
import logging
import operator
import re
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from fairdialog.data.digests import hash_file
from fairdialog.data.output import write_atomically
from fairdialog.pipeline.artifacts import hold_lock, parse_parquet, read_json, serialise_parquet, write_json
from fairdialog.pipeline.cache.fingerprint import Fingerprint, compute_fingerprint

log = logging.getLogger(__name__)

MIN_LOGGED_REUSE_SECONDS = 20  # a cache hit is logged if the result took at least this long to compute


def get_device_type() -> str:
    """Find the type of device on which models run. This imports torch.

    Returns:
        "cuda", "mps" or "cpu".
    """
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def compute_cache_key(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Compute the name under which a call's result is cached.

    Args:
        function: The function.
        args: Its positional arguments.
        kwargs: Its keyword arguments.

    Returns:
        The function's name, for readability, and a digest of its code, its arguments, the versions of torch
        and transformers and, if the code imports a model library, the device type.

    Raises:
        RunError: If an argument's type cannot be part of a cache key.
        TypeError: If the arguments do not match the function's signature.
    """
    fingerprint = Fingerprint([function, inspect.signature(function).bind(*args, **kwargs).arguments])
    uses_models = fingerprint.modules.keys() & {"torch", "transformers", "accelerate"}
    platform = [version("torch"), version("transformers"), get_device_type() if uses_models else None]
    name = re.sub(r"\W", "", getattr(function, "__name__", "call"))
    return f"{name}-{compute_fingerprint([fingerprint.digest, platform])[:24]}"


class ResultCache:
    """A directory of results that processes can share.

    A result is the file KEY.parquet or the directory KEY. It is complete once its receipt, KEY.json, exists.
    The receipt is written last, and holds the computation's `seconds` and the result's `sha256` or `sizes`.

    Args:
        directory: The cache's directory, which is created on first use.
        call: Executes a function, as `call(function, *args, **kwargs)`.

    Attributes:
        directory: The cache's directory.
        reused_seconds: The total computation time of the results that this object read and did not compute.
    """

    def __init__(self, directory: Path, call: Callable[..., Any] = operator.call) -> None:
        self.directory = directory
        self.reused_seconds = 0.0
        self._call = call
        self._seen_keys: set[str] = set()

    def get_table(self, function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Read a function's table from the cache, computing it first if it is missing or damaged.

        Args:
            function: A function that returns a DataFrame.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The table as Parquet restores it, so that a cache miss and a cache hit return equal tables.

        Raises:
            RunError: If an argument's type cannot be part of a cache key, or the result is not a DataFrame.
        """
        key = compute_cache_key(function, args, kwargs)
        path = self.directory / f"{key}.parquet"
        with self._lock_key(key):
            receipt = self._read_receipt(key)
            if receipt and path.is_file() and hash_file(path) == receipt["sha256"]:
                self._record_reuse(key, receipt)
            else:
                start_time = time.monotonic()
                content = serialise_parquet(self._call(function, *args, **kwargs))
                write_atomically(path, content)
                self._write_receipt(key, start_time, sha256=hashlib.sha256(content).hexdigest())
            return parse_parquet(path.read_bytes())

    def get_directory(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Path:
        """Find the directory that a function fills, calling it first if the directory is incomplete.

        The files of an interrupted call are kept, so that the function can resume from them.

        Args:
            function: A function that is called as `function(directory, *args, **kwargs)`.
            *args: Its positional arguments, after the directory.
            **kwargs: Its keyword arguments.

        Returns:
            The filled directory.

        Raises:
            RunError: If an argument's type cannot be part of a cache key.
        """
        key = compute_cache_key(function, (None, *args), kwargs)
        path = self.directory / key
        with self._lock_key(key):
            receipt = self._read_receipt(key)
            if receipt and path.is_dir() and _matches_receipt(path, receipt):
                self._record_reuse(key, receipt)
                return path
            if receipt:  # The result was damaged after it was completed, so resuming from it is unsafe.
                (self.directory / f"{key}.json").unlink()
                shutil.rmtree(path, ignore_errors=True)
            start_time = time.monotonic()
            path.mkdir(exist_ok=True)
            self._call(function, path, *args, **kwargs)
            self._write_receipt(key, start_time, sizes=_get_file_sizes(path))
            return path

    def contains(self, directory: Path) -> bool:
        """Check whether a directory is a complete, intact result, or is inside one.

        Args:
            directory: A directory.

        Returns:
            True if the result has a receipt, and all its files still have their recorded sizes.
        """
        if not directory.is_dir() or self.directory not in directory.parents:
            return False
        key = directory.relative_to(self.directory).parts[0]
        receipt = self._read_receipt(key)
        return receipt is not None and _matches_receipt(self.directory / key, receipt)

    def _lock_key(self, key: str) -> AbstractContextManager[None]:
        return hold_lock(
            self.directory / ".locks" / key,
            on_wait=lambda: log.info("Waiting for another process, which is computing %s", key),
            delay_seconds=1,
        )

    def _read_receipt(self, key: str) -> dict[str, Any] | None:
        path = self.directory / f"{key}.json"
        return read_json(path) if path.is_file() else None

    def _write_receipt(self, key: str, start_time: float, **checks: Any) -> None:
        self._seen_keys.add(key)
        write_json(self.directory / f"{key}.json", {"seconds": time.monotonic() - start_time, **checks})

    def _record_reuse(self, key: str, receipt: dict[str, Any]) -> None:
        if key not in self._seen_keys:
            self._seen_keys.add(key)
            self.reused_seconds += receipt["seconds"]
            if receipt["seconds"] >= MIN_LOGGED_REUSE_SECONDS:
                log.info("Reusing %s, which took %.0f s", key, receipt["seconds"])


def _matches_receipt(directory: Path, receipt: dict[str, Any]) -> bool:
    return receipt["sizes"].items() <= _get_file_sizes(directory).items()


def _get_file_sizes(directory: Path) -> dict[str, int]:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.stat().st_size for path in paths}
