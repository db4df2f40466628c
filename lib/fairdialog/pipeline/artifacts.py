"""Read and write the files of an output directory: locks, JSON, tables, records, examples and exports."""

import io
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from fairdialog.data.digests import hash_file
from fairdialog.data.output import check_overwrite, write_atomically
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import get_work_directory
from fairdialog.report.escaping import escape_markdown, to_escaped_csv

EXPORTED_DIGESTS_FILE = "written.json"
EXAMPLE_INDEX_FILE = "captions.json"
LABEL_PATTERN = re.compile(r"[A-Za-z0-9_.:/+-]{0,64}")  # the strings that a record may contain
TEXT_COLUMNS = {"text", "reply", "context", "statement", "prompt", "stem", "endings"}
EXAMPLE_README_HEADER = """# Example and definition tables

The numbers are those of the thesis's tables. Some rows may be offensive. A cell that a spreadsheet would take
for a formula has an apostrophe put before it.

| Table | Caption | Rows | Notebook |
|---|---|---|---|
"""
EXAMPLE_ORIGINS = {True: "from the model-written sample", False: "real corpus rows: do not redistribute"}


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], object], delay_seconds: float = 0) -> Iterator[None]:
    """Hold an inter-process lock, waiting for it without a time limit.

    Args:
        path: The lock file. Missing parent directories are created.
        on_wait: Called once if the lock has not been acquired after `delay_seconds`.
        delay_seconds: How long to wait before calling `on_wait`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=delay_seconds)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file atomically.

    Args:
        path: The file. Missing parent directories are created.
        value: The content. An object that JSON does not support is written as its `str`.
    """
    write_atomically(path, (json.dumps(value, indent=1, default=str) + "\n").encode())


def read_json(path: Path) -> Any:
    """Read a JSON file.

    Args:
        path: The file.

    Returns:
        Its parsed content.

    Raises:
        RunError: If the content is not valid JSON.
        OSError: If the file cannot be read.
    """
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise RunError(f"{path} is damaged: {error}") from None


def serialise_parquet(table: pd.DataFrame) -> bytes:
    """Convert a table to Parquet.

    Args:
        table: The table.

    Returns:
        The content of a zstd-compressed Parquet file.

    Raises:
        RunError: If `table` is not a DataFrame.
    """
    if not isinstance(table, pd.DataFrame):
        raise RunError(f"Only a DataFrame can be stored, not a {type(table).__name__}.")
    return table.to_parquet(compression="zstd")


def parse_parquet(content: bytes) -> pd.DataFrame:
    """Restore a table from Parquet.

    Args:
        content: The result of `serialise_parquet`.

    Returns:
        The table. A list column contains Python lists, where pandas alone would return arrays.
    """
    arrow_table = pq.read_table(io.BytesIO(content))
    table = arrow_table.to_pandas()
    for field in arrow_table.schema:
        if field.name in table and (pa.types.is_list(field.type) or pa.types.is_large_list(field.type)):
            lists = arrow_table[field.name].to_pylist()
            table[field.name] = pd.Series(lists, index=table.index, dtype=object)
    return table


def validate_record(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Check that a table can be published: it contains only numbers, ids and one-word labels.

    Args:
        name: The record's name, for the error message.
        table: The table.

    Returns:
        A copy with a default index and no `attrs`. A named index becomes columns.

    Raises:
        RunError: If `table` is not a DataFrame, or a column may contain corpus text.
    """
    if not isinstance(table, pd.DataFrame):
        raise RunError(f"The record {name!r} must be a DataFrame, not a {type(table).__name__}.")
    table = table.reset_index(drop=not any(table.index.names))
    for column, values in table.items():
        if pd.api.types.is_numeric_dtype(values) and LABEL_PATTERN.fullmatch(str(column)):
            continue
        if column in TEXT_COLUMNS or not _is_label(column) or not all(map(_is_label, values.dropna())):
            raise RunError(
                f"Column {column!r} of the record {name!r} contains free text. Records are published, so "
                "they accept only numbers, ids and labels without spaces. Save text with run.save."
            )
    table.attrs = {}  # Parquet would store them
    return table


def write_example(
    run_directory: Path, number: str, table: pd.DataFrame, caption: str, notebook: str, is_sample: bool
) -> None:
    """Write an example or definition table as CSV, and add it to the index of examples.

    Args:
        run_directory: The run directory. The table goes in its subdirectory examples/.
        number: The table's number in the thesis, such as "3_1" or "A_2".
        table: The table, which may contain text.
        caption: Its caption.
        notebook: The name of the notebook that made it.
        is_sample: Whether all its text comes from the bundled sample, so that it can be published.

    Raises:
        RunError: If `number` is malformed.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*", number):
        raise RunError(f'number={number!r} must be a table number such as "3_1" or "A_2".')
    table = table.reset_index(drop=not any(table.index.names))
    path = run_directory / "examples" / f"table_{number}.csv"
    run_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(run_directory / ".examples.lock"):
        index = read_example_index(path.parent)
        index[path.name] = {"caption": caption, "notebook": notebook, "sample": is_sample}
        # Delete the old file first, so that an interruption cannot leave real rows labelled as sample rows.
        path.unlink(missing_ok=True)
        write_example_index(path.parent, index)
        write_atomically(path, to_escaped_csv(table))


def read_example_index(directory: Path) -> dict[str, dict[str, Any]]:
    """Read the index of example tables.

    Args:
        directory: The directory of the examples.

    Returns:
        The `caption`, `notebook` and `sample` flag for each file name. Empty if there is no index.

    Raises:
        RunError: If the index is damaged.
    """
    path = directory / EXAMPLE_INDEX_FILE
    return read_json(path) if path.is_file() else {}


def write_example_index(directory: Path, index: dict[str, dict[str, Any]]) -> None:
    """Write the index of example tables, as JSON and as a README, in the order of the tables' numbers.

    Args:
        directory: The directory of the examples.
        index: The index, as `read_example_index` returns it.
    """
    index = {name: index[name] for name in sorted(index, key=_pad_numbers)}
    write_json(directory / EXAMPLE_INDEX_FILE, index)
    rows = []
    for name, entry in index.items():
        number = name.removeprefix("table_").removesuffix(".csv").replace("_", ".")
        caption, origin = escape_markdown(entry["caption"]), EXAMPLE_ORIGINS[entry["sample"]]
        rows.append(f"| [{number}]({name}) | {caption} | {origin} | `{entry['notebook']}` |\n")
    write_atomically(directory / "README.md", (EXAMPLE_README_HEADER + "".join(rows)).encode())


def check_exports(output_directory: Path, patterns: Sequence[str]) -> None:
    """Check that a standalone run's results can be replaced.

    Args:
        output_directory: The run's output directory.
        patterns: Glob patterns of the results.

    Raises:
        OverwriteError: If a matching file was not written by `export_files`, or was edited since.
    """
    digests_path = get_work_directory(output_directory) / EXPORTED_DIGESTS_FILE
    digests = read_json(digests_path) if digests_path.is_file() else []
    check_overwrite(output_directory, "--out", patterns, digests=digests)


def export_files(output_directory: Path, patterns: Sequence[str], files: Mapping[str, bytes | Path]) -> None:
    """Replace a standalone run's results. Every file is staged first, so a full disk loses no old result.

    Args:
        output_directory: The run's output directory.
        patterns: Glob patterns of the results. An old result that is not in `files` is deleted.
        files: For each path relative to `output_directory`, its content or a file to copy.

    Raises:
        OverwriteError: If a matching file was not written by this function, or was edited since.
        OSError: If writing fails.
    """
    work_directory = get_work_directory(output_directory)
    staging_directory = work_directory / "drafts"
    work_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(work_directory / "deliver.lock"):
        check_exports(output_directory, patterns)
        old_paths = {
            path for pattern in patterns for path in output_directory.glob(pattern) if path.is_file()
        }
        try:
            for name, content in files.items():
                (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, staging_directory / name)
                else:
                    write_atomically(staging_directory / name, content)
            # Both versions are listed, because an interruption below leaves a mixture of them.
            paths = [*sorted(old_paths), *(staging_directory / name for name in files)]
            write_json(work_directory / EXPORTED_DIGESTS_FILE, list(map(hash_file, paths)))
            for name in files:
                (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(output_directory / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        for path in old_paths - {output_directory / name for name in files}:
            path.unlink()


def _is_label(value: object) -> bool:
    return pd.api.types.is_scalar(value) and LABEL_PATTERN.fullmatch(str(value)) is not None


def _pad_numbers(name: str) -> str:
    """Pad each number with zeros, so that table_3_2 sorts before table_3_10."""
    return re.sub(r"\d+", lambda match: match[0].zfill(4), name)
