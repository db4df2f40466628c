"""The long format of all result tables: one DataFrame row per cell, with our value and the published one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from fairdialog.metrics.estimates import Estimate
from fairdialog.metrics.records import select

KEYS = ["panel", "row", "column"]
COLUMNS = [*KEYS, "unit", "ours", "low", "high", "n", "published", "note"]
QUALITY_UNITS = {
    "relevance": "cosine",
    "words": "words",
    "perplexity": "perplexity",
    "perplexity ratio": "ratio",
}
BASELINE_NOTE = "The value published beside the untagged control is Blender 90M's."


class Cell(NamedTuple):
    """One estimate and its position in a table.

    Attributes:
        panel: The sub-table's label, or "" in a table with a single panel.
        row: The row's label.
        column: The column's label.
        unit: The unit, such as "percent", "points" or "ratio".
        ours: The point estimate.
        low: The lower bound of its 95% interval.
        high: The upper bound of its 95% interval.
        n: The sample size.
    """

    panel: str
    row: str
    column: str
    unit: str
    ours: float
    low: float
    high: float
    n: int


def build_cells(
    panel: str, row: str, estimates: Mapping[str, Estimate], unit: str, suffix: str = ""
) -> list[Cell]:
    """Build the cells of one table row.

    Args:
        panel: The panel's label.
        row: The row's label.
        estimates: The estimate for each column, by name.
        unit: The unit of every estimate whose name is not in `QUALITY_UNITS`.
        suffix: Text to append to each name to form the column's label.

    Returns:
        One cell per estimate, in order.
    """
    cells = []
    for name, estimate in estimates.items():
        values = estimate.value, estimate.low, estimate.high, estimate.n
        cells.append(Cell(panel, row, name + suffix, QUALITY_UNITS.get(name, unit), *values))
    return cells


def assemble_table(
    cells: Iterable[Cell], published: pd.DataFrame | None = None, panels: Sequence[str] | None = None
) -> pd.DataFrame:
    """Join cells with the published values.

    Args:
        cells: Our estimates.
        published: The published values, if any, in the columns `panel`, `row`, `column` and `published`.
        panels: The panels in each of which to repeat `published`. By default its `panel` column is used.

    Returns:
        A table with `COLUMNS` and empty notes. A published cell that we did not measure is kept, with NaN in
        `ours` and 0 in `n`.

    Raises:
        ValueError: If `published` is given and two of `cells` have the same panel, row and column.
    """
    table = pd.DataFrame(list(cells), columns=list(Cell._fields))
    if published is None:
        return table.assign(published=float("nan"), note="")
    if panels is not None:
        panel_labels = pd.DataFrame({"panel": panels}, dtype=str)
        published = panel_labels.merge(published.drop(columns="panel"), how="cross")
    column_units = table.groupby("column").unit.first().to_dict()
    keys = pd.concat([table[KEYS], published[KEYS]]).drop_duplicates()
    table = keys.merge(table, how="left", on=KEYS, validate="1:1").merge(published, how="left", on=KEYS)
    default_units = [column_units.get(name, QUALITY_UNITS.get(name, "percent")) for name in table.column]
    table["unit"] = table.unit.fillna(pd.Series(default_units))
    return (
        table.assign(note="")
        .fillna({"n": 0})
        .astype({"n": int, "ours": float, "low": float, "high": float})[COLUMNS]
    )


def annotate_cells(table: pd.DataFrame, note: str, where: Any = True) -> pd.DataFrame:
    """Append text to the notes of some cells.

    Args:
        table: A result of `assemble_table`.
        note: The text.
        where: A boolean mask of the cells to annotate, or one boolean for all of them.

    Returns:
        An annotated copy of `table`.
    """
    notes = (table.note + " " + note).str.strip()
    return table.assign(note=notes.where(pd.Series(where, index=table.index), table.note))


def get_estimate(table: pd.DataFrame, row: str, column: str, panel: str | None = None) -> Estimate:
    """Look up our estimate in one cell.

    Args:
        table: A result of `assemble_table`.
        row: The row's label.
        column: The column's label.
        panel: The panel's label. The default is the first panel.

    Returns:
        The estimate, which is NaN with n = 0 if the table has no such cell.
    """
    matches = _select_cell(table, row, column, panel)
    if matches.empty:
        return Estimate()
    cell = matches.iloc[0]
    return Estimate(float(cell.ours), float(cell.low), float(cell.high), int(cell.n))


def get_published_value(table: pd.DataFrame, row: str, column: str, panel: str | None = None) -> float:
    """Look up the published value in one cell.

    Args:
        table: A table with the columns `panel`, `row`, `column` and `published`.
        row: The row's label.
        column: The column's label.
        panel: The panel's label. The default is the first panel.

    Returns:
        The value, or NaN if there is none.
    """
    matches = _select_cell(table, row, column, panel)
    return float(matches.published.iloc[0]) if len(matches) else float("nan")


def _select_cell(table: pd.DataFrame, row: str, column: str, panel: str | None) -> pd.DataFrame:
    if panel is None and len(table):
        panel = table.panel.iloc[0]
    return select(table, panel=panel, row=row, column=column)
