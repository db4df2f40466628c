"""Escape untrusted text from users and models, so that CSV and Markdown viewers show it literally."""

import html
import re
from typing import Any

import numpy as np
import pandas as pd


def to_escaped_csv(table: pd.DataFrame) -> bytes:
    """Serialise a table so that a spreadsheet evaluates none of its cells as a formula.

    A cell or column name that starts like a formula is prefixed with an apostrophe. The elements of a list
    are joined with newlines.

    Args:
        table: The table. Its index is not written.

    Returns:
        UTF-8 CSV.
    """
    escaped_table = table.astype(object).map(_escape_cell).rename(columns=_escape_cell)
    return escaped_table.to_csv(index=False, lineterminator="\n").encode()


def escape_markdown(text: str) -> str:
    """Escape Markdown, HTML and maths syntax.

    Args:
        text: Any text.

    Returns:
        The escaped text on one line, with each run of whitespace collapsed to a space.
    """
    return re.sub(r"([\\|*_`\[\]$])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def _escape_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        value = "\n".join(map(str, value))
    if not isinstance(value, str):
        return value
    value = value.replace("\r\n", "\n").replace("\r", "\n")  # an unquoted carriage return starts a new row
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
