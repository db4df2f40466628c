"""Read a user's file or dataset, in any supported format, as a list of records."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from fairdialog.data.readers.spreadsheets import (
    Records,
    get_uncompressed_size,
    parse_delimited_records,
    read_workbook_records,
)

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
MAX_SOURCE_BYTES = 256 * 2**20  # after decompression
_DATASET_ID = re.compile(r"[\w.-]+/[\w.-]+(:[\w.-]+)?")


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """Split a source such as "book.xlsx#Sheet1" at its last "#", unless a path with that full name exists.

    Args:
        source: A path or dataset id, optionally followed by "#" and the name of a sheet or split.

    Returns:
        The path with "~" expanded, and the name of the sheet or split, or None.
    """
    path = Path(source).expanduser()
    base_path, separator, fragment = str(path).rpartition("#")
    return (Path(base_path), fragment) if separator and not path.exists() else (path, None)


def read_records(
    source: str | Path, header_names: Collection[str], select_column: Callable[[list[str]], str]
) -> Records:
    """Read a file by its suffix, or a dataset through the `datasets` library.

    Args:
        source: A file with one of `SUFFIXES`, or a dataset's directory or "owner/name[:config]" id. A suffix
            "#name" selects a sheet or a split; the default split is "train".
        header_names: Normalised column names, any of which identifies a table's header row.
        select_column: Selects the main key of a JSON object of lists. Lists of other lengths are ignored.

    Returns:
        Each record's location and content, which is a single value or a mapping from column to value.

    Raises:
        OSError: If the file cannot be read.
        ValueError: If the source is malformed, has an unknown suffix or exceeds `MAX_SOURCE_BYTES`.
    """
    path, fragment = split_source(source)
    suffix = path.suffix.lower()
    is_id = isinstance(source, str) and _DATASET_ID.fullmatch(path.as_posix()) and not suffix[1:].isalpha()
    if path.is_dir() or (is_id and not path.exists() and suffix not in SUFFIXES):
        return _read_dataset(path, fragment or "train")
    if suffix not in SUFFIXES:
        raise ValueError(f"its name must end in one of {', '.join(SUFFIXES)}")
    _check_size(path.stat().st_size)
    if suffix == ".xlsx":
        _check_size(get_uncompressed_size(path))
        return read_workbook_records(path, fragment, header_names)
    if fragment:
        raise ValueError(f"only a workbook or a dataset has sheets or splits, so omit '#{fragment}'")
    if suffix == ".parquet":
        return _read_parquet(path)
    content = path.read_text(encoding="utf-8-sig")
    if "\0" in content:
        raise ValueError("it contains NUL characters; save it as UTF-8 text")
    if suffix == ".txt":
        return _number_records("line", content.split("\n"))
    if suffix == ".jsonl":
        lines = _number_records("line", content.split("\n"))
        return [(location, _parse_json(line, location)) for location, line in lines if line.strip()]
    if suffix == ".json":
        return _extract_json_records(_parse_json(content, "it"), select_column) if content.strip() else []
    return parse_delimited_records(content, ",;\t|" if suffix == ".csv" else "\t,;|", header_names)


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_SOURCE_BYTES:
        raise ValueError(f"its content exceeds the limit of {MAX_SOURCE_BYTES // 2**20} MB; use a subset")


def _read_parquet(path: Path) -> Records:
    rows, byte_count = [], 0
    with path.open("rb") as file:
        # Measure the decoded batches: the size in the metadata counts a repeated text only once.
        for batch in pq.ParquetFile(file).iter_batches(256):
            byte_count += batch.nbytes
            _check_size(byte_count)
            rows += batch.to_pylist()
    return _number_records("row", rows)


def _read_dataset(path: Path, split: str) -> Records:
    """Stream a dataset's split, replacing class indices by their names."""
    import datasets  # slow to import

    name, _, config = (str(path), "", "") if path.is_dir() else path.as_posix().partition(":")
    rows, byte_count = [], 0
    try:
        builder = datasets.load_dataset_builder(name, config or None)
        if builder.name == "csv":  # by default, it reads "NA" as a missing value
            builder = datasets.load_dataset_builder(name, config or None, na_filter=False)
        stream = builder.as_streaming_dataset(split)
        class_names = {
            column: feature.names
            for column, feature in (stream.features or {}).items()
            if isinstance(feature, datasets.ClassLabel)
        }
        for row in stream:
            byte_count += len(str(row))
            _check_size(byte_count)
            labels = {
                column: None if row[column] in (None, -1) else names[row[column]]
                for column, names in class_names.items()
            }
            rows.append(row | labels)
    except (OSError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise ValueError(f"it is not a file, and the datasets library cannot load it ({cause})") from error
    return _number_records("row", rows)


def _number_records(unit: str, values: list[Any]) -> Records:
    return [(f"{unit} {number}", value) for number, value in enumerate(values, 1)]


def _parse_json(text: str, location: str) -> Any:
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{location} is not valid JSON ({error})") from error


def _extract_json_records(document: Any, select_column: Callable[[list[str]], str]) -> Records:
    """Accept a list, an object of columns, an object that wraps one list of objects, or one conversation."""
    if isinstance(document, dict):
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        has_objects = any(isinstance(entry, dict) for entries in lists.values() for entry in entries)
        if len(lists) == 1 and has_objects:
            ((key, entries),) = lists.items()
            document = [document] if key == "messages" and "role" in entries[0] else entries
        elif lists:
            row_count = len(lists[select_column(list(lists))])
            columns = {key: values for key, values in lists.items() if len(values) == row_count}
            document = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not isinstance(document, list):
        raise ValueError("it must contain a list of strings or of objects")
    return _number_records("entry", document)
