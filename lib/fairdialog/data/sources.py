"""Open and validate corpus files: from a checksummed download, a local copy or the bundled sample."""

import hashlib
import io
import json
import os
import tarfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import TextIO

import pandas as pd

from fairdialog.data.digests import hash_file

SAMPLE_DIRECTORY = Path(__file__).resolve().parent / "sample"
# What a parser can raise on a malformed file.
_PARSE_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, tarfile.TarError)


class DataError(ValueError):
    """Data is missing or malformed. The message names the source and, where possible, the remedy."""


@dataclass(frozen=True)
class Release:
    """A published file or archive, pinned by one of two checksums.

    Attributes:
        url: The download URL.
        sha256: The SHA-256 digest of the file, if it is known.
        git_blob_sha1: The file's git object hash, which is used if there is no `sha256`.
    """

    url: str
    sha256: str | None = None
    git_blob_sha1: str | None = None

    @property
    def is_archive(self) -> bool:
        """Whether the release is a gzipped tar archive."""
        return self.url.endswith((".tgz", ".tar.gz"))

    def matches_checksum(self, path: Path) -> bool:
        """Check a local file against the pinned checksum.

        Args:
            path: The file.

        Returns:
            True if the file has the published content.

        Raises:
            OSError: If the file cannot be read.
        """
        if self.sha256:
            return hash_file(path) == self.sha256
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == self.git_blob_sha1

    def fetch_file(self) -> Path:
        """Verify the cached copy, and download the release if that copy is missing or corrupt.

        The cache is the directory in `FAIRDIALOG_CACHE`, or else the operating system's cache directory.

        Returns:
            The path of the cached copy.

        Raises:
            OSError: If the download fails.
            ValueError: If the download does not match the checksum.
        """
        import pooch  # not needed for a local data directory

        cache_directory = Path(
            os.environ.get("FAIRDIALOG_CACHE") or pooch.os_cache("fairdialog")
        ).expanduser()
        checksum = self.sha256 or self.git_blob_sha1 or ""
        path = cache_directory / f"{checksum[:16]}-{self.url.rpartition('/')[2]}"
        if path.is_file() and self.matches_checksum(path):
            return path
        path.unlink(missing_ok=True)
        pooch.retrieve(self.url, self.sha256, fname=path.name, path=cache_directory)
        if not self.sha256 and not self.matches_checksum(path):  # pooch cannot verify git object hashes
            path.unlink()
            raise ValueError("the hash of the downloaded file does not match the known hash")
        return path


@dataclass(frozen=True)
class DataSource:
    """Where corpora are read from. `DataSource()` downloads, and `DataSource(directory)` never does.

    Attributes:
        directory: The absolute path of a local copy, or None to download.
    """

    directory: Path | None = None

    def __post_init__(self) -> None:
        if self.directory is not None:
            object.__setattr__(self, "directory", Path(self.directory).expanduser().resolve())

    @classmethod
    def sample(cls) -> "DataSource":
        """Create the source for the bundled, model-written sample.

        Returns:
            A source whose directory is `SAMPLE_DIRECTORY`.
        """
        return cls(SAMPLE_DIRECTORY)

    @contextmanager
    def open_path(self, name: str, require_checksum: bool = False) -> Iterator[Path]:
        """Locate a file, and convert any parsing error in the `with` block to a `DataError`.

        Args:
            name: The file's path relative to the data directory, such as "swag/val.csv".
            require_checksum: Whether a local copy that differs from the release is an error. By default it
                is a warning, so that a partial copy can be used.

        Yields:
            The path of the file, or of the downloaded archive that contains it.

        Raises:
            DataError: If the file is missing, cannot be downloaded, is empty or truncated, or fails to parse.
        """
        path = self._download_file(name) if self.directory is None else self.directory / name
        if not path.is_file():
            raise DataError(f"{path} is missing. {self._describe_remedy(name)}")
        try:
            if self.directory is not None:
                self._check_local_copy(name, path, require_checksum)
            yield path
        except _PARSE_ERRORS as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip()
            remedy = self._describe_remedy(name)
            raise DataError(f"Cannot read {name} from {path}: {cause}. {remedy}") from error

    @contextmanager
    def open(self, name: str, require_checksum: bool = False) -> Iterator[TextIO]:
        """Open a file as UTF-8 text, and convert any parsing error in the `with` block to a `DataError`.

        Args:
            name: The file's path relative to the data directory.
            require_checksum: As for `open_path`.

        Yields:
            The open file. Only a line feed ends a line, because some turns contain carriage returns.

        Raises:
            DataError: As for `open_path`, or if the downloaded archive does not contain the file.
        """
        with self.open_path(name, require_checksum) as path:
            if self.directory is not None or not find_release(name).is_archive:
                with path.open(encoding="utf-8-sig", newline="\n") as file:
                    yield file
                return
            # Reading from the verified archive leaves no extracted copy that could become stale.
            with tarfile.open(path) as archive:
                file_name = PurePosixPath(name).name
                candidates = (member for member in archive if PurePosixPath(member.name).name == file_name)
                member = next(candidates, None)
                content = archive.extractfile(member) if member else None
                if content is None:
                    raise KeyError(file_name)
                yield io.TextIOWrapper(content, encoding="utf-8-sig", newline="\n")

    def _download_file(self, name: str) -> Path:
        try:
            return find_release(name).fetch_file()
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot download {name}: {error}. {self._describe_remedy(name)}") from error

    def _check_local_copy(self, name: str, path: Path, require_checksum: bool) -> None:
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        release = find_release(name)
        has_checksum = self.directory != SAMPLE_DIRECTORY and not release.is_archive and bool(release.sha256)
        if has_checksum and release.matches_checksum(path):
            return
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if path.suffix not in (".json", ".jsonl") and file.read() != b"\n":
                raise ValueError("its last line has no line ending, so it is probably truncated")
        if not has_checksum:
            return
        if require_checksum:
            raise ValueError("its checksum does not match the published file")
        warnings.warn(f"The local {name} differs from the published file, {release.url}", stacklevel=1)

    def _describe_remedy(self, name: str) -> str:
        release = find_release(name)
        action = f"extract {PurePosixPath(name).name} from it" if release.is_archive else "save it"
        instruction = f"Download {release.url} and {action} as DIR/{name}"
        if self.directory is None:
            return f"Retry, or fetch it manually: {instruction}, then pass --data DIR."
        if self.directory == SAMPLE_DIRECTORY:
            return f"The bundled sample has no usable copy. {instruction}, then use --profile cpu --data DIR."
        return f"{instruction}, where DIR is the --data directory; or omit --data to download everything."


def find_release(name: str) -> Release:
    """Look up a file's release in sources.json, where an archive is listed under its directory's name.

    Args:
        name: The file's path relative to the data directory.

    Returns:
        The release of the file, or of the archive that contains it.

    Raises:
        KeyError: If sources.json lists neither the file nor its directory.
    """
    releases = json.loads(files(__package__).joinpath("sources.json").read_text(encoding="utf-8"))
    return Release(**(releases.get(name) or releases[name.partition("/")[0]]))


def read_csv_columns(path: Path, columns: list[str], separator: str = ",") -> pd.DataFrame:
    """Read columns of a delimited file as strings, so that a text such as "NA" or "007" is preserved.

    Args:
        path: A UTF-8 file with a header.
        columns: The names of the columns to read.
        separator: The field separator.

    Returns:
        The columns, in the file's order.

    Raises:
        ValueError: If a column is missing, or the file is empty, malformed or has no rows. Inside
            `DataSource.open_path`, this becomes a `DataError`.
    """
    table = pd.read_csv(
        path, sep=separator, usecols=columns, dtype=str, na_filter=False, encoding="utf-8-sig"
    )
    if table.empty:
        raise ValueError("it has a header but no rows")
    return table


def check_split(split: str, choices: tuple[str, ...]) -> None:
    """Check that a corpus has a split.

    Args:
        split: The requested split.
        choices: The corpus's splits.

    Raises:
        ValueError: If `split` is not one of `choices`.
    """
    if split not in choices:
        raise ValueError(f"Unknown split {split!r}: choose from {', '.join(choices)}.")


def check_values(column: pd.Series, allowed_values: Iterable[str]) -> None:
    """Check that a categorical column contains only known values.

    Args:
        column: The column, whose name appears in the error message.
        allowed_values: The valid values.

    Raises:
        ValueError: If a value is not allowed. The message names the first such row, counting from 1.
    """
    is_invalid = ~column.isin(list(allowed_values))
    if is_invalid.any():
        row_index = int(is_invalid.argmax())
        raise ValueError(f"row {row_index + 1} has the unknown {column.name} {column.iloc[row_index]!r}")
