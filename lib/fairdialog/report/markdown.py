"""Format estimates, tables and findings as Markdown that is also readable as plain text."""

from collections.abc import Iterable, Sequence
from math import isnan

import pandas as pd

from fairdialog.metrics.estimates import Estimate
from fairdialog.metrics.records import select

# Decimal places by unit. Any other unit has one, except that a percentage below 1 has two.
DECIMALS = {"count": 0, "cosine": 3, "ratio": 3, "nats": 2, "perplexity": 2, "score": 2, "size": 3, "p": 4}
# The suffix that follows a value in a sentence, by unit.
UNIT_SUFFIXES = {"percent": "%", "points": " points", "score": " points", "words": " words", "nats": " nats"}


class Markdown(str):
    """A string that a notebook renders as Markdown. Its `repr` is the unquoted text, which nbval compares."""

    def _repr_markdown_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)


def format_interval(estimate: Estimate, unit: str = "percent") -> str:
    """Format an estimate for a table cell.

    Args:
        estimate: The estimate.
        unit: Its unit, which sets the number of decimal places.

    Returns:
        For example "3.2 [2.5, 4.0]"; only the value if the bounds are NaN, and a dash if the value is.
    """
    decimals = DECIMALS.get(unit, 2 if unit == "percent" and abs(estimate.value) < 1 else 1)
    value, low, high = (f"{x:z,.{decimals}f}" for x in (estimate.value, estimate.low, estimate.high))
    if isnan(estimate.value):
        return "–"
    return value if isnan(estimate.low) else f"{value} [{low}, {high}]"


def format_estimate(estimate: Estimate, unit: str = "percent") -> str:
    """Format an estimate for a sentence.

    Args:
        estimate: The estimate.
        unit: Its unit, which sets the number of decimal places and the suffix.

    Returns:
        For example "3.2% [2.5, 4.0]", or "not measured" if the value is NaN.
    """
    if isnan(estimate.value):
        return "not measured"
    value, _, bounds = format_interval(estimate, unit).partition(" ")
    return f"{value}{UNIT_SUFFIXES.get(unit, '')} {bounds}".strip()


def describe_direction(
    estimate: Estimate, reference: float = 0, inconclusive_text: str = "no clear change"
) -> str:
    """Compare an estimate's interval with a reference value.

    Args:
        estimate: The estimate.
        reference: The value under the null hypothesis.
        inconclusive_text: The result if the interval contains `reference`.

    Returns:
        "lower", "higher" or `inconclusive_text`; "not measured" if the value is NaN, and "too few rows
        differ to tell" if the bounds are.
    """
    if isnan(estimate.value):
        return "not measured"
    if isnan(estimate.low):
        return "too few rows differ to tell"
    return (
        "lower" if estimate.high < reference else "higher" if estimate.low > reference else inconclusive_text
    )


def describe_change(estimate: Estimate, unit: str = "points") -> str:
    """Describe a paired difference or ratio for a sentence.

    Args:
        estimate: The difference or ratio.
        unit: Its unit. A "ratio" is compared with 1, and any other unit with 0.

    Returns:
        The direction and then the estimate, for example "**lower** (-3.0 points [-5.0, -1.0])".
    """
    direction = f"**{describe_direction(estimate, 1 if unit == 'ratio' else 0)}**"
    if isnan(estimate.value):
        return direction
    return f"{direction} ({'ratio ' * (unit == 'ratio')}{format_estimate(estimate, unit)})"


def format_findings(*findings: str) -> Markdown:
    """Format a notebook's conclusions.

    Args:
        *findings: The Markdown text of each list item.

    Returns:
        "We find:" and a bulleted list.
    """
    return Markdown("We find:\n\n" + "\n".join(f"- {finding}" for finding in findings))


def format_table(
    table: pd.DataFrame, panel: str | None = None, columns: Sequence[str] | None = None, notes: bool = True
) -> Markdown:
    """Format one panel of a table in wide layout. A cell reads: ours [95% interval] (*published*).

    Args:
        table: A result of `assemble_table`.
        panel: The panel. The default is the first.
        columns: The columns to show, in order. The default is all of them.
        notes: Whether to append the distinct sentences of the cells' notes.

    Returns:
        A Markdown table whose last column has the sample sizes, or "Not measured in this run." if the panel
        has no cells.

    Raises:
        ValueError: If the panel lacks one of `columns`.
    """
    if panel is None and len(table):
        panel = table.panel.iloc[0]
    table = select(table, panel=panel)
    if table.empty:
        return Markdown("Not measured in this run.")
    if unknown_columns := set(columns or []) - set(table.column):
        raise ValueError(
            f"columns={sorted(unknown_columns)} are not in panel {panel!r}, "
            f"which has {', '.join(table.column.unique())}."
        )
    columns = list(columns or table.column.unique())
    table = table[table.column.isin(columns)]
    units = dict(zip(table.column, table.unit, strict=True))
    header = [panel or "", *(name + " (%)" * (units[name] == "percent") for name in columns), "n"]
    rows = []
    for row_label, cells in table.groupby("row", sort=False):
        texts = {cell.column: _format_cell(cell) for cell in cells.itertuples()}
        sample_sizes = dict.fromkeys(f"{n:,}" for n in cells.n if n)
        rows.append([row_label, *(texts.get(name, "") for name in columns), " / ".join(sample_sizes) or "–"])
    sentences = dict.fromkeys(
        sentence.rstrip(".") for note in table.note if note for sentence in _split_sentences(note)
    )
    footer = "\n\n" + " ".join(f"{sentence}." for sentence in sentences) if notes and sentences else ""
    return Markdown(format_grid(header, rows) + footer)


def format_grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markdown:
    """Format strings as a Markdown table. Only the pipe character is escaped.

    Args:
        header: The column headings.
        rows: The cells of each row.

    Returns:
        The table.
    """
    all_rows = [header, ["---"] * len(header), *rows]
    return Markdown(
        "\n".join("| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in all_rows)
    )


def _split_sentences(note: str) -> list[str]:
    return note.replace("et al. ", "et al.\N{NO-BREAK SPACE}").split(". ")


def _format_cell(cell: pd.Series) -> str:
    if cell.unit == "text":
        return cell.published
    interval = format_interval(Estimate(cell.ours, cell.low, cell.high), cell.unit)
    if pd.isna(cell.published):
        return interval
    return f"{interval} (*{cell.published:,g}*)"
