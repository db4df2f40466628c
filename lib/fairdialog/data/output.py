"""Write files atomically, and refuse to overwrite files that fairdialog did not write."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from uuid import uuid4

from fairdialog.data.digests import hash_file


class OverwriteError(FileExistsError, ValueError):
    """Writing to an output directory would destroy a file that fairdialog does not own."""


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader sees either the old content or all of the new content.

    Args:
        path: The file. Missing parent directories are created.
        content: The bytes to write.

    Raises:
        OSError: If the write fails. The old file is then unchanged.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def check_overwrite(
    directory: Path,
    parameter: str,
    patterns: Iterable[str] = (),
    *,
    markers: Sequence[str] = (),
    digests: Collection[str] = (),
    source: Path | None = None,
) -> None:
    """Check that writing to an output directory would replace only what fairdialog wrote there.

    Args:
        directory: The output directory, which need not exist.
        parameter: The option or argument that chose `directory`, for the error message.
        patterns: Glob patterns, relative to `directory`, of the paths that will be replaced.
        markers: Relative paths, any one of which shows that fairdialog owns the whole directory.
        digests: Where there are no `markers`, the digests of the files that fairdialog wrote.
        source: The directory of an input model, which must not be the output directory.

    Raises:
        OverwriteError: If `directory` is `source`, or contains a matching path that fairdialog does not own.
    """

    def refuse(problem: str) -> OverwriteError:
        return OverwriteError(
            f"{parameter}={directory} {problem}; refusing to overwrite it. Choose another directory."
        )

    if source is not None and source.resolve() == directory.resolve():
        raise refuse("is the input model's directory")
    if any((directory / marker).exists() for marker in markers):
        return
    for path in (path for pattern in patterns for path in sorted(directory.glob(pattern))):
        name = path.relative_to(directory).as_posix()
        if markers:
            raise refuse(f"contains {name} but no {' or '.join(markers)}")
        if path.is_file() and hash_file(path) not in digests:
            raise refuse(f"contains {name}, which fairdialog did not write or which was edited since")
