"""SHA-256 digests of files and values, for model revisions, training jobs and cache keys.

Stored files hold these digests (`progress.safetensors` names its job by one), so their definitions are part
of the stored formats.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pandas as pd

MIN_CACHED_BYTES = 2**20  # a smaller file is cheap to read, and may be rewritten within one clock tick


def hash_file(path: Path) -> str:
    """Hash a file's content. A large file is read again only when its size or timestamps change.

    Args:
        path: The file.

    Returns:
        The hexadecimal digest.

    Raises:
        OSError: If the file cannot be read.
    """
    status = path.stat()
    if status.st_size < MIN_CACHED_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return _hash_large_file(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def hash_files(directory: Path, paths: Iterable[Path], prefix: str = "") -> str:
    """Hash the relative names and the contents of several files, in sorted order.

    Args:
        directory: The directory to which the names are relative.
        paths: Files under `directory`.
        prefix: Text that is hashed first, such as the revision of an adapter's base model.

    Returns:
        The hexadecimal digest.

    Raises:
        OSError: If a file cannot be read.
    """
    digest = hashlib.sha256(prefix.encode())
    for path in sorted(set(paths)):
        digest.update(path.relative_to(directory).as_posix().encode() + bytes.fromhex(hash_file(path)))
    return digest.hexdigest()


def hash_values(*values: object) -> str:
    """Hash values by their text form: JSON for a DataFrame, and `repr` for anything else.

    Args:
        *values: DataFrames, or values whose `repr` is the same in every process.

    Returns:
        The hexadecimal digest.
    """
    texts = (value.to_json() if isinstance(value, pd.DataFrame) else repr(value) for value in values)
    return hashlib.sha256("".join(texts).encode()).hexdigest()


@cache
def _hash_large_file(path: Path, *status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
