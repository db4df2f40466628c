"""Parse delimited text and Excel sheets into records, skipping any title rows above the header."""

import csv
import io
import logging
import re
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

logger = logging.getLogger(__name__)

# Both pair a location in the source, such as "line 3", with what is there.
Records = list[tuple[str, Any]]  # a single value, or a mapping from column to value
Rows = list[tuple[str, list[Any]]]  # a list of cells

MAX_HEADER_SEARCH_ROWS = 30
_NO_SEPARATOR = "\0"  # for a file with one column, in which a comma is part of the text


class _UncomputedFormula:
    """The value of a formula cell with no cached result. It is an error only where a text is expected."""

    def __repr__(self) -> str:
        return "a formula with no saved value"


_UNCOMPUTED_FORMULA = _UncomputedFormula()


def normalise_column_name(name: str) -> str:
    """Normalise a column name for comparison.

    Args:
        name: The name as it appears in a header.

    Returns:
        The case-folded words, joined by single spaces. Underscores and hyphens count as spaces.
    """
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def parse_delimited_records(content: str, separators: str, header_names: Collection[str]) -> Records:
    """Parse CSV or TSV text, detecting its separator and its header row.

    Args:
        content: The file's text, with LF line endings.
        separators: The candidate separators, in order of preference. A first line "sep=;" overrides them.
        header_names: Normalised column names, any of which identifies the header row.

    Returns:
        The location and the column-to-value mapping of each non-blank row below the header.

    Raises:
        ValueError: If the quoting or the header is invalid, or a row has more fields than the header.
    """
    if declaration := re.match(r"sep=(.)\n", content):  # Excel's convention
        separators, content = declaration[1], content[declaration.end() - 1 :]
    separator, header_line = _detect_separator(content, separators, header_names)
    reader = csv.reader(io.StringIO(content), delimiter=separator, strict=True, skipinitialspace=True)
    try:
        rows = [(f"line {reader.line_num}", row) for row in reader if reader.line_num >= header_line]
    except csv.Error as error:
        if "field limit" in str(error):
            raise ValueError(
                f"line {reader.line_num} has a text that is too long, or an unclosed quotation mark"
            ) from error
        raise ValueError(
            f"{error} at line {reader.line_num}; enclose a text that contains quotation marks in "
            "quotation marks and double the inner ones, or use a .txt file"
        ) from error
    remedy = f"enclose a text that contains {separator!r} in quotation marks, or use a .txt file"
    return _build_records(rows, header_names, remedy)


def read_workbook_records(path: Path, sheet_name: str | None, header_names: Collection[str]) -> Records:
    """Read one sheet of an Excel workbook, with each text as the sheet displays it.

    Args:
        path: The .xlsx file.
        sheet_name: The sheet. If None, it is the only one with a header, or else the only non-empty one.
        header_names: Normalised column names, any of which identifies the header row.

    Returns:
        The location and the column-to-value mapping of each non-blank row below the header.

    Raises:
        OSError: If the file cannot be read.
        ValueError: If the workbook is corrupt, the sheet is missing or ambiguous, the header is invalid, or a
            row has more cells than the header.
    """
    grid = _read_sheet(path, sheet_name, header_names)
    rows = [(f"row {number}", cells) for number, cells in enumerate(grid, 1)]
    header_index = _find_header_index(grid, header_names) or 0
    return _build_records(rows[header_index:], header_names, "give each column a name")


def get_uncompressed_size(path: Path) -> int:
    """Get the size of a workbook's content without decompressing it.

    Args:
        path: The .xlsx file.

    Returns:
        The total uncompressed size of the archive's members, in bytes.

    Raises:
        OSError: If the file cannot be read.
        ValueError: If the file is not a ZIP archive.
    """
    try:
        with ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except BadZipFile as error:
        raise ValueError(
            "it is not an Excel workbook, or is password-protected; save it again as .xlsx"
        ) from error


def _detect_separator(content: str, separators: str, header_names: Collection[str]) -> tuple[str, int]:
    """Return the separator and the header's line number, counting from 1.

    If no line is a recognised header, the separator is the one that splits the first non-blank line most.
    """
    lines = [line[:10_000] for line in content.split("\n", MAX_HEADER_SEARCH_ROWS)[:MAX_HEADER_SEARCH_ROWS]]
    grids = {
        separator: [_drop_blank_cells(next(csv.reader([line], delimiter=separator))) for line in lines]
        for separator in separators
    }
    non_blank_indices = [index for index, line in enumerate(lines) if line.strip(separators + ' "')]
    for index in non_blank_indices:
        for separator in separators:
            if _is_header(grids[separator], index, header_names):
                is_single_column = not any(candidate in lines[index] for candidate in separators)
                return (_NO_SEPARATOR if is_single_column else separator), index + 1
    first_index = non_blank_indices[0] if non_blank_indices else 0
    return max(separators, key=lambda separator: len(grids[separator][first_index])), 1


def _find_header_index(grid: list[list[Any]], header_names: Collection[str]) -> int | None:
    top_rows = list(map(_drop_blank_cells, grid[:MAX_HEADER_SEARCH_ROWS]))
    return next((index for index in range(len(top_rows)) if _is_header(top_rows, index, header_names)), None)


def _is_header(grid: Sequence[list[Any]], index: int, header_names: Collection[str]) -> bool:
    """Check whether a row contains one of `header_names`, and only narrower title rows precede it."""
    cells, rows_above = grid[index], grid[:index]
    has_name = any(normalise_column_name(str(cell)) in header_names for cell in cells)
    # A single cell directly below a non-blank row could equally be one of the texts.
    is_unambiguous = len(cells) > 1 or not rows_above or not rows_above[-1]
    follows_only_titles = all(len(row) < max(len(cells), 2) for row in rows_above)
    return has_name and is_unambiguous and follows_only_titles


def _build_records(rows: Rows, header_names: Collection[str], extra_field_remedy: str) -> Records:
    """Convert rows to mappings, with the first non-blank row as the header. Unnamed columns are dropped."""
    rows = [(location, cells) for location, cells in rows if _drop_blank_cells(cells)]
    if not rows:
        return []
    (_, header), *body = rows
    header = [str(name).strip() for name in header]
    columns = _drop_blank_cells(header)
    if len(set(map(normalise_column_name, columns))) < len(columns):
        raise ValueError(f"its header repeats a name: {columns}")
    if len(columns) == 1 and normalise_column_name(columns[0]) not in header_names:
        _check_single_column_header(columns[0])
    width = max(number for number, name in enumerate(header, 1) if name)
    records = []
    for location, cells in body:
        if _drop_blank_cells(cells[width:]):
            raise ValueError(f"{location} has more fields than the header; {extra_field_remedy}")
        if [str(cell).strip() for cell in cells[:width]] == header[:width]:  # as in concatenated files
            logger.warning("Skipping %s, which repeats the header.", location)
        else:
            fields = zip(header, cells + [""] * width, strict=False)
            records.append((location, {name: value for name, value in fields if name}))
    return records


def _check_single_column_header(name: str) -> None:
    """Reject an unrecognised header that is not an identifier, and warn about one that is."""
    if not name.isidentifier():
        raise ValueError(
            f'its first row, {name[:60]!r}, does not look like a header; add one such as "text" above the '
            "texts, leave an empty row under any title, or choose a column by its name"
        )
    logger.warning("Treating the first row, %r, as the header and not as a text.", name)


def _drop_blank_cells(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if str(cell).strip()]


def _read_sheet(path: Path, sheet_name: str | None, header_names: Collection[str]) -> list[list[Any]]:
    """Select a sheet and return its cells, with each formula replaced by its cached value."""
    sheets = _load_sheets(path, data_only=False)
    if sheet_name is None:
        sheets_with_header = {
            name: grid for name, grid in sheets.items() if _find_header_index(grid, header_names) is not None
        }
        candidates = list(sheets_with_header or sheets)
        if not candidates:
            return []
        if len(candidates) > 1:
            raise ValueError(
                f"it has the sheets {candidates}; choose one, as in '{path.name}#{candidates[0]}'"
            )
        sheet_name = candidates[0]
    elif sheet_name not in sheets:
        raise ValueError(f"the sheet {sheet_name!r} is missing or empty; choose from {list(sheets)}")
    grid = sheets[sheet_name]
    if not any(cell is None for row in grid for cell in row):
        return grid
    computed_grid = _load_sheets(path, data_only=True, required_sheet=sheet_name)[sheet_name]
    return [
        [
            _UNCOMPUTED_FORMULA if cell is None and value == "" else value
            for cell, value in zip(row, computed_row, strict=True)
        ]
        for row, computed_row in zip(grid, computed_grid, strict=True)
    ]


def _load_sheets(
    path: Path, data_only: bool, required_sheet: str | None = None
) -> dict[str, list[list[Any]]]:
    """Load the non-empty sheets and `required_sheet`. With `data_only`, formulas give their cached values."""
    import openpyxl  # slow to import

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as workbook:
            sheets = {}
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs write wrong dimensions, which would drop rows
                grid = [[_get_display_value(cell) for cell in row] for row in sheet.iter_rows()]
                if sheet.title == required_sheet or any(cell != "" for row in grid for cell in row):
                    sheets[sheet.title] = grid
            return sheets
    except (KeyError, SyntaxError, BadZipFile) as error:
        raise ValueError(f"it is not a valid Excel workbook ({error})") from error


def _get_display_value(cell: Any) -> Any:
    """Return a cell's displayed text, or None for a formula.

    A date, or a number that its format may round, is returned unconverted.
    """
    if cell.data_type == "f":
        return None
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):  # Excel escapes a carriage return as _x000D_
        return cell.value.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
    if type(cell.value) is int and re.fullmatch("General|@|(0+)", cell.number_format):
        return str(cell.value).zfill(cell.number_format.count("0"))
    return cell.value
