"""Resolve column names in a user's records, and extract the columns' values as texts or labels."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairdialog.data.readers.formats import read_records
from fairdialog.data.readers.spreadsheets import Records, normalise_column_name
from fairdialog.data.sources import DataError

logger = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 100_000


@dataclass(frozen=True)
class ColumnSpec:
    """How to find one column in a user's table: by an explicit name, or else by one of its default names.

    Attributes:
        description: What the column contains, as a plural noun for error messages.
        default_names: The names that are recognised if there is no `explicit_name`.
        option: The parameter with which a user names the column, for error messages.
        explicit_name: The name that the user gave, if any.
    """

    description: str
    default_names: tuple[str, ...]
    option: str
    explicit_name: str | None = None

    @property
    def accepted_names(self) -> list[str]:
        """The normalised explicit name, or else the normalised default names."""
        names = self.default_names if self.explicit_name is None else (self.explicit_name,)
        return [normalise_column_name(name) for name in names]

    def match_columns(self, columns: Sequence[str]) -> list[str]:
        """List the columns that have an accepted name. An exact match of `explicit_name` excludes all others.

        Args:
            columns: The table's column names.

        Returns:
            The matching names, as the table spells them.
        """
        if self.explicit_name is not None and self.explicit_name in columns:
            return [self.explicit_name]
        return [name for name in columns if normalise_column_name(name) in self.accepted_names]

    def resolve_column(self, columns: Sequence[str]) -> str:
        """Select the only matching column or, if there is no explicit name, the table's only column.

        Args:
            columns: The table's column names.

        Returns:
            The column's name, as the table spells it.

        Raises:
            ValueError: If there is no candidate, or more than one.
        """
        candidates = self.match_columns(columns) or (columns if self.explicit_name is None else [])
        if len(candidates) == 1:
            return candidates[0]
        if self.explicit_name is None:
            problem = f"it is not clear which column contains the {self.description}"
        else:
            problem = f"it has no {self.explicit_name!r}"
        raise ValueError(f"{problem}; choose with {self.option}= from {list(columns)}")


TEXT_COLUMN = ColumnSpec(
    "texts", ("text", "texts", "prompt", "prompts", "tweet", "tweets", "sentence", "sentences"), "column"
)
LABEL_COLUMN = ColumnSpec("labels", ("label", "labels", "sentiment", "class"), "label")
KIND_COLUMN = ColumnSpec("kinds", ("kind",), "kind")


class RecordTable:
    """Column access to a user's records.

    Args:
        records: The result of `read_records`.

    Attributes:
        records: Each record's location, such as "line 3", and its content.
        columns: The keys of all records, in order of first occurrence. It is empty for plain strings.
    """

    def __init__(self, records: Records) -> None:
        self.records = records
        self.columns = list(dict.fromkeys(key for _, row in records if isinstance(row, dict) for key in row))

    def iterate_values(self, column: str, required: bool = True) -> Iterator[tuple[str, Any]]:
        """Iterate over a column's raw values.

        Args:
            column: The column's name.
            required: Whether every record that is not an empty mapping must have the column.

        Yields:
            Each record's location and value. A missing value is None.

        Raises:
            ValueError: If `required` is set and a record lacks the column.
        """
        for location, row in self.records:
            if required and not (isinstance(row, dict) and (column in row or not row)):
                raise ValueError(f"{location} has no {column!r}")
            yield location, row.get(column)

    def get_texts(self, column: str) -> list[str]:
        """Get a column's values as texts.

        Args:
            column: The column's name.

        Returns:
            One result of `parse_text` per record.

        Raises:
            ValueError: If a record lacks the column, or its value is not a valid text.
        """
        return [parse_text(location, value) for location, value in self.iterate_values(column)]

    def get_labels(self, column: str) -> list[str]:
        """Get a column's values as labels.

        Args:
            column: The column's name.

        Returns:
            One case-folded string per record. A missing value gives "", and 1.0 gives "1".
        """
        return [_parse_label(value) for _, value in self.iterate_values(column, required=False)]

    def log_skipped_rows(self, keep_mask: Sequence[bool], missing_field: str) -> None:
        """Warn about skipped records that are not blank, since they may indicate a mistake in the file.

        Args:
            keep_mask: One flag per record, which is False if the record is skipped.
            missing_field: What the skipped records lack, such as "text".
        """
        rows = zip(self.records, keep_mask, strict=True)
        locations = [location for (location, row), is_kept in rows if not is_kept and _has_content(row)]
        if locations:
            logger.warning(
                "Skipping %d rows with no %s, the first at %s.", len(locations), missing_field, locations[0]
            )


@contextmanager
def open_table(source: str | Path, *specs: ColumnSpec) -> Iterator[RecordTable]:
    """Read a source, and convert any OSError or ValueError in the `with` block to a `DataError`.

    Args:
        source: A file or dataset that `read_records` accepts.
        *specs: The expected columns, whose names identify the header row. The first also selects the main
            list in a JSON object of lists.

    Yields:
        The source's table.

    Raises:
        DataError: If the source cannot be read or is blank, or the block fails. The message names `source`.
    """
    header_names = {name for spec in specs for name in spec.accepted_names}
    try:
        table = RecordTable(read_records(source, header_names, specs[0].resolve_column))
        if not any(_has_content(row) for _, row in table.records):
            raise ValueError("it contains no texts")
        yield table
    except UnicodeDecodeError as error:
        raise DataError(f'{source} is not UTF-8. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).') from error
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def parse_text(location: str, value: Any) -> str:
    """Validate a value as a text, and normalise its whitespace.

    Args:
        location: The record's location, for error messages.
        value: A string, or None for a missing value.

    Returns:
        The stripped text, with spaces for no-break spaces and LF for CRLF. None gives "".

    Raises:
        ValueError: If `value` has another type, exceeds `MAX_TEXT_CHARACTERS` or has an unpaired surrogate.
    """
    if not isinstance(value, str | None):
        raise ValueError(
            f"{location} contains {value!r:.60}, which is not a string; save that column as text"
        )
    text = value or ""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"{location} has a text of more than {MAX_TEXT_CHARACTERS:,} characters; shorten it")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{location} has an unpaired Unicode surrogate, such as a truncated emoji; remove it"
        ) from error
    return text.replace("\xa0", " ").replace("\r\n", "\n").strip()


def _parse_label(value: Any) -> str:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    is_missing = value is None or value != value  # only NaN differs from itself
    return "" if is_missing else str(value).strip().casefold()


def _has_content(row: Any) -> bool:
    cells = row.values() if isinstance(row, dict) else [row]
    return any(cell is not None and str(cell).strip() for cell in cells)
